import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedworth import InputError, TrainingError, estimate, plan
from tests.support import games

LOOSE = {"a": 1e-3, "b": 0.05, "lipschitz": 1, "kernel_bound": 1, "convexity": 1}
SAMPLED = [
    {"name": "shapley"},
    {"name": "delta"},
    {"name": "delta", "band": "low"},
    {"name": "banzhaf"},
    {"name": "beta", "alpha": 4},
    {"name": "delta", "estimator": "pairs"},
    {"name": "banzhaf", "estimator": "pairs"},
    {"name": "shapley", "estimator": "permutations"},
    {"name": "tmc", "truncation": 1e-4},
    {"name": "delta", "guarantee": LOOSE},
]
REGRESSION_MSR = {"cancer-log-loss": 0.030, "digits-log-loss": 0.016, "diabetes-accuracy": 0.034}


@pytest.fixture
def real_game(shared):
    return lambda name: games.tabulated(np.load(shared / "reference" / "games" / f"{name}.npy"))


def exact_values(game, n, method):
    name = "shapley" if method["name"] == "tmc" else method["name"]
    kept = {key: method[key] for key in ("band", "alpha") if key in method}
    result = estimate(game, n, name, max_trainings=2**n, **kept)
    assert result.exact
    return result.values


@pytest.mark.parametrize("method", SAMPLED, ids=str)
def test_each_estimator_closes_in_on_the_exact_value(method):
    game = games.saturating(17)
    exact = exact_values(game, 17, method)
    few, many = (
        np.mean(
            [
                games.relative_error(
                    estimate(game, 17, method, max_trainings=b, seed=s).values, exact
                )
                for s in range(4)
            ]
        )
        for b in (250, 3000)
    )
    assert many < 0.5 * few
    assert many < 0.15


@pytest.mark.parametrize("method", SAMPLED, ids=str)
def test_no_coalition_is_trained_twice_and_the_budget_holds(method):
    game = games.Counted(games.saturating(15))
    result = estimate(game, 15, method, max_trainings=500, precision=1e-9)
    assert len(set(game.asked)) == len(game.asked) == result.trainings <= 500
    assert not result.exact
    assert not result.converged
    assert (result.stderr > 0).all()


@pytest.mark.parametrize("method", SAMPLED, ids=str)
def test_sampling_never_costs_more_than_enumerating(method):
    for arguments in ({"max_trainings": 10**5}, {"stop": "max_time(600)"}):
        result = estimate(games.saturating(5), 5, method, **arguments)
        assert result.trainings <= plan(5, method).exact_trainings <= 32
    assert estimate(games.saturating(5), 5, method, max_trainings=32).exact


@pytest.mark.parametrize("method", SAMPLED, ids=str)
def test_the_seed_alone_decides_the_sample(method):
    first, again, other = (
        estimate(games.saturating(16), 16, method, max_trainings=300, seed=seed).values
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_the_default_estimator_is_unbiased_even_where_the_surrogate_is_useless():
    game = games.tabulated(games.random_table(7))
    exact = estimate(game, 7, "shapley").values
    misses = np.array(
        [estimate(game, 7, "shapley", max_trainings=70, seed=s).values - exact for s in range(200)]
    )
    assert np.abs(misses.mean(0) / misses.std(0) * np.sqrt(200)).max() < 3.5


def test_the_error_on_real_games_is_well_under_regression_msrs(real_game):
    ratios = []
    for name, theirs in REGRESSION_MSR.items():
        game = real_game(name)
        exact = exact_values(game, 14, {"name": "shapley"})
        results = [estimate(game, 14, "shapley", max_trainings=1000, seed=s) for s in range(10)]
        ratios.append(np.median([games.relative_error(r.values, exact) for r in results]) / theirs)
    assert max(ratios) <= 1
    assert np.exp(np.log(ratios).mean()) <= 0.6


@pytest.mark.parametrize("name", REGRESSION_MSR)
@pytest.mark.parametrize(
    "method",
    [{"name": "shapley"}, {"name": "delta"}, {"name": "delta", "estimator": "pairs"}],
    ids=str,
)
def test_intervals_cover_the_exact_values_and_shares(real_game, name, method):
    game = real_game(name)
    exact = exact_values(game, 14, method)
    shares = exact.clip(0) / exact.clip(0).sum()
    on_values, on_shares = [], []
    for seed in range(60):
        result = estimate(game, 14, method, max_trainings=600, seed=seed)
        low, high = result.interval().T
        on_values.append((low <= exact) & (exact <= high))
        low, high = result.share_interval().T
        on_shares.append(((low <= shares) & (shares <= high))[shares > 0])
    assert 0.92 <= np.mean(on_values) <= 0.99
    assert 0.92 <= np.mean(on_shares) <= 0.99


def test_intervals_hold_when_a_guarantee_is_cut_short(real_game):
    game = real_game("cancer-log-loss")
    exact = exact_values(game, 14, {"name": "shapley"})
    covered = []
    for seed in range(40):
        result = estimate(game, 14, "shapley", guarantee=LOOSE, max_trainings=2000, seed=seed)
        low, high = result.interval().T
        covered.append((low <= exact) & (exact <= high))
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("method", ["shapley", "delta", "banzhaf", "beta", "loo"])
def test_weights_do_not_overflow_with_two_thousand_players(method):
    worth = np.random.default_rng(0).normal(size=2000)
    planned = plan(2000, method)
    assert 0 < planned.trainings <= 50_000
    if method in ("banzhaf", "loo"):
        result = estimate(lambda c: c @ worth, 2000, method, max_trainings=4000)
        assert np.corrcoef(result.values, worth)[0, 1] > 0.6
        assert np.isfinite(result.interval()).all()


@settings(max_examples=40)
@given(st.sampled_from(SAMPLED), st.integers(1, 9), st.integers(1, 300))
def test_any_budget_gives_an_answer_within_it_or_names_the_least_one(method, n, budget):
    game = games.tabulated(games.random_table(n))
    try:
        planned = plan(n, method, max_trainings=budget)
    except InputError as error:
        budget = int(str(error).split("Allow at least ")[1].rstrip("."))
        planned = plan(n, method, max_trainings=budget)
    result = estimate(game, n, method, max_trainings=budget)
    assert result.trainings <= planned.trainings <= budget
    assert result.exact >= planned.exact
    assert np.isfinite(result.interval()).all()


def test_a_budget_too_small_is_refused_before_any_training():
    game = games.Counted(games.saturating(30))
    with pytest.raises(InputError, match=r"too few .* at least 60"):
        estimate(game, 30, "shapley", max_trainings=10)
    assert not game.asked


@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
def test_a_failed_fit_is_an_error_and_not_a_score(score):
    def game(coalitions):
        return np.where((coalitions == [True, False, True]).all(1), score, 1.0)

    with pytest.raises(TrainingError, match=r"players \[0, 2\]"):
        estimate(game, 3, "shapley")


def test_the_random_baseline_is_uniform_and_trains_nothing():
    result = estimate(None, 2000, "random", seed=3)
    assert result.trainings == 0
    assert not result.converged
    assert np.histogram(result.values, 4, (0, 1))[0] == pytest.approx([500] * 4, abs=70)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": "shaply"}, "Choose one of: delta"),
        ({"method": "loo", "band": "low"}, "`band` is not a parameter of the method `loo`"),
        ({"method": "banzhaf", "estimator": "permutations"}, "stratified, pairs"),
        ({"method": "beta", "alpha": 0}, "`alpha` must be a number above 0"),
        ({"n_players": 0}, "`n_players`"),
        ({"n_players": 10**6}, "Group rows by their owner"),
        ({"n_players": 400, "max_trainings": 10**9}, "holds at most"),
        ({"max_trainings": 2.5}, "`max_trainings`"),
        ({"precision": float("nan")}, "`precision`"),
        ({"seed": -1}, "`seed`"),
        ({"owners": [0, 0, 2, 2]}, "without gaps"),
        ({"owners": [[0], [0, 1], 1, 1]}, "`owners` must hold"),
        ({"game_id": 3}, "`game_id` must be text"),
        ({"game_id": "g", "resume": b"PK"}, "`resume` takes a result's `evidence`"),
        ({"n_players": 2000, "guarantee": LOOSE}, "Use the default estimator"),
        ({"game": [0, 1]}, "A game is a function"),
        ({"game": lambda coalitions: 1.0}, "must give the shape"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        estimate(**{"game": games.saturating(4), "n_players": 4} | arguments)
