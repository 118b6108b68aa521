"""Sessions and forms across a restart, in Chromium, over TLS and on PostgreSQL."""

from datetime import timedelta
from urllib.parse import urlsplit

from playwright.sync_api import expect
from sqlalchemy import update

from fedworth_marketplace.db.records import SignIn, now
from fedworth_marketplace.parties import sessions
from tests.support.browsing import Visitor
from tests.support.chromium import Person
from tests.support.market_server import serving, stock


def test_a_session_survives_a_restart_and_its_end_is_explained(browser, tmp_path, postgres_url):
    with serving(tmp_path, tls=True, database=postgres_url) as served:
        key, port = served.home.operator_key(), urlsplit(served.address).port
        operator, late = (Person(browser, served.address, key) for _ in range(2))
        late.press("Sign out")
        late.sees("Sign in")
        operator.follow("Accounts", "Auditors")
        operator.fill(name="Audrey")

    with serving(tmp_path, tls=True, database=postgres_url, port=port) as served:
        operator.press("Add the auditor")
        operator.sees("Send this key to Audrey")
        late.sign_in(key)
        late.follow("Keys")
        late.sees("Audrey")

        with served.market.engine.begin() as connection:
            connection.execute(update(SignIn).values(ends_at=now() - timedelta(seconds=1)))
        operator.fill(name="Too late")
        operator.press("Add the auditor")
        operator.sees("Your session has ended")
        operator.check("sign-in-ended")
        operator.sign_in(key)
        expect(operator.page.get_by_role("alert")).to_contain_text("was not carried out")
        operator.sees("New auditor's name")
        operator.check("not-done")
        assert [each.name for each in served.operator.auditors()] == ["Audrey"]


def test_a_form_from_before_a_restart_is_not_carried_out_again(tmp_path):
    invitation = {"pool": "pool", "contributor": "Ada", "days": "7"}
    with serving(tmp_path) as served:
        buyer_key, port = stock(served, names=[]), urlsplit(served.address).port
        operator = Visitor(served.address, served.home.operator_key())
        form = operator.get("/invitations")
        operator.submit(form, "/invitations", **invitation)
    with serving(tmp_path, port=port) as served:
        assert "already sent" in operator.submit(form, "/invitations", **invitation).text
        assert len(served.operator.invitations()) == 1

        # Another tab has changed the cookie since this sign-in page was loaded.
        buyer = Visitor(served.address)
        old = buyer.get("/sign-in?to=//elsewhere.invalid&undone=yes")
        buyer.submit(buyer.submit(old, "/sign-in", key=buyer_key), "/sign-out")
        buyer.http.headers["Sec-Fetch-Site"] = "same-origin"
        first = buyer.submit(old, "/sign-in", key=buyer_key)
        assert (first.path, "was not carried out" in first.text) == ("/pools", True)


def test_a_keys_oldest_session_makes_room(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_PER_KEY", 2)
    with serving(tmp_path) as served:
        visitors = [Visitor(served.address, served.home.operator_key()) for _ in range(3)]
        assert [each.get("/keys").path for each in visitors] == ["/sign-in", "/keys", "/keys"]
