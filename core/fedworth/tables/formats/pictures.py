"""Picture files to pixels, as a viewer would show them."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import counted
from fedworth.tables.images import Picture, Pixels, Size, check_shape
from fedworth.tables.limits import MAX_PICTURE_PIXELS

# Some of Pillow's other decoders start programs, such as Ghostscript.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

_GREY_MODES = ("1", "L", "LA")
# By EXIF's orientation. Pillow's own `exif_transpose` writes the EXIF back, and fails on odd tags.
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


def decode(
    pictures: Sequence[Picture], name: str, size: Size | None, most_pixels: int | None
) -> tuple[Pixels, tuple[str, ...]]:
    """The pixels and any notes. Without a `size` to scale to, all must have the same."""
    sizes, colours = zip(*map(_inspect, pictures), strict=True)
    if most_pixels and sum(height * width for height, width in sizes) > most_pixels:
        raise InputError(f"{name} has over {most_pixels:,} pixels in all. Scale its pictures down.")
    wanted = size or sizes[0]
    odd = [(each, found) for each, found in zip(pictures, sizes, strict=True) if found != wanted]
    if odd and size is None:
        picture, (height, width) = odd[0]
        raise InputError(
            f"{picture.place}: the picture has {height}×{width} pixels, and the first has "
            f"{wanted[0]}×{wanted[1]}. Give a size to scale them all to (--image-size)."
        )
    mode, channels = ("RGB", 3) if any(colours) else ("L", 1)
    check_shape(name, len(pictures), channels, *wanted)
    pixels = np.empty((len(pictures), channels, *wanted), np.uint8)
    for row, picture in enumerate(pictures):
        with _opened(picture) as image:
            pixels[row] = np.atleast_3d(np.asarray(_shown(image, mode, wanted))).transpose(2, 0, 1)
    scaled = (
        f"{name}: scaled and cropped {counted(len(odd), 'picture')} to {wanted[0]}×{wanted[1]}."
    )
    return pixels, (scaled,) if odd else ()


def _inspect(picture: Picture) -> tuple[Size, bool]:
    """The upright size, and whether there is colour, without decoding any pixel."""
    with _opened(picture) as image:
        width, height = image.size
        if height * width > MAX_PICTURE_PIXELS:
            raise _too_large(picture)
        if image.mode[0] in "IF":
            raise InputError(
                f"{picture.place}: the picture has more than 8 bits a pixel. Convert it to 8, or "
                "keep its depth as floats in an .npz file."
            )
        # Cameras add a preview or a depth map as a second frame.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise InputError(f"{picture.place}: the file has several frames. Save each by itself.")
        turned = _orientation(image) in _SIDEWAYS
        return (width, height) if turned else (height, width), image.mode not in _GREY_MODES


def _orientation(image: Image.Image) -> object:
    if image.format == "TIFF":  # Pillow has turned it upright already
        return None
    # A PNG's own method would decode it whole, in case its EXIF follows the pixels.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)


def _shown(image: Image.Image, mode: str, size: Size) -> Image.Image:
    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
    image.draft(None, (2 * max(size), 2 * max(size)))
    if (turn := _TURNS.get(_orientation(image))) is not None:
        image = image.transpose(turn)
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    image = image.convert(mode)
    return image if image.size == size[::-1] else ImageOps.fit(image, size[::-1])


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    try:
        with picture.open() as file, Image.open(file, formats=FORMATS) as image:
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(picture) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{picture.place}: the file is not a picture in one of {', '.join(FORMATS)}. "
            "Convert it, or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or incomplete"
        raise InputError(f"{picture.place}: cannot read the picture: {cause}.") from None


def _too_large(picture: Picture) -> InputError:
    return InputError(
        f"{picture.place}: the picture has over {MAX_PICTURE_PIXELS:,} pixels. Scale it down."
    )
