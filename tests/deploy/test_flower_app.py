"""The Flower App in this process. `test_stock_flower` runs it for real."""

import ast
import json
import tomllib

import pandas as pd
import pytest
from flwr.app import Context, RecordDict

import fedworth
from fedworth.federation.hub import allow_messages
from fedworth.learning import auto
from fedworth_flower import client_app, server_app
from tests.deploy.stage import ROOT

PROJECT = tomllib.loads((ROOT / "flower" / "pyproject.toml").read_text())
TREES = {"name": "trees", "trees": 3, "depth": 2}


class Nodes:
    """A grid. As on SuperNodes, only a context outlasts a message."""

    def __init__(self, configs, after_join=lambda: None):
        self.contexts = {
            n: Context(1, n, each, RecordDict(), {}) for n, each in enumerate(configs, 2)
        }
        self.after_join, self.replies = after_join, []

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, *, timeout=None):
        replies = [client_app.app(m, self.contexts[m.metadata.dst_node_id]) for m in messages]
        if not self.replies:
            self.after_join()
        self.replies += replies
        return reversed(replies)


def holding(files):
    return [{"name": file.stem, "data": str(file)} for file in files]


@pytest.fixture
def run(wine, tmp_path):
    allow_messages()

    def run(nodes, **config):
        paths = {"schema": wine.schema, "validation": wine.validation, "out": tmp_path / "out"}
        config = {key: str(path) for key, path in paths.items()} | config
        defaults = PROJECT["tool"]["flwr"]["app"]["config"]
        assert config.keys() <= defaults.keys(), "`flwr run` refuses any other key."
        server_app.app(nodes, Context(1, 1, {}, RecordDict(), defaults | config))
        return json.loads((tmp_path / "out" / "values.json").read_text())["values"]

    return run


@pytest.mark.parametrize(
    ("method", "model", "tolerance"),
    [
        ("delta", "ridge", 1e-12),
        ("classwise", {"name": "ridge", "l2": 0.5}, 1e-12),
        ("shapley", "logistic", 2e-5),
        ("shapley", TREES, 0),
        ("classwise", TREES, 0),
        ("shapley", {"name": "mlp", "hidden": 4, "rounds": 3}, 2e-5),
    ],
)
def test_the_values_and_the_model_are_those_of_the_local_files(
    run, wine, tmp_path, method, model, tolerance
):
    given = model if isinstance(model, str) else json.dumps(model)
    values = run(Nodes(holding(wine.files[::-1])), method=method, model=given, budget=1001)
    local = fedworth.value(
        wine.files,
        validation=wine.validation,
        label="target",
        method=method,
        model=model,
        budget=1001,
    )
    assert tuple(each["player"] for each in values) == local.players
    assert [each["value"] for each in values] == pytest.approx(local.values, abs=tolerance)
    assert tuple(each["payout"] for each in values) == local.payouts
    delivered = fedworth.load_model(tmp_path / "out" / "model.safetensors")
    assert (delivered.predict(wine.validation) == local.model.predict(wine.validation)).all()


def test_the_payout_rule_can_be_chosen_and_both_errors_are_told(run, wine):
    values = run(Nodes(holding(wine.files)), budget=1001, **{"payout-rule": "steady"})
    options = {"label": "target", "model": "ridge", "budget": 1001, "payout_rule": "steady"}
    local = fedworth.value(wine.files, validation=wine.validation, **options)
    assert [each["weight"] for each in values] == pytest.approx(local.weights)
    assert local.weights != pytest.approx(local.values)
    assert [each["validation_stderr"] for each in values] == pytest.approx(local.validation_stderr)
    assert tuple(tuple(each["payout_interval"]) for each in values) == local.payout_intervals


@pytest.mark.parametrize("model", ["auto", TREES])
def test_the_choice_and_the_scores_with_a_base_are_those_of_the_local_files(
    run, wine, tmp_path, monkeypatch, model
):
    # Every message replays those before it, so the trees that `auto` tries are kept small.
    monkeypatch.setattr(auto, "SIZES", ((1, 3), (2, 2)))
    base, *files = wine.files
    asked = {"metric": "average_precision", "positive": 1, "method": "shapley"}
    config = {"class-weight": "balanced", "base": str(base)}
    given = model if isinstance(model, str) else json.dumps(model)
    values = run(Nodes(holding(files)), model=given, **asked, **config)
    local = fedworth.value(
        files,
        validation=wine.validation,
        base=base,
        label="target",
        model=model,
        class_weight="balanced",
        **asked,
    )
    assert [each["value"] for each in values] == pytest.approx(local.values, abs=1e-9)
    report = json.loads((tmp_path / "out" / "values.json").read_text())
    assert report["model"] == local.chosen_model
    assert report["scores"]["model"] == pytest.approx(local.scores.model)
    assert report["scores"]["baseline"] == pytest.approx(local.scores.baseline)


def test_nodes_of_one_name_are_one_player(run, wine, tmp_path):
    a, b, c = wine.files
    values = run(Nodes([*holding([a, c]), {"name": "a", "data": str(b)}]), method="shapley")
    a.write_text(a.read_text() + b.read_text().split("\n", 1)[1])
    local = fedworth.value(
        [a, c], validation=wine.validation, label="target", method="shapley", model="ridge"
    )
    assert [each["value"] for each in values] == pytest.approx(local.values, abs=1e-12)


def test_a_run_and_a_node_each_name_their_sheet(run, wine, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "all.xlsx") as sheets:
        for name, file in (("held", wine.validation), ("a", wine.files[0])):
            pd.read_csv(file).to_excel(sheets, sheet_name=name, index=False)
    nodes = Nodes([{"name": "a", "data": str(book), "sheet": "a"}, *holding(wine.files[1:])])
    found = run(nodes, validation=str(book), sheet="held")
    (tmp_path / "out").rename(tmp_path / "first")
    assert found == run(Nodes(holding(wine.files)))


def test_a_node_that_cannot_read_its_file_is_left_out_and_quotes_no_cell(run, wine, capsys, caplog):
    a = wine.files[0]
    a.write_text(a.read_text() + "Ada Lovelace" + ",1" * 13 + "\n")
    nodes = Nodes(
        [*holding(wine.files), {"name": "d"}, {"name": "\x1b[2J", "data": str(wine.files[1])}]
    )
    assert [each["player"] for each in run(nodes)] == ["b", "c"]
    printed = capsys.readouterr().out
    assert "Node 2 is left out. The node failed." in printed
    assert "Node 5 is left out. The node has no `data`." in printed
    assert "Node 6 is left out. Its acceptance is not valid." in printed
    assert "Ada Lovelace" in caplog.text
    assert not any("Ada" in reply.error.reason for reply in nodes.replies if reply.has_error())


def test_a_file_that_changes_between_messages_ends_the_run(run, wine, tmp_path):
    a, b, _ = wine.files
    with pytest.raises(fedworth.FedworthError, match="data has changed"):
        run(Nodes(holding(wine.files), after_join=lambda: a.write_text(b.read_text())))
    assert not (tmp_path / "out").exists()


def test_too_few_nodes_that_can_take_part_end_the_run(run, wine):
    with pytest.raises(fedworth.NodeError, match="Only 1 of 2 SuperNodes can take part"):
        run(Nodes([*holding(wine.files[:1]), {}]))


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"schema": ""}, "needs `schema`"),
        ({"validation": "validation.csv"}, "an absolute path"),
        ({"model": "private_ridge"}, "privacy budget"),
        ({"model": '{"name": ridge}'}, "neither a name nor a JSON object"),
        ({"budget": 10.5}, "`budget` must be a whole number"),
        ({"payout-rule": "fair"}, "proportional, steady"),
        ({"out": str(ROOT)}, "a new folder"),
        ({"min-nodes": 4, "wait-seconds": 0}, "Only 3 of 4 SuperNodes connected"),
    ],
)
def test_a_wrong_config_is_refused_before_any_node_is_asked(run, wine, config, complaint):
    nodes = Nodes(holding(wine.files))
    with pytest.raises(fedworth.FedworthError, match=complaint):
        run(nodes, **config)
    assert not nodes.replies


def test_the_app_imports_only_flowers_public_api_and_asks_for_this_fedworth():
    imported = {
        getattr(node, "module", None) or alias.name
        for file in (ROOT / "flower" / "fedworth_flower").glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    flowers = {name for name in imported if name.partition(".")[0] == "flwr"}
    assert flowers == {"flwr.app", "flwr.clientapp", "flwr.serverapp"}
    assert not imported & {"fedworth.federation.hub", "fedworth.federation.link"}
    assert f"fedworth=={fedworth.__version__}" in PROJECT["project"]["dependencies"]
