"""How large an input may be. Files and schemas come from strangers; docs/files.md lists these."""

from fedworth.errors import InputError

MAX_BYTES = 128 * 2**20  # of an upload, before and after decompression
MAX_LOCAL_BYTES = 2**30  # the same of a file that is read where it lies
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 50_000_000  # rows × columns, in formats where a cell may take no bytes
MAX_LEVELS = 1_000  # of one text column
MAX_CLASSES = 1_000
MAX_NAME_LENGTH = 200  # of a column, a level or a class
MAX_WIDTH = 20_000  # features of one encoded row
MAX_ENCODED = 250_000_000  # rows × features: 2 GB of float64
MAX_SPARSE_WIDTH = 2**22  # a row's features of free text and sparse matrices, besides those
MAX_NONZEROS = 50_000_000  # of a file's sparse features: 600 MB
MAX_MAGNITUDE = 1e100  # so that sums of squares stay finite

MAX_SHEET_ELEMENTS = 10_000_000  # of a workbook's XML; a cell takes two or three
MAX_SETTINGS_ELEMENTS = 500_000  # of the same, for styles and the like

MAX_IMAGES = 1_000_000
MAX_ARRAYS = 32  # in an .npz
MAX_SIDE = 1_024  # pixels, of an image as it is kept
MAX_UNPACKED = 2**30  # bytes in an .npz or .zip
MAX_PICTURE_PIXELS = 64_000_000  # of one picture file, before it is scaled
MAX_ARCHIVE_PIXELS = 2_000_000_000  # of all the picture files in a .zip, before they are scaled


def too_large(what: str, most_bytes: int, remedy: str = "Use less data.") -> InputError:
    return InputError(f"{what} is over the limit of {most_bytes / 2**20:,g} MiB. {remedy}")


def check_nonzeros(name: str, nonzeros: int) -> None:
    if nonzeros > MAX_NONZEROS:
        raise InputError(
            f"{name} is over the limit of {MAX_NONZEROS:,} words, word pairs or sparse numbers in "
            "a column. Use less data."
        )


def check_extent(name: str, rows: int, columns: int) -> None:
    if rows > MAX_LINES:
        raise InputError(f"{name} is over the limit of {MAX_LINES:,} rows. Use fewer rows.")
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} is over the limit of {MAX_COLUMNS:,} columns. Use fewer columns.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{name} is over the limit of {MAX_CELLS:,} cells. Use less data.")
