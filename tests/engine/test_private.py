from dataclasses import replace

import numpy as np
import pytest
import torch

import fedworth
from fedworth import InputError, TrainingError
from fedworth.engine import Preparation, Settings
from fedworth.engine.local.sites import local_cohort
from fedworth.engine.scoring.game import TrainingGame
from fedworth.learning import model_from_json
from fedworth.tables import Schema
from fedworth.tables.schema import Column
from tests.support.elsewhere import pretend_gpu
from tests.support.games import every_coalition
from tests.support.private import CPU, encoded, rows_of, schema_of

SCHEMA = schema_of()
NO_NOISE = {"name": "private_ridge", "epsilon": 1e6}


def table(count, seed, regression=False):
    """Columns far from the middle of their bounds, and an owner with random labels."""
    rng = np.random.default_rng(seed)
    age, dose, ward = rng.uniform(18, 65, count), rng.beta(2, 4, count), rng.integers(0, 3, count)
    owner = rng.choice(4, count, p=[0.4, 0.3, 0.2, 0.1])
    y = np.where(owner == 1, rng.uniform(0, 4, count), age / 40 + 2 * dose + ward / 3)
    if seed:
        # The validation set's extremes give the bounds, so nothing is clipped.
        age[:2], dose[:2], y[:2] = (10, 70), (0, 1), (0, 5)
    y = y if regression else np.array(["low", "mid", "high"])[np.digitize(y, [1.7, 2.4])]
    return {"age": age, "dose": dose, "ward": np.array(list("abc"))[ward], "y": y, "owner": owner}


def value(model, count=2000, regression=False, **more):
    data, validation = table(count, 0, regression), table(500, 1, regression)
    given = {"label": "y", "owner": "owner", "validation": validation, "regression": regression}
    return fedworth.value(data, model=model, **given | more)


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.usefixtures("seeded_noise")
def test_without_noise_the_values_and_the_delivered_model_are_ridges(regression):
    plain, private = (value(model, regression=regression) for model in ("ridge", NO_NOISE))
    np.testing.assert_allclose(private.values, plain.values, atol=5e-4)
    assert private.rounds == 1
    rows = table(300, 0, regression)
    ours, theirs = (
        fedworth.load_model(private.model.to_bytes()).predict(rows),
        plain.model.predict(rows),
    )
    assert (abs(ours - theirs) < 2e-3 if regression else ours == theirs).mean() > 0.98


def test_the_same_seed_draws_other_noise_and_the_result_says_so():
    first, second = (value("private_ridge") for _ in range(2))
    assert (first.values != second.values).all()
    assert any("Error bars" in warning and "ε 1, δ 1e-06" in warning for warning in first.warnings)
    with pytest.raises(InputError, match="cannot be resumed"):
        value("private_ridge", resume=first.estimate.evidence)


@pytest.mark.usefixtures("seeded_noise")
def test_moments_that_are_all_noise_still_give_every_coalition_a_model():
    model = {"name": "private_ridge", "epsilon": 1e-3, "delta": 1e-30, "l2": 1e-6}
    assert abs(value(model, count=40, method="shapley").values).max() < 0.1


@pytest.mark.usefixtures("seeded_noise")
def test_bounds_that_are_far_too_wide_do_not_let_the_noise_take_over():
    schema = schema_of()
    wide = Column("x1", "number", bounds=(-1e6, 1e6))
    schema = replace(schema, columns=(schema.columns[0], wide, schema.columns[2]))
    draws = [game_on(CPU, "private_ridge", schema)(np.ones((1, 4), bool)) for _ in range(9)]
    assert np.median(draws) > -0.5  # the untrained model scores -1


def game_on(device, model, schema=SCHEMA):
    prepared = Preparation.fit(
        Settings.from_json({"model": model}), rows_of(schema, seed=1), None, device
    )
    data = prepared.encode(rows_of(schema, 800))
    cohort = local_cohort(prepared.settings, data, np.arange(800) % 4)[0]
    return TrainingGame(prepared.settings, cohort, prepared.validation, seed=0)


def test_a_coalitions_utility_is_the_same_in_any_batch():
    game, coalitions = game_on(CPU, "private_ridge"), every_coalition(4)
    alone = np.concatenate([game(row[None]) for row in coalitions])
    np.testing.assert_allclose(alone, game(coalitions), atol=1e-9)
    assert alone[0] == -1


def test_negative_eigenvalues_count_as_zero():
    trainer = game_on(CPU, "private_ridge").trainer
    width, penalty = len(trainer.standardiser), 0.1 * 800
    trainer.estimates["squares"][0] = -penalty * torch.eye(width)
    expected = trainer.estimates["products"][0].T / penalty @ trainer.standardiser
    np.testing.assert_allclose(trainer.train(torch.arange(4)[None] == 0)[0], expected, atol=1e-9)


@pytest.mark.usefixtures("seeded_noise")
def test_a_gpu_gives_the_utilities_of_the_cpu():
    with pretend_gpu() as device:
        elsewhere = game_on(device, NO_NOISE)(every_coalition(4))
    np.testing.assert_allclose(elsewhere, game_on(CPU, NO_NOISE)(every_coalition(4)), atol=5e-3)


def test_the_way_that_serves_other_models_on_a_node_draws_no_noise():
    model, data = model_from_json("private_ridge"), encoded(rows_of(schema_of()))
    for each in (model, model.for_schema(schema_of())):
        with pytest.raises(TrainingError, match="only from a release"):
            each.site(data, torch.zeros(200, dtype=torch.long))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "classwise"}, "how many rows of each class"),
        ({"backbone": "resnet18"}, "does not go with a backbone"),
        ({"model": {"name": "private_ridge", "epsilon": 0}}, "`epsilon` must be"),
        ({"model": {"name": "private_ridge", "epsilon": 1e-9}}, "`epsilon` must be at least"),
        ({"model": {"name": "private_ridge", "delta": 0.5}}, "`delta` must be"),
        ({"model": {"name": "private_ridge", "seed": 1}}, "It takes: epsilon, delta, l2"),
    ],
)
def test_settings_that_would_break_the_guarantee_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Settings.from_json({"model": "private_ridge"} | settings)


def test_an_unfit_schema_is_refused_before_any_order():
    settings = Settings.from_json({"model": "private_ridge"})
    with pytest.raises(InputError, match="no bounds for 'age'"):
        settings.check(Schema((Column("age", "number"),), "y", ("p", "q")))
    with pytest.raises(InputError, match="at most 512"):
        settings.check(schema_of(600))


def test_a_preview_of_too_many_players_is_refused_before_any_noise():
    settings = Settings.from_json({"model": "private_ridge"})
    rows = rows_of(schema_of(100), 500)
    prepared = Preparation.fit(settings, rows, None, CPU)
    with pytest.raises(InputError, match="fewer owners"):
        local_cohort(prepared.settings, prepared.encode(rows), np.arange(500))


def test_the_buyers_own_base_gets_no_noise():
    rng = np.random.default_rng(0)
    x = rng.random((300, 2))
    rows, base, held = ({"x": part, "y": (part[:, 0] > 0.5).astype(int)} for part in np.split(x, 3))
    options = {"label": "y", "owner": np.arange(100) % 2, "base": base, "validation": held}

    def of_the_base(model):
        evidence = fedworth.value(rows, model=model, method="shapley", **options).estimate.evidence
        return evidence.utilities[~evidence.coalitions.any(1)].item()

    noisy = of_the_base({"name": "private_ridge", "epsilon": 0.01})
    assert noisy == pytest.approx(of_the_base({"name": "private_ridge", "epsilon": 1e8}), abs=1e-9)
