"""Where all rows are in this process, the linear models read them without a call for each site."""

import importlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from fedworth import TrainingError
from fedworth.engine import Settings
from fedworth.engine.local.sites import local_cohort
from fedworth.learning import Data
from tests.support.counting import counting
from tests.support.elsewhere import pretend_gpu
from tests.support.learning import cohort_of, dataset

LOGISTIC = "fedworth.learning.linear.logistic"
OWNERS = np.arange(150) % 23 % 12
"""Of 150 rows, which are more than two of the kernel's blocks."""


@pytest.fixture(params=["fused", "batched", "by player"])
def way(request, monkeypatch):
    if request.param != "fused":
        monkeypatch.setattr(f"{LOGISTIC}.FUSED_BYTES", 0)
    if request.param == "by player":
        monkeypatch.setattr(f"{LOGISTIC}_site.LARGE_PLAYER", 13)
    return request.param


def local_trainer(model, data, validation, owners=OWNERS, cap=None, base=None):
    settings = Settings.from_json({"model": model})
    if base:
        base = settings.model.base_site(base, torch.zeros_like(base.targets)), len(base.targets)
    cohort, _ = local_cohort(settings, data, owners, cap, base)
    return settings.model.trainer(cohort, validation, seed=0)


def coalitions(players=12):
    """The empty one, a single player, everyone, and some between."""
    chances = np.array([0, 0, 1, 0.2, 0.4, 0.6, 0.8])[:, None]
    members = np.random.default_rng(0).random((len(chances), players)) < chances
    members[1:4, -1] = True
    return torch.tensor(members)


def scikit_learn(data, weights, total):
    """Both linear models of all rows, where those outside the coalition count for nothing."""
    x, y = np.c_[data.features, np.ones(len(weights))], data.targets.numpy()
    logistic = LogisticRegression(
        C=1 / (0.1 * total), fit_intercept=False, solver="newton-cg", tol=1e-10
    )
    ridge = Ridge(0.1 * total, fit_intercept=False)
    return {
        "logistic": lambda: logistic.fit(x, y, weights).coef_,
        "ridge": lambda: ridge.fit(x, np.eye(data.classes)[y], weights).coef_,
    }


@pytest.mark.parametrize("name", ["cancer", "wine", "digits"])
def test_every_coalitions_logistic_model_is_scikit_learns(name, way):
    data, validation = dataset(name, 150)
    trainer = local_trainer("logistic", data, validation)
    assert bool(trainer._fused) == (way == "fused")
    models = trainer.train(coalitions()).numpy()
    assert not models[0].any()
    for members, found in zip(coalitions().numpy()[1:], models[1:], strict=True):
        expected = scikit_learn(data, members[OWNERS] * 1.0, 150)["logistic"]()
        assert found == pytest.approx(expected, abs=3e-5)


def assert_caps_and_base_count_as_row_weights(model, repeats=1):
    rows, validation = dataset("wine", 170)
    data, base = rows.take(slice(150)), rows.take(slice(150, None))
    trainer = local_trainer(model, data, validation, cap=10, base=base)
    shares = np.minimum(1, 10 / np.bincount(OWNERS))[OWNERS]
    models = trainer.train(trainer.cohort.with_base(coalitions().repeat(repeats, 1)))
    for members, found in zip(coalitions().numpy(), models.numpy(), strict=False):
        weights = np.r_[members[OWNERS] * shares, np.ones(20)]
        expected = scikit_learn(rows, weights, shares.sum() + 20)[model]()
        assert found == pytest.approx(expected, abs=3e-5 if model == "logistic" else 1e-9)


def test_logistic_weighs_capped_owners_and_the_base(way):
    assert_caps_and_base_count_as_row_weights("logistic")


@pytest.mark.parametrize("cost", [0, 1000], ids=["from moments", "from rows"])
def test_ridge_weighs_capped_owners_and_the_base(cost, monkeypatch):
    monkeypatch.setattr("fedworth.learning.linear.ridge.MOMENT_COST", cost)
    assert_caps_and_base_count_as_row_weights("ridge")


def test_ridge_takes_local_players_whose_moments_would_not_fit():
    rng = np.random.default_rng(0)
    data = Data(torch.tensor(rng.normal(size=(1600, 300))), torch.arange(1600) % 2, 2)
    members = rng.random(1600) < 0.5
    found = local_trainer("ridge", data, data, np.arange(1600)).train(torch.tensor(members[None]))
    assert found[0].numpy() == pytest.approx(scikit_learn(data, members * 1.0, 1600)["ridge"]())


@pytest.mark.parametrize("name", ["cancer", "wine"])
@pytest.mark.parametrize(
    "spec",
    [
        {"l2": 1e-4},
        {"average": "coalition"},
        {"C": 10, "standardise": False},
        {"prior": True, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_local_rows_give_the_chances_that_separate_sites_give(name, spec, way):
    data, validation = dataset(name, 150, spec.get("standardise", True))
    validation = replace(validation, balanced="class_weight" in spec)
    local = local_trainer({"name": "logistic"} | spec, data, validation)
    sites = cohort_of(local.model, data, OWNERS, [range(5), range(5, 12)])

    def chances(logits):
        return logits.sigmoid() if name == "cancer" else logits.softmax(1)

    expected = local.model.trainer(sites, validation, seed=0).utilities(coalitions(), chances)
    np.testing.assert_allclose(local.utilities(coalitions(), chances), expected, atol=1e-4)


def test_the_kernels_models_depend_on_neither_batch_nor_threads(monkeypatch):
    trainer = local_trainer("logistic", *dataset("digits", 150))
    alone = torch.cat([trainer.train(members[None]) for members in coalitions()])
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    assert torch.equal(trainer.train(coalitions().repeat(4, 1)), alone.repeat(4, 1, 1))


def test_a_coalition_reads_only_its_own_rows():
    data, validation = dataset("wine", 150)
    without_first = torch.arange(12)[None] > 0
    expected = local_trainer("logistic", data, validation).train(without_first)
    data = replace(data, features=data.features.clone())
    data.features[OWNERS == 0] = torch.nan
    trainer = local_trainer({"name": "logistic", "max_rounds": 50}, data, validation)
    assert torch.equal(trainer.train(without_first), expected)
    with pytest.raises(TrainingError, match="did not converge in 50 rounds, for 1 of 2"):
        trainer.train(torch.cat([without_first, ~without_first]))


def test_a_new_process_loads_the_kernel_and_does_not_compile_it():
    local_trainer("logistic", *dataset("wine", 150)).train(coalitions())
    program = """
import sys, pandas, fedworth, fedworth.learning.linear.logistic
assert "numba" not in sys.modules
frame = pandas.DataFrame([(n, "ab"[n > 30], n % 8) for n in range(64)], columns=["x", "y", "by"])
fedworth.value(frame, label="y", owner="by", model="logistic", device="cpu")
from fedworth.learning.linear.fused.search import minimise
print(len(minimise.stats.cache_hits), len(minimise.stats.cache_misses))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "0"], done.stderr


def test_the_kernel_is_not_used_where_it_cannot_be_cached(monkeypatch):
    monkeypatch.setattr("fedworth.learning.linear.fused.solver.CACHED", False)
    monkeypatch.delattr("fedworth.learning.linear.fused.solver.minimise")
    assert_caps_and_base_count_as_row_weights("logistic")


def test_a_change_to_any_part_of_a_kernel_compiles_it_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    imports = "from fedworth.learning.trees.compiling import compiled_from_folder, inner\n"
    kernel = "from its_part import part\n@compiled_from_folder\ndef run(): return part()"
    (tmp_path / "a_kernel.py").write_text(imports + kernel)
    for number in (1, 2):
        (tmp_path / "its_part.py").write_text(f"{imports}@inner\ndef part(): return {number}")
        importlib.invalidate_caches()
        assert importlib.import_module("a_kernel").run() == number
        del sys.modules["a_kernel"], sys.modules["its_part"]


def counts_on_a_device(model, owners, cap, rounds=None):
    """Launches and syncs for one batch. Owners have 256 rows or more, as a site of its own has."""
    with pretend_gpu() as device:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(12_800, 4))
        y = x[:, :3].argmax(1)
        data = Data(torch.tensor(x, device=device), torch.tensor(y, device=device), 3)
        trainer = local_trainer(model, data, data.take(slice(50)), np.arange(12_800) % owners, cap)
        members = torch.tensor(rng.random((16, owners)) < 0.5, device=device)
        members[:, 0] = True
        if rounds:
            with counting() as counts, pytest.raises(TrainingError, match="16 of 16"):
                trainer.train(members)
        else:
            trainer.train(members.repeat(2, 1))
            with counting() as counts:
                trainer.train(members)
    return np.array([counts.launches.total(), counts.syncs.total()])


@pytest.mark.parametrize("cap", [None, 100])
@pytest.mark.parametrize("owners", [2, 50])
def test_a_rounds_launches_and_syncs_do_not_depend_on_the_owners(owners, cap):
    def logistic(rounds):
        model = {"name": "logistic", "l2": 1e-3, "max_rounds": rounds}
        return counts_on_a_device(model, owners, cap, rounds)

    assert (logistic(4) - logistic(3)).tolist() == [119 + bool(cap), 2]
    assert counts_on_a_device("ridge", owners, cap).tolist() == [14, 1]
