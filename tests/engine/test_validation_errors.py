"""Error bars that count the validation set, and the pay that follows from them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fedworth
from fedworth import Evidence, VerificationError
from fedworth.engine import run


def drawn(count, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    return pd.DataFrame({"x": y + rng.normal(size=count), "z": rng.normal(size=count), "y": y})


ROWS, HELD = drawn(240, 0), drawn(300, 1)
LINEAR = {"name": "logistic", "l2": 0.01, "prior": True, "standardise": False}


def valued(rows=ROWS, held=HELD, owners=4, model=LINEAR, **arguments):
    owner = np.arange(len(rows)) % owners
    asked = {"validation": held, "model": model, "budget": 100_000} | arguments
    return fedworth.value(rows, label="y", owner=owner, **asked)


@pytest.mark.parametrize(
    "asked",
    [{}, {"metric": "auc"}, {"metric": "f1", "method": "shapley"}, {"method": "classwise"}],
    ids=str,
)
def test_the_error_is_the_spread_over_other_validation_sets(asked):
    plain = {"name": "ridge", "standardise": False}
    results = [
        valued(held=drawn(300, seed), owners=3, model=plain, **asked) for seed in range(1, 41)
    ]
    spread = np.std([each.values for each in results], axis=0, ddof=1)
    stated = np.sqrt(np.mean([each.validation_stderr**2 for each in results], axis=0))
    assert stated / spread == pytest.approx(np.ones(3), abs=0.3)
    assert not results[0].stderr.any()


@pytest.mark.parametrize(
    "method",
    [
        "delta",
        "classwise",
        {"name": "delta", "estimator": "pairs"},
        {"name": "tmc", "truncation": 0},
    ],
    ids=str,
)
def test_a_sampled_run_gives_about_the_error_of_an_exact_one(method):
    asked = {"method": method, "owners": 5 if method == "classwise" else 10, "model": "ridge"}
    exact, sampled = (valued(**asked, max_trainings=n, precision=0) for n in (2000, 500))
    assert (exact.estimate.exact, sampled.estimate.exact) == (True, False)
    assert 0.8 < np.median(sampled.validation_stderr / exact.validation_stderr) < 1.6
    widths = np.ptp(sampled.estimate.interval(), axis=1) / 2
    assert (widths > 1.96 * np.hypot(sampled.stderr, sampled.validation_stderr)).all()


def test_exact_values_on_six_rows_have_wide_intervals():
    result = valued(held=HELD[:6], model="logistic")
    assert result.estimate.exact
    assert (np.ptp(result.estimate.interval(), axis=1) > 5 * result.validation_stderr).all()
    assert min(high - low for low, high in result.payout_intervals) > 5000


def test_neither_the_seed_nor_the_order_of_validation_rows_moves_a_cent():
    shuffled = HELD.sample(frac=1, random_state=0)
    first, second = (
        valued(payout_rule="steady"),
        valued(held=shuffled, seed=5, payout_rule="steady"),
    )
    np.testing.assert_allclose(first.validation_stderr, second.validation_stderr, rtol=1e-5)
    assert first.payouts == second.payouts


@pytest.mark.parametrize("asked", [{"metric": "auc"}, {"method": "classwise"}], ids=str)
def test_the_evidence_gives_the_errors_and_resumes_with_them(asked):
    result = valued(payout_rule="steady", **asked)
    evidence = Evidence.from_bytes(result.estimate.evidence.to_bytes())
    again = fedworth.recompute(evidence)
    np.testing.assert_allclose(again.validation_stderr, result.validation_stderr, rtol=1e-9)
    by_loss = valued().estimate
    np.testing.assert_allclose(again.by_loss.values, by_loss.values, atol=1e-6)
    np.testing.assert_allclose(again.by_loss.total_stderr, by_loss.total_stderr, rtol=1e-3)
    assert valued(payout_rule="steady", resume=evidence, **asked).payouts == result.payouts


def test_the_evidence_does_not_grow_with_the_validation_set():
    sizes = {len(valued(held=drawn(n, 1)).estimate.evidence.to_bytes()) for n in (50, 3000)}
    assert len(sizes) == 1


@pytest.mark.parametrize("change", [lambda a: a[1:], lambda a: a[:, :1], lambda a: a * np.nan])
def test_evidence_with_unfit_resamples_is_refused(change):
    evidence = valued().estimate.evidence
    with pytest.raises(VerificationError, match="resamples"):
        fedworth.recompute(replace(evidence, resampled=change(evidence.resampled)))


def test_a_result_says_when_the_validation_set_is_left_out(monkeypatch):
    former = replace(valued().estimate.evidence, resampled=None)
    resumed = valued(resume=former)
    monkeypatch.setattr(run, "MAX_NUMBERS", 10)
    for result in (resumed, valued()):
        assert not result.validation_stderr.any()
        assert any("leave out the validation set" in warning for warning in result.warnings)


def test_the_new_models_pay_steadily_and_the_released_ones_as_before():
    few = {"name": "trees", "trees": 3}
    models = (None, few, "logistic", {"l2": 0.5}, "ridge")
    assert [valued(model=m).payout_rule for m in models] == ["steady"] * 2 + ["proportional"] * 3
    with pytest.raises(fedworth.InputError, match="proportional, steady"):
        valued(payout_rule="equal")


def test_steady_pay_holds_still_and_with_enough_rows_is_proportional():
    def moved(rule):
        paid = [valued(held=drawn(100, seed), payout_rule=rule).payouts for seed in range(1, 6)]
        return np.abs(np.diff(paid, axis=0)).sum(1).mean() / 200_000

    assert moved("steady") < moved("proportional") / 2
    uneven = ROWS.assign(y=ROWS["y"].where(ROWS.index % 12 != 0, 1 - ROWS["y"]))

    def gap(rows):
        result = valued(uneven, drawn(rows, 1), payout_rule="steady")
        return (
            np.abs(result.payouts - 100_000 * result.values / result.values.sum()).sum() / 200_000
        )

    gaps = [gap(rows) for rows in (2000, 200_000)]
    assert gaps[1] < min(gaps[0] / 3, 0.02)


def test_repeated_rows_count_once_towards_the_share_by_rows():
    rows = ROWS.copy()
    rows.iloc[120::4] = rows.iloc[:120:4].to_numpy()
    result = valued(rows, HELD[:20], payout_rule="steady", weight_cap=50)
    assert [owner.rows for owner in result._owners.values()] == [30, 50, 50, 50]


def test_class_wise_pays_nothing_for_shuffled_labels_and_keeps_its_values():
    rows = drawn(1600, 0)
    rows.loc[::4, "y"] = np.random.default_rng(0).permutation(rows["y"][::4])
    rules = ("steady", "proportional")
    steady, plain = (valued(rows, drawn(2000, 1), method="classwise", payout_rule=r) for r in rules)
    assert (steady.values == plain.values).all()
    assert steady.payouts[0] == 0 < 15_000 < plain.payouts[0]
