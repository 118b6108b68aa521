"""Models from noisy moments. All of this is post-processing, so it costs no privacy."""

import torch
from torch import Tensor

from fedworth.learning.caching import unlocked_cached_property
from fedworth.learning.faults import SLACK, UNLIKE_ITS_COUNT
from fedworth.learning.linear.ridge import Ridge, RidgeTrainer
from fedworth.learning.model import Score
from fedworth.learning.private.mechanism import GRID, Mechanism
from fedworth.learning.sites import Arrays, Cohort, Data

DEVIATIONS = 10
"""Noise never moves a number by so many of its own."""
MAX_NOISE = 1e12


class PrivateTrainer(RidgeTrainer):
    """Rows are encoded by their bounds, but the penalty acts on standardised ones, as `ridge`'s
    does. Otherwise wide bounds would penalise a column out of the model.
    """

    def __init__(self, mechanism: Mechanism, l2: float, cohort: Cohort, validation: Data) -> None:
        super().__init__(Ridge(l2), cohort, validation)
        self.mechanism, self.batch_size = mechanism, max(1, self.batch_size // 2)
        self.standardiser = _standardiser(mechanism, self.validation)
        self.label_mean, self.label_variance = 0.0, 1.0
        if not validation.classes:
            labels = validation.targets
            self.label_mean = float(labels.mean())
            if labels.min() < labels.max():
                self.label_variance = float(labels.var(correction=0))

    @unlocked_cached_property
    def estimates(self) -> Arrays:
        """Each player's `[width, width]` squares and `[width, outputs]` products, standardised.

        Where noise drowns them, the squares tend to those of as many validation rows, and the
        products to 0. Never to the validation set's: an owner would be paid for the buyer's labels.
        """
        held, width = len(self.validation), len(self.standardiser)
        rows = self.cohort.rows.double()[:, None, None]
        noisy, noise = self._releases()
        # Along the validation set's axes the noise is about even, while real rows vary with each
        # axis's spread. What the validation set lacks may still be in one row of as many.
        spread, axes = torch.linalg.eigh(self.validation.T @ self.validation / held)
        unseen = self.standardiser.diagonal() ** -2 @ axes.square() / held
        expected, spread = rows * spread.diag(), spread.clamp(min=0) + unseen
        most = (rows * self.mechanism.longest).square()

        squares = noisy["squares"].double().index_select(1, self.places)
        departure = axes.T @ squares.view(-1, width, width) @ axes - expected
        by_chance = (rows + rows.square() / held) * spread.outer(spread)
        squares = axes @ (expected + _shrunk(departure, by_chance, most, noise)) @ axes.T

        products = noisy["products"].double() - self.label_mean * squares[:, :, -1:]
        by_chance = rows * spread[:, None] * self.label_variance
        noise = noise / self.mechanism.label_weight**2
        products = axes @ _shrunk(axes.T @ products, by_chance, most, noise)

        change = self.standardiser
        return {"squares": change @ squares @ change.T, "products": change @ products}

    def _releases(self) -> tuple[Arrays, Tensor]:
        """Each player's moments, and the variance of their noise, `[players, 1, 1]`.

        A node whose policy allows less than the order's ε says how many times the noise it has.
        """
        cohort, each = self.cohort, {**self.shapes, "noise": ()}
        counts = dict(enumerate(len(holding.rows) for holding in cohort.holdings))
        sent = cohort.exchange("moments", {site: {} for site in counts})
        replies = cohort.checked(
            {site: {"noise": torch.ones(n)} | sent[site] for site, n in counts.items()},
            {site: {k: (n, *shape) for k, shape in each.items()} for site, n in counts.items()},
        ).values()
        moments = {name: cohort.by_player([r[name] for r in replies]) for name in self.shapes}
        factors = [reply["noise"].double().clamp(1, MAX_NOISE) for reply in replies]
        if noisier := [float(own.max()) for own in factors if own.max() > 1]:
            cohort.warnings.add(
                f"Each node decides what its release spends, and {len(noisier)} of {cohort.nodes} "
                f"allow less than the order's ε and δ. Their noise is up to {max(noisier):.3g} "
                "times as large."
            )
        variances = cohort.by_player([own.square() for own in factors])
        variances[cohort.game_players :] = 0  # The base has no noise.
        variances *= (self.mechanism.scale / GRID**2) ** 2
        if cohort.remote:
            rows, squares = cohort.rows.double(), moments["squares"]
            slack = SLACK * rows + DEVIATIONS * variances.sqrt()
            fit = (squares[:, -1] - rows).abs() <= slack
            for numbers in moments.values():
                fit &= numbers.flatten(1).abs().amax(1) <= rows + slack
            if not fit.all():
                raise cohort.blame((~fit).nonzero()[:, 0], UNLIKE_ITS_COUNT)
        return moments, variances[:, None, None]

    def train(self, members: Tensor) -> Tensor:
        squares, products = (
            torch.tensordot(members * self.cohort.weights, self.estimates[name], dims=1)
            for name in ("squares", "products")
        )
        # Noise can make eigenvalues negative, which those of real rows never are.
        spread, axes = torch.linalg.eigh(squares)
        divisors = spread.clamp(min=0) + self.l2 * self.cohort.total_rows
        models: Tensor = (axes @ (axes.mT @ products / divisors[:, :, None])).mT @ self.standardiser
        models[:, :, -1] += self.label_mean
        return models.contiguous()

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        """A numeric label's squared error is in the standardised label's units, as for `ridge`."""
        return super().utilities(members, score) / self.label_variance


def _standardiser(mechanism: Mechanism, validation: Tensor) -> Tensor:
    """`[width, width]`: takes a row with its intercept to the same row standardised."""
    schema = mechanism.schema
    # A column's values, or all of a channel's pixels, share a mean and a scale.
    if schema.image:
        groups = [(schema.width // schema.image.channels, True)] * schema.image.channels
    else:
        groups = [(column.width, column.kind != "text") for column in schema.columns]
    change = torch.eye(validation.shape[1], dtype=validation.dtype, device=validation.device)
    start = 0
    for width, numeric in groups:
        span, start = slice(start, start + width), start + width
        if numeric:
            values = validation[:, span]
            change[span, -1] = -values.mean()
            if values.min() < values.max():
                change[span] /= values.std(correction=0)
    return change


def _shrunk(seen: Tensor, least: Tensor, most: Tensor, noise: Tensor) -> Tensor:
    """The likeliest signal in `seen`, `[players, rows, columns]`, given the noise's variance.

    The signal's variance is `least` times a power of two, fitted to each player's own numbers.
    Its sum stays under `most`, or a chance pattern in heavy noise would pass for signal.
    """
    totals = (least * 2.0**power + noise for power in range(32))
    misfits = torch.stack([(seen.square() / total + total.log()).sum((1, 2)) for total in totals])
    fitted: Tensor = 2.0 ** misfits.argmin(0)[:, None, None]
    signal = least * torch.minimum(fitted, most / least.sum((1, 2), keepdim=True))
    return seen * signal / (signal + noise)
