"""Four hospitals as four node processes, a server process, and nothing but the command line."""

import json
import stat
from contextlib import ExitStack

import pandas as pd
import pytest

from fedworth_cli.main import main
from fedworth_client.node.policy import Policy, write_policy
from tests.support.processes import line_with, started
from tests.support.reference import AGREEMENT, reference


@pytest.fixture
def run(capsys):
    """Commands that end at once run in this process. The guides' tests start each in its own."""

    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments)])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return command


def test_four_hospitals_are_paid_by_the_reference_values_and_an_audit_confirms_it(
    shared, tmp_path, run
):
    folder, expected = reference(shared, "heart")
    home, validation = tmp_path / "home", folder / "validation.csv"
    with ExitStack() as stack:
        server = stack.enter_context(
            started("serve", "--home", home, "--port", 0, "--fleet-port", 0)
        )
        address = line_with(server.stdout, "API:").split()[-1]

        def as_holder_of(key):
            return lambda *arguments, status=0: (
                run(*arguments, "--server", address, "--key", key, status=status).out
            )

        operator = as_holder_of((home / "operator.key").read_text())
        operator(
            "admin",
            "create-pool",
            "heart",
            "--sample",
            validation,
            "--label",
            "disease",
            "--fee-basis-points",
            333,
            "--default-model",
            "logistic",
        )
        buyer = as_holder_of(operator("admin", "create-buyer", "clinic").strip())
        operator("admin", "deposit", "clinic", "3000.03")

        nodes = []
        for name, rows in pd.read_csv(folder / "train.csv", dtype=str).groupby("hospital"):
            rows.drop(columns="hospital").to_csv(tmp_path / f"{name}.csv", index=False)
            invitation = operator("admin", "invite", "heart", name).strip()
            run(
                "node",
                "join",
                invitation,
                "--data",
                tmp_path / f"{name}.csv",
                "--home",
                tmp_path / name,
                "--yes",
            )
            nodes.append(stack.enter_context(started("node", "run", "--home", tmp_path / name)))
        for node in nodes:
            line_with(node.stderr, "Connected")
        assert stat.S_IMODE((tmp_path / "va" / "node-key.pem").stat().st_mode) == 0o600
        again = run(
            "node", "join", invitation, "--data", validation, "--home", tmp_path / "x", status=1
        )
        assert "invitation" in again.err

        for method in ("delta", "shapley", "classwise"):
            if method == "classwise":
                # One hospital has a level in one row of a class, which the default policy zeroes.
                write_policy(tmp_path / "switzerland", Policy(fewest_rows_per_level=1))
            order = "buy", "order", "heart", "--validation", validation, "--budget", "1000.01"
            result = json.loads(buyer(*order, "--method", method, "--json"))
            values = {share["name"]: share["value"] for share in result["values"]}
            assert values == pytest.approx(expected["values"][method], abs=AGREEMENT)
            assert (sum(share["payout"] for share in result["values"]), result["fee"]) == (
                96_671,
                3330,
            )
        buyer(*order, status=1)
        assert buyer("buy", "balance").strip() == "0.00 USD"

        for process in (*nodes, server):
            process.terminate()
            assert process.wait(60) == 0

    key, export = run("audit", "key", "--home", home).out.strip(), tmp_path / "export"
    run("audit", "export", "--home", home, "--out", export)
    assert "3 settled" in run("audit", "verify", export, "--key", key).out
    entries = export / "entries.jsonl"
    entries.write_bytes(entries.read_bytes().replace(b'"fee":3330', b'"fee":3331', 1))
    assert "ntry" in run("audit", "verify", export, "--key", key, status=1).err
