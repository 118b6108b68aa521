"""Pools: a schema to which contributors offer data, and the rules for buying from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from sqlalchemy import Select, or_, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth.proofs import canonical_json
from fedworth.valuation import MAX_AMOUNT, PAYOUT_RULES, pool_methods
from fedworth.valuation.payouts.split import BASIS_POINTS
from fedworth_marketplace.db.records import Invitation, Node, Pool, Principal, new_id, now
from fedworth_marketplace.errors import ConflictError, NotFoundError
from fedworth_marketplace.ledger.entries import PoolChanged
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import accounts
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties.principals import Role, clean_line, clean_name

MAX_LICENCE_LENGTH = 500
MAX_WAIT_SECONDS = 7 * 24 * 3600
MAX_VALIDATION_DAYS = 3650
MAX_WORK = 10**9
DEFAULT_CHALLENGES, MAX_CHALLENGES = 12, 1000


def default_methods() -> list[str]:
    """A baseline splits money only where an operator asks for that."""
    return [name for name, kind in pool_methods().items() if not kind.baseline]


@dataclass(frozen=True)
class Rules:
    least_budget: int = 1
    fewest_contributors: int = 2
    methods: Sequence[str] = field(default_factory=default_methods)
    buyers_choose_seed: bool = False
    fee_basis_points: int = 0
    licence: str | None = None
    """Of the delivered model. It is part of every valuation's terms, and so of the log."""
    absence_seconds: int = 300
    """How long a job waits for a node that is away, before it drops the contributor."""
    approval_seconds: int = 900
    """How long a roster waits for owners who approve each job."""
    validation_days: int = 30
    """How long after a valuation's end its validation set and its start are deleted."""
    merge_copies: bool = True
    """Contributors who hold the same rows, or nearly, are one player and share its payout."""
    weight_cap: int | None = None
    """The most rows that a contributor counts for. A larger one's rows are weighed down."""
    default_model: str = "auto"
    """For orders that name none. `logistic` stands for `ridge` where the label is a number."""
    payout_rule: str = "steady"
    """A name in `PAYOUT_RULES`. Each order's terms fix it."""
    default_ask: int | None = None
    """The least pay for being in a delivered model, of a contributor who states no ask."""
    row_values: bool = False
    """After settlement, nodes may fetch vectors by which they rank their own rows."""
    challenges: int = DEFAULT_CHALLENGES
    """How many coalitions are trained again, so that an auditor can check the recorded scores."""
    most_work: int = 7200
    """The most seconds that a job may cost a node's core for each 1,000 rows. 0 for no limit."""


def create(books: Books, name: str, schema: dict[str, Any], rules: Rules) -> Pool:
    name, rules = _free_name(books.session, name), _checked(rules, schema, books.currency)
    # Terms commit to the schema's canonical form, so one that has none could never be bought from.
    canonical_json(schema)
    pool = Pool(id=new_id("pool"), name=name, schema=schema, **asdict(rules))
    books.session.add(pool)
    books.session.flush()
    return pool


def rename(books: Books, pool: Pool, name: str) -> None:
    """The log and the nodes know a pool by its id."""
    if clean_name(name) != pool.name:
        pool.name = _free_name(books.session, name)


def _free_name(session: Session, name: str) -> str:
    name = clean_name(name)
    if "/" in name or name in (".", ".."):
        raise InputError("A pool's name is part of its URL, so it is no path: leave out `/`.")
    if _find(session, name):
        raise ConflictError(f"There is already a pool named {name!r}. Choose another name.")
    return name


def rules_of(pool: Pool) -> Rules:
    stored = Rules(**{rule.name: getattr(pool, rule.name) for rule in fields(Rules)})
    return replace(stored, default_model=pool.default_model or _linear_model(pool.schema))


def change(books: Books, pool: Pool, rules: Rules, *, closed: bool) -> None:
    """Set the rules for future orders, and log them if anything changes.

    An order that is already placed has its own in its terms, and runs although the pool closes.
    """
    rules, before = _checked(rules, pool.schema, books.currency), rules_of(pool)
    if rules == before and closed == bool(pool.closed_at):
        return
    if rules != before:
        for name, value in asdict(rules).items():
            setattr(pool, name, value)
        pool.changed_at = now()
    pool.closed_at = (pool.closed_at or now()) if closed else None
    books.record(PoolChanged(pool=pool.id, closed=closed, **asdict(rules)))


def _checked(rules: Rules, schema: dict[str, Any], currency: Currency) -> Rules:
    licence = rules.licence and clean_line(rules.licence, "A licence", MAX_LICENCE_LENGTH)
    accounts.check_amount(rules.least_budget, "The least budget", currency)
    if rules.default_ask:
        accounts.check_amount(rules.default_ask, "The default ask", currency)
    if not 1 <= rules.fewest_contributors <= MAX_AMOUNT:
        raise InputError("The fewest contributors of a pool must be a count of at least 1.")
    if not 0 <= rules.fee_basis_points <= BASIS_POINTS:
        raise InputError(f"A fee is 0 to {BASIS_POINTS} basis points; 250 is 2.5%.")
    if not rules.methods or not set(rules.methods) <= set(pool_methods()):
        raise InputError(
            f"A pool allows one or more of these methods: {', '.join(pool_methods())}."
        )
    for rule, least, most in (
        ("absence_seconds", 1, MAX_WAIT_SECONDS),
        ("approval_seconds", 0, MAX_WAIT_SECONDS),
        ("validation_days", 0, MAX_VALIDATION_DAYS),
        ("challenges", 0, MAX_CHALLENGES),
        ("most_work", 0, MAX_WORK),
    ):
        if not least <= getattr(rules, rule) <= most:
            raise InputError(f"A pool's {rule} must lie between {least} and {most:,}.")
    if rules.weight_cap is not None and not 1 <= rules.weight_cap <= MAX_AMOUNT:
        raise InputError(
            "A pool's weight_cap is a count of rows, at least 1. For none, leave it out."
        )
    if rules.payout_rule not in PAYOUT_RULES:
        raise InputError(
            f"A pool's payout_rule is {' or '.join(PAYOUT_RULES)}, not {rules.payout_rule!r}."
        )
    linear = _linear_model(schema)
    default_model = linear if rules.default_model == "logistic" else rules.default_model
    if default_model not in ("auto", linear):
        raise InputError(f"A pool's default_model is auto or {linear}, not {default_model!r}.")
    return replace(
        rules,
        methods=list(dict.fromkeys(rules.methods)),
        licence=licence or None,
        default_model=default_model,
        default_ask=rules.default_ask or None,
    )


def _linear_model(schema: dict[str, Any]) -> str:
    return "logistic" if schema.get("classes") else "ridge"


def get(session: Session, id_or_name: str, caller: Principal | None = None) -> Pool:
    """A `caller` who is a contributor finds only its own pools."""
    pool = _find(session, clean_name(id_or_name), caller)
    if pool is None:
        raise NotFoundError(f"There is no pool {id_or_name!r}. List the pools to see their names.")
    return pool


def page(session: Session, caller: Principal, after: str, limit: int) -> Sequence[Pool]:
    """By name, starting after the name `after`."""
    query = _seen_by(caller).where(Pool.name > after).order_by(Pool.name).limit(limit)
    return session.scalars(query).all()


def _seen_by(caller: Principal | None) -> Select[Pool]:
    """A contributor sees the pools that a node of its own has joined, or that it is invited to."""
    if caller is None or caller.role != Role.CONTRIBUTOR:
        return select(Pool)
    good = Invitation.cancelled.is_(False) & (Invitation.expires_at > now())
    invited = select(Invitation.pool_id).where(Invitation.contributor_id == caller.id, good)
    joined = select(Node.pool_id).where(Node.contributor_id == caller.id)
    return select(Pool).where(or_(Pool.id.in_(joined), Pool.id.in_(invited)))


def _find(session: Session, id_or_name: str, caller: Principal | None = None) -> Pool | None:
    query = _seen_by(caller).where(or_(Pool.id == id_or_name, Pool.name == id_or_name))
    return session.scalars(query).first()


def check_open(pool: Pool) -> None:
    if pool.closed_at:
        raise ConflictError(
            f"The pool {pool.name!r} was closed on {pool.closed_at:%Y-%m-%d}. It gives no quotes, "
            "and takes no orders and no new nodes. Only the operator can reopen it."
        )


def check_budget(pool: Pool, budget: int, currency: Currency) -> None:
    accounts.check_amount(budget, "A budget", currency)
    if budget < pool.least_budget:
        raise InputError(
            f"The pool {pool.name!r} takes budgets from {currency.format(pool.least_budget)}, "
            f"and this one is {currency.format(budget)}."
        )


def check_method(pool: Pool, method: str) -> None:
    if method not in pool.methods:
        raise InputError(
            f"The pool {pool.name!r} does not allow the method {method!r}. "
            f"Choose from: {', '.join(pool.methods)}."
        )
