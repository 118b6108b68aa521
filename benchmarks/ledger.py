"""How appends, proofs and audits grow with the log, on SQLite. `python -m benchmarks.ledger`."""

import json
import math
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch
from sqlalchemy import insert

from benchmarks.measuring import Figure, UnavailableError, print_table, seconds
from fedworth import __version__, proofs
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import Account, Pool, Posting, Principal, ValuationRecord, now
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import pools
from fedworth_marketplace.valuations.orders import sha256
from fedworth_server.home.folder import open_home

SMALL, LARGE = 1_000, 100_000
BUYERS, CALLS, REPEATS = 100, 100, 9

# A process of its own, whose peak is the audit's alone.
_AUDIT = """
import json, pathlib, re, sys, time
from fedworth_marketplace import audit
from fedworth_marketplace.db import database
kind, place, key = sys.argv[1:]
started = time.process_time()
if kind == "live":
    report = audit.verify_live(database.connect(place), key)
else:
    report = audit.verify(pathlib.Path(place), key)
took = time.process_time() - started
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())
print(json.dumps([report.entries, took, int(peak[1]) * 1024 / 1e6]))
"""


def history(pool: Pool) -> Iterator[entries.Event]:
    """Buyers deposit, order, are refunded and withdraw. Evidence is left out: its cost is the
    estimator's, and doesn't depend on the log's length."""
    for number in range(LARGE):
        buyer, valuation = f"buyer_{number % BUYERS:020x}", f"valuation_{number:020x}"
        yield entries.Deposit(buyer=buyer, amount=1000)
        yield entries.Terms(
            approval_seconds=900,
            absence_seconds=300,
            validation_days=30,
            valuation=valuation,
            buyer=buyer,
            pool=pool.id,
            budget=1000,
            currency="USD",
            decimals=2,
            fee_basis_points=0,
            payout_rule="largest-remainder-v1",
            fewest_contributors=2,
            settings={"method": {"name": "delta"}},
            seed=None,
            schema_sha256=sha256(proofs.canonical_json(pool.schema)),
            validation_sha256="0" * 64,
            merge_copies=True,
            software=__version__,
        )
        yield entries.Refunded(valuation=valuation, buyer=buyer, amount=1000, cause="cancelled")
        yield entries.Withdrawal(account=buyer, amount=900)


def fill(market: Marketplace, size: int) -> None:
    """The log is written as the marketplace writes it, and the other tables in bulk."""
    balances, postings, valuations = Counter[str](), [], []
    with market.write() as books:
        pool = pools.create(
            books, "pool", {}, pools.Rules(payout_rule="proportional", challenges=0, most_work=0)
        )
        for index, event in zip(range(1, size), history(pool), strict=False):
            log.append(books.session, index, event)
            if isinstance(event, entries.Refunded):
                ids = {"id": event.valuation, "buyer_id": event.buyer, "pool_id": pool.id}
                ending = {"state": "refunded", "refund": event.amount, "ended_at": now()}
                valuations.append(ids | ending | {"terms_entry": index - 1})
            moved = event.transfer()
            for account, amount in ((moved.source, -moved.amount), (moved.target, moved.amount)):
                balances[account] += amount
                postings.append({"entry": index, "account_id": account, "amount": amount})
        books.charter.log_size = size
        accounts = [{"id": account, "balance": left} for account, left in balances.items()]
        buyers = [each for each in balances if each.startswith("buyer_")]
        books.session.add_all(Principal(id=each, role="buyer", name=each) for each in buyers)
        books.session.execute(insert(ValuationRecord), valuations)
        books.session.execute(insert(Account), accounts)
        books.session.execute(insert(Posting), postings)


def append(market: Marketplace) -> None:
    for _ in range(CALLS):
        with market.write() as books:
            books.record(entries.Deposit(buyer="buyer_00", amount=1))


def prove(proof: Callable[..., object], market: Marketplace) -> None:
    draw = random.Random(0)
    with market.read() as session:
        size = log.latest_checkpoint(session).size
        for _ in range(CALLS):
            proof(draw.randrange(size), size, log.hashes(session))


def audited(kind: str, market: Marketplace, folder: Path) -> tuple[float, float]:
    """Seconds for each entry, and the peak in MB."""
    if not Path("/proc/self/status").exists():
        raise UnavailableError("needs Linux, to read a process's peak memory")
    place = str(market.engine.url) if kind == "live" else str(folder)
    command = [sys.executable, "-c", _AUDIT, kind, place, market.verifier_key]
    count, took, peak = json.loads(subprocess.check_output(command))
    return took / count, peak


def measure(device: torch.device | None = None) -> Iterator[Figure]:
    sizes = f"{LARGE:,} entries against {SMALL:,}"
    with ExitStack() as stack:
        folder, markets = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for size in (LARGE, SMALL):
            markets[size] = stack.enter_context(closing(open_home(folder / f"{size}"))).market
            fill(markets[size], size)
            audit.export(markets[size].engine, folder / f"{size}.export")

        for kind in ("offline", "live"):
            (slow, high), (fast, low) = (
                audited(kind, market, folder / f"{size}.export") for size, market in markets.items()
            )
            yield Figure(
                f"{kind} audit, peak memory, {sizes}",
                *(f"{peak:.0f} MB" for peak in (high, low)),
                high / low,
                most=1.2,
            )
            yield Figure(
                f"{kind} audit, processor time an entry, {sizes}",
                *(f"{1e6 * each:.0f} µs" for each in (slow, fast)),
                slow / fast,
                most=1.5,
            )

        # A logarithm grows by 5/3 over this range, and anything linear a hundredfold.
        bound = round(1.25 * math.log(LARGE) / math.log(SMALL), 1)
        for name, work in {
            "an inclusion proof": partial(prove, proofs.inclusion_proof),
            "a consistency proof": partial(prove, proofs.consistency_proof),
            "a deposit, signed and committed": append,
        }.items():
            # In turns, so that other load on the machine meets both alike.
            turns = [
                [seconds(partial(work, market), repeats=1) / CALLS for market in markets.values()]
                for _ in range(REPEATS)
            ]
            large, small = map(min, zip(*turns, strict=True))
            times = (f"{1000 * each:.2f} ms" for each in (large, small))
            yield Figure(f"{name}, {sizes}", *times, large / small, most=bound)


if __name__ == "__main__":
    print_table(measure())
