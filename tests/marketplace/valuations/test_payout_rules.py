"""The stall's contributors hold 10, 20 and 30 rows."""

import json
from dataclasses import replace

import pytest

from fedworth import proofs
from fedworth.valuation import PAYOUT_RULES
from fedworth_marketplace import audit
from fedworth_marketplace.ledger import receipts
from fedworth_marketplace.parties import pools
from fedworth_server.console.explanation import explain
from fedworth_server.orders.reports import report_of
from tests.support import toy_method, toy_rule
from tests.support.market import Stall


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Settled under the toy rule, by the toy method, with a cap of 25 rows."""
    toy_method.register(monkeypatch)
    toy_rule.register(monkeypatch)
    stall = Stall(tmp_path, fee_basis_points=2000, weight_cap=25, payout_rule="by_rows")
    stall.settled = stall.order(8750, method="rising")
    stall.play([0.9, -0.2, 0.1])
    yield stall
    stall.market.engine.dispose()


def receipt_of(stall, contributor):
    with stall.market.read() as session:
        (text,) = receipts.page(session, contributor, 0, 10).values()
    return text


def test_an_order_is_paid_receipted_and_audited_under_its_rule(toy):
    assert [toy.balance(each) for each in toy.contributors] == [2000, 0, 5000]
    said = [proofs.verify_receipt(receipt_of(toy, c), toy.verifier_key) for c in toy.contributors]
    assert [each.amount for each in said] == [2000, 0, 5000]
    assert audit.verify_live(toy.market.engine, toy.verifier_key).settled == 1


def test_the_terms_keep_their_rule_when_the_pools_changes(toy):
    toy.order(8750)
    with toy.market.write() as books:
        pool = pools.get(books.session, "pool")
        rules = replace(pools.rules_of(pool), payout_rule="proportional")
        pools.change(books, pool, rules, closed=False)
    toy.order(8750)
    paid = [list(toy.play([9, -2, 1]).payouts.values()) for _ in range(2)]
    assert paid == [[2000, 0, 5000], [6300, 0, 700]]
    assert audit.verify_live(toy.market.engine, toy.verifier_key).settled == 3


def test_the_audit_works_out_the_weights_itself(toy, tmp_path, monkeypatch):
    audit.export(toy.market.engine, tmp_path / "export")
    doubled = replace(toy_rule.BY_ROWS, weigh=lambda o: [2 * w for w in toy_rule.BY_ROWS.weigh(o)])
    monkeypatch.setitem(PAYOUT_RULES, "by_rows", doubled)
    with pytest.raises(audit.WrongEntryError, match="pays on a weight of"):
        audit.verify(tmp_path / "export", toy.verifier_key)
    monkeypatch.delitem(PAYOUT_RULES, "by_rows")
    with pytest.raises(audit.WrongEntryError, match="payout rule 'by-rows-v1' is unknown"):
        audit.verify(tmp_path / "export", toy.verifier_key)


def test_the_explanation_and_the_report_follow_the_rule(toy):
    with toy.market.read() as session:
        why = explain(session, toy.valuation(toy.settled), toy.contributors[0], toy.market.currency)
    assert (why.rule.name, why.arithmetic.rounded_down) == ("by_rows", 2000)
    page = report_of(toy.market, toy.buyer, toy.settled).to_html().decode()
    # Every other semivalue is paid by rows too. In proportion, the first would get 63.00.
    assert "Rising weights" in page
    assert page.count("50.00") >= 6
    assert "63.00" not in page


def test_a_proportional_payout_has_the_released_fields_and_no_others(stall):
    stall.order()
    stall.play([3, -1, 1])
    entry = json.loads(json.loads(receipt_of(stall, stall.contributors[1]))["payout"]["entry"])
    assert entry["event"].keys() == {
        *("kind", "valuation", "contributor", "value", "stderr"),
        *("positive_sum", "pot", "amount", "shared_by"),
    }
