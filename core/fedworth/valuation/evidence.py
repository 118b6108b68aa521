"""The record of a run. Values are a pure function of it."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import VerificationError
from fedworth.parameters import number, of_type, whole
from fedworth.valuation.arrays import Bools, Floats, Ints
from fedworth.valuation.estimators.steps import StepRecord
from fedworth.valuation.estimators.subsets import keys
from fedworth.valuation.methods.method import Method
from fedworth.valuation.methods.registry import method_from_json
from fedworth.valuation.players import Players

FORMATS = "fedworth-evidence/1", "fedworth-evidence/2"
"""The second may also hold resamples, evidence by loss and steps. Others are written as 1."""
MAX_UTILITY = 1e200
"""Sums of larger ones could overflow. Such a number stands for a failure, not for a score."""
_DRAW, _STEPS = "draws.", "steps."

Looks = Mapping[tuple[int, int], float]
"""The precision that a run had whenever it looked, by its updates and trainings at the time."""


@dataclass(frozen=True, eq=False)
class Evidence:
    method: Method
    players: Players
    seed: int
    estimator: str
    """A versioned id. What an id computes never changes."""
    coalitions: Bools
    """`[trainings, players]`, all distinct."""
    utilities: Floats
    """`[trainings]`; class-wise, `[trainings, classes]`."""
    draws: Mapping[str, Ints] = field(default_factory=dict)
    """The estimator's random choices: strata, folds, and positions in `coalitions`."""
    game_id: str = ""
    """Names the data and model behind the utilities, so that they serve no other game."""
    resampled: NDArray[np.float32] | None = None
    """`[trainings, resamples, ...]`: how far each resampled validation set moves a utility."""
    validation_rows: int = 0
    """How many were resampled."""
    by_loss: "Evidence | None" = None
    """The owners' values by log loss or squared error, where a payout rule needs them too."""
    steps: StepRecord | None = None
    """What the estimator `influence` measured. Its coalitions are too large to keep."""
    looks: Looks = field(default_factory=dict)
    """So that a resumed run need not work those estimates out again. No value depends on it."""

    @property
    def trainings(self) -> int:
        return len(self.coalitions) + (int(self.steps.trainings[0]) if self.steps else 0)

    def to_bytes(self) -> bytes:
        """An uncompressed NumPy `.npz` file."""
        later: dict[str, Any] = {}
        if self.resampled is not None:
            later = {
                "resampled": self.resampled.astype("<f4"),
                "rows": np.array(self.validation_rows, "<i8"),
            }
        if self.by_loss:
            later["by_loss"] = np.frombuffer(self.by_loss.to_bytes(), np.uint8)
        if self.steps:
            later |= {_STEPS + name: array for name, array in self.steps.arrays().items()}
        header = {
            "format": FORMATS[bool(later)],
            "method": self.method.to_json(),
            "players": self.players.n,
            "seed": self.seed,
            "estimator": self.estimator,
            "game_id": self.game_id,
        }
        if self.looks:
            header["looks"] = [[*effort, precision] for effort, precision in self.looks.items()]
        numbers = {"classes": self.players.classes, "owners": self.players.owners}
        numbers |= {_DRAW + name: array for name, array in self.draws.items()}
        arrays = {name: array.astype("<i8") for name, array in numbers.items() if array is not None}
        file = io.BytesIO()
        np.savez(
            file,
            allow_pickle=False,
            header=np.frombuffer(json.dumps(header).encode(), np.uint8),
            coalitions=np.packbits(self.coalitions, axis=1),
            utilities=self.utilities.astype("<f8"),
            **arrays | later,
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Evidence":
        """Raises `VerificationError` unless `data` is well-formed evidence."""
        of_type("data", data, bytes | bytearray | memoryview, "a file's bytes")
        return cls._read(data, nested=False)

    @classmethod
    def _read(cls, data: bytes, *, nested: bool) -> "Evidence":
        try:
            arrays = _read_arrays(data)
            header = json.loads(arrays.pop("header").tobytes())
            require(header["format"] in FORMATS, f"has the unknown format {header['format']!r}")
            method = method_from_json(header["method"])
            classes, owners = arrays.pop("classes", None), arrays.pop("owners", None)
            players = Players.of(method, header["players"], classes, owners)
            resampled, inner = arrays.pop("resampled", None), arrays.pop("by_loss", None)
            require(inner is None or not nested, "is nested twice")
            rows = 0 if resampled is None else whole("rows", arrays.pop("rows").item())
            names = [name for name in arrays if name.startswith(_STEPS)]
            steps = {name.removeprefix(_STEPS): arrays.pop(name) for name in names}
            return cls(
                method,
                players,
                whole("seed", header["seed"], least=0),
                str(header["estimator"]),
                np.unpackbits(arrays.pop("coalitions"), axis=1, count=players.n).astype(bool),
                arrays.pop("utilities").astype(np.float64, casting="equiv"),
                {
                    name.removeprefix(_DRAW): array.astype(np.int64, casting="equiv")
                    for name, array in arrays.items()
                },
                str(header["game_id"]),
                None if resampled is None else resampled.astype(np.float32, casting="equiv"),
                rows,
                None if inner is None else cls._read(inner.tobytes(), nested=True),
                StepRecord(**steps) if steps else None,
                {
                    (whole("updates", updates), whole("trainings", count)): number("looks", found)
                    for updates, count, found in header.get("looks", ())
                },
            )
        except (
            zipfile.BadZipFile,
            EOFError,
            KeyError,
            MemoryError,
            TypeError,
            ValueError,
        ) as error:
            raise VerificationError(f"The evidence cannot be read: {error}") from error

    def check(self) -> None:
        """What every estimator relies on."""
        count, classes = len(self.coalitions), self.players.classes
        shape = self.utilities.shape
        if classes is None:
            require(shape == (count,), "lacks one utility per coalition")
        else:
            fits = len(shape) == 2 and shape[0] == count and shape[1] > classes.max()
            require(fits, "lacks one score per coalition and class")
            require(are_shares(self.utilities), "holds classes' scores that are not parts of 1")
        usable = np.abs(self.utilities) < MAX_UTILITY
        require(usable.all(), "holds a utility that is not finite, or too large")
        require(self.coalitions.shape == (count, self.players.n), "has misshapen coalitions")
        require(len(set(keys(self.coalitions))) == count, "holds a coalition twice")
        require(not self.steps or self.steps.is_sound(self.players.n), "has misshapen steps")
        if (moved := self.resampled) is not None:
            fits = moved.ndim > 1 and moved.shape[1] > 1 and (len(moved), *moved.shape[2:]) == shape
            require(fits and np.isfinite(moved).all(), "lacks finite resamples of each utility")

    def drawn(self, name: str, shape: tuple[int | None, ...], below: int) -> Ints:
        """One of `draws`, checked for its shape (None: any length) and its range from 0."""
        array = self.draws.get(name, np.array(-1))
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        require(
            fits and array.size and 0 <= array.min() <= array.max() < below, f"has bad `{name}`"
        )
        return array

    def of_all(self) -> Floats:
        """The utility, or the scores, of the coalition of all players."""
        found = np.flatnonzero(self.coalitions.all(1))
        require(len(found), "lacks the coalition of all players")
        return np.asarray(self.utilities[found[0]])


def are_shares(scores: Floats) -> bool:
    """Whether each row of `[coalitions, classes]` splits a score of 0 to 1, to float32 rounding."""
    return bool((scores >= 0).all() and (scores.sum(1) <= 1.0001).all())


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise VerificationError(f"The evidence {otherwise}.")


def _read_arrays(data: bytes) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        plain = all(entry.compress_type == zipfile.ZIP_STORED for entry in archive.infolist())
        require(plain, "is compressed")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
            for name in archive.namelist()
        }
