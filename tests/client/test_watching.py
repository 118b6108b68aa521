import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth_client import ApiError, Client
from fedworth_client._memory import ForkError
from fedworth_marketplace.ledger import entries
from tests.support.logs import back_up, rotate
from tests.support.market import SCHEMA, play
from tests.support.market_server import enrol, serving


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDWORTH_STATE", str(tmp_path / "state"))
    with serving(tmp_path) as served:
        served.operator.create_pool("pool", SCHEMA)
        served.members = [enrol(served, name) for name in ("Ada", "Ben", "Cyd")]
        served.buyer_key = served.operator.create_buyer("Acme").key
        served.operator.deposit("Acme", 100_000)
        yield served


def trade(served, worths):
    with Client(served.address, served.buyer_key) as buyer:
        buyer.submit("pool", served.validation, budget=1000, settings={"method": "shapley"})
    play(served.market, served.keys, worths)


def grow(served, count):
    for _ in range(count):
        with served.market.write() as books:
            books.record(entries.Deposit(buyer="buyer_00", amount=1))


def get(served, key, path, **query):
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.get(
        f"{served.address}/v1{path}", params=query, headers=headers, trust_env=False, timeout=60
    )


def test_a_contributor_gets_its_own_receipts_and_they_outlast_a_rotation(served):
    ada, ben, _ = served.members
    trade(served, [0.5, 0.123456, -0.25])
    with Client(served.address, ada.key) as client:
        (early,) = client.receipts()
        rotate(served.market)
        trade(served, [0.25, 0.25, 0.5])
        receipts = client.receipts()
        assert client.receipts(after=early.entry) == receipts[1:]
    assert [(r.contributor, r.value, r.positive_sum, r.pot, r.amount) for r in receipts] == [
        (ada.contributor, 500_000_000_000, 623_456_000_000, 1000, 802),
        (ada.contributor, 250_000_000_000, 1_000_000_000_000, 1000, 250),
    ]
    assert ben.contributor not in early.text
    assert "123456000000" not in early.text
    assert proofs.verify_receipt(early.text, served.market.verifier_key) == early

    first = get(served, ada.key, "/receipts", limit=1).json()
    second = get(served, ada.key, "/receipts", limit=1, after=first["next"]).json()
    assert [page["items"][0]["receipt"] for page in (first, second)] == [r.text for r in receipts]
    assert second["next"] is None


def test_the_log_routes_refuse_other_roles_and_impossible_sizes(served):
    ada = served.members[0].key
    for key, path, query, status in [
        (served.buyer_key, "/receipts", {}, 403),
        (served.buyer_key, "/log/entries", {}, 403),
        (ada, "/log/entries", {}, 403),
        ("fwk_unknown", "/log/checkpoint", {}, 401),
        (ada, "/receipts", {"after": "x"}, 422),
        (ada, "/receipts", {"size": 99}, 404),
        (ada, "/log/consistency", {"old_size": 99}, 422),
        (ada, "/log/consistency", {"old_size": 1, "size": 10**30}, 422),
        (ada, "/log/entries/99/proof", {}, 422),
    ]:
        assert get(served, key, path, **query).status_code == status, path


def test_the_operators_entries_give_the_checkpoints_root(served):
    grow(served, 101)
    tree = proofs.Frontier()
    for entry in served.operator.entries():
        tree.append(proofs.leaf_hash(entry))
    checkpoint = served.operator.checkpoint()
    assert (tree.size, tree.root()) == (106, checkpoint.root)


@pytest.mark.parametrize(
    ("regrown", "why"), [(1, "has 6 entries, but had 7"), (2, "first 7"), (5, "first 7")]
)
def test_a_rollback_or_a_fork_raises_an_alarm_that_stands(served, tmp_path, regrown, why):
    restore = back_up(served.home)
    served.operator.deposit("Acme", 1)
    served.operator.deposit("Acme", 2)
    restore()
    grow(served, regrown)
    with Client(served.address, served.buyer_key) as buyer:
        with pytest.raises(ForkError, match=why) as alarm:
            buyer.submit("pool", served.validation, budget=1000)
        key, folder = proofs.VerifierKey.parse(served.market.verifier_key), alarm.value.evidence
        assert [
            proofs.open_checkpoint((folder / name).read_text(), key).size
            for name in ("checkpoint", "alarm.checkpoint")
        ] == [7, 5 + regrown]
        with pytest.raises(ForkError, match=why):
            buyer.account()
        folder.rename(tmp_path / "evidence")
        assert buyer.account().balance == 100_000


def test_a_retired_key_that_signs_on_raises_the_alarm(served):
    restore, retired = back_up(served.home), served.market.signer
    rotate(served.market)
    served.operator.checkpoint()
    restore()
    served.market.signer = retired
    grow(served, 3)
    with pytest.raises(ForkError, match="retired") as alarm:
        served.operator.checkpoint()
    assert len(json.loads((alarm.value.evidence / "alarm.json").read_text())["kept"]["handovers"])


def test_a_new_log_behind_a_known_api_key_raises_the_alarm(served, tmp_path):
    (tmp_path / "other" / "home").mkdir(parents=True)
    (tmp_path / "other" / "home" / "operator.key").write_text(served.home.operator_key())
    with serving(tmp_path / "other") as other, pytest.raises(ForkError, match="another first key"):
        other.operator.pools()


def test_clients_that_share_a_folder_raise_no_false_alarm(served):
    def deposit(_):
        with Client(served.address, served.home.operator_key()) as operator:
            return [operator.deposit("Acme", 1).entry for _ in range(3)]

    with ThreadPoolExecutor(4) as pool:
        assert len({entry for made in pool.map(deposit, range(4)) for entry in made}) == 12
    assert served.operator.checkpoint().size == 17


def test_a_given_verifier_key_must_be_the_marketplaces(served, tmp_path):
    first, second = served.market.verifier_key, str(rotate(served.market).verifier_key)
    with Client(served.address, served.buyer_key, verifier_key=first) as buyer:
        assert buyer.checkpoint().size == 6
    wrong = Client(served.address, served.buyer_key, verifier_key=second)
    with wrong, pytest.raises(VerificationError, match="not the one that was given"):
        wrong.account()


def test_a_damaged_memory_is_not_taken_for_a_fork_or_forgotten(served, tmp_path):
    (kept,) = (tmp_path / "state").glob("logs/*/checkpoint")
    kept.write_bytes(kept.read_bytes()[:-9])
    with pytest.raises(InputError, match="is damaged"):
        served.operator.checkpoint()
    with Client(served.address, "fwk_unknown") as stranger, pytest.raises(ApiError):
        stranger.checkpoint()
