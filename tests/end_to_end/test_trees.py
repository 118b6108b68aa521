"""`trees`, `auto` and a base, with real nodes."""

import itertools
import json
import threading
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import fedworth
from fedworth.engine import Settings
from fedworth.engine.challenge.transcript import INPUTS
from fedworth.valuation import pool_methods
from fedworth_client.node.consent import accept
from fedworth_client.node.folder import open_node
from fedworth_client.node.journal import Journal
from fedworth_client.node.policy import Policy, write_policy
from fedworth_marketplace.ledger import log
from fedworth_marketplace.ledger.search import Period, span
from fedworth_server.config.limits import Limits
from tests.support.live import eventually, live_marketplace

NAMES = ["c0", "c1", "c2"]
TREES = {"name": "trees", "trees": 4, "depth": 3, "learning_rate": 0.5}


def rows(count, seed):
    """No line parts the classes."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count)).round(3)
    ward = rng.choice(["east", "west", "annex"], count)
    odds = 3 * (abs(a) - 0.7) + (ward == "east") + 0.6 * b + 0.4 * rng.normal(size=count)
    b[rng.random(count) < 0.1] = np.nan
    return pd.DataFrame({"a": a, "b": b, "ward": ward, "y": np.where(odds > 0, "yes", "no")})


PARTS = {name: rows(60 + 30 * at, at) for at, name in enumerate(NAMES)}
VALIDATION, BASE = rows(150, 10), rows(40, 11)


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setattr("fedworth.learning.auto.SIZES", ((2, 10), (3, 8)))
    with live_marketplace(tmp_path) as live:
        yield live


def start(live, parts=PARTS, policies=None, c1=None, validation=VALIDATION, **rules):
    """`c1` holds the arguments with which that contributor's node runs."""
    live.pool("pool", validation, "y", buyers_choose_seed=True, **rules)
    nodes = {name: live.join("pool", name, frame) for name, frame in parts.items()}
    for name, node in nodes.items():
        write_policy(node.path, Policy(**(policies or {}).get(name, {})))
        live.run(node, **(c1 or {}) if name == "c1" else {})
    return nodes


def order(live, model, validation=VALIDATION, **settings):
    return live.order(
        "pool", validation, seed=3, **{"method": "shapley", "model": model} | settings
    )


def local(model, parts=PARTS, validation=VALIDATION, **settings):
    frame = pd.concat([part.assign(owner=name) for name, part in parts.items()])
    settings = {"method": "shapley", "model": model} | settings
    return fedworth.value(
        frame, label="y", owner="owner", validation=validation, seed=3, **settings
    )


def assert_values(live, ended, expected, tolerance=1e-12):
    """The log keeps values to 1e-12."""
    found = {name: share.value for name, share in live.shares(ended).items()}
    wanted = dict(zip(expected.players, expected.values, strict=True))
    assert found == pytest.approx(wanted, abs=tolerance, rel=0)
    assert any(found.values())


def events(live, *kinds):
    with live.server.home.market.read() as session:
        every = [
            json.loads(text)["event"] for _, text in log.contents(session, span(session, Period()))
        ]
    return [event for event in every if event["kind"] in kinds]


def test_trees_give_the_local_values_under_every_method(live):
    start(live, methods=list(pool_methods()))
    for method in pool_methods():
        assert_values(live, order(live, TREES, method=method), local(TREES, method=method))
    assert (live.audit().settled, events(live, "chosen")) == (len(pool_methods()), [])


def summary(live, ended):
    assert ended.state == "settled", ended.reason
    return live.buyer.result(ended.id).summary


def tasks_of(node, ended):
    with Journal(node.path) as journal:
        return [each.task for each in journal.rounds(ended.id)]


def test_auto_chooses_as_it_does_locally_and_logs_that_before_the_evidence(live):
    nodes, asked = start(live), {"metric": "average_precision", "positive": "no"}
    ended, expected = order(live, "auto", **asked), local("auto", **asked)
    assert_values(live, ended, expected)
    roster, chosen, evidence = events(live, "roster", "chosen", "evidence")
    assert (roster["kind"], evidence["kind"]) == ("roster", "evidence")
    told = summary(live, ended)
    assert told["model"] == chosen["model"] == expected.chosen_model
    assert told["model"]["name"] == "trees"
    assert told["scores"] == asdict(expected.scores)
    assert told["rounds"] >= len(tasks_of(nodes["c0"], ended)) > told["model"]["trees"]
    assert live.audit().settled == 1


@pytest.mark.parametrize("model", [TREES, "auto"])
def test_a_base_is_in_every_coalition_and_reaches_no_node(live, model):
    offers = []

    def consent(node, device, offer):
        offers.append(offer)
        return accept(node, device, offer)

    start(live, c1={"consent": consent})
    ended, expected = order(live, model, base=BASE), local(model, base=BASE)
    assert_values(live, ended, expected)
    assert sum(expected.values) < 0.8 * sum(local(model).values)
    assert summary(live, ended)["scores"] == asdict(expected.scores)
    (offer,) = offers
    assert offer.keys() - {"buyer_name", "work", "any_noise"} == {"terms", *INPUTS}
    assert not set(offer["bins"][0]) & set(BASE.a)
    assert live.audit().settled == 1


def test_trees_on_a_number_with_a_weight_cap_and_a_copy(live):
    def numbers(frame):
        return frame.assign(y=(frame.a**2 + (frame.y == "yes")).round(3))

    parts = {name: numbers(part) for name, part in PARTS.items()}
    parts["copy"], held = parts["c0"], numbers(VALIDATION)
    start(live, parts, validation=held, regression=True, weight_cap=70, merge_copies=True)
    ended = order(live, TREES, held)
    expected = local(TREES, parts, held, regression=True, weight_cap=70, merge_copies=True)
    assert_values(live, ended, expected)
    assert len(summary(live, ended)["copies"]) == 1


def test_rows_as_players_add_up_to_what_each_row_is_worth_locally(live):
    parts = {name: part[:4] for name, part in PARTS.items()}
    policy = {"row_level": True, "fewest_rows_per_level": 1}
    start(live, parts, dict.fromkeys(NAMES, policy))
    model = TREES | {"depth": 1}
    ended = order(live, model, method="loo", players="rows", base=BASE)
    single = {f"{name} {at}": part[at : at + 1] for name, part in parts.items() for at in range(4)}
    each = np.reshape(local(model, single, method="loo", base=BASE).values, (3, 4))
    assert [share.value for share in live.shares(ended).values()] == pytest.approx(
        each.sum(1), abs=1e-12
    )
    assert summary(live, order(live, "auto", method="loo", players="rows"))["model"]["prior"]


def at_round(number, action, task="grow"):
    """A change that does something else to one reply."""
    rounds = itertools.count()
    return lambda asked, reply: action(reply) if asked == task and next(rounds) == number else reply


def crash(reply):
    raise ValueError


def assert_dropped(live, ended, cause):
    (dropped,) = events(live, "dropped")
    assert ([each.name for each in ended.refusals], dropped["cause"]) == (["c1"], cause)
    assert dropped["contributor"] not in live.audit().balances


OTHERS = {name: PARTS[name] for name in ("c0", "c2")}


@pytest.mark.parametrize(
    ("tasks", "lie", "cause"),
    [
        (["grow"], crash, "failed"),
        (["grow"], lambda reply: reply | {"sums": reply["sums"][1:]}, "bad-reply"),
        (["begin", "grow"], lambda reply: reply | {"sums": reply["sums"] * 50}, "false-gradients"),
        (["grow"], lambda reply: reply | {"sums": reply["sums"] * 3}, "false-gradients"),
    ],
    ids=["crash", "shape", "scaled", "no subset of the parent"],
)
def test_false_histograms_are_traced_to_their_node(live, tasks, lie, cause):
    start(live, c1={"change": lambda task, reply: lie(reply) if task in tasks else reply})
    ended = order(live, TREES)
    assert_values(live, ended, local(TREES, OTHERS))
    assert_dropped(live, ended, cause)


def test_a_drop_during_tuning_tunes_again(live):
    start(live, c1={"change": at_round(3, crash)})
    ended, expected = order(live, "auto"), local("auto", OTHERS)
    assert_values(live, ended, expected)
    assert [each["kind"] for each in events(live, "dropped", "chosen")] == ["dropped", "chosen"]
    assert summary(live, ended)["model"] == expected.chosen_model
    assert_dropped(live, ended, "failed")


def test_a_drop_during_the_game_keeps_the_choice(live):
    start(live, c1={"change": lambda _, reply: crash(reply) if events(live, "chosen") else reply})
    ended, chosen = order(live, "auto"), local("auto").chosen_model
    assert [each["model"] for each in events(live, "chosen")] == [chosen]
    assert_values(live, ended, local(chosen, OTHERS))
    assert [each["kind"] for each in events(live, "dropped", "chosen")] == ["chosen", "dropped"]
    assert_dropped(live, ended, "failed")


def submit(live, model):
    settings = {"method": "shapley", "model": model}
    return live.buyer.submit("pool", live.write(VALIDATION), budget=1000, settings=settings, seed=3)


def test_a_node_that_restarts_in_mid_batch_has_the_batch_begin_again(live):
    stop = threading.Event()
    nodes = start(live, c1={"change": at_round(4, lambda r: stop.set() or r), "stop": stop})
    placed = submit(live, TREES)
    eventually(lambda: not all(node.state == "online" for node in live.operator.nodes()))
    live.run(open_node(nodes["c1"].path))
    ended = live.buyer.wait(placed.id, timeout=120)
    assert_values(live, ended, local(TREES))
    assert "begin" in tasks_of(nodes["c0"], ended)[5:8]


def restarted_once(live, reached, **options):
    """An order of `auto`, whose server stops in the first round at which `reached()` holds."""
    held, released = threading.Event(), threading.Event()

    def pause(task, reply):
        if reached() and not held.is_set():
            held.set()
            released.wait(60)
        return reply

    nodes = start(live, c1={"change": pause}, **options)
    placed = submit(live, "auto")
    assert held.wait(60)
    with live.down():
        released.set()
    return live.buyer.wait(placed.id, timeout=120), nodes


def test_a_resumed_job_keeps_its_choice_and_tunes_no_more(live):
    ended, nodes = restarted_once(live, lambda: events(live, "chosen"))
    assert_values(live, ended, local("auto"))
    (chosen,) = events(live, "chosen")
    assert summary(live, ended)["model"] == chosen["model"]
    tasks = tasks_of(nodes["c0"], ended)
    assert set(tasks[tasks.index("begin") :]) == {"begin", "grow"}
    assert live.audit().settled == 1


def assert_linear(live, ended, nodes):
    """One contributor of three serves no trees."""
    told = summary(live, ended)
    assert (told["model"]["name"], ended.refusals) == ("logistic", [])
    assert any("did not try `trees`, since the nodes of 1 of 3" in w for w in told["warnings"])
    assert_values(live, ended, local(told["model"]), tolerance=2e-5)
    assert not any("begin" in tasks_of(node, ended) for node in nodes.values())
    assert live.audit().settled == 1


@pytest.mark.parametrize("after", ["roster", "chosen"])
def test_what_the_nodes_serve_limits_auto_across_a_restart(live, after):
    policies = {"c2": {"models": ("logistic",)}}
    assert_linear(live, *restarted_once(live, lambda: events(live, after), policies=policies))


def as_released(node, device, offer):
    """Reads only what a node of the first release reads, and fails where that would refuse."""
    settings = json.loads(offer["terms"])["event"]["settings"]
    assert settings.keys() <= Settings.from_json({}).to_json().keys()
    assert (settings["model"].keys(), settings["metric"]) == ({"name", "l2"}, "log_loss")
    assert "bins" not in offer["encoding"]
    write_policy(node.path, Policy(models=(settings["model"]["name"],)))
    site, acceptance = accept(node, device, offer)
    return site, {key: value for key, value in acceptance.items() if key != "models"}


def test_a_released_node_takes_part_in_an_order_of_auto(live):
    nodes = start(live, c1={"consent": as_released})
    assert_linear(live, order(live, "auto"), nodes)


def test_with_no_model_in_common_the_one_that_most_serve_is_kept(live):
    trees, linear = {"models": ("trees",)}, {"models": ("logistic",)}
    start(live, policies={"c0": trees, "c1": linear, "c2": trees})
    ended = order(live, "auto")
    (refusal,) = ended.refusals
    assert (refusal.name, "goes on with `trees`" in refusal.reason) == ("c1", True)
    assert_values(live, ended, local(summary(live, ended)["model"], OTHERS))
    assert live.audit().settled == 1


@pytest.mark.parametrize("models", [[], ["mlp"], "trees", [["trees"]]])
def test_an_acceptance_must_name_models_of_the_order(live, models):
    def consent(*arguments):
        site, acceptance = accept(*arguments)
        return site, acceptance | {"models": models}

    start(live, c1={"consent": consent})
    (refusal,) = order(live, TREES).refusals
    assert "must name one or more of the models: trees" in refusal.reason


def test_auto_is_linear_where_trees_would_pass_the_servers_limit_on_weights(tmp_path):
    with live_marketplace(tmp_path, limits=Limits(max_weights=100)) as live:
        start(live, policies={"c1": {"models": ("trees",)}})
        ended = order(live, "auto")
        assert summary(live, ended)["model"]["name"] == "logistic"
        assert [each.name for each in ended.refusals] == ["c1"]
