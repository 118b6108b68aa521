"""Nodes keep receipts and checkpoints, and stop at a fork."""

import json

import pytest
from sklearn.datasets import load_breast_cancer

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth_client import ApiError, UnreachableError
from fedworth_client.node import folder, service
from fedworth_client.node.witness import Witness
from fedworth_server.home.folder import rotate_key
from tests.support.live import live_marketplace
from tests.support.logs import back_up
from tests.support.processes import run

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
TRAIN, VALIDATION = FRAME[:450], FRAME[450:]


def start(live, count):
    live.pool("cancer", VALIDATION, "target")
    return [live.run(live.join("cancer", f"c{n}", TRAIN[n::count])) for n in range(count)]


def test_a_node_keeps_receipts_that_verify_with_the_server_gone(tmp_path, postgres_url):
    with live_marketplace(tmp_path, database=postgres_url) as live:
        node, other = start(live, 2)
        paid = [live.shares(live.order("cancer", VALIDATION))["c0"].payout]
        assert len(node.witness.collect()) == len(other.witness.collect()) == 1
        rotate_key(live.server.home.folder, postgres_url)
        paid.append(live.shares(live.order("cancer", VALIDATION, budget=777))["c0"].payout)
        listed = json.loads(run("node", "receipts", "--home", node.witness.folder, "--json").stdout)
        assert [receipt["amount"] for receipt in listed] == paid
        assert live.audit().rotations == 1
        key = live.server.home.market.verifier_key

    assert [receipt.amount for receipt in node.witness.receipts()] == paid
    file = node.witness.receipt_folder / f"{listed[1]['entry']}.json"
    assert f"{paid[1] / 100:.2f} USD" in run("audit", "receipt", file, "--key", key).stdout
    file.write_bytes(next(other.witness.receipt_folder.iterdir()).read_bytes())
    with pytest.raises(VerificationError, match="not for this node"):
        node.witness.receipts()

    folder.change_passphrase(node.witness.folder, None, b"sesame")
    with pytest.raises(InputError, match="is encrypted"):
        folder.open_node(node.witness.folder)
    reopened = folder.open_node(node.witness.folder, b"sesame")
    assert reopened.key.private_numbers() == node.key.private_numbers()


def test_a_node_that_sees_a_fork_takes_no_more_jobs(tmp_path, monkeypatch):
    # A node stops only when its poll returns.
    monkeypatch.setattr("fedworth.federation.hub.POLL_SECONDS", 0.2)
    with live_marketplace(tmp_path) as live:
        wary, *_ = start(live, 3)
        idle = live.join("cancer", "idle", TRAIN[:20])
        restore = back_up(live.server.home)
        live.operator.deposit("buyer", 500)
        wary.witness.collect()
        idle.witness.collect()
        restore()

        done = run(
            "buy",
            "pools",
            status=1,
            FEDWORTH_SERVER=live.server.address,
            FEDWORTH_KEY=live.buyer_key,
        )
        assert "forked or rolled back" in done.stderr
        # A buyer and two nodes that never saw the deposit notice nothing.
        monkeypatch.setenv("FEDWORTH_STATE", str(tmp_path / "another machine"))
        for _ in range(2):
            ended = live.order("cancer", VALIDATION)
            assert set(live.shares(ended)) == {"c1", "c2"}
            assert "forked or rolled back" in {r.name: r.reason for r in ended.refusals}["c0"]

        # The first run meets the fork between jobs, and the second finds the alarm on disk.
        for _ in range(2):
            with pytest.raises(VerificationError, match="forked or rolled back"):
                service.run_node(idle, "cpu")


def test_a_node_signs_no_terms_that_are_not_in_the_log(tmp_path):
    with live_marketplace(tmp_path) as live:
        live.pool("cancer", VALIDATION, "target")
        witness = live.join("cancer", "c0", TRAIN).witness
        logged = list(live.operator.entries())[1]
        witness.check_logged(logged, 1)
        unlogged = proofs.encode_entry(proofs.decode_entry(logged) | {"salt": "0" * 32})
        with pytest.raises(VerificationError, match="does not put this entry"):
            witness.check_logged(unlogged, 1)


def test_a_node_that_cannot_reach_the_api_for_a_moment_still_takes_part(tmp_path, monkeypatch):
    check, outages = Witness.check_logged, [UnreachableError("down"), ApiError(503, "busy")]

    def flaky(witness, entry, index):
        if outages:
            raise outages.pop()
        check(witness, entry, index)

    with live_marketplace(tmp_path) as live:
        start(live, 2)
        monkeypatch.setattr(Witness, "check_logged", flaky)
        assert set(live.shares(live.order("cancer", VALIDATION))) == {"c0", "c1"}
    assert not outages
