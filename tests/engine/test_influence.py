"""The estimator `influence`, against real retraining by the estimators that take no steps."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import fedworth
from fedworth import Evidence, InputError, VerificationError, recompute
from fedworth.engine.scoring import steps as scoring
from fedworth.learning.influence import hessians
from fedworth.valuation import planning


def table(rows, classes=2, width=4, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    truth = np.random.default_rng(99).normal(size=(width, max(classes, 1))) * 2 / width**0.5
    noisy = x @ truth + rng.gumbel(size=(rows, truth.shape[1]))
    names = np.array([f"class {y}" for y in noisy.argmax(1)])
    return {"x": x, "y": names if classes else noisy[:, 0]}


def value(method, rows=120, classes=2, width=4, **given):
    given = {"model": "logistic", "validation": table(100, classes, width, seed=1)} | given
    data = table(rows, classes, width)
    return fedworth.value(data, label="y", regression=not classes, method=method, **given)


def by_steps(name, **parameters):
    return {"name": name, "estimator": "influence", **parameters}


def gap(ours, reference):
    return np.linalg.norm(ours - reference) / np.linalg.norm(reference)


def z_scores(ours, reference):
    return (ours.values - reference.values) / np.hypot(ours.stderr, reference.stderr)


TIGHT = {"name": "logistic", "tolerance": 1e-9}


@pytest.mark.parametrize(
    "case",
    [
        {"classes": 0},
        {"classes": 0, "metric": "mae"},
        {"classes": 3},
        {"classes": 0, "width": 200},
        {"classes": 0, "base": table(30, 0, seed=2)},
        {"classes": 0, "model": "auto", "validation": None},
        {"classes": 0, "model": "auto", "validation": None, "metric": "mae"},
    ],
    ids=["number", "scored", "classes", "wide", "base", "cross-fitted", "cross-fitted scored"],
)
def test_a_step_is_exact_for_ridge(case):
    case = {"model": {"name": "ridge", "l2": 0.01}} | case
    ours, real = (value(m, **case) for m in (by_steps("loo"), "loo"))
    assert real.estimate.exact
    assert gap(ours.values, real.values) < 1e-4
    assert ours.estimate.step_miss < 1e-4
    assert gap(ours.validation_stderr, real.validation_stderr) < 0.3


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"classes": 4},
        {"class_weight": "balanced", "classes": 3},
        {"model": TIGHT | {"average": "coalition"}},
        {"model": TIGHT | {"prior": True, "l2": 0.01}, "metric": "brier"},
        {"model": "auto", "validation": None},
    ],
    ids=["two", "four", "balanced", "coalition", "scored", "cross-fitted"],
)
def test_the_reported_miss_is_about_the_true_one(case):
    ours, real = (value(m, **{"model": TIGHT} | case) for m in (by_steps("loo"), "loo"))
    miss = gap(ours.values, real.values)
    assert miss < (0.15 if case.get("model") == "auto" else 0.05)
    assert miss / 2.5 < ours.estimate.step_miss < miss * 2.5
    assert ours.estimate.precision == pytest.approx(ours.estimate.step_miss, rel=1e-3)


@pytest.mark.parametrize("given", [{}, {"metric": "brier"}, {"cross_fit": True}], ids=str)
def test_outlying_rows_under_a_weak_penalty_are_retrained(given, monkeypatch):
    x, y = load_breast_cancer(return_X_y=True)
    if "cross_fit" not in given:
        given = given | {"validation": {"x": x[1::3], "y": y[1::3]}}
    run = partial(fedworth.value, {"x": x[::3], "y": y[::3]}, label="y", model={"C": 10}, **given)
    ours, real = run(method=by_steps("loo")), run(method="loo")
    miss = gap(ours.values, real.values)
    assert miss < 0.03
    assert miss / 3 < ours.estimate.step_miss < miss * 3

    monkeypatch.setattr(scoring, "LONG_REACH", np.inf)
    assert gap(run(method=by_steps("loo")).values, real.values) > 0.1


@pytest.mark.parametrize("case", [{"classes": 25, "width": 50}, {"classes": 12, "width": 2100}])
def test_many_classes_and_wide_rows_form_no_large_hessian(case, monkeypatch):
    monkeypatch.delattr(hessians.Whole, "__init__")
    model = {"l2": case["width"] / 100}
    ours, real = (value(m, 100, model=model, **case) for m in (by_steps("loo"), "loo"))
    miss = gap(ours.values, real.values)
    assert miss < 0.15
    assert miss / 2.5 < ours.estimate.step_miss < miss * 2.5


@pytest.mark.parametrize("method", ["delta", "shapley", "banzhaf"])
def test_values_are_within_their_error_bars_of_the_exact_ones(method):
    ours = value(by_steps(method), 12, 0, model="ridge", max_trainings=600, precision=0)
    exact = value(method, 12, 0, model="ridge")
    assert exact.estimate.exact
    assert np.abs(z_scores(ours, exact)).max() < 4
    assert gap(ours.values, exact.values) < 0.15


@pytest.mark.parametrize(
    ("method", "model"), [("shapley", {"C": 1}), ("classwise", {"C": 1}), ("classwise", "ridge")]
)
def test_small_layers_and_classes_agree_with_real_retraining(method, model):
    effort = {"model": model, "precision": 0}
    ours = value(by_steps(method), 30, max_trainings=500, **effort)
    real = value(method, 30, max_trainings=4000, **effort)
    assert len(ours.estimate.evidence.steps.counts) == (1 if model == "ridge" else 2)
    assert 0.5 < z_scores(ours, real).std() < 1.6
    assert gap(ours.values, real.values) < 0.5


def test_the_plan_says_what_small_layers_would_cost():
    plans = []
    value(by_steps("shapley"), model={"C": 1}, max_trainings=100, on_plan=plans.append)
    (warning,) = [each for each in plans[0].warnings if "too small for a Newton step" in each]
    needed = int(warning.split("at least ")[1].split()[0].replace(",", ""))
    result = value(by_steps("shapley"), model={"C": 1}, max_trainings=needed)
    assert not any("too small" in each for each in result.warnings if "Newton" in each)
    assert result.estimate.trainings <= needed


def test_by_default_a_run_stops_once_more_trainings_would_hardly_narrow_the_bars(monkeypatch):
    monkeypatch.setattr(planning, "SPARE_SECONDS", 0)
    monkeypatch.setattr(planning, "SAMPLING_SHARE", 0.08)
    monkeypatch.setattr(planning, "STEP_SECONDS", (1, 1))
    default, asked = (value("delta", 300, model={"C": 0.1}, precision=p) for p in (None, 0.01))
    assert default.estimate.converged
    assert default.estimate.evidence.steps.counts.sum() > 4
    assert default.estimate.trainings < asked.estimate.trainings / 2
    assert np.linalg.norm(default.stderr) < 0.1 * np.linalg.norm(default.validation_stderr)
    assert gap(default.estimate.total_stderr, asked.estimate.total_stderr) < 0.05


def test_a_large_miss_is_told_though_the_run_converges(monkeypatch):
    monkeypatch.setattr(scoring, "LONG_REACH", np.inf)
    result = value(by_steps("loo"), width=30, model={"C": 10}, precision=5)
    assert result.estimate.converged
    assert any("Newton steps miss real retraining" in each for each in result.warnings)


def test_a_run_stops_once_only_the_miss_is_left():
    result = value(by_steps("loo"), precision=1e-6)
    assert not result.estimate.converged
    assert result.estimate.trainings < 100
    assert any("Newton steps miss real retraining" in each for each in result.warnings)


@pytest.mark.parametrize(
    ("method", "given", "estimator"),
    [
        ("delta", {}, "influence/1"),
        ("delta", {"rows": 299}, "stratified/1"),
        ({"name": "delta", "estimator": "stratified"}, {}, "stratified/1"),
        ("delta", {"owner": np.arange(600) // 2, "rows": 600}, "stratified/1"),
        ("loo", {}, "exact/1"),
        ("loo", {"rows": 5001}, "influence/1"),
    ],
)
def test_it_is_the_default_only_for_many_single_rows(method, given, estimator):
    result = value(method, **{"rows": 300, "max_trainings": 400, "precision": 0.5} | given)
    assert result.estimate.evidence.estimator == estimator


def test_the_report_gives_the_miss():
    result = value("delta", 300, precision=0.1)
    said = f"miss real retraining by about {100 * result.estimate.step_miss:.2g}%"
    assert said.encode() in fedworth.report(result).to_html()


def test_a_resumed_run_is_the_longer_run():
    saved, effort = [], {"rows": 300, "precision": 0}
    value("delta", max_trainings=90, on_evidence=saved.append, **effort)
    resumed = value(
        "delta", max_trainings=200, resume=Evidence.from_bytes(saved[-1].to_bytes()), **effort
    )
    whole = value("delta", max_trainings=200, **effort)
    assert resumed.values == pytest.approx(whole.values, rel=1e-3, abs=1e-8)
    assert resumed.rounds < whole.rounds


@pytest.mark.parametrize("method", [by_steps("delta"), by_steps("classwise"), "loo"])
def test_a_resumed_run_has_the_values_by_loss_that_its_evidence_lacks(method):
    run = partial(value, method, 60, metric="accuracy", max_trainings=200)
    saved = run(payout_rule="proportional").estimate.evidence
    resumed, whole = (run(payout_rule="steady", resume=each) for each in (saved, None))
    assert gap(resumed.estimate.by_loss.values, whole.estimate.by_loss.values) < 1e-3
    assert gap(resumed.weights, whole.weights) < 1e-3


def test_owners_with_one_row_of_each_class_get_the_same_in_any_order_of_those():
    x, y = table(40)["x"], np.array(["class 0", "class 1"] * 20)
    asked = {"label": "y", "owner": np.arange(40) // 2, "model": "logistic", "max_trainings": 200}
    asked |= {"method": by_steps("classwise"), "validation": table(100, seed=1)}
    ours, swapped = (
        fedworth.value({"x": x[rows], "y": y[rows]}, **asked).values
        for rows in (np.arange(40), np.arange(40) ^ 1)
    )
    assert gap(swapped, ours) < 1e-3


def test_evidence_without_steps_goes_on_without():
    effort = {"rows": 300, "max_trainings": 400}
    former = value({"name": "delta", "estimator": "stratified"}, **effort)
    assert (value("delta", resume=former.estimate.evidence, **effort).values == former.values).all()


def test_values_follow_from_the_evidence_with_those_by_loss():
    result = value("delta", 300, metric="accuracy", payout_rule="steady", max_trainings=90).estimate
    again = recompute(Evidence.from_bytes(result.evidence.to_bytes()))
    assert (again.values == result.values).all()
    assert (again.total_stderr == result.total_stderr).all()
    assert gap(again.by_loss.values, value("delta", 300, precision=0.05).values) < 0.2

    record = result.evidence.steps
    for wrong in ({"sums": record.sums[..., 1:]}, {"chances": 0 * record.chances}):
        with pytest.raises(VerificationError, match="misshapen steps"):
            recompute(replace(result.evidence, steps=replace(record, **wrong)))
    with pytest.raises(VerificationError, match="lacks steps"):
        recompute(replace(result.evidence, steps=None))


def test_what_allows_no_steps_is_refused_with_its_cause(monkeypatch):
    with pytest.raises(InputError, match="each player to be one local row"):
        value(by_steps("delta"), owner=np.arange(120) // 2)
    with pytest.raises(InputError, match=r"5,001 players.*`logistic` or `ridge`, not `mlp`"):
        value("delta", 5001, model="mlp")
    with pytest.raises(InputError, match="a game gives only utilities"):
        fedworth.estimate(lambda c: c.sum(1), 500, by_steps("delta"))
    with pytest.raises(InputError, match="never leave a node"):
        fedworth.engine.Settings.from_json({"method": by_steps("delta")})
    monkeypatch.setattr(scoring, "MAX_SCORED", 1000)
    with pytest.raises(InputError, match="would score each of 120 rows"):
        value(by_steps("delta"), metric="auc")
