"""A contributor's pages in Chromium: why it was not paid, its evidence, and leaving."""

import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from playwright.sync_api import expect

from fedworth.errors import NodeError
from fedworth.federation import hub
from fedworth_client.node.service import run_node
from fedworth_marketplace.audit import excerpt
from tests.support.browsing import Visitor
from tests.support.chromium import PHONE, Person
from tests.support.live import eventually, live_marketplace
from tests.support.market_server import serving
from tests.support.outcomes import end_in_each_way


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("contributors")) as served:
        served.ended = end_in_each_way(served)
        served.own = {name: served.operator.issue_key(name).key for name in ("Ada", "Cyd")}
        yield served


def test_one_who_is_left_out_sees_what_it_would_have_got_and_can_check_it(browser, served):
    cyd = Person(browser, served.address, served.own["Cyd"])
    cyd.check("earnings-unpaid")
    row = cyd.page.get_by_role("row").filter(has_text="You were left out")
    row.get_by_role("link", name="Why was I not paid?").click()
    # 5% of the pot of 975.00
    cyd.sees("would have been 48.75 USD of 975.00 USD, which is under your ask of 100.00 USD")
    sums = cyd.page.get_by_role("region", name="The payout's arithmetic").locator(".number")
    assert sums.all_inner_texts() == [
        *("1,000.00", "25.00", "975.00", "0.050000000000", "1.000000000000"),
        *("48.75", "0.00", "48.75", "100.00", "0.00"),
    ]
    cyd.sees("Acme")
    cyd.check("why-left-out")
    file = cyd.download("Download the evidence").read_bytes()
    verified = excerpt.verify(file, served.market.verifier_key)
    assert [each.amount for each in verified.payouts.values()] == [61_579, 35_921, 0]
    # Any three letters turn up in the base64 of hashes and keys, but not as a word of their own.
    assert not re.search(rb"(?<![\w+/])(Ada|Ben|Acme)(?![\w+/])", file)

    cyd.page.goto(f"/earnings/{served.ended['failed']}")
    cyd.sees("The job failed. The buyer got its whole budget back")
    cyd.check("why-failed")
    cyd.page.goto(f"/earnings/{served.ended['asks']}")
    cyd.sees("no contributor's share reached its ask")
    cyd.check("why-refunded")


@pytest.mark.parametrize("name", ["Ada", "Cyd"])
def test_every_refund_is_explained_with_no_other_name_and_no_score(served, name):
    pages = Visitor(served.address, served.own[name]).crawl()
    assert {page.path: page.status for page in pages.values() if page.status != 200} == {}
    causes = {
        "asks": "no contributor's share reached its ask",
        "worthless": "No contributor's data helped",
        "conditions": "conditions were not met",
        "failed": "The job failed",
    }
    for how, cause in causes.items():
        page = pages[f"/earnings/{served.ended[how]}"]
        assert ("Why was I not paid?" in page.text, cause in page.text) == (True, True), how
        assert not re.search(r"\bBen\b|0\.432|0\.267", page.text)
        for row in page.tables.get("The payout's arithmetic", []):
            assert "fee" not in row[0] or row[-1] in ("25.00", "0.02")


def test_a_node_that_is_withdrawn_in_the_console_ends_and_says_so(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "POLL_SECONDS", 0.2)
    rows = pd.DataFrame({"x": range(20), "y": ["a", "b"] * 10})
    with live_marketplace(tmp_path) as live, ThreadPoolExecutor() as threads:
        live.pool("heart", rows, "y")
        kept, leaving = (live.join("heart", "Ada", rows) for _ in range(2))
        running = threads.submit(run_node, leaving, "cpu")
        try:
            eventually(lambda: "online" in {node.state for node in live.operator.nodes()})
            ada = Person(browser, live.server.address, live.operator.issue_key("Ada").key)
            ada.page.set_viewport_size(PHONE)
            ada.follow("Nodes")
            row = ada.page.get_by_role("row").filter(has_text="Online")
            row.get_by_role("button", name="Withdraw", exact=True).click()
            expect(ada.page.get_by_role("dialog")).to_contain_text(
                re.compile(f"from heart.*{leaving.node} of Ada", re.DOTALL)
            )
            ada.check("withdraw")
            ada.press("Withdraw the node")
            ada.sees(f"{leaving.node} is withdrawn from heart")
            with pytest.raises(NodeError, match="was withdrawn by its contributor"):
                running.result(60)
        finally:
            (leaving.path / "withdrawn").touch()
        states = {node.id: node.state for node in live.operator.nodes()}
        assert states == {kept.node: "offline", leaving.node: "withdrawn"}
