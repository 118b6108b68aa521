"""Reading a million clean rows, beside pandas. Each reader runs in a new process."""

import gzip
import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    # Imported late, so that a reader's process is not charged for PyTorch's memory.
    import torch

    from benchmarks.measuring import Figure
    from fedworth.tables import Rows

ROWS = 1_000_000
Reader = Callable[[Path], object]


def write_adult(path: Path) -> None:
    """Adult's rows drawn with replacement: mostly text, of few levels."""
    from benchmarks.measuring import shared_file

    header, *lines = gzip.decompress(shared_file("data/adult.csv.gz").read_bytes()).splitlines()
    drawn = np.random.default_rng(0).integers(len(lines), size=ROWS).tolist()
    path.write_bytes(b"\n".join([header, *map(lines.__getitem__, drawn), b""]))


def write_numbers(path: Path) -> None:
    """Ten columns in which nearly every cell is different."""
    import pyarrow as pa
    from pyarrow import csv

    x = np.random.default_rng(0).normal(size=(10, ROWS)).round(6)
    columns = {f"x{at}": column for at, column in enumerate(x)} | {"y": (x[0] > 0).astype(int)}
    csv.write_csv(pa.table(columns), path)


def with_pandas(path: Path) -> object:
    import pandas as pd

    return pd.read_csv(path)


def to_rows(path: Path) -> "Rows":
    from fedworth.tables import conform, infer_schema, read_table

    table = read_table(path)
    return conform(table, infer_schema(table, label=table.columns[-1]))


def to_features(path: Path) -> object:
    from fedworth.tables import Encoding

    rows = to_rows(path)
    return Encoding.fit(rows.schema, rows).features(rows, np.float32)


def cost(read: Reader, path: Path) -> tuple[float, float]:
    """Processor seconds of all threads, without the imports, and the peak memory in GB."""
    with path.open("rb") as file:
        (small := path.with_suffix(".small")).write_bytes(b"".join(file.readlines(2**16)))
    read(small)
    started = time.process_time()
    read(path)
    took = time.process_time() - started
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return took, int(peak) * 1024 / 1e9


def in_new_process(read: Reader, path: Path) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(cost, read, path).result()


def measure(device: "torch.device") -> Iterator["Figure"]:
    from benchmarks.measuring import Figure
    from benchmarks.memory import peak_gigabytes

    peak_gigabytes()  # raises where it cannot be read
    for name, write in (("numbers", write_numbers), ("adult", write_adult)):
        with TemporaryDirectory() as folder:
            write(path := Path(folder) / "rows.csv")
            theirs, their_peak = in_new_process(with_pandas, path)
            for work, read, most in (("read", to_rows, 3), ("read and encode", to_features, None)):
                ours, peak = in_new_process(read, path)
                yield Figure(
                    f"seconds to {work} {ROWS:,} rows, {name}",
                    f"{ours:.3g}, peak {peak:.2f} GB",
                    f"`pandas.read_csv`: {theirs:.3g}, peak {their_peak:.2f} GB",
                    ours / theirs,
                    most=most,
                )
