"""The home folder, with a marketplace's keys and, by default, its database.

Each file is made only if it is missing, and appears whole or not at all. So a first start that
was interrupted is simply finished by the next one.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from filelock import FileLock, Timeout
from sqlalchemy import Engine, select

import fedworth_migrations
from fedworth.errors import InputError
from fedworth.files import write_file
from fedworth.proofs import Signer, VerifierKey
from fedworth_marketplace.db.database import transaction
from fedworth_marketplace.db.records import Charter
from fedworth_marketplace.ledger import log
from fedworth_marketplace.market import Marketplace, found
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.keys import reset_operator
from fedworth_server.home import certificates, keys
from fedworth_server.home.keys import Keys, lost
from fedworth_server.home.published import Marks
from fedworth_server.home.storage import Storage

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

OPERATOR_KEY = "operator.key"
VERIFIER_KEY = "verifier.key"
"""The log's first key, which ties the folder to its database."""


@dataclass(frozen=True)
class Home:
    """`is_new` is true on the start that founded the marketplace."""

    folder: Path
    market: Marketplace
    is_new: bool

    @property
    def operator_key_file(self) -> Path:
        return self.folder / OPERATOR_KEY

    @property
    def ca_file(self) -> Path:
        return self.folder / keys.AUTHORITY

    @property
    def certificate_file(self) -> Path:
        return self.folder / keys.SERVER

    @property
    def certificate_key_file(self) -> Path:
        return self.folder / keys.SERVER_KEY

    def operator_key(self) -> str:
        return self.operator_key_file.read_text().strip()

    def close(self) -> None:
        self.market.engine.dispose()


def open_home(
    folder: Path,
    *,
    hosts: Iterable[str] = (),
    currency: Currency | None = None,
    database: str | None = None,
    passphrase: bytes | None = None,
) -> Home:
    """Open a home, making or upgrading it as needed.

    The server certificate covers loopback, `hosts`, and the hosts of earlier starts. `currency`
    is fixed by the first start, and so is `database`, a URL. `passphrase` encrypts the keys that
    a first start makes, and opens them later. Raises BehindError if the database has lost entries
    that were published.
    """
    wanted = {certificates.parse_host(host) for host in (*LOOPBACK_HOSTS, *hosts)}
    storage, held = Storage(folder, database), Keys(folder, passphrase)
    with storage.explained(), ExitStack() as on_failure:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine = storage.connect(create=not _is_founded(folder))
        on_failure.callback(engine.dispose)
        # Before the upgrade, which must not touch a database that is not this home's.
        first_key = _paired_key(storage, engine)
        fedworth_migrations.upgrade(engine)
        if first_key is None:
            _found(held, engine, currency or Currency())
        market = _guarded(_reopen(held, engine, currency), folder)
        if not (folder / VERIFIER_KEY).exists():
            write_file(folder / VERIFIER_KEY, f"{market.verifier_key}\n".encode(), public=True)
        held.certify(wanted)
        on_failure.pop_all()
    return Home(folder, market, is_new=first_key is None)


def verifier_key(folder: Path) -> str:
    """The log's first key. Needs neither the database nor a private key."""
    try:
        return str(VerifierKey.parse((folder / VERIFIER_KEY).read_text(encoding="utf-8")))
    except (OSError, ValueError):
        if _is_founded(folder):
            raise lost(folder / VERIFIER_KEY) from None
        raise InputError(
            f"{folder} holds no marketplace. Give the folder that the server uses."
        ) from None


@contextmanager
def read_home(folder: Path, database: str | None = None) -> Iterator[Engine]:
    """The database of an existing home. Needs no private key, and makes nothing."""
    storage = Storage(folder, database)
    with storage.explained():
        verifier_key(folder)
        engine = storage.connect(create=False)
        try:
            _paired_key(storage, engine)
            yield engine
        finally:
            engine.dispose()


@contextmanager
def signing(
    folder: Path, database: str | None = None, passphrase: bytes | None = None
) -> Iterator[Marketplace]:
    """The marketplace of an existing home, also while a server runs. Raises BehindError."""
    with read_home(folder, database) as engine:
        yield _guarded(_reopen(Keys(folder, passphrase), engine, None), folder)


def rotate_key(
    folder: Path,
    database: str | None = None,
    passphrase: bytes | None = None,
    *,
    accept_loss: bool = False,
) -> VerifierKey:
    """Replace the signing key, also while a server runs, and destroy the retired one.

    With `accept_loss`, the log goes on from a database that is behind. The lost checkpoints then
    bear a retired key, so that nobody can take them for the log's.
    """
    held = Keys(folder, passphrase)
    with read_home(folder, database) as engine:
        market, marks = _reopen(held, engine, None), Marks(folder, verifier_key(folder))
        with market.read() as session:
            abandoned = marks.lost(session) if accept_loss else []
        key = (market if abandoned else _guarded(market, folder)).rotate(held.make_successor)
        marks.set_aside(abandoned)
        # Loading the new key puts it in the retired one's place.
        _guarded(_reopen(held, engine, None), folder)
    return key


def reset_operator_key(folder: Path, database: str | None = None) -> Path:
    """Give the operator a new API key, also while a server runs. Returns the file that holds it."""
    key = principals.new_key()
    with read_home(folder, database) as engine, transaction(engine, writes=True) as session:
        reset_operator(session, key)
        write_file(folder / OPERATOR_KEY, f"{key}\n".encode())
    return folder / OPERATOR_KEY


def change_passphrase(folder: Path, old: bytes | None, new: bytes | None) -> None:
    """Encrypt the private keys anew, or with None not at all. Safe to repeat after a fault."""
    verifier_key(folder)
    # A running server would lack the passphrase to the key of the next rotation.
    with Storage(folder, None).explained(), sole_use(folder):
        Keys(folder, old).reseal(new)


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Held by a server for as long as it runs."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / "server.lock", blocking=False))
        except Timeout:
            raise InputError(f"Another server is already using {folder}. Stop it first.") from None
        except OSError as error:
            raise InputError(f"Cannot use {folder}: {error.strerror}.") from error
        yield


def _guarded(market: Marketplace, folder: Path) -> Marketplace:
    market.published = marks = Marks(folder, market.verifier_key)
    with market.read() as session:
        marks.begin(session)
    return market


def _is_founded(folder: Path) -> bool:
    return (folder / VERIFIER_KEY).exists() or (folder / keys.AUTHORITY).exists()


def _paired_key(storage: Storage, engine: Engine) -> str | None:
    """The database's first key, or None if both it and the home are new."""
    folder, first_key = storage.folder, storage.first_key(engine)
    if first_key is None:
        if _is_founded(folder):
            # A second log under this home's name would be a fork of the first.
            raise InputError(
                f"{storage} holds no marketplace, but {folder} belongs to one. Give the database "
                "that it was started with, or restore that from a backup."
            )
    elif (folder / VERIFIER_KEY).exists():
        if first_key != verifier_key(folder):
            raise InputError(
                f"{storage} holds another marketplace than the one of {folder}. "
                "Give the database that this home was started with."
            )
    elif not (folder / keys.SIGNING_KEY).exists():
        raise InputError(
            f"{storage} already holds a marketplace, whose keys are not in {folder}. "
            "Give that marketplace's home, or an empty database."
        )
    return first_key


def _found(held: Keys, engine: Engine, currency: Currency) -> None:
    held.ensure(keys.SIGNING_KEY, Ed25519PrivateKey.generate(), held.passphrase)
    operator_key = held.folder / OPERATOR_KEY
    if not operator_key.exists():
        write_file(operator_key, f"{principals.new_key()}\n".encode())
    signer = Signer(f"fedworth/{secrets.token_hex(8)}", held.signing_key())
    found(engine, signer, currency, operator_key.read_text().strip())


def _reopen(held: Keys, engine: Engine, asked: Currency | None) -> Marketplace:
    # As a writer, so that no rotation comes between reading which key signs and loading it.
    with transaction(engine, writes=True) as session:
        charter = session.scalars(select(Charter)).one()
        signer = held.signer(VerifierKey.parse(log.present_key(session, charter)))
    currency = Currency(charter.currency, charter.decimals)
    if asked not in (None, currency):
        raise InputError(
            f"The marketplace in {held.folder} keeps its books in {currency.code} with "
            f"{currency.decimals} decimals, which cannot change. Use a new home for another."
        )
    return Marketplace(engine, signer, currency, held.signer)
