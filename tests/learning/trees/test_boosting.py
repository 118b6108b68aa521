"""Trees are those of a plain booster on the pooled rows, however and wherever they are grown."""

import itertools

import lightgbm
import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

import fedworth
from fedworth.learning import METRICS, pick_device
from fedworth.learning.trees import site, threads
from tests.support.elsewhere import pretend_gpu
from tests.support.games import every_coalition
from tests.support.learning import LAYOUTS, outputs_of
from tests.support.trees import TASKS, cohort_of, prepare, table

EVERYONE = np.ones((1, 4), bool)


def outputs(task, layout=LAYOUTS[0], coalitions=None, device="cpu", **parameters):
    model, data, validation = prepare(task, device=device, **parameters)
    trainer = model.trainer(cohort_of(model, data, layout), validation, 0)
    members = torch.tensor(every_coalition(4) if coalitions is None else coalitions, device=device)
    return trainer.utilities(members, lambda each: each).cpu()


def candidates(codes, g, h, is_text, fewest):
    """Every split that is allowed, as the rows that go left and what it adds to the penalty."""
    for column, text in zip(codes.T, is_text, strict=True):
        if text:
            common = [level for level in np.unique(column) if h[column == level].sum() >= fewest]
            groups = [column == level for level in common] + [~np.isin(column, common)]
            mean = g.sum() / h.sum()
            groups.sort(key=lambda rows: (g - mean * h)[rows].sum() / (h[rows].sum() + fewest))
            yield from ((left, fewest) for left in itertools.accumulate(groups, np.logical_or))
        else:
            for edge, missing_left in itertools.product(np.unique(column), (True, False)):
                yield np.where(column == 0, missing_left, column <= edge), 0


def plain_tree(codes, g, h, depth, model, is_text, scale):
    """Each row's leaf value, by trying every split on the rows themselves."""

    def score(rows, extra):
        return g[rows].sum() ** 2 / (h[rows].sum() + model.l2 + extra)

    best, left = score(slice(None), 0) * (1 + 1e-9), None
    for rows, extra in candidates(codes, g, h, is_text, 3 * scale) if depth else ():
        gain = score(rows, extra) + score(~rows, extra)
        if min(h[rows].sum(), h[~rows].sum()) >= scale and gain > best:
            best, left = gain, rows
    leaves = np.full(len(g), -model.learning_rate * g.sum() / (h.sum() + model.l2))
    for rows in () if left is None else (left, ~left):
        leaves[rows] = plain_tree(codes[rows], g[rows], h[rows], depth - 1, model, is_text, scale)
    return leaves


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("weighed", [False, True])
def test_the_trees_are_those_of_a_plain_booster_in_floating_point(task, weighed):
    classes, cap = TASKS[task], 0.5 if weighed else 1.0
    balanced = {"class_weight": "balanced"} if weighed and classes else {}
    model, data, validation = prepare(task, trees=3, **balanced)
    codes, y = data.codes.numpy(), data.targets.numpy()
    weights, start = np.where(np.arange(len(y)) % 4 == 3, cap, 1.0), np.zeros(1)
    if classes:
        shares = (np.bincount(validation.targets.numpy()) + 0.5) / (200 + classes / 2)
        weights /= classes * shares[y] if balanced else 1
        start = np.log(shares) * (not balanced)
        start = np.diff(start) if classes == 2 else start - start.mean()
    scores = np.repeat(start[:, None], len(y), axis=1)
    for _ in range(model.trees):
        p = {0: scores, 2: expit(scores)}.get(classes, softmax(scores, axis=0))
        g = weights * (p - (y == np.arange(3)[:, None] if classes == 3 else y))
        h = weights * (p * (1 - p) if classes else np.ones_like(p))
        rest = model.depth, model, validation.binning.is_text, 1 if classes else 4
        scores = scores + [plain_tree(codes, *pair, *rest) for pair in zip(g, h, strict=True)]

    cohort = cohort_of(model, data, LAYOUTS[1], weights=[1, 1, 1, cap])
    trees = model.trainer(cohort, validation, 0).parameters(torch.ones(4, dtype=torch.bool))
    np.testing.assert_allclose(model.predict(trees, data.codes), scores, atol=3e-3)


@pytest.mark.parametrize("task", TASKS)
def test_the_loss_is_lightgbms(task):
    model, data, validation = prepare(task, 3000, trees=60, depth=4, learning_rate=0.1, bins=255)
    objective = {"two": "binary", "three": "multiclass", "number": "l2"}[task]
    settings = {"objective": objective, "max_depth": 4, "lambda_l2": 1, "verbose": -1}
    settings |= {"num_threads": 1, "num_class": 3 if task == "three" else 1}
    rows = lightgbm.Dataset(data.codes.numpy(), data.targets.numpy(), categorical_feature=[4])
    theirs = lightgbm.train(settings, rows, 60).predict(validation.codes.numpy(), raw_score=True)
    ours = outputs_of(model.trainer(cohort_of(model, data, LAYOUTS[0]), validation, 0), EVERYONE)
    loss = METRICS["log_loss" if TASKS[task] else "squared_error"]
    theirs = torch.tensor(theirs).reshape(200, -1).T[None]
    assert float(loss(ours, validation)) == pytest.approx(float(loss(theirs, validation)), rel=0.08)


@pytest.mark.parametrize("task", TASKS)
def test_no_bit_depends_on_the_sites_their_order_or_the_batch(task):
    pooled = outputs(task, column_share=0.6)
    assert len(pooled.flatten(1).unique(dim=0)) == 16
    for layout in (*LAYOUTS[1:], LAYOUTS[1][::-1]):
        assert outputs(task, layout, column_share=0.6).equal(pooled)
    some = every_coalition(4)[[9, 3]]
    assert outputs(task, coalitions=some, column_share=0.6).equal(pooled[[9, 3]])


def test_no_bit_depends_on_shards_or_threads(monkeypatch):
    pooled = outputs("three")
    monkeypatch.setattr(site, "MAX_SHARD_ROWS", 170)
    monkeypatch.setattr(threads, "MIN_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert outputs("three").equal(pooled)


def test_local_threads_each_grow_a_part_of_a_batch_and_change_no_bit(monkeypatch):
    def valued(count):
        monkeypatch.setattr(torch, "get_num_threads", lambda: count)
        asked = {"validation": table("three", 100, 1), "base": table("three", 50, 2)}
        asked |= {"owner": np.arange(400) % 5, "model": {"name": "trees", "trees": 4}}
        return fedworth.value(table("three", 400, 0), label="y", **asked)

    one, three = valued(1), valued(3)
    assert three.rounds > one.rounds
    assert (three.estimate.evidence.utilities == one.estimate.evidence.utilities).all()
    assert three.model.to_bytes() == one.model.to_bytes()


def test_a_full_shard_of_the_largest_gradients_does_not_overflow():
    model, data, validation = prepare("number", trees=1, depth=1, learning_rate=0.25)
    many = data.take(torch.zeros(140_000, dtype=torch.int64))
    for label in (1e9, -1e9):
        many.targets[:] = label
        trainer = model.trainer(cohort_of(model, many, LAYOUTS[0]), validation, 0)
        # A residual is cut off at 8.
        np.testing.assert_allclose(outputs_of(trainer, EVERYONE), 2 * np.sign(label), atol=1e-3)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("gpu", ["pretend", "cuda"])
def test_a_gpu_gives_the_very_trees_of_the_cpu(task, gpu, monkeypatch):
    if gpu == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    parameters = {"trees": 3} | ({"class_weight": "balanced"} if TASKS[task] else {})
    on_cpu = outputs(task, LAYOUTS[2], **parameters)
    # Small enough for a batch to be cut into parts.
    monkeypatch.setattr("fedworth.learning.trees.torch_shard.working_bytes", lambda _: 2**17)
    if gpu == "cuda":
        assert outputs(task, LAYOUTS[2], device=pick_device("cuda"), **parameters).equal(on_cpu)
        return
    with pretend_gpu() as device:
        found = outputs(task, LAYOUTS[2], device=device, **parameters)
    assert found.equal(on_cpu)


@pytest.mark.parametrize("task", TASKS)
def test_a_kept_model_predicts_what_was_scored(task):
    model, data, validation = prepare(task, depth=6)
    trainer = model.trainer(cohort_of(model, data, LAYOUTS[2]), validation, 0)
    scored = outputs_of(trainer)
    for at in (0, 5, 15):
        trees = trainer.parameters(torch.tensor(every_coalition(4)[at]))
        assert model.predict(trees, validation.codes).equal(scored[at])


def test_the_empty_coalition_knows_the_class_shares():
    _, _, validation = prepare("three")
    shares = validation.targets.bincount() / 200
    np.testing.assert_allclose(outputs("three")[0, :, 0].softmax(0), shares, atol=2e-3)
