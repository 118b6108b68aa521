import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from fedworth import __version__
from fedworth.errors import InputError
from fedworth_cli.buy.purchases import say_result
from fedworth_cli.main import main
from fedworth_client import Client, join
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.valuations import jobs
from tests.support.market import MODEL, SCHEMA, begin, node_key, outcome_of, play
from tests.support.market_server import serving, stock


@pytest.fixture
def served(tmp_path, monkeypatch, request):
    with serving(tmp_path, currency=getattr(request, "param", None)) as served:
        monkeypatch.setenv("FEDWORTH_SERVER", served.address)
        monkeypatch.setenv("FEDWORTH_KEY", served.home.operator_key())
        yield served


def test_from_a_new_pool_to_a_passed_audit(fedworth, served, tmp_path):
    sample = ["--sample", served.validation, "--label", "y"]
    fedworth("admin", "create-pool", "pool", *sample, "--fee-basis-points", 250)
    for name in ("[bold]Ada[/] :smile:", "Ben"):
        key, pem = node_key()
        served.keys[pem] = key
        assert join(fedworth("admin", "invite", "pool", name), pem).schema["classes"] == ["a", "b"]
    buyer = ["--key", fedworth("admin", "create-buyer", "Acme")]
    for _ in range(2):
        said = fedworth("admin", "deposit", "Acme", "1500.00", "--idempotency-key", "wire-7")
        assert "Acme has 1,500.00 USD" in said
    assert "0 of 2" in fedworth("buy", "pools", *buyer)

    served.wake = lambda: play(served.market, served.keys, [0.3, 0.1])
    order = ["buy", "order", "pool", "--validation", served.validation, "--budget", "1000", *buyer]
    table = fedworth(*order, "--model-option", "l2=0.5", "--out", tmp_path / "model").splitlines()
    assert [" ".join(line.split()) for line in table[2:6]] == [
        "[bold]Ada[/] :smile: 10 0.3000 0.3000 731.25",
        "Ben 20 0.1000 0.1000 243.75",
        "(operator's fee) 25.00",
        "(total) 1,000.00",
    ]
    assert table[0].split() == ["contributor", "rows", "value", "weight", "payout"]
    assert "The payout rule is `steady`" in " ".join(table)
    assert (tmp_path / "model").read_bytes() == MODEL
    (listed,) = json.loads(fedworth("buy", "valuations", "--json", *buyer))
    assert listed["settings"]["model"]["l2"] == 0.5
    assert listed["id"] in fedworth("admin", "valuations")
    assert json.loads(fedworth("buy", "result", listed["id"], "--json", *buyer))["fee"] == 2500
    assert fedworth("buy", "balance", *buyer) == "500.00 USD"
    accounts = fedworth("admin", "accounts")
    assert "731.25" in accounts
    assert accounts.endswith(" 25.00")
    auditor = ["--key", served.operator.create_auditor("Audry").key]
    assert fedworth("admin", "accounts", *auditor) == accounts

    home, export = ["--home", served.home.folder], tmp_path / "export"
    verify = ["audit", "verify", export, "--key", fedworth("audit", "key", *home)]
    fedworth("audit", "export", *home, "--out", export)
    assert "1 settled" in fedworth(*verify)
    fedworth("admin", "backup", *home, "--out", tmp_path / "backup")
    live = ["audit", "live", "--database", f"sqlite:///{served.home.folder / 'marketplace.db'}"]
    assert "1 settled" in fedworth(*live, *home)
    assert "database of its own" in fedworth(*live, "--home", tmp_path / "backup", code=2)
    entries = export / "entries.jsonl"
    entries.write_bytes(entries.read_bytes().replace(b'"amount":150000', b'"amount":950000'))
    assert fedworth(*verify, code=1).startswith("Error: Entry 3 (line 4) is wrong. It was changed")


def test_a_refund_fails_the_command_and_a_wrong_out_costs_nothing(fedworth, served, tmp_path):
    buyer = ["--key", stock(served)]
    order = ["buy", "order", "pool", "--validation", served.validation, "--budget", "10", *buyer]
    assert "already exists" in fedworth(*order, "--out", served.validation, code=2)
    assert "not a folder" in fedworth(*order, "--out", tmp_path / "no" / "model", code=2)
    assert "finer than" in fedworth(*order, "--budget", "10.001", code=2)
    assert served.operator.valuations() == []
    valuation = fedworth(*order, "--no-wait")
    play(served.market, served.keys, [-1, -1, -1])
    assert "All 10.00 USD was refunded" in fedworth("buy", "result", valuation, *buyer, code=1)


@pytest.mark.parametrize("served", [Currency("JPY", 0)], indirect=True)
def test_amounts_follow_the_marketplaces_currency(fedworth, served, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    fedworth(
        "admin", "create-pool", "p", "--schema", tmp_path / "schema.json", "--least-budget", 500
    )
    assert served.operator.pool("p").least_budget == 500
    assert "either --schema" in fedworth("admin", "create-pool", "q", code=2)


@pytest.mark.parametrize(
    ("served", "unit", "finer"),
    [(Currency("JPY", 0), "{}", "0.5"), (Currency("KWD", 3), "0.{}", "0.0005")],
    indirect=["served"],
)
def test_from_earnings_to_a_paid_batch(fedworth, served, tmp_path, unit, finer):
    code = served.market.currency.code
    buyer = ["--key", stock(served, names=("=Ada", "Ben"), licence="CC-BY-4.0")]
    assert "CC-BY-4.0" in fedworth("buy", "pools", *buyer)
    order = ["buy", "order", "pool", "--validation", served.validation, "--no-wait", *buyer]
    valuation = fedworth(*order, "--budget", unit.format(800))
    assert json.loads(fedworth("buy", "balance", "--json", *buyer))["held"] == 800
    play(served.market, served.keys, [3, 1])
    assert served.operator.result(valuation).licence == "CC-BY-4.0"

    ada = ["--key", fedworth("keys", "issue", "=Ada")]
    assert fedworth("earn", "balance", *ada) == f"{unit.format(600)} {code}"
    assert "no payment details" in fedworth("earn", "payment-details", *ada, code=1)
    fedworth("earn", "payment-details", "--payee", "Ada", "--destination", "XX00 1", *ada)
    close = ["admin", "close-period", "--json", "--idempotency-key", "march"]
    batch = json.loads(fedworth(*close))
    assert json.loads(fedworth(*close)) == batch
    assert [(each["name"], each["amount"]) for each in batch["carried_over"]] == [("Ben", 200)]
    (payment,), file = batch["payments"], tmp_path / "march.csv"
    fedworth("admin", "batch", batch["id"], "--csv", file)
    assert file.read_text("utf-8-sig").splitlines()[1:] == [
        f"{payment['id']},{payment['contributor']},'=Ada,Ada,XX00 1,{unit.format(600)},{code}"
    ]
    assert file.stat().st_mode & 0o777 == 0o600
    assert "already exists" in fedworth("admin", "batch", batch["id"], "--csv", file, code=2)
    fedworth("admin", "mark", "paid", payment["id"])
    assert "already marked as paid" in fedworth("admin", "mark", "paid", payment["id"], code=1)
    assert f"{payment['id']} was paid" in fedworth("earn", "statement", *ada)
    assert fedworth("admin", "batches").split()[-2] == unit.format(600)

    made = json.loads(fedworth("admin", "withdraw", "Acme", unit.format(100), "--json"))
    assert made["balance"] == 99_100
    fedworth("admin", "reverse", made["entry"], "--reason", "Never sent.")
    assert f"of entry {made['entry']}: Never sent." in fedworth("buy", "statement", *buyer)
    for amount, why in {
        "-5": "no sign",
        finer: "finer than",
        "NaN": "not an amount",
        "9" * 20: "must lie between",
        "9" * 5000: "at most",
    }.items():
        for command in ("deposit", "withdraw"):
            assert why in fedworth("admin", command, "Acme", amount, code=2)


def test_a_sampled_result_shows_its_intervals_and_guarantee(served, capsys):
    with Client(served.address, stock(served, names=("Ada", "Ben"))) as buyer:
        buyer.submit("pool", served.validation, budget=1000)
        job, seed = begin(served.market, served.keys)
        summary = {
            "trainings": 3,
            "exact": False,
            "guaranteed": True,
            "intervals": [[0.25, 0.35], [-math.inf, math.inf]],
            "payout_intervals": [[700, 800], [0, 1000]],
        }
        outcome = replace(outcome_of(job, seed, [0.3, 0.1]), summary=summary)
        jobs.settle(served.market, job.id, outcome, lease=job.lease)
        say_result(buyer.result(job.id), Currency())
    printed = capsys.readouterr()
    assert [" ".join(line.split()) for line in printed.out.splitlines()[2:5]] == [
        "Ada 10 0.3000 0.0500 7.50 7.00 to 8.00",
        "Ben 20 0.1000 unknown 2.50 0.00 to 10.00",
        "(total) 10.00",
    ]
    assert "chance in the sampling of coalitions." in " ".join(printed.out.split())
    assert "The guarantee holds." in printed.err


def test_a_tiny_validation_set_is_warned_of(served, capsys, monkeypatch):
    key = stock(served)
    monkeypatch.setenv("FEDWORTH_SERVER", served.address)
    monkeypatch.setenv("FEDWORTH_KEY", key)
    file = "--validation", str(served.validation)
    for command in (["quote"], ["order", "--budget", "1", "--no-wait"]):
        with pytest.raises(SystemExit) as ended:
            main(["buy", *command, "pool", *file])
        assert "Warning: The validation set has only" in capsys.readouterr().err
        assert not ended.value.code


def test_an_error_has_a_traceback_only_if_asked(fedworth, tmp_path, monkeypatch):
    monkeypatch.delenv("FEDWORTH_KEY", raising=False)
    assert fedworth("buy", "pools", code=2).startswith("Error: This needs an API key.")
    with pytest.raises(InputError, match="no marketplace"):
        main(["--verbose", "audit", "key", "--home", str(tmp_path)])
    assert fedworth("--version") == f"fedworth {__version__}"


def test_help_imports_nothing_heavy():
    script = (
        "import sys; sys.modules.update(torch=None, numpy=None, httpx=None, sqlalchemy=None)\n"
        "from fedworth_cli.main import main; main(['--help'])"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert "audit" in run.stdout


def test_an_edited_schema_makes_a_pool_with_its_rules(fedworth, served, tmp_path):
    printed = fedworth("admin", "infer-schema", served.validation, "--label", "y")
    (file := tmp_path / "schema.json").write_text(printed.replace('"b"', '"b", "c"'), "utf-16")
    rules = ["--absence-seconds", 5, "--approval-seconds", 0, "--validation-days", 1]
    rules += ["--payout-rule", "proportional"]
    fedworth("admin", "create-pool", "pool", "--schema", file, *rules)
    pool = served.operator.pool("pool")
    assert pool.payout_rule == "proportional"
    assert pool.schema["classes"] == ["a", "b", "c"]
    assert (pool.absence_seconds, pool.approval_seconds, pool.validation_days) == (5, 0, 1)


def test_orders_nodes_invitations_and_keys_are_ended_by_command(fedworth, served):
    def listed(*command):
        return json.loads(fedworth(*command, "--json"))

    buyer = ["--key", stock(served)]
    order = ["buy", "order", "pool", "--validation", served.validation, "--budget", "10"]
    valuation = fedworth(*order, "--no-wait", *buyer)
    assert "All 10.00 USD was refunded" in fedworth("buy", "cancel", valuation, *buyer)

    ada, ben, _ = listed("admin", "nodes")
    own = ["--key", fedworth("keys", "issue", "Ada")]
    assert "is withdrawn" in fedworth("earn", "withdraw-node", ada["id"], *own)
    assert "is revoked" in fedworth("admin", "revoke-node", ben["id"])
    assert "withdrawn" in fedworth("earn", "nodes", *own)
    invitation = served.operator.invite("pool", "Dee")
    fedworth("admin", "cancel-invitation", invitation.id)
    assert "cancelled" in fedworth("admin", "invitations")

    buyer = ["--key", fedworth("keys", "rotate", *buyer)]
    (key,) = listed("keys", "list", *buyer)
    assert key["id"] in fedworth("keys", "list")
    fedworth("keys", "revoke", key["id"])
    assert "revoked" in fedworth("buy", "balance", *buyer, code=1)


def test_an_auditor_exports_and_an_operator_backs_up_by_command(fedworth, served, tmp_path):
    stock(served)
    auditor, home = fedworth("admin", "create-auditor", "Audrey"), served.home.folder
    fedworth("audit", "export", "--out", tmp_path / "export", "--key", auditor)
    assert "5 entries" in fedworth(
        "audit", "verify", tmp_path / "export", "--key", served.market.verifier_key
    )
    fedworth("admin", "backup", "--home", home, "--out", tmp_path / "backup")
    restore = ["admin", "restore", tmp_path / "backup", "--since", tmp_path / "export/checkpoint"]
    assert "size 5" in fedworth(*restore, "--home", tmp_path / "restored")
    fedworth("admin", "reset-key", "--home", home)
    assert "Acme" in fedworth("admin", "accounts", "--key", served.home.operator_key())


@pytest.mark.parametrize(
    ("options", "model"), [([], "auto"), (["--default-model", "logistic"], "logistic")]
)
def test_a_quote_names_the_pools_default_model(fedworth, served, options, model):
    fedworth(
        "admin", "create-pool", "pool", "--sample", served.validation, "--label", "y", *options
    )
    assert f"Model: {model}" in fedworth("buy", "quote", "pool")


def test_a_pool_is_listed_edited_and_closed(fedworth, served, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["admin", "create-pool", "pool", "--sample", str(served.validation), "--label", "y"])
    assert "Warning:" in capsys.readouterr().err
    fedworth("admin", "invite", "pool", "Ada")
    edit = ["admin", "edit-pool", "pool"]
    assert "logged" not in fedworth(*edit, "--description", "Visits", "--unit", "x=mm=Hg")
    assert "logged" in fedworth(*edit, "--default-ask", "1,250.50", "--no-merge-copies")
    assert "no column" in fedworth(*edit, "--note", "z=Weight", code=2)
    assert "Name what to change" in fedworth(*edit, code=2)
    fedworth("admin", "close-pool", "pool")

    ada, files = ["--key", fedworth("keys", "issue", "Ada")], tmp_path / "template.csv"
    assert "pool (closed)" in fedworth("earn", "pools", *ada)
    listing = fedworth("earn", "pool", "pool", "--template", files, *ada)
    assert all(each in listing for each in ("Visits", "1,250.50 USD", "mm=Hg", "closed"))
    assert files.read_text("utf-8-sig") == "x,y\n"
    assert served.operator.pool("pool").merge_copies is False


def test_what_was_mistyped_is_renamed_or_removed(fedworth, served):
    stock(served, names=["Clevland"])
    served.operator.create_auditor("Audry")
    fedworth("admin", "rename-account", "Clevland", "Cleveland")
    fedworth("admin", "edit-pool", "pool", "--name", "heart")
    assert fedworth("admin", "remove-account", "Audry") == "The auditor Audry is removed."
    assert [(each.name, each.pool_name) for each in served.operator.nodes()] == [
        ("Cleveland", "heart")
    ]
    assert served.operator.auditors() == []
