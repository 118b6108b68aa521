"""What a round of a network, or of trees, asks of a GPU does not grow with the owners."""

import numpy as np
import pytest
import torch

from fedworth.engine import Settings
from fedworth.engine.local.sites import local_cohort
from fedworth.engine.scoring.game import TrainingGame
from fedworth.learning import model_from_json
from fedworth.learning.networks import network
from fedworth.valuation import estimate
from tests.support import trees
from tests.support.counting import counting
from tests.support.elsewhere import pretend_gpu
from tests.support.learning import cohort_of, dataset


def counts_of_a_round(spec, task, owners):
    """Each owner has 24 rows, which take three steps."""
    model = model_from_json(spec | {"batch_size": 8})
    with pretend_gpu() as device:
        data, validation = dataset("digits", 24 * owners, device=device)
        site = model.site(data, torch.tensor(np.arange(24 * owners) % owners, device=device))
        count = 1 if task == "each" else 3
        request = {
            "models": torch.zeros(count, model.size((64,), validation.classes), device=device),
            "members": torch.tensor(np.tri(count, owners, owners // 2) > 0, device=device),
            "draw": torch.tensor([0, 0, 0], device=device),
        }
        with counting() as counts:
            site.answer(task, request)
    return counts


@pytest.mark.parametrize("task", ["each", "together"])
@pytest.mark.parametrize(("name", "launches"), [("mlp", 100), ("cnn", 170)])
def test_fifty_owners_cost_the_launches_and_syncs_of_four(name, launches, task):
    few, many = (counts_of_a_round({"name": name}, task, owners) for owners in (4, 50))
    assert few == many
    assert many.launches.total() <= launches
    assert many.syncs.total() <= 6


def counts_of_a_training(settings, data, validation, owners):
    cohort, _ = local_cohort(settings, data, np.arange(len(data.targets)) % owners)
    game = TrainingGame(settings, cohort, validation, seed=0)
    with counting() as counts:
        game(np.ones((2, owners), bool))
    return counts


def test_large_local_owners_train_a_network_side_by_side():
    settings = Settings.from_json({"model": {"name": "mlp", "rounds": 2, "batch_size": 128}})
    with pretend_gpu() as device:
        few, many = (
            counts_of_a_training(settings, *dataset("digits", 256 * owners, device=device), owners)
            for owners in (2, 6)
        )
    assert few == many


def test_trees_of_fifty_owners_cost_the_launches_and_syncs_of_four():
    with pretend_gpu() as device:
        model, *rows = trees.prepare("two", device=device, trees=2)
        settings = Settings.from_json({"model": model.to_json()})
        few, many = (counts_of_a_training(settings, *rows, owners) for owners in (4, 50))
    assert few == many
    # Two trees of three levels.
    assert many.launches.total() <= 6 * 110
    assert many.syncs.total() <= 6 * 9


def test_a_gpu_is_asked_for_thousands_of_coalitions_at_once():
    def first_batch(device):
        settings = Settings.from_json({"model": {"name": "mlp", "hidden": 4}})
        data, validation = dataset("wine", device=device)
        cohort, _ = local_cohort(settings, data, np.arange(90) % 30)
        batches = []

        def additive(coalitions):
            batches.append(len(coalitions))
            return coalitions @ np.arange(30.0)

        game = TrainingGame(settings, cohort, validation, seed=0)
        additive.coalitions_at_once = game.coalitions_at_once
        estimate(additive, 30, max_trainings=20_000, precision=0.5)
        return max(batches)

    with pretend_gpu() as device:
        assert first_batch(device) > 10_000
    assert first_batch("cpu") < 1000


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_unequal_owners_in_little_room_get_the_models_of_the_cpu(name, monkeypatch):
    model = model_from_json({"name": name, "rounds": 2, "batch_size": 4})
    owners = np.random.default_rng(0).permutation(np.arange(7).repeat([9, 1, 30, 4, 17, 5, 24]))
    coalitions = np.random.default_rng(1).random((5, 7)) < np.linspace(0, 1, 5)[:, None]

    def outputs(device):
        data, validation = dataset("digits", device=device)
        trainer = model.trainer(cohort_of(model, data, owners, [range(7)]), validation, seed=0)
        members = torch.tensor(coalitions, device=device)
        return trainer.utilities(members, lambda outputs: outputs).cpu()

    expected = outputs("cpu")
    monkeypatch.setattr(network, "working_bytes", lambda device: 2**17)
    with pretend_gpu() as device:
        found = outputs(device)
    np.testing.assert_allclose(found, expected, atol=1e-5)
