"""The delivered model's scores, and whether it was worth buying."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from fedworth.engine.settings import Settings
from fedworth.learning import METRICS, Data
from fedworth.learning.metrics import TIE
from fedworth.learning.model import CHOICE_METRICS
from fedworth.model_scores import ERRORS, TITLES, ModelScores
from fedworth.tables import Encoding

_OF_CLASSES = ("accuracy", "balanced_accuracy", "auc")
_OF_NUMBERS = ("r2", "mae")
Pair = tuple[Tensor, Tensor]
"""The model's and the baseline's `[outputs, rows]` on the validation set."""


def score_model(
    settings: Settings, outputs: Pair, choices: Pair, validation: Data, encoding: Encoding
) -> tuple[ModelScores, list[str]]:
    """With any warning. The metrics that read which class is chosen are given `choices`."""
    metric, scorer = settings.metric, settings.scorer
    measures = METRICS | ({metric: scorer} if scorer else {})
    names = list(dict.fromkeys([metric, *(_OF_CLASSES if validation.classes else _OF_NUMBERS)]))
    units = {"mae": encoding.label_scale, "squared_error": encoding.label_scale**2}

    def utility(name: str, of: Tensor) -> float:
        return float(measures[name](of[None], validation)) * units.get(name, 1)

    ours, theirs = (
        [utility(name, chosen if name in CHOICE_METRICS else own) for name in names]
        for own, chosen in zip(outputs, choices, strict=True)
    )
    shown = _by_name(names, ours), _by_name(names, theirs)
    scores = ModelScores(metric, len(validation.targets), *shown, ours[0] - theirs[0])
    title = TITLES.get(metric, metric)
    if scores.gain <= TIE * units.get(metric, 1):
        return scores, [f"The delivered model is no better than its baseline, in {title}."]
    # The baseline of some models is an untrained one, which even a constant answer beats.
    if ours[0] <= utility(metric, _constant(metric, validation)) + TIE * units.get(metric, 1):
        return scores, [f"The delivered model is no better than a constant answer, in {title}."]
    if validation.classes and len(chosen := {*_choices(choices[0]).tolist()}) == 1:
        name = encoding.schema.classes[chosen.pop()]
        return scores, [
            f"The delivered model answers {name!r} for every validation row. Use its "
            "probabilities, or order `auto`, `trees` or `logistic` with the class weight "
            "`balanced`."
        ]
    return scores, []


def _by_name(names: Sequence[str], utilities: Sequence[float]) -> dict[str, float | None]:
    return {
        name: (abs(utility) if name in ERRORS else round(utility, 12) + 0.0)
        if math.isfinite(utility)
        else None
        for name, utility in zip(names, utilities, strict=True)
    }


def _constant(metric: str, validation: Data) -> Tensor:
    """The outputs of knowing only the class shares, or the mean label."""
    one_hot = validation.classes and metric == "squared_error"
    constant = validation.shares() if one_hot else validation.prior()
    return constant[:, None].expand(-1, len(validation.targets))


def _choices(outputs: Tensor) -> Tensor:
    return torch.as_tensor(outputs[0] > 0).long() if len(outputs) == 1 else outputs.argmax(0)
