"""From pooled rows to a model's inputs. For a user's estimator, a trial finds which it takes."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import torch

from fedworth.engine.local.originals import Wanted, id_notes
from fedworth.engine.local.sites import local_cohort
from fedworth.engine.local.sources import Pooled
from fedworth.engine.preparation import Preparation, check_defined
from fedworth.engine.scoring.game import TrainingGame
from fedworth.engine.settings import Settings
from fedworth.engine.start import Start
from fedworth.errors import FedworthError, InputError, TrainingError
from fedworth.learning import Data
from fedworth.learning.own.originals import Originals

if TYPE_CHECKING:
    from fedworth.learning.estimator import UserEstimator

_CPU = torch.device("cpu")


def read_for(
    settings: Settings,
    read: Callable[[Wanted | None], Pooled],
    seed: int,
    weight: str | None = None,
    measures: bool = False,
) -> tuple[Settings, Pooled]:
    """The rows, and the settings with the first variant of their model that works on all of them.

    `measures` says that a method takes distances between the encoded rows, whatever the model.
    """
    model, scored = settings.model, settings.scorer is not None
    if weight is not None and not model.weighs_rows:
        raise InputError(
            f"`sample_weight` is for a scikit-learn estimator of your own. The model "
            f"`{model.name}` counts all rows alike."
        )
    if not model.variants:
        return settings, read(Wanted(True, False, None) if scored else None)

    @cache
    def pooled_with(frame: bool) -> Pooled:
        return read(Wanted(frame or scored, frame and not measures, weight))

    errors: list[FedworthError] = []
    for variant in model.variants:
        asked = replace(settings, model=variant)
        try:
            pooled = pooled_with(variant.takes_frame)
        except InputError as error:
            errors.append(error)
            continue
        assert pooled.own is not None
        if not variant.reads(pooled.own.valued):
            continue
        if pooled.schema.image:
            return asked, pooled
        try:
            _try(asked, pooled, seed)
        except TrainingError as error:
            errors.append(error)
            continue
        return asked, replace(pooled, notes=(*pooled.notes, *_notes(variant, pooled, errors)))
    raise (
        errors[0]
        if errors
        else InputError(
            "The estimator's `inputs` do not suit the data: `frame` needs a table, and `column` a "
            "table with one column to learn from."
        )
    )


def prepare(
    settings: Settings, pooled: Pooled, start: Start | None, device: torch.device
) -> Preparation:
    prepared = Preparation.fit(settings, pooled.validation, start, device, pooled.base)
    if not (own := pooled.own):
        return prepared
    if (weights := own.scored.row_weights()) is not None and not weights.any():
        raise InputError("The validation rows' sample weights are all 0, so nothing is scored.")
    settings, validation = prepared.settings, with_own(prepared.validation, own.scored, prepared)
    check_defined(settings.metric, validation)
    if scorer := settings.scorer:
        scorer = replace(scorer, probabilities="log_loss" in settings.model.metrics)
        scorer = scorer.tried(validation)
        settings = replace(settings, scorer=scorer, metric=scorer.name)
        validation = replace(validation, by_choice=scorer.by_choice)
    base = prepared.base and with_own(prepared.base, own.base, prepared)
    return replace(prepared, settings=settings, validation=validation, base=base)


def encoded(pooled: Pooled, prepared: Preparation) -> Data:
    """The rows to be valued."""
    if pooled.folds and len(pooled.validation) == len(pooled.owners):
        # They are the validation rows, and a backbone would take as long again.
        return replace(prepared.validation, positive=None, balanced=False)
    data = Data.joined([*map(prepared.encode, pooled.parts)])
    return with_own(data, pooled.own.valued if pooled.own else None, prepared)


def with_own(data: Data, own: Originals | None, prepared: Preparation) -> Data:
    unit = prepared.encoding.label_mean, prepared.encoding.label_scale
    return replace(data, originals=own and replace(own, unit=unit))


def _try(settings: Settings, pooled: Pooled, seed: int) -> None:
    """One fit on all the rows, which is applied to the validation set."""
    prepared = prepare(settings, pooled, None, _CPU)
    settings, one_owner = prepared.settings, np.zeros_like(pooled.owners)
    data, base = encoded(pooled, prepared), prepared.base_site()
    cohort, players = local_cohort(settings, data, one_owner, base=base)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        game = TrainingGame(settings, cohort, prepared.validation, seed)
        game.outputs(np.ones(len(players.cells), bool))


def _notes(variant: "UserEstimator", pooled: Pooled, errors: list[FedworthError]) -> list[str]:
    assert pooled.own is not None
    columns, notes = pooled.own.valued.columns, []
    # That a bare estimator needs numbers is no news.
    if errors and (variant.inputs == "encoded" or (variant.prepares and not variant.takes_frame)):
        labels = " and labels" * (variant.inputs == "encoded")
        notes.append(
            f"The estimator was given encoded numbers{labels}, since it does not work on the data "
            f"as it is. {errors[0]}"
        )
    if variant.takes_frame and columns and not variant.prepares:
        notes += id_notes([*map(str, columns.names)])
    if not variant.takes_frame and not variant.standardise:
        numbers = [column.is_number for column in pooled.schema.columns]
        if any(np.isnan(rows.values[:, numbers]).any() for rows in pooled.parts):
            notes.append(
                "Missing numbers were given to the estimator as 0, which is no typical value "
                "unless they are standardised. Put an imputer before it, or let it standardise."
            )
    return notes
