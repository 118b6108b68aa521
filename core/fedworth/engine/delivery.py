"""The model that a buyer gets: one safetensors file that holds its own encoding."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.engine.projection import Projection
from fedworth.errors import InputError
from fedworth.learning import Arrays, Model, Parameters, chunks, model_from_json, pick_device
from fedworth.tables import Encoding, Rows, conform
from fedworth.tables.sources import Source, as_table

FORMAT = "fedworth-model/1"
METADATA_KEY = "fedworth"
"""The only one, because safetensors writes several in a random order, which changes the hash."""
_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class TrainedModel:
    model: Model
    encoding: Encoding = field(repr=False)
    parameters: Parameters = field(repr=False)
    projection: Projection | None = field(default=None, repr=False)

    def predict(self, rows: Source, *, device: str = "auto") -> NDArray[Any]:
        """A class's name for each raw row or image; in regression, a number in the label's unit.

        A folder's pictures come in the order of their paths. `device` is where a backbone runs.
        """
        encoding, projection, place = self.encoding, self.projection, pick_device(device)
        schema = projection.schema if projection else encoding.schema
        table = as_table(rows, "the rows", image_size=schema.image_size)
        inputs = conform(table, schema, labelled=False)
        outputs = self._outputs(projection.apply(inputs, place) if projection else inputs)
        if not schema.classes:
            return np.asarray(outputs[0] * encoding.label_scale + encoding.label_mean)
        chosen = (outputs[0] > 0).astype(int) if len(outputs) == 1 else outputs.argmax(0)
        return np.asarray(np.array(schema.classes)[chosen])

    def to_bytes(self) -> bytes:
        """A safetensors file, for `load_model` or as the start of another valuation."""
        from safetensors.torch import save

        if not all(isinstance(each, torch.Tensor) for each in self.parameters.values()):
            raise InputError(
                "A scikit-learn estimator has no tensors to save as safetensors. The fitted one "
                'is `parameters["estimator"]`; to keep the whole model, use joblib.dump.'
            )
        described = {
            "format": FORMAT,
            "model": self.model.to_json(),
            "encoding": self.encoding.to_json(),
            "projection": self.projection and self.projection.to_json(),
        }
        # Copied, because safetensors refuses tensors that share memory, as tied weights do.
        tensors = {name: each.contiguous().clone() for name, each in self.parameters.items()}
        return save(tensors, {METADATA_KEY: json.dumps(described)})

    def _outputs(self, inputs: Rows) -> NDArray[np.float64]:
        """`[outputs, rows]`"""
        outputs = []
        for part in chunks(len(inputs), _NUMBERS_AT_ONCE // self.encoding.width):
            some, binning = replace(inputs, values=inputs.values[part]), self.encoding.binning
            features = (
                binning.codes(some) if binning else self.encoding.features(some).astype(float)
            )
            outputs.append(self.model.predict(self.parameters, torch.from_numpy(features)))
        return torch.cat(outputs, dim=1).numpy()


def load_model(source: Path | str | bytes) -> TrainedModel:
    """Open a delivered model, from its path or its bytes."""
    name = "The file" if isinstance(source, bytes) else str(source)
    try:
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    parameters, metadata = unpack(content, name)
    model, encoding, projection = described_in(metadata, name)
    if isinstance(model, dict) and model.get("name") == "module":
        raise InputError(
            f"{name} holds only the state dict of your own torch.nn.Module, and not its code. "
            "Build the module, then call its load_state_dict(safetensors.torch.load_file(path))."
        )
    return TrainedModel(model_from_json(model), encoding, parameters, projection)


def unpack(content: bytes, name: str) -> tuple[Arrays, dict[str, str]]:
    """The tensors and the metadata of any safetensors file."""
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        tensors = load(content)
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a safetensors file, or is damaged. A checkpoint from torch.save is "
            "never read, since it can run code: save it with safetensors.torch.save_file."
        ) from error
    # The library gives metadata only from a path. It is in the JSON after an 8-byte length.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return tensors, header.get("__metadata__") or {}


def described_in(metadata: dict[str, str], name: str) -> tuple[object, Encoding, Projection | None]:
    """A delivered file's model in JSON, its encoding and its projection."""
    try:
        described = json.loads(metadata[METADATA_KEY])
        if (found := described["format"]) == FORMAT:
            projection = described["projection"]
            projection = None if projection is None else Projection.from_json(projection)
            return described["model"], Encoding.from_json(described["encoding"]), projection
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a model that fedworth delivered.") from error
    raise InputError(f"{name} has the format {found!r}, not {FORMAT!r}. Upgrade fedworth.")
