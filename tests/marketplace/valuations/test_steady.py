"""`steady` from settlement to receipts and the audit, on additive games with known errors."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth.valuation import MAX_AMOUNT, Owner, estimate, recompute, sharing
from fedworth_cli.printing.receipts import say_receipts
from fedworth_marketplace import audit
from fedworth_marketplace.ledger import checks, entries, receipts
from fedworth_marketplace.valuations import jobs, orders, rosters
from fedworth_server.orders.results import result_of
from tests.support.logs import Export
from tests.support.market import MODEL, Stall, players_of

UNIT = 10**12
VALUES, ERRORS, BY_LOSS = [0.4, 0.1, 0.1, 0.2], [0.1, 0.1, 0.02, 0.1], [0.5, 0.3, 0.1, -1]
"""With 10, 20, 30 and 40 rows, the shares by rows are 0.08, 0.16, 0.24 and 0.32."""
WEIGHTS = [0.4 - 0.15, 0.16, 0.1 + 0.03, 0]


def payouts_of(terms, owners, groups):
    asks = dict.fromkeys(owners, 0)
    split = checks.split_of(terms, owners, groups, asks)
    return split, checks.payouts_of(terms, owners, groups, asks, split)


def additive(worths, errors, seed, method="shapley"):
    """Evidence whose two resamples move each worth so that its standard error is as given."""
    played = estimate(lambda sets: sets @ np.array(worths), len(worths), method, seed=seed).evidence
    moved = np.outer(played.coalitions @ np.array(errors), [1, -1]) / np.sqrt(2)
    return replace(played, resampled=moved.astype(np.float32), validation_rows=10**9)


def begun(folder, metric="accuracy", copies=(), distinct=(), **rules):
    stall = Stall(folder, ("Ada", "Ben", "Cyd", "Dan"), **{"payout_rule": "steady"} | rules)
    stall.order(5400, overrides={"metric": metric})
    stall.job = job = jobs.claim(stall.market)
    players = players_of(job, stall.keys)
    for at, count in enumerate(distinct):
        players[at] = replace(players[at], distinct=[count])
    stall.groups = [[stall.contributors[at] for at in copies]] if copies else []
    stall.seed = rosters.record_roster(
        stall.market, job.id, players, {}, stall.groups, lease=job.lease
    )
    return stall


def settle(stall, values=VALUES, errors=ERRORS, by_loss=BY_LOSS):
    if isinstance(by_loss, list):
        by_loss = additive(by_loss, [0.1] * len(values), stall.seed)
    evidence = replace(additive(values, errors, stall.seed), by_loss=by_loss)
    numbers = sharing.player_numbers(stall.contributors, stall.groups)
    result = sharing.shared(recompute(evidence), numbers)
    outcome = jobs.Outcome(evidence.to_bytes(), result, MODEL, {})
    split = jobs.settle(stall.market, stall.job.id, outcome, lease=stall.job.lease)
    audit.verify_live(stall.market.engine, stall.verifier_key)
    return list(split.payouts.values())


def receipts_of(stall):
    with stall.market.read() as session:
        pages = [receipts.page(session, each, 0, 1) for each in stall.contributors]
    return [proofs.verify_receipt(*page.values(), stall.verifier_key) for page in pages]


def passes_the_first_releases_check(payout):
    value, total = payout["value"], int(payout["positive_sum"])
    share, remainder = divmod(payout["pot"] * value, total) if value > 0 else (0, 0)
    return value <= total and payout["amount"] in (share, share + bool(remainder))


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    stall = begun(folder := tmp_path_factory.mktemp("steady"))
    assert settle(stall) == [2500, 1600, 1300, 0]
    audit.export(stall.market.engine, folder / "export")
    return stall, folder


@pytest.fixture
def export(settled, tmp_path):
    stall, folder = settled
    return Export(stall, shutil.copytree(folder / "export", tmp_path / "export"))


def test_the_buyer_and_the_receipts_show_the_measured_value_beside_the_weight(settled):
    stall, _ = settled
    with stall.market.read() as session:
        result = result_of(session, orders.get(session, stall.buyer, stall.job.id))
    assert result.payout_rule == "steady"
    expected = np.transpose([VALUES, ERRORS, WEIGHTS])
    for shown, unit in ((result.values, 1), (receipts_of(stall), UNIT)):
        found = np.array([(each.value, each.validation_stderr, each.weight) for each in shown])
        assert found / unit == pytest.approx(expected, abs=1e-7)


def test_the_command_shows_a_receipts_steps(settled, capsys):
    say_receipts(receipts_of(settled[0]), as_json=False)
    said = capsys.readouterr().out
    assert "10 of 100 rows are worth 0.08 of the 0.8 that all added" in said
    assert "Held to the measured 0.4 ± 0.15, the weight is 0.25." in said
    assert said.count("do not help") == 1
    say_receipts(receipts_of(settled[0]), as_json=True)
    assert json.loads(capsys.readouterr().out)[0]["basis"]["row_sum"] == "100"


def test_a_node_of_the_first_release_accepts_the_receipts(settled):
    for receipt in receipts_of(settled[0]):
        entry = json.loads(json.loads(receipt.text)["payout"]["entry"])
        assert passes_the_first_releases_check(entry["event"])


def test_repeated_rows_count_once_and_only_up_to_the_cap(tmp_path):
    stall = begun(tmp_path, "log_loss", distinct=[10, 4, 30, 15], weight_cap=25)
    assert settle(stall, [0.1] * 4, [1] * 4, by_loss=None) == [1000, 400, 2500, 1500]
    audit.export(stall.market.engine, tmp_path / "export")
    events = Export(stall, tmp_path / "export").events
    logged = [event.get("distinct_rows") for event in events if event["kind"] == "agreed"]
    assert logged == [None, 4, None, 15]


def test_copies_are_weighed_as_one_with_the_rows_of_the_first(tmp_path):
    stall = begun(tmp_path, copies=(0, 3))
    assert settle(stall, [0.4, 0.1, 0.1], [0.1, 0.1, 0.02], [1, 1, 1]) == [1298, 2077, 727, 1298]
    first, _, _, last = receipts_of(stall)
    assert (first.basis, first.basis.rows) == (last.basis, 10)
    assert np.array([last.value, last.weight]) / UNIT == pytest.approx([0.2, 0.125])


def test_receipts_show_who_falls_short_of_half_its_share_by_rows(tmp_path, capsys):
    stall = begun(tmp_path)
    paid = settle(stall, [0.3, 0.3, 0.3, 0.1], [0.1, 0.1, 0.1, 0.02], [0.5, 0.3, -0.1, 1])
    assert paid == [1929, 2571, 0, 900]
    say_receipts(receipts_of(stall), as_json=False)
    said = capsys.readouterr().out
    assert "As the least of the measured 0.1 ± 0.03, the weight is 0.07." in said
    assert said.count("do not help") == 1


def test_if_no_weight_is_positive_the_budget_is_refunded(tmp_path):
    stall = begun(tmp_path)
    assert settle(stall, by_loss=[-1] * 4) == [0] * 4
    assert stall.balance() == 100_000
    assert "none helps by its loss" in stall.valuation(stall.job.id).reason


def test_proportional_logs_the_validation_error_and_pays_as_ever(tmp_path):
    stall = begun(tmp_path, payout_rule="proportional")
    with pytest.raises(VerificationError, match="the terms need none"):
        settle(stall)
    assert settle(stall, by_loss=None) == [2700, 675, 675, 1350]
    said = receipts_of(stall)
    assert [each.validation_stderr / UNIT for each in said] == pytest.approx(ERRORS)
    assert [(each.weight, each.basis) for each in said] == [(each.value, None) for each in said]


def test_values_by_loss_must_be_there_and_of_the_same_game(tmp_path):
    stall = begun(tmp_path)
    for wrong, why in [
        (None, "lacks the values by loss"),
        (additive(BY_LOSS, ERRORS, stall.seed, "banzhaf"), "another method"),
        (additive(BY_LOSS, ERRORS, stall.seed + 1), "another method, seed"),
    ]:
        with pytest.raises(VerificationError, match=why):
            settle(stall, by_loss=wrong)


def test_class_wise_values_by_loss_are_of_whole_owners_by_delta(settled):
    cells = {"classes": [0, 1, 0, 1], "owners": [0, 0, 1, 1]}
    played = estimate(lambda sets: sets.reshape(-1, 2, 2).sum(1) / 4, 4, "classwise", **cells)
    terms = settled[0].job.terms.model_copy(update={"settings": {"method": "classwise"}})

    def checked(by_loss):
        content = replace(played.evidence, by_loss=by_loss).to_bytes()
        return checks.check_evidence(content, terms, 0, ["a", "b"], ())

    by_loss = [each.by_loss.value for each in checked(additive([1, 2], [0, 0], 0, "delta"))]
    assert by_loss == pytest.approx([1, 2])
    with pytest.raises(VerificationError, match="another method"):
        checked(additive([1, 2], [0, 0], 0, "banzhaf"))
    with pytest.raises(VerificationError, match="other owners"):
        checked(additive([1, 2, 3], [0, 0, 0], 0, "delta"))


def test_a_pool_takes_no_unknown_rule(tmp_path):
    with pytest.raises(InputError, match="payout_rule is proportional or steady, not 'equal'"):
        Stall(tmp_path, payout_rule="equal")


HELPS = {"value": UNIT, "stderr": 0, "validation_stderr": 0}


@pytest.mark.parametrize(
    ("nth", "change", "within", "why"),
    [
        (0, {"value": 4 * UNIT // 10}, {}, "pays on a weight of 400,000,000,000"),
        (0, {"validation_stderr": UNIT // 20}, {}, "validation set's error of"),
        (0, {"validation_stderr": None}, {}, "validation set's error of"),
        (0, {"stderr": UNIT}, {}, "standard error of"),
        (0, {"positive_sum": str(UNIT)}, {}, "sum of positive values"),
        (0, {}, {"value": UNIT}, "given as 1.0, but the evidence"),
        (1, {}, {"rows": 21}, '"rows":20'),
        (1, {}, {"row_sum": "99"}, '"row_sum":"100"'),
        (1, {}, {"value_sum": "1"}, '"value_sum":"800000000000"'),
        (1, {}, {"rule": "other-v1"}, '"rule":"steady-v1"'),
        (3, {}, {"by_loss": HELPS}, "value by loss .* evidence gives -"),
        (3, {}, {"by_loss": HELPS | {"value": -UNIT}}, "validation set's error by loss"),
        (3, {}, {"by_loss": None}, "Only one of payout and evidence"),
    ],
)
def test_the_audit_catches_a_signed_lie_about_a_weight(export, nth, change, within, why):
    at = export.index("payout", nth)
    export.events[at] |= change
    export.events[at]["weighing"] |= within
    export.forge()
    assert export.first_wrong(why) == at


def test_the_audit_catches_a_whole_split_on_false_rows(export):
    """Each payout is true to the others, so no receipt shows it."""
    terms, first = entries.Terms(**export.events[export.index("terms")]), export.index("payout")
    payouts = [entries.Payout(**event) for event in export.events[first : first + 4]]
    owners = {each.contributor: checks.owner_of(each, rows=25) for each in payouts}
    _, forged = payouts_of(terms, owners, ())
    export.events[first : first + 4] = [each.model_dump() for each in forged]
    export.forge()
    assert export.first_wrong("what its weight follows from") == first


def test_the_audit_catches_more_distinct_rows_than_rows(export):
    export.events[at := export.index("agreed")]["distinct_rows"] = 11
    export.forge()
    assert export.first_wrong("more distinct rows than rows") == at


values = st.integers(-MAX_AMOUNT, MAX_AMOUNT) | st.integers(-5, 5)
errors = st.none() | st.integers(0, MAX_AMOUNT) | st.integers(0, 5)
measured = st.builds(Owner, values, errors, st.integers(1, MAX_AMOUNT), errors)
owners = st.builds(replace, measured, by_loss=st.none() | measured)


@given(st.integers(1, MAX_AMOUNT), st.integers(0, 10_000), st.lists(owners, min_size=1), st.data())
@example(MAX_AMOUNT, 0, [Owner(MAX_AMOUNT, None, rows) for rows in (MAX_AMOUNT, 1, 1)], None)
def test_any_numbers_split_the_whole_budget_and_fit_the_log(settled, budget, fee, listed, data):
    terms = settled[0].job.terms.model_copy(update={"budget": budget, "fee_basis_points": fee})
    copies = data.draw(st.integers(0, 2)) if data else 0
    named = {f"contributor_{at:x}": each for at, each in enumerate(listed[:1] * copies + listed)}
    groups = [list(named)[: copies + 1]] if copies else []
    split, payouts = payouts_of(terms, named, groups)
    assert sum(each.amount for each in payouts) + split.fee + split.refund == budget
    assert split.refund == (0 if any(each.weight for each in payouts) else budget)
    for payout in payouts:
        logged = entries.read_entry(entries.write_entry(payout, 1, None)).event
        assert logged.measured == named[logged.contributor].value
        assert logged.basis.weight // logged.shared_by == logged.weight
        assert passes_the_first_releases_check(logged.model_dump())
