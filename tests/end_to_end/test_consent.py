"""Each rule of a node's policy, against a coordinator that ignores it."""

import itertools
import json
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedworth.engine import Settings
from fedworth.errors import InputError
from fedworth.federation.participant import RefusalError
from fedworth.tables import Encoding
from fedworth_client.node import guard
from fedworth_client.node.consent import accept
from fedworth_client.node.dialects import DIALECTS
from fedworth_client.node.folder import open_node
from fedworth_client.node.journal import Journal
from fedworth_client.node.policy import POLICY, Policy, write_policy
from fedworth_client.node.preview import preview
from fedworth_client.node.releases import Releases
from fedworth_client.node.withdrawal import withdraw
from tests.support.live import CPU, live_marketplace
from tests.support.rogue import ENCODING, SCHEMA, Rogue, patients

BOUNDED = Encoding.from_bounds(SCHEMA)
ALL = torch.ones(1, 1, dtype=torch.bool)
GRADIENT = {"members": ALL, "models": torch.zeros(1, 1, 5)}


@pytest.fixture(scope="module")
def rogue(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        yield Rogue(live)


def job_of(node, offer):
    with Journal(node.path) as journal:
        return journal.job(json.loads(offer["terms"])["event"]["valuation"])


def decide(node, offer, approved):
    with Journal(node.path) as journal:
        journal.decide(job_of(node, offer).valuation, approved=approved)


@pytest.mark.parametrize(
    ("strict", "lenient", "terms", "reason"),
    [
        ({"buyers": ("buyer_ff",)}, {}, {}, "Ask its owner to add buyer_"),
        ({"buyers": ()}, {}, {}, "does not list this buyer"),
        ({"models": ("private_ridge",)}, {"models": ("logistic",)}, {}, "allows: private_ridge"),
        ({"least_budget": Decimal("100.01")}, {"least_budget": Decimal(100)}, {}, "100.01 USD"),
        ({"fewest_rows_per_player": 41}, {"fewest_rows_per_player": 40}, {}, "41 rows"),
        (
            {"fewest_rows_per_player": 21},
            {"fewest_rows_per_player": 20},
            {"method": "classwise"},
            "each class is one",
        ),
        ({"most_rounds": 3}, {}, {}, "more rounds"),
    ],
)
def test_a_rule_refuses_a_job_until_the_file_allows_it(rogue, strict, lenient, terms, reason):
    node, offer = rogue.node(**strict), rogue.offer(**terms)
    with pytest.raises(RefusalError, match=reason) as refusal:
        accept(node, CPU, offer)
    job = job_of(node, offer)
    assert (job.state, job.refusal, job.acceptance) == ("refused", str(refusal.value), None)
    write_policy(node.path, Policy(**{"buyers": (rogue.buyer,)} | lenient))
    assert sum(accept(node, CPU, offer)[1]["rows"]) == 40


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"extra": {"players": "rows"}}, "one by one"),
        ({"decimals": 0}, "another currency"),
        ({"pool": "pool_00"}, "another pool"),
        ({"extra": {"model": {"module": "os.system"}}}, "cannot read the terms"),
        ({"encoding": replace(ENCODING, schema=replace(SCHEMA, label="name"))}, "or schema"),
        ({"encoding": replace(ENCODING, standardise=False)}, "not that of the model"),
        ({"encoding": BOUNDED}, "not that of the model"),
        ({"model": "private_ridge"}, "not that of the model"),
        ({"encoding": replace(ENCODING, means=(68.5,), scales=(1e-6,))}, "few of the node's rows"),
    ],
)
def test_the_default_policy_refuses_an_improper_offer(rogue, terms, reason):
    with pytest.raises(RefusalError, match=reason):
        rogue.site(rogue.node(), **terms)


@pytest.mark.parametrize("offer", [{}, {"terms": 1}, {"terms": "[]"}, {"terms": '{"index":0}'}])
def test_a_broken_offer_is_refused(rogue, offer):
    with pytest.raises(RefusalError, match="cannot read the terms"):
        accept(rogue.node(), CPU, offer)


@pytest.mark.parametrize("text", [None, "", "buyers = [Secret Clinic]"])
def test_an_unreadable_policy_refuses_every_job_and_is_not_quoted(rogue, text):
    node = rogue.node()
    (node.path / POLICY).unlink()
    if text is not None:
        (node.path / POLICY).write_text(text)
    with pytest.raises(RefusalError) as refusal:
        rogue.site(node)
    assert str(refusal.value) == "The node cannot read its policy. The cause is in its own log."


def test_a_request_can_name_only_the_models_tasks_and_the_nodes_players(rogue):
    node = rogue.node()
    logistic = rogue.site(node)
    network = rogue.site(node, {"name": "mlp", "hidden": 1, "strategy": "sequential"})
    visit = {"members": ALL, "models": torch.zeros(1, 9), "draw": torch.tensor([0, 0, 0])}
    for site, task, request in [
        (logistic, "moments", {}),
        (logistic, "rows", {}),
        (logistic, "gradient", GRADIENT | {"rows": torch.tensor([7])}),
        (logistic, "gradient", GRADIENT | {"members": torch.eye(40, dtype=torch.bool)[:1]}),
        (logistic, "gradient", GRADIENT | {"members": ALL.float()}),
        (logistic, "gradient", GRADIENT | {"models": torch.zeros(2, 1, 5)}),
        (logistic, "gradient", GRADIENT | {"models": torch.full((1, 1, 5), torch.inf)}),
        (network, "together", visit),
        (network, "visit", visit | {"order": torch.tensor([0, 0])}),
        (network, "visit", visit | {"order": torch.tensor([7])}),
        (network, "visit", visit | {"order": torch.tensor([-1])}),
    ]:
        with pytest.raises(RefusalError, match=r"asked for a task|do not suit"):
            site.answer(task, request)
    assert logistic.answer("gradient", GRADIENT)["losses"] == pytest.approx(40 * np.log(2))
    assert network.answer("visit", visit | {"order": torch.tensor([0])})["models"].any()


@pytest.mark.parametrize("ward", ["annex", None])
@pytest.mark.parametrize("method", ["delta", "classwise"])
def test_the_moments_do_not_give_away_the_one_row_with_a_rare_level_or_none(rogue, ward, method):
    frame = patients()
    frame.loc[7, "ward"] = ward

    def smallest_group(fewest):
        """Of the rows with a level, and of those with none, which the intercept gives away."""
        node = rogue.node(frame, fewest_rows_per_level=fewest)
        sizes = []
        for triangle in rogue.site(node, "ridge", method).answer("moments", {})["squares"]:
            squares = np.zeros((5, 5))
            squares[np.tril_indices(5)] = triangle.numpy()
            *levels, rows = np.diag(squares)[1:]
            sizes += [*levels, rows - sum(levels)]
        return min(size for size in sizes if size)

    assert smallest_group(1) == 1
    assert smallest_group(5) >= 5


def test_a_job_that_is_estimated_at_too_many_hours_is_refused(rogue):
    """The node has 40 rows, and `work` is in seconds for a thousand."""
    node, offer = rogue.node(most_hours=2), rogue.offer()
    with pytest.raises(RefusalError, match="more hours than the node's policy allows: 2"):
        accept(node, CPU, offer | {"work": 180_001.0})
    assert accept(node, CPU, offer | {"work": 180_000.0})[0]


def test_a_job_that_takes_too_many_hours_is_left_in_mid_round_whatever_was_estimated(
    rogue, monkeypatch
):
    ticks = itertools.count()
    monkeypatch.setattr(guard, "time", SimpleNamespace(thread_time=lambda: next(ticks) / 100))
    model = Settings.from_json({"model": {"name": "mlp", "epochs": 1000, "batch_size": 1}}).model
    node, offer = rogue.node(most_hours=0.1 / 3600), rogue.offer(model.to_json())
    site = accept(node, CPU, offer | {"work": 0.0})[0]
    request = {"models": torch.zeros(1, model.size((4,), 2)), "draw": torch.tensor([0, 0, 0])}
    for most_ticks in (15, 5):
        started = next(ticks)
        with pytest.raises(RefusalError, match="more hours") as refusal:
            site.answer("each", request)
        assert next(ticks) - started < most_ticks
    assert (job_of(node, offer).rounds, job_of(node, offer).refusal) == (0, str(refusal.value))


def test_rounds_are_counted_across_offers_and_restarts(rogue):
    node, offer = rogue.node(most_rounds=3), rogue.offer("ridge")
    first, acceptance = accept(node, CPU, offer)
    first.answer("moments", {})
    second, again = accept(node, CPU, offer)
    with pytest.raises(RefusalError, match="offered again"):
        first.answer("moments", {})
    first.close()
    second.answer("moments", {})
    third, restarted = accept(open_node(node.path), CPU, offer)
    third.answer("moments", {})
    with pytest.raises(RefusalError, match="more rounds"):
        third.answer("moments", {})
    assert acceptance == again == restarted
    assert (job_of(node, offer).rounds, job_of(node, offer).bytes) == (3, 3 * 8 * (15 + 10))


def test_a_job_cannot_be_replayed_or_changed(rogue):
    node, offer = rogue.node(), rogue.offer()
    site, _ = accept(node, CPU, offer)
    with pytest.raises(RefusalError, match="another encoding"):
        accept(node, CPU, offer | {"encoding": replace(ENCODING, means=(50.0,)).to_json()})
    with pytest.raises(RefusalError, match="other terms"):
        rogue.site(node, "ridge", valuation=job_of(node, offer).valuation)
    site.close()
    with pytest.raises(RefusalError, match="has ended"):
        site.answer("census", {})
    with pytest.raises(RefusalError, match="has ended"):
        accept(open_node(node.path), CPU, offer)


def test_a_job_keeps_its_rows_when_the_file_changes(rogue):
    node, offer = rogue.node(), rogue.offer()
    site, acceptance = accept(node, CPU, offer)
    patients()[1:].to_csv(node.data, index=False)
    assert site.answer("census", {})["counts"].sum() == 40
    site, again = accept(node, CPU, offer)
    assert (site.answer("census", {})["counts"].sum(), again) == (40, acceptance)
    with pytest.raises(RefusalError, match="data has changed"):
        accept(open_node(node.path), CPU, offer)
    assert rogue.site(node).answer("census", {})["counts"].sum() == 39


def test_a_job_waits_for_its_owner_who_may_also_stop_it(rogue):
    node, offer, other = rogue.node(approval="manual"), rogue.offer(), rogue.offer()
    for each in (offer, offer, other):
        assert accept(node, CPU, each) == (None, {"pending": True})
    decide(node, offer, approved=True)
    assert accept(node, CPU, other) == (None, {"pending": True})
    site, _ = accept(open_node(node.path), CPU, offer)
    site.answer("census", {})
    for each in (offer, other):
        decide(node, each, approved=False)
        with pytest.raises(RefusalError, match="declined"):
            accept(node, CPU, each)
    with pytest.raises(RefusalError, match="declined"):
        site.answer("census", {})
    with pytest.raises(InputError, match="cannot be approved"):
        decide(node, other, approved=True)


def test_a_withdrawn_node_answers_nothing_more(rogue):
    site = rogue.site(node := rogue.node())
    withdraw(node.path)
    with pytest.raises(RefusalError, match="withdrawn"):
        site.answer("census", {})
    with pytest.raises(RefusalError, match="withdrawn"):
        rogue.site(node)


def test_the_privacy_budget_survives_a_restart(rogue):
    def release(epsilon):
        model = {"name": "private_ridge", "epsilon": epsilon}
        site = rogue.site(open_node(node.path), model, encoding=BOUNDED)
        return site.answer("moments", {})["squares"]

    node = rogue.node(models=("private_ridge",), epsilon_limit=1.5)
    first = release(1.0)
    assert torch.equal(release(1.0), first)
    assert torch.equal(release(3.0), first)
    assert not torch.equal(release(0.5), first)
    patients(seed=1).to_csv(node.data, index=False)
    with pytest.raises(RefusalError, match="too little left"):
        release(0.5)
    assert Releases(node.path, 1.5, 1e-5).spent() == (1, 1e-6)


def test_a_job_gets_one_release_and_a_noisier_one_only_if_its_server_can_be_told(rogue):
    node, model = rogue.node(), {"name": "private_ridge", "epsilon": 2}
    offer, older = (rogue.offer(model, encoding=BOUNDED) for _ in range(2))
    del older["any_noise"]
    with pytest.raises(RefusalError, match="at ε 1 and δ 1e-06 at most"):
        accept(node, CPU, older)
    assert accept(node, CPU, offer)[0].answer("moments", {})["noise"] > 1.5
    write_policy(node.path, Policy(release_epsilon=2))
    with pytest.raises(RefusalError, match="release has changed"):
        accept(node, CPU, offer)


def test_a_release_reads_each_row_in_the_dialect_of_the_day_that_the_node_joined(rogue):
    def sum_of_ages(last):
        node.data.write_text("age,ward,ill\n" + "1.234,east,no\n" * 1000 + f'"{last}",east,yes\n')
        site = rogue.site(node, {"name": "private_ridge", "epsilon": 1e6}, encoding=BOUNDED)
        return float(site.answer("moments", {})["products"][0, 0].sum())

    node = rogue.node(epsilon_limit=1e7, release_epsilon=1e6)
    assert sum_of_ages("1.5") == pytest.approx(sum_of_ages("1,5"), abs=1)
    assert node.read_rows().values[0, 0] == 1234
    # A node that an earlier release joined has none, and an offer never makes it infer one.
    (node.path / DIALECTS).unlink()
    with pytest.raises(RefusalError, match="cannot read its file"):
        sum_of_ages("1.5")
    assert node.fix_dialect().marks == {"age": "."}
    assert sum_of_ages("1,5") == pytest.approx(1000 * (1.234 / 60 - 1), abs=3)


def test_the_preview_shows_the_shapes_that_are_sent(rogue):
    node = rogue.node()
    for family in preview(node.read_rows(), Policy()):
        if family.model == "trees":
            continue  # Their requests depend on each other. See `test_serving_trees.py`.
        encoding = BOUNDED if family.model == "private_ridge" else ENCODING
        site = rogue.site(node, family.model, encoding=encoding)
        assert family.tasks
        for name, task in family.tasks.items():
            kinds = {"members": torch.bool, "models": torch.float32, "draw": torch.int64}
            asked, shown = (
                {k: tuple(3 if isinstance(n, str) else n for n in v) for k, v in shapes.items()}
                for shapes in (task.request, task.reply)
            )
            reply = site.answer(name, {k: torch.ones(v, dtype=kinds[k]) for k, v in asked.items()})
            assert {k: tuple(v.shape) for k, v in reply.items()} == shown
