import json
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import fedworth
from fedworth_cli.main import main
from tests.support.delivered import MODELS, table, train, trained


def run(content, frame):
    """As the guide does it, with nothing of fedworth."""
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content)
    feed = {}
    for each in session.get_inputs():
        cells = frame[each.name]
        if each.type == "tensor(string)":
            feed[each.name] = cells.fillna("").to_numpy(object)[:, None]
        else:
            if cells.dtype.kind == "M":
                cells = (cells - pd.Timestamp(0)) / pd.Timedelta(days=1)
            feed[each.name] = cells.to_numpy(float)[:, None]
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_agrees(model, frame, outputs=("label", "probabilities")):
    found = run(model.to_onnx(), frame)
    if not model.classes:
        assert list(found) == ["prediction"]
        np.testing.assert_allclose(found["prediction"], model.predict(frame), rtol=0, atol=1e-4)
        return
    assert tuple(found) == outputs
    np.testing.assert_allclose(found[outputs[1]], model.predict_proba(frame), rtol=0, atol=1e-6)
    assert found[outputs[0]].tolist() == model.predict(frame).tolist()


def awkward_rows():
    frame = table(600, 2, 2).drop(columns="y")
    frame.loc[:40, "colour"] = "never seen"
    frame.loc[30:60, "shop"] = "shop 1000"
    frame.loc[60:80, "colour"] = "DARK BLUE"
    frame.loc[80:100, "colour"] = "Grün"
    frame.loc[100:110, "size"] = 1e12
    frame.loc[110:120, "size"] = -1e12
    frame.loc[120] = None
    return frame


@pytest.mark.parametrize(
    ("name", "classes"),
    [*product(["trees", "ridge", "mlp"], [0, 2, 4]), ("logistic", 2), ("logistic", 4)],
)
def test_the_graph_agrees_with_the_model(name, classes):
    model = trained(name, classes)
    assert len(model.encoding.schema.columns[3].levels) > 255
    assert [c.kind for c in model.encoding.schema.columns] == ["number", "text", "date", "text"]
    assert len(set(model.predict(awkward_rows()))) > 1
    assert_agrees(model, awkward_rows())


@pytest.mark.parametrize("kept", [["size"], ["colour"], ["size", "colour"]])
@pytest.mark.parametrize(
    "model",
    [MODELS["trees"], MODELS["private_ridge"], {"name": "logistic", "standardise": False}],
    ids=lambda model: model["name"],
)
@pytest.mark.usefixtures("seeded_noise")
def test_columns_of_one_kind_and_other_encodings_agree(model, kept):
    frames = [table(1500, 2, seed)[[*kept, "y"]] for seed in range(3)]
    for frame in frames:
        if "size" in kept:
            frame["size"] = (frame["size"] - 1000) * 1000
    assert_agrees(train(model, *frames[:2]), frames[2])


def test_a_cell_on_an_edge_or_next_to_it_goes_the_same_way():
    model = trained("trees", 2)
    edges = np.array(model.encoding.binning.cuts[0])
    cells = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    frame = table(1, 2, 3).loc[[0] * len(cells)].assign(size=cells)
    on, above, _ = np.split(model.predict_proba(frame)[:, 0], 3)
    assert (on != above).sum() > 5
    assert_agrees(model, frame)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_no_trees_give_the_start(classes):
    model = trained("trees", classes)
    empty = {name: each if name == "start" else each[:0] for name, each in model.parameters.items()}
    model = fedworth.load_model(replace(model, parameters=empty).to_bytes())
    assert len(set(model.predict(awkward_rows()))) == 1
    assert_agrees(model, awkward_rows())


def test_a_column_keeps_a_name_that_the_graph_would_use():
    names = {"size": "label", "colour": "constant_0", "sold on": "LabelEncoder_0"}
    frames = [table(400, 2, seed).drop(columns="shop").rename(columns=names) for seed in range(3)]
    assert_agrees(train(MODELS["trees"], *frames[:2]), frames[2], ("label_", "probabilities"))


def test_the_versions_are_old_and_trees_use_their_operator():
    graph = onnx.load_from_string(trained("trees", 2).to_onnx())
    assert graph.ir_version == 8
    assert {each.domain: each.version for each in graph.opset_import} == {"": 17, "ai.onnx.ml": 3}
    assert "TreeEnsembleRegressor" in {node.op_type for node in graph.graph.node}


def test_what_cannot_be_exported_says_why(monkeypatch):
    own = train(DecisionTreeClassifier(max_depth=2), table(300, 2, 0), table(300, 2, 1))
    with pytest.raises(fedworth.InputError, match=r"`estimator` cannot be exported.*trees"):
        own.to_onnx()
    light = np.arange(40) % 4 // 2
    images = {"x": np.ones((40, 4, 4), np.uint8) * (200 * light[:, None, None]).astype(np.uint8)}
    images["y"] = light
    pixels = fedworth.value(images, validation=images, owner=np.arange(40) % 2, model="logistic")
    with pytest.raises(fedworth.InputError, match="not of images"):
        pixels.model.to_onnx()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(fedworth.InputError, match=r"fedworth\[onnx\]"):
        trained("ridge", 2).to_onnx()


def test_the_command_writes_the_graph_and_never_over_the_model(tmp_path, capsys):
    def export(out):
        with pytest.raises(SystemExit) as ended:
            main(["export", str(file), "--out", str(out), "--json"])
        return ended.value.code, capsys.readouterr()

    model, file = trained("trees", 2), tmp_path / "model.safetensors"
    file.write_bytes(model.to_bytes())
    code, printed = export(tmp_path / "model.onnx")
    assert (code, (tmp_path / "model.onnx").read_bytes()) == (0, model.to_onnx())
    assert json.loads(printed.out)["outputs"] == ["label", "probabilities"]
    assert (export(file)[0], file.read_bytes()) == (2, model.to_bytes())
    code, printed = export(tmp_path / "absent" / "model.onnx")
    assert (code, "Cannot write" in printed.err) == (2, True)
