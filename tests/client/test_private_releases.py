import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fedworth import InputError
from fedworth.engine import encode
from fedworth.federation.participant import RefusalError
from fedworth.learning import PrivateRidge
from fedworth.learning.private.mechanism import GRID, Mechanism
from fedworth.tables import Encoding, Rows, Schema
from fedworth.tables.schema import Column
from fedworth_client.node import releases
from fedworth_client.node.releases import Releases
from tests.support.private import CPU, rows_of, schema_of

SCHEMA = schema_of()
ROWS = rows_of(SCHEMA)
LEDGER = "privacy-ledger.json"


def ask(folder, rows=ROWS, limits=(2, 1e-5), cost=(), **parameters):
    site = Releases(folder, *limits, *cost).site(PrivateRidge(**parameters), rows.schema, rows, CPU)
    return {name: array.tolist() for name, array in site.answer("moments", {}).items()}


def spent(folder):
    return Releases(folder, 2, 1e-5).spent()


def test_a_release_is_the_moments_of_the_rows_clipped_to_their_bounds(tmp_path):
    rows = Rows(schema_of(1, 0), np.array([[10.0], [1e9], [2.5], [np.nan]]), np.array([0, 1, 1, 0]))
    answer = ask(tmp_path, rows, limits=(1e6, 1e-5), cost=[1e6], epsilon=1e6)
    np.testing.assert_allclose(answer["squares"], [[2.25, 1.5, 4]], atol=0.1)
    np.testing.assert_allclose(answer["products"], [[[1, 0.5], [2, 2]]], atol=0.1)


def test_one_release_serves_every_penalty_and_every_order_of_the_rows(tmp_path):
    assert spent(tmp_path) == (0, 0)
    first = ask(tmp_path)
    assert ask(tmp_path, l2=5) == first
    assert ask(tmp_path, Rows(SCHEMA, ROWS.values[::-1], ROWS.labels[::-1])) == first
    assert ask(tmp_path, limits=(0, 0)) == first
    assert spent(tmp_path) == (1, 1e-6)


def test_other_rows_or_bounds_each_cost_a_release(tmp_path):
    wider = replace(
        SCHEMA, columns=(Column("x0", "number", bounds=(0.0, 20.0)), *SCHEMA.columns[1:])
    )
    relabelled = replace(ROWS, labels=np.r_[1 - ROWS.labels[:1], ROWS.labels[1:]])
    asked = [{}, {"rows": relabelled}, {"rows": replace(ROWS, schema=wider)}]
    answers = [ask(tmp_path, limits=(3, 1e-5), **each) for each in asked]
    assert len({json.dumps(answer) for answer in answers}) == 3
    assert spent(tmp_path) == (3, 3e-6)
    assert ask(tmp_path) == answers[0]


def test_every_order_gets_its_noise_or_is_told_of_more_and_none_decides_the_cost(tmp_path):
    schema = schema_of(40, 0)
    rows, own = rows_of(schema), Mechanism(schema, 1, 1e-6)
    exact = own.exact(encode(Encoding.from_bounds(schema), rows, CPU))[: 41 * 21]
    for epsilon, delta in [(1e-3, 1e-5), (0.7, 1e-6), (3, 1e-30), (3, 1e-5), (1, 1e-6)]:
        answer = ask(tmp_path, rows, (3, 1e-5), epsilon=epsilon, delta=delta)
        ordered = Mechanism(schema, epsilon, delta).scale
        noise = np.array(answer["squares"][0]) * GRID**2 - exact
        assert noise.std() == pytest.approx(max(ordered, own.scale), rel=0.13)
        assert answer.get("noise") == ([own.scale / ordered] if ordered < own.scale else None)
        assert ask(tmp_path, rows, (3, 1e-5), epsilon=epsilon, delta=delta) == answer
        assert spent(tmp_path) == (1, 1e-6)


def test_an_owner_who_raises_the_cost_pays_it_only_for_an_order_that_needs_it(tmp_path):
    first = ask(tmp_path)
    assert (ask(tmp_path, limits=(3, 1e-5), cost=[2]), spent(tmp_path)) == (first, (1, 1e-6))
    assert "noise" in ask(tmp_path, limits=(2.5, 1e-5), cost=[2], epsilon=2)
    assert "noise" not in ask(tmp_path, limits=(3, 1e-5), cost=[2], epsilon=2)
    assert (ask(tmp_path), spent(tmp_path)) == (first, (3, 2e-6))


@pytest.mark.parametrize("limits", [(0.3, 0.5), (100, 3e-6)], ids=["epsilon", "delta"])
def test_a_budget_is_spent_to_the_last_and_then_refuses_with_a_reason(tmp_path, limits):
    for seed in range(3):
        ask(tmp_path, rows_of(SCHEMA, seed=seed), limits, cost=[0.1])
    with pytest.raises(RefusalError, match="too little left"):
        ask(tmp_path, rows_of(SCHEMA, seed=3), limits, cost=[0.1])
    assert spent(tmp_path) == (0.3, 3e-6)


def test_a_release_costs_no_more_than_the_limits_and_a_limit_of_zero_allows_none(tmp_path):
    with pytest.raises(RefusalError, match="too little left"):
        ask(tmp_path, limits=(0, 1e-5))
    ask(tmp_path, limits=(0.5, 1e-7))
    assert spent(tmp_path) == (0.5, 1e-7)


NODE = """
import json, pathlib, sys
from tests.client.test_private_releases import SCHEMA, RefusalError, ask, rows_of
folder = pathlib.Path(sys.argv[1])
print(json.dumps(ask(folder)), flush=True)
import opendp.measurements
print("ready", flush=True)
sys.stdin.read()
try:
    ask(folder, rows_of(SCHEMA, 100_000, seed=int(sys.argv[2])))
except RefusalError:
    print("refused")
"""


def test_new_processes_reuse_the_release_and_only_one_gets_the_last_of_the_budget(tmp_path):
    first, root = ask(tmp_path), Path(__file__).parents[2]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": root}
    with (
        subprocess.Popen([sys.executable, "-c", NODE, tmp_path, "1"], **pipes) as one,
        subprocess.Popen([sys.executable, "-c", NODE, tmp_path, "2"], **pipes) as other,
    ):
        try:
            seen = [[node.stdout.readline() for _ in range(2)] for node in (one, other)]
        finally:
            one.stdin.close(), other.stdin.close()
        assert sorted(node.stdout.read() for node in (one, other)) == ["", "refused\n"]
    assert [json.loads(answer) for answer, _ in seen] == [first, first]
    assert spent(tmp_path) == (2, 2e-6)


@pytest.mark.parametrize("step", range(4))
def test_a_crash_at_any_step_serves_nothing_and_costs_one_release_in_all(
    tmp_path, monkeypatch, step
):
    steps = iter(range(4))

    def crashing(real):
        def call(*arguments):
            if next(steps) == step:
                raise KeyboardInterrupt
            real(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("write_file", "sync_folder"):
            patch.setattr(releases, name, crashing(getattr(releases, name)))
        with pytest.raises(KeyboardInterrupt):
            ask(tmp_path)
    ask(tmp_path, limits=(1, 1e-6))
    assert spent(tmp_path) == (1, 1e-6)
    assert len(json.loads((tmp_path / LEDGER).read_text())["releases"]) == 1


def release_in(folder):
    return next((folder / "releases").iterdir())


def cheapen(path):
    path.write_text(path.read_text().replace('"epsilon": 1.0', '"epsilon": 0.1'))


DAMAGE = {
    "no ledger": lambda folder: (folder / LEDGER).unlink(),
    "empty ledger": lambda folder: (folder / LEDGER).write_bytes(b""),
    "binary ledger": lambda folder: (folder / LEDGER).write_bytes(b"\xff\x00\x80"),
    "other JSON": lambda folder: (folder / LEDGER).write_text("[]"),
    "no folder": lambda folder: shutil.rmtree(folder / "releases"),
    "no release": lambda folder: release_in(folder).unlink(),
    "edited release": lambda folder: cheapen(release_in(folder)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_stops_all_releases_and_names_the_file_only_on_the_node(tmp_path, caplog, damage):
    ask(tmp_path)
    DAMAGE[damage](tmp_path)
    for _ in range(2):
        with pytest.raises(RefusalError, match="cannot account") as refusal:
            ask(tmp_path)
    assert str(tmp_path) in caplog.text
    assert str(tmp_path) not in str(refusal.value)
    with pytest.raises(InputError, match="Restore it"):
        spent(tmp_path)


def test_an_older_ledger_gives_no_budget_back(tmp_path):
    ask(tmp_path)
    older = (tmp_path / LEDGER).read_bytes()
    ask(tmp_path, rows_of(SCHEMA, seed=1))
    (tmp_path / LEDGER).write_bytes(older)
    with pytest.raises(RefusalError, match="too little left"):
        ask(tmp_path, rows_of(SCHEMA, seed=2))


def test_a_schema_without_bounds_is_refused_at_no_cost(tmp_path):
    schema = Schema((Column("age", "number"),), "y", ("p", "q"))
    with pytest.raises(RefusalError, match="no bounds for 'age'"):
        ask(tmp_path, rows_of(schema))
    assert spent(tmp_path) == (0, 0)
