"""Each role does its job in Chromium, against a real server and real nodes."""

import csv
import json
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_breast_cancer

import fedworth
from fedworth.proofs import verify_receipt
from fedworth.tables import infer_schema, table_from
from fedworth_client.node.folder import join_pool
from fedworth_marketplace.audit import excerpt
from fedworth_server.jobs import pace
from tests.support.chromium import PHONE, Person
from tests.support.live import live_marketplace
from tests.support.market import begin
from tests.support.market_server import serving, stock

FRAME = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
FRAME = FRAME.iloc[:, [0, 1, 4, 7, -1]]
OWNERS = {"<script>": FRAME[:200], "Budapest": FRAME[200:300], "Zürich": FRAME[300:340]}
BASE, VALIDATION = FRAME[340:360], FRAME[400:]


def test_every_role_does_its_job(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("fedworth.learning.auto.SIZES", ((2, 10), (3, 8)))
    with live_marketplace(tmp_path) as live:

        def person(key):
            return Person(browser, live.server.address, key)

        operator, may_answer = person(live.server.home.operator_key()), threading.Event()
        keys = open_for_trade(operator, live, may_answer)
        paid = buy(person(keys["Acme"]), live, may_answer)
        earn(person(keys["<script>"]), live, paid["<script>"])
        pay(operator, paid["<script>"])
        audit(person(keys["Audrey"]), live)
        assert live.audit().settled == 1


def test_a_contributor_sees_the_steps_to_its_pay_and_the_buyers_warnings(browser, tmp_path):
    owners = {"Ada": FRAME[:100], "Benedict": FRAME[100:300], "Cydney": FRAME[300:340]}
    owners["Wrong"] = FRAME[340:440].assign(target=lambda rows: 1 - rows.target)
    with live_marketplace(tmp_path) as live:
        live.pool("pool", FRAME, "target", payout_rule="steady", weight_cap=150)
        for name, rows in owners.items():
            live.run(live.join("pool", name, rows))
        ended = live.order("pool", FRAME[-60:])
        shares, told = live.shares(ended), live.buyer.result(ended.id).summary["warnings"]
        assert any("Benedict" in each for each in told)

        def explanation(name):
            person = Person(browser, live.server.address, live.operator.issue_key(name).key)
            person.page.goto(f"/earnings/{ended.id}")
            person.check(f"why-{name}")
            return person

        ada, own = explanation("Ada"), shares["Ada"]
        notes = ada.page.locator(".note.warning").all_inner_texts()
        assert notes == [each for each in told if "Benedict" not in each]
        assert any("only 60 rows" in each for each in notes)
        assert not re.search("Benedict|Cydney|Wrong", ada.page.content())
        gain = sum(max(share.value, 0) for share in shares.values())
        by_rows, reach = gain * 100 / 290, 1.5 * own.validation_stderr
        least, most = own.value - reach, own.value + reach
        cells = ada.page.get_by_role("region", name="The steps to your weight").locator(".number")
        assert [float(text.replace("−", "-")) for text in cells.all_inner_texts()] == pytest.approx(
            [gain, 100, 290, by_rows, least, most, min(max(by_rows, least), most)], abs=1e-4
        )
        ada.sees(re.compile(rf"95% interval.*Your payout\s*{own.payout / 100:.2f}", re.DOTALL))
        explanation("Wrong").sees(re.compile("not paid.*Your weight.*not shown to help", re.DOTALL))


def test_a_buyer_confirms_doubts_and_follows_a_job_with_a_dialog_open(browser, tmp_path):
    with serving(tmp_path) as served:
        buyer = Person(browser, served.address, stock(served))
        buyer.page.set_viewport_size(PHONE)
        buyer.page.goto("/pools/pool/order")
        file = {"name": f"{'long' * 20}.csv", "mimeType": "text/csv", "buffer": b"x,y,z\n1,a,2\n"}
        buyer.page.get_by_label("Validation set").set_input_files(file)
        buyer.fill(budget="10")
        buyer.press("Get a quote", "Confirm and pay 10.00 USD")
        buyer.sees("has only one row")
        buyer.check("doubts")
        assert served.operator.valuations() == []
        buyer.page.get_by_label("I have checked").check()
        buyer.press("Confirm and pay 10.00 USD", "Cancel")
        buyer.sees("waiting for its turn")

        job, _ = begin(served.market, served.keys)
        pace.store(served.market, job, pace.Standing(30, 90, 170))
        buyer.sees(re.compile(r"Running.*30 of about 120\s*Up to 3 minutes left", re.DOTALL))
        expect(buyer.page.get_by_role("dialog")).to_be_visible()
        buyer.press("Go back")
        buyer.check("rounds")
        buyer.follow("Valuations")
        buyer.sees(file["name"])
        buyer.check("long-name")


def open_for_trade(operator, live, may_answer):
    operator.check("overview-empty")
    operator.follow("Pools", "Open a pool")
    schema = infer_schema(table_from(FRAME, name="sample"), label="target").to_json()
    operator.fill(name="biopsies", definition=json.dumps(schema), fee="2.5", licence="CC-BY-4.0")
    operator.check("new-pool")
    operator.press("Open the pool")
    operator.follow("Invite a contributor")
    for name, rows in OWNERS.items():
        operator.fill(contributor=name)
        operator.press("Invite")
        operator.sees(f"Send this invitation to {name}")
        file = live.write(rows)
        node = join_pool(file.with_suffix(".node"), operator.secret(), file)
        live.run(node, lambda task, reply: may_answer.wait(300) and reply)
        operator.follow("Invite another")
    operator.check("invitations")

    operator.follow("<script>")
    operator.press("Issue a key", "Issue the key")
    keys = {"<script>": operator.secret()}
    for role, name in (("auditor", "Audrey"), ("buyer", "Acme")):
        operator.follow("Accounts", f"{role.title()}s")
        operator.check(f"{role}s")
        operator.fill(name=name)
        operator.press(f"Add the {role}")
        keys[name] = operator.secret()
    operator.fill(deposit="5,000.00")
    operator.press("Record a deposit")
    operator.sees("a deposit of 5,000.00 USD")
    operator.check("account")
    return keys


def buy(buyer, live, may_answer):
    def order():
        buyer.follow("Pools", "biopsies")
        buyer.check("pool")
        buyer.follow("Order a model")
        buyer.check("order")
        buyer.page.get_by_label("Validation set").set_input_files(live.write(VALIDATION))
        for section in buyer.page.locator("summary").all():
            section.click()
        buyer.page.get_by_label("Your own training rows").set_input_files(base := live.write(BASE))
        buyer.page.get_by_label("Scored by").select_option("brier")
        buyer.page.get_by_label("Positive class").select_option("0")
        buyer.page.get_by_label("Class weight").select_option("balanced")
        buyer.fill(budget="1000.00", min_score="0.2")
        buyer.page.get_by_label("<script>").check()
        buyer.page.get_by_role("radio", name=re.compile("^Shapley What each")).check()
        buyer.press("Get a quote")
        buyer.follow("Start again")
        buyer.sees(f"{base.name} is kept")
        buyer.check("order-kept")
        buyer.press("Get a quote")
        terms = r"Brier score of at most 0.2\s*Required\s*<script>\s*Method\s*Shapley.*balanced"
        buyer.sees(re.compile(rf"Rows\s*169.*{base.name}.*{terms}.*class\s*0.*Exact", re.DOTALL))
        buyer.check("quote")
        buyer.press("Confirm and pay 1,000.00 USD")

    buyer.sees("3 of 3")
    buyer.check("pools")
    order()
    buyer.press("Cancel")
    buyer.sees("The contributors' nodes are")
    buyer.check("cancel")
    buyer.press("Cancel and refund")
    buyer.sees("1,000.00 USD was refunded in full")
    buyer.check("refunded")
    order()
    buyer.sees("nodes are training")
    buyer.check("running")
    may_answer.set()
    buyer.sees("Values and payouts")
    buyer.check("valuation")

    frames, options = list(OWNERS.values()), {"label": "target", "method": "shapley"}
    options |= {"base": BASE, "metric": "brier", "positive": "0", "class_weight": "balanced"}
    expected = fedworth.value(frames, validation=VALIDATION, budget=97_500, **options)
    shown = buyer.page.get_by_role("region", name="Scores").locator("tbody td").all_inner_texts()
    assert shown == [cell for row in expected.scores.table() for cell in row]
    buyer.sees(expected.scores.note)
    with buyer.download("Values as CSV").open(encoding="utf-8-sig") as file:
        paid = {row["player"]: row["payout"] for row in csv.DictReader(file)}
    assert [100 * float(paid[name]) for name in OWNERS] == pytest.approx(expected.payouts, abs=1.1)
    for name, amount in paid.items():
        expect(buyer.page.get_by_role("row").filter(has_text=name)).to_contain_text(amount)
    model = fedworth.load_model(buyer.download("Download the model"))
    assert (model.predict(VALIDATION) == expected.model.predict(VALIDATION)).all()
    report = shutil.copy(buyer.download("Report"), live.folder / "report.html")
    buyer.follow("Valuations")
    buyer.check("valuations")
    buyer.follow("Statement")
    buyer.sees("4,000.00")

    buyer.page.goto(report.as_uri())
    buyer.sees(paid["<script>"])
    assert buyer.page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [
        True
    ]
    buyer.check("report")
    return paid


def earn(contributor, live, amount):
    contributor.check("earnings")
    contributor.follow("Why was I paid this?")
    contributor.sees(re.compile(rf"Coalition size.*Your payout\s*{amount}", re.DOTALL))
    contributor.check("why")
    receipt = contributor.download("Download the receipt").read_bytes()
    verified = verify_receipt(receipt, live.server.home.market.verifier_key)
    assert verified.amount == int(amount.replace(".", ""))
    evidence = contributor.download("Download the evidence").read_bytes()
    audited = excerpt.verify(evidence, live.server.home.market.verifier_key)
    assert audited.payouts[verified.entry].amount == verified.amount
    contributor.follow("Nodes")
    contributor.sees("Online")
    contributor.follow("Payment details")
    contributor.fill(payee="<script> Ltd", destination="=IBAN 1")
    contributor.press("Save")
    contributor.sees("Saved")
    contributor.check("payment-details")
    assert contributor.page.evaluate("document.cookie") == ""


def pay(operator, amount):
    operator.follow("Batches")
    operator.press("Close the period", "Close it")
    pending = operator.download("Pending payments as CSV").read_text(encoding="utf-8-sig")
    assert {amount, "'=IBAN 1"} <= set(list(csv.reader(pending.splitlines()))[1])
    operator.check("batch")
    operator.press("Mark paid")
    operator.sees("The payment to <script> is paid")
    for link in ("Batches", "Nodes", "Overview"):
        operator.follow(link)
        operator.check(link.lower())


def audit(auditor, live):
    auditor.follow("Ledger")
    auditor.check("ledger")
    auditor.follow(str(live.operator.checkpoint().size - 1))
    auditor.sees('"kind": "paid"')
    auditor.check("entry")
    expect(auditor.page.locator("main form")).to_have_count(0)
    auditor.follow("Audit")
    auditor.fill(verifier_key=live.server.home.market.verifier_key)
    auditor.press("Run the audit")
    auditor.sees("The audit passed")
    auditor.check("audit")
