from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth import Evidence, InputError, VerificationError, estimate, recompute
from fedworth.valuation import method_from_json
from tests.support import games

N = 14
CLASSES = [0, 1] * 7
GUARANTEE = {"a": 0.01, "b": 0.1, "lipschitz": 1, "kernel_bound": 1, "convexity": 1}
METHODS = [
    {"name": "loo"},
    {"name": "delta", "band": [3, 6]},
    {"name": "beta", "estimator": "pairs"},
    {"name": "tmc"},
    {"name": "shapley", "guarantee": GUARANTEE},
    {"name": "classwise"},
    {"name": "classwise", "draws": 2, "truncation": 0.01},
    {"name": "random"},
]


def game_for(method):
    return games.class_scores(CLASSES) if method["name"] == "classwise" else games.saturating(N)


def run(method, game=None, **arguments):
    classes = CLASSES if method["name"] == "classwise" else None
    arguments = {"max_trainings": 500, "owners": np.arange(N) % 5, "game_id": "one"} | arguments
    return estimate(game or game_for(method), N, method, classes=classes, **arguments)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_values_follow_from_stored_evidence_without_random_numbers(method, monkeypatch):
    result = run(method)
    monkeypatch.delattr(np.random, "default_rng")
    evidence = Evidence.from_bytes(result.evidence.to_bytes())
    again = recompute(evidence)
    assert evidence.method == method_from_json(method)
    assert (again.values == result.values).all()
    assert (again.interval() == result.interval()).all()


@pytest.mark.parametrize("method", METHODS[:-1], ids=str)
def test_rounding_in_another_machines_arithmetic_barely_moves_the_values(method):
    result = run(method)
    utilities = result.evidence.utilities
    nudged = utilities * (1 + 1e-14 * np.random.default_rng(0).normal(size=utilities.shape))
    again = recompute(replace(result.evidence, utilities=nudged))
    assert again.values == pytest.approx(result.values, abs=1e-10)
    assert again.stderr == pytest.approx(result.stderr, abs=1e-10)


@pytest.mark.parametrize("method", METHODS[1:-1], ids=str)
def test_a_stopped_run_goes_on_to_the_result_of_an_undisturbed_one(method):
    game = games.Counted(game_for(method))
    stopped = Evidence.from_bytes(run(method, game).evidence.to_bytes())
    resumed = run(method, game, max_trainings=1200, resume=stopped)
    assert resumed.values == pytest.approx(run(method, max_trainings=1200).values, abs=1e-12)
    assert len(game.asked) == len(set(game.asked)) == resumed.trainings


@pytest.mark.parametrize("method", METHODS[1:4], ids=str)
def test_a_resumed_run_works_no_earlier_estimate_out_again(method):
    def looks_of(**more):
        seen = []
        asked = {"max_trainings": 4000, "precision": 1e-6, "game_id": "g"} | more
        result = estimate(game_for(method), N, method, on_estimate=seen.append, **asked)
        return result, seen

    saved = []
    whole, looks = looks_of(on_evidence=saved.append)
    for earlier in (looks[-2].evidence, saved[-1], whole.evidence):
        resumed, again = looks_of(resume=Evidence.from_bytes(earlier.to_bytes()))
        assert resumed.values == pytest.approx(whole.values, abs=1e-12)
        assert (resumed.converged, resumed.warnings) == (whole.converged, whole.warnings)
        # One whose error bars are in doubt is of a small sample, and is not kept.
        assert not [each for each in again[:-1] if 1500 < each.trainings < earlier.trainings]
        assert len(again) < len(looks)
    other_seed = looks_of(resume=whole.evidence, seed=1)[0]
    assert other_seed.values == pytest.approx(looks_of(seed=1)[0].values, abs=1e-12)


def test_utilities_are_not_reused_for_another_game():
    earlier = run(METHODS[1]).evidence
    with pytest.raises(InputError, match="of another game"):
        run(METHODS[1], resume=earlier, game_id="two")
    with pytest.raises(InputError, match="same `game_id`"):
        run(METHODS[1], resume=replace(earlier, game_id=""), game_id="")
    other = run(METHODS[1], games.saturating(N, seed=1))
    assert not np.isin(other.evidence.utilities, earlier.utilities).any()


def test_evidence_that_does_not_support_its_values_is_refused():
    exact, sampled, pairs = (run(method).evidence for method in METHODS[:3])
    twice = sampled.coalitions.copy()
    twice[0] = twice[1]
    swapped = dict(pairs.draws, after=pairs.draws["after"][..., ::-1])
    faults = {
        "lacks coalitions": replace(
            exact, coalitions=exact.coalitions[1:], utilities=exact.utilities[1:]
        ),
        "a coalition twice": replace(sampled, coalitions=twice),
        "not finite": replace(exact, utilities=exact.utilities * np.inf),
        "does not cover": replace(sampled, method=method_from_json("shapley")),
        "bad `folds`": replace(sampled, draws={}),
        "share one fold": replace(sampled, draws={"folds": sampled.draws["folds"] * 0}),
        "not its player's": replace(pairs, draws=swapped),
        "another method's": replace(sampled, estimator="random/1"),
        "unknown estimator": replace(sampled, estimator="stratified/99"),
    }
    for cause, evidence in faults.items():
        with pytest.raises(VerificationError, match=cause):
            recompute(evidence)


STORED = run(METHODS[0]).evidence.to_bytes()


@given(st.integers(0, len(STORED) - 1), st.integers(1, 255), st.booleans())
def test_damaged_bytes_are_refused_or_change_nothing(place, flip, cut):
    damaged = bytearray(STORED[:place] if cut else STORED)
    if not cut:
        damaged[place] ^= flip
    try:
        evidence = Evidence.from_bytes(bytes(damaged))
    except VerificationError:
        return
    assert evidence.to_bytes() == STORED
