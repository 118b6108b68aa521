import os
import signal
from decimal import Decimal
from functools import partial

import psutil
import pytest

from fedworth.proofs import verify_receipt
from fedworth_client import Client
from tests.support.processes import line_with, run, started


def nodes_of(demo):
    line_with(demo.stderr, "4. ")
    nodes = psutil.Process(demo.pid).children(recursive=True)
    assert len(nodes) >= 8
    return nodes


def test_the_demo_pays_by_merit_passes_its_audit_and_leaves_no_process(tmp_path):
    with started("demo", "--home", tmp_path / "home") as demo:
        nodes = nodes_of(demo)
        printed, notes = demo.communicate(timeout=300)
    assert demo.returncode == 0
    assert not any(node.is_running() for node in nodes)

    rows = [line.split() for line in printed.splitlines()]
    paid = {row[0]: Decimal(row[5]) for row in rows if len(row) == 9 and row[1].isdecimal()}
    assert paid["large"] > paid["medium-a"] > paid["small"] > 10
    assert paid["tiny"] == paid["noisy-labels"] == paid["wrong-labels"] == 0
    assert "`steady`" in printed
    assert max(map(len, printed.partition("Model:")[0].splitlines())) <= 80
    left_out, warning = (line for line in notes.splitlines() if line.startswith("Warning"))
    assert "Not in the model, and not paid: tiny." in left_out
    logged = (tmp_path / "home" / "demo" / "export" / "entries.jsonl").read_text()
    assert '"min_gain":0.25' in logged
    assert "did not try `trees`" in warning
    bought, own = next(row[1:] for row in rows if row[:1] == ["accuracy"])
    assert float(bought) > 0.95 > 0.6 > float(own)
    assert (len(paid), sum(paid.values())) == (8, 950)
    key = run("audit", "key", "--home", tmp_path / "home").stdout.strip()
    assert (
        run("audit", "verify", tmp_path / "home" / "demo" / "export", "--key", key).stdout
        in printed
    )
    (receipt,) = (tmp_path / "home" / "demo" / "large.node" / "receipts").iterdir()
    assert verify_receipt(receipt.read_bytes(), key).amount == 100 * paid["large"]
    assert "not empty" in run("demo", "--home", tmp_path / "home", status=2).stderr


@pytest.mark.parametrize("how", ["ctrl-c", "terminate", "kill"])
def test_an_interrupted_demo_leaves_no_process(how, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    # A shell's background job ignores Ctrl-C, and so would its children.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"start_new_session": True, "env": environment, "preexec_fn": as_in_a_terminal}
    with started("demo", "--method", "classwise", **options) as demo:
        nodes = nodes_of(demo)
        if how == "ctrl-c":
            os.killpg(demo.pid, signal.SIGINT)
        else:
            getattr(demo, how)()
        # This returns only when every process that holds the pipes has ended.
        _, notes = demo.communicate(timeout=120)
    assert demo.returncode != 0
    assert "Traceback" not in notes
    if how != "kill":
        assert not any(node.is_running() for node in nodes)
        assert not list(tmp_path.glob("tmp*/marketplace.db"))


def test_the_demo_stays_up_with_a_key_for_each_role_and_takes_an_order():
    with started("demo", "--serve", "--method", "loo") as demo:
        nodes = nodes_of(demo)

        def told(label):
            return line_with(demo.stdout, f"{label}:").partition(":")[2].strip()

        address = told("Console")
        keys = {
            role: told(f"{role} key") for role in ("Operator", "Buyer", "Contributor", "Auditor")
        }
        for role, key in keys.items():
            with Client(address, key) as client:
                assert client.account().role == role.lower()
        with Client(address, keys["Buyer"]) as buyer:
            (pool,) = buyer.pools()
            settings = {"model": "logistic", "method": "loo"}
            order = buyer.submit(pool.id, told("Validation set"), budget=50_000, settings=settings)
            assert buyer.wait(order.id, timeout=120).state == "settled"
        demo.terminate()
        demo.communicate(timeout=120)
    assert demo.returncode == 0
    assert not any(node.is_running() for node in nodes)
