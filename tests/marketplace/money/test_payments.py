import csv
import hashlib
import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedworth.errors import InputError
from fedworth_marketplace.db.records import Batch
from fedworth_marketplace.errors import ConflictError, InsufficientFundsError, NotFoundError
from fedworth_marketplace.money import accounts, payments, spreadsheets
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import buyers
from tests.support import money


@pytest.fixture
def earned(stall):
    """Ada has 48.75, Ben 29.25 and Cyd 19.50. The fees are 2.50."""
    stall.order()
    stall.play([5, 3, 2])
    return stall


def export(stall, batch_id):
    pending = payments.to_pay(stall.market, batch_id)
    text = spreadsheets.pending_payments(pending, Currency()).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_a_batch_pays_those_with_details_and_carries_over_the_rest(earned, tmp_path):
    ada, ben, cyd = earned.contributors
    with pytest.raises(ConflictError, match="register theirs: Ada, Ben, Cyd"):
        money.close(earned)
    money.register(earned, ada, "Ada Clinic", "XX11 SECRET")
    money.register(earned, ben)
    first = money.close(earned)
    batch = first[ada].batch_id
    money.register(earned, ada, "Ada Clinic", "XX22 MOVED")
    assert [(row["name"], row["destination"], row["amount"]) for row in export(earned, batch)] == [
        ("Ada", "XX11 SECRET", "48.75"),
        ("Ben", "XX00 1234", "29.25"),
    ]
    with earned.market.read() as session:
        ((passed_over, amount),) = payments.carried_over(session, session.get(Batch, batch))
        assert (passed_over.id, amount) == (cyd, 1950)
        assert accounts.held(session, first[ada].contributor) == 4875

    money.mark(earned, first[ada].id, "paid")
    assert [row["name"] for row in export(earned, batch)] == ["Ben"]
    money.mark(earned, first[ben].id, "returned")
    money.register(earned, cyd)
    assert {who: each.amount for who, each in money.close(earned).items()} == {ben: 2925, cyd: 1950}
    assert [(line.kind, line.amount, line.balance) for line in money.statement(earned, ada)] == [
        ("payout", 4875, 4875),
        ("payment", -4875, 0),
        ("paid", 0, 0),
    ]
    money.assert_the_books_agree(earned, tmp_path)
    logged = (tmp_path / "export" / "entries.jsonl").read_text()
    assert not any(text in logged for text in ("Ada Clinic", "XX11 SECRET", "XX22 MOVED"))


def test_rival_requests_pay_nobody_twice(earned, tmp_path):
    ada = earned.contributors[0]
    money.register(earned, ada)

    def winners(*requests):
        def attempt(request):
            try:
                return request()
            except (ConflictError, InsufficientFundsError):
                return None

        with ThreadPoolExecutor(len(requests)) as threads:
            return [answer for answer in threads.map(attempt, requests) if answer]

    (made,) = winners(*[lambda: money.close(earned)] * 6)
    assert len(winners(*[lambda: money.mark(earned, made[ada].id, "returned")] * 6)) == 1
    both = [lambda: money.close(earned), lambda: money.withdraw(earned, ada, 4875)]
    assert len(winners(*both * 3)) == 1
    assert earned.balance(ada) == 0
    money.assert_the_books_agree(earned, tmp_path)


def test_a_wrong_mark_is_mended_by_a_reversal_unless_the_money_has_gone(earned):
    ada = earned.contributors[0]
    money.register(earned, ada)
    payment = money.close(earned)[ada].id
    paid = money.mark(earned, payment, "paid").entry
    with pytest.raises(ConflictError, match=f"already marked as paid.*reverse entry {paid}"):
        money.mark(earned, payment, "returned")
    money.reverse(earned, paid, "The bank sent it back.")
    returned = money.mark(earned, payment, "returned").entry
    assert earned.balance(ada) == 4875
    money.close(earned)
    with pytest.raises(InsufficientFundsError, match="never overdraws"):
        money.reverse(earned, returned)


def test_a_reversal_is_linked_once_and_logs_only_its_reasons_hash(stall, tmp_path):
    deposit = stall.deposit(500)
    made = money.reverse(stall, deposit, "It was Zoë's wire.", key="k")
    assert money.reverse(stall, deposit, "It was Zoë's wire.", key="k").entry == made.entry
    with pytest.raises(ConflictError, match=f"already reversed, by entry {made.entry}"):
        money.reverse(stall, deposit)
    with pytest.raises(ConflictError, match="kind `reversal`"):
        money.reverse(stall, made.entry)
    for entry in (-1, made.entry + 1, 10**30):
        with pytest.raises(NotFoundError, match=f"0 to {made.entry}"):
            money.reverse(stall, entry)
    with pytest.raises(InputError, match="A reason has 1 to"):
        money.reverse(stall, deposit - 1, " ")

    (line,) = money.statement(stall, stall.buyer.id, after=deposit)
    assert (line.amount, line.balance, line.reverses) == (-500, 100_000, deposit)
    money.assert_the_books_agree(stall, tmp_path)
    logged = (tmp_path / "export" / "entries.jsonl").read_bytes()
    assert "Zoë".encode() not in logged
    assert hashlib.sha256((line.reason_salt + line.reason).encode()).hexdigest().encode() in logged


def test_money_in_escrow_can_be_neither_withdrawn_nor_reversed(stall):
    deposit = stall.log_size() - 1
    stall.order(100)
    with pytest.raises(InsufficientFundsError, match=r"holds 999\.00 USD. Money in escrow"):
        money.withdraw(stall, stall.buyer.id, 99_901)
    with pytest.raises(InsufficientFundsError):
        money.reverse(stall, deposit)
    money.withdraw(stall, stall.buyer.id, 99_900)
    assert stall.balance() == 0


def test_a_name_of_two_accounts_names_neither(stall):
    with stall.market.write() as books:
        assert accounts.find(books.session, "fees") == "fees"
        for name in ("Ada", "fees"):
            namesake, _ = buyers.create(books, name)
            with pytest.raises(ConflictError, match=namesake.id):
                accounts.find(books.session, name)
        assert accounts.find(books.session, stall.operator.id) == "fees"


def test_no_text_becomes_a_formula(earned):
    ada = earned.contributors[0]
    for typed, exported in {
        '=HYPERLINK("x")': '\'=HYPERLINK("x")',
        "+1": "'+1",
        "-1": "'-1",
        "@SUM(A1)": "'@SUM(A1)",
        "\t=1": "'=1",
        "＝1": "'＝1",
        "a;=1": "a;'=1",
        'Zürich, "A-1"': 'Zürich, "A-1"',
    }.items():
        money.confirm(earned, money.register(earned, ada, typed, typed).entry)
        payment = money.close(earned)[ada]
        (row,) = export(earned, payment.batch_id)
        assert (row["payee"], row["destination"]) == (exported, exported)
        money.mark(earned, payment.id, "returned")

    money.reverse(earned, earned.deposit(5), "=1+1")
    text = spreadsheets.statement(money.statement(earned, earned.buyer.id), Currency()).decode()
    last = list(csv.DictReader(io.StringIO(text)))[-1]
    assert (last["amount"], last["reason"]) == ("-0.05", "'=1+1")
