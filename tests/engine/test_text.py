"""Valuing free text and sparse matrices, against scikit-learn on the pooled rows."""

import inspect
import itertools
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.signal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import fedworth
from fedworth.errors import InputError, TrainingError
from fedworth.tables import conform, table_from
from tests.support.sentences import reviews

ROWS, HELD = reviews(150, 1), reviews(120, 2)
OWNERS = np.arange(150) % 3


def with_age(frame):
    return frame.assign(age=(np.arange(len(frame)) % 7 + 2 * frame["y"]).astype(float))


def value(rows=ROWS, held=HELD, **options):
    return fedworth.value(rows, label="y", validation=held, **{"owner": OWNERS} | options)


def inputs(model, frame, held):
    """Dense features, words by their inverse document frequency in `held`, and an intercept."""
    schema = model.encoding.schema
    own, known = (conform(table_from(each, name="t"), schema) for each in (frame, held))
    holders = np.maximum((known.sparse > 0).sum(0), 3)
    rarity = (1 + np.log(len(held) / holders)) / (1 + np.log(len(held) / 3))
    parts = model.encoding.features(own), own.sparse * rarity, np.ones((len(own), 1))
    return sparse.hstack([*map(sparse.csr_array, parts)], format="csr")


@pytest.mark.parametrize("classes", [2, 3])
def test_each_coalition_of_logistic_scores_as_scikit_learn_does(classes):
    rows, held = with_age(reviews(150, 1, classes)), with_age(reviews(120, 2, classes))
    result = value(rows, held, model={"name": "logistic", "C": 0.5}, method="shapley")
    x, scored = (inputs(result.model, each, held) for each in (rows, held))
    used = np.unique(x.indices)
    x, scored = x[:, used], scored[:, used]

    def fitted(owners):
        inside = np.isin(OWNERS, owners)
        by_hand = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10, max_iter=1000)
        return by_hand.fit(x[inside], rows["y"][inside]).predict_proba(scored)

    utility = {(): -np.log(classes)}
    for size in (1, 2, 3):
        for owners in itertools.combinations(range(3), size):
            utility[owners] = -log_loss(held["y"], fitted(owners))
    expected = np.zeros(3)
    for order in itertools.permutations(range(3)):
        expected[[*order]] += np.diff([utility[tuple(sorted(order[:n]))] for n in range(4)]) / 6
    assert result.values == pytest.approx(expected, abs=1e-5)
    loaded = fedworth.load_model(result.model.to_bytes())
    assert loaded.predict_proba(held) == pytest.approx(fitted([0, 1, 2]), abs=1e-4)


def test_ridge_predicts_a_number_as_scikit_learn_does():
    result = value(model={"name": "ridge", "l2": 0.05}, regression=True)
    x, scored = (inputs(result.model, each, HELD) for each in (ROWS, HELD))
    by_hand = Ridge(0.05 * 150, fit_intercept=False, tol=1e-10)
    expected = by_hand.fit(x, ROWS["y"] - HELD["y"].mean()).predict(scored) + HELD["y"].mean()
    assert result.model.predict(HELD) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"model": {"name": "logistic", "l2": 0.01, "prior": True}, "class_weight": "balanced"},
        {"model": "logistic", "method": "classwise"},
        {"model": {"name": "ridge", "average": "coalition"}, "weight_cap": 20},
        {"model": "logistic", "method": "knn"},
        {"model": "ridge", "method": {"name": "oob", "score": "accuracy"}},
    ],
)
def test_a_sparse_matrix_gives_the_values_of_the_same_numbers_in_full(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 30)) * (rng.random((300, 30)) < 0.2)
    y = (x[:, :5].sum(1) + rng.normal(size=300) > 0.5).astype(int)
    model = options["model"]
    plain = ({"name": model} if isinstance(model, str) else model) | {"standardise": False}
    base = options.get("method") != "knn"

    def values(kind):
        parts = slice(150), slice(150, 280), slice(280, None)
        rows, held, own = ({"x": kind(x[part]), "y": y[part]} for part in parts)
        return value(rows, held, base=own if base else None, **options | {"model": plain}).values

    assert values(sparse.csr_matrix) == pytest.approx(values(np.asarray), abs=1e-5)


def test_a_matrix_of_a_million_columns_is_never_held_in_full():
    frame = reviews(2000, 3)
    x = sparse.csr_array(TfidfVectorizer().fit_transform(frame["review"]))
    x = sparse.csr_array((x.data, x.indices * 1000, x.indptr), (2000, 10**6))
    files = [{"x": x[at::2], "y": frame["y"][at::2]} for at in range(2)]
    tracemalloc.start()
    result = fedworth.value(files, label="y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10**6 * 20  # what twenty rows in full would take
    assert roc_auc_score(frame["y"], result.model.predict_proba(x)[:, 1]) > 0.9


def documentation():
    """Real prose: the sentences in the docstrings of two of SciPy's packages."""
    found = {
        sentence: package.__name__
        for package in (scipy.linalg, scipy.signal)
        for name in package.__all__
        for paragraph in (inspect.getdoc(getattr(package, name)) or "").split("\n\n")
        if ">>>" not in paragraph
        for sentence in re.split(r"(?<=\.) ", " ".join(paragraph.split()))
        if len(sentence.split()) > 5
    }
    return pd.DataFrame(found.items(), columns=["text", "y"]).sample(1700, random_state=0)


def test_auto_is_as_good_as_tf_idf_and_pays_less_for_shuffled_labels():
    frame = documentation()
    rows, held, test = frame[:800].copy(), frame[800:1000], frame[1000:]
    result = value(rows, held, owner=np.arange(800) % 2)
    rival = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10))
    theirs = rival.fit(rows["text"], rows["y"]).predict_proba(test["text"])
    ours, theirs = (
        roc_auc_score(test["y"], each[:, 1]) for each in (result.model.predict_proba(test), theirs)
    )
    assert ours > theirs - 0.02

    rows.iloc[2::3, 1] = rows["y"][2::3].to_numpy()[::-1]
    *honest, shuffled = value(rows, held, owner=np.arange(800) % 3).values
    assert shuffled < 0 < min(honest)


@pytest.mark.parametrize("held", [HELD, None], ids=["held out", "cross-fitted"])
def test_newton_steps_on_text_are_exact_for_ridge(held):
    base = None if held is None else with_age(reviews(9, 3))
    asked = {"owner": None, "model": "ridge", "base": base, "cross_fit": held is None}
    stepped, retrained = (
        value(with_age(ROWS[:40]), held if held is None else with_age(held), method=m, **asked)
        for m in ({"name": "loo", "estimator": "influence"}, "loo")
    )
    assert stepped.values == pytest.approx(retrained.values, abs=2e-5)
    assert np.abs(retrained.values).mean() > 1e-3


def test_an_estimator_is_given_the_sparse_matrix():
    words = TfidfVectorizer().fit(ROWS["review"])
    x, scored = (words.transform(each["review"]) for each in (ROWS, HELD))
    rows, held = {"x": x, "y": ROWS["y"]}, {"x": scored, "y": HELD["y"]}
    forest = RandomForestClassifier(5, min_samples_leaf=5, random_state=0)
    result = value(rows, held, model=forest, method="loo", metric="brier")

    def predicted(inside):
        return forest.fit(x[inside], ROWS["y"][inside]).predict_proba(scored)

    whole, *others = (
        brier_score_loss(HELD["y"], predicted(owner != OWNERS)[:, 1]) for owner in (-1, 0, 1, 2)
    )
    assert result.values == pytest.approx(np.array(others) - whole)
    assert result.model.predict_proba(scored) == pytest.approx(
        predicted(result.weights[OWNERS] > 0)
    )
    with pytest.raises(TrainingError, match="dense data is required"):
        value(rows, held, model=GaussianNB())


def test_copies_of_texts_are_merged():
    rows = pd.concat([ROWS, ROWS[::3].assign(review=ROWS["review"].str.upper())])
    result = value(rows, owner=[*OWNERS, *[3] * 50], model="logistic", merge_copies=True)
    assert result.copies == (("0", "3"),)


@pytest.mark.parametrize(
    "options", [{"model": "mlp"}, {"model": "trees"}, {"model": "logistic", "free_text": []}]
)
def test_text_is_left_out_where_the_model_or_the_caller_does_without(options):
    rows, held = with_age(ROWS), with_age(HELD)
    result = value(rows, held, **options)
    assert "'review' holds free text, and was left out" in " ".join(result.warnings)
    assert result.values.tolist() == value(rows, held, ignore="review", **options).values.tolist()


def test_trees_say_that_they_pass_over_text():
    rows, held, trees = with_age(ROWS), with_age(HELD), {"name": "trees", "trees": 5}
    result = value(rows, held, model=trees, free_text="review")
    assert "saw only whether a row has free text ('review')" in " ".join(result.warnings)
    expected = value(rows, held, model=trees).model.predict_proba(held)
    loaded = fedworth.load_model(result.model.to_bytes())
    assert loaded.predict_proba(held) == pytest.approx(expected)


@pytest.mark.parametrize("model", ["mlp", "cnn", "private_ridge", "trees"])
def test_a_model_that_cannot_take_text_says_so(model):
    with pytest.raises(InputError, match=rf"`{model}` cannot train on free text \('review'\)"):
        value(model=model, free_text=["review"])


def test_onnx_refuses_text_and_the_file_tells_older_readers_to_upgrade():
    model = value(model="logistic").model
    assert b"fedworth-model/2" in model.to_bytes()
    with pytest.raises(InputError, match=r"free text \('review'\) cannot be exported to ONNX"):
        model.to_onnx()


def test_an_evaluation_of_text_does_without_its_network():
    asked = {"label": "y", "validation": HELD, "methods": ["shapley"], "model": "logistic"}
    result = fedworth.evaluate(ROWS.assign(site=OWNERS), owner="site", runs=1, **asked)
    assert "no test of transfer, since `mlp` cannot train on free text" in " ".join(result.warnings)
