import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier

import fedworth
from fedworth.delivery.loading import unpack
from fedworth.learning.networks.backbone import Backbone
from fedworth.tables import conform, table_from
from tests.support.delivered import table, train, trained


def features_of(model, frame):
    rows = conform(table_from(frame, name="rows"), model.encoding.schema, labelled=False)
    return model.encoding.features(rows)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", ["trees", "logistic", "ridge", "mlp"])
def test_probabilities_follow_the_classes_and_beat_a_guess(name, classes):
    model, frame = trained(name, classes), table(500, classes, 2)
    found = model.predict_proba(frame)
    assert (found.shape, found.min() >= 0) == ((500, classes), True)
    assert found.sum(1) == pytest.approx(1)
    assert [model.classes[each] for each in found.argmax(1)] == model.predict(frame).tolist()
    truth = [model.classes.index(each) for each in frame["y"]]
    assert log_loss(truth, found.clip(0.01) / found.clip(0.01).sum(1)[:, None]) < np.log(classes)


@pytest.mark.parametrize("classes", [2, 4])
def test_logistic_probabilities_are_scikit_learns_for_the_same_weights(classes):
    model, frame, theirs = trained("logistic", classes), table(50, classes, 2), LogisticRegression()
    theirs.coef_, theirs.intercept_ = (model.parameters[n].numpy() for n in ("weight", "bias"))
    theirs.classes_ = np.arange(classes)
    expected = theirs.predict_proba(features_of(model, frame))
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-12)


def test_regression_has_no_classes_or_probabilities():
    model = trained("ridge", 0)
    assert model.classes == ()
    with pytest.raises(fedworth.InputError, match="predicts the number 'y'"):
        model.predict_proba(table(5, 0, 2))


def test_an_estimator_keeps_its_own_choice_and_probabilities():
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=0.8)
    model, frame = train(estimator, table(400, 2, 0), table(400, 2, 1)), table(200, 2, 2)
    model = pickle.loads(pickle.dumps(model))
    fitted, features = model.parameters["estimator"], features_of(model, frame)
    likeliest = fitted.classes_[fitted.predict_proba(features).argmax(1)]
    assert (fitted.predict(features) != likeliest).any()
    assert model.predict(frame).tolist() == fitted.predict(features).astype(str).tolist()
    assert np.array_equal(model.predict_proba(frame), fitted.predict_proba(features))


def test_an_estimator_without_probabilities_gives_its_choice_a_one():
    model, frame = train(RidgeClassifier(), table(400, 4, 0), table(400, 4, 1)), table(50, 4, 2)
    chosen = model.predict(frame)[:, None] == np.array(model.classes)
    assert np.array_equal(model.predict_proba(frame), chosen)


@pytest.mark.parametrize("name", ["trees", "logistic", "ridge"])
def test_loading_predicting_and_exporting_need_no_pytorch_or_numba(name, tmp_path):
    model, rows = trained(name, 2), tmp_path / "rows.csv"
    (tmp_path / "model").write_bytes(model.to_bytes())
    table(20, 2, 2).to_csv(rows, index=False)
    program = """
import fedworth, json, sys
model = fedworth.load_model("model")
model.predict("rows.csv"), model.to_onnx()
print(json.dumps([model.predict_proba("rows.csv").tolist(), list(sys.modules)]))
"""
    found, loaded = json.loads(
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    )
    assert not {"torch", "numba", "sklearn"} & set(loaded)
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-12)


@pytest.mark.parametrize("name", ["trees", "ridge", "mlp"])
def test_a_loaded_model_is_the_one_that_was_saved(name):
    model, frame = trained(name, 4), table(50, 4, 2)
    loaded = pickle.loads(pickle.dumps(fedworth.load_model(model.to_bytes())))
    assert (loaded.model, loaded.to_bytes()) == (model.model, model.to_bytes())
    assert all(torch.equal(loaded.parameters[n], each) for n, each in model.parameters.items())
    assert replace(loaded).predict(frame).tolist() == model.predict(frame).tolist()
    with pytest.raises(fedworth.InputError, match="Unknown device"):
        loaded.predict(frame, device="gpu")


@pytest.mark.parametrize(("estimator", "classes"), [(RidgeClassifier(), 3), (Ridge(), 0)])
def test_an_estimator_that_the_first_release_pickled_predicts_the_same(estimator, classes):
    spec, frame = {"estimator": estimator, "inputs": "encoded"}, table(200, classes, 2)
    model = train(spec, table(400, classes, 0), frame, regression=not classes)
    released = pickle.loads(b"cfedworth.engine.delivery\nTrainedModel\n.")
    kept = released(model.model, model.encoding, {"estimator": model.parameters["estimator"]})
    loaded = pickle.loads(pickle.dumps(kept))
    assert isinstance(loaded, fedworth.TrainedModel)
    assert loaded.predict(frame).tolist() == model.predict(frame).tolist()


def test_a_released_pickle_finds_its_backbones_class_where_it_was():
    assert pickle.loads(b"cfedworth.learning.backbone\nBackbone\n.") is Backbone


def first(array, value):
    array.flat[0] = value


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("trees", lambda a, d: first(a["children"], 0), "root or the child"),
        ("trees", lambda a, d: first(a["children"], 2**31 - 1), "root or the child"),
        ("trees", lambda a, d: first(a["roots"], -1), "root or the child"),
        ("trees", lambda a, d: first(a["columns"], 4), "column that the model lacks"),
        ("trees", lambda a, d: first(a["start"], np.nan), "not finite"),
        ("trees", lambda a, d: first(a["leaves"], 1), "both children and leaves"),
        ("trees", lambda a, d: a.pop("right"), "just the tensors"),
        ("trees", lambda a, d: a.update(leaves=a["leaves"][1:]), "`leaves` must be"),
        ("trees", lambda a, d: a.update(roots=a["roots"] * 1.0), "`roots` must be"),
        ("trees", lambda a, d: d["encoding"].pop("bins"), "must hold bins"),
        ("ridge", lambda a, d: a.update(bias=a["bias"][:1]), r"bias \[2\]"),
        ("ridge", lambda a, d: first(a["weight"], np.inf), "not finite"),
        ("ridge", lambda a, d: d.update(model="auto"), "never delivered"),
        ("ridge", lambda a, d: d.update(model={"name": ["ridge"]}), "Unknown model"),
        ("mlp", lambda a, d: a.pop("dense2.bias"), r"dense2.bias \[4\]"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(name, damage, words):
    arrays, metadata = unpack(trained(name, 2).to_bytes(), "", "numpy")
    described = json.loads(metadata["fedworth"])
    damage(arrays, described)
    content = safetensors.numpy.save(arrays, {"fedworth": json.dumps(described)})
    with pytest.raises(fedworth.InputError, match=f"is damaged.*{words}"):
        fedworth.load_model(content)
