"""Every money operation, in seeded random orders, against a model of a few dictionaries."""

import itertools
from collections import Counter
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from fedworth_marketplace.errors import ConflictError, InsufficientFundsError
from fedworth_marketplace.money import accounts
from fedworth_marketplace.valuations import jobs, leases
from tests.support import money
from tests.support.market import Stall

PICK = st.integers(0, 999)
AMOUNT = st.integers(1, 60_000)
WORTHS = st.lists(st.sampled_from([3, 1, 2, 7, 0, -1]), min_size=3, max_size=3)


def pick(options, number):
    return list(options)[number % len(options)]


class Ledger(RuleBasedStateMachine):
    def __init__(self, stall, folder, seen):
        super().__init__()
        self.stall, self.folder, self.seen = stall, folder, seen
        self.buyer = stall.buyer.id
        self.owners = [self.buyer, "fees", *stall.contributors]
        self.balances = Counter({"outside": -100_000, self.buyer: 100_000})
        self.queue, self.payable, self.payments, self.requests = {}, set(), {}, []
        self.reversible = {stall.log_size() - 1: ("outside", self.buyer, 100_000)}
        self.keys = map(str, itertools.count())

    def move(self, source, target, amount):
        self.balances[source] -= amount
        self.balances[target] += amount

    def send(self, name, request, refusal=None):
        """The answer, or None after the refusal that the model foresaw."""
        self.seen[name, bool(refusal)] += 1
        request, size = partial(request, key=next(self.keys)), self.stall.log_size()
        if not refusal:
            self.requests.append(request)
            return request()
        with pytest.raises(refusal):
            request()
        assert self.stall.log_size() == size
        return None

    def short(self, account, amount):
        return account != "outside" and self.balances[account] < amount and InsufficientFundsError

    @initialize(worths=WORTHS)
    def start_with_earnings(self, worths):
        self.order(9_999)
        self.settle(worths)
        self.register(0)

    @rule(amount=AMOUNT)
    def deposit(self, amount):
        entry = self.send("deposit", partial(self.stall.deposit, amount))
        self.move("outside", self.buyer, amount)
        self.reversible[entry] = ("outside", self.buyer, amount)

    @rule(who=PICK, beyond=st.sampled_from([-500, -1, 0, 1]))
    def withdraw(self, who, beyond):
        account = pick(self.owners, who)
        amount = max(1, self.balances[account] + beyond)
        request = partial(money.withdraw, self.stall, account, amount)
        if entry := self.send("withdraw", request, self.short(account, amount)):
            self.move(account, "outside", amount)
            self.reversible[entry] = (account, "outside", amount)

    @rule(budget=AMOUNT)
    def order(self, budget):
        request = partial(self.stall.order, budget)
        if valuation := self.send("order", request, self.short(self.buyer, budget)):
            self.move(self.buyer, f"escrow:{valuation}", budget)
            self.queue[valuation] = budget

    @precondition(lambda self: self.queue)
    @rule(worths=WORTHS)
    def settle(self, worths):
        valuation = pick(self.queue, 0)
        escrow, budget = f"escrow:{valuation}", self.queue.pop(valuation)
        self.stall.play(worths)
        paid = {c: w for c, w in zip(self.stall.contributors, worths, strict=True) if w > 0}
        if not paid:
            self.move(escrow, self.buyer, budget)
            return
        self.move(escrow, "fees", budget // 40)
        pot, total = budget - budget // 40, sum(paid.values())
        for contributor, worth in paid.items():
            self.move(escrow, contributor, pot * worth // total)
        in_line = sorted(paid, key=lambda each: (-(pot * paid[each] % total), each))
        for contributor in in_line[: self.balances[escrow]]:
            self.move(escrow, contributor, 1)
        assert not jobs.fail(self.stall.market, valuation, "Too late.", lease=leases.FIRST)

    @precondition(lambda self: self.queue)
    @rule(which=PICK)
    def fail(self, which):
        valuation = pick(self.queue, which)
        assert jobs.fail(self.stall.market, valuation, "A node left.", lease=leases.FIRST)
        self.move(f"escrow:{valuation}", self.buyer, self.queue.pop(valuation))

    @rule(who=PICK)
    def register(self, who):
        contributor = pick(self.stall.contributors, who)
        money.register(self.stall, contributor)
        self.payable.add(contributor)

    @rule()
    def close(self):
        due = {each: self.balances[each] for each in self.payable if self.balances[each]}
        made = self.send("close", partial(money.close, self.stall), not due and ConflictError) or {}
        assert {contributor: payment.amount for contributor, payment in made.items()} == due
        for contributor, payment in made.items():
            self.move(contributor, payment.id, payment.amount)
            self.payments[payment.id] = (contributor, payment.amount)

    @precondition(lambda self: self.payments)
    @rule(which=PICK, state=st.sampled_from(["paid", "returned"]))
    def mark(self, which, state):
        payment = pick(self.payments, which)
        contributor, amount = self.payments[payment]
        request = partial(money.mark, self.stall, payment, state)
        if marked := self.send("mark", request, not self.balances[payment] and ConflictError):
            moved = (payment, "outside" if state == "paid" else contributor, amount)
            self.move(*moved)
            self.reversible[marked.entry] = moved

    @rule(which=PICK, anywhere=st.booleans())
    def reverse(self, which, anywhere):
        everything = range(self.stall.log_size())
        entry = pick(everything if anywhere or not self.reversible else self.reversible, -which - 1)
        request = partial(money.reverse, self.stall, entry)
        if entry not in self.reversible:
            self.send("reverse", request, ConflictError)
            return
        source, target, amount = self.reversible[entry]
        if self.send("reverse", request, self.short(target, amount)):
            self.move(target, source, amount)
            del self.reversible[entry]

    @rule(which=PICK)
    def repeat(self, which):
        self.seen["repeat", False] += 1
        size = self.stall.log_size()
        pick(self.requests, -which - 1)()
        assert self.stall.log_size() == size

    @invariant()
    def balances_are_the_models(self):
        assert money.balances(self.stall) == {k: v for k, v in self.balances.items() if v}
        with self.stall.market.read() as session:
            assert accounts.held(session, self.stall.buyer) == sum(self.queue.values())

    def teardown(self):
        try:
            for account in self.owners:
                lines = money.statement(self.stall, account)
                assert (lines[-1].balance if lines else 0) == self.balances[account]
            money.assert_the_books_agree(self.stall, self.folder)
        finally:
            self.stall.market.engine.dispose()


@pytest.mark.parametrize(("kind", "examples"), [("sqlite", 10), ("postgresql", 5)])
def test_every_operation_agrees_with_a_simple_model(kind, examples, tmp_path_factory, request):
    seen = Counter()

    def ledger():
        folder = tmp_path_factory.mktemp("ledger")
        url = request.getfixturevalue("new_postgres_database")() if kind == "postgresql" else None
        return Ledger(Stall(folder, database=url, fee_basis_points=250), folder, seen)

    quick = settings(
        max_examples=examples,
        stateful_step_count=40,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(ledger, settings=quick)
    # A run that never gets as far as some operation would pass without having tested it.
    done = sorted(name for name, refused in seen if not refused)
    assert done == ["close", "deposit", "mark", "order", "repeat", "reverse", "withdraw"]
