"""How often a validation set is said to resemble one owner: when it does, and when it does not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from benchmarks.measuring import Figure, shared_file
from benchmarks.steady import OWNERS, ROWS, TABLES, VALIDATION_ROWS, like, skewed
from benchmarks.tables import HOSPITALS, LABEL, load
from fedworth.engine import Preparation, Settings
from fedworth.engine.local.sources import gather
from fedworth.engine.resemblance import resembled
from fedworth.learning.sketch import probe, sketches_of

SEEDS = range(20)
HOSPITAL_ROWS = 60


def named(rows: pd.DataFrame, owners: np.ndarray, held: pd.DataFrame, device: torch.device) -> int:
    """The owner that is named, or -1."""
    regression = rows[LABEL].nunique() > 10
    options = {"owner": None, "ignore": (), "header": True, "regression": regression, "seed": 0}
    pooled = gather([rows], held, label=LABEL, **options)
    settings = Settings.from_json({}, regression=regression)
    prepared = Preparation.fit(settings, pooled.validation, None, device)
    sketches = sketches_of(probe(prepared.encode(pooled.parts[0])), owners)
    found = resembled(sketches, prepared.validation)
    return -1 if found is None else found


def trials(device: torch.device) -> Iterator[tuple[str, bool]]:
    for table in TABLES:
        frame = load(table)
        for seed in SEEDS:
            rng, one = np.random.default_rng(seed), seed % OWNERS
            drawn = frame.sample(2 * OWNERS * ROWS, random_state=seed)
            for market in (like, skewed):
                rows, owners = market(drawn, rng)
                kind, half = market.__name__, OWNERS * ROWS
                pool, spare = (rows[:half], owners[:half]), rows[half:]
                fair, own = spare[:VALIDATION_ROWS], rows[:half][owners[:half] == one]
                yield f"false alarms, {kind} owners", named(*pool, fair, device) >= 0
                yield f"found, {kind} owners: one's very rows", named(*pool, own, device) == one
                if market is skewed:
                    alike = spare[owners[half:] == one][:VALIDATION_ROWS]
                    yield (
                        "found, skewed owners: rows like one's",
                        named(*pool, alike, device) == one,
                    )
    sizes = [len(pd.read_csv(shared_file(f"data/heart_{each}.csv.gz"))) for each in HOSPITALS]
    frame, owners = load("heart"), np.repeat(range(len(sizes)), sizes)
    for seed in range(5 * len(SEEDS)):
        rng, one = np.random.default_rng(seed), seed % len(sizes)
        for name, among in (
            ("false alarms, hospitals", np.arange(len(frame))),
            (f"found, hospitals: rows from {HOSPITALS[one]}", np.flatnonzero(owners == one)),
        ):
            count = len(frame) // 5 if len(among) == len(frame) else HOSPITAL_ROWS
            held = np.isin(np.arange(len(frame)), rng.choice(among, count, replace=False))
            found = named(frame[~held], owners[~held], frame[held], device)
            yield name, found >= 0 if len(among) == len(frame) else found == one


def measure(device: torch.device) -> Iterator[Figure]:
    results = pd.DataFrame(trials(device), columns=["name", "warned"])
    for name, warned in results.groupby("name").warned:
        yield Figure(f"% {name}", f"{len(warned)} runs", "", 100 * warned.mean())
