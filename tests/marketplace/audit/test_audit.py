import json
import re
import shutil
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth_marketplace import audit
from fedworth_marketplace.valuations import jobs, leases
from tests.support.logs import Export, rotate
from tests.support.market import Stall


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """One valuation of each ending, and one still queued."""
    folder = tmp_path_factory.mktemp("history")
    stall = Stall(folder, fee_basis_points=250)
    stall.order()
    stall.play([0.3, 0.1, -0.2])
    audit.export(stall.market.engine, folder / "earlier")
    stall.order()
    stall.play([-1, -1, -1])
    jobs.fail(stall.market, stall.order(), "Ada's node left.", lease=leases.FIRST)
    stall.order(500)
    audit.export(stall.market.engine, folder / "export")
    return stall, folder


@pytest.fixture
def export(history, tmp_path):
    stall, folder = history
    return Export(stall, shutil.copytree(folder / "export", tmp_path / "export"))


def test_an_honest_log_passes_and_extends_its_past(export, history):
    report = export.verify(since=history[1] / "earlier" / "checkpoint")
    assert (report.settled, report.refunded, report.open) == (1, 2, 1)
    assert report.balances[export.stall.buyer.id] == 100_000 - 10_000 - 500
    export.forge()
    assert export.verify() == report


def test_the_log_names_nobody(export):
    texts = json.dumps(
        [{**event, "key": "", "public_key": "", "nodes": ""} for event in export.events]
    )
    assert not any(name in texts for name in ("Ada", "Ben", "Cyd", "Acme", "validation.csv"))


def test_every_edit_removal_and_swap_is_caught_at_its_entry(export):
    lines = export.lines
    for at, line in enumerate(lines):
        export.write([*lines[:at], line.replace(b'"time":"2', b'"time":"1'), *lines[at + 1 :]])
        assert export.first_wrong() == at
        export.write([*lines[:at], *lines[at + 1 :]])
        assert export.first_wrong() == at
        if at:
            export.write([*lines[: at - 1], line, lines[at - 1], *lines[at + 1 :]])
            assert export.first_wrong() == at - 1
    export.write([*lines, lines[-1]])
    assert export.first_wrong("after the checkpoint") == len(lines)


@pytest.mark.parametrize(
    ("kind", "nth", "change", "why"),
    [
        ("payout", 0, {"value": 310_000_000_000}, "evidence gives 0.3"),
        ("payout", 0, {"amount": 9000}, "pays 90.00 USD.*values give 73.1"),
        ("payout", 1, {"pot": 1}, "misstates the pot"),
        ("payout", 0, {"contributor": "contributor_00"}, "next contributor"),
        ("payout", 0, {"amount": -5}, "malformed"),
        ("payout", 0, {"positive_sum": "4"}, "or the sum of positive values"),
        ("payout", 0, {"validation_stderr": 10**9}, "validation set's error"),
        ("terms", 0, {"payout_rule": "by-lot-v1"}, "payout rule 'by-lot-v1' is unknown"),
        ("settled", 0, {"fee": 251}, "fee is 2.50 USD"),
        ("roster", 0, {"seed": 7}, "seed does not follow"),
        ("agreed", 0, {"contributor": "contributor_00"}, "no node of"),
        ("refunded", 0, {"buyer": "buyer_00"}, "whole budget to the buyer"),
        ("refunded", 1, {"cause": "no-positive-value"}, "none is positive"),
        ("terms", 3, {"budget": 90_001}, "overdraws buyer_.* by 0.01 USD"),
        ("deposit", 0, {"kind": "gift"}, "newer fedworth"),
        ("evidence", 0, {"sha256": "../checkpoint"}, "malformed"),
    ],
)
def test_a_lie_signed_with_the_real_key_is_caught(export, kind, nth, change, why):
    at = export.index(kind, nth)
    export.events[at] |= change
    export.forge()
    assert export.first_wrong(why) == at


def test_terms_changed_after_the_nodes_signed_are_caught(export):
    export.events[export.index("terms")]["fee_basis_points"] = 5000
    export.forge()
    assert export.first_wrong("signature") == export.index("agreed")


def test_a_second_refund_is_caught(export):
    export.events.append(export.events[export.index("refunded")])
    export.forge()
    assert export.first_wrong("already ended") == len(export.events) - 1


def test_a_log_that_stops_among_the_payouts_is_caught(export):
    del export.events[export.index("payout", 1) :]
    export.forge()
    with pytest.raises(VerificationError, match="middle of the settlement"):
        export.verify()


def test_changed_or_missing_evidence_is_caught(export):
    at = export.index("evidence")
    file = export.folder / "evidence" / export.events[at]["sha256"]
    file.write_bytes(file.read_bytes() + b"\0")
    assert export.first_wrong("logged hash") == at
    file.unlink()
    assert export.first_wrong("Cannot read") == at


def test_a_rollback_or_a_rewrite_is_caught_by_a_kept_checkpoint(export, history):
    kept = history[1] / "export" / "checkpoint"
    last = export.events.pop()
    export.forge()
    assert export.verify().open == 0
    with pytest.raises(VerificationError, match="rolled back"):
        export.verify(since=kept)
    export.events.append(last | {"budget": 501})
    export.forge()
    with pytest.raises(VerificationError, match="History was rewritten"):
        export.verify(since=kept)


def test_another_key_fails(export):
    other = proofs.Signer("example.org/market", Ed25519PrivateKey.generate())
    with pytest.raises(VerificationError, match="another key than the one given"):
        audit.verify(export.folder, str(other.verifier_key))


def test_no_field_of_an_entry_and_no_byte_of_another_file_can_change(tmp_path):
    stall = Stall(tmp_path, names=("Ada", "Ben"))
    stall.order()
    stall.play([0.3, 0.1])
    rotate(stall.market)
    audit.export(stall.market.engine, folder := tmp_path / "export")
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) == 3
    for path in files:
        whole = path.read_bytes()
        places = range(len(whole))
        if path.name == "entries.jsonl":
            values = re.finditer(rb'":(?:"[^"]+(?=")|-?\w+)', whole)
            places = [value.end() - 1 for value in values]
            assert len(places) > 100
        # Flipping the lowest bit keeps most digits digits, and most base64 base64.
        edits = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
        for edited in [*edits, whole[:-1], whole + b"\n", whole.replace(b"\n", b"\r\n", 1), b""]:
            if edited != whole:
                path.write_bytes(edited)
                with pytest.raises(VerificationError):
                    audit.verify(folder, stall.verifier_key)
        path.unlink()
        with pytest.raises(VerificationError, match="Cannot read"):
            audit.verify(folder, stall.verifier_key)
        path.write_bytes(whole)
    assert audit.verify(folder, stall.verifier_key).settled == 1


@pytest.fixture
def rotated(tmp_path):
    """An export whose key changed twice, with the signers in order and a checkpoint of each."""
    stall = Stall(tmp_path)
    signers, kept = [stall.market.signer], []
    for number in range(2):
        audit.export(stall.market.engine, tmp_path / f"before-{number}")
        kept.append(tmp_path / f"before-{number}" / "checkpoint")
        signers.append(rotate(stall.market))
        stall.deposit(5)
    audit.export(stall.market.engine, tmp_path / "export")
    return Export(stall, tmp_path / "export"), signers, kept


def test_old_entries_and_checkpoints_verify_from_the_first_key(rotated):
    export, _, kept = rotated
    assert [export.verify(since).rotations for since in kept] == [2, 2]
    with pytest.raises(VerificationError, match="rolled back"):
        audit.verify(kept[0].parent, export.stall.verifier_key, export.folder / "checkpoint")


def test_a_retired_key_cannot_vouch_for_a_later_checkpoint(rotated, tmp_path):
    export, signers, _ = rotated
    honest = (export.folder / "checkpoint").read_bytes()
    for retired in signers[:-1]:
        export.forge(retired)
        with pytest.raises(VerificationError, match="not signed by"):
            export.verify()
        shutil.move(export.folder / "checkpoint", tmp_path / "forged")
        (export.folder / "checkpoint").write_bytes(honest)
        with pytest.raises(VerificationError, match=r"forged does not hold.*not signed by"):
            export.verify(since=tmp_path / "forged")


def test_a_key_takes_over_only_where_its_predecessor_said(rotated):
    export, (first, second, third), _ = rotated
    at = export.index("rotated", 1)
    for index, key, signer, why in [
        (at, third, third, "not signed by"),
        (at, third, first, "not signed by"),
        (at + 1, third, second, "another entry"),
        (at, first, second, "another key"),
    ]:
        export.events[at]["handover"] = proofs.sign_handover(index, key.verifier_key, signer)
        export.forge()
        assert export.first_wrong(why) == at


def test_an_export_overwrites_nothing(export):
    with pytest.raises(InputError, match="not empty"):
        audit.export(export.stall.market.engine, export.folder)


def test_the_command_needs_neither_pytorch_nor_flower(export):
    script = (
        "import sys; sys.modules.update(torch=None, flwr=None, fastapi=None)\n"
        "from fedworth_cli.main import main; main()"
    )
    arguments = ["audit", "verify", export.folder, "--key", export.stall.verifier_key]
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert "1 settled, 2 refunded, 1 open" in run.stdout
