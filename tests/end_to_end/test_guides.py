"""The README and the five guides, run as they are written, each role in a folder of its own."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.processes import FEDWORTH, PIPES, line_with

ROOT = Path(__file__).resolve().parents[2]
CONTRIBUTORS = ("Cleveland", "Budapest")


def blocks(page, heading=None, language="sh"):
    """The code blocks of a page, or of the section whose heading starts so."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}")[1].split("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


class Machine:
    def __init__(self, folder, **environment):
        self.folder = folder
        folder.mkdir()
        path = f"{Path(FEDWORTH).parent}{os.pathsep}{os.environ['PATH']}"
        state = {"PATH": path, "FEDWORTH_STATE": str(folder / "state")}
        self.environment = os.environ | state | environment

    def shell(self, script, **blanks):
        """`blanks` fill the words in capitals that stand for the reader's own."""
        for blank, filling in blanks.items():
            script, count = re.subn(rf"\b{blank}\b", filling, script)
            assert count, f"{blank} is not in {script}"
        return self._run("bash", "-euo", "pipefail", "-c", script)

    def python(self, sources):
        return self._run(sys.executable, "-c", "\n".join(sources))

    @contextmanager
    def leave_running(self, script):
        command = ["bash", "-c", f"exec {script}"]
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, **PIPES) as process:
            try:
                yield process
            finally:
                process.kill()

    def _run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, **PIPES
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        return done.stdout


def patients(seed, rows=120):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.5
    columns = {"age": rng.normal(50 + 10 * ill, 8), "pulse": rng.normal(160 - 25 * ill, 20)}
    return pd.DataFrame(columns).round().assign(disease=np.where(ill, "yes", "no"))


@pytest.fixture
def reader(tmp_path):
    machine = Machine(tmp_path / "reader")
    hospitals = [patients(seed).assign(hospital=name) for seed, name in enumerate(CONTRIBUTORS)]
    pd.concat(hospitals).to_csv(machine.folder / "patients.csv", index=False)
    return machine


def test_the_readme_values_a_file(reader):
    (command,) = blocks("README.md", "Value your own data")
    assert "Budapest" in reader.shell(command)
    assert "Cleveland" in reader.python(blocks("README.md", language="python"))


def test_the_local_guide_values_a_file_and_tests_the_values(reader):
    value, plan, _, evaluate = blocks("docs/local.md")
    assert "Budapest" in reader.shell(value)
    assert "exact" in reader.shell(plan).lower()
    assert "Cleveland" in reader.python(blocks("docs/local.md", language="python"))
    assert "at random" in reader.shell(evaluate)
    (game,) = blocks("docs/valuation.md", language="python")
    assert reader.python(["import fedworth", game, "print(len(result.values))"]) == "20\n"


def test_the_guides_lead_every_role_from_nothing_to_an_audited_payout(tmp_path):
    serve, pool, invite, admit, pay = blocks("docs/marketplace.md", "From nothing")
    check, join, run, look, get_paid = blocks("docs/node.md", "From an invitation")
    (ask,) = blocks("docs/node.md", "From an invitation", "toml")
    operator = Machine(tmp_path / "operator", FEDWORTH_PORT="0", FEDWORTH_FLEET_PORT="0")
    patients(7, rows=400).to_csv(operator.folder / "sample.csv", index=False)

    with ExitStack() as stack:
        # All these machines are one, so the server keeps to loopback.
        server = stack.enter_context(operator.leave_running(serve.partition(" --host")[0]))
        address = line_with(server.stdout, "API:").split()[-1]
        operator.shell(pool.replace("https://market.example.org:8000", address) + invite + admit)

        def sent(name):
            return (operator.folder / name).read_text().strip()

        def machine_of(name, *files):
            settings = {"FEDWORTH_SERVER": address, "FEDWORTH_KEY": sent(f"{name}.key")}
            machine = Machine(tmp_path / name, FEDWORTH_CA="ca.pem", **settings)
            for file in ("market/ca.pem", *files):
                shutil.copy(operator.folder / file, machine.folder)
            return machine

        contributors = {name: machine_of(name, "heart.json") for name in CONTRIBUTORS}
        nodes = []
        for seed, (name, machine) in enumerate(contributors.items()):
            patients(seed).to_excel(machine.folder / "patients.xlsx", index=False)
            machine.shell(check * (seed == 0) + join, INVITATION=sent(f"{name}.invitation"))
            policy = machine.folder / "fedworth-node" / "policy.toml"
            policy.write_text(policy.read_text().replace('ask = "default"', ask))
            nodes.append(stack.enter_context(machine.leave_running(run)))
        for node in nodes:
            line_with(node.stderr, "Connected")

        buyer = machine_of("Acme")
        patients(8).to_csv(buyer.folder / "validation.csv", index=False)
        buyer.shell("".join(blocks("docs/buyer.md")))
        buyer.python(blocks("docs/buyer.md", language="python"))

        cleveland = contributors["Cleveland"]
        job = re.search(r"valuation_\w+", cleveland.shell("fedworth node jobs --json"))[0]
        cleveland.shell(look, JOB=job)
        cleveland.shell(get_paid, YOUR_KEY=sent("Cleveland.key"), URL=address)

        operator.environment |= {"FEDWORTH_SERVER": address}
        operator.environment |= {"FEDWORTH_KEY": sent("market/operator.key")}
        close, rest = re.split(r"(?<=close-period\n)", pay)
        closed = operator.shell(close)
        batch, payment = (re.search(rf"{kind}_\w+", closed)[0] for kind in ("batch", "payment"))
        operator.shell(rest, BATCH=batch, PAYMENT=payment)
        assert "Cleveland" in (operator.folder / "payments.csv").read_text()

        auditor = machine_of("auditor", "verifier.key")
        audited = auditor.shell("".join(blocks("docs/auditor.md")), VALUATION=job)
        assert (audited.count(" settled"), audited.count("The replay passed")) == (2, 1)
