"""Every model gives the CPU's answers on a GPU: on a real one, and on a pretend one."""

import numpy as np
import pytest
import torch
from sklearn.naive_bayes import GaussianNB
from torch import nn

from fedworth import InputError, TrainingError
from fedworth.engine import Settings
from fedworth.engine.local.sites import local_cohort
from fedworth.engine.scoring.game import TrainingGame
from fedworth.learning import pick_device
from fedworth.learning.model import CLASS_METRICS, NUMBER_METRICS
from tests.support.elsewhere import pretend_gpu
from tests.support.games import every_coalition
from tests.support.learning import LAYOUTS, cohort_of, dataset, owners_of

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

CASES = [
    ("cancer", {}),
    ("wine", {"model": {"l2": 0.001}}),
    ("digits", {"method": "classwise"}),
    ("diabetes", {"model": "ridge"}),
    ("wine", {"model": GaussianNB()}),
    *(("wine", {"model": "mlp", "metric": each}) for each in (*CLASS_METRICS, "squared_error")),
    *(("diabetes", {"model": "ridge", "metric": each}) for each in NUMBER_METRICS),
    ("cancer", {"model": {"prior": True}, "class_weight": "balanced"}),
    *(
        ("digits", {"model": {"name": name, "strategy": strategy, "rounds": 2}})
        for name in ("mlp", "cnn")
        for strategy in ("fedavg", "sequential", "replay")
    ),
]


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=needs_gpu)])
def gpu(request):
    if request.param == "cuda":
        yield pick_device("cuda")
    else:
        with pretend_gpu() as device:
            yield device


def game_on(device, name, settings):
    settings = Settings.from_json(settings)
    data, validation = dataset(name, device=device)
    cohort = cohort_of(settings.model, data, owners_of(data), LAYOUTS[2])
    return TrainingGame(settings, cohort, validation, seed=0)


def assert_same_as_on_the_cpu(device, name, settings):
    ours, plain = (game_on(place, name, settings) for place in (device, torch.device("cpu")))
    np.testing.assert_allclose(ours(every_coalition(4)), plain(every_coalition(4)), atol=2e-4)
    for parameter in ours.parameters(np.ones(4, bool)).values():
        assert getattr(parameter, "is_cpu", True)


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_a_gpu_gives_the_utilities_of_the_cpu(gpu, name, settings):
    assert_same_as_on_the_cpu(gpu, name, settings)


def test_local_sites_are_made_on_the_gpu(gpu):
    def utilities(device):
        settings, (data, validation) = Settings.from_json({}), dataset("wine", device=device)
        cohort, _ = local_cohort(settings, data, np.arange(90) % 4)
        return TrainingGame(settings, cohort, validation, seed=0)(every_coalition(4))

    np.testing.assert_allclose(utilities(gpu), utilities(torch.device("cpu")), atol=2e-5)


@needs_gpu
@pytest.mark.parametrize("middle", [nn.Tanh(), nn.BatchNorm1d(8)])
def test_a_users_module_runs_on_the_gpu(middle):
    module = nn.Sequential(nn.Linear(13, 8), middle, nn.Linear(8, 3))
    assert_same_as_on_the_cpu(pick_device("cuda"), "wine", {"model": {"module": module}})


def test_the_pretend_gpu_catches_a_stray_tensor():
    with pretend_gpu() as device, pytest.raises(RuntimeError, match="stray CPU tensor"):
        torch.ones(3, device=device) + torch.ones(3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named():
    assert pick_device("auto").type == "cpu"
    with pytest.raises(InputError, match="`cuda` was asked for"):
        pick_device("cuda")


def starved(game, most):
    utilities = game.trainer.utilities

    def within_memory(members, score):
        torch.empty(2**60 if len(members) > most else 0, dtype=torch.uint8)
        return utilities(members, score)

    game.trainer.utilities = within_memory
    return game


def test_batches_shrink_when_memory_runs_out():
    game, plain = (game_on(torch.device("cpu"), "wine", {}) for _ in range(2))
    found = starved(game, most=3)(every_coalition(4))
    np.testing.assert_allclose(found, plain(every_coalition(4)), atol=2e-5)
    assert (game.trainer.batch_size, game.trainings) == (2, 16)
    with pytest.raises(TrainingError, match="even one coalition"):
        starved(game, most=0)(every_coalition(4))


def test_a_network_that_diverges_gets_no_score():
    model = {"name": "mlp", "learning_rate": 900}
    game = game_on(torch.device("cpu"), "diabetes", {"model": model, "metric": "squared_error"})
    with pytest.raises(TrainingError, match="learning_rate"):
        game(every_coalition(4))
