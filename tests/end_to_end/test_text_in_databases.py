"""A pool of free text on real nodes, which keep it in a file, in SQLite and in PostgreSQL."""

import json
import logging
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pytest
from sqlalchemy import NullPool, create_engine

import fedworth
from fedworth.tables import conform, table_from
from fedworth_cli.main import main
from fedworth_client import ApiError, Client
from fedworth_client.node.database import PASSWORD
from fedworth_client.node.folder import open_node
from fedworth_client.node.policy import read_policy, write_policy
from fedworth_server.replay.checking import replay
from tests.support.live import live_marketplace
from tests.support.sentences import reviews

PARTS, HELD = [reviews(60 + 20 * seed, seed) for seed in (1, 2, 3)], reviews(100, 4)
RIDGE = {"name": "ridge", "l2": 1}
SECRET = "hunter2hunter2"


def store(url, frame):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    frame.to_sql("reviews", engine, index=False, if_exists="replace")
    return url


def hide_words_under(node, rows):
    write_policy(node.path, replace(read_policy(node.path), fewest_rows_per_level=rows))


@pytest.fixture(scope="module")
def live(tmp_path_factory, new_postgres_database):
    with (
        live_marketplace(tmp_path_factory.mktemp("text")) as live,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv(PASSWORD, SECRET)
        live.pool("reviews", HELD, "y", default_model="auto", challenges=2, merge_copies=True)
        live.nodes = [live.join("reviews", "c0", PARTS[0])]
        live.urls = f"sqlite:///{live.folder / 'rows.db'}", new_postgres_database()
        for name, url, part in zip(("c1", "c2"), live.urls, PARTS[1:], strict=True):
            joining = ["node", "join", live.operator.invite("reviews", name).code, "--yes"]
            source = ["--data", store(url, part), "--query", "SELECT * FROM reviews"]
            with pytest.raises(SystemExit, match="0"):
                main([*joining, *source, "--home", str(live.folder / name)])
            live.nodes.append(open_node(live.folder / name))
        live.change = None
        for node in live.nodes:
            hide_words_under(node, 1)
            alters = node is live.nodes[0]
            live.run(node, lambda t, r, a=alters: live.change(t, r) if a and live.change else r)
        yield live


@pytest.mark.parametrize("model", ["auto", RIDGE], ids=["auto", "ridge"])
def test_nodes_give_the_local_values_and_model_and_their_scores_replay(live, model, tmp_path):
    ended = live.order("reviews", HELD, model=model, method="shapley")
    local = fedworth.value(PARTS, label="y", validation=HELD, model=model, method="shapley")
    shares = live.shares(ended)
    assert [shares[f"c{n}"].value for n in range(3)] == pytest.approx(local.values, abs=2e-5)
    bought = fedworth.load_model(live.buyer.model(ended.id))
    assert bought.predict_proba(HELD) == pytest.approx(local.model.predict_proba(HELD), abs=1e-3)

    with Client(live.server.address, live.operator.create_auditor(tmp_path.name).key) as auditor:
        auditor.export(tmp_path / "export")
        auditor.transcript(ended.id, tmp_path / "rounds.zip")
    key = live.server.home.market.verifier_key
    found = replay(tmp_path / "export", key, tmp_path / "rounds.zip")
    assert (found.challenged, found.unchecked) == (2, [])


def test_a_network_is_refused_before_any_money_moves(live):
    with pytest.raises(ApiError, match=r"`mlp` cannot train on free text \('review'\)"):
        live.order("reviews", HELD, model="mlp")


def add_rare_words(live):
    added = pd.DataFrame({"review": ["lovelace", "babbage", "babbage"], "y": 1})
    for url, part, node in zip(live.urls, PARTS[1:], live.nodes[1:], strict=True):
        store(url, pd.concat([part, added]))
        hide_words_under(node, 2)
    return added


def test_a_job_reads_databases_afresh_gets_no_rare_word_and_drops_a_liar(live, monkeypatch):
    def doubled(task, reply):
        return {name: 2 * each for name, each in reply.items()} if task == "gradient" else reply

    monkeypatch.setattr(live, "change", doubled)
    added = add_rare_words(live)
    ended = live.order("reviews", HELD, model=RIDGE)
    assert {name: each.rows for name, each in live.shares(ended).items()} == {"c1": 103, "c2": 123}
    bought = fedworth.load_model(live.buyer.model(ended.id))
    words = conform(table_from(added, name="t"), bought.encoding.schema).sparse.indices
    assert bought.parameters["weight"][1, words[:2]].sign().tolist() == [0, 1]


def test_a_failing_database_costs_its_node_the_job_and_tells_nobody_else_why(live, caplog, capsys):
    add_rare_words(live)
    with pytest.raises(SystemExit, match="0"):
        main(["node", "check", "--json", "--home", str(live.nodes[2].path)])
    assert 0 < json.loads(capsys.readouterr().out)["zeroed_words"] < 1

    caplog.set_level(logging.DEBUG)
    store(live.urls[1], PARTS[2].rename(columns={"y": "mislaid"}))
    assert set(live.shares(live.order("reviews", HELD, model="logistic"))) == {"c0", "c1"}
    assert "the query has no column 'y'" in caplog.text
    assert SECRET not in caplog.text
    files = {}
    for path in live.folder.rglob("*"):
        # SQLite's own files go as the nodes close the job's journal.
        with suppress(FileNotFoundError, IsADirectoryError):
            files[path] = path.read_bytes()
    for path, content in files.items():
        assert SECRET.encode() not in content
        if "home" in path.parts[len(live.folder.parts) :]:
            assert b"mislaid" not in content
            assert live.urls[1].encode() not in content
