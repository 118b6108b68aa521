"""The demo's data: scikit-learn's bundled digits, dealt to contributors who differ."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

LABEL = "digit"
VALIDATION_FILE = "validation.csv"
VALIDATION_ROWS = 400
BASE_FILE = "base.csv"
BASE_ROWS = 20
"""What the buyer could train on by itself."""


@dataclass(frozen=True)
class Contributor:
    name: str
    rows: int
    digits: tuple[int, ...] = tuple(range(10))
    mislabelled: float = 0.0
    """The share of its rows that carry another digit's label."""


CONTRIBUTORS = (
    Contributor("large", 400),
    Contributor("medium-a", 180),
    Contributor("medium-b", 180),
    Contributor("small", 50),
    Contributor("tiny", 15),
    Contributor("only-0-1-2", 120, digits=(0, 1, 2)),
    Contributor("noisy-labels", 180, mislabelled=0.4),
    Contributor("wrong-labels", 180, mislabelled=1.0),
)


def write_files(folder: Path) -> tuple[Path, dict[str, Path]]:
    """The buyer's validation file, and each contributor's file. No row is in two of them.

    The buyer's own training rows are beside them, in `BASE_FILE`.
    """
    pixels, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    held, left = np.split(rng.permutation(len(digits)), [VALIDATION_ROWS])
    folder.mkdir(parents=True, exist_ok=True)

    def write(name: str, rows: NDArray[np.int64], labels: NDArray[np.int64]) -> Path:
        header = ",".join([*(f"pixel_{n}" for n in range(pixels.shape[1])), LABEL])
        path = folder / name
        table = np.column_stack([pixels[rows], labels])
        np.savetxt(path, table, fmt="%d", delimiter=",", header=header, comments="")
        return path

    files = {}
    # Those with few digits pick first, while enough of these are left.
    for contributor in sorted(CONTRIBUTORS, key=lambda each: len(each.digits)):
        rows = left[np.isin(digits[left], contributor.digits)][: contributor.rows]
        left = rng.permutation(np.setdiff1d(left, rows))
        wrong = rng.random(len(rows)) < contributor.mislabelled
        labels = (digits[rows] + wrong * rng.integers(1, 10, len(rows))) % 10
        files[contributor.name] = write(f"{contributor.name}.csv", rows, labels)
    write(BASE_FILE, left[:BASE_ROWS], digits[left[:BASE_ROWS]])
    in_order = {contributor.name: files[contributor.name] for contributor in CONTRIBUTORS}
    return write(VALIDATION_FILE, held, digits[held]), in_order
