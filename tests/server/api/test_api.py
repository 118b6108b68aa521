import json

import httpx
import pytest
from sqlalchemy import select

from fedworth_marketplace.db.records import Charter
from tests.support.market import SCHEMA, VALIDATION, play
from tests.support.market_server import enrol, serving, stock


def log_size(api):
    with api.market.read() as session:
        return session.scalars(select(Charter.log_size)).one()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("api")) as served:
        served.keys_by_role = {
            "buyer": stock(served, methods=["delta", "shapley"]),
            "rival": served.operator.create_buyer("Rival").key,
            "operator": served.home.operator_key(),
            "stranger": "fwk_wrong",
            "contributor": served.operator.issue_key("Ada").key,
        }
        served.operator.create_pool("second", SCHEMA)
        served.keys_by_role["node"] = enrol(served, "Ada", "second").key
        with httpx.Client(base_url=served.address, trust_env=False, timeout=60) as served.http:
            yield served


def call(api, role, method, path, once="key", **parts):
    headers = {"Authorization": f"Bearer {api.keys_by_role[role]}"} if role else {}
    headers |= {"Idempotency-Key": once} if once else {}
    return api.http.request(method, path, headers=headers, **parts)


def order(api, role="buyer", file=VALIDATION, once="key", **form):
    form = {"pool": "pool", "budget": 1000} | form
    files = {"validation": ("mine.csv", file)}
    return call(api, role, "POST", "/v1/valuations", once, data=form, files=files)


def assert_problem(response, status, why):
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert why in response.json()["detail"]


@pytest.mark.parametrize(
    ("change", "status", "why"),
    [
        ({"role": None}, 401, "needs an API key"),
        ({"role": "stranger"}, 401, "does not know that API key"),
        ({"role": "operator"}, 403, "role buyer"),
        ({"pool": "other"}, 404, "no pool 'other'"),
        ({"budget": 100_001}, 402, "needs 1,000.01 USD"),
        ({"budget": "10.00"}, 422, "budget: An amount is a positive whole number"),
        ({"budget": -1}, 422, "budget: An amount is a positive whole number"),
        ({"budget": "NaN"}, 422, "budget: An amount is a positive whole number"),
        ({"settings": '{"method": {"name": "delta", "band": [3, 9]}}'}, 422, "has 3 contributors"),
        ({"settings": '{"max_trainings": 2}'}, 422, "2 trainings are too few"),
        ({"settings": '{"stop": "max_trainings(2)"}'}, 422, "2 trainings are too few"),
        ({"budget": 10**20}, 422, "A budget must lie between"),
        ({"settings": '{"method": "classwise"}'}, 422, "does not allow the method 'classwise'"),
        ({"settings": '{"methd": "delta"}'}, 422, "methd"),
        ({"settings": '{"precision": NaN}'}, 422, "precision"),
        ({"settings": json.dumps({"max_trainings": 10**30})}, 422, ""),
        ({"settings": "delta"}, 422, "JSON object"),
        ({"seed": 1}, 422, "choose the seed"),
        ({"file": b"z,y\n1,a\n"}, 422, "mine.csv"),
        ({"file": b"x,y\n1,a\n2,zebra\n"}, 422, "zebra"),
        ({"file": b""}, 422, "mine.csv"),
        ({"once": None}, 422, "Idempotency-Key"),
    ],
)
def test_a_refused_order_is_explained_and_costs_nothing(api, change, status, why):
    size = log_size(api)
    assert_problem(order(api, **change), status, why)
    assert log_size(api) == size


@pytest.mark.parametrize(
    ("path", "body", "status", "why"),
    [
        ("deposits", {"buyer": "Acme", "amount": 10.0}, 422, "amount"),
        ("deposits", {"buyer": "Acme", "amount": float("nan")}, 422, "amount"),
        ("deposits", {"buyer": "Acme", "amount": -1}, 422, "must lie between 0.01 USD"),
        ("withdrawals", {"account": "Acme", "amount": 0.5}, 422, "whole number of minor units"),
        ("withdrawals", {"account": "Acme", "amount": 10**400}, 422, "must lie between"),
        ("withdrawals", {"account": "Acme", "amount": 10**9}, 402, "Withdraw less"),
        ("withdrawals", {"account": "outside", "amount": 1}, 404, "no account 'outside'"),
        ("reversals", {"entry": 0, "reason": "Why not?"}, 409, "kind `founded`"),
        ("reversals", {"entry": 4}, 422, "reason"),
        ("payments/payment_00/marks", {"state": "paid"}, 404, "no payment"),
        ("payments/payment_00/marks", {"state": "pending"}, 422, "'paid' or 'returned'"),
        ("keys", {"account": "Nobody"}, 404, "no account 'Nobody'"),
        ("log/checkpoints", {"checkpoint": "\ud800"}, 422, ""),
        ("pools", {"name": "p", "schema": SCHEMA, "absence_seconds": 0}, 422, "absence_seconds"),
        ("pools", {"name": "p", "schema": SCHEMA, "validation_days": 10**30}, 422, "3,650"),
        ("deposits", {"buyer": "Ada", "amount": 1}, 404, "no buyer 'Ada'"),
        ("buyers", {"name": "Acme"}, 409, "already a buyer"),
        ("buyers", {"name": "\x1b[2J"}, 422, "control characters"),
        ("buyers", {"name": "\ud800"}, 422, ""),
        ("pools", {"name": "pool", "schema": SCHEMA}, 409, "already a pool"),
        ("pools", {"name": "a/b", "schema": SCHEMA}, 422, "leave out"),
        ("pools", {"name": "p", "schema": {}}, 422, "schema"),
        ("pools", {"name": "p", "schema": SCHEMA, "methods": ["best"]}, 422, "shapley"),
        ("pools", {"name": "p", "schema": SCHEMA, "fee_basis_points": 10_001}, 422, "basis points"),
        ("pools", {"name": "p", "schema": SCHEMA, "fee": 5}, 422, "fee"),
        ("invitations", {"pool": "pool", "contributor": "Dee", "hours": 1e30}, 422, "hours"),
        ("nodes", {"secret": "s", "public_key": "k"}, 422, "P-256"),
    ],
)
def test_a_wrong_request_is_explained(api, path, body, status, why):
    headers = {
        "Authorization": f"Bearer {api.keys_by_role['operator']}",
        "Idempotency-Key": "key",
        "Content-Type": "application/json",
    }
    response = api.http.post(f"/v1/{path}", headers=headers, content=json.dumps(body))
    assert_problem(response, status, why)


def test_every_request_that_moves_money_needs_an_idempotency_key(api):
    makers = ("auditors", "buyers", "invitations", "keys", "log/checkpoints", "nodes", "pools")
    others = ("quotes", "quotes/files", "valuations/{valuation}/cancel")
    others += ("batches/{batch}/sepa", "payees/confirmations")
    keyless = {f"/v1/{name}" for name in (*makers, *others)}
    paths = api.http.get("/openapi.json").json()["paths"]
    for path in {path for path, methods in paths.items() if "post" in methods} - keyless:
        role = "buyer" if path == "/v1/valuations" else "operator"
        assert_problem(call(api, role, "POST", path, once=None), 422, "Idempotency-Key")


def test_a_statement_is_its_owners_and_the_operators_alone(api):
    for path in ("/v1/statement", "/v1/statement.csv"):
        own = call(api, "buyer", "GET", path).content
        assert b"deposit" in own
        assert call(api, "operator", "GET", path + "?account=Acme").content == own
        assert b"deposit" not in call(api, "rival", "GET", path).content
        for role in ("rival", "contributor", "node"):
            assert_problem(call(api, role, "GET", path + "?account=Acme"), 403, "your own")


def test_a_result_is_its_buyers_alone_and_only_once_settled(api):
    path = "/v1/valuations/" + order(api, once="mine").json()["id"]
    for part in ("/result", "/model"):
        assert_problem(call(api, "buyer", "GET", path + part), 409, "still queued")
    play(api.market, api.keys, [1, 1, 2])
    for part in ("", "/result", "/model"):
        assert call(api, "buyer", "GET", path + part).status_code == 200
        assert_problem(call(api, "rival", "GET", path + part), 404, "no valuation")
    assert call(api, "rival", "GET", "/v1/valuations").json() == {"items": [], "next": None}


def test_lists_come_in_pages(api):
    first = call(api, "operator", "GET", "/v1/contributors?limit=2").json()
    rest = call(api, "operator", "GET", f"/v1/contributors?limit=2&after={first['next']}").json()
    assert [[each["name"] for each in page["items"]] for page in (first, rest)] == [
        ["Ada", "Ben"],
        ["Cyd"],
    ]
    assert rest["next"] is None
