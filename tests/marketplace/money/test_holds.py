"""A payment to changed details waits for the operator, whatever the tables say."""

import pytest
from sqlalchemy import delete, update

from fedworth.errors import InputError
from fedworth_marketplace import audit
from fedworth_marketplace.db.records import DetailsEntry, PaymentDetails
from fedworth_marketplace.errors import ConflictError, DamagedError, NotFoundError
from fedworth_marketplace.money import details, payments
from tests.support import money
from tests.support.banks import DUTCH, FRENCH, GERMAN
from tests.support.market import Stall


@pytest.fixture
def stall(tmp_path):
    """Ada and Ben have earned 25.00 and 75.00, and have given their first details."""
    stall = Stall(tmp_path, ("Ada", "Ben"))
    stall.order()
    stall.play([1, 3])
    stall.ada, stall.ben = stall.contributors
    for each in stall.contributors:
        assert not money.register(stall, each, destination=GERMAN).held
    return stall


def to_pay(stall, payment):
    return [each.destination for each in payments.to_pay(stall.market, payment.batch_id)]


def test_a_change_is_held_until_it_is_confirmed_and_then_never_again(stall, tmp_path):
    changed = money.register(stall, stall.ada, destination=DUTCH)
    payment = money.close(stall)[stall.ada]
    assert (changed.held, to_pay(stall, payment)) == (True, [GERMAN])
    with pytest.raises(ConflictError, match="is held"):
        money.mark(stall, payment.id, "paid")
    size = stall.log_size()
    assert [money.confirm(stall, changed.entry).held for _ in range(2)] == [False, False]
    assert (stall.log_size(), to_pay(stall, payment)) == (size + 1, [DUTCH, GERMAN])
    money.mark(stall, payment.id, "returned")
    assert to_pay(stall, money.close(stall)[stall.ada]) == [DUTCH]
    audit.verify_live(stall.market.engine, stall.verifier_key)
    money.assert_the_books_agree(stall, tmp_path)


def test_details_that_were_replaced_cannot_be_confirmed_and_their_payment_goes_back(stall):
    stolen = money.register(stall, stall.ada, destination=DUTCH)
    payment = money.close(stall)[stall.ada]
    mended = money.register(stall, stall.ada, destination=FRENCH)
    with pytest.raises(ConflictError, match="replaced since"):
        money.confirm(stall, stolen.entry)
    money.confirm(stall, mended.entry)
    assert to_pay(stall, payment) == [GERMAN]
    money.reverse(stall, money.mark(stall, payment.id, "returned").entry)
    assert to_pay(stall, payment) == [GERMAN]
    money.mark(stall, payment.id, "returned")
    again = money.close(stall)[stall.ada]
    assert (again.amount, to_pay(stall, again)) == (2500, [FRENCH])


def test_the_same_details_again_neither_start_nor_end_a_hold(stall):
    size = stall.log_size()
    assert not money.register(stall, stall.ada, destination=GERMAN).held
    first, again = (money.register(stall, stall.ada, "Another", GERMAN) for _ in range(2))
    assert (first.held, again, stall.log_size()) == (True, first, size + 1)


def test_a_wrong_iban_or_entry_changes_nothing(stall):
    size = stall.log_size()
    with pytest.raises(InputError, match="mistyped"):
        money.register(stall, stall.ada, destination=GERMAN.replace("89", "98"))
    for entry in (0, size):
        with pytest.raises(NotFoundError, match="sets no payment details"):
            money.confirm(stall, entry)
    assert stall.log_size() == size


@pytest.mark.parametrize(("destination", "held"), [("XX00", False), ("XX01", True)])
def test_details_of_the_first_release_are_held_only_when_changed(tmp_path, destination, held):
    stall = Stall(tmp_path, ("Ada",))
    (ada,) = stall.contributors
    with stall.market.write() as books:
        old = {"payee": "Ada", "destination": "XX00", "updated_at": stall.operator.created_at}
        books.session.add(PaymentDetails(contributor_id=ada, **old))
    with stall.market.read() as session:
        assert [(each.held, each.entry) for each in details.page(session, "", 9)] == [(False, None)]
    saved = money.register(stall, ada, "Ada", destination)
    assert (saved.held, saved.entry) == (held, stall.log_size() - 1)


def test_no_edit_of_the_tables_releases_a_payment(stall):
    money.register(stall, stall.ada, destination=DUTCH)
    payment = money.close(stall)[stall.ada]
    with stall.market.engine.begin() as connection:
        connection.execute(delete(DetailsEntry))
    with pytest.raises(DamagedError, match="is pending"):
        to_pay(stall, payment)
    with pytest.raises(DamagedError, match="not confirmed"):
        money.mark(stall, payment.id, "paid")


def test_the_operator_is_not_asked_to_confirm_a_row_that_was_edited(stall):
    changed = money.register(stall, stall.ada, destination=DUTCH)
    with stall.market.engine.begin() as connection:
        connection.execute(update(PaymentDetails).values(destination=GERMAN))
    with pytest.raises(DamagedError, match="not the log's"):
        money.confirm(stall, changed.entry)
