"""A node's private releases, and the (ε, δ) budget that pays for them.

Each release is a file named by its own hash, which also states its cost. The ledger beside their
folder lists them. So each shows the other's loss, and only the loss of both goes unnoticed.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from fedworth.engine import encode
from fedworth.errors import InputError
from fedworth.federation.participant import RefusalError
from fedworth.files import sync_folder, write_file
from fedworth.learning import PrivateRidge
from fedworth.learning.private.mechanism import Mechanism
from fedworth.learning.private.model import MIN_DELTA, MIN_EPSILON, ReleasedSite
from fedworth.parameters import number
from fedworth.tables import Encoding, Rows, Schema

log = logging.getLogger(__name__)

FORMAT = "fedworth-releases/1"
_LEDGER, _RELEASES, _LOCK = "privacy-ledger.json", "releases", "privacy-ledger.lock"
_REMEDY = "Restore it from a backup. Until then the node makes and serves no private release."


class Spent(NamedTuple):
    epsilon: float
    delta: float


@dataclass(frozen=True)
class _Release:
    source: str
    """A hash of the schema and the rows. It has no salt, so it never leaves the node."""
    epsilon: float
    delta: float
    numbers: list[int] = field(repr=False)


@dataclass(frozen=True)
class Releases:
    """`folder` is the node's. The limits hold for the sum of all releases ever made from it.

    A new release costs `epsilon` and `delta`, or the limits if they are less. No order has a say.
    """

    folder: Path
    epsilon_limit: float
    delta_limit: float
    epsilon: float = PrivateRidge.epsilon
    delta: float = PrivateRidge.delta

    def __post_init__(self) -> None:
        number("epsilon_limit", self.epsilon_limit, zero=True)
        number("delta_limit", self.delta_limit, zero=True, below=1)

    def site(
        self, model: PrivateRidge, schema: Schema, rows: Rows, device: torch.device
    ) -> ReleasedSite:
        """Serve a release of these rows as one player, first paying for it if it is new.

        If the model asks for more noise than the release has, that is added. If it asks for less,
        the site says how much there is.

        `schema` is the one that the owner approved. `rows` must be as they were read: zeroing
        rare levels lets one row change others, which the guarantee does not allow for.

        Raises:
            RefusalError: The budget is too small, its ledger is damaged, or the schema is unfit.
        """
        try:
            model.check(schema.shape, len(schema.classes))
            encoding = Encoding.from_bounds(schema)
        except InputError as error:
            raise RefusalError(f"The node cannot make a private release. {error}") from error
        mechanism = Mechanism(schema, model.epsilon, model.delta)
        try:
            with self._locked():
                release = self._release(mechanism, encoding, rows)
        except InputError as error:
            log.error("%s", error)
            raise RefusalError(
                "The node cannot account for a private release. The cause is in its own log."
            ) from error
        numbers, scale = np.array(release.numbers, np.int64), _scale(schema, release)
        if scale < mechanism.scale:
            numbers += _more_noise(numbers, (mechanism.scale**2 - scale**2) ** 0.5)
        return ReleasedSite(mechanism, [numbers], device, max(scale / mechanism.scale, 1.0))

    def spent(self) -> Spent:
        """Raises `InputError` if the ledger or a release is missing or damaged."""
        with self._locked():
            return Spent(*map(float, _cost(self._read().values())))

    def _release(self, ordered: Mechanism, encoding: Encoding, rows: Rows) -> _Release:
        """The noisiest that is good enough for the order, or else the best that there can be."""
        made, schema = self._read(), ordered.schema
        described = json.dumps(encoding.schema.to_json(), sort_keys=True).encode()
        source = hashlib.sha256(rows.digest() + described).hexdigest()
        by_scale = {_scale(schema, r): r for r in made.values() if r.source == source}
        cost = min(self.epsilon, self.epsilon_limit), min(self.delta, self.delta_limit)
        own = Mechanism(schema, *cost)
        if enough := [scale for scale in by_scale if scale <= ordered.scale]:
            release = by_scale[max(enough)]
        elif self._can_afford(own, made.values()) and all(own.scale < s for s in by_scale):
            numbers = own.release(encode(encoding, rows, torch.device("cpu")))
            release = _Release(source, *cost, numbers.tolist())
            content = json.dumps(asdict(release)).encode()
            name = hashlib.sha256(content).hexdigest()
            # The ledger comes before the folder, so no crash leaves what looks like its loss.
            self._list(made)
            (self.folder / _RELEASES).mkdir(mode=0o700, exist_ok=True)
            write_file(self.folder / _RELEASES / f"{name}.json", content)
            made[name] = release
            log.info("Made a private release at ε %g and δ %g.", *cost)
        elif by_scale:
            release = by_scale[min(by_scale)]
        else:
            raise RefusalError("The node's privacy budget has too little left for a new release.")
        # Also for an old release, in case a crash came between making it and listing it.
        sync_folder(self.folder / _RELEASES)
        self._list(made)
        return release

    def _can_afford(self, mechanism: Mechanism, made: Iterable[_Release]) -> bool:
        epsilon, delta = _cost([*made, mechanism])
        within = epsilon <= _decimal(self.epsilon_limit) and delta <= _decimal(self.delta_limit)
        return within and mechanism.epsilon >= MIN_EPSILON and mechanism.delta >= MIN_DELTA

    def _read(self) -> dict[str, _Release]:
        """Every release on disk counts, listed or not, so an old ledger gives nothing back."""
        ledger, folder = self.folder / _LEDGER, self.folder / _RELEASES
        if not ledger.exists():
            if folder.exists():
                raise InputError(f"{ledger} is missing. {_REMEDY}")
            return {}
        try:
            document = json.loads(ledger.read_bytes())
        except (ValueError, RecursionError):
            document = None
        match document:
            case {"format": str(found), "releases": list(listed)} if found == FORMAT:
                paths = {folder / f"{name}.json" for name in listed}
            case _:
                raise InputError(f"{ledger} is damaged, or from a later fedworth. {_REMEDY}")
        made = {}
        for path in sorted(paths.union(folder.glob("[!.]*.json"))):
            content = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(content).hexdigest() != path.stem:
                raise InputError(f"{path} is missing or damaged. {_REMEDY}")
            made[path.stem] = _Release(**json.loads(content))
        return made

    def _list(self, names: Iterable[str]) -> None:
        ledger = {"format": FORMAT, "releases": sorted(names)}
        write_file(self.folder / _LEDGER, json.dumps(ledger, indent=2).encode())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # Without it, two processes could each spend the last of the budget.
        try:
            with FileLock(self.folder / _LOCK):
                yield
        except OSError as error:
            raise InputError(
                f"Cannot keep the privacy ledger in {self.folder}: {error.strerror}."
            ) from error


def _scale(schema: Schema, release: _Release) -> float:
    return Mechanism(schema, release.epsilon, release.delta).scale


def _more_noise(numbers: NDArray[np.int64], scale: float) -> NDArray[np.int64]:
    """It follows from the release alone, so it costs nothing, and a job gets the same each time."""
    seed = hashlib.sha256(numbers.astype("<i8").tobytes() + repr(scale).encode()).digest()
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    draw = np.random.RandomState(np.frombuffer(seed, "<u4"))
    return np.rint(draw.normal(0, scale, len(numbers))).astype(np.int64)


def _cost(releases: Iterable[_Release | Mechanism]) -> tuple[Fraction, Fraction]:
    """Plain sums, which hold even when each request is chosen in view of earlier releases."""
    epsilon = delta = Fraction(0)
    for release in releases:
        epsilon, delta = epsilon + _decimal(release.epsilon), delta + _decimal(release.delta)
    return epsilon, delta


def _decimal(value: float) -> Fraction:
    """As it was written, so that three releases at 0.1 fit a limit of 0.3."""
    return Fraction(str(value))
