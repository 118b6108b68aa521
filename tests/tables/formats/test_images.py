import io
import os
import shutil
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from fedworth.errors import InputError
from fedworth.tables import (
    Encoding,
    ImageFormat,
    Rows,
    Schema,
    conform,
    infer_schema,
    read_table,
    reading,
    table_from,
    zip_folder,
)
from fedworth.tables.formats import folders
from tests.support.images import write_folder

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]
LABELS = np.array(["cat", "cat", "cat", "dog", "dog", "dog"])
IN_COLOUR = Schema((), "y", ("cat", "dog"), image=ImageFormat(3, 5, 7))
IN_GREY = Schema((), "y", ("cat", "dog"), image=ImageFormat(1, 5, 7))


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def rows_of(source, schema=IN_COLOUR):
    return conform(read_table(source, name="a", image_size=schema.image_size), schema)


def unscaled(rows):
    return Encoding.fit(rows.schema, rows, standardise=False).features(rows)


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "pets", {"x": COLOUR, "y": LABELS})


SAME = {
    "channels last": {"x": COLOUR, "y": LABELS},
    "channels first": {"x": COLOUR.transpose(0, 3, 1, 2), "y": LABELS},
    "floats": {"x": COLOUR / 255, "y": LABELS},
    "wide integers": {"x": COLOUR.astype(">i8"), "y": LABELS},
    "Fortran's order": {"x": np.asfortranarray(COLOUR), "y": LABELS},
    "other names": {"images": COLOUR, "labels": LABELS.astype("S")[:, None], "names": ["a", "b"]},
}


@pytest.mark.parametrize("layout", SAME)
def test_arrays_give_the_same_rows_however_they_are_laid_out(layout):
    for table in (read_table(npz(**SAME[layout])), table_from(SAME[layout], name="a")):
        rows = conform(table, IN_COLOUR)
        assert_allclose(unscaled(rows), COLOUR.transpose(0, 3, 1, 2) / 255, rtol=1e-6)
        assert rows.labels.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("suffix", [".png", ".BMP", ".tif", ".ppm"])
def test_a_folder_and_its_zips_give_the_pixels_that_were_saved(tmp_path, suffix):
    folder = write_folder(tmp_path / "pets", {"x": COLOUR, "y": LABELS}, suffix)
    (folder / "cat" / "._0000.png").write_text("a resource fork")
    (folder / "README.txt").write_text("private")
    by_hand = shutil.make_archive(tmp_path / "pets", "zip", tmp_path, "pets")
    for source in (folder, zip_folder(folder), by_hand):
        rows = rows_of(source)
        assert_array_equal(rows.values, COLOUR.transpose(0, 3, 1, 2))
        assert rows.labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert "skipped 1 other file: 'README.txt'" in read_table(folder).notes[0]
    assert b"private" not in zip_folder(folder)


def test_a_folder_is_zipped_the_same_whenever_its_files_were_written(folder):
    first = zip_folder(folder)
    os.utime(folder / "cat" / "0000.png", (10**9, 10**9))
    assert zip_folder(folder) == first


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_a_photo_taken_sideways_is_turned_upright(tmp_path, suffix):
    upright = np.zeros((16, 32), np.uint8)
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path := tmp_path / f"a{suffix}", exif=exif)
    assert_array_equal(read_table(path).pixels[0, 0] > 127, upright > 127)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_read_as_pillow_shows_it(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = picture(GREY[0], exif=exif)
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert_array_equal(read_table(content).pixels[0, 0], shown)


def test_what_is_transparent_is_white(tmp_path):
    drawing = np.zeros((2, 2, 4), np.uint8)
    drawing[0, 0, 3] = 255
    Image.fromarray(drawing).save(tmp_path / "a.png")
    assert read_table(tmp_path / "a.png").pixels[0, 0].tolist() == [[0, 255], [255, 255]]


def test_pictures_of_other_sizes_are_cropped_around_their_centre_only_when_asked(folder):
    wide = np.zeros((10, 42, 3), np.uint8)
    wide[:, 7:35] = 200
    Image.fromarray(wide).save(folder / "dog" / "wide.png")
    with pytest.raises(InputError, match=r"dog/wide\.png: .* 10×42 .* 5×7.*--image-size"):
        read_table(folder)
    table = read_table(folder, image_size=(5, 7))
    assert (table.pixels[-1] == 200).all()
    assert "scaled and cropped 1 picture to 5×7" in table.notes[0]


def test_grey_fits_a_colour_schema_and_colour_fits_a_grey_one_only_if_it_is_grey():
    tripled = np.stack([GREY] * 3, axis=3)
    for schema in (IN_GREY, IN_COLOUR):
        one, three = (rows_of(npz(x=x, y=LABELS), schema) for x in (GREY, tripled))
        assert_array_equal(one.values, three.values)
    with pytest.raises(InputError, match="colour images, and they must be grey"):
        rows_of(npz(x=COLOUR, y=LABELS), IN_GREY)


def test_floats_keep_to_the_scale_of_their_schema():
    bright, dim, whole = (
        table_from({"x": x, "y": LABELS}, name="a") for x in (GREY * 1.0, GREY / 255, GREY)
    )
    schema = infer_schema(whole, label="y", others=[bright])
    both = Rows.joined([conform(bright, schema), conform(whole, schema)])
    assert_allclose(unscaled(both)[:, 0], np.concatenate([GREY, GREY]) / 255, rtol=1e-6)
    with pytest.raises(InputError, match="from 0 to 255"):
        conform(dim, schema)
    with pytest.raises(InputError, match=r"from 0 to 1\."):
        conform(bright, IN_GREY)


def test_each_channel_is_standardised_by_the_validation_set_and_clipped():
    held = COLOUR // np.array([1, 16, 255], np.uint8) * np.array([1, 1, 0], np.uint8)
    encoding = Encoding.fit(IN_COLOUR, rows_of(npz(x=held, y=LABELS)))
    features = Encoding.from_json(encoding.to_json()).features(rows_of(npz(x=COLOUR, y=LABELS)))
    deviation = np.array([*held.std((0, 1, 2))[:2], 255])
    expected = np.clip((COLOUR - held.mean((0, 1, 2))) / deviation, -5, 5)
    assert features.dtype == np.float32
    assert_allclose(features, expected.transpose(0, 3, 1, 2), atol=1e-5)


def test_the_digest_follows_pixels_and_labels_but_not_their_order():
    def digest(x, y):
        return rows_of(npz(x=x, y=y)).digest()

    assert digest(COLOUR, LABELS) == digest(COLOUR[::-1], LABELS[::-1])
    assert len({digest(COLOUR, LABELS), digest(COLOUR[::-1], LABELS), digest(~COLOUR, LABELS)}) == 3


def stating(shape, content=b""):
    """An .npz whose one array says that it has this shape."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("x.npy", "w") as array:
        npy.write_array_header_1_0(array, {"descr": "|u1", "fortran_order": False, "shape": shape})
        array.write(content)
    return file.getvalue()


REFUSED = {
    "'y' holds Python objects": npz(x=COLOUR, y=LABELS.astype(object)),
    "several arrays of images: 'x_train', 'x_test'": npz(x_train=COLOUR, x_test=COLOUR),
    r"different lengths: 'x' is \(6, 105\)": npz(x=COLOUR.reshape(6, -1), y=LABELS[1:]),
    "1 or 3 channels": npz(x=np.zeros((6, 5, 7, 4)), y=LABELS),
    "not one-hot": npz(x=COLOUR, y=np.eye(6)),
    "one label for each of the 6 images": npz(x=COLOUR, y=LABELS[:5]),
    "no labels": npz(x=COLOUR),
    "image 6, array 'y': 'cow' is not a class": npz(x=COLOUR, y=[*LABELS[:5], "cow"]),
    "image 3: a pixel is NaN": npz(x=GREY * np.array([1, 1, np.nan, 1, 1, 1])[:, None, None]),
    "pixels of the type <U": npz(x=GREY.astype(str), y=LABELS),
    "7×5 pixels, and they must be 5×7": npz(x=GREY.swapaxes(1, 2), y=LABELS),
    "no images": npz(x=GREY[:0], y=LABELS[:0]),
    "damaged or incomplete": npz(x=COLOUR, y=LABELS)[:-30],
    "33 arrays": npz(x=GREY, **{f"a{n}": LABELS for n in range(32)}),
    "cut short": stating((10**6, 10**3, 10**3)),
    "limit is 1,024 a side": stating((1, 2000, 2), bytes(4000)),
    "is a table, and images are needed": b"x,y\n1,cat\n2,dog\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(cause):
    with pytest.raises(InputError, match=f"^a.*{cause}"):
        rows_of(REFUSED[cause])


def picture(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("cat/a.png", b"<html>", "not a picture"),
        ("cat/a.png", picture(COLOUR[0])[:-60], "damaged or incomplete"),
        ("cat/a.png", picture(GREY[0].astype(np.uint16)), "more than 8 bits"),
        ("cat/a.tif", picture(GREY[0], "TIFF", append_images=[Image.new("L", (7, 5))]), "frames"),
        ("cat/a.pgm", b"P5 9000 9000 255\n", "over 64,000,000 pixels"),
        ("a.png", picture(COLOUR[0]), "has no class"),
        ("test/cat/a.png", picture(COLOUR[0]), "below a class's folder"),
        ("cow/a.png", picture(COLOUR[0]), "'cow' is not a class"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault_in_a_folder_names_the_picture(folder, file, content, cause):
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_bytes(content)
    with pytest.raises(InputError, match=f"^a, {file}: .*{cause}"):
        rows_of(folder)


def test_what_an_archive_unpacks_to_is_limited(monkeypatch, folder):
    monkeypatch.setattr(folders, "MAX_ARCHIVE_PIXELS", 200)
    with pytest.raises(InputError, match="over 200 pixels in all"):
        rows_of(zip_folder(folder))
    monkeypatch.setattr(reading, "MAX_UNPACKED", 2**20)
    with pytest.raises(InputError, match="unpacked, is over the limit of 1 MiB"):
        rows_of(npz(x=np.zeros((2, 1000, 1000), np.uint8)))


@pytest.mark.parametrize("image", [{"channels": 2}, {"height": 0}, {"width": 7.0}, {"white": 16}])
def test_a_schemas_image_is_checked(image):
    document = IN_COLOUR.to_json()
    assert Schema.from_json(document) == IN_COLOUR
    with pytest.raises(InputError, match=f"'{next(iter(image))}' must be"):
        Schema.from_json(document | {"image": document["image"] | image})
