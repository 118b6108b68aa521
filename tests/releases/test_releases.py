"""What each release stored opens whole. The archives are never changed or removed."""

import json
import tarfile
from pathlib import Path

import pytest

import fedworth
from fedworth_client import Client
from fedworth_client.node.folder import open_node
from fedworth_client.node.journal import Journal
from fedworth_client.node.policy import read_policy
from fedworth_client.node.releases import Releases
from fedworth_marketplace import audit
from fedworth_marketplace.audit import excerpt
from fedworth_server.app import serving
from fedworth_server.home.folder import verifier_key
from fedworth_server.replay.checking import replay


@pytest.fixture(params=["0.1.0", "0.2.0"])
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("FEDWORTH_STATE", str(tmp_path / "state"))
    return tmp_path, json.loads((tmp_path / "expected.json").read_text())


def test_an_export_verifies(stored):
    folder, expected = stored
    report = audit.verify(folder / "export", verifier_key(folder / "home"))
    assert report.balances == expected["balances"]


def test_a_home_serves_its_results_and_extends_its_log(stored):
    folder, expected = stored
    with (
        serving(folder / "home", device="cpu") as server,
        Client(server.address, expected["buyer_key"]) as buyer,
        Client(server.address, server.home.operator_key()) as operator,
    ):
        for valuation, payouts in expected["payouts"].items():
            assert {each.name: each.payout for each in buyer.result(valuation).values} == payouts
        assert [each.state for each in operator.batches()[0].payments] == ["paid", "returned"]
        operator.deposit("buyer", 1)
        market = server.home.market
        report = audit.verify_live(market.engine, market.verifier_key, folder / "export/checkpoint")
    assert report.balances["outside"] == expected["balances"]["outside"] - 1


@pytest.mark.parametrize("stored", ["0.1.0"], indirect=True)
def test_a_pool_of_the_first_release_keeps_its_rules(stored):
    folder, expected = stored
    with (
        serving(folder / "home", device="cpu") as server,
        Client(server.address, expected["buyer_key"]) as buyer,
    ):
        (pool,), result = buyer.pools(), buyer.result(max(expected["payouts"]))
        assert (pool.default_model, pool.payout_rule, pool.challenges) == (None, "proportional", 0)
        assert buyer.quote(pool.id).settings["model"]["name"] == "logistic"
    assert result.scores is None
    for share in result.values:
        assert (share.weight, share.validation_stderr) == (max(share.value, 0), None)


@pytest.mark.parametrize("stored", ["0.2.0"], indirect=True)
def test_transcripts_replay_and_excerpts_verify(stored):
    folder, _ = stored
    key = verifier_key(folder / "home")
    for name in ("linear", "trees"):
        assert replay(folder / "export", key, folder / f"transcript-{name}.zip").challenged == 2
    assert len(excerpt.verify((folder / "excerpt-c0.json").read_bytes(), key).payouts) == 7


def test_a_node_keeps_its_receipts_its_journal_and_its_spent_budget(stored):
    folder, expected = stored
    node = open_node(folder / "node")
    assert [receipt.amount for receipt in node.witness.receipts()] == expected["receipts"]
    with Journal(node.path) as journal:
        assert all(journal.rounds(valuation) for valuation in expected["payouts"])
    policy = read_policy(node.path)
    assert Releases(node.path, policy.epsilon_limit, policy.delta_limit).spent().epsilon == 2


def test_a_delivered_model_predicts_the_same(stored):
    folder, expected = stored
    model = fedworth.load_model(folder / "model.safetensors")
    assert model.predict(folder / "validation.csv").tolist() == expected["predictions"]
    assert model.to_bytes() == (folder / "model.safetensors").read_bytes()
