"""The log loss of a batch of linear models, and its gradient, summed over a site's rows."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import softplus

from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.linear.model import with_intercept
from fedworth.learning.sites import Arrays, Data
from fedworth.parameters import choice

LARGE_PLAYER = 256
"""Rows. Skipping so many for the coalitions that lack them saves a CPU more than a call costs."""


class LogisticSite:
    def __init__(
        self, data: Data, players: Tensor, dtype: torch.dtype, shares: Tensor | None = None
    ) -> None:
        """`shares` is `[rows]`: what each counts for, if not 1."""
        order, self.blocks = _blocks(players)
        self.features = _ordered(data.features, order, dtype)
        self.targets, self.players, self.classes = data.targets[order], players[order], data.classes
        self.shares = None if shares is None else shares[order].to(dtype)
        if self.classes == 2:
            # With the label's sign folded in, a row's loss is softplus(weights · features).
            self.features *= (1 - 2 * self.targets).to(dtype)[:, None]
        else:
            classes = torch.arange(self.classes, device=players.device)
            self.one_hot = (classes[:, None] == self.targets).to(dtype)

    def answer(self, task: str, request: Arrays) -> Arrays:
        if choice("task", task, ("census", "gradient")) == "census":
            counts = census(self.players, self.targets, int(self.players.max()) + 1, self.classes)
            return {"counts": counts.to(self.features.dtype)}
        return self.gradient(request["members"], request["models"], request.get("class_weights"))

    def gradient(self, members: Tensor, models: Tensor, class_weights: Tensor | None) -> Arrays:
        """`models` is `[coalitions, outputs, width]`. Losses and gradients are summed on rows."""
        models, shares = models.to(self.features.dtype), self.shares
        if class_weights is not None:
            by_class = class_weights.to(models.dtype)[self.targets]
            shares = by_class if shares is None else by_class * shares
        if len(self.blocks) == 1:
            losses, gradients = self._sums(self.blocks[0][0], members, models, shares)
            return {"losses": losses, "gradients": gradients}

        losses, gradients = models.new_zeros(len(models)), torch.zeros_like(models)
        for rows, players in self.blocks:
            present = members[:, players]
            index = present.any(1).nonzero()[:, 0]
            inside = (present if present.shape[1] == 1 else members)[index]
            loss, gradient = self._sums(rows, inside, models.index_select(0, index), shares)
            losses.index_add_(0, index, loss)
            gradients.index_add_(0, index, gradient)
        return {"losses": losses, "gradients": gradients}

    def _sums(
        self, block: slice, members: Tensor, models: Tensor, shares: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`members` has one column for the block's only player, or one for each of the site's."""
        count, outputs, _ = models.shape
        losses, gradients = models.new_zeros(count), torch.zeros_like(models)
        members = members.to(models.dtype)
        room = working_bytes(models.device) // (outputs * models.element_size())
        for rows in _within(block, max(room // 64, 64)):
            features, players = self.features[rows], self.players[rows]
            for part in chunks(count, room // len(features)):
                inside = members[part]
                if members.shape[1] > 1:
                    inside = inside.gather(1, players.expand(len(inside), -1))
                if shares is not None:
                    inside = inside * shares[rows]
                measure = self._binary if outputs == 1 else self._softmax
                loss, slope = measure(models[part], rows, inside[:, None])
                losses[part] += vecdot(loss, inside)
                gradients[part].flatten(0, 1).addmm_(slope.flatten(0, 1), features)
        return losses, gradients

    def _binary(self, models: Tensor, rows: slice, inside: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's loss, and its derivative by the logits where the row is `inside`."""
        logits = models @ self.features[rows].T
        return softplus(logits[:, 0], threshold=40), logits.sigmoid_().mul_(inside)

    def _softmax(self, models: Tensor, rows: slice, inside: Tensor) -> tuple[Tensor, Tensor]:
        # In bits, since powers of two take half the time of powers of e.
        logits = models @ (self.features[rows].T / math.log(2))
        logits -= logits.amax(1, keepdim=True)
        own = logits.gather(1, self.targets[rows].expand(len(logits), 1, -1))
        total = logits.exp2_().sum(1, keepdim=True)
        slope = logits.mul_(inside / total).addcmul_(self.one_hot[:, rows], inside, value=-1)
        return total.log_().sub_(own, alpha=math.log(2))[:, 0], slope


def census(players: Tensor, targets: Tensor, n_players: int, classes: int) -> Tensor:
    """`[players, classes]`: the rows of each."""
    counts = (players * classes + targets).bincount(minlength=n_players * classes)
    return counts.view(n_players, classes)


def _blocks(players: Tensor) -> tuple[Tensor | slice, list[tuple[slice, Tensor]]]:
    """An order of the rows, and in it blocks of rows, each with its players.

    On a CPU, each large player is a block. A GPU has one block, since it loses more by a launch
    and a sync for each player than by computing on all rows.
    """
    sizes = players.bincount()
    large = sizes >= LARGE_PLAYER
    if not players.is_cpu or len(sizes) == 1 or not large.any():
        return slice(None), [(slice(0, len(players)), sizes.nonzero()[:, 0])]
    blocks, order = players.where(large[players], -1).sort(stable=True)
    ends = torch.unique_consecutive(blocks, return_counts=True)[1].cumsum(0).tolist()
    spans = [slice(*span) for span in pairwise([0, *ends])]
    return order, [(rows, torch.unique(players[order[rows]])) for rows in spans]


def _ordered(features: Tensor, order: Tensor | slice, dtype: torch.dtype) -> Tensor:
    """With the intercept, and with no second copy of all rows on the way."""
    if isinstance(order, slice):
        return with_intercept(features, dtype)
    flat = features.flatten(1)
    ordered = flat.new_empty(len(flat), flat.shape[1] + 1, dtype=dtype)
    for part in chunks(len(flat), working_bytes(flat.device) // (8 * ordered.shape[1])):
        ordered[part] = with_intercept(flat[order[part]], dtype)
    return ordered


def _within(block: slice, most: int) -> Iterator[slice]:
    for part in chunks(block.stop - block.start, most):
        yield slice(block.start + part.start, block.start + part.stop)
