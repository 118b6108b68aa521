"""A treasurer's month-end, over TLS on PostgreSQL: in Chromium, and by the commands and the SDK."""

import csv
import json
import ssl
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from fedworth_cli.main import main
from fedworth_client import ApiError, Client, verify_receipt
from fedworth_marketplace.money.currency import Currency
from fedworth_server.console.pages import ledger
from tests.support.banks import DUTCH, FRENCH, GERMAN, logged_at, read_sepa
from tests.support.chromium import DESK, PHONE, Person
from tests.support.market import SCHEMA, play
from tests.support.market_server import enrol, serving

DEPOSITS = {
    "2019-12-31T23:59:59": 100_000,
    "2020-01-01T00:00:00": 2_000,
    "2020-01-31T23:59:59": 300,
    "2020-02-01T00:00:00": 40,
}
DETAILS = {"Ada": FRENCH, "Ben": DUTCH, "Cyd": "Cheque by post"}


@pytest.fixture(scope="module")
def served(tmp_path_factory, new_postgres_database):
    place = {"tls": True, "currency": Currency("EUR"), "database": new_postgres_database()}
    with ExitStack() as stack:
        with logged_at("2019-12-01T00:00:00"):
            served = stack.enter_context(serving(tmp_path_factory.mktemp("month"), **place))
        operator = served.operator
        served.roles = {"Acme": operator.create_buyer("Acme").key}
        for time, amount in DEPOSITS.items():
            with logged_at(time):
                operator.deposit("Acme", amount)
        operator.create_pool("pool", SCHEMA, payout_rule="proportional")
        served.client = lambda who: Client(
            served.address, served.roles[who], ca=served.home.ca_file
        )
        for name, destination in DETAILS.items():
            enrol(served, name)
            served.roles[name] = operator.issue_key(name).key
            with served.client(name) as client:
                client.set_payment_details(name, destination)
        served.first = earn(served)
        yield served


def earn(served):
    """10.00 for Ada, 20.00 for Ben and 30.00 for Cyd, and nothing from other tests."""
    for each in served.operator.contributors():
        if each.balance:
            served.operator.withdraw(each.id, each.balance)
    with served.client("Acme") as acme:
        valuation = acme.submit("pool", served.validation, budget=6000)
    play(served.market, served.keys, [1, 2, 3])
    return valuation.id


@pytest.fixture(scope="module")
def operator(browser, served):
    return Person(browser, served.address, served.home.operator_key())


@pytest.fixture
def fedworth(served, capsys, monkeypatch):
    monkeypatch.setenv("FEDWORTH_SERVER", served.address)
    monkeypatch.setenv("FEDWORTH_CA", str(served.home.ca_file))
    monkeypatch.setenv("FEDWORTH_KEY", served.home.operator_key())

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    return run


def row(person, text):
    return person.page.get_by_role("row").filter(has_text=text)


def press_in_row(person, text, *buttons):
    for button in buttons:
        row(person, text).get_by_role("button", name=button, exact=True).click()


def columns(file, *names):
    text = file.read_text(encoding="utf-8-sig")
    return [tuple(line[name] for name in names) for line in csv.DictReader(text.splitlines())]


def sepa_file(operator):
    operator.fill(payer="Market", iban=GERMAN, bic="COBADEFFXXX")
    with operator.page.expect_download() as arriving:
        operator.press("Download the SEPA file")
    return read_sepa(Path(arriving.value.path()).read_bytes())


def test_a_change_by_a_leaked_key_is_held_and_the_rest_is_paid(browser, served, operator):
    with served.client("Ben") as leaked:
        leaked.set_payment_details("Ben", GERMAN)
    ben = Person(browser, served.address, served.operator.issue_key("Ben").key)
    operator.follow("Batches")
    operator.sees("One contributor has changed payment details")
    operator.follow("confirm the change")
    changed = {each.name: each.updated_at for each in served.operator.payees()}["Ben"]
    for shown in (GERMAN, f"{changed:%Y-%m-%d %H:%M}", "Held"):
        expect(row(operator, "Ben")).to_contain_text(shown)
    expect(row(operator, "Cyd")).to_contain_text("Unchecked")
    operator.check("payees")
    operator.follow("Batches")
    operator.press("Close the period", "Close it")
    operator.sees("The file pays 10.00 EUR in 1 payment. Pay the other 30.00 EUR")
    operator.check("batch-held")
    assert sepa_file(operator).transfers == [("Ada", FRENCH.replace(" ", ""), "10.00")]
    assert columns(operator.download("the rest as CSV"), "name", "amount") == [("Cyd", "30.00")]
    assert columns(operator.download("Pending payments as CSV"), "name") == [("Ada",), ("Cyd",)]
    for name in ("Ada", "Cyd"):
        press_in_row(operator, name, "Mark paid")
        operator.sees(f"The payment to {name} is paid")

    ben.follow("Payment details")
    ben.sees("held until the operator confirms them")
    ben.check("payment-details-held")
    ben.fill(destination=DUTCH.replace("0417", "0471"))
    ben.press("Save")
    ben.sees("Nothing was done. That IBAN is mistyped")
    ben.fill(destination=DUTCH)
    ben.press("Save")
    ben.sees("Saved")
    # The operator's page still shows the details that the leaked key gave.
    press_in_row(operator, "Ben", "Confirm the details", "Confirm them")
    operator.sees("have been replaced since")
    press_in_row(operator, "Ben", "Mark returned")
    operator.sees("The payment to Ben is returned")
    operator.follow("Batches")
    operator.press("Close the period", "Close it")
    press_in_row(operator, "Ben", "Confirm the details", "Confirm them")
    operator.sees("The payment details of Ben are confirmed")
    operator.fill(payer="Market", iban=GERMAN, bic="COBA")
    operator.press("Download the SEPA file")
    operator.sees("not a BIC")
    expect(operator.page.locator("#iban")).to_have_value(GERMAN)
    assert sepa_file(operator).transfers == [("Ben", DUTCH.replace(" ", ""), "20.00")]
    press_in_row(operator, "Ben", "Mark paid")
    operator.sees("The payment to Ben is paid")
    assert {(each.balance, each.held) for each in served.operator.contributors()} == {(0, 0)}
    served.operator.audit()
    operator.complaints.clear()


def test_a_statement_for_a_period_has_its_opening_and_closing_balances(served, operator):
    operator.follow("Accounts", "Acme")
    operator.fill(**{"from": "2020-01-01", "to": "2020-01-31"})
    operator.press("Show this period")
    operator.sees("Opening balance1,000.00 EURBefore 2020-01-01")
    operator.sees("Closing balance1,023.00 EURAfter 2020-01-31")
    expect(row(operator, "Deposit")).to_have_count(2)
    operator.check("statement-period")
    assert columns(operator.download("Statement as CSV"), "kind", "amount", "balance") == [
        ("opening", "", "1000.00"),
        ("deposit", "20.00", "1020.00"),
        ("deposit", "3.00", "1023.00"),
        ("closing", "", "1023.00"),
    ]
    operator.fill(**{"from": "2020-03-01", "to": "2020-03-31"})
    operator.press("Show this period")
    operator.sees("No movements in this period")
    operator.sees("Opening balance1,023.40")


def test_the_ledger_is_filtered_page_by_page(served, operator, monkeypatch):
    def kinds():
        return operator.page.locator("tbody td:nth-child(3)").all_inner_texts()

    operator.follow("Ledger")
    operator.fill(party="Ada", valuation=served.first.split("_")[1][:8])
    operator.press("Filter")
    expect(row(operator, "Ada")).to_have_count(2)
    assert kinds() == ["Payout", "Agreed"]
    operator.check("ledger-filtered")
    monkeypatch.setattr(ledger, "PAGE_SIZE", 1)
    operator.fill(party="Acme", valuation="", **{"from": "2020-01-01", "to": "2020-01-31"})
    operator.page.get_by_label("Kind").select_option("deposit")
    operator.press("Filter")
    operator.sees("3.00")
    operator.follow("Older →")
    operator.sees("20.00")
    expect(operator.page.get_by_role("link", name="Older")).to_have_count(0)
    operator.fill(party="Acne")
    operator.press("Filter")
    operator.sees("There is no account 'Acne'")
    operator.complaints.clear()


def test_payouts_link_to_their_entries_on_a_phone(browser, served, operator):
    entry = served.operator.result(served.first).values[0].entry
    operator.page.goto(f"/valuations/{served.first}")
    operator.check("valuation-entries")
    operator.page.set_viewport_size(PHONE)
    operator.follow(f"Entry {entry}")
    operator.sees('"kind": "payout"')
    operator.follow("Ada", f"entry {entry}")
    operator.sees("Amount10.00 EUR")
    operator.page.set_viewport_size(DESK)
    ada = Person(browser, served.address, served.roles["Ada"])
    ada.check("earnings-entries")
    ada.page.set_viewport_size(PHONE)
    receipt = ada.download(f"Entry {entry}").read_bytes()
    assert verify_receipt(receipt, served.market.verifier_key).entry == entry
    ada.follow("Statement", f"entry {entry}")
    ada.sees(f"this payout is entry {entry} of the signed log")


def test_the_consoles_export_is_verified_as_it_comes(served, operator, fedworth):
    operator.follow("Ledger")
    said = fedworth(
        "audit", "verify", operator.download("Export"), "--key", served.market.verifier_key
    )
    assert f"The audit passed: {served.operator.checkpoint().size} entries" in said.out


def test_the_commands_do_the_same_month_end(served, fedworth, tmp_path):
    earn(served)
    details = ["--payee", "Ada SA", "--destination", FRENCH, "--key", served.roles["Ada"]]
    assert "held until" in fedworth("earn", "payment-details", *details).err
    assert "Ada SA" in fedworth("admin", "payees").out
    closed = fedworth("admin", "close-period", "--json")
    batch = json.loads(closed.out)
    (held,) = batch["held"]
    assert f"confirm-payee {held['details_entry']}" in closed.err
    assert "is held" in fedworth("admin", "mark", "paid", held["id"], code=1).err
    fedworth("admin", "confirm-payee", held["details_entry"])
    assert "unchecked" in fedworth("admin", "batch", batch["id"]).out
    files = ["--sepa", tmp_path / "bank.xml", "--csv", tmp_path / "rest.csv"]
    assert "--payer" in fedworth("admin", "batch", batch["id"], *files, code=2).err
    payer = ["--payer", "Market", "--iban", GERMAN, "--bic", "COBADEFF", "--day", "2999-01-01"]
    said = fedworth("admin", "batch", batch["id"], *files, *payer).err
    assert "pays 30.00 EUR to 2" in said
    file = read_sepa((tmp_path / "bank.xml").read_bytes())
    assert ([name for name, *_ in file.transfers], file.payer[-1]) == (["Ada SA", "Ben"], payer[-1])
    assert columns(tmp_path / "rest.csv", "name") == [("Cyd",)]

    january = ["--from", "2020-01-01", "--to", "2020-01-31"]
    _, _, opening, _, _, closing = fedworth("admin", "statement", "Acme", *january).out.splitlines()
    assert (opening.split()[-1], closing.split()[-1]) == ("1,000.00", "1,023.00")
    shown = json.loads(fedworth("admin", "statement", "Acme", *january, "--json").out)
    assert (shown["closing_balance"], len(shown["lines"])) == (102_300, 2)
    deposits = fedworth("admin", "ledger", "--party", "Acme", *january).out
    assert deposits.count("outside to Acme") == 2
    wanted = ["--kind", "payout", "--valuation", served.first, "--json"]
    payouts = json.loads(fedworth("admin", "ledger", *wanted).out)
    assert [each["event"]["amount"] for each in payouts] == [1000, 2000, 3000]


def test_a_program_that_knows_of_no_holds_marks_just_what_its_file_paid(served):
    earn(served)
    with served.client("Cyd") as cyd:
        cyd.set_payment_details("Cyd", "Cash")
    operator = served.operator
    batch = operator.close_period()
    paid = csv.DictReader(operator.batch_csv(batch.id).decode("utf-8-sig").splitlines())
    marked = [operator.mark_payment(each.id, "paid") for each in batch.payments]
    assert [each.id for each in marked] == [line["payment"] for line in paid]
    assert ([each.name for each in marked], batch.held[0].name) == (["Ada", "Ben"], "Cyd")
    with Client(served.address, operator.create_auditor("Aud").key, ca=served.home.ca_file) as aud:
        assert {(each.destination, each.iban) for each in aud.batch(batch.id).payments} == {
            (None, None)
        }


def test_the_api_pages_a_period_and_names_the_parameters_that_it_does_not_know(served):
    january = served.operator.statement("Acme", start=date(2020, 1, 1), end="2020-01-31")
    assert [line.amount for line in january] == [2000, 300]
    assert (january.opening_balance, january.closing_balance) == (100_000, 102_300)
    for start, cause in [("2020", "like 2027-01-31"), ("2020-02-01", "before it starts")]:
        with pytest.raises(ApiError, match=cause):
            served.operator.statement(start=start, end="2020-01-31")
    headers = {"Authorization": f"Bearer {served.roles['Acme']}"}
    trust = ssl.create_default_context(cafile=served.home.ca_file)
    with httpx.Client(
        base_url=served.address, headers=headers, verify=trust, trust_env=False, timeout=60
    ) as http:
        first = http.get("/v1/statement?from=2020-01-01&to=2020-01-31&limit=1")
        second = http.get(first.url.copy_add_param("after", first.json()["next"])).json()
        assert (second["items"][0]["amount"], second["next"]) == (300, None)
        assert (second["opening_balance"], "warning" in first.headers) == (100_000, False)
        assert http.get("/v1/statement.csv?form=2020-01-01&%22%0D%0Aé").headers["warning"] == (
            '299 - "Unknown query parameters were ignored: form (did you mean from?), '
            '%22%0D%0A%C3%A9. This route takes account, after, from, to."'
        )
        assert "takes none" in http.get("/v1/account?limit=1").headers["warning"]
