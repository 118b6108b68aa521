"""Each piece of a reproduction is saved as it ends, so that a run goes on where it stopped."""

import argparse
import io
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.measuring import UnavailableError
from fedworth.files import write_file

Record = dict[str, np.ndarray]


def command_line(
    paper: str, tasks: Sequence[str], given: list[str] | None, **counts: str
) -> argparse.Namespace:
    """`counts` are further options, each a whole number, with their help."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.papers.{paper}")
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(tasks)}; by default, all")
    parser.add_argument("--quick", action="store_true", help="a tiny run that proves nothing")
    parser.add_argument("--out", type=Path, default=Path("build/papers"), help="%(default)s")
    for name, meaning in counts.items():
        parser.add_argument(f"--{name}", type=int, help=meaning)
    arguments = parser.parse_args(given)
    if unknown := set(arguments.tasks) - set(tasks):
        parser.error(f"no such task: {', '.join(sorted(unknown))}")
    arguments.out /= f"{paper}-quick" if arguments.quick else paper
    return arguments


@contextmanager
def skipping(task: str) -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        print(f"\nSkipped {task}: {error}.")


def piece(folder: Path, scale: object, name: str) -> Path:
    """Where to keep it, apart from the pieces of any other scale."""
    return folder / f"runs-{zlib.crc32(repr(scale).encode()):08x}" / f"{name}.npz"


def kept(path: Path, compute: Callable[[], Mapping[str, ArrayLike]]) -> Record:
    """The arrays that `compute` gives and its CPU `seconds`, from `path` if that exists."""
    if not path.exists():
        started = time.process_time()
        arrays = compute()
        seconds = time.process_time() - started
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file := io.BytesIO(), seconds=seconds, **arrays)
        write_file(path, file.getvalue(), public=True)
        print(f"{path.stem}: {seconds:.1f} s", file=sys.stderr, flush=True)
    with np.load(path) as saved:
        return dict(saved)


def stacked(records: Iterable[Record]) -> Record:
    """Each array with a first axis for the records."""
    records = list(records)
    return {key: np.stack([record[key] for record in records]) for key in records[0]}


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n## {title}\n")
    for cells in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(cells)} |")
