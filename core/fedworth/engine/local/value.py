"""Valuing local data: the marketplace's engine, with its sites held in this process."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.delivery import TrainedModel
from fedworth.engine.local.merging import Merged, merge
from fedworth.engine.local.sites import local_game
from fedworth.engine.local.sources import Owner, Pooled, gather
from fedworth.engine.preparation import Preparation
from fedworth.engine.resemblance import resemblance_warning, resembled
from fedworth.engine.run import Forecast, Progress, Run, payout_intervals
from fedworth.engine.settings import LINEAR_MODELS, Settings
from fedworth.engine.start import Start, read_start
from fedworth.errors import InputError
from fedworth.learning import Data, pick_device
from fedworth.learning.sketch import probe, sketches_of
from fedworth.model_scores import ModelScores
from fedworth.parameters import choice, flag, whole
from fedworth.tables import Rows
from fedworth.tables.images import parse_size
from fedworth.tables.sources import Source
from fedworth.valuation import PAYOUT_RULES, Estimate, Evidence, Rule
from fedworth.valuation.payouts import rule as rules
from fedworth.valuation.payouts.split import UNITS_PER_VALUE


class Estimator(Protocol):
    """A scikit-learn classifier, regressor or pipeline."""

    def fit(self, features: Any, targets: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Valuation:
    players: tuple[str, ...]
    rows: tuple[int, ...]
    """Of each player, without those held out."""
    estimate: Estimate
    payouts: tuple[int, ...] | None
    """In minor units, if there was a budget. All are 0 if no weight is positive."""
    payout_intervals: tuple[tuple[int, int], ...] | None
    warnings: tuple[str, ...]
    rounds: int
    model: TrainedModel | None = field(repr=False)
    """Trained on the players whose weight is positive."""
    copies: tuple[tuple[str, ...], ...] = ()
    """The groups that were merged. The first of each was trained on, and all share its value."""
    _settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _classes: tuple[str, ...] = field(default=(), repr=False)
    scores: ModelScores | None = None
    """The delivered model's, beside the baseline's."""
    _base_rows: int = field(default=0, repr=False)

    payout_rule: str = "proportional"
    weights: NDArray[np.float64] | None = field(default=None, repr=False)
    """What the payouts are in proportion to, on the scale of the values."""
    _owners: Mapping[str, rules.Owner] = field(default_factory=dict, repr=False)

    @property
    def chosen_model(self) -> dict[str, Any]:
        """The name and parameters of the model that the game was played with."""
        return dict(self._settings["model"])

    @property
    def values(self) -> NDArray[np.float64]:
        return self.estimate.values

    @property
    def stderr(self) -> NDArray[np.float64]:
        """From the sampling of coalitions alone."""
        return self.estimate.stderr

    @property
    def validation_stderr(self) -> NDArray[np.float64]:
        """From the validation set's being a sample. Intervals count both."""
        return self.estimate.validation_stderr


def value(
    data: Source | Sequence[Source],
    *,
    label: str | None = None,
    owner: Owner = None,
    validation: Source | None = None,
    base: Source | None = None,
    ignore: Sequence[str] = (),
    header: bool = True,
    encoding: str | None = None,
    image_size: int | tuple[int, int] | None = None,
    regression: bool = False,
    method: str | Mapping[str, Any] = "delta",
    model: str | Mapping[str, Any] | torch.nn.Module | Estimator | None = None,
    start: str | os.PathLike[str] | bytes | TrainedModel | None = None,
    backbone: str | Mapping[str, Any] | None = None,
    metric: str | None = None,
    positive: str | float | None = None,
    class_weight: str | None = None,
    max_trainings: int | None = None,
    precision: float | None = None,
    stop: Rule | str | None = None,
    seed: int = 0,
    device: str = "auto",
    budget: int | None = None,
    payout_rule: str | None = None,
    merge_copies: bool = False,
    weight_cap: int | None = None,
    resume: Evidence | None = None,
    on_tuning: Callable[[], object] | None = None,
    on_plan: Callable[[Forecast], object] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    on_estimate: Callable[[Estimate], object] | None = None,
    on_evidence: Callable[[Evidence], object] | None = None,
) -> Valuation:
    """Value the owners of local data, with no server.

    Args:
        data: A table or images, or a list of them. A table is a file's path or a DataFrame.
            Images are the path of an .npz file or of a folder per class. Either may be arrays, as
            in `{"x": rows, "y": labels}`.
        label: The column to predict. For images it is `y` by default.
        owner: The column that names each row's owner, or an owner for each row. Without it the
            players are the files, if there are several, and otherwise the rows, numbered from 1.
        validation: The rows to score on. Without it a seeded, stratified fifth is held out.
        base: Your own training rows. They are in every coalition and get no value, so an owner
            is paid for what it adds to them.
        encoding: Of every text file, such as "cp1250". By default each one's is detected.
        image_size: Picture files are scaled and cropped to this side, or height and width.
        regression: The label is a number to predict, not a class.
        method: A name, or a mapping of `name` and parameters.
        model: The same. The default, `auto`, tunes `trees` and a linear model and takes the
            better. Parameters without a name are those of `logistic`, or in regression `ridge`.
            Or a scikit-learn estimator or a `torch.nn.Module`: bare, or with parameters as in
            `{"module": net, "rounds": 5}` and `{"estimator": est, "standardise": False}`.
        start: Weights from which every coalition's network starts: a safetensors file's path or
            bytes, or an earlier valuation's model.
        backbone: A frozen network whose features of the images the model is trained on:
            `"resnet18"`, or a mapping of `name` and parameters.
        metric: What a model is scored by; log loss by default, and squared error in regression.
        positive: The class that F1, recall, AUC and average precision score.
        class_weight: `"balanced"` makes every class count alike, in training and in log loss.
        precision: Sampling stops once ‖stderr‖ / ‖values‖ is under this, 0.01 by default.
            0 spends all of `max_trainings`.
        budget: Minor units of money to split by the values.
        payout_rule: `steady` pays by rows, moved as far as the values prove, and `proportional`
            by the values alone. The first is the default for `auto` and `trees`.
        merge_copies: Owners who hold the same rows, or nearly, are one player and share its value.
        weight_cap: The most rows that an owner counts for. A larger one's rows are weighed down.
        resume: `estimate.evidence` of an earlier run on the same data and model, to go on from.
        on_tuning: Called before `auto` tries its models, which can take a while.
        on_plan: Called once the model is chosen, before the game's first training.
        on_estimate: Called with the result so far, each time there is one.
        on_evidence: Called with the utilities so far, for `resume`, also between results.

    Raises:
        InputError: A file or an argument is wrong.
        TrainingError: A coalition's model could not be trained.
    """
    asked: dict[str, Any] = {
        "method": method,
        "model": model,
        "backbone": backbone,
        "metric": metric,
    }
    limits = {"max_trainings": max_trainings, "precision": precision, "stop": stop}
    asked |= {"positive": positive, "class_weight": class_weight, **limits}
    settings = Settings.from_json(asked, regression=regression, default_model="auto")
    if resume is not None and settings.model.private:
        raise InputError(
            f"A run of `{settings.model.name}` cannot be resumed, since each draws its own noise. "
            "Start afresh."
        )
    weights = None if start is None else read_start(start)
    seed, place = whole("seed", seed, least=0), pick_device(device)
    budget = None if budget is None else whole("budget", budget, least=0)
    flag("merge_copies", merge_copies)
    payout_rule = None if payout_rule is None else choice("payout rule", payout_rule, PAYOUT_RULES)
    cap = None if weight_cap is None else whole("weight_cap", weight_cap)
    pooled = gather(
        data if isinstance(data, list | tuple) else [data],
        validation,
        label=label,
        owner=owner,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
        header=header,
        encoding=encoding,
        regression=regression,
        seed=seed,
        image_size=None if image_size is None else parse_size(image_size),
        base=base,
    )
    rows, merged = tuple(np.bincount(pooled.owners).tolist()), Merged(pooled.names, pooled)
    distinct = Rows.joined(pooled.parts).distinct(pooled.owners).clip(max=cap or max(rows)).tolist()
    if max(rows) == 1:
        settings = replace(settings, model=settings.model.among(LINEAR_MODELS))
    prepared = Preparation.fit(settings, pooled.validation, weights, place, pooled.base)
    if merge_copies and max(rows) > 1:
        merged = merge(pooled, prepared)
        pooled = merged.pooled
        if merged.groups and validation is None:
            prepared = Preparation.fit(settings, pooled.validation, weights, place, pooled.base)
    if isinstance(resume, Evidence) and settings.model.name == "auto":
        # Evidence from before `auto` was the default goes on with the model that it is of.
        former = Settings.from_json(asked | {"model": None}, regression=regression)
        if resume.game_id == _game_id(former, pooled, weights, seed, cap):
            prepared = replace(prepared, settings=former)
    rule = PAYOUT_RULES[payout_rule or prepared.settings.model.payout_rule]
    if on_tuning and prepared.settings.model.name == "auto":
        on_tuning()
    encoded = Data.joined([*map(prepared.encode, pooled.parts)])
    prepared, cohort, players = local_game(prepared, encoded, pooled.owners, cap)
    settings = prepared.settings

    run = Run(prepared, cohort, players, seed, on_progress, rule=rule)
    if on_plan:
        on_plan(run.forecast())
    game_id = _game_id(settings, pooled, weights, seed, cap)
    observe = (lambda so_far: on_estimate(merged.for_all(so_far))) if on_estimate else None
    played = run.estimate(game_id, resume, observe, on_evidence)
    result = merged.for_all(played)

    payouts = intervals = None
    owners = rules.owners_in(dict(zip(merged.names, distinct, strict=True)), result)
    split = rule.split(budget or 0, owners, groups=merged.groups)
    delivery = run.deliver([split.weights[name] for name in pooled.names])
    warnings = [*pooled.notes, *result.warnings, *delivery.warnings]
    if validation is not None and max(rows) > 1:
        favoured = resembled(sketches_of(probe(encoded), pooled.owners), prepared.validation)
        warnings += [] if favoured is None else [resemblance_warning(pooled.names[favoured])]
    if budget is not None:
        payouts = tuple(split.payouts.values())
        intervals = tuple(payout_intervals(result, budget, list(payouts)))
        if split.refund:
            warnings.append("No value is positive, so nobody is paid.")
    return Valuation(
        merged.names,
        rows,
        result,
        payouts,
        intervals,
        tuple(warnings),
        cohort.rounds,
        delivery.model,
        merged.groups,
        settings.to_json(),
        pooled.schema.classes,
        delivery.scores,
        len(pooled.base or ()),
        payout_rule=rule.name,
        _owners=owners,
        weights=np.array([*split.weights.values()]) / UNITS_PER_VALUE,
    )


def _game_id(
    settings: Settings, pooled: Pooled, start: Start | None, seed: int, cap: int | None
) -> str:
    """A hash of everything that a utility depends on."""
    described = [settings.model.to_json(), settings.metric, pooled.schema.to_json(), seed, cap]
    pretrained = [start and start.sha256, settings.backbone and settings.backbone.to_json()]
    digest = hashlib.sha256(json.dumps([*described, *pretrained, len(pooled.owners)]).encode())
    digest.update(pooled.owners.tobytes())
    digest.update(b"" if settings.positive is None else f"positive {settings.positive}".encode())
    for rows in (*pooled.parts, pooled.validation, *filter(None, [pooled.base])):
        digest.update(np.ascontiguousarray(rows.values).data)
        digest.update(np.ascontiguousarray(rows.labels).data)
    return digest.hexdigest()
