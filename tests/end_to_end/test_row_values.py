"""A contributor learns which of its rows helped, with real nodes."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedworth_cli.main import main
from fedworth_client.node.journal import Journal
from fedworth_client.node.policy import Policy, write_policy
from fedworth_marketplace.db.records import now
from fedworth_marketplace.valuations import retention
from tests.support.live import live_marketplace

TREES = {"name": "trees", "trees": 3, "depth": 2, "learning_rate": 0.5}
FLIPPED = np.arange(80) % 8 == 3


def rows(count, seed, flipped=False):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count)).round(3)
    truth = a + b + 0.3 * rng.normal(size=count) > 0
    return pd.DataFrame({"a": a, "b": b, "y": np.where(truth ^ flipped, "=yes", "no")})


VALIDATION = rows(200, 9)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("rows")) as live:
        yield live


@pytest.fixture(scope="module")
def nodes(live):
    """`noisy` has wrong labels, and two blank lines after its header."""
    live.pool("pool", VALIDATION, "y", row_values=True)
    noisy = live.write(rows(80, 0, FLIPPED))
    noisy.write_text(noisy.read_text().replace("\n", "\n\n\n", 1))
    parts = {"noisy": noisy, "clean": rows(80, 1), "strict": rows(80, 2)}
    nodes = {name: live.join("pool", name, part) for name, part in parts.items()}
    write_policy(nodes["strict"].path, Policy(models=["trees"]))
    return {name: live.run(node) for name, node in nodes.items()}


@pytest.fixture
def node_rows(capsys):
    def run(node, job, *more):
        with pytest.raises(SystemExit) as ended:
            main(["node", "rows", job, "--home", str(node.path), *map(str, more)])
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("model", ["logistic", TREES, "auto"], ids=["logistic", "trees", "auto"])
def test_wrong_labels_come_first_by_their_line(live, nodes, node_rows, tmp_path, model):
    if model == "auto":
        write_policy(nodes["strict"].path, Policy(models=["logistic"]))
    ended = live.order("pool", VALIDATION, model=model)
    write_policy(nodes["strict"].path, Policy(models=["trees"]))
    with Journal(nodes["noisy"].path) as journal:
        sent = journal.rounds(ended.id)
        status, _, notes = node_rows(nodes["noisy"], ended.id, "--csv", tmp_path / "ranked.csv")
        assert journal.rounds(ended.id) == sent

    ranked = pd.read_csv(tmp_path / "ranked.csv")
    assert status == 0
    assert ranked["value"].is_monotonic_increasing
    assert sorted(ranked["line"]) == list(range(4, 84))
    assert set(ranked["label"]) == {"'=yes", "no"}
    assert roc_auc_score(FLIPPED[ranked["line"] - 4], -ranked["value"]) > 0.75
    assert ("those of the linear model `logistic`" in notes) == (model == TREES)
    live.audit()


def test_vectors_go_only_to_those_who_served_and_only_for_a_time(live, nodes, node_rows):
    ended = live.order("pool", VALIDATION, model=TREES)
    assert live.shares(ended)["strict"].payout > 0

    assert len(json.loads(node_rows(nodes["clean"], ended.id, "--json")[1])["rows"]) == 80
    assert "did not serve the linear model" in node_rows(nodes["strict"], ended.id)[2]
    assert "took part in no valuation" in node_rows(nodes["clean"], "valuation_00")[2]
    assert "already exists" in node_rows(nodes["clean"], ended.id, "--csv", nodes["clean"].data)[2]
    retention.sweep(live.server.home.market, now() + timedelta(days=31))
    assert "deleted with the buyer's validation set" in node_rows(nodes["clean"], ended.id)[2]


def test_the_lines_are_those_of_the_file_that_is_named(live, nodes, node_rows):
    job, other = live.order("pool", VALIDATION, model="logistic").id, live.write(rows(30, 3))
    found = json.loads(node_rows(nodes["clean"], job, "--data", other, "--json")[1])["rows"]
    assert sorted(row["line"] for row in found) == list(range(2, 32))


def test_a_pool_sends_no_vectors_unless_it_says_so(live, node_rows):
    live.pool("plain", VALIDATION, "y")
    first, _ = (live.run(live.join("plain", f"c{at}", rows(60, at))) for at in range(2))
    ended = live.order("plain", VALIDATION, model=TREES)

    status, _, error = node_rows(first, ended.id)

    assert status != 0
    assert "Ask its operator to allow `row_values`" in error
    with Journal(first.path) as journal:
        assert "gradient" not in {each.task for each in journal.rounds(ended.id)}
