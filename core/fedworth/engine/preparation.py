"""What is fixed before any training: the way from rows to a model's inputs, and its start."""

from dataclasses import dataclass, replace
from typing import Self

import torch

from fedworth.engine.delivery import TrainedModel
from fedworth.engine.players import encode
from fedworth.engine.projection import Projection, check_fittable
from fedworth.engine.settings import Settings
from fedworth.engine.start import Start
from fedworth.learning import Data
from fedworth.tables import Encoding, Rows


def check_order(settings: Settings, validation: Rows, start: Start | None) -> Settings:
    """The settings with the start in their model. Quick, so that it can precede a payment.

    Raises:
        InputError: The settings, the validation set and the start do not suit each other, or
            this machine cannot get the backbone.
    """
    settings.check(validation.schema)
    if start:
        settings = replace(settings, model=start.model_for(settings, validation.schema))
    if settings.backbone:
        if not (start and start.projection):
            check_fittable(settings.backbone, validation)
        settings.backbone.network(torch.device("cpu"))
    return settings


@dataclass(frozen=True)
class Preparation:
    settings: Settings
    """With the start, or for `private_ridge` the schema, in their model."""
    projection: Projection | None
    encoding: Encoding
    """Of the projection's components, where there is one."""
    validation: Data

    @classmethod
    def fit(
        cls, settings: Settings, validation: Rows, start: Start | None, device: torch.device
    ) -> Self:
        settings, projection = check_order(settings, validation, start), None
        if backbone := settings.backbone:
            features = backbone.features(validation.values, device)
            if start and start.projection:
                # A delivered model's weights mean nothing on other axes than its own.
                projection = replace(start.projection, schema=validation.schema)
            else:
                projection = Projection.fit(backbone, validation, features)
            validation = projection.reduce(validation, features)
        model = settings.model.for_schema(validation.schema)
        settings = replace(settings, model=model)
        if model.private:
            # A release serves every buyer, so its encoding cannot depend on a validation set.
            encoding = Encoding.from_bounds(validation.schema)
        else:
            encoding = Encoding.fit(validation.schema, validation, standardise=model.standardise)
        return cls(settings, projection, encoding, encode(encoding, validation, device))

    def encode(self, rows: Rows) -> Data:
        device = self.validation.features.device
        inputs = self.projection.apply(rows, device) if self.projection else rows
        return encode(self.encoding, inputs, device)

    def for_raw_rows(self, model: TrainedModel | None) -> TrainedModel | None:
        """A run sees only the components, so the model that it delivers lacks the way to them."""
        return model and replace(model, projection=self.projection)
