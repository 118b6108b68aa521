"""Hold the tables of principals, pools and nodes to the log."""

from dataclasses import dataclass

from sqlalchemy import select

from fedworth.proofs import canonical_json
from fedworth_marketplace.audit.stored import About, Stored, readable, surplus, wrong
from fedworth_marketplace.db.records import Node, Pool, Principal
from fedworth_marketplace.errors import DamagedError
from fedworth_marketplace.ledger import entries, pool_rules
from fedworth_marketplace.parties import pools
from fedworth_marketplace.valuations.orders import sha256


@dataclass
class _PoolHistory:
    index: int
    """Of the last change, or else of the first order."""
    rules: pool_rules.Logged
    closed_at: About | None = None


class PartyRows:
    def __init__(self, stored: Stored) -> None:
        self._stored, self._joined = stored, stored.cursor(Node.entry, Node.id)
        self._nodes: dict[str, tuple[str, int]] = {}
        """Id and entry of those that have not left, by public key."""
        self._pools: dict[str, _PoolHistory] = {}
        self._schemas: dict[tuple[str, str], int] = {}
        self._parties: dict[str, int] = {}

    def compare(self, entry: entries.Entry) -> None:
        event, index = entry.event, entry.index
        nodes = self._joined.take(index)
        match event:
            case entries.NodeJoined():
                self._join(entry, event, nodes.pop()[1] if nodes else None)
            case entries.NodeLeft():
                row = self._stored.get(Node, self._nodes.pop(event.public_key)[0], index)
                self._stored.hold(row, index, left=event.cause, left_at=About(entry.time))
            case entries.Deposit():
                self._parties.setdefault(event.buyer, index)
            case entries.Terms():
                self._pools.setdefault(event.pool, _PoolHistory(index, event))
                self._schemas.setdefault((event.pool, event.schema_sha256), index)
            case entries.PoolChanged():
                before = self._pools.get(event.pool)
                closed_at = (before and before.closed_at) or About(entry.time)
                self._pools[event.pool] = _PoolHistory(
                    index, event, closed_at if event.closed else None
                )
        for _, node in nodes:
            raise surplus(Node.__tablename__, node)

    def finish(self) -> None:
        stored = self._stored
        self._joined.finish()
        for node, index in self._nodes.values():
            stored.hold(stored.get(Node, node, index), index, left=None, left_at=None)
        for party, index in self._parties.items():
            stored.get(Principal, party, index)
        for party, role in stored.stream(select(Principal.id, Principal.role)):
            if role != str(party).partition("_")[0]:
                raise DamagedError(f"It gives {party} another `role` than its id does.")
        for (pool, logged), index in self._schemas.items():
            row = stored.get(Pool, pool, index)
            with readable(Pool, pool):
                if sha256(canonical_json(row.schema)) != logged:
                    raise wrong(row, index, "has another `schema` than the terms commit to")
        for pool, history in self._pools.items():
            self._compare_pool(stored.get(Pool, pool, history.index), history)
        closed = select(Pool.id).where(Pool.closed_at.is_not(None))
        for pool in sorted({*stored.session.scalars(closed)} - self._pools.keys()):
            raise DamagedError(f"No entry closed {pool}.")

    def _join(self, entry: entries.Entry, joined: entries.NodeJoined, node: str | None) -> None:
        index = entry.index
        node = node or self._stored.session.scalar(
            select(Node.id).where(Node.public_key == joined.public_key)
        )
        if node is None:
            raise DamagedError(f"It lacks the node of {joined.contributor} that joined.", index)
        self._stored.hold(
            self._stored.get(Node, node, index),
            index,
            entry=index,
            contributor_id=joined.contributor,
            pool_id=joined.pool,
            public_key=joined.public_key,
            created_at=About(entry.time),
        )
        self._nodes[joined.public_key] = node, index
        self._parties.setdefault(joined.contributor, index)

    def _compare_pool(self, row: Pool, history: _PoolHistory) -> None:
        """A pool's first rules have no entry, but its orders' terms repeat most of them."""
        rules = history.rules
        if isinstance(rules, entries.PoolChanged):
            logged = rules.model_dump(exclude={"kind", "pool", "closed"})
            # A pool of the first release that was only closed still has a null for its model.
            if rules.default_model == pools.rules_of(row).default_model:
                del logged["default_model"]
        else:
            logged = pool_rules.stated_in(rules) | {"changed_at": None}
        self._stored.hold(row, history.index, closed_at=history.closed_at, **logged)
