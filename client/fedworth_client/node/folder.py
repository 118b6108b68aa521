"""A node's folder: its keys, and what it joined with which data."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack, cast

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedworth.errors import InputError
from fedworth.files import FileOptions, write_file, writing
from fedworth.proofs import Invitation, is_encrypted, seal_key, unseal_key
from fedworth.tables import Rows, Schema, Table, conform
from fedworth.tables.dialect import Dialect
from fedworth.tables.fixing import fixed_dialect
from fedworth.tables.schema import schema_is_given
from fedworth_client import UnreachableError, join
from fedworth_client._joining import inviting_marketplace
from fedworth_client.node.database import Database, Source, read_source
from fedworth_client.node.dialects import AGAIN, DIALECTS, described, keep_dialect, kept_dialect
from fedworth_client.node.features import FeatureCache
from fedworth_client.node.parsed import ParsedRows
from fedworth_client.node.policy import POLICY, Policy, read_policy, write_policy
from fedworth_client.node.wild_cells import wild_cell_notes
from fedworth_client.node.witness import AUTHORITY, Witness

FORMAT = "fedworth-node/1"
WITHDRAWN = "withdrawn"
_STATE, _KEY = "node.json", "node-key.pem"
_KEPT = "Nothing is offered, and this folder keeps its place in the pool: repeat the command"


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    """What a folder tells without the node's private key."""

    path: Path
    node: str
    contributor_name: str
    pool: str
    pool_name: str
    schema: Schema
    currency: str
    decimals: int
    data: Source
    approved: bool
    """Whether the owner agreed to offer `data` under `schema`."""
    witness: Witness
    options: FileOptions = field(default_factory=FileOptions)
    """Of `data`, as far as the owner named them."""

    @property
    def withdrawn(self) -> bool:
        return (self.path / WITHDRAWN).exists()

    def read_table(self) -> Table:
        return read_source(self.data, Dialect(**self.options), self.schema.image_size)

    def read_rows(self, dialect: Dialect | None = None) -> Rows:
        return read_rows(self.data, self.schema, dialect or Dialect(**self.options))

    def private_rows(self) -> Rows:
        """Each read by itself, in the dialect that was fixed before any offer."""
        if not (dialect := kept_dialect(self.path, self.data, self.options)):
            raise InputError(f"No dialect is fixed for {self.data}. Start the node again.")
        try:
            return self.read_rows(dialect)
        except InputError as error:
            again = AGAIN.format(self.path / DIALECTS)
            raise InputError(f"{error} {described(dialect)} {again}") from error

    def fix_dialect(self) -> Dialect:
        """Infer it from the file as it is now, and keep it."""
        table = self.read_table()
        with writing(self.path):
            keep_dialect(self.path, self.data, dialect := fixed_dialect(table, self.schema))
        return dialect

    def with_data(self, data: Source | None, **options: Unpack[FileOptions]) -> Self:
        """None keeps what the node joined with. Another file does not inherit its options."""
        named = cast(FileOptions, {key: each for key, each in options.items() if each is not None})
        if data is None or data.resolve() == self.data:
            return replace(self, options=self.options | named)
        return replace(self, data=data, options=named)


@dataclass(frozen=True, kw_only=True)
class NodeFolder(Enrolment):
    fleet: str
    authority: str = field(repr=False)
    """The PEM certificate that the invitation pinned. No other server is trusted."""
    key: ec.EllipticCurvePrivateKey = field(repr=False)
    cache: FeatureCache = field(default_factory=FeatureCache, repr=False, compare=False)
    held: dict[str, Rows] = field(default_factory=dict, repr=False, compare=False)
    """The rows of each job that has not ended."""
    seconds: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    """Of computing, for each such job, however often it was offered."""
    parsed: ParsedRows = field(default_factory=ParsedRows, repr=False, compare=False)

    def read_rows(self, dialect: Dialect | None = None) -> Rows:
        read = partial(super().read_rows, dialect)
        if isinstance(self.data, Database):
            return read()
        return self.parsed.of(self.data, (self.options, dialect), read)


@schema_is_given()
def read_rows(data: Source, schema: Schema, dialect: Dialect) -> Rows:
    table = read_source(data, dialect, schema.image_size)
    rows = conform(table, schema)
    return replace(rows, notes=(*table.notes, *rows.notes, *wild_cell_notes(table, rows)))


@schema_is_given()
def join_pool(
    folder: Path,
    invitation: str,
    data: Source,
    passphrase: bytes | None = None,
    *,
    schema: Schema | None = None,
    approve: Callable[[Rows], bool] = lambda _: True,
    **options: Unpack[FileOptions],
) -> NodeFolder:
    """Redeem an invitation, and offer `data` if it fits and the owner `approve`s.

    With the pool's `schema`, both come before the invitation is used. Without it they come after,
    since only a member is told the schema. Either way it is safe to repeat after a fault.
    The node remembers the `options`, and reads `data` with them for every job.
    """
    invited = hashlib.sha256(Invitation.decode(invitation).encode().encode()).hexdigest()
    if redeemed := is_joined(folder):
        with _state(folder) as state:
            if state["approved"] or state["invitation"] != invited or (folder / WITHDRAWN).exists():
                raise InputError(
                    f"The node in {folder} has already joined the pool {state['pool_name']!r}. "
                    "Give another folder for another node (--home)."
                )
    if (folder / POLICY).exists():
        read_policy(folder)
    if schema is None:
        # Pictures' size is the pool's to say, so any will do here.
        read_source(data, Dialect(**options), (1, 1))
    elif not approve(read_rows(data, schema, Dialect(**options))):
        raise InputError("The schema was not approved, so nothing was done.")
    if not redeemed:
        with writing(folder):
            _redeem(folder, invitation, invited, data, passphrase)

    pools = open_enrolment(folder).schema
    if schema is None:
        try:
            rows = read_rows(data, pools, Dialect(**options))
        except InputError as error:
            raise InputError(f"{error} {_KEPT} with a file that fits.") from error
        if not approve(rows):
            raise InputError(f"The schema was not approved. {_KEPT} when you agree to it.")
    elif schema != pools:
        raise InputError(
            f"The pool's schema is not the one that you gave. {_KEPT} without --schema to see it."
        )
    replace(open_enrolment(folder), data=data, options=options).fix_dialect()
    with _state(folder) as state:
        agreed = state | _kept(data) | {"options": options, "approved": True}
    with writing(folder):
        write_file(folder / _STATE, json.dumps(agreed, indent=2).encode())
    node = open_node(folder, passphrase)
    # This pins the log's key. If the server has just gone, the node's first run does.
    with suppress(UnreachableError):
        node.witness.collect()
    return node


def _redeem(
    folder: Path, invitation: str, invited: str, data: Source, passphrase: bytes | None
) -> None:
    marketplace = inviting_marketplace(invitation)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / POLICY).exists():
        write_policy(folder, Policy())
    if not (folder / _KEY).exists():
        key = ec.generate_private_key(ec.SECP256R1())
        write_file(folder / _KEY, seal_key(key, passphrase))
    public_key = (
        _read_key(folder, passphrase)
        .public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    membership = join(invitation, public_key.decode())
    state = {
        "format": FORMAT,
        "invitation": invited,
        "node": membership.node,
        "contributor": membership.contributor,
        "contributor_name": membership.contributor_name,
        "pool": membership.pool,
        "pool_name": membership.pool_name,
        "schema": membership.schema,
        "currency": marketplace.currency,
        "decimals": marketplace.decimals,
        **_kept(data),
        "approved": False,
        "api": Invitation.decode(invitation).address,
        "api_key": membership.key,
        "fleet": membership.fleet_address,
        "authority": membership.ca_certificate,
    }
    write_file(folder / AUTHORITY, membership.ca_certificate.encode())
    write_file(folder / _STATE, json.dumps(state, indent=2).encode())


def _kept(data: Source) -> dict[str, str | None]:
    query = data.query if isinstance(data, Database) else None
    return {"data": str(data.resolve()), "query": query}


def is_joined(folder: Path) -> bool:
    return (folder / _STATE).exists()


def open_enrolment(folder: Path) -> Enrolment:
    with _state(folder) as state:
        data, query = state["data"], state.get("query")
        return Enrolment(
            path=folder,
            node=state["node"],
            contributor_name=state["contributor_name"],
            pool=state["pool"],
            pool_name=state["pool_name"],
            schema=Schema.from_json(state["schema"]),
            currency=state["currency"],
            decimals=state["decimals"],
            data=Database(data, query) if query else Path(data),
            approved=state["approved"],
            witness=open_witness(folder),
            options=state.get("options", {}),
        )


def open_node(folder: Path, passphrase: bytes | None = None) -> NodeFolder:
    enrolment = open_enrolment(folder)
    if not enrolment.approved:
        raise InputError(
            f"The node in {folder} has no file and schema that you approved. "
            "Repeat `fedworth node join`, with the same invitation."
        )
    with _state(folder) as state:
        fleet, authority = state["fleet"], state["authority"]
    key = _read_key(folder, passphrase)
    return NodeFolder(**vars(enrolment), fleet=fleet, authority=authority, key=key)


def open_witness(folder: Path) -> Witness:
    with _state(folder) as state:
        return Witness(folder, state["contributor"], state["api"], state["api_key"])


def reset_policy(folder: Path) -> None:
    """Write the default policy. The folder need not have joined yet."""
    with writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (folder / POLICY).exists():
            (folder / POLICY).replace(folder / f"{POLICY}.old")
        write_policy(folder, Policy())


def needs_passphrase(folder: Path) -> bool:
    try:
        return is_encrypted((folder / _KEY).read_bytes())
    except OSError:
        return False


def change_passphrase(folder: Path, old: bytes | None, new: bytes | None) -> None:
    """Encrypt the node's private key anew, or with None not at all."""
    with writing(folder):
        write_file(folder / _KEY, seal_key(open_node(folder, old).key, new))


@contextmanager
def _state(folder: Path) -> Iterator[dict[str, Any]]:
    path = folder / _STATE
    try:
        state = json.loads(path.read_bytes())
        if state["format"] != FORMAT:
            raise InputError(f"{path} has the format {state['format']!r}. Upgrade fedworth.")
        yield state
    except FileNotFoundError:
        raise InputError(
            f"{folder} holds no node. Join a pool first: fedworth node join."
        ) from None
    except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or join again.") from error


def _read_key(folder: Path, passphrase: bytes | None) -> ec.EllipticCurvePrivateKey:
    path = folder / _KEY
    with suppress(OSError):
        key = unseal_key(path.read_bytes(), passphrase, path)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    raise InputError(f"{path} is missing or damaged. Restore it, or join again.")
