"""The operator's pages in Chromium: keys, samples, invitations, names, and double clicks."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fedworth_cli.main import main
from fedworth_client import ApiError, Client
from tests.support.browsing import Visitor
from tests.support.chromium import PHONE, Person
from tests.support.market import SCHEMA, play
from tests.support.market_server import enrol, serving, stock


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The fees hold 2.50."""
    with serving(tmp_path_factory.mktemp("operator")) as served:
        with Client(served.address, stock(served, fee_basis_points=250)) as acme:
            acme.submit("pool", served.validation, budget=10_000)
        play(served.market, served.keys, [1, 1, 2])
        yield served


@pytest.fixture(scope="module")
def operator(browser, served):
    return Person(browser, served.address, served.home.operator_key())


def works(served, key):
    with Client(served.address, key) as client:
        try:
            return bool(client.account())
        except ApiError as error:
            return error.status != 401


def press_in_row(person, text, *buttons):
    row = person.page.get_by_role("row").filter(has_text=text)
    for button in buttons:
        row.get_by_role("button", name=button, exact=True).click()


def test_keys_are_listed_and_revoked_those_of_withdrawn_nodes_too(served, operator):
    leaked = served.operator.create_buyer("Leaky").key
    gone = [enrol(served, name) for name in ("Dee", "Eve")]
    for node in gone:
        with Client(served.address, node.key) as itself:
            itself.remove_node(node.node)
    assert all(works(served, key) for key in (leaked, *(node.key for node in gone)))
    operator.follow("Keys")
    operator.check("keys")
    listed = operator.page.get_by_role("region", name="Keys").locator("td.id").all_inner_texts()
    assert sorted(listed) == sorted(key.id for key in served.operator.api_keys())
    press_in_row(operator, "Leaky", "Revoke", "Revoke the key")
    operator.sees("The key of Leaky no longer works")
    press_in_row(operator, "Dee", "Revoke its key", "Revoke the key")
    operator.sees("Its key no longer works")
    operator.check("nodes-withdrawn")
    press_in_row(operator, "Eve", "Revoke its key", "Revoke the key")
    operator.sees(f"{gone[1].node} is withdrawn")
    expect(operator.page.get_by_role("button", name="Revoke its key")).to_have_count(0)
    assert not any(works(served, key) for key in (leaked, *(node.key for node in gone)))


def test_a_pool_is_made_from_a_sample_and_a_node_joins_as_its_invitation_says(
    served, operator, tmp_path, monkeypatch, capsys
):
    rng = np.random.default_rng(0)
    rows = {"age": rng.integers(30, 80, 40), "doctor": ["Who", "No"] * 20, "ward": ["a", "b"] * 20}
    sample = tmp_path / "sample.csv"
    pd.DataFrame(rows | {"ill": ["no", "yes"] * 20}).to_csv(sample, index=False)
    operator.follow("Pools", "Open a pool")
    operator.check("new-pool")
    operator.page.get_by_label("Sample file").set_input_files(sample)
    operator.press("Read the sample")
    operator.sees(re.compile(r"Review the schema.*ill\s*Label\s*no, yes.*No, Who", re.DOTALL))
    operator.page.get_by_label("Leave out doctor").check()
    operator.fill(name="pool", default_ask="5.00")
    operator.press("Open the pool")
    operator.sees("There is already a pool named 'pool'")
    operator.complaints.clear()
    operator.check("review-schema")
    operator.fill(name="wards")
    operator.press("Open the pool")
    operator.follow("Invite a contributor")
    pool = served.operator.pool("wards")
    assert [each["name"] for each in pool.schema["columns"]] == ["age", "ward"]
    assert (pool.default_ask, pool.merge_copies, "delta" in pool.methods) == (500, True, True)

    operator.fill(contributor="Fay")
    operator.press("Invite")
    operator.sees("Fay, who is new")
    operator.check("invitation")
    join, run = operator.page.locator("#commands").inner_text().splitlines()
    (tmp_path / f"{pool.id}-schema.json").write_bytes(
        operator.download("Download the schema").read_bytes()
    )
    assert operator.download("Download ca.pem").read_bytes() == served.home.ca_file.read_bytes()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as ended:
        main(shlex.split(join.replace("YOUR_FILE", sample.name))[1:])
    assert (ended.value.code, run) == (0, "fedworth node run")
    assert "Joined the pool 'wards' as 'Fay'" in capsys.readouterr().out
    operator.page.reload()
    assert "fwi1_" not in operator.page.content()


@pytest.mark.parametrize(
    ("content", "fields", "cause"),
    [
        (b"", {}, "s.csv"),
        (b"x,y\n1,a\n2,b\n", {"label": "z"}, "has no column 'z'. Its columns are 'x', 'y'"),
        (b"x,y\n1,a\n2,b\n", {"side": "0"}, "side of the pictures"),
        (b"x,y\n1,a\n2,b\n", {"side": "8"}, "“Side of the pictures”"),
        (b"x,y\n1,a\n2,b\n", {"ignore": "x"}, "no column to learn from"),
    ],
)
def test_a_sample_that_gives_no_schema_is_refused_with_the_cause(served, content, fields, cause):
    visitor = Visitor(served.address, served.home.operator_key())
    form = visitor.get("/pools/new")
    page = visitor.submit(form, "/pools/new", {"sample": ("s.csv", content)}, **fields)
    assert (page.status, cause in page.text, "--" in page.text) == (422, True, False)


def test_a_double_click_acts_once_and_still_shows_the_secret(served, operator):
    def click_twice(button, address):
        """The first click is carried out and its page fetched, but the browser drops both."""
        operator.page.route(address, lambda route: route.fetch() and route.continue_(), times=1)
        operator.press(button)
        return operator.secret()

    operator.follow("Accounts")
    operator.fill(name="Twice")
    assert works(served, click_twice("Add the buyer", "**/buyers"))
    assert "Nothing was done" not in operator.page.content()
    operator.follow("Invitations")
    operator.fill(contributor="Twice")
    click_twice("Invite", "**/invitations")
    assert [each.name for each in served.operator.invitations()].count("Twice") == 1


def test_every_form_that_is_sent_several_times_at_once_does_one_thing(served):
    visitor, api = Visitor(served.address, served.home.operator_key()), served.operator
    acme, mistyped = api.buyers()[0].id, api.create_buyer("Mistyped").id
    rules = ("least_budget", "fee", "fewest_contributors", "validation_days")
    rules = dict.fromkeys((*rules, "absence_seconds", "approval_seconds"), "2")
    rules |= {"methods": "delta", "definition": json.dumps(SCHEMA)}
    forms = [
        ("/accounts?role=auditor", "/auditors", {"name": "Once"}),
        (f"/accounts/{acme}", "/key", {}),
        (f"/accounts/{mistyped}/name", "/removal", {}),
        ("/pools/new", "/pools", rules | {"name": "once"}),
        ("/invitations", "/invitations", {"pool": "pool", "contributor": "Once", "days": "1"}),
    ]
    for path, action, fields in forms:
        page = visitor.get(path)
        with ThreadPoolExecutor() as threads:
            clicks = [threads.submit(visitor.submit, page, action, **fields) for _ in range(3)]
        answers = [click.result() for click in clicks]
        assert {(each.status, each.text) for each in answers} == {(200, answers[0].text)}, action
        assert ("div", {"class": "note good", "role": "status"}) in answers[0].tags
    # The same page with other input, as after going back, is another form.
    visitor.submit(page, action, **fields | {"days": "2"})
    assert [each.name for each in api.invitations()].count("Once") == 2
    for each in visitor.crawl().values():
        posts = sum(tag == "form" and "method" in attributes for tag, attributes in each.tags)
        assert sum("once" in hidden for _, hidden in each.forms) == posts, each.path


def test_a_buyer_named_fees_leaves_the_fees_alone(served, operator):
    namesake = served.operator.create_buyer("fees")
    served.operator.deposit(namesake.id, 700)
    operator.follow("Accounts", "Fees")
    operator.sees(re.compile(r"Balance\s*2\.50"))
    assert "2.50" in operator.download("Statement as CSV").read_text("utf-8-sig")
    operator.fill(withdrawal="1.00")
    operator.press("Record a withdrawal")
    operator.sees(re.compile(r"withdrawal of 1\.00.*Balance\s*1\.50", re.DOTALL))
    operator.follow("Accounts", "fees")
    operator.sees(re.compile(r"Balance\s*7\.00"))


def test_a_mistyped_account_is_renamed_or_removed(served, operator):
    served.operator.invite("pool", "Clevland")
    key = served.operator.issue_key("Clevland").key
    operator.page.set_viewport_size(PHONE)
    operator.follow("Invitations", "Clevland", "Rename or remove")
    operator.press("Remove", "Remove the contributor")
    operator.sees("The contributor Clevland is removed")
    assert "Clevland" not in {each.name for each in served.operator.invitations()}
    assert not works(served, key)

    operator.follow("Ada", "Rename or remove")
    operator.sees("It cannot be removed")
    operator.check("rename")
    operator.fill(name="Ada / Zürich")
    operator.press("Rename")
    operator.sees(re.compile(r"now named Ada / Zürich.*Balance\s*24\.3", re.DOTALL))
    api = served.operator
    for cause, refused in {
        "in the signed log": lambda: api.remove_account("Ada / Zürich"),
        "'Acme' is in the signed log": lambda: api.remove_account("Acme"),
        "already a contributor": lambda: api.rename_account("Ben", "Cyd"),
        "Choose another": lambda: api.rename_account("Ben", api.nodes()[0].contributor),
        "operator's own": lambda: api.rename_account("operator", "root"),
        "leave out `/`": lambda: api.edit_pool("pool", name="a/b"),
    }.items():
        with pytest.raises(ApiError, match=cause):
            refused()
    assert api.audit().settled == 1
