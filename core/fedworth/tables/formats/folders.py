"""A folder per class, on disk or zipped: which files are pictures, and of which class."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import counted, listed
from fedworth.tables.images import LABEL, Images, Picture, Pixels, Size
from fedworth.tables.limits import MAX_ARCHIVE_PIXELS, MAX_BYTES, MAX_IMAGES
from fedworth.tables.table import Written

_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgp]m)$", re.IGNORECASE)
_SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")


def load_folder(folder: Path, name: str, size: Size | None) -> Images:
    return _load(_walk(folder, name), lambda file: (folder / file).open("rb"), name, size, None)


def load_zipped_folder(archive: zipfile.ZipFile, name: str, size: Size | None) -> Images:
    # Windows' own archiver has written backslashes.
    members = {
        path: member
        for member in archive.infolist()
        if _visible(path := member.filename.replace("\\", "/")) and not path.endswith("/")
    }
    pictures = list(filter(_is_picture, members))
    # Zipping a folder usually keeps the folder itself as the one top level.
    if len({p.split("/")[0] for p in pictures}) == 1 and all(p.count("/") > 1 for p in pictures):
        members = {path.partition("/")[2] or path: member for path, member in members.items()}
    return _load(members, lambda file: archive.open(members[file]), name, size, MAX_ARCHIVE_PIXELS)


def load_picture(content: bytes, name: str, size: Size | None) -> Images:
    """One picture with no label, to predict on."""
    pixels, notes = _decode([Picture(name, partial(io.BytesIO, content))], name, size, None)
    return Images(name, (), (), np.arange(1, 2), notes, pixels=pixels, files=(name,))


def zip_folder(folder: Path) -> bytes:
    """The folder's pictures and nothing else, as one file that is the same each time."""
    files, _ = _pictures(_walk(folder, str(folder)), str(folder))
    packed = io.BytesIO()
    try:
        if sum((folder / file).stat().st_size for file in files) > MAX_BYTES:
            raise InputError(
                f"The pictures in {folder} are over the limit of {MAX_BYTES / 2**20:g} MiB for an "
                "upload. Use fewer or smaller ones."
            )
        with zipfile.ZipFile(packed, "w") as archive:
            for file in files:
                member = zipfile.ZipInfo(os.fsencode(file).decode(errors="backslashreplace"))
                archive.writestr(member, (folder / file).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return packed.getvalue()


def _load(
    paths: Iterable[str],
    fetch: Callable[[str], IO[bytes]],
    name: str,
    size: Size | None,
    most_pixels: int | None,
) -> Images:
    files, skipped = _pictures(paths, name)
    pictures = [Picture(f"{name}, {file}", partial(fetch, file)) for file in files]
    pixels, notes = _decode(pictures, name, size, most_pixels)
    if skipped:
        notes += (f"{name}: skipped {counted(len(skipped), 'other file')}: {listed(skipped, 5)}.",)
    classes = {LABEL: Written.of(file.split("/")[0] for file in files)} if "/" in files[0] else {}
    lines = np.arange(1, len(files) + 1)
    return Images(
        name, tuple(classes), tuple(classes.values()), lines, notes, pixels=pixels, files=files
    )


def _decode(
    pictures: list[Picture], name: str, size: Size | None, most_pixels: int | None
) -> tuple[Pixels, tuple[str, ...]]:
    # Tables and arrays need no Pillow, so the engine runs on a machine without it.
    from fedworth.tables.formats.pictures import decode

    return decode(pictures, name, size, most_pixels)


def _walk(folder: Path, name: str, inside: str = "") -> Iterator[str]:
    """Paths within the folder, one level deeper than a class's, so that nesting is noticed."""
    try:
        with os.scandir(folder / inside) as entries:
            for entry in filter(lambda entry: _visible(entry.name), entries):
                if not entry.is_dir():
                    yield inside + entry.name
                elif inside.count("/") < 2:
                    yield from _walk(folder, name, f"{inside}{entry.name}/")
    except OSError as error:
        raise InputError(f"Cannot read {Path(name, inside)}: {error.strerror}.") from None


def _pictures(paths: Iterable[str], name: str) -> tuple[tuple[str, ...], list[str]]:
    """The pictures, which must all be in classes' folders or all outside, and the other files."""
    files: list[str] = []
    others: list[str] = []
    for path in paths:
        (files if _is_picture(path) else others).append(path)
        if len(files) + len(others) > MAX_IMAGES:
            raise InputError(f"{name} has too many files. The limit is {MAX_IMAGES:,}.")
    files.sort()
    if not files:
        raise InputError(
            f"{name} holds no pictures in a folder per class, such as cat/1.png. "
            "If it holds tables, give those files themselves."
        )
    shallowest, deepest = (pick(files, key=lambda file: file.count("/")) for pick in (min, max))
    if deepest.count("/") > 1:
        raise InputError(
            f"{name}, {deepest}: the picture is below a class's folder. Give the folder that "
            "directly holds one folder per class."
        )
    if shallowest.count("/") < deepest.count("/"):
        raise InputError(f"{name}, {shallowest}: the picture has no class. Move it into a folder.")
    return tuple(files), sorted(others)


def _is_picture(path: str) -> bool:
    return bool(_SUFFIX.search(path))


def _visible(path: str) -> bool:
    return not any(p.startswith(".") or p in _SYSTEM_FILES for p in PurePosixPath(path).parts)
