import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from fedworth import proofs
from fedworth.errors import VerificationError
from fedworth.valuation import split_budget

FIRST, SECOND = (proofs.Signer("example.org/log", Ed25519PrivateKey.generate()) for _ in range(2))
KEY = str(FIRST.verifier_key)
HANDOVER = proofs.sign_handover(1, SECOND.verifier_key, FIRST)
PAYOUT = {
    "kind": "payout",
    "valuation": "valuation_01",
    "contributor": "contributor_02",
    "value": 1,
    "stderr": None,
    "positive_sum": "3",
    "pot": 100,
    "amount": 33,
}


def receipt(signer=SECOND, handovers=(HANDOVER,), **changes):
    """Of a log of three entries, with the tree worked out by hand."""
    events = [{"kind": "founded", "currency": "JPY", "decimals": 0}, {}, PAYOUT | changes]
    entries = [proofs.encode_entry({"version": 1, "time": "now", "event": e}) for e in events]
    a, b, c = map(proofs.leaf_hash, entries)
    left = proofs.merkle.node_hash(a, b)
    note = proofs.sign_checkpoint(3, proofs.merkle.node_hash(left, c), signer)
    payout, founding = proofs.write_proof(2, [left], note), proofs.write_proof(0, [b, c], note)
    assert payout == f"c2sp.org/tlog-proof@v1\nindex 2\n{base64.b64encode(left).decode()}\n\n{note}"
    return proofs.write_receipt((entries[2], payout), (entries[0], founding), handovers)


def test_a_receipt_verifies_from_the_first_key_however_its_file_was_saved():
    text = receipt()
    for saved in (text, text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")):
        said = proofs.verify_receipt(saved, KEY)
        assert (said.entry, said.amount, said.pot, said.currency) == (2, 33, 100, "JPY")
        assert said.text == text


def test_no_character_of_a_receipt_can_change():
    text = json.dumps(json.loads(receipt()), separators=(",", ":"), ensure_ascii=False)
    for at, character in enumerate(text):
        with pytest.raises(VerificationError):
            proofs.verify_receipt(text[:at] + chr(ord(character) ^ 1) + text[at + 1 :], KEY)


@pytest.mark.parametrize(
    ("lie", "why"),
    [
        ({"amount": 32}, "is 33 or 34"),
        ({"amount": 35}, "is 33 or 34"),
        ({"pot": 99, "amount": 34}, r"is 33\."),
        ({"value": -1, "amount": 1}, r"is 0\."),
        ({"value": 4, "amount": 133}, "misstates"),
        ({"positive_sum": "0"}, "misstates"),
        ({"positive_sum": "three"}, "not a payout"),
        ({"shared_by": 0}, "not a payout"),
        ({"kind": "deposit"}, "not a payout"),
        ({"signer": FIRST}, "not signed by"),
        ({"handovers": []}, "not signed by"),
        ({"handovers": [proofs.sign_handover(1, SECOND.verifier_key, SECOND)]}, "handover 1"),
        ({"handovers": [proofs.sign_handover(3, SECOND.verifier_key, FIRST)]}, "not signed by"),
        ({"handovers": [HANDOVER, proofs.sign_handover(1, FIRST.verifier_key, SECOND)]}, "after"),
        ({"handovers": ["\ud800\n\n"]}, "not a whole receipt"),
    ],
)
def test_a_signed_lie_is_caught(lie, why):
    with pytest.raises(VerificationError, match=why):
        proofs.verify_receipt(receipt(**lie), KEY)


@given(st.integers(0, 2**53 - 1), st.lists(st.integers(-5, 2**53 - 1), min_size=1, max_size=4))
def test_every_honest_payout_passes(budget, values):
    paid = split_budget(budget, dict(enumerate(values)), 250).payouts
    shared = {"positive_sum": str(sum(max(v, 0) for v in values)), "pot": sum(paid.values())}
    for player, value in enumerate(values):
        text = receipt(value=value, amount=paid[player], **shared)
        assert proofs.verify_receipt(text, KEY).amount == paid[player]


LOSS = {"value": -7, "stderr": 3, "validation_stderr": 4}
WEIGHING = {"rule": "steady-v1", "value": 10, "rows": 1, "value_sum": "200", "row_sum": "4"}


def steady(weight, shared_by=1, **changes):
    """Its rows are worth 50. A value of 10 with errors of 6 and 8 allows 25 at most."""
    paid = {"value": weight, "positive_sum": "100", "amount": weight, "shared_by": shared_by}
    text = receipt(**paid, stderr=6, validation_stderr=8, weighing=WEIGHING | changes)
    return proofs.verify_receipt(text, KEY)


@pytest.mark.parametrize(
    ("weight", "facts"),
    [
        (25, {}),
        (20, {"row_sum": "10"}),
        (10, {"row_sum": "10", "shared_by": 2}),
        (25, {"shared_by": 2}),
        (0, {"by_loss": LOSS}),
        (25, {"by_loss": LOSS | {"value": -6}}),
        (25, {"by_loss": LOSS | {"stderr": None}}),
        (0, {"value_sum": "204"}),
        (0, {"by_loss": LOSS | {"value": -6}, "loss_by_rows": "3"}),
        (25, {"a_later_field": 1}),
    ],
)
def test_a_steady_weight_is_worked_out_from_the_receipt_alone(weight, facts):
    said = steady(weight, **facts)
    assert (said.value, said.weight, said.validation_stderr) == (10, weight, 8)
    with pytest.raises(VerificationError, match=f"weight of {weight + 1}, .* give {weight}"):
        steady(weight + 1, **facts)


def test_a_steady_receipt_needs_its_sums_and_another_rules_does_not():
    with pytest.raises(VerificationError, match="lacks the sums"):
        steady(25, row_sum=None)
    assert steady(60, rule="later-v1", row_sum=None).basis is None


def test_a_proofs_optional_extra_line_is_passed_over():
    def with_line(line):
        return receipt().replace("@v1\\nindex", f"@v1\\n{line}\\nindex")

    for data in (b"", b"a", b"ab", b"for another application"):
        text = with_line(f"extra {base64.b64encode(data).decode()}")
        assert (text.count("extra"), proofs.verify_receipt(text, KEY).amount) == (2, 33)
    for line in ("extra", "extra not base64", "extra YQ", "extra YQ==\\nextra YQ=="):
        with pytest.raises(VerificationError, match="not in the form"):
            proofs.verify_receipt(with_line(line), KEY)
