"""What is fixed before any training: the way from rows to a model's inputs, and its start."""

from dataclasses import dataclass, replace
from typing import Self

import torch

from fedworth.engine.players import encode
from fedworth.engine.projection import Projection, check_fittable
from fedworth.engine.settings import LINEAR_MODELS, Settings
from fedworth.engine.start import Start
from fedworth.errors import InputError
from fedworth.learning import METRICS, Data, Model, Site
from fedworth.tables import Encoding, Rows, Schema
from fedworth.tables.binning import Binning
from fedworth.tables.overlap import overlap_warnings

_OF_ONE_CLASS = ("f1", "recall", "average_precision")
_NEED_VARIETY = ("auc", "average_precision", "r2")
_MOST_SPREADS = 1e12


def check_order(settings: Settings, validation: Rows, start: Start | None) -> Settings:
    """The settings with the start in their model. Quick, so that it can precede a payment.

    Raises:
        InputError: The settings, the validation set and the start do not suit each other, or
            this machine cannot get the backbone.
    """
    settings.check(validation.schema)
    if settings.metric in _NEED_VARIETY:
        schema, labels = validation.schema, torch.tensor(validation.labels)
        data = Data(labels[:, None], labels, len(schema.classes))
        check_defined(settings.metric, _as_asked(data, settings, schema))
    _check_label_scale(validation)
    if start:
        settings = replace(settings, model=start.model_for(settings, validation.schema))
    if settings.backbone:
        if not (start and start.projection):
            check_fittable(settings.backbone, validation)
        settings.backbone.network(torch.device("cpu"))
    return settings


def metric_notes(settings: Settings, schema: Schema) -> list[str]:
    """Which class is scored, if the order leaves that to a default."""
    classes, is_open = schema.classes, settings.positive is None and not settings.by_class
    if settings.metric not in _OF_ONE_CLASS or len(classes) != 2 or not is_open:
        return []
    return [
        f"The metric `{settings.metric}` scores the class {classes[1]!r}. To score "
        f"{classes[0]!r}, name it as the positive class."
    ]


@dataclass(frozen=True)
class Preparation:
    settings: Settings
    """With the start, or for `private_ridge` the schema, in their model."""
    projection: Projection | None
    encoding: Encoding
    """Of the projection's components, where there is one."""
    validation: Data
    base: Data | None = None
    """The buyer's own training rows."""
    notes: tuple[str, ...] = ()
    fits: int = 1
    """How many models give one utility. With more than one, the game is cross-fitted."""

    @classmethod
    def fit(
        cls,
        settings: Settings,
        validation: Rows,
        start: Start | None,
        device: torch.device,
        base: Rows | None = None,
    ) -> Self:
        settings, projection = check_order(settings, validation, start), None
        notes = (*metric_notes(settings, validation.schema), *overlap_warnings(validation, base))
        if backbone := settings.backbone:
            features = backbone.features(validation.values, device)
            if start and start.projection:
                # A delivered model's weights mean nothing on other axes than its own.
                projection = replace(start.projection, schema=validation.schema)
            else:
                projection = Projection.fit(backbone, validation, features)
            validation = projection.reduce(validation, features)
            base = base and projection.apply(base, device)
        schema = validation.schema
        model = settings.model.for_schema(schema)
        settings = replace(settings, model=model.among(LINEAR_MODELS) if schema.image else model)
        if model.private:
            # A release serves every buyer, so its encoding cannot depend on a validation set.
            encoding = Encoding.from_bounds(schema)
        else:
            encoding = Encoding.fit(schema, validation, standardise=model.standardise)
        if bins := settings.model.bins:
            own = Rows.joined([validation, base]) if base else validation
            encoding = replace(encoding, binning=Binning.fit(own, bins))
        scored, trained_on = (
            encode(encoding, validation, device),
            base and encode(encoding, base, device),
        )
        return cls(
            settings,
            projection,
            encoding,
            _as_asked(scored, settings, schema),
            trained_on or None,
            notes,
        )

    def with_inputs(
        self, encoding: Encoding, projection: Projection | None, validation: Rows, base: Rows | None
    ) -> Self:
        """The same, with an encoding and a projection that were fitted earlier."""
        earlier = replace(self, projection=projection, encoding=encoding)
        scored = _as_asked(earlier.encode(validation), self.settings, encoding.schema)
        return replace(earlier, validation=scored, base=earlier.encode(base) if base else None)

    @property
    def loss(self) -> str:
        """The metric that values by loss are in."""
        return self.settings.model.metrics[0] if self.validation.classes else "squared_error"

    def with_model(self, model: Model) -> Self:
        return replace(self, settings=replace(self.settings, model=model))

    def base_site(self) -> tuple[Site, int] | None:
        """What a `Cohort` takes as its base."""
        if self.base is None:
            return None
        one_player = torch.zeros_like(self.base.targets, dtype=torch.int64)
        return self.settings.model.base_site(self.base, one_player), len(one_player)

    def encode(self, rows: Rows, dtype: torch.dtype = torch.float64) -> Data:
        device = self.validation.features.device
        inputs = self.projection.apply(rows, device) if self.projection else rows
        return encode(self.encoding, inputs, device, dtype)


def check_defined(metric: str, data: Data, rows: str = "validation rows") -> None:
    """Raise `InputError` if no model has a score on these rows."""
    if metric not in _NEED_VARIETY:
        return
    untrained = data.targets.new_zeros(1, max(data.classes, 1), len(data.targets)).double()
    if METRICS[metric](untrained, data).isfinite():
        return
    counted = data.targets if (weights := data.weights()) is None else data.targets[weights > 0]
    lack = "have one class" if data.classes else "have one label"
    lack = lack if counted.min() == counted.max() else "lack the positive class"
    raise InputError(
        f"The {rows} {lack}, so the metric `{metric}` is undefined on this validation set. Give "
        f"one with more {'classes' if data.classes else 'labels'}, or choose another metric."
    )


def _check_label_scale(validation: Rows) -> None:
    """Errors are counted in deviations of these labels, and past this their squares overflow."""
    labels, bounds = validation.labels, validation.schema.label_bounds
    if not bounds or not (spread := float(labels.max() - labels.min())):
        return
    if max(abs(end - labels[0]) for end in bounds) > _MOST_SPREADS * spread:
        raise InputError(
            f"The validation set's labels differ by only {spread:.3g}, and the pool's run from "
            f"{bounds[0]:g} to {bounds[1]:g}. No model can be scored on that. Check their unit."
        )


def _as_asked(validation: Data, settings: Settings, schema: Schema) -> Data:
    balanced = settings.model.class_weight is not None
    positive = settings.positive_in(schema)
    return replace(validation, positive=positive, balanced=balanced, by_choice=settings.by_choice)
