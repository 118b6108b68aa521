"""A pool's listing in Chromium: the operator writes it, and buyers and contributors read it."""

import json
import re

import httpx
from playwright.sync_api import expect

from tests.support.chromium import Person
from tests.support.market import SCHEMA
from tests.support.market_server import enrol, serving, stock


def test_the_operator_lists_edits_and_closes_a_pool(browser, tmp_path):
    with serving(tmp_path) as served:
        buyer_key = stock(served, names=["Ada"], fee_basis_points=250)
        served.operator.create_pool("another's", SCHEMA)
        declared = {"ask": 25_000, "rows": 1_234, "data_month": "2026-03"}
        key = {"Authorization": f"Bearer {enrol(served, 'Ben').key}"}
        httpx.put(
            f"{served.address}/v1/node/listing",
            json=declared,
            headers=key,
            trust_env=False,
            timeout=60,
        )

        operator = Person(browser, served.address, served.home.operator_key())
        operator.follow("Pools", "pool")
        operator.sees("This pool has no default ask")
        operator.check("pool-without-ask")
        operator.follow("Set a default ask")
        operator.fill(default_ask="100.00")
        operator.check("pool-rules")
        operator.press("Save the rules")
        expect(operator.page.locator(".note.warning")).to_have_count(0)
        operator.follow("Describe")
        operator.fill(description="Patients at angiography.\nOne row is one visit.")
        operator.page.get_by_label("Note on x").fill("Resting blood pressure")
        operator.page.get_by_label("Unit of x").fill("mm Hg")
        operator.check("pool-description")
        operator.press("Save")
        pool = served.operator.pool("pool")
        assert (pool.default_ask, pool.fee_basis_points) == (10_000, 250)

        buyer = Person(browser, served.address, buyer_key)
        buyer.check("pools-listed")
        buyer.follow("pool")
        # (100.00 + 250.00) / 0.975 is 358.97.
        listed = r"one visit.*List price\s*360\.00.*1,200\+.*2026-03.*Resting.*mm Hg"
        buyer.sees(re.compile(listed, re.DOTALL))
        assert "250.00" not in buyer.page.content()
        buyer.check("listing")
        assert buyer.download("Download a template").read_text("utf-8-sig") == "x,y\n"
        assert json.loads(buyer.download("Download the schema").read_text()) == pool.schema

        ben = Person(browser, served.address, served.operator.issue_key("Ben").key)
        ben.follow("Pools")
        assert "another" not in ben.page.content()
        ben.follow("pool")
        ben.sees(re.compile(r"What your nodes declare.*250\.00\s*1,200\s*2026-03", re.DOTALL))
        ben.check("listing-own")

        operator.press("Close", "Close the pool")
        operator.sees("The pool is closed")
        operator.check("pool-closed")
        buyer.page.reload()
        buyer.sees("It takes no orders")
        expect(buyer.page.get_by_role("link", name="Order a model")).to_have_count(0)
        operator.press("Reopen", "Reopen the pool")
        operator.sees("open again")
        events = [json.loads(entry)["event"] for entry in served.operator.entries()]
        assert [each["closed"] for each in events if each["kind"] == "pool"] == [False, True, False]
