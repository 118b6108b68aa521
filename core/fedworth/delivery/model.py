"""A trained model with its encoding, which predicts from raw rows."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from fedworth.delivery.families import FAMILIES, Arrays, Family, probabilities
from fedworth.errors import InputError
from fedworth.files import FileOptions
from fedworth.parameters import of_type
from fedworth.tables import Encoding, conform
from fedworth.tables.frames import collected
from fedworth.tables.sources import Source, as_table
from fedworth.tables.sparse import side_by_side

if TYPE_CHECKING:
    from fedworth.engine.projection import Projection
    from fedworth.learning import Model, Parameters
    from fedworth.learning.own.fitting import Fitted

FORMAT = "fedworth-model/1"
SPARSE_FORMAT = "fedworth-model/2"
"""The same with sparse columns. A reader of the first release then says to upgrade."""
METADATA_KEY = "fedworth"
"""The only one, because safetensors writes several in a random order, which changes the hash."""
_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """What a valuation delivers, and `load_model` opens."""

    model: "Model"
    encoding: Encoding = field(repr=False)
    parameters: "Parameters" = field(repr=False)
    projection: "Projection | None" = field(default=None, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names, in the order of `predict_proba`'s columns. Empty in regression."""
        return self.encoding.schema.classes

    def predict(
        self, rows: Source, *, device: str = "auto", **options: Unpack[FileOptions]
    ) -> NDArray[Any]:
        """A class's name for each raw row or image; in regression, a number in the label's unit.

        Args:
            rows: A path, a DataFrame or a mapping of columns. A folder's pictures come in the
                order of their paths.
            device: Where a backbone runs.
            **options: `header`, `encoding` and `sheet` of a file, as for `fedworth.value`.

        Raises:
            InputError: The rows lack a column, or hold a cell that cannot be read.
        """
        found = np.concatenate([*map(self._decide, self._inputs(rows, device, options))])
        if self.classes:
            return np.asarray(np.array(self.classes)[found])
        return np.asarray(found * self.encoding.label_scale + self.encoding.label_mean)

    def predict_proba(
        self, rows: Source, *, device: str = "auto", **options: Unpack[FileOptions]
    ) -> NDArray[np.float64]:
        """Each class's probability, `[rows, classes]`, in the order of `classes`.

        `ridge` and `private_ridge` fit no probabilities: theirs are least-squares scores, moved to
        be at least 0 and sum to 1. An estimator without `predict_proba` gives its choice a 1.

        Args:
            rows: As for `predict`.
            device: Where a backbone runs.
            **options: `header`, `encoding` and `sheet` of a file, as for `fedworth.value`.

        Raises:
            InputError: The model predicts a number, or the rows cannot be read.
        """
        if not self.classes:
            raise InputError(
                f"This model predicts the number {self.encoding.schema.label!r}, so it has no "
                "probabilities. Use `predict`."
            )
        return np.concatenate([*map(self._probabilities, self._inputs(rows, device, options))])

    def to_bytes(self) -> bytes:
        """A safetensors file, for `load_model` or as the start of another valuation.

        Raises:
            InputError: The model is a scikit-learn estimator.
        """
        from safetensors.torch import save

        if self._fitted:
            raise InputError(
                "A scikit-learn estimator has no tensors to save as safetensors. The fitted one "
                'is `parameters["estimator"]`; to keep the whole model, use joblib.dump.'
            )
        described = {
            "format": SPARSE_FORMAT if self.encoding.schema.sparse else FORMAT,
            "model": self.model.to_json(),
            "encoding": self.encoding.to_json(),
            "projection": self.projection and self.projection.to_json(),
        }
        # Copied, because safetensors refuses tensors that share memory, as tied weights do.
        tensors = {name: each.contiguous().clone() for name, each in self.parameters.items()}
        return save(tensors, {METADATA_KEY: json.dumps(described)})

    def to_onnx(self) -> bytes:
        """An ONNX graph that holds the encoding, and runs without fedworth.

        It has an input `[rows, 1]` for each column, by its name: a string for text, and else a
        double, with a date as days since 1970 and a missing cell as NaN. Its outputs are `label`
        and `probabilities`, or `prediction`. One that a column is named as gets a trailing `_`.

        Raises:
            InputError: The model is of another family or takes images, or `onnx` is not installed.
        """
        if self._name not in FAMILIES:
            raise InputError(
                f"The model `{self._name}` cannot be exported to ONNX. These can: "
                f"{', '.join(FAMILIES)}."
            )
        if self.projection or self.encoding.schema.image:
            raise InputError("Only a model of a table's columns exports to ONNX, not of images.")
        if (schema := self.encoding.schema).sparse:
            raise InputError(
                f"A model of {schema.sparse_named} cannot be exported to ONNX. Predict with "
                "fedworth.load_model, or train without that column."
            )
        if not find_spec("onnx"):
            raise InputError("Export needs the package onnx. Install the extra `fedworth[onnx]`.")
        from fedworth.delivery.onnx_export import export

        return export(FAMILIES[self._name], self._arrays, self.encoding)

    @cached_property
    def _name(self) -> str:
        return self.model.name

    @cached_property
    def _arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.parameters.items()}

    @property
    def _family(self) -> Family:
        return FAMILIES.get(self._name, Family())

    @property
    def _fitted(self) -> "Fitted | None":
        return self.parameters["fitted"] if self._name == "estimator" else None

    def _inputs(self, rows: Source, device: str, options: FileOptions) -> Iterator[Any]:
        """The encoded rows, a part at a time: their bins for trees, and else their features.

        They are in a sparse matrix where any features are sparse. An estimator that was fitted on
        a frame gets one.
        """
        encoding, projection = self.encoding, self.projection
        schema = projection.schema if projection else encoding.schema
        of_type("device", device, str, "a device's name")
        rows = collected(rows)
        table = as_table(rows, "the rows", schema.image_size, **options)
        if self._fitted and (columns := self.parameters["columns"]):
            yield self.model.variants[0].given(columns.frame([(rows, table)]))
            return
        inputs = conform(table, schema, labelled=False)
        if projection or device not in ("auto", "cpu"):
            from fedworth.learning import pick_device

            place = pick_device(device)
            inputs = projection.apply(inputs, place) if projection else inputs
        step = max(1, _NUMBERS_AT_ONCE // max(encoding.schema.dense_width, 1))
        for first in range(0, len(inputs), step):
            some = inputs.take(slice(first, first + step))
            if encoding.binning:
                yield encoding.binning.codes(some)
            else:
                dense = encoding.features(some).astype(float)
                dense = dense.reshape(len(dense), -1) if self._fitted else dense
                yield dense if some.sparse is None else side_by_side(dense, some.sparse)

    def _outputs(self, inputs: NDArray[Any]) -> NDArray[np.float64]:
        """`[rows, outputs]`"""
        if outputs := self._family.outputs:
            return outputs(self._arrays, inputs).T
        import torch

        return self.model.predict(self.parameters, torch.from_numpy(inputs)).numpy().T

    def _decide(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """Each row's class by its number, or its standardised prediction."""
        if self._fitted:
            # Its own choice need not be its likeliest class, as with a tuned threshold.
            return _answered(self._fitted.choices, inputs)
        outputs = self._outputs(inputs)
        if not self.classes:
            return outputs[:, 0]
        return (outputs[:, 0] > 0).astype(int) if outputs.shape[1] == 1 else outputs.argmax(1)

    def _probabilities(self, inputs: NDArray[Any]) -> NDArray[np.float64]:
        if self._fitted:
            return _answered(self._fitted.probabilities, inputs)
        return probabilities(self._family, self._outputs(inputs))


def _answered(ask: Callable[[Any], NDArray[Any]], inputs: Any) -> NDArray[Any]:
    """A user's estimator is the first to read the cells of a frame."""
    try:
        return ask(inputs)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The estimator cannot predict from these rows: {error}") from error
