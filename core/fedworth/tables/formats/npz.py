"""Images from named arrays, and whatever an .npz file holds. Nothing is ever unpickled."""

import math
import sys
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import clean, fold, listed, quoted
from fedworth.tables.formats.matrices import Stated, check_arrays, table_from_arrays
from fedworth.tables.images import LABEL_NAMES, Images, Pixels, check_shape
from fedworth.tables.limits import MAX_ARRAYS, MAX_LINES
from fedworth.tables.table import Table, cells_from


def load_npz(archive: ZipFile, name: str, most_bytes: int) -> Table:
    members = {
        member.filename.removesuffix(".npy"): member
        for member in archive.infolist()
        if member.filename.endswith(".npy")
    }
    if len(members) > MAX_ARRAYS:
        raise InputError(f"{name} has {len(members):,} arrays. The limit is {MAX_ARRAYS:,}.")
    stated = {key: _stated(archive, member, name, key) for key, member in members.items()}
    shapes = {key: shape for key, (shape, _) in stated.items()}
    if images := any(len(shape) >= 3 for shape in shapes.values()):
        _axes(shapes[_image_key(shapes, name)], name)
    else:
        check_arrays(stated, name, most_bytes)
    arrays = {}
    for key, member in members.items():
        with archive.open(member) as file:
            arrays[key] = npy.read_array(file, allow_pickle=False)
        _check_characters(arrays[key])
    return images_from(arrays, name) if images else table_from_arrays(arrays, name)


def images_from(arrays: Mapping[str, NDArray[Any]], name: str) -> Images:
    """One array holds the images. Those with an entry for each image become columns."""
    image_key = _image_key({key: array.shape for key, array in arrays.items()}, name)
    pixels = _pixels(arrays[image_key], name)
    rows = len(pixels)
    columns, ignored = {}, []
    for key, array in arrays.items():
        if array.shape in ((rows,), (rows, 1)):
            columns[clean(key)] = cells_from(array.reshape(rows))
        elif fold(key) in LABEL_NAMES and key != image_key:
            raise InputError(
                f"{name}: the array {quoted(key)} has the shape {array.shape}. It must hold one "
                f"label for each of the {rows:,} images, and not one-hot rows."
            )
        elif key != image_key:
            ignored.append(key)
    notes = [f"{name}: ignored {listed(ignored)}, for want of one entry an image."] * bool(ignored)
    lines = np.arange(1, rows + 1)
    return Images(name, tuple(columns), tuple(columns.values()), lines, tuple(notes), pixels=pixels)


def _stated(archive: ZipFile, member: ZipInfo, name: str, key: str) -> Stated:
    """From the array's header alone, so that a large one is refused before it is unpacked."""
    with archive.open(member) as file:
        first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        try:
            shape, _, dtype = read(file)
        except (TokenError, SyntaxError, TypeError) as error:
            raise ValueError("NumPy could not parse the header") from error
    if dtype.hasobject:
        raise InputError(
            f"{name}: the array {quoted(key)} holds Python objects, which are unsafe to read. "
            "Save text with .astype(str), and images of one size with np.stack."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
        raise InputError(f"{name}: the array {quoted(key)} is cut short. Save the file again.")
    if len(shape) == 1 and shape[0] > MAX_LINES:
        raise InputError(f"{name} has {shape[0]:,} rows. The limit is {MAX_LINES:,}.")
    return shape, dtype


def _check_characters(array: NDArray[Any]) -> None:
    """NumPy takes any four bytes for a character, and Python then fails with a SystemError."""
    for field in array.dtype.names or ():
        _check_characters(array[field])
    if array.dtype.kind == "U":
        points = np.frombuffer(array.tobytes(), np.dtype("u4").newbyteorder(array.dtype.byteorder))
        if points.max(initial=0) > sys.maxunicode:
            raise ValueError("a text holds no valid character")


def _image_key(shapes: Mapping[str, tuple[int, ...]], name: str) -> str:
    keys = [key for key, shape in shapes.items() if len(shape) >= 3]
    if len(keys) > 1:
        raise InputError(
            f"{name} has several arrays of images: {listed(keys)}. Save each with its labels in "
            "a file of its own."
        )
    return keys[0]


def _axes(shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """The order that puts the channels second. Grey images may lack that axis, the last one."""
    full = (*shape, 1) if len(shape) == 3 else shape
    if len(full) != 4 or not {full[1], full[3]} & {1, 3}:
        raise InputError(
            f"{name} has images in the shape {shape}. Use [images, height, width], with an axis "
            "of 1 or 3 channels second or last for colour."
        )
    axes = (0, 3, 1, 2) if full[3] in (1, 3) else (0, 1, 2, 3)
    check_shape(name, *(full[axis] for axis in axes))
    return axes


def _pixels(array: NDArray[Any], name: str) -> Pixels:
    axes = _axes(array.shape, name)
    pixels = (array[..., None] if array.ndim == 3 else array).transpose(axes)
    kind = pixels.dtype.kind
    if kind not in "biuf":
        raise InputError(f"{name} has pixels of the type {pixels.dtype}. Use uint8 or floats.")
    if kind == "b":
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if kind != "f" and pixels.min() >= 0 and pixels.max() <= 255:
        return pixels.astype(np.uint8, copy=False)
    with np.errstate(over="ignore"):  # whatever overflows is reported below
        floats = pixels.astype(np.float32, copy=False)
    if not (finite := np.isfinite(floats).all((1, 2, 3))).all():
        raise InputError(
            f"{name}, image {finite.argmin() + 1}: a pixel is NaN or infinite. "
            "Correct it, or remove the image."
        )
    return floats
