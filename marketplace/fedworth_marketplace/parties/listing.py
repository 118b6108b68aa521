"""What a pool tells those who think of buying from it, besides its schema and rules."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from fedworth.api.pools import MONTH, rounded_rows
from fedworth.errors import InputError
from fedworth.valuation import MAX_AMOUNT
from fedworth.valuation.payouts.split import BASIS_POINTS
from fedworth_marketplace.db.records import Node, Pool, now
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties import contributors
from fedworth_marketplace.parties.principals import clean_line

MAX_DESCRIPTION_LENGTH = 4_000
MAX_NOTE_LENGTHS = {"note": 300, "unit": 40}
MAX_ROWS = 10**12


@dataclass(frozen=True)
class Listing:
    """Sums and ranges over a pool's nodes. The fields are those of the API's `Pool`."""

    contributors: int
    online: int
    list_price: int | None
    rows: int | None
    rows_from: int
    data_months: tuple[str, str] | None


def listing_of(session: Session, pool: Pool, online: Collection[str]) -> Listing:
    """`online` holds the public keys of the connected nodes."""
    nodes = contributors.nodes_of(session, pool.id)
    joined, away = contributors.joined_and_away(nodes, online)
    counted = [node for node in nodes if node.row_count is not None]
    silent = {node.contributor_id for node in nodes if node.row_count is None}
    months = [node.data_month for node in nodes if node.data_month]
    return Listing(
        contributors=len(joined),
        online=len(joined - away),
        list_price=_list_price(pool, nodes),
        rows=rounded_rows(sum(node.row_count or 0 for node in counted)) if counted else None,
        rows_from=len(joined - silent),
        data_months=(min(months), max(months)) if months else None,
    )


def list_price(session: Session, pool: Pool) -> int | None:
    """What the contributors' asks come to as a budget, or None if nobody has one."""
    return _list_price(pool, contributors.nodes_of(session, pool.id))


def _list_price(pool: Pool, nodes: Sequence[Node]) -> int | None:
    asks = defaultdict[str, int](int)
    for node in nodes:
        ask = (pool.default_ask or 0) if node.ask is None else node.ask
        asks[node.contributor_id] = max(asks[node.contributor_id], ask)
    if not any(asks.values()):
        return None
    kept = BASIS_POINTS - pool.fee_basis_points
    price = -(-sum(asks.values()) * BASIS_POINTS // kept) if kept else MAX_AMOUNT
    # To two digits, so that the change at a join does not give the newcomer's ask exactly.
    step: int = 10 ** max(len(str(price)) - 2, 0)
    return min(max(-(-price // step) * step, pool.least_budget), MAX_AMOUNT)


def describe(pool: Pool, description: str | None) -> None:
    """Empty text, or None, removes the description."""
    text = unicodedata.normalize("NFC", "\n".join((description or "").strip().splitlines()))
    if len(text) > MAX_DESCRIPTION_LENGTH:
        raise InputError(
            f"A description has at most {MAX_DESCRIPTION_LENGTH:,} characters, not {len(text):,}."
        )
    if any(each not in "\n\t" and unicodedata.category(each) in ("Cc", "Cs") for each in text):
        raise InputError("A description holds no control characters but line breaks and tabs.")
    pool.description = text or None


def column_names(pool: Pool) -> list[str]:
    """Those that can have a note and a unit: the label first, then the schema's columns."""
    return [pool.schema["label"], *(column["name"] for column in pool.schema.get("columns", []))]


def annotate(pool: Pool, changes: Mapping[str, Mapping[str, str | None]]) -> None:
    """Set the `note` and `unit` of columns. An empty one is removed, and one not given stays."""
    names, notes = set(column_names(pool)), dict(pool.column_notes or {})
    for name, given in changes.items():
        if name not in names:
            raise InputError(
                f"The pool {pool.name!r} has no column {name[:200]!r}. Spell it as the schema does."
            )
        notes[name] = {
            part: clean_line(text, f"The {part} of {name!r}", MAX_NOTE_LENGTHS[part])
            for part, text in {**notes.get(name, {}), **given}.items()
            if text and text.strip()
        }
    pool.column_notes = {name: note for name, note in notes.items() if note} or None


def publish(
    books: Books, node: Node, *, ask: int | None, rows: int | None, data_month: str | None
) -> None:
    """Replace all that a node has declared. None takes a declaration back."""
    if node.left:
        raise ConflictError(f"This node was {node.left}, and is in no listing.")
    if ask:
        accounts.check_amount(ask, "An ask", books.currency)
    if rows is not None and not 0 <= rows <= MAX_ROWS:
        raise InputError(f"A node's rows are a count from 0 to {MAX_ROWS:,}.")
    if data_month is not None:
        if not re.fullmatch(MONTH, data_month):
            raise InputError("The month of a node's data is written like 2026-03.")
        if data_month > f"{now():%Y-%m}":
            raise InputError(f"The month of the node's data, {data_month}, is in the future.")
    node.ask, node.data_month = ask, data_month
    node.row_count = None if rows is None else rounded_rows(rows)
