"""Every page and form, with every role. The test plays the coordinator."""

import json
import re

import pytest
from sqlalchemy import update

from fedworth.errors import VerificationError
from fedworth_client import Client
from fedworth_marketplace.db.records import Account
from fedworth_server import console
from tests.support.browsing import Visitor
from tests.support.databases import unprotect
from tests.support.market import SCHEMA, VALIDATION, play
from tests.support.market_server import enrol, serving, stock

SCRIPT = "<script>alert(1)</script>"
OPERATOR, BUYER = {"operator"}, {"buyer"}
OVERSEERS, CONTRIBUTORS = {"operator", "auditor"}, {"contributor", "node"}
ALL = OVERSEERS | BUYER | CONTRIBUTORS
ROLES = {
    "GET /": ALL,
    "GET /pools": ALL,
    "GET /pools/new": OPERATOR,
    "POST /pools/new": OPERATOR,
    "POST /pools": OPERATOR,
    "GET /pools/{pool}": ALL,
    "GET /pools/{pool}/template": ALL,
    "GET /pools/{pool}/schema": ALL,
    "GET /pools/{pool}/rules": OPERATOR,
    "POST /pools/{pool}/rules": OPERATOR,
    "GET /pools/{pool}/description": OPERATOR,
    "POST /pools/{pool}/description": OPERATOR,
    "POST /pools/{pool}/closing": OPERATOR,
    "GET /pools/{pool}/order": BUYER,
    "POST /quotes": BUYER,
    "GET /quotes/{draft}": BUYER,
    "POST /quotes/{draft}": BUYER,
    "GET /valuations": OVERSEERS | BUYER,
    "GET /valuations/{valuation}": OVERSEERS | BUYER,
    "POST /valuations/{valuation}/cancellation": OPERATOR | BUYER,
    "GET /valuations/{valuation}/model": BUYER,
    "GET /valuations/{valuation}/values.csv": OVERSEERS | BUYER,
    "GET /valuations/{valuation}/report": OVERSEERS | BUYER,
    "GET /valuations/{valuation}/transcript": {"auditor"},
    "GET /earnings": CONTRIBUTORS,
    "GET /earnings/{valuation}": CONTRIBUTORS,
    "GET /earnings/{valuation}/receipt": CONTRIBUTORS,
    "GET /earnings/{valuation}/excerpt": {"contributor"},
    "GET /payment-details": {"contributor"},
    "POST /payment-details": {"contributor"},
    "GET /nodes": OVERSEERS | CONTRIBUTORS,
    "POST /nodes/{node}/removal": OPERATOR | {"contributor"},
    "GET /invitations": OVERSEERS,
    "POST /invitations": OPERATOR,
    "GET /invitations/{invitation}": OVERSEERS,
    "GET /ca.pem": ALL,
    "POST /invitations/{invitation}/cancellation": OPERATOR,
    "GET /accounts": OVERSEERS,
    "POST /buyers": OPERATOR,
    "POST /auditors": OPERATOR,
    "GET /accounts/{account}": OVERSEERS,
    "GET /accounts/{account}/statement.csv": OVERSEERS,
    "POST /accounts/{account}/deposits": OPERATOR,
    "POST /accounts/{account}/withdrawals": OPERATOR,
    "POST /accounts/{account}/key": OPERATOR,
    "GET /accounts/{account}/name": OPERATOR,
    "POST /accounts/{account}/name": OPERATOR,
    "POST /accounts/{account}/removal": OPERATOR,
    "GET /keys": OVERSEERS,
    "POST /keys/{key}/revocation": OPERATOR,
    "GET /batches": OVERSEERS,
    "POST /batches": OPERATOR,
    "GET /batches/{batch}": OVERSEERS,
    "GET /batches/{batch}/pending.csv": OPERATOR,
    "POST /batches/{batch}/marks": OPERATOR,
    "POST /batches/{batch}/sepa": OPERATOR,
    "POST /batches/{batch}/confirmations": OPERATOR,
    "GET /payees": OPERATOR,
    "POST /payees/confirmations": OPERATOR,
    "GET /ledger": OVERSEERS,
    "GET /ledger/export.zip": OVERSEERS,
    "GET /ledger/{index}": OVERSEERS,
    "GET /ledger/{index}/proof": OVERSEERS,
    "POST /ledger/{index}/reversal": OPERATOR,
    "GET /audit": OVERSEERS,
    "POST /audit": OVERSEERS,
}


@pytest.fixture(scope="module")
def traded(tmp_path_factory):
    """Every text that a user can give is a script. The keys in `rivals` took no part."""
    with serving(tmp_path_factory.mktemp("console")) as served:
        operator = served.operator
        schema = SCHEMA | {"label": f"y{SCRIPT}"}
        pool = operator.create_pool("<script>", schema, licence=SCRIPT, fee_basis_points=250).id
        operator.edit_pool(
            pool, description=SCRIPT, column_notes={"x": {"note": SCRIPT, "unit": SCRIPT}}
        )
        node, *_ = (enrol(served, name, pool) for name in (SCRIPT, "Benedict", "Cydney"))
        buyer = operator.create_buyer(f"buyer {SCRIPT}")
        operator.deposit(buyer.id, 200_000)
        operator.reverse(operator.deposit(buyer.id, 1).entry, SCRIPT)
        served.roles = {
            "operator": served.home.operator_key(),
            "auditor": operator.create_auditor(f"auditor {SCRIPT}").key,
            "buyer": buyer.key,
            "contributor": operator.issue_key(SCRIPT).key,
            "node": node.key,
        }
        validation = {"x": [1, 2, 3], schema["label"]: ["a", "b", "a"]}
        with Client(served.address, buyer.key) as client:
            client.cancel(client.submit(pool, validation, budget=5).id)
            settled = client.submit(pool, validation, budget=100_000)
            play(served.market, served.keys, [0.125, 0.3333, -0.0777])
            client.submit(pool, validation, budget=7)
        with Client(served.address, served.roles["contributor"]) as client:
            client.set_payment_details(SCRIPT, SCRIPT)
            (own,) = client.nodes()
        served.ids = {"valuation": settled.id, "node": own.id, "account": buyer.id}
        operator.invite(pool, SCRIPT)
        served.ids["batch"] = operator.close_period().id
        served.rivals = {
            "buyer": operator.create_buyer("Rival").key,
            "node": enrol(served, "Dee", pool).key,
            "contributor": operator.issue_key("Dee").key,
        }
        yield served


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path) as served:
        yield served


def ask(visitor, route, ids=None, **fields):
    method, template = route.split()
    path = re.sub(r"{(\w+)}", lambda name: (ids or {}).get(name[1], "999"), template)
    return visitor.get(path) if method == "GET" else visitor.post(path, **fields)


def test_every_route_is_listed_here_with_the_roles_that_may_use_it(traded):
    routes = {
        f"{m} {r.path}" for router in console.ROUTERS for r in router.routes for m in r.methods
    }
    assert routes == {*ROLES, "GET /sign-in", "POST /sign-in", "POST /sign-out"}
    nobody = Visitor(traded.address)
    assert {ask(nobody, route, csrf=nobody.csrf()).path for route in ROLES} == {"/sign-in"}
    for role, key in traded.roles.items():
        visitor = Visitor(traded.address, key)
        csrf = visitor.csrf()
        for route, allowed in ROLES.items():
            status = ask(visitor, route, csrf=csrf).status
            assert status in ((200, 404, 422) if role in allowed else (403,)), (route, role)


def test_nobody_reaches_what_is_another_tenants(traded):
    size = traded.operator.checkpoint().size
    for key in traded.rivals.values():
        rival = Visitor(traded.address, key)
        for route in ROLES:
            if set(re.findall(r"{(\w+)}", route)) & traded.ids.keys():
                assert ask(rival, route, traded.ids, csrf=rival.csrf()).status in (403, 404), route
        for page in rival.crawl().values():
            assert not any(each in page.response.text for each in traded.ids.values()), page.path
    assert traded.operator.checkpoint().size == size


@pytest.mark.parametrize("role", sorted(ALL))
def test_every_link_works_and_users_text_stays_text(traded, role):
    pages = Visitor(traded.address, traded.roles[role]).crawl().values()
    assert {page.path: page.status for page in pages if page.status != 200} == {}
    assert any(SCRIPT in page.text for page in pages)
    for page in (page for page in pages if page.tags):
        assert "alert(1)</" not in page.response.text, page.path
        policy = page.response.headers["content-security-policy"]
        assert policy == "sandbox" or "default-src 'none'" in policy
        sources = [attributes.get("src") or attributes.get("href") for _, attributes in page.tags]
        assert not any(re.match("(https?:)?//", source or "") for source in sources)


def test_a_contributor_sees_its_own_arithmetic_and_no_line_of_anothers(traded):
    pages = Visitor(traded.address, traded.roles["contributor"]).crawl()
    why = pages[f"/earnings/{traded.ids['valuation']}"]
    # 975.00 × 0.125 / 0.4583 is 265.928…, and has the larger remainder.
    assert [row[-1] for row in why.tables["The payout's arithmetic"]] == [
        *("1,000.00", "25.00", "975.00", "0.125000000000", "0.458300000000"),
        *("265.92", "0.01", "265.93"),
    ]
    for page in pages.values():
        assert not re.search(r"Benedict|Cydney|0\.3333|0\.0777|709\.07", page.response.text)


def test_an_auditor_sees_no_payment_details(traded):
    def payee(role):
        batch = Visitor(traded.address, traded.roles[role]).get(f"/batches/{traded.ids['batch']}")
        return batch.tables["Payments"][1][0]

    assert (payee("operator").count(SCRIPT), payee("auditor").count(SCRIPT)) == (3, 1)


def test_no_form_works_without_its_own_browsers_token(traded):
    size, other = traded.operator.checkpoint().size, Visitor(traded.address).csrf()
    for route, allowed in ROLES.items():
        if route.startswith("POST"):
            visitor = Visitor(traded.address, traded.roles[min(allowed)])
            refused = [ask(visitor, route, traded.ids, csrf=csrf) for csrf in ("", other, "é")]
            csrf, visitor.http.headers["Sec-Fetch-Site"] = visitor.csrf(), "cross-site"
            for page in (*refused, ask(visitor, route, traded.ids, csrf=csrf)):
                assert (page.status, "came from another site" in page.text) == (403, True), route
    forged = Visitor(traded.address).post("/sign-in", key=traded.roles["operator"], csrf=other)
    assert (forged.status, traded.operator.checkpoint().size) == (403, size)


def test_a_cookie_is_guarded_and_ends_with_its_key_or_its_sign_out(tmp_path):
    with serving(tmp_path, tls=True) as served:
        key, visitor = stock(served), Visitor(served.address)
        wrong = visitor.submit(visitor.get("/sign-in"), "/sign-in", key="fwk_wrong")
        assert (wrong.status, "fwk_wrong" in wrong.response.text) == (403, False)
        before = dict(visitor.http.cookies)
        first = visitor.submit(wrong, "/sign-in", key=key, to="//elsewhere.invalid")
        cookie = first.response.history[0].headers["set-cookie"]
        assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; "))
        assert (first.path, key in cookie) == ("/pools", False)
        assert dict(visitor.http.cookies) != before
        assert visitor.get("/v1/account").status == 401

        thief, second = Visitor(served.address), Visitor(served.address, key)
        thief.http.cookies = visitor.http.cookies
        assert thief.get("/pools").path == "/pools"
        visitor.submit(first, "/sign-out")
        assert (thief.get("/pools").path, second.get("/pools").path) == ("/sign-in", "/pools")
        served.operator.issue_key("Acme")
        assert second.get("/pools").path == "/sign-in"


def test_a_form_that_is_sent_twice_moves_money_once(served):
    buyer = Visitor(served.address, stock(served))
    operator = Visitor(served.address, served.home.operator_key())
    account = operator.get("/accounts/Acme")
    form, file = buyer.get("/pools/pool/order"), {"validation": ("mine.csv", VALIDATION)}
    quote = buyer.submit(form, "/quotes", file, budget="10.00")
    assert served.operator.buyers()[0].balance == 100_000
    assert "The validation set has only" in quote.text
    for _ in range(2):
        operator.submit(account, "/deposits", deposit="0.50")
        buyer.submit(quote, quote.path)
    assert (served.operator.buyers()[0].balance, len(served.operator.valuations())) == (99_050, 1)


@pytest.mark.parametrize(
    ("fields", "content", "cause"),
    [
        ({"budget": "1.005"}, VALIDATION, "finer than the smallest unit"),
        ({"max_trainings": "many"}, VALIDATION, "whole number"),
        ({"more": "{"}, VALIDATION, "must be JSON"),
        ({}, b"x,y\n1,c\n", "mine.csv"),
    ],
)
def test_a_refused_order_names_the_cause_and_keeps_what_was_typed(served, fields, content, cause):
    buyer, typed = Visitor(served.address, stock(served)), {"budget": "12.34"} | fields
    file = {"validation": ("mine.csv", content)}
    page = buyer.submit(buyer.get("/pools/pool/order"), "/quotes", file, **typed)
    assert (page.status, cause in page.text) == (422, True)
    assert typed["budget"] in [attributes.get("value") for _, attributes in page.tags]


def test_a_new_marketplace_says_what_to_do_next(served):
    pages = Visitor(served.address, served.home.operator_key()).crawl()
    assert {page.status for page in pages.values()} == {200}
    for path in ("/", "/pools", "/invitations", "/nodes", "/valuations", "/accounts", "/batches"):
        assert ("div", {"class": "empty"}) in pages[path].tags, path


def test_the_audit_button_finds_a_changed_balance(served):
    stock(served)
    operator = Visitor(served.address, served.home.operator_key())
    assert "The audit passed" in operator.submit(operator.get("/audit"), "/audit").text
    with served.market.engine.begin() as connection:
        connection.execute(update(Account).where(Account.balance > 0).values(balance=100_001))
    failed, (acme,) = operator.submit(operator.get("/audit"), "/audit"), served.operator.buyers()
    assert "The audit failed The database gives Acme 1,000.01 USD" in failed.text
    assert f"/accounts/{acme.id}" in failed.links
    with pytest.raises(VerificationError, match=rf"gives 'Acme' \({acme.id}\) 1,000.01"):
        served.operator.audit()


def test_a_damaged_entry_gives_pages_that_say_so(served):
    with Client(served.address, stock(served)) as buyer:
        buyer.submit("pool", served.validation, budget=900)
    play(served.market, served.keys, [1, 2, 3])
    operator = Visitor(served.address, served.home.operator_key())
    paths = [path for path in operator.crawl() if not path.endswith(("report.html", "values.csv"))]
    unprotect(served.market.engine)
    # Still an entry, and the text that an edit by hand leaves in SQLite.
    for content in ("CAST(replace(content, '900', '800') AS BLOB)", "'{}'"):
        with served.market.engine.begin() as connection:
            connection.exec_driver_sql(
                f"UPDATE log_entries SET content = {content} WHERE position = 5"
            )
        pages = {path: operator.get(path) for path in paths}
        refused = [page for page in pages.values() if page.status != 200]
        assert {page.status for page in refused} == {409}
        assert all("disagrees with the signed log, at entry 5" in page.text for page in refused)
        assert "This entry is damaged" in pages["/ledger/5"].text
        assert ["5", "", "Damaged", "", "", ""] in pages["/ledger"].tables["Ledger"]
    assert "/ledger/5" in operator.submit(operator.get("/audit"), "/audit").links


def test_the_operator_chooses_a_pools_default_model_and_payout_rule(served):
    operator = Visitor(served.address, served.home.operator_key())
    numbers = ("fewest_contributors", "validation_days", "absence_seconds", "approval_seconds")
    form = dict.fromkeys((*numbers, "least_budget", "fee"), "2") | {"methods": "delta"}
    form |= {"payout_rule": "proportional"}
    form |= {"name": "prices", "definition": json.dumps(SCHEMA | {"classes": []})}
    page = operator.submit(operator.get("/pools/new"), "/pools", default_model="logistic", **form)
    assert "Default model Ridge regression" in page.text
    assert "Payout rule Proportional." in page.text
    order = Visitor(served.address, served.operator.create_buyer("Acme").key).get(
        "/pools/prices/order"
    )
    offered = {attributes.get("value") for tag, attributes in order.tags if tag == "option"}
    assert offered & {"mae", "r2", "recall", "balanced"} == {"mae", "r2"}
