"""A quote that has read the buyer's files, and an order's conditions, in SDK, CLI and console."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from fedworth.errors import InputError
from fedworth_cli.main import main
from fedworth_client import ApiError, Client
from fedworth_marketplace.valuations import jobs
from tests.support.browsing import Visitor
from tests.support.market import begin
from tests.support.market_server import enrol, serving, stock

SCHEMA = {
    "columns": [
        {"name": "age", "kind": "number", "least": 20, "most": 90},
        {"name": "sex", "kind": "text", "levels": ["female", "male"]},
    ],
    "label": "ill",
    "classes": ["no", "yes"],
}
ROWS = pd.DataFrame(
    {
        "age": np.arange(200) % 50 + 30,
        "sex": ["female", "male"] * 100,
        "ill": ["no"] * 150 + ["yes"] * 50,
    }
)
IN_DAYS = ROWS.assign(age=ROWS.age * 365)


def csv(rows, name="mine.csv"):
    return name, rows.to_csv(index=False).encode()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("quotes"), max_refunds_per_day=1) as served:
        served.key = stock(served)
        served.operator.create_pool("heart", SCHEMA, default_ask=1000, fee_basis_points=0)
        for name in ("Ada", "Ben", "Cyd"):
            enrol(served, name, "heart")
        served.online = set(served.keys)
        with Client(served.address, served.key) as served.buyer:
            yield served


@pytest.fixture(autouse=True)
def _no_order_is_left(served):
    yield
    for each in served.operator.valuations():
        if not each.ended_at:
            served.operator.cancel(each.id)


def test_a_quote_tells_what_the_files_hold_and_a_default_one_has_no_warning(served, tmp_path):
    (file := tmp_path / "held.csv").write_bytes(csv(ROWS.assign(ward=1))[1])
    size = served.operator.checkpoint().size
    quote = served.buyer.quote("heart", file, budget=3000, base=ROWS[:10].assign(age=25))
    read = quote.validation
    assert (read.name, read.rows, read.classes) == ("held.csv", 200, {"no": 150, "yes": 50})
    assert (read.ranges, "ward" in " ".join(read.notes)) == ({"age": (30, 79)}, True)
    assert (quote.base.rows, quote.base.classes) == (10, {"no": 10, "yes": 0})
    assert (quote.warnings, quote.doubts, quote.list_price) == ([], [], 3000)
    assert served.operator.checkpoint().size == size
    (overlap,) = served.buyer.quote("heart", ROWS, base=ROWS[:50]).warnings
    assert "100% of the validation rows are in the base too" in overlap


def test_a_file_that_the_client_reads_gets_the_same_notes(served, tmp_path):
    untidy = ROWS.assign(ward=1, age=ROWS.age + 0.5, sex=ROWS.sex.str.title())
    untidy.to_csv(file := tmp_path / "held.csv", index=False, sep=";", decimal=",")
    notes = served.buyer.quote("heart", file).validation.notes
    quote = served.buyer.quote("heart", file, base=file, encoding="utf-8")
    assert (len(notes), quote.validation.notes, quote.base.notes) == (3, notes, notes)
    placed = served.buyer.submit("heart", file, budget=3000, encoding="utf-8")
    assert sorted(placed.warnings) == sorted(notes)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS.assign(sex=[0, 1] * 100), "'sex' has '0'.*'1' where the pool has 'female'"),
        (ROWS.assign(age=None, sex=None), "all its other columns are empty"),
    ],
)
def test_a_file_that_says_nothing_is_refused(served, rows, cause):
    with pytest.raises(ApiError, match=cause):
        served.buyer.quote("heart", rows)
    with pytest.raises(ApiError, match=cause):
        served.buyer.submit("heart", ROWS, base=rows, budget=3000, accept_doubts=True)


@pytest.mark.parametrize(
    ("rows", "doubt"),
    [
        (IN_DAYS, "from 10,950 to 28,835, and the pool's from 20 to 90"),
        (ROWS.assign(age=[99_999, *ROWS.age[1:]]), "1 of 200 values outside"),
        (ROWS.assign(sex=["f", "male"] * 100), "100 of 200 cells count as missing"),
        (ROWS[:1], "only one row"),
        (ROWS[:150], "the same label in every row"),
    ],
)
def test_a_doubt_stops_an_order_unless_its_program_is_too_old_to_confirm(served, rows, doubt):
    (told,) = served.buyer.quote("heart", rows).doubts
    assert doubt in told
    for careful in ({"accept_doubts": False}, {"min_gain": 0}):
        with pytest.raises(ApiError, match=doubt) as refusal:
            served.buyer.submit("heart", rows, budget=3000, **careful)
        assert (refusal.value.status, served.buyer.account().held) == (428, 0)
    for willing in ({}, {"min_gain": 0, "accept_doubts": True}):
        assert told in served.buyer.submit("heart", rows, budget=3000, **willing).warnings


def test_a_few_values_somewhat_past_the_bounds_or_an_empty_column_raise_no_doubt(served):
    for rows in (ROWS.assign(age=[104, 3, *ROWS.age[2:]]), ROWS.assign(sex=None)):
        assert served.buyer.quote("heart", rows).doubts == []


def test_a_budget_under_the_list_price_is_warned_of(served):
    (warning,) = served.buyer.quote("heart", budget=2999).warnings
    assert "29.99 USD is below the pool's list price of 30.00 USD" in warning
    assert served.buyer.submit("heart", ROWS, budget=2999).warnings == [warning]
    assert served.buyer.quote("pool", budget=1).list_price is None


def test_a_score_that_a_constant_answer_meets_promises_nothing(served):
    constant = log_loss(ROWS.ill, [[0.75, 0.25]] * 200)
    (doubt,) = served.buyer.quote("heart", ROWS, min_score=0.85).doubts
    assert f"already scores {constant:.4g}" in doubt
    assert served.buyer.quote("heart", ROWS, min_score=constant - 0.01).doubts == []
    for score, warned in ((0.75, 1), (0.76, 0)):
        quote = served.buyer.quote("heart", ROWS, min_score=score, settings={"metric": "accuracy"})
        assert (len(quote.warnings), quote.doubts) == (warned, [])


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"min_score": 85, "settings": {"metric": "auc"}}, "Write 85% as 0.85"),
        ({"min_gain": -1}, "0 or more"),
        ({"min_score": math.nan}, "finite number"),
        ({"require": ["Nobody"]}, "no such contributor"),
    ],
)
def test_a_senseless_condition_is_refused(served, wanted, cause):
    for call in (served.buyer.quote, served.buyer.submit):
        with pytest.raises((ApiError, InputError), match=cause):
            call("heart", ROWS, budget=3000, **wanted)


def test_conditions_reach_the_terms_and_a_refunded_job_counts_against_the_day(served):
    key = served.operator.create_buyer("Trier").key
    served.operator.deposit("Trier", 10_000)
    wanted = {"min_score": 0.85, "require": ["Ben"], "settings": {"metric": "auc"}, "budget": 10}
    with Client(served.address, key) as buyer:
        placed = buyer.submit("pool", served.validation, **wanted)
        assert (placed.guarantee, placed.require) == ("AUC of at least 0.85", ["Ben"])
        job, _ = begin(served.market, served.keys)
        assert job.terms.conditions.min_score == 0.85
        assert buyer.cancel(placed.id).cause == "cancelled"
        with pytest.raises(ApiError, match="refunded in 24 hours") as refusal:
            buyer.submit("pool", served.validation, **wanted)
    assert refusal.value.status == 429


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_command_asks_a_person_about_doubts_and_no_script(
    served, tmp_path, monkeypatch, capsys
):
    (file := tmp_path / "days.csv").write_bytes(csv(IN_DAYS)[1])
    monkeypatch.setenv("FEDWORTH_SERVER", served.address)
    monkeypatch.setenv("FEDWORTH_KEY", served.key)

    def buy(*words):
        with pytest.raises(SystemExit) as ended:
            main(["buy", *words, "heart", "--validation", str(file), "--budget", "30"])
        return ended.value.code or 0, "".join(capsys.readouterr())

    _, said = buy("quote", "--metric", "auc", "--min-score", "0.85", "--require", "Ada")
    for part in ("days.csv, 200 rows", "no: 150", "AUC of at least 0.85", "list price is 30.00"):
        assert part in said
    assert "Check before you pay: days.csv, column 'age'" in said
    order = ("order", "--no-wait")
    for more, status in (([], 0), (["--min-gain", "0"], 2), (["--refuse-doubts"], 2)):
        assert buy(*order, *more)[0] == status
    assert buy(*order, "--min-gain", "0", "--accept-doubts")[0] == 0
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    for answer, status in (("n\n", 2), ("y\n", 0)):
        monkeypatch.setattr("sys.stdin", Terminal(answer))
        code, said = buy(*order)
        assert (code, "Order all the same?" in said) == (status, True)
    assert served.buyer.account().held == 3 * 3000


def test_the_form_keeps_entries_and_files_until_they_are_replaced_or_left_out(served):
    buyer, base = Visitor(served.address, served.key), csv(ROWS[:10].assign(age=25), "own.csv")
    files = {"validation": csv(IN_DAYS), "base": base, "start": ("first.safetensors", b"x")}
    typed = {"budget": "30.00", "metric": "auc", "require": ["Ada", "Cyd"]}
    form = buyer.submit(buyer.get("/pools/heart/order"), "/quotes", files, min_score="85", **typed)
    assert (form.status, "“Worst score” is over 0" in form.text) == (422, True)
    assert [each["value"] for _, each in form.tags if "checked" in each] == ["Ada", "Cyd", "delta"]
    form = buyer.submit(form, "/quotes", min_score="0.85", **typed)
    assert "Nothing was done. first.safetensors" in form.text
    quote = buyer.submit(form, "/quotes", min_score="0.85", remove="start", **typed)
    assert "own.csv" in quote.text
    assert "Tick the box" in buyer.submit(quote, quote.path).text

    form = buyer.get(next(link for link in quote.links if "kept=" in link))
    assert {"30.00", "0.85"} <= {each.get("value") for _, each in form.tags}
    quote = buyer.submit(form, "/quotes", {"validation": csv(ROWS, "<b>`years`.csv")}, **typed)
    assert "Check before" not in quote.text
    buyer.submit(quote, quote.path)
    job = jobs.claim(served.market)
    files = jobs.files_of(served.market, job.id, lease=job.lease)
    assert (files.validation[0], files.base[0], files.start) == (csv(ROWS)[1], base[1], None)
    assert len(job.terms.conditions.require) == 2
    assert "<b>`years`.csv" in buyer.get("/valuations").text


def test_files_that_are_no_longer_kept_never_vanish_in_silence(served):
    buyer, typed = Visitor(served.address, served.key), {"budget": "30", "kept": "quote_gone"}
    form = buyer.get("/pools/heart/order?kept=quote_gone")
    assert "are gone" in form.text
    again = buyer.submit(form, "/quotes", {"validation": csv(ROWS)}, **typed)
    assert (again.status, "no longer kept" in again.text) == (422, True)
    assert buyer.submit(again, "/quotes", budget="30").path.startswith("/quotes/")
