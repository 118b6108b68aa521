"""Pretrained weights, from which every coalition starts."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from fedworth.delivery.loading import described_in, unpack
from fedworth.delivery.model import METADATA_KEY, TrainedModel
from fedworth.engine.projection import Projection
from fedworth.engine.settings import Settings
from fedworth.errors import InputError
from fedworth.learning import Arrays, Model, start_from
from fedworth.learning.networks.backbone import Backbone
from fedworth.tables import MAX_BYTES, Encoding, Schema


@dataclass(frozen=True, eq=False)
class Start:
    name: str
    sha256: str
    parameters: Arrays = field(repr=False)
    encoding: Encoding | None = None
    """Only a model that fedworth delivered says what it was trained on."""
    projection: Projection | None = None

    def model_for(self, settings: Settings, schema: Schema) -> Model:
        """The settings' model, starting from these weights, for data of this schema."""
        inputs = settings.inputs(schema)
        if self.encoding:
            self._check_meaning(self.encoding.schema, inputs, settings.backbone)
        try:
            return start_from(settings.model, self.parameters, inputs.shape, len(inputs.classes))
        except InputError as error:
            raise InputError(f"{self.name} cannot be the start. {error}") from error

    def _check_meaning(self, trained_on: Schema, inputs: Schema, asked: Backbone | None) -> None:
        """Weights of the right shapes can still be for other columns, classes or features."""
        backbone = self.projection.backbone if self.projection else None
        if backbone != asked:
            had = f"the backbone {backbone.to_json()}" if backbone else "no backbone"
            raise InputError(f"{self.name} was trained with {had}. Ask for the same.")
        if trained_on.classes != inputs.classes:
            raise InputError(f"{self.name} was trained on other classes than this data's.")
        if _inputs(trained_on) != _inputs(inputs):
            raise InputError(
                f"{self.name} was trained on other columns or levels, or in another order."
            )


def _inputs(schema: Schema) -> list[tuple[object, ...]]:
    """What each input means. A column's bounds are no part of that."""
    return [(column.name, column.kind, column.levels) for column in schema.columns]


def read_start(source: str | os.PathLike[str] | bytes | TrainedModel, name: str = "") -> Start:
    """From a safetensors file's path or content. `name` is what messages call it."""
    if isinstance(source, TrainedModel):
        source = source.to_bytes()
    if isinstance(source, bytes):
        name, content = name or "The file of weights", source
    elif isinstance(source, str | os.PathLike):
        name = name or str(source)
        try:
            with Path(source).open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    else:
        raise InputError("`start` is a safetensors file's path or bytes, or a `TrainedModel`.")
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES / 2**20:g} MiB for a start.")
    parameters, metadata = unpack(content, name, "torch")
    sha256 = hashlib.sha256(content).hexdigest()
    if METADATA_KEY not in metadata:
        return Start(name, sha256, parameters)
    _, encoding, projection = described_in(metadata, name)
    return Start(name, sha256, parameters, encoding, projection)
