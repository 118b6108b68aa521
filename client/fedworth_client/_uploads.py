"""A buyer's data as files to send. Equal data gives equal bytes, so an order can be repeated."""

import io
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from fedworth.errors import InputError
from fedworth.files import FileOptions

Source: TypeAlias = Any
"""A file's or a folder's path, a frame of any library, or a mapping of columns or of arrays."""


def order_files(
    validation: Source,
    base: Source | None,
    start: str | os.PathLike[str] | None,
    options: FileOptions,
    schema: Callable[[], object],
) -> tuple[dict[str, tuple[str, bytes]], dict[str, list[str]]]:
    """Names and contents, by their fields in an order's form. `schema` fetches the pool's.

    Also the reader's notes on the files that were read here, which the server cannot give.
    """
    if unknown := options.keys() - FileOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

    notes = {}

    def file(part: str, source: Source, what: str) -> tuple[str, bytes]:
        is_file = isinstance(source, str | os.PathLike) and not Path(source).is_dir()
        if is_file and any(value is not None for value in options.values()):
            from fedworth.tables import Schema
            from fedworth.tables.uploading import as_parquet

            if not (pools := Schema.from_json(schema())).image:
                content, notes[part] = as_parquet(Path(source), pools, **options)
                return Path(source).name, content
        return rows_file(source, what)

    files = {"validation": file("validation", validation, "the validation set")}
    if base is not None:
        files["base"] = file("base", base, "the base")
    if start is not None:
        files["start"] = read_file(Path(start))
    return files, notes


def rows_file(source: Source, what: str) -> tuple[str, bytes]:
    """`what` names rows that come from no file."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return _zipped(path) if path.is_dir() else read_file(path)
    # Going by a DataFrame's attributes spares the import of pandas.
    if all(hasattr(source, name) for name in ("to_csv", "items", "columns")):
        return what, source.to_csv(index=False, lineterminator="\r\n").encode(errors="replace")
    if isinstance(source, Mapping):
        return what, _npz(source)
    from fedworth.tables.frames import as_frame

    if (frame := as_frame(source)) is not None:
        frame.write_parquet(file := io.BytesIO())
        return what, file.getvalue()
    raise InputError(
        f"{what.capitalize()} is a path, a DataFrame, or a mapping of arrays such as "
        f'{{"x": rows, "y": labels}}, not {type(source).__name__}.'
    )


def read_file(path: Path) -> tuple[str, bytes]:
    try:
        return path.name, path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _zipped(folder: Path) -> tuple[str, bytes]:
    # Only folders and arrays need NumPy.
    from fedworth.tables import zip_folder

    return folder.absolute().name, zip_folder(folder)


def _npz(columns: Mapping[Any, Any]) -> bytes:
    import numpy as np

    file = io.BytesIO()
    # As keywords of np.savez, columns named `file` or `allow_pickle` would be lost.
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in columns.items():
            try:
                array = np.asarray(values)
            except ValueError as error:
                raise InputError(
                    f"The rows of {name!r} differ in length. Make them alike."
                ) from error
            if array.dtype.hasobject:
                array = np.vectorize(lambda each: "" if each is None else str(each), [str])(array)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return file.getvalue()
