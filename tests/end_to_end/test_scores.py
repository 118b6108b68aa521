"""A buyer is told what it got, wherever it looks, and nobody is told earlier."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fedworth_cli.main import main
from fedworth_client import ApiError, Client
from fedworth_marketplace.valuations import jobs
from fedworth_server.config.limits import Limits
from tests.support.browsing import Visitor
from tests.support.live import eventually, live_marketplace
from tests.support.pages import Markup


def quadrants(rows, seed):
    """No line parts these classes."""
    a, b = np.random.default_rng(seed).normal(size=(2, rows)).round(3)
    return pd.DataFrame({"a": a, "b": b, "y": np.where((a > 0.3) ^ (b > -0.2), "fraud", "ok")})


VALIDATION, BASE = quadrants(300, 0), quadrants(30, 1)


def open_pool(live):
    live.pool("pool", VALIDATION, "y", default_model="auto")
    for seed, name in enumerate(("Ada", "Ben"), 2):
        live.run(live.join("pool", name, quadrants(300, seed)))


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        open_pool(live)
        yield live


@pytest.fixture(scope="module")
def job(live):
    settings = {"method": "shapley", "metric": "recall", "positive": "fraud"}
    placed = live.buyer.submit("pool", VALIDATION, base=BASE, budget=1000, settings=settings)
    return live.buyer.wait(placed.id, timeout=300).id


@pytest.fixture
def buy(live, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["buy", *map(str, arguments), "--server", live.server.address, *key])
        printed = capsys.readouterr()
        assert ended.value.code == 0, printed.err
        return printed

    key = ["--key", live.buyer_key]
    return run


def test_the_scores_are_those_of_the_delivered_model(live, job):
    result, answers = live.buyer.result(job), live.buyer.load_model(job).predict(VALIDATION)
    assert result.chosen_model["name"] == "trees"
    assert live.buyer.valuation(job).settings["model"] == {"name": "auto"}
    recall = metrics.recall_score(VALIDATION.y, answers, pos_label="fraud")
    assert result.scores.model["recall"] == pytest.approx(recall)
    assert result.scores.model["accuracy"] == pytest.approx((answers == VALIDATION.y).mean())
    # Shapley values add up to the gain over the base's own model.
    gain = sum(share.value for share in result.values)
    assert result.scores.baseline["recall"] == pytest.approx(recall - gain)


def test_the_command_the_console_and_the_report_show_them(live, job, buy):
    result = live.buyer.result(job)
    scores, rows = result.scores, [list(row) for row in result.scores.table()]
    said = " ".join(buy("result", job).out.split())
    assert all(" ".join(row) in said for row in rows)
    document = json.loads(buy("result", job, "--json").out)
    assert (document["model"], document["scores"]["baseline"]) == (
        result.chosen_model,
        scores.baseline,
    )
    page = Visitor(live.server.address, live.buyer_key).get(f"/valuations/{job}")
    report = Markup(live.buyer.report(job).decode())
    for markup in (page, report):
        assert rows in [table[1:] for table in markup.tables.values()]
    for text in (said, document["scores"]["note"], page.text, report.text):
        assert scores.note in text
    assert "Model: trees (" in said
    assert "Boosted trees" in page.text
    assert "trees (trees" in report.text


def test_a_contributor_sees_no_score(live, job):
    key = live.operator.issue_key("Ada").key
    with Client(live.server.address, key) as ada, pytest.raises(ApiError, match="role"):
        ada.result(job)
    pages = Visitor(live.server.address, key).crawl()
    assert "Positive class fraud" in pages[f"/earnings/{job}"].text
    assert [path for path, page in pages.items() if "baseline" in page.response.text.lower()] == []


def test_a_model_that_is_no_better_than_a_constant_gets_a_warning(live, buy):
    mostly_ok = VALIDATION[(VALIDATION.y == "ok") | (VALIDATION.index < 20)]
    order = ["order", "pool", "--validation", live.write(mostly_ok), "--budget", "1"]
    assert "Warning: The delivered model is no better" in buy(*order, "--model", "logistic").err
    page = Visitor(live.server.address, live.buyer_key).get(
        f"/valuations/{live.buyer.valuations()[0].id}"
    )
    assert "The delivered model is no better" in page.text


def test_the_command_orders_with_a_base_in_another_encoding(live, buy, tmp_path):
    for name, rows in (("held", VALIDATION), ("own", BASE)):
        rows.to_csv(tmp_path / f"{name}.csv", index=False, encoding="cp500")
    files = ["--validation", tmp_path / "held.csv", "--base", tmp_path / "own.csv"]
    asked = ["--model", "trees", "--model-option", "trees=9", "--model-option", "depth=3"]
    asked += ["--metric", "average_precision", "--positive", "fraud", "--class-weight", "balanced"]
    quote = json.loads(buy("quote", "pool", *asked, "--json").out)
    order = ["order", "pool", *files, "--encoding", "cp500", "--budget", "1", *asked, "--json"]
    result = json.loads(buy(*order).out)
    assert result["model"] == quote["settings"]["model"]
    assert (result["model"]["trees"], result["model"]["class_weight"]) == (9, "balanced")
    assert result["scores"]["baseline"]["auc"] > 0.5
    assert quote["rounds"] / 3 < result["summary"]["rounds"] <= quote["rounds"]


def test_no_score_is_shown_while_the_game_is_played_or_after_a_refund(tmp_path, monkeypatch):
    def held(*given, report=jobs.report_progress, **lease):
        report(*given, **lease)
        go_on.wait(120)

    go_on = threading.Event()
    monkeypatch.setattr("fedworth.learning.auto.SIZES", ((2, 10), (3, 8)))
    monkeypatch.setattr(jobs, "report_progress", held)
    with live_marketplace(tmp_path) as live:
        open_pool(live)
        job = live.buyer.submit("pool", VALIDATION, budget=1000).id
        eventually(lambda: live.buyer.valuation(job).planned_trainings)
        console = Visitor(live.server.address, live.buyer_key)
        for step in (live.buyer.valuation, live.buyer.cancel):
            assert "baseline" not in repr(step(job))
            assert "Scores" not in console.get(f"/valuations/{job}").tables
            for fetch in (live.buyer.result, live.buyer.report):
                with pytest.raises(ApiError, match=r"still running|refunded"):
                    fetch(job)
        go_on.set()


def test_auto_stays_within_the_servers_limit_on_weights(tmp_path):
    with live_marketplace(tmp_path, limits=Limits(max_weights=50)) as live:
        open_pool(live)
        ended = live.order("pool", VALIDATION)
        assert live.buyer.result(ended.id).chosen_model["name"] == "logistic"
