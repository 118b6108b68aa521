"""The work of the methods `knn` and `oob`, on rows that are in this process."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fedworth.engine.local.folds import Split
from fedworth.engine.preparation import Preparation
from fedworth.errors import InputError, TrainingError
from fedworth.learning import Cohort, Data, chunks
from fedworth.learning.metrics import TIE
from fedworth.learning.neighbours import Neighbours
from fedworth.valuation.methods.oob import BAGS_PER_REPEAT
from fedworth.valuation.methods.rows import Parts, most_parts

OnStep = Callable[[int, int], object]
"""Told how many steps are done, and of how many."""
_SCORES_AT_ONCE = 2**24


def neighbour_parts(
    data: Data, splits: Sequence[Split], k: int, seed: int, on_step: OnStep
) -> Parts:
    """For each row. Ties in distance fall by the seed, for a file may be sorted by its label."""
    rng, device = np.random.default_rng(seed), data.targets.device
    shuffle = torch.from_numpy(rng.permutation(len(data.targets))).to(device)
    dealt = rng.permutation(sum(len(split.places) for split in splits)) % most_parts(len(shuffle))
    counts, part_of = np.bincount(dealt), torch.from_numpy(dealt).to(device)
    sums = torch.zeros(len(counts), len(shuffle), dtype=torch.float64, device=device)
    for number, split in enumerate(splits):
        rows = shuffle[split.trained[shuffle]]
        neighbours = Neighbours(data.take(rows), k)
        for part in range(len(counts)):
            scored = split.validation.take(part_of[split.places] == part)
            weights = split.validation.class_weights()[scored.targets.long() * bool(data.classes)]
            sums[part, rows] += neighbours.summed(scored, weights)
            on_step(number * len(counts) + part + 1, len(splits) * len(counts))
    return Parts(sums.cpu().numpy(), counts)


def out_of_bag_parts(
    data: Data,
    cohort: Cohort,
    prepared: Preparation,
    repeats: int,
    score: str,
    seed: int,
    on_step: OnStep,
) -> Parts:
    """For each row, and divided by their number, so that values add up to the out-of-bag score.

    The players of `cohort` are the rows of `data`.
    """
    settings, rows, device = prepared.settings, len(data.targets), data.targets.device
    if data.classes and score == "probability" and "log_loss" not in settings.model.metrics:
        raise InputError(
            f"The model `{settings.model.name}` gives no probabilities for the method `oob` to "
            "score. Choose another model, or the method's `score=accuracy`."
        )
    known = prepared.validation
    scored = replace(data, known=known, balanced=known.balanced, by_choice=score == "accuracy")
    trainer = settings.model.trainer(cohort, scored, seed)
    size = max(1, min(trainer.batch_size, _SCORES_AT_ONCE // rows))

    rng, counts = np.random.default_rng(seed), np.bincount(np.arange(repeats) % most_parts(rows))
    sums = torch.zeros(len(counts), rows, dtype=torch.float64, device=device)
    for batch in chunks(repeats, size // BAGS_PER_REPEAT):
        numbers = range(batch.start, batch.stop)
        thirds = np.stack([rng.permutation(rows) % BAGS_PER_REPEAT for _ in numbers])
        out = torch.from_numpy(thirds[:, None] == np.arange(BAGS_PER_REPEAT)[:, None]).to(device)
        bags = cohort.with_base(~out.flatten(0, 1))
        scores = [
            trainer.utilities(bags[part], lambda outputs: _scores(outputs, data, score))
            for part in chunks(len(bags), size)
        ]
        for number, own in zip(numbers, (torch.cat(scores).view_as(out) * out).sum(1), strict=True):
            sums[number % len(counts)] += own / rows
        on_step(batch.stop * BAGS_PER_REPEAT, repeats * BAGS_PER_REPEAT)
    return Parts(sums.cpu().numpy(), counts)


def _scores(outputs: Tensor, data: Data, score: str) -> Tensor:
    """From `[bags, outputs, rows]` to `[bags, rows]`. The best is 1."""
    if not outputs.sum().isfinite():
        raise TrainingError("A bag's model gives outputs that are not finite. Choose another.")
    if not data.classes:
        return 1 - (outputs[:, 0].double() - data.targets).square_()
    logits = pad(outputs.double(), (0, 0, data.classes - outputs.shape[1], 0))
    if score == "accuracy":
        logits = (logits >= logits.amax(1, keepdim=True) - TIE).double().log_()
    return logits.softmax(1).gather(1, data.targets.expand(len(logits), 1, -1))[:, 0]
