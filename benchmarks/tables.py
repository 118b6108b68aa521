"""The public tables, shuffled and split as a marketplace would hold them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.measuring import shared_file

NAMES = ("adult", "phoneme", "covertype", "click", "diabetes", "heart", "cpu_act")
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
LABEL = "label"


@dataclass(frozen=True)
class Parts:
    pooled: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    regression: bool


def load(name: str) -> pd.DataFrame:
    files = [f"heart_{each}" for each in HOSPITALS] if name == "heart" else [name]
    read = (pd.read_csv(shared_file(f"data/{file}.csv.gz"), na_values="?") for file in files)
    frame = pd.concat(read, ignore_index=True)
    # Plain names, or fedworth would leave out click's ids and the rivals would not.
    frame.columns = [*(f"x{number}" for number in range(frame.shape[1] - 1)), LABEL]
    if name == "heart":
        frame[LABEL] = (frame[LABEL] > 0).astype(int)
    if name != "cpu_act":
        frame[LABEL] = pd.factorize(frame[LABEL], sort=True)[0]
    return frame


def split(name: str, seed: int, rows: int = 8000) -> Parts:
    """Up to 400 rows to validate on, a quarter to test on, and up to `rows` of the rest."""
    frame = load(name).sample(frac=1, random_state=seed)
    held = min(400, len(frame) // 5)
    tested = held + min(len(frame) // 4, max(len(frame) - held - rows, 2000))
    return Parts(frame[tested:][:rows], frame[:held], frame[held:tested], name == "cpu_act")


def in_turn(frame: pd.DataFrame, owners: int) -> np.ndarray:
    return np.arange(len(frame)) % owners
