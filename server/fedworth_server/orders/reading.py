"""What a buyer asks for, and what its files turn out to hold. Quotes and orders read alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fedworth.api.valuations import UNCONFIRMED
from fedworth.engine import Settings, check_order, read_start
from fedworth.engine.preparation import metric_notes
from fedworth.errors import InputError
from fedworth.tables import Rows, Schema
from fedworth.valuation.payouts.caution import validation_warnings
from fedworth_server.config.limits import Limits
from fedworth_server.orders.guarantees import emptiness
from fedworth_server.orders.inspection import Findings
from fedworth_server.orders.uploads import Upload
from fedworth_server.orders.worker import inspect_files

NO_VALIDATION = "Choose a validation set: the rows on which the models are scored."


class UnconfirmedError(InputError):
    """The order looks like a mistake, and its buyer has not said that it is none."""

    def __init__(self, doubts: Sequence[str]) -> None:
        super().__init__(f"{' '.join(doubts)} {UNCONFIRMED}")


@dataclass(frozen=True)
class OrderRequest:
    """Nothing in it is checked yet. A quote may do without the budget and the files."""

    pool: str
    budget: int | None
    settings: object
    files: Mapping[str, Upload] = field(default_factory=dict)
    seed: int | None = None
    min_score: float | None = None
    min_gain: float | None = None
    require: Sequence[str] = ()

    @property
    def has_conditions(self) -> bool:
        return bool(self.require) or self.min_score is not None or self.min_gain is not None


@dataclass(frozen=True)
class Files:
    """`settings` have the start in their model. `contents` are by the form's fields."""

    settings: Settings
    contents: dict[str, bytes]
    found: Findings

    @property
    def readers_notes(self) -> list[str]:
        return [*self.found.validation.notes, *(self.found.base.notes if self.found.base else ())]


def read_files(request: OrderRequest, settings: Settings, schema: Schema, limits: Limits) -> Files:
    """Raises InputError if a file does not suit the schema, the settings or the other files."""
    if "validation" not in request.files:
        raise InputError(NO_VALIDATION)
    contents = {part: upload.read() for part, upload in request.files.items()}
    named = {part: (upload.name, contents[part]) for part, upload in request.files.items()}
    start = read_start(contents["start"], named["start"][0]) if "start" in named else None
    tables = [named[part] for part in ("validation", "base") if part in named]
    found, labels = inspect_files(schema, tables, limits)
    # What is left to check depends on the labels alone.
    labelled = Rows(schema, np.empty((len(labels), 0)), labels)
    started = check_order(settings, labelled, start)

    doubts = list(found.doubts)
    warnings = [
        *validation_warnings(labels, schema.classes),
        *metric_notes(settings, schema),
        *found.warnings,
    ]
    if empty := emptiness(request.min_score, settings, labelled):
        # Who writes 0.85 and names no metric seldom means a log loss of at most that.
        is_named = isinstance(request.settings, Mapping) and request.settings.get("metric")
        (warnings if is_named else doubts).append(empty)
    return Files(started, contents, replace(found, doubts=doubts, warnings=warnings))
