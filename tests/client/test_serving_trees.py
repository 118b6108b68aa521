"""What a node makes of an offer of `trees` or `auto`, and what it tells its owner."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from fedworth.engine import Settings
from fedworth.errors import InputError
from fedworth.federation.participant import RefusalError
from fedworth.learning.trees.model import Trees
from fedworth.learning.trees.splits import WIDTH
from fedworth.tables import conform, table_from
from fedworth.tables.binning import Binning
from fedworth_cli.node import app
from fedworth_client.node import guard
from fedworth_client.node.consent import accept
from fedworth_client.node.journal import Journal
from tests.support.live import CPU, live_marketplace
from tests.support.rogue import SCHEMA, Rogue, patients

RELEASED_MODELS = ("logistic", "ridge", "private_ridge", "mlp", "cnn")
BEGIN = {
    "step": torch.tensor([7, 0]),
    "members": torch.ones(1, 1, dtype=torch.bool),
    "weights": torch.ones(1, 2, dtype=torch.int64),
    "start": torch.zeros(1, dtype=torch.int64),
}
GROW = {
    "step": torch.tensor([7, 1]),
    "splits": torch.zeros(1, WIDTH, dtype=torch.int32),
    "going_on": torch.ones(1, dtype=torch.bool),
}


@pytest.fixture(scope="module")
def rogue(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        yield Rogue(live)


def bins(most):
    binning = Binning.fit(conform(table_from(patients(), name="held"), SCHEMA), most)
    return {"bins": [list(cuts) for cuts in binning.cuts]}


def offer(rogue, model, **settings):
    known, overrides = Settings.from_json({"model": model} | settings).for_terms(SCHEMA)
    return rogue.offer(settings=known, overrides=overrides) | bins(16)


def said(node, *arguments):
    result = CliRunner().invoke(app, [*arguments, "--home", str(node.path)])
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


@pytest.mark.parametrize(
    ("rules", "served"),
    [
        ({}, ["logistic", "trees"]),
        ({"models": RELEASED_MODELS}, ["logistic"]),
        ({"most_rounds": 9_599}, ["logistic"]),
        ({"models": ("trees",), "most_rounds": 9_600}, ["trees"]),
    ],
)
def test_auto_gets_what_the_policy_allows_and_check_says_so(rogue, rules, served):
    node = rogue.node(**rules)
    site, acceptance = accept(node, CPU, offer(rogue, "auto"))
    assert acceptance["models"] == served == json.loads(said(node, "check", "--json"))["auto"]
    assert f"auto, the usual order: as under {' and '.join(served)}." in said(node, "check")
    if "trees" in served:
        assert site.answer("begin", BEGIN).keys() == {"counts", "bins", "sums"}
    else:
        with pytest.raises(RefusalError, match="a task that the job's model does not have"):
            site.answer("begin", BEGIN)


def test_check_shows_the_arrays_that_trees_send(rogue):
    node = rogue.node()
    (shown,) = (
        m for m in json.loads(said(node, "check", "--json"))["models"] if m["model"] == "trees"
    )
    site, _ = accept(node, CPU, offer(rogue, "trees"))
    for task, request in {"begin": BEGIN, "grow": GROW}.items():
        sent = {name: array.dim() for name, array in site.answer(task, request).items()}
        assert sent == {name: len(shape) for name, shape in shown["tasks"][task]["reply"].items()}


def test_check_warns_of_histograms_where_trees_are_served(rogue):
    assert "can rebuild your rows" in said(rogue.node(), "check")
    told = said(rogue.node(models=("private_ridge",)), "check")
    assert "can rebuild" not in told
    assert "auto, the usual order: nothing." in told


@pytest.mark.parametrize(
    ("model", "rules", "reason"),
    [
        ("trees", {"models": RELEASED_MODELS}, "does not allow the model `trees`"),
        ("auto", {"models": ("mlp",)}, "`logistic` or `trees`. It allows: mlp"),
        ("trees", {"most_rounds": 499}, "more rounds than"),
        ("auto", {"most_rounds": 3}, "more rounds than"),
    ],
)
def test_an_order_of_which_no_model_is_allowed_is_refused(rogue, model, rules, reason):
    with pytest.raises(RefusalError, match=reason):
        accept(rogue.node(**rules), CPU, offer(rogue, model))


def test_the_policy_holds_for_overrides_too(rogue):
    with pytest.raises(RefusalError, match="one by one"):
        rogue.site(rogue.node(), overrides={"players": "rows"})


@pytest.mark.parametrize(
    ("model", "changes", "reason"),
    [
        ("trees", {"bins": None}, "lacks the bins"),
        ("auto", {"bins": None}, "lacks the bins"),
        ("logistic", {}, "takes none"),
        ({"name": "trees", "bins": 15}, {}, "more bins in a column than the terms allow: 15"),
        ("trees", {"bins": [[2, 1], [0]]}, "out of order"),
        ("trees", {"bins": [[1]]}, "cannot read the terms"),
        ("trees", {"bins": "many"}, "cannot read the terms"),
        ("trees", {"encoding": []}, "cannot read the terms"),
    ],
)
def test_bins_must_be_those_of_the_model_in_the_terms(rogue, model, changes, reason):
    with pytest.raises(RefusalError, match=reason):
        accept(rogue.node(), CPU, offer(rogue, model) | changes)


def test_a_job_has_one_binning(rogue):
    node, offered = rogue.node(), offer(rogue, {"name": "trees", "bins": 16})
    accept(node, CPU, offered)
    with pytest.raises(RefusalError, match="another encoding before"):
        accept(node, CPU, offered | bins(8))


def test_a_node_that_is_upgraded_during_a_job_goes_on_with_the_linear_model(rogue, monkeypatch):
    node, offered = rogue.node(), offer(rogue, "auto")
    with monkeypatch.context() as released:
        agree = Journal.agree

        def agree_without_models(journal, job, served, acceptance):
            return agree(
                journal, job, served, {k: acceptance[k] for k in {*acceptance} - {"models"}}
            )

        released.setattr("fedworth_client.node.terms.Terms.ordered", property(lambda t: t.settings))
        released.setattr(Journal, "agree", agree_without_models)
        _, before = accept(replace(node, held={}), CPU, offered | {"bins": None})
    site, after = accept(node, CPU, offered)
    assert after == before
    with pytest.raises(RefusalError, match="a task that the job's model does not have"):
        site.answer("begin", BEGIN)


@pytest.mark.parametrize(
    ("task", "changes"),
    [
        ("begin", {"weights": torch.ones(40, 2, dtype=torch.int64)}),
        ("begin", {"weights": torch.full((1, 2), 2**40)}),
        ("begin", {"start": torch.tensor([2**50])}),
        ("begin", {"rows": torch.tensor([3])}),
        ("grow", {"splits": torch.zeros(1, WIDTH)}),
        ("grow", {"splits": torch.zeros(1, WIDTH - 1, dtype=torch.int32)}),
    ],
)
def test_a_request_that_does_not_fit_is_refused(rogue, task, changes):
    site, _ = accept(rogue.node(), CPU, offer(rogue, "trees"))
    site.answer("begin", BEGIN)
    with pytest.raises(RefusalError, match="do not suit the job's model"):
        site.answer(task, (BEGIN if task == "begin" else GROW) | changes)


def test_splits_of_other_nodes_than_the_open_ones_get_no_answer(rogue):
    site, _ = accept(rogue.node(), CPU, offer(rogue, "trees"))
    site.answer("begin", BEGIN)
    with pytest.raises(InputError, match="do not suit the site's open nodes"):
        site.answer("grow", GROW | {"splits": GROW["splits"].repeat(2, 1)})


def test_offering_a_job_again_gives_no_hours_back(rogue, monkeypatch):
    node, offered = rogue.node(most_hours=1), offer(rogue, "trees")
    clock = SimpleNamespace(seconds=0, thread_time=lambda: clock.seconds)

    def take_forty_minutes(task, request):
        clock.seconds += 2400
        return {}

    monkeypatch.setattr(guard, "time", clock)
    monkeypatch.setattr(Trees, "site", lambda *_: SimpleNamespace(answer=take_forty_minutes))
    accept(node, CPU, offered)[0].answer("begin", BEGIN)
    with pytest.raises(RefusalError, match="more hours"):
        accept(node, CPU, offered)[0].answer("begin", BEGIN)


def test_the_journal_shows_the_real_order_and_sums_up_many_rounds(rogue):
    node, offered = rogue.node(), offer(rogue, "auto", metric="recall")
    job = json.loads(offered["terms"])["event"]["valuation"]
    site, _ = accept(node, CPU, offered)
    sent = sum(array.nbytes for _ in range(60) for array in site.answer("begin", BEGIN).values())
    told = said(node, "jobs", job)
    for part in ("model: auto", "metric: recall", "served: logistic, trees", "can rebuild your"):
        assert part in told
    assert (told.count("begin"), f" 60 {sent:,}" in told) == (1, True)
    assert len(json.loads(said(node, "jobs", job, "--json"))["sent"]) == 60
    assert " auto agreed " in said(node, "jobs")
