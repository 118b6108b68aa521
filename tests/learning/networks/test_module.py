import copy

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks import plain
from fedworth import InputError
from fedworth.learning import model_from_json
from tests.support.games import every_coalition
from tests.support.learning import outputs_of, owners_of, trainer_for


class Recurrent(nn.Module):
    """`vmap` cannot batch an LSTM."""

    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(5, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, rows):
        return self.head(self.lstm(rows.view(-1, 6, 5))[0][:, -1])


class Centring(nn.Linear):
    """Its rows affect each other, though it has no batch norm."""

    def forward(self, rows):
        return super().forward(rows - rows.mean(0) / 2)


def frozen_and_tied():
    shared = nn.Linear(6, 6)
    front = nn.Linear(30, 6).requires_grad_(False)
    return nn.Sequential(front, nn.ReLU(inplace=True), shared, nn.Tanh(), shared, nn.Linear(6, 2))


MODULES = {
    "tanh": (lambda: nn.Sequential(nn.Linear(30, 5), nn.Tanh(), nn.Linear(5, 2)), True),
    "one logit": (lambda: nn.Sequential(nn.Linear(30, 1), nn.Flatten(0)), True),
    "convolution": (lambda: plain.cnn((1, 5, 6), 2, 2, 2, 4, 2), True),
    "frozen and tied": (frozen_and_tied, True),
    "batch norm": (lambda: nn.Sequential(nn.BatchNorm1d(30), nn.Linear(30, 2)), False),
    "recurrent": (Recurrent, False),
    "centring": (lambda: Centring(30, 2), False),
}


@pytest.mark.parametrize("strategy", ["fedavg", "sequential", "replay"])
@pytest.mark.parametrize("name", MODULES)
def test_a_batch_matches_a_plain_loop_over_coalitions(name, strategy):
    torch.manual_seed(0)
    module, vectorised = MODULES[name][0](), MODULES[name][1]
    before = copy.deepcopy(module.state_dict())
    spec = {"module": module, "strategy": strategy, "rounds": 2, "batch_size": 25}
    trainer, data, validation = trainer_for(spec, "cancer")
    assert trainer.network.rowwise == vectorised

    loop = plain.Plain(module, data, owners_of(data), model_from_json(spec), 0, 0)
    coalitions, score = every_coalition(4)[[0, 1, 6, 11, 15]], plain.outputs_on(validation)
    expected = [loop.utility(coalition, score) for coalition in coalitions]
    np.testing.assert_allclose(outputs_of(trainer, coalitions), expected, atol=2e-5)
    assert all(tensor.equal(before[key]) for key, tensor in module.state_dict().items())

    delivered = copy.deepcopy(module)
    delivered.load_state_dict(trainer.parameters(torch.tensor(coalitions[-1])))
    np.testing.assert_allclose(score(delivered), expected[-1], atol=2e-5)


def test_dropout_follows_the_seed_and_not_the_batch_and_leaves_the_callers_generator_alone():
    module = nn.Sequential(nn.LazyLinear(8), nn.Dropout(0.5), nn.Linear(8, 3))
    state, spec = torch.get_rng_state(), {"module": module, "rounds": 2}
    trainer = trainer_for(spec, "wine")[0]
    together = outputs_of(trainer)
    alone = torch.cat([outputs_of(trainer, row[None]) for row in every_coalition(4)])
    np.testing.assert_allclose(alone, together, atol=1e-5)
    assert torch.get_rng_state().equal(state)
    # Player 0 has one row, so only dropout can tell two seeds apart.
    assert not outputs_of(trainer_for(spec, "wine", seed=1)[0])[1].allclose(together[1], atol=1e-3)


def test_other_weights_make_another_game():
    assert model_from_json(nn.Linear(3, 2)).to_json() != model_from_json(nn.Linear(3, 2)).to_json()


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (nn.Linear(12, 3), r"fails on encoded rows of shape \[13\]"),
        (nn.Linear(13, 4), r"shape \[3, 3\].*returned \[3, 4\]"),
        (nn.LSTM(13, 3), "returned tuple"),
        (nn.Linear(13, 3).requires_grad_(False), "no parameter that requires a gradient"),
    ],
)
def test_a_module_that_does_not_suit_the_data_is_refused(module, cause):
    with pytest.raises(InputError, match=cause):
        model_from_json(module).check((13,), 3)
