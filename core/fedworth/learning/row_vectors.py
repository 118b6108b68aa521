"""The vectors by which an owner values its own rows, without showing them to anyone.

To first order, a row adds `gradient · H⁻¹ ∇L / N` to a coalition's utility, where H is the Hessian
of the training objective and L is the validation loss (Koh and Liang, 2017). No site sends a
Hessian. `-H⁻¹ ∇L` is how the optimum moves if the validation rows are trained on a little, so two
ordinary trainings give it.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedworth.learning.auto import Auto
from fedworth.learning.linear.logistic import Logistic
from fedworth.learning.linear.model import with_intercept
from fedworth.learning.linear.ridge import Ridge
from fedworth.learning.model import Model
from fedworth.learning.sites import Arrays, Cohort, Data, Holding
from fedworth.tables.schema import SparseShape

VALIDATION_WEIGHT = 0.001
"""Of all training rows together. More would bend the step, and less drown in the solver's error."""


def linear_model(model: Model, shape: tuple[int, ...], classes: int) -> Model | None:
    """What a site must serve for the vectors of a job with `model`. None if it may send no more."""
    # A vector for free text would list the validation set's words.
    if model.private or isinstance(shape, SparseShape):
        return None
    if isinstance(model, Logistic | Ridge):
        return model
    return Auto(model.class_weight).families(shape, classes)[0]


def row_vectors(
    model: Model, cohort: Cohort, members: Tensor, validation: Data
) -> tuple[Tensor, Tensor]:
    """Each coalition's weights and its vector, both `[coalitions, outputs, width + 1]`.

    `members` is `[coalitions, players]`. Unless `model` is linear, `auto`'s linear model is tuned.
    """
    if not isinstance(model, Logistic | Ridge):
        model = Auto(model.class_weight).among((Logistic.name, Ridge.name))
        model = model.chosen(cohort, validation)
    assert isinstance(model, Logistic | Ridge)
    model, members = replace(model, average="all"), cohort.with_base(members)
    trainer = model.trainer(_with_validation(model, cohort, validation), validation, 0)
    pairs = torch.cat([pad(members, (0, 1), value=inside) for inside in (False, True)])
    trained = torch.cat([trainer.train(part) for part in torch.split(pairs, trainer.batch_size)])
    weights, moved = trained.chunk(2)
    return weights, (weights - moved) / (VALIDATION_WEIGHT * cohort.total_rows)


def row_values(name: str, weights: Tensor, vectors: Tensor, data: Data) -> tuple[Tensor, Tensor]:
    """What each row takes off the validation loss, and its own loss, as means over coalitions."""
    features, truth = with_intercept(data.features, torch.float64).T, data.truth(torch.float64).T
    values, losses = torch.zeros(2, len(data.targets), dtype=torch.float64, device=truth.device)
    for own, vector in zip(weights, vectors, strict=True):
        outputs = own @ features
        if name == Ridge.name:
            # The loss is the whole squared error, of which training takes half.
            slopes, loss = 2 * (outputs - truth), (outputs - truth).square().sum(0)
        else:
            logs = pad(outputs, (0, 0, data.classes - len(outputs), 0)).log_softmax(0)
            slopes, loss = (logs.exp() - truth)[-len(outputs) :], -(logs * truth).sum(0)
        values += (slopes * (vector @ features)).sum(0)
        losses += loss
    return values / len(weights), losses / len(weights)


def _with_validation(model: Model, cohort: Cohort, validation: Data) -> Cohort:
    """The same sites, and the validation rows as one more player of little weight."""
    rows, last = len(validation.targets), len(cohort.holdings)
    site = model.site(validation, torch.zeros_like(validation.targets, dtype=torch.int64))
    weight = VALIDATION_WEIGHT * cohort.total_rows / rows
    holdings = [
        *cohort.holdings,
        Holding("The validation set", (cohort.n_players,), (rows,), weight),
    ]

    def exchange(task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
        own = {last: site.answer(task, requests[last])} if last in requests else {}
        return cohort.exchange(task, {s: r for s, r in requests.items() if s != last}) | own

    return Cohort(holdings, exchange, cohort.device, cohort.message_bytes, cohort.total_rows)
