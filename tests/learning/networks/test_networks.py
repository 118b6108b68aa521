import numpy as np
import pytest
import torch

from benchmarks import plain
from fedworth import InputError
from fedworth.learning import METRICS, model_from_json, start_from
from fedworth.learning.networks import network, site, strategies
from tests.support.games import every_coalition
from tests.support.learning import LAYOUTS, cohort_of, dataset, outputs_of, owners_of, trainer_for

STRATEGIES = ["fedavg", "sequential", "replay"]
CASES = {
    "mlp": ("wine", {"name": "mlp", "hidden": [6, 5]}, lambda: plain.mlp(13, 6, 5, 3)),
    "regression": ("diabetes", {"name": "mlp", "hidden": 7}, lambda: plain.mlp(10, 7, 1)),
    "cnn": (
        "digits",
        {"name": "cnn", "channels": 3, "hidden": 9},
        lambda: plain.cnn((1, 8, 8), 3, 3, 2, 9, 10),
    ),
    "colours and odd sides": (
        "digits",
        {"name": "cnn", "channels": 3, "hidden": 9, "kernel": 2, "image": [2, 4, 8]},
        lambda: plain.cnn((2, 4, 8), 3, 2, 2, 9, 10),
    ),
    "cnn along a table's row": (
        "cancer",
        {"name": "cnn", "channels": 2, "hidden": 4},
        lambda: plain.cnn((1, 1, 30), 2, (1, 3), (1, 2), 4, 2),
    ),
}


def started(case, **more):
    """A model that starts from a plain module's weights, that module, and the data."""
    name, spec, build = CASES[case]
    torch.manual_seed(0)
    module, (data, validation) = build(), dataset(name)
    model = model_from_json(spec | {"rounds": 2} | more)
    shape = tuple(data.features.shape[1:])
    return start_from(model, module.state_dict(), shape, data.classes), module, data, validation


def assert_matches_a_plain_loop(case, owners=None, layout=LAYOUTS[2], coalitions=None, **more):
    model, module, data, validation = started(case, **more)
    owners = owners_of(data) if owners is None else owners
    coalitions = every_coalition(4) if coalitions is None else coalitions
    trainer = model.trainer(cohort_of(model, data, owners, layout), validation, seed=5)
    loops = [plain.Plain(module, data, owners, model, 5, order) for order in range(model.orders)]
    score = plain.outputs_on(validation)
    expected = np.mean([[loop.utility(c, score) for c in coalitions] for loop in loops], axis=0)
    assert np.abs(expected - score(module)).max() > 0.02
    np.testing.assert_allclose(outputs_of(trainer, coalitions), expected, atol=2e-5)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("case", CASES)
def test_a_batch_matches_a_plain_loop_over_coalitions(case, strategy):
    assert_matches_a_plain_loop(case, strategy=strategy)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
def test_it_does_not_matter_which_site_holds_a_player(layout, strategy):
    assert_matches_a_plain_loop("mlp", layout=layout, strategy=strategy, epochs=2, batch_size=20)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("case", ["mlp", "cnn"])
def test_with_a_row_for_each_player_it_matches_too(case, strategy):
    coalitions = np.random.default_rng(0).random((4, 90)) < np.array([[0.02], [0.2], [0.5], [0.2]])
    assert_matches_a_plain_loop(case, np.arange(90), [range(90)], coalitions, strategy=strategy)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_expected_utility_is_the_mean_over_orders(strategy):
    assert_matches_a_plain_loop("mlp", strategy=strategy, orders=3, coalitions=np.tri(4) > 0)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_a_coalitions_result_depends_on_neither_its_batch_nor_the_room(name, strategy, monkeypatch):
    spec, coalitions = {"name": name, "strategy": strategy, "rounds": 2}, every_coalition(4)
    trainer = trainer_for(spec, "digits")[0]
    together = outputs_of(trainer)
    for size in (1, 5):
        parts = [outputs_of(trainer, coalitions[at : at + size]) for at in range(0, 16, size)]
        np.testing.assert_allclose(torch.cat(parts), together, atol=1e-5)

    monkeypatch.setattr(network, "working_bytes", lambda device: 2**10)
    monkeypatch.setattr(site, "PREPARED_BYTES", 0)
    monkeypatch.setattr(strategies, "MAX_SHARED_BYTES", 0)
    np.testing.assert_allclose(outputs_of(trainer_for(spec, "digits")[0]), together, atol=1e-5)


def test_the_seed_alone_decides_the_start_and_the_order():
    first, again, other = (outputs_of(trainer_for("mlp", "wine", seed=s)[0]) for s in (1, 1, 2))
    assert first.equal(again)
    assert not torch.allclose(first[0], other[0], atol=0.01)


@pytest.mark.parametrize(
    ("strategy", "rounds"), [("fedavg", 1 + 3 * 3), ("replay", 4)], ids=["fedavg", "replay"]
)
def test_work_that_coalitions_share_is_done_once(strategy, rounds):
    trainer = trainer_for({"name": "mlp", "strategy": strategy, "rounds": 4}, "wine")[0]
    for _ in range(3):
        outputs_of(trainer)
    assert trainer.orders[0].cohort.rounds == rounds


def test_replay_is_exact_for_nobody_and_for_all():
    replayed, trained = (
        outputs_of(trainer_for({"name": "mlp", "strategy": strategy}, "wine")[0])
        for strategy in ("replay", "fedavg")
    )
    np.testing.assert_allclose(replayed[[0, -1]], trained[[0, -1]], atol=1e-5)


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_a_delivered_model_predicts_what_was_scored_and_has_learned(name):
    spec = {"name": name, "epochs": 10}
    trainer, _, validation = trainer_for(spec, "digits")
    everyone = torch.ones(4, dtype=torch.bool)
    outputs = model_from_json(spec).predict(trainer.parameters(everyone), validation.features)
    np.testing.assert_allclose(outputs, outputs_of(trainer)[-1], atol=1e-4)
    assert METRICS["accuracy"](outputs[None], validation) > 0.6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dense1.bias": None}, "lack `dense1.bias`"),
        ({"head": torch.zeros(1)}, "unknown 'head'"),
        ({"dense1.bias": torch.zeros(3)}, r"shape \[3\]. This `mlp` needs: dense1.weight \[7, 10"),
        ({"dense1.bias": torch.zeros(7).long()}, "as torch.int64"),
        ({"dense1.bias": torch.full([7], 1e300, dtype=torch.float64)}, "not finite"),
    ],
)
def test_starting_weights_that_do_not_fit_are_refused(change, cause):
    model, module, *_ = started("regression")
    weights = {k: v for k, v in (module.state_dict() | change).items() if v is not None}
    with pytest.raises(InputError, match=cause):
        start_from(model, weights, (10,), 0)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"name": "mlp", "hidden": []}, "1 to 16 whole numbers"),
        ({"name": "mlp", "hidden": "wide"}, "whole number"),
        ({"name": "mlp", "hidden": [60_000, 60_000]}, "the limit is 16,777,216"),
        ({"name": "mlp", "strategy": "gossip"}, "fedavg, sequential, replay"),
        ({"name": "mlp", "learning_rate": float("nan")}, "above 0"),
        ({"name": "mlp", "start": {}}, "not a parameter"),
        ({"name": "cnn", "image": [3, 3]}, "an encoded row has 64"),
        ({"module": "os.system"}, "must be a torch.nn.Module"),
        ({"estimator": "os.system"}, "must be an instance"),
    ],
)
def test_a_bad_network_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        model_from_json(spec).check((64,), 10)


@pytest.mark.parametrize("case", CASES)
def test_a_model_survives_json(case):
    model = model_from_json(CASES[case][1])
    assert model_from_json(model.to_json()) == model
