"""Valuing local data: the marketplace's engine, with its sites held in this process."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch

from fedworth.delivery import TrainedModel
from fedworth.engine.local.arguments import check_columns, check_switches, column_names
from fedworth.engine.local.game import check_row_method, chosen_game, local_run, model_for_rows
from fedworth.engine.local.indexing import Indexing
from fedworth.engine.local.inputs import encoded, prepare, read_for
from fedworth.engine.local.merging import Merged, merge
from fedworth.engine.local.originals import Wanted
from fedworth.engine.local.payouts import Payees
from fedworth.engine.local.result import Valuation
from fedworth.engine.local.sources import Owner, Pooled, gather
from fedworth.engine.resemblance import resemblance_warning, resembled
from fedworth.engine.run import Forecast, Progress, payout_intervals, reporting
from fedworth.engine.settings import Settings
from fedworth.engine.start import Start, read_start
from fedworth.errors import InputError
from fedworth.learning import full_precision, pick_device
from fedworth.learning.sketch import probe, sketches_of
from fedworth.parameters import callbacks, choice, flag, of_type, whole
from fedworth.tables import Rows
from fedworth.tables.frames import collected
from fedworth.tables.images import parse_size
from fedworth.tables.sources import Source
from fedworth.valuation import PAYOUT_RULES, Estimate, Evidence, Rule
from fedworth.valuation.methods.rows import RowMethod, takes_distances
from fedworth.valuation.payouts.split import UNITS_PER_VALUE

_CROSS_FITTED = ("auto", "trees")
"""Under any other model, the first release held rows out, and its calls keep their results."""
_NOT_FOR_ROW_METHODS = ("metric", "max_trainings", "precision", "stop", "weight_cap")


class Estimator(Protocol):
    """A scikit-learn classifier, regressor or pipeline."""

    def fit(self, features: Any, targets: Any, /) -> Any: ...


@full_precision()
def value(
    data: Source | Sequence[Source],
    *,
    label: str | None = None,
    owner: Owner = None,
    validation: Source | None = None,
    cross_fit: bool | None = None,
    base: Source | None = None,
    ignore: Sequence[str] = (),
    free_text: Sequence[str] | None = None,
    sample_weight: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_size: int | tuple[int, int] | None = None,
    regression: bool = False,
    method: str | Mapping[str, Any] = "delta",
    model: str | Mapping[str, Any] | torch.nn.Module | Estimator | None = None,
    start: str | os.PathLike[str] | bytes | TrainedModel | None = None,
    backbone: str | Mapping[str, Any] | None = None,
    metric: str | Callable[..., float] | None = None,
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
    progress: bool = False,
    on_tuning: Callable[[], object] | None = None,
    on_plan: Callable[[Forecast], object] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    on_estimate: Callable[[Estimate], object] | None = None,
    on_evidence: Callable[[Evidence], object] | None = None,
) -> Valuation:
    """Value the owners of local data, with no server.

    Args:
        data: A table or images, or a list of them. A table is a file's path, or a frame of
            pandas, Polars or Arrow. Images are the path of an .npz file or of a folder per class.
            Either may be arrays, as in `{"x": rows, "y": labels}`, where the rows may be a SciPy
            sparse matrix.
        label: The column to predict. For images it is `y` by default.
        owner: The column that names each row's owner, or an owner for each row. Without it the
            players are the files, if there are several, and otherwise the rows, numbered from 1.
        validation: The rows to score on. Without it a seeded, stratified fifth is held out, or
            the rows are cross-fitted.
        cross_fit: Where rows are the players and there is no `validation`: value every row, and
            score it only on models that were trained without it. It is the default under the
            models `auto` and `trees`, and the methods `knn` and `oob`.
        base: Your own training rows. They are in every coalition and get no value, so an owner
            is paid for what it adds to them.
        free_text: All the columns that hold sentences, of which a model sees hashed words and word
            pairs. By default they are found, under `auto`, `logistic` and `ridge`.
        sample_weight: The column of each row's weight, in an estimator's fits and in the scores.
        header: False names the columns "1", "2", … True takes a header that looks like data.
        sheet: The name of each workbook's sheet. By default, the one with the most values.
        encoding: Of every text file, such as "cp1250". By default each one's is detected.
        image_size: Picture files are scaled and cropped to this side, or height and width.
        regression: The label is a number to predict, not a class.
        method: A name, or a mapping of `name` and parameters.
        model: The same. The default, `auto`, tunes `trees` and a linear model and takes the
            better. Parameters without a name are those of `logistic`, or in regression `ridge`.
            Or a scikit-learn estimator or a `torch.nn.Module`: bare, or with parameters as in
            `{"module": net, "rounds": 5}` and `{"estimator": est, "standardise": False}`. A
            pipeline is given the data's own columns, missing cells and labels.
        start: Weights from which every coalition's network starts: a safetensors file's path or
            bytes, or an earlier valuation's model.
        backbone: A frozen network whose features of the images the model is trained on:
            `"resnet18"`, or a mapping of `name` and parameters.
        metric: What a model is scored by; log loss by default, and squared error in regression.
            Or a scikit-learn scorer or its name, or a function of the labels and the predictions.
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
        progress: Shows a bar in a terminal or a notebook.
        on_tuning: Called before `auto` tries its models, which can take a while.
        on_plan: Called once the model is chosen, before the game's first training.
        on_estimate: Called with the result so far, each time there is one.
        on_evidence: Called with the utilities so far, for `resume`, also between results.

    Raises:
        InputError: A file or an argument is wrong.
        TrainingError: A coalition's model could not be trained.
    """
    check_columns(label=label, sample_weight=sample_weight)
    check_switches(regression=regression, progress=progress)
    callbacks(on_tuning=on_tuning, on_plan=on_plan, on_progress=on_progress)
    callbacks(on_estimate=on_estimate, on_evidence=on_evidence)
    of_type("resume", resume, Evidence | None, "a result's `estimate.evidence`")
    asked: dict[str, Any] = {
        "method": method,
        "model": model,
        "backbone": backbone,
        "metric": metric,
    }
    limits = {"max_trainings": max_trainings, "precision": precision, "stop": stop}
    asked |= {"positive": positive, "class_weight": class_weight, **limits}
    settings = Settings.from_json(asked, regression=regression, default_model="auto", local=True)
    notes = _row_method_notes(settings, asked | {"weight_cap": weight_cap, "base": base})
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
    sources = [*map(collected, data if isinstance(data, list | tuple) else [data])]
    read = partial(
        gather,
        sources,
        collected(validation),
        label=label,
        owner=owner,
        ignore=column_names("ignore", ignore),
        free_text=settings.free_text(free_text),
        header=header,
        encoding=encoding,
        sheet=sheet,
        regression=regression,
        seed=seed,
        image_size=None if image_size is None else parse_size(image_size),
        base=collected(base),
    )
    by_distance = takes_distances(settings.method)
    pool, variants = partial(_pooled, read, settings, cross_fit, resume), settings.model.variants
    settings, pooled = read_for(settings, pool, seed, sample_weight, by_distance)
    rows, merged = tuple(np.bincount(pooled.owners).tolist()), Merged(pooled.names, pooled)
    if by_rows := pooled.by_rows:
        settings = replace(settings, model=model_for_rows(settings))
        distinct = np.ones(len(rows), np.int64)
    else:
        distinct = Rows.joined(pooled.parts).distinct(pooled.owners).clip(max=cap or max(rows))
    prepared = prepare(settings, pooled, weights, place)
    if merge_copies and not by_rows:
        merged = merge(pooled, prepared)
        pooled = merged.pooled
        if merged.groups and validation is None:
            prepared = prepare(settings, pooled, weights, place)
    if resume and (settings.model.name == "auto" or variants):
        # Evidence of a former default goes on with the model, or the inputs, that it is of.
        if variants:
            former = replace(prepared.settings, model=variants[-1])
        else:
            former = Settings.from_json(asked | {"model": None}, regression=regression, local=True)
            former = replace(prepared.settings, model=former.model)
        if resume.game_id == _game_id(former, pooled, weights, seed, cap):
            prepared = replace(prepared, settings=former)
    rule = PAYOUT_RULES[payout_rule or prepared.settings.model.payout_rule]
    if on_tuning and prepared.settings.model.name == "auto":
        on_tuning()
    valued, folds = encoded(pooled, prepared), pooled.folds
    prepared, cohort, players = chosen_game(prepared, valued, pooled.owners, cap, folds)
    settings = prepared.settings

    game_id = _game_id(settings, pooled, weights, seed, cap)
    observe = (lambda so_far: on_estimate(merged.for_all(so_far))) if on_estimate else None
    unit = "steps" if isinstance(settings.method, RowMethod) else "trainings"
    with reporting(progress, on_progress, unit) as report:
        run = local_run(prepared, cohort, players, seed, report, rule, folds)
        if on_plan:
            on_plan(run.forecast())
        played = run.estimate(game_id, resume, observe, on_evidence)
    result = merged.for_all(played)

    payouts = intervals = None
    payees = Payees(rule, merged.names, distinct, merged.groups)
    split = payees.split(budget or 0, result)
    delivery = run.deliver([split.weights[name] for name in pooled.names])
    warnings = [*pooled.notes, *notes, *result.warnings, *delivery.warnings]
    if validation is not None and not by_rows:
        favoured = resembled(sketches_of(probe(valued), pooled.owners), prepared.validation)
        warnings += [] if favoured is None else [resemblance_warning(pooled.names[favoured])]
    weighed = np.array([*split.weights.values()]) / UNITS_PER_VALUE
    warnings += payees.barred_warnings(result, weighed)
    if budget is not None:
        payouts = tuple(split.payouts.values())
        intervals = tuple(payout_intervals(result, budget, list(payouts)))
        if split.refund:
            lacking = "weight" if (result.values * UNITS_PER_VALUE >= 1).any() else "value"
            warnings.append(f"No {lacking} is positive, so nobody is paid.")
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
        folds=folds.count if folds else 0,
        _payees=payees,
        _indexing=Indexing.of(sources[0], pooled.places),
        _budget=budget or 0,
        weights=weighed,
    )


def _row_method_notes(settings: Settings, given: Mapping[str, Any]) -> list[str]:
    """Of the arguments that a method which reads rows has no use for."""
    method = settings.method
    if not isinstance(method, RowMethod):
        return []
    check_row_method(settings)
    if given["base"] is not None and not method.takes_base:
        raise InputError(
            f"The method `{method.name}` takes no base. Value those rows with the others, or "
            "choose another method."
        )
    unused = ", ".join(f"`{name}`" for name in _NOT_FOR_ROW_METHODS if given[name] is not None)
    return [f"The values of `{method.name}` do not depend on {unused}."] if unused else []


def _pooled(
    read: Callable[..., Pooled],
    settings: Settings,
    cross_fit: bool | None,
    resume: Evidence | None,
    wanted: Wanted | None,
) -> Pooled:
    read = partial(read, wanted=wanted)
    if cross_fit is not None:
        pooled = read(cross_fit=flag("cross_fit", cross_fit))
        if cross_fit and not pooled.folds:
            raise InputError(
                "Cross-fitting is for rows as players, with no validation set. Leave out "
                "`cross_fit` (--cross-fit), or the owners and the validation set."
            )
        return pooled
    pooled = read(cross_fit=settings.method.local_only or settings.model.name in _CROSS_FITTED)
    if pooled.folds and resume and resume.players.n < len(pooled.names):
        # A run that held rows out goes on as it began.
        pooled = read()
    if pooled.by_rows and (held := len(pooled.held_out)):
        note = (
            f"{held:,} of {held + len(pooled.owners):,} rows were held out to score on, and have "
            "no value. To value every row, cross-fit (--cross-fit, or `cross_fit=True`)."
        )
        return replace(pooled, notes=(*pooled.notes, note))
    return pooled


def _game_id(
    settings: Settings, pooled: Pooled, start: Start | None, seed: int, cap: int | None
) -> str:
    """A hash of everything that a utility depends on."""
    described = [settings.model.to_json(), settings.metric, pooled.schema.to_json(), seed, cap]
    pretrained = [start and start.sha256, settings.backbone and settings.backbone.to_json()]
    digest = hashlib.sha256(json.dumps([*described, *pretrained, len(pooled.owners)]).encode())
    digest.update(pooled.owners.tobytes())
    digest.update(b"" if settings.positive is None else f"positive {settings.positive}".encode())
    digest.update(f"folds {pooled.folds.count}".encode() if pooled.folds else b"")
    digest.update(settings.scorer.digest.encode() if settings.scorer else b"")
    if own := pooled.own:
        names = own.valued.columns and own.valued.columns.names
        digest.update(repr(names).encode() if names else b"")
        digest.update(b"" if own.valued.weights is None else own.valued.weights.tobytes())
    for rows in (*pooled.parts, pooled.validation, *filter(None, [pooled.base])):
        digest.update(np.ascontiguousarray(rows.values).data)
        digest.update(np.ascontiguousarray(rows.labels).data)
    return digest.hexdigest()
