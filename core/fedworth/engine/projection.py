"""Images as a table: the principal components of a backbone's features."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.learning.networks.backbone import Backbone
from fedworth.learning.networks.resnet import FEATURES
from fedworth.tables import Column, Rows, Schema


def projected(schema: Schema, backbone: Backbone) -> Schema:
    """The schema of what a model sees through the backbone."""
    if not schema.image:
        raise InputError("A backbone needs images, and this data is a table.")
    columns = (Column(f"component {n + 1}", "number") for n in range(backbone.components))
    return Schema(tuple(columns), schema.label, schema.classes)


def check_fittable(backbone: Backbone, validation: Rows) -> None:
    if len(validation) <= backbone.components:
        raise InputError(
            f"The backbone's {backbone.components} components are fitted on the validation set, "
            f"which has only {len(validation)} images. Give more images, or fewer `components`."
        )


@dataclass(frozen=True, eq=False)
class Projection:
    backbone: Backbone
    schema: Schema
    """Of the images."""
    axes: NDArray[np.float64] = field(repr=False)
    """`[components, features]`. An axis along which the validation set does not vary is zero."""
    mean: NDArray[np.float64] = field(repr=False)

    @classmethod
    def fit(cls, backbone: Backbone, validation: Rows, features: NDArray[np.float32]) -> Self:
        mean = features.mean(0, dtype=np.float64)
        centred = features - mean
        variances, vectors = np.linalg.eigh(centred.T @ centred / len(features))
        variances, axes = variances[::-1], vectors.T[::-1]
        # An axis has two directions, and the solver's choice between them can differ by machine.
        signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(1)[:, None], 1))
        # Standardising would blow up a component that is only rounding.
        real = variances[:, None] > 1e-10 * (mean @ mean + variances[0])
        return cls(backbone, validation.schema, (axes * signs * real)[: backbone.components], mean)

    def apply(self, images: Rows, device: torch.device) -> Rows:
        return self.reduce(images, self.backbone.features(images.values, device))

    def reduce(self, images: Rows, features: NDArray[np.float32]) -> Rows:
        """Like `apply`, where the backbone's features of these images are at hand."""
        values = (features - self.mean) @ self.axes.T
        return Rows(projected(self.schema, self.backbone), values, images.labels)

    def to_json(self) -> dict[str, Any]:
        return {
            "backbone": self.backbone.to_json(),
            "schema": self.schema.to_json(),
            "axes": self.axes.tolist(),
            "mean": self.mean.tolist(),
        }

    @classmethod
    def from_json(cls, document: object) -> Self:
        from fedworth.tables.documents import ProjectionDocument

        given = ProjectionDocument.checked(document, "The projection")
        backbone, axes, mean = Backbone.from_json(given.backbone), given.axes, given.mean
        if len(axes) != backbone.components or any(len(v) != FEATURES for v in (*axes, mean)):
            raise InputError(
                f"The projection needs a mean and {backbone.components} axes of {FEATURES} numbers."
            )
        return cls(backbone, Schema.from_json(given.schema_), np.array(axes), np.array(mean))
