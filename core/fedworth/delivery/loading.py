"""Opening a delivered model: one safetensors file that holds its own encoding."""

import json
from functools import cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fedworth import forest
from fedworth.delivery.families import FAMILIES, Arrays, Family
from fedworth.delivery.model import FORMAT, METADATA_KEY, SPARSE_FORMAT, TrainedModel
from fedworth.errors import InputError
from fedworth.parameters import named, of_type
from fedworth.tables import Encoding

if TYPE_CHECKING:
    from fedworth.engine.projection import Projection
    from fedworth.learning import Model, Parameters


class LoadedModel(TrainedModel):
    """`model` and `parameters` need PyTorch, so they are made when first read."""

    _document: object

    @cached_property
    def model(self) -> "Model":
        from fedworth.learning import model_from_json

        return model_from_json(self._document)

    @cached_property
    def parameters(self) -> "Parameters":
        import torch

        return {name: torch.from_numpy(array) for name, array in self._arrays.items()}


def load_model(source: Path | str | bytes) -> TrainedModel:
    """Open a delivered model. For trees and linear models this does not load PyTorch.

    Args:
        source: The file's path, or its bytes.

    Raises:
        InputError: It cannot be read, is no delivered model, or is damaged.
    """
    of_type("source", source, str | bytes | PathLike, "a model's path or its bytes")
    name = "The file" if isinstance(source, bytes) else str(source)
    try:
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    arrays, metadata = unpack(content, name, "numpy")
    document, encoding, projection = described_in(metadata, name)
    if isinstance(document, dict) and document.get("name") == "module":
        raise InputError(
            f"{name} holds only the state dict of your own torch.nn.Module, and not its code. "
            "Build the module, then call its load_state_dict(safetensors.torch.load_file(path))."
        )
    # Not through the constructor, which would need the two lazy fields.
    loaded = object.__new__(LoadedModel)
    try:
        family = str(named("model", document)[0])
        vars(loaded).update(
            encoding=encoding,
            projection=projection,
            _document=document,
            _name=family,
            _arrays=arrays,
        )
        _check(loaded, FAMILIES.get(family, Family()), arrays)
    except InputError as error:
        raise InputError(f"{name} is damaged, or needs a later fedworth. {error}") from error
    return loaded


def _check(loaded: TrainedModel, family: Family, arrays: Arrays) -> None:
    """Raise `InputError` unless the arrays suit the model and its encoding."""
    encoding, classes = loaded.encoding, len(loaded.classes)
    if family.trees != bool(encoding.binning):
        raise InputError("Its encoding must hold bins for trees, and for no other model.")
    if loaded.projection and loaded.projection.backbone.components != encoding.width:
        raise InputError("Its projection does not give the columns of its encoding.")
    outputs = family.width(classes)
    if family.trees:
        forest.check(arrays, len(encoding.schema.columns), outputs)
    elif family.outputs:
        _check_weights(arrays, {"weight": (outputs, encoding.width), "bias": (outputs,)})
    else:
        from fedworth.learning.networks.models import CPU, NetworkModel

        if isinstance(model := loaded.model, NetworkModel):
            _check_weights(arrays, model.network(encoding.schema.shape, classes, CPU).shapes)
        elif model.families(encoding.schema.shape, classes) != (model,):
            raise InputError(f"`{model.name}` chooses a model, and is never delivered itself.")
    if family.outputs and not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError("It holds numbers that are not finite.")


def _check_weights(arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> None:
    found = {name: array.shape for name, array in arrays.items()}
    if found != shapes or any(array.dtype.kind != "f" for array in arrays.values()):
        needs = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise InputError(f"Its tensors must be just these, of floats: {needs}.")


def unpack(
    content: bytes, name: str, library: Literal["numpy", "torch"]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The tensors of any safetensors file, as that library's, and its metadata."""
    from safetensors import SafetensorError

    try:
        tensors = import_module(f"safetensors.{library}").load(content)
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a safetensors file, or is damaged. A checkpoint from torch.save is "
            "never read, since it can run code: save it with safetensors.torch.save_file."
        ) from error
    # The library gives metadata only from a path. It is in the JSON after an 8-byte length.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return tensors, header.get("__metadata__") or {}


def described_in(
    metadata: dict[str, str], name: str
) -> tuple[object, Encoding, "Projection | None"]:
    """A delivered file's model in JSON, its encoding and its projection."""
    try:
        described = json.loads(metadata[METADATA_KEY])
        if (found := described["format"]) in (FORMAT, SPARSE_FORMAT):
            if (projection := described["projection"]) is not None:
                from fedworth.engine.projection import Projection

                projection = Projection.from_json(projection)
            return described["model"], Encoding.from_json(described["encoding"]), projection
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a model that fedworth delivered.") from error
    raise InputError(f"{name} has the format {found!r}, which is not known here. Upgrade fedworth.")
