from dataclasses import dataclass

import numpy as np
import pytest

from fedworth import Evidence, InputError, VerificationError, estimate, plan, recompute
from fedworth.valuation import METHODS, method_from_json
from fedworth.valuation.methods.method import ClosedForm
from tests.support import games, toy_method


def test_a_registered_semivalue_is_its_weights_on_the_layer_means(monkeypatch):
    toy_method.register(monkeypatch)
    table = games.random_table(5)
    result = estimate(games.tabulated(table), 5, "rising", power=2)
    expected = games.layer_means(table, 5) @ np.array([1, 4, 9, 16, 25]) / 55
    assert result.values == pytest.approx(expected)
    stored = result.evidence.to_bytes()
    assert recompute(Evidence.from_bytes(stored)).values == pytest.approx(expected)
    with pytest.raises(InputError, match="`power` must be a number above 0"):
        plan(5, "rising", power="two")

    monkeypatch.undo()
    with pytest.raises(VerificationError, match="Unknown method 'rising'"):
        Evidence.from_bytes(stored)


@pytest.mark.parametrize("estimator", ["stratified", "pairs"])
def test_a_registered_semivalue_is_sampled_like_the_others(monkeypatch, estimator):
    toy_method.register(monkeypatch)
    game = games.saturating(12)
    sampled = estimate(game, 12, "rising", estimator=estimator, max_trainings=1500)
    assert not sampled.exact
    assert (abs(sampled.values - estimate(game, 12, "rising").values) < 5 * sampled.stderr).all()


@dataclass(frozen=True)
class RowCount(ClosedForm):
    name = "row_count"
    title = "Share of the rows"
    estimator_id = "row_count/1"

    def record(self, game, n, seed):
        return {"rows": game.rows}

    def values(self, drawn, n):
        rows = drawn("rows", (n,), 2**53)
        return rows / rows.sum()


def test_a_closed_form_reads_the_game_and_trains_nothing(monkeypatch):
    def game(coalitions):
        raise AssertionError

    game.rows = np.array([1, 3, 4])
    monkeypatch.setitem(METHODS, RowCount.name, RowCount)
    result = estimate(game, 3, "row_count", owners=[0, 1, 0])
    assert plan(3, "row_count").trainings == result.trainings == 0
    again = recompute(Evidence.from_bytes(result.evidence.to_bytes()))
    assert result.values.tolist() == again.values.tolist() == [5 / 8, 3 / 8]


def test_parameters_keep_the_order_that_the_bytes_of_released_evidence_have():
    assert {name: " ".join(method_from_json(name).to_json()) for name in METHODS}.items() >= {
        "delta": "name band estimator",
        "shapley": "name estimator",
        "classwise": "name f g normalise estimator draws truncation",
        "banzhaf": "name estimator",
        "beta": "name alpha beta estimator",
        "loo": "name",
        "tmc": "name truncation",
        "random": "name",
    }.items()
