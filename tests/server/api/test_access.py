"""Every route of the OpenAPI document, with every role and with another tenant's ids."""

import re

import httpx
import pytest

from fedworth_client import ApiError, Client
from fedworth_marketplace import audit
from fedworth_server.home.folder import reset_operator_key
from tests.support.market import play
from tests.support.market_server import enrol, serving, stock

OPERATOR, BUYER = {"operator"}, {"buyer"}
OVERSEERS, CONTRIBUTORS = {"operator", "auditor"}, {"contributor", "node"}
KEYED = OVERSEERS | BUYER | CONTRIBUTORS
ANYONE = KEYED | {"nobody"}

ROLES = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /metrics": OVERSEERS,
    "GET /v1/marketplace": ANYONE,
    "GET /v1/account": KEYED,
    "PATCH /v1/accounts/{account}": OPERATOR,
    "DELETE /v1/accounts/{account}": OPERATOR,
    "GET /v1/auditors": OVERSEERS,
    "POST /v1/auditors": OPERATOR,
    "GET /v1/buyers": OVERSEERS,
    "POST /v1/buyers": OPERATOR,
    "GET /v1/contributors": OVERSEERS,
    "GET /v1/keys": KEYED - {"node"},
    "POST /v1/keys": KEYED - {"node"},
    "DELETE /v1/keys/{key}": KEYED - {"node"},
    "POST /v1/deposits": OPERATOR,
    "POST /v1/withdrawals": OPERATOR,
    "POST /v1/reversals": OPERATOR,
    "GET /v1/statement": KEYED,
    "GET /v1/statement.csv": KEYED,
    "GET /v1/payment-details": {"contributor"},
    "PUT /v1/payment-details": {"contributor"},
    "GET /v1/batches": OVERSEERS,
    "POST /v1/batches": OPERATOR,
    "GET /v1/batches/{batch}": OVERSEERS,
    "GET /v1/batches/{batch}/pending.csv": OPERATOR,
    "POST /v1/batches/{batch}/sepa": OPERATOR,
    "GET /v1/payees": OPERATOR,
    "POST /v1/payees/confirmations": OPERATOR,
    "POST /v1/payments/{payment}/marks": OPERATOR,
    "GET /v1/pools": KEYED,
    "POST /v1/pools": OPERATOR,
    "GET /v1/pools/{pool}": KEYED,
    "PATCH /v1/pools/{pool}": OPERATOR,
    "GET /v1/pools/{pool}/schema.json": KEYED,
    "GET /v1/pools/{pool}/template.csv": KEYED,
    "PUT /v1/node/listing": {"node"},
    "GET /v1/invitations": OVERSEERS,
    "POST /v1/invitations": OPERATOR,
    "DELETE /v1/invitations/{invitation}": OPERATOR,
    "GET /v1/nodes": OVERSEERS | CONTRIBUTORS,
    "POST /v1/nodes": ANYONE,
    "DELETE /v1/nodes/{node}": OPERATOR | CONTRIBUTORS,
    "GET /v1/valuations": OVERSEERS | BUYER,
    "POST /v1/valuations": BUYER,
    "GET /v1/valuations/{valuation}": OVERSEERS | BUYER,
    "POST /v1/valuations/{valuation}/cancel": OPERATOR | BUYER,
    "GET /v1/valuations/{valuation}/result": OVERSEERS | BUYER,
    "GET /v1/valuations/{valuation}/model": BUYER,
    "GET /v1/valuations/{valuation}/report.html": OVERSEERS | BUYER,
    "GET /v1/valuations/{valuation}/values.csv": OVERSEERS | BUYER,
    "GET /v1/valuations/{valuation}/row-vectors": CONTRIBUTORS,
    "GET /v1/valuations/{valuation}/transcript": {"auditor"},
    "POST /v1/quotes": OVERSEERS | BUYER,
    "POST /v1/quotes/files": BUYER,
    "GET /v1/log/audit": OVERSEERS,
    "GET /v1/log/checkpoint": KEYED,
    "POST /v1/log/checkpoints": KEYED,
    "GET /v1/log/consistency": KEYED,
    "GET /v1/log/export": OVERSEERS,
    "GET /v1/log/entries": OVERSEERS,
    "GET /v1/log/entries/{index}/proof": KEYED,
    "GET /v1/receipts": CONTRIBUTORS,
    "GET /v1/receipts/{valuation}/excerpt": {"contributor"},
}
PUBLIC_IDS = {"pool", "index"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Acme and Ada have traded. The keys of the roles are those of other tenants."""
    with serving(tmp_path_factory.mktemp("access")) as served:
        operator, acme_key = served.operator, stock(served)
        with Client(served.address, acme_key) as acme:
            valuation = acme.submit("pool", served.validation, budget=400)
            play(served.market, served.keys, [1, 1, 2])
            (key,) = acme.api_keys()
        with Client(served.address, operator.issue_key("Ada").key) as ada:
            ada.set_payment_details("Ada Ltd", "IBAN 1")
            (node,) = ada.nodes()
        batch = operator.close_period()
        served.owners = {valuation.buyer, node.contributor}
        served.ids = {
            "valuation": valuation.id,
            "account": valuation.buyer,
            "key": key.id,
            "node": node.id,
            "batch": batch.id,
            "payment": batch.payments[0].id,
            "invitation": operator.invitations()[0].id,
        }
        served.roles = {
            "nobody": None,
            "operator": served.home.operator_key(),
            "auditor": operator.create_auditor("Audrey").key,
            "buyer": operator.create_buyer("Rival").key,
            "node": enrol(served, "Dee").key,
            "contributor": operator.issue_key("Dee").key,
        }
        with httpx.Client(base_url=served.address, trust_env=False, timeout=60) as served.http:
            yield served


def call(api, role, route, ids=None, **parts):
    method, template = route.split()
    path = re.sub(r"{(\w+)}", lambda name: (ids or {}).get(name[1], "0"), template)
    headers = {"Authorization": f"Bearer {api.roles[role]}"} if api.roles[role] else {}
    return api.http.request(method, path, headers=headers, **parts)


def test_every_route_is_listed_here_with_the_roles_that_may_call_it(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == set(ROLES)
    for route, allowed in ROLES.items():
        for role in ANYONE:
            # A valid body would replace the very key, and the role is checked after the body.
            body = {"account": "Nobody"} if (route, role) == ("POST /v1/keys", "node") else None
            status = call(api, role, route, json=body).status_code
            if role in allowed:
                assert status in (200, 404, 422), (route, role)
            else:
                assert status == (401 if role == "nobody" else 403), (route, role)


def test_no_route_shows_or_changes_what_is_another_tenants(api):
    size, private = api.operator.checkpoint().size, {*api.owners, *api.ids.values(), "IBAN"}
    for route in ROLES:
        names = set(re.findall(r"{(\w+)}", route)) - PUBLIC_IDS
        assert names <= api.ids.keys(), f"Give an id of another tenant for {route}."
        for role in ANYONE - OVERSEERS:
            if names:
                assert call(api, role, route, api.ids).status_code in (401, 403, 404), (route, role)
            elif route.startswith("GET"):
                asked = [{}, *({"account": each} for each in api.owners)]
                for query in (*asked, *({"after": api.ids[n]} for n in ("valuation", "node"))):
                    answer = call(api, role, route, {"pool": "pool"}, params=query)
                    assert answer.is_error or not any(each in answer.text for each in private)
    for role in KEYED - OPERATOR:
        assert call(api, role, "POST /v1/keys", json={"account": "Acme"}).status_code == 403
    assert api.operator.checkpoint().size == size
    assert api.ids["key"] in {key.id for key in api.operator.api_keys()}


def test_an_auditor_reads_the_books_and_changes_nothing(api, tmp_path):
    with Client(api.address, api.roles["auditor"]) as auditor:
        assert auditor.statement("Acme") == api.operator.statement("Acme") != []
        assert auditor.result(api.ids["valuation"]).budget == 400
        (paid,) = auditor.batch(api.ids["batch"]).payments
        assert (paid.amount, paid.payee, paid.destination) == (100, None, None)
        auditor.export(tmp_path / "export")
        for change in (auditor.revoke_key, auditor.cancel, auditor.remove_node):
            for each in api.ids.values():
                with pytest.raises(ApiError, match=r"needs a key|You have no key"):
                    change(each)
    assert audit.verify(tmp_path / "export", api.market.verifier_key).settled == 1
    with pytest.raises(ApiError, match="holds no money"):
        api.operator.withdraw("Audrey", 1)


def test_each_role_rotates_its_key_and_the_operator_revokes_and_gets_back_in(tmp_path):
    def is_dead(key):
        headers = {"Authorization": f"Bearer {key}"}
        answer = httpx.get(
            f"{served.address}/v1/account", headers=headers, trust_env=False, timeout=60
        )
        return answer.status_code == 401

    with serving(tmp_path) as served:
        operator = served.operator
        olds = stock(served), operator.issue_key("Ada").key, operator.create_auditor("Audrey").key
        for old in olds:
            with Client(served.address, old) as client:
                new = client.rotate_key()
                assert (client.account().id, is_dead(old)) == (new.id, True)
            (listed,) = (k for k in operator.api_keys() if k.account == new.id and not k.node)
            operator.revoke_key(listed.id)
            assert is_dead(new.key)
        for kept in operator.api_keys():
            with pytest.raises(ApiError, match="without this key"):
                operator.revoke_key(kept.id)

        lost = operator.rotate_key().key
        assert is_dead(served.home.operator_key())
        reset_operator_key(served.home.folder)
        assert (is_dead(lost), is_dead(served.home.operator_key())) == (True, False)
    stored = b"".join(path.read_bytes() for path in served.home.folder.glob("marketplace.db*"))
    assert b"fwk_" not in stored
