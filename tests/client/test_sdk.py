import json
from dataclasses import replace

import pytest

from fedworth.errors import InputError, VerificationError
from fedworth.proofs import Invitation
from fedworth_client import Account, ApiError, Client, UnreachableError, join
from fedworth_client._connection import Connection
from fedworth_marketplace.parties import buyers, principals
from fedworth_marketplace.valuations import jobs
from tests.support.market import MODEL, SCHEMA, node_key, outcome_of, players_of
from tests.support.market_server import enrol, serving, stock
from tests.support.ports import deaf_address


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path, tls=True) as served:
        yield served


def test_a_buyer_orders_follows_and_collects_over_tls(served):
    woken, seen = [], []
    served.wake = lambda: woken.append(True)
    with Client(
        served.address, stock(served, fee_basis_points=100), ca=served.home.ca_file
    ) as buyer:
        settings = {"method": "shapley", "model": "logistic"}
        order = {"budget": 10_000, "settings": settings, "idempotency_key": "a"}
        placed = buyer.submit("pool", served.validation, **order)
        assert buyer.submit("pool", served.validation, **order) == placed
        assert woken
        with pytest.raises(TimeoutError, match="still queued"):
            buyer.wait(placed.id, timeout=0)

        job = jobs.claim(served.market)
        ada, ben, cyd = players_of(job, served.keys)
        seed = jobs.record_roster(
            served.market, job.id, [ben, ada], {cyd.contributor: "Offline."}, lease=job.lease
        )
        jobs.report_progress(served.market, job.id, 2, 4, lease=job.lease)

        def on_progress(now):
            seen.append((now.state, now.trainings, now.planned_trainings, now.precision))
            if now.state == "running":
                jobs.settle(
                    served.market, job.id, outcome_of(job, seed, [0.5, 0.25]), lease=job.lease
                )

        ended = buyer.wait(placed.id, on_progress=on_progress)
        assert seen == [("running", 2, 4, None), ("settled", 4, 4, None)]
        assert [(each.name, each.reason) for each in ended.refusals] == [("Cyd", "Offline.")]
        result = buyer.result(placed.id)
        assert [(s.name, s.rows, s.value, s.stderr, s.payout) for s in result.values] == [
            ("Ben", 20, 0.5, 0, 6600),
            ("Ada", 10, 0.25, 0, 3300),
        ]
        assert (result.fee, buyer.model(placed.id), buyer.account().balance) == (100, MODEL, 90_000)
        assert buyer.valuations() == [ended]
    assert served.operator.account().balance == 100


def test_a_contributor_is_online_when_all_its_nodes_are(served):
    served.operator.create_pool("Zürich 50% #1?", SCHEMA)
    for name in ("Ada", "Ben", "Ben"):
        enrol(served, name, "Zürich 50% #1?")
    served.online = set(list(served.keys)[:2])
    pool = served.operator.pool("Zürich 50% #1?")
    assert (pool.contributors, pool.online, pool.schema) == (2, 1, SCHEMA)


def test_joining_trusts_only_the_pinned_certificate(served):
    served.operator.create_pool("pool", SCHEMA)
    code, pem = served.operator.invite("pool", "Ada").code, node_key()[1]
    with pytest.raises(VerificationError, match="certificate differs"):
        join(replace(Invitation.decode(code), pin="0" * 64).encode(), node_key()[1])
    member = join(code, pem)
    assert (member.contributor_name, member.schema) == ("Ada", SCHEMA)
    assert member.fleet_address == served.fleet_address
    assert member.ca_certificate == served.home.ca_file.read_text()
    with pytest.raises(ApiError, match="Another node") as refusal:
        join(code, node_key()[1])
    assert refusal.value.status == 401


def test_a_new_key_replaces_only_its_predecessor(served):
    def owner(key):
        with Client(served.address, key, ca=served.home.ca_file) as client:
            account = client.account()
        return account.role, account.name

    served.operator.create_pool("pool", SCHEMA)
    code, pem = served.operator.invite("pool", "Ada").code, node_key()[1]
    lost, sibling = join(code, pem).key, enrol(served, "Ada").key
    old, own = (served.operator.issue_key("Ada").key for _ in range(2))
    for key in (join(code, pem).key, sibling, own):
        assert owner(key) == ("contributor", "Ada")
    for key in (lost, old):
        with pytest.raises(ApiError, match="does not know that API key"):
            owner(key)


def test_a_list_is_read_past_its_first_page(served):
    names = [f"buyer {number:03}" for number in range(101)]
    with served.market.write() as books:
        for name in names:
            buyers.create(books, name)
    assert [buyer.name for buyer in served.operator.buyers()] == names


def test_a_statement_is_read_past_its_first_page(served):
    buyer = served.operator.create_buyer("A/c?me")
    with served.market.write() as books:
        operator = principals.get(books.session, principals.Role.OPERATOR, "operator")
        for amount in range(1, 103):
            buyers.deposit(books, operator.id, buyer.id, amount, idempotency_key=str(amount))
    lines = served.operator.statement("A/c?me")
    assert [line.balance for line in lines] == [n * (n + 1) // 2 for n in range(1, 103)]
    assert served.operator.statement(buyer.id, after=lines[-3].entry) == lines[-2:]


def test_mistakes_are_explained(served, tmp_path):
    with Client(served.address, "fwk_key") as untrusting:
        with pytest.raises(UnreachableError, match=r"ca\.pem"):
            untrusting.pools()
        with pytest.raises(UnreachableError, match=r"with the idempotency key [0-9a-f]{32}"):
            untrusting.deposit("Acme", 1)
        for amount in (1000.0, 0.5, float("nan"), "10", True, -1, 0, 2**53, 10**5000):
            for move in (untrusting.deposit, untrusting.withdraw):
                with pytest.raises(InputError, match="minor units"):
                    move("Acme", amount)
        with pytest.raises(InputError, match="Cannot read"):
            untrusting.submit("pool", tmp_path / "absent.csv", budget=1)
    with deaf_address() as deaf:
        client = Client(f"http://{deaf}", "fwk_key")
        with client, pytest.raises(UnreachableError, match="that the server runs"):
            client.pools()
    for address, why in [("localhost:8000", "starts with"), ("http://market.invalid", "Use https")]:
        with pytest.raises(InputError, match=why):
            Client(address, "fwk_key")


def test_a_newer_servers_fields_roles_and_limits_are_tolerated(served, monkeypatch):
    answers = {
        "account": {"id": "a", "role": "broker", "name": "Ada", "balance": 1, "held": 0, "new": 1},
        "marketplace": {"currency": "EUR", "decimals": 2, "ca_certificate": "", "limits": {"n": 3}},
    }
    monkeypatch.setattr(Connection, "send", lambda _, __, path: json.dumps(answers[path[1:]]))
    client = served.operator
    assert client.account() == Account("a", "broker", "Ada", 1, 0)
    assert client.marketplace().limits == {"n": 3}
