"""The buyer's own training rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import fedworth

MODELS = {
    "logistic": "logistic",
    "ridge": "ridge",
    "trees": {"name": "trees", "trees": 8, "depth": 2},
    "auto": "auto",
    "mlp": {"name": "mlp", "hidden": 4, "rounds": 20},
    "replay": {"name": "mlp", "hidden": 4, "rounds": 20, "strategy": "replay"},
    "sequential": {
        "name": "mlp",
        "hidden": 4,
        "strategy": "sequential",
        "learning_rate": 0.3,
    },
    "estimator": LogisticRegression(),
}


def sample(seed, count, region=None):
    """Column `a` decides the label in one region, and `b` in the other."""
    rng = np.random.default_rng(seed)
    regions = rng.integers(2, size=count) if region is None else np.full(count, region)
    x = rng.normal(size=count)
    y = x + 0.3 * rng.normal(size=count) > 0
    return pd.DataFrame({"a": x * (regions == 0), "b": x * (regions == 1), "y": y.astype(int)})


BASE, HELD = sample(0, 60, region=0), sample(1, 300)
ROWS = pd.concat([sample(2, 60, 0).assign(site="same"), sample(3, 60, 1).assign(site="new")])


def value(rows=ROWS, **arguments):
    given = {"label": "y", "owner": "site", "validation": HELD, "method": "shapley"}
    return fedworth.value(rows, **given | arguments)


def utilities(result):
    evidence = result.estimate.evidence
    return dict(zip(map(tuple, evidence.coalitions.tolist()), evidence.utilities, strict=True))


@pytest.mark.parametrize("model", MODELS)
def test_an_owner_who_repeats_what_the_base_has_earns_less(model):
    without, given = (value(model=MODELS[model], base=base, budget=1000) for base in (None, BASE))
    assert given.players == ("same", "new")
    assert given.rows == (60, 60)
    assert sum(given.payouts) == 1000
    assert given.payouts[0] < 0.6 * without.payouts[0]
    assert without.scores.baseline["auc"] < 0.7 < given.scores.baseline["auc"]


@pytest.mark.parametrize("model", ["logistic", "ridge", "estimator", "trees"])
def test_the_base_is_one_more_owner_who_is_in_every_coalition(model):
    # Bins are fitted to the base too. With so few distinct numbers they come out the same.
    rows, base, held = (frame.round().clip(-1, 1) for frame in (ROWS[["a", "b", "y"]], BASE, HELD))
    rows, options = rows.assign(site=ROWS.site), {"model": MODELS[model], "validation": held}
    three = utilities(value(pd.concat([rows, base.assign(site="buyer")]), **options))
    expected = {members[:2]: utility for members, utility in three.items() if members[2]}
    assert utilities(value(rows, base=base, **options)) == pytest.approx(expected, abs=2e-5)


def test_the_baseline_is_scikit_learns_model_of_the_base_and_the_values_sum_to_the_gain():
    result = value(model={"estimator": LogisticRegression(), "standardise": False}, base=BASE)
    chances = LogisticRegression().fit(BASE[["a", "b"]], BASE.y).predict_proba(HELD[["a", "b"]])
    assert result.scores.baseline["log_loss"] == pytest.approx(log_loss(HELD.y, chances), abs=1e-5)
    assert (result.values > 0).all()
    assert result.values.sum() == pytest.approx(result.scores.gain)


@pytest.mark.parametrize("model", ["logistic", "trees", "auto"])
def test_class_wise_the_base_has_no_cell_and_is_in_the_baseline(model):
    without, given = (
        value(model=MODELS[model], method="classwise", base=base) for base in (None, BASE)
    )
    assert given.estimate.evidence.coalitions.shape[1] == 4
    assert given.values[0] / given.values.sum() < without.values[0] / without.values.sum()
    assert without.scores.baseline["accuracy"] < 0.6 < given.scores.baseline["accuracy"]


def test_evidence_of_one_base_does_not_serve_another():
    earlier = value(model="ridge", base=BASE).estimate.evidence
    for other in (None, BASE[1:]):
        with pytest.raises(fedworth.InputError, match="of another game"):
            value(model="ridge", base=other, resume=earlier)


def test_validation_rows_in_the_base_get_a_warning():
    assert "are in the base too" in " ".join(value(model="ridge", base=HELD[:100]).warnings)
    assert "in the base" not in " ".join(value(model="ridge", base=BASE).warnings)


def test_a_base_that_lacks_a_column_is_refused_by_name():
    with pytest.raises(fedworth.InputError, match=r"base.*.b."):
        value(base=BASE.drop(columns="b"))
