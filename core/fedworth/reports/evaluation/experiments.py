"""Testing values on local data: `fedworth.evaluate`."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from fedworth.engine import Progress, TrainedModel, read_start
from fedworth.engine.local.arguments import check_columns, check_switches, column_names
from fedworth.engine.local.inputs import read_for
from fedworth.engine.local.sources import Pooled, gather
from fedworth.engine.local.value import Estimator
from fedworth.engine.run import reporting
from fedworth.errors import InputError
from fedworth.learning import full_precision, pick_device
from fedworth.parameters import callbacks, number, whole
from fedworth.reports.evaluation.choices import curve_metric, settings_by_name, transfer_settings
from fedworth.reports.evaluation.result import Evaluation
from fedworth.reports.evaluation.series import Series
from fedworth.reports.evaluation.trial import Material
from fedworth.tables import Rows
from fedworth.tables.frames import collected
from fedworth.tables.images import parse_size
from fedworth.tables.sources import Source
from fedworth.valuation import Rule
from fedworth.valuation.methods.rows import takes_distances

MethodSpec = str | Mapping[str, Any]
ModelSpec = str | Mapping[str, Any] | torch.nn.Module | Estimator

FEW_TEST_ROWS = 100
MAX_PLAYERS = 5000
"""A removal curve retrains once for each."""


@full_precision()
def evaluate(
    data: Source | Sequence[Source],
    *,
    label: str | None = None,
    owner: str | None = None,
    validation: Source | None = None,
    test: Source | None = None,
    ignore: Sequence[str] = (),
    free_text: Sequence[str] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_size: int | tuple[int, int] | None = None,
    regression: bool = False,
    methods: MethodSpec | Sequence[MethodSpec] = ("delta", "shapley", "loo"),
    model: ModelSpec | None = None,
    start: str | os.PathLike[str] | bytes | TrainedModel | None = None,
    backbone: str | Mapping[str, Any] | None = None,
    metric: str | Callable[..., float] | None = None,
    positive: str | float | None = None,
    class_weight: str | None = None,
    max_trainings: int | None = None,
    precision: float | None = None,
    stop: Rule | str | None = None,
    test_metric: str | None = None,
    flip: float = 0.2,
    transfer: ModelSpec | None = "mlp",
    runs: int = 5,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> Evaluation:
    """Test whether values tell good data from bad, on local data.

    Each run values the players by every method, and retrains as they leave in order of value.
    Arguments that `value` has too mean the same. The limits on effort hold for each valuation.
    `auto` chooses in each run, without the test rows, and the curves retrain what it chose.

    Args:
        test: The rows that score the removal curves. Without it, each run splits the validation
            rows in two: one half to value on, and one to test on.
        methods: Each is a name, or a mapping of `name` and parameters.
        test_metric: The curves' score: `accuracy` by default, and `squared_error` in regression.
        flip: The share of players whose labels are spoilt for the test of detection, which values
            everyone once more. With 0, and in regression, there is no such test.
        transfer: Another model to retrain in the order of the same values, or None.
        runs: Run r, counted from 0, has the seed `seed + r`.

    Raises:
        InputError: A file or an argument is wrong.
        TrainingError: A coalition's model could not be trained.
    """
    check_columns(label=label)
    check_switches(regression=regression, progress=progress)
    callbacks(on_progress=on_progress)
    asked = {"model": model, "backbone": backbone, "metric": metric}
    classes = {"positive": positive, "class_weight": class_weight}
    limits = {"max_trainings": max_trainings, "precision": precision, "stop": stop}
    by_name = settings_by_name(methods, asked | classes | limits, regression)
    # All methods play one game, so a guarantee makes `auto` linear for all.
    own = max(by_name.values(), key=lambda each: each.method.guarantee is not None)
    other = None if transfer is None else transfer_settings(transfer, own, regression)
    runs, seed = whole("runs", runs, most=1000), whole("seed", seed, least=0)
    flip = number("flip", flip, zero=True, below=1)
    weights, place = None if start is None else read_start(start), pick_device(device)
    ignore = column_names("ignore", ignore)
    size = None if image_size is None else parse_size(image_size)

    read = partial(
        gather,
        [*map(collected, data if isinstance(data, list | tuple) else [data])],
        collected(validation),
        test=collected(test),
        label=label,
        owner=owner,
        ignore=ignore,
        free_text=own.free_text(free_text),
        header=header,
        encoding=encoding,
        sheet=sheet,
        regression=regression,
        seed=seed,
        image_size=size,
    )
    pool = cache(lambda wanted: read(wanted=wanted))
    by_distance = any(takes_distances(each.method) for each in by_name.values())
    own, pooled = read_for(own, pool, seed, measures=by_distance)
    if len(pooled.names) < 2:
        raise InputError("There is one player, and so no ranking to test. Give two or more.")
    if len(pooled.names) > MAX_PLAYERS:
        raise InputError(
            f"{len(pooled.names):,} players are more than the {MAX_PLAYERS:,} that can be "
            "evaluated. Group rows by their owner, or evaluate a sample of them."
        )
    notes, its_rows = [*pooled.notes, *_repeat_notes(pooled)], pooled
    if other:
        try:
            other, its_rows = read_for(other, pool, seed)
        except InputError as error:
            if not (pooled.own and pooled.own.valued.columns):
                raise
            # A pipeline may read columns that cannot be encoded.
            notes, other = [*notes, f"There is no test of transfer. {error}"], None
    if other and pooled.schema.sparse and not other.model.sparse:
        unread = f"`{other.model.name}` cannot train on {pooled.schema.sparse_named}"
        notes, other = [*notes, f"There is no test of transfer, since {unread}."], None
    retrained = [own, *([other] if other else [])]
    for settings in (*by_name.values(), *retrained):
        settings.check(pooled.schema)
    score = curve_metric(test_metric, [each.model for each in retrained], regression)

    material, second = Material.of(own, pooled, weights, place), None
    if other:
        if its_rows is pooled and material.suits(other.model):
            second = replace(material, model=other.model)
        else:
            second = Material.of(other, its_rows, None, place)
    if scorer := material.scorer:
        by_name = {
            name: replace(s, scorer=scorer, metric=scorer.name) for name, s in by_name.items()
        }
    if (count := len(material.trial(seed).test.targets)) < FEW_TEST_ROWS:
        notes.append(f"Only {count} rows score the curves, so they are rough. Give more (--test).")

    with reporting(progress, on_progress) as report:
        series = Series(pooled.names, by_name, score, 0 if regression else flip, report)
        result = series.run(material, second, range(seed, seed + runs))
    return replace(result, warnings=tuple(dict.fromkeys([*notes, *result.warnings])))


def _repeat_notes(pooled: Pooled) -> list[str]:
    if not (rows := pooled.test):
        return []
    seen = {key for part in (pooled.validation, *pooled.parts) for key in _keys(part)}
    repeated = sum(key in seen for key in _keys(rows))
    # Only a warning, since rows of a few levels repeat in any sample.
    if 2 * repeated <= len(rows):
        return []
    return [
        f"In the test set, {repeated:,} of {len(rows):,} rows are also valued, or valued on. "
        "Unless that is chance, the curves flatter the values. Give other rows (--test)."
    ]


def _keys(rows: Rows) -> Iterator[int]:
    return (hash(values.tobytes()) for values in rows.values)
