"""The report and the CSV, against valuations that are run for the purpose."""

import csv
import io
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import fedworth
from fedworth.reports.valuation.alternatives import alternatives
from fedworth.reports.valuation.convergence import history
from tests.support.pages import Markup

WINE = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
TRAIN, VALIDATION = WINE[:132], WINE[132:]
NAMES = ("<script>alert(1)</script>", "=SUM(A1)", "Zürich", "d", "e", "f")
OTHERS = "What other semivalues would have paid"


@cache
def value(names=NAMES, copied=False, **options):
    rows = TRAIN.assign(owner=np.resize(names, len(TRAIN)))
    if copied:
        rows = pd.concat([rows, rows[rows.owner == names[0]].assign(owner="copy")])
    options = {"budget": 100_001, "merge_copies": copied, "model": "ridge"} | options
    return fedworth.value(rows, label="target", owner="owner", validation=VALIDATION, **options)


def page_of(valuation):
    return Markup(fedworth.report(valuation).to_html().decode())


def column(page, table, number):
    """By player, without the small print."""
    rows = [row for row in page.tables[table][1:] if row[0] != "Total"]
    return {
        row[0]: float(row[number].split()[0].replace(",", "").replace("−", "-")) for row in rows
    }


def paid(valuation):
    return {n: cents / 100 for n, cents in zip(valuation.players, valuation.payouts, strict=True)}


@pytest.mark.parametrize("copied", [False, True])
def test_each_other_semivalue_shows_what_a_run_of_it_pays(copied):
    page = page_of(value(copied=copied, method="shapley"))
    assert column(page, "Values", -1) == paid(value(copied=copied, method="shapley"))
    for number, method in enumerate(("shapley", "delta", "banzhaf", "beta", "loo"), 1):
        assert column(page, OTHERS, number) == paid(value(copied=copied, method=method))


@pytest.mark.parametrize(("copied", "metric"), [(True, None), (False, "accuracy")])
def test_under_steady_shares_and_other_semivalues_follow_that_rule(copied, metric):
    options = {"copied": copied, "metric": metric, "payout_rule": "steady"}
    own = value(method="shapley", **options)
    page = page_of(own)
    assert "The payout rule is steady" in page.text
    weights = dict(zip(own.players, own.weights, strict=True))
    assert column(page, "Values", 4) == pytest.approx(weights, abs=5e-5)
    assert own.weights != pytest.approx(own.values, abs=1e-3)
    shares = {row[0]: float(row[5].partition("%")[0]) for row in page.tables["Values"][1:-1]}
    assert shares == pytest.approx({name: cash / 10 for name, cash in paid(own).items()}, abs=0.06)
    for number, method in enumerate(("shapley", "delta", "banzhaf", "beta", "loo"), 1):
        expected = paid(value(method=method, **options))
        assert column(page, OTHERS, number) == pytest.approx(expected, abs=0.011)


def test_a_sampled_run_tells_other_semivalues_with_their_own_errors():
    options = {"names": tuple("abcdefghij"), "metric": "accuracy", "payout_rule": "steady"}
    sampled = value(method="shapley", max_trainings=900, precision=0, **options).estimate
    found = {method.name: each for method, each in alternatives(sampled.evidence).items()}["beta"]
    exact = value(method="beta", max_trainings=1024, **options).estimate
    assert not sampled.exact
    assert found.validation_stderr == pytest.approx(exact.validation_stderr, rel=0.2)
    assert found.by_loss.values == pytest.approx(exact.by_loss.values, rel=0.05)


def test_trainings_that_do_not_tell_another_semivalue_are_not_passed_off_as_it():
    page = page_of(value(method="delta"))
    assert OTHERS not in page.tables
    assert "do not tell for: Shapley; Banzhaf; Beta(16, 1); Leave-one-out" in page.text


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize(
    ("options", "table", "combine"),
    [
        ({"method": "shapley"}, "Contribution by coalition size", np.mean),
        ({"method": "classwise", "max_trainings": 300}, "Contribution by class", np.sum),
    ],
)
def test_the_parts_of_a_value_make_it_up(options, table, combine, copied):
    valuation = value(copied=copied, **options)
    page = page_of(valuation)
    parts = [column(page, table, n) for n in range(1, len(page.tables[table][0]))]
    found = [combine([part[name] for part in parts]) for name in valuation.players]
    assert found == pytest.approx(valuation.values, abs=5e-4)


@pytest.mark.parametrize("has_base", [False, True])
def test_the_page_has_the_delivered_models_scores_beside_the_baselines(has_base):
    rows, base = TRAIN[20:].assign(owner=np.resize(NAMES, 112)), TRAIN[:20] if has_base else None
    result = fedworth.value(rows, label="target", owner="owner", validation=VALIDATION, base=base)
    page = page_of(result)
    accuracy = np.mean(result.model.predict(VALIDATION).astype(int) == VALIDATION.target)
    (row,) = (row for row in page.tables["Scores"] if row[0] == "accuracy")
    expected = [accuracy, result.scores.baseline["accuracy"]]
    assert list(map(float, row[1:])) == pytest.approx(expected, abs=1e-4)
    assert f"{result.chosen_model['name']} (" in page.text
    assert "Scored on the 46 validation rows" in page.text
    assert ("20 rows" in page.text) == ("trained only on the base" in page.text) == has_base


def test_convergence_shows_what_shorter_runs_gave():
    options = {"names": tuple("abcdefghijkl"), "method": "shapley", "precision": 0}
    valuation = value(max_trainings=400, **options)
    *_, earlier, last = history(valuation.estimate)
    shorter = value(max_trainings=earlier.trainings, **options)
    assert last is valuation.estimate
    assert earlier.trainings < 400
    assert earlier.values == pytest.approx(shorter.values, abs=1e-6)
    assert "had it stopped sooner" in page_of(valuation).text


def test_the_page_loads_nothing_and_names_stay_text():
    page = page_of(value(method="shapley"))
    assert NAMES[0] in page.text
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    assert {attributes["src"][:5] for tag, attributes in page.tags if tag == "img"} == {"data:"}


def test_a_warning_shows_its_names_as_code_and_the_rest_as_text():
    report = replace(fedworth.report(value(method="shapley")), warnings=("Raise `<l2>` & go.",))
    assert b"Raise <code>&lt;l2&gt;</code> &amp; go." in report.to_html()


def test_the_csv_holds_every_cent_and_no_formula():
    valuation = value(method="shapley")
    text = fedworth.report(valuation).to_csv().decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["player"] for row in rows] == [re.sub("^=", "'=", name) for name in NAMES]
    assert [float(row["value"]) for row in rows] == valuation.values.tolist()
    assert tuple(int(row["payout"].replace(".", "")) for row in rows) == valuation.payouts
    assert [float(row["weight"]) for row in rows] == valuation.weights.tolist()
    for row, error in zip(rows, valuation.validation_stderr, strict=True):
        assert (row["payout_rule"], float(row["validation_stderr"])) == ("proportional", error)
        assert float(row["value_high"]) - float(row["value"]) > 1.96 * error > 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"names": ("alone",), "method": "shapley"}, "1 of 1"),
        ({"method": "random"}, "Nothing was trained"),
        ({"budget": None}, "ridge (l2 0.1"),
        ({"metric": "f1", "positive": 0}, "Positive class 0"),
        ({"names": tuple(map(str, range(44))), "max_trainings": 300}, "Mean of the 9 highest"),
    ],
)
def test_unusual_valuations_have_a_report(options, said):
    assert said in page_of(value(**options)).text


def test_a_budget_that_nobody_earns_is_shown_as_not_paid_out():
    wrong = TRAIN.assign(target=(TRAIN.target + 1) % 3, owner=np.resize(["a", "b"], len(TRAIN)))
    options = {"validation": VALIDATION, "model": "logistic", "budget": 100_001}
    text = page_of(fedworth.value(wrong, label="target", owner="owner", **options)).text
    assert "Budget 1,000.01" in text
    assert "Not paid out 1,000.01" in text
    assert "0.00 to 0.00" not in text.split("What other semivalues")[1]


def test_only_a_valuation_has_a_report():
    with pytest.raises(fedworth.InputError, match="not Estimate"):
        fedworth.report(value().estimate)
