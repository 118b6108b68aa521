"""A user's own estimator gets the user's own data. Every answer is from fitting it by hand."""

import io
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import metrics
from sklearn.base import clone, is_regressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
)
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import fedworth
from fedworth import InputError, TrainingError

TREES = {"n_estimators": 3, "n_jobs": 1, "random_state": 0}
LEAVES = TREES | {"min_child_samples": 3}


def table(seed=0, rows=80):
    rng, y = np.random.default_rng(seed), np.arange(rows) // 2 % 2
    x, words = y + rng.normal(0, 0.7, rows), np.array(["calm", "well", "pain", "fever"])
    said = words[(2 * y[:, None] + rng.integers(-1, 3, (rows, 3))) % 4]
    colours = np.array(["red", "green", "blue"])[(y + rng.integers(0, 2, rows))]
    return pd.DataFrame(
        {
            "x": x,
            "gaps": np.where(rng.random(rows) < 0.2, np.nan, 37 + y + rng.normal(0, 0.5, rows)),
            "count": rng.poisson(1 + 3 * y),
            "colour": colours,
            "kind": pd.Categorical(colours),
            "note": [f"{' '.join(some)} on visit {seed}{n}" for n, some in enumerate(said)],
            "y": y,
            "stage": y + 1,
            "answer": np.array(["no", "Yes"])[y],
            "third": np.arange(rows) // 2 % 3,
            "claims": rng.poisson(np.exp(x)),
            "cost": rng.gamma(4, 100 * np.exp(x)),
            "w": rng.uniform(0.2, 3, rows),
            "site": np.array(["a", "b"])[np.arange(rows) % 2],
        },
        index=1000 + 3 * np.arange(rows)[::-1],
    )


ROWS, HELD = table(), table(1, 60)


def value(model, columns=("x",), label="y", rows=ROWS, held=HELD, **more):
    kept = [*columns, label, *filter(None, [more.get("sample_weight")])]
    estimator = model["estimator"] if isinstance(model, dict) else model
    regression = not isinstance(estimator, str) and is_regressor(estimator)
    asked = {"owner": "site", "method": "shapley", "regression": regression} | more
    validation = None if held is None else held[kept]
    data = rows[[*kept, *filter(None, [asked["owner"]])]]
    return fedworth.value(data, label=label, validation=validation, model=model, **asked)


def coalitions(result, rows=ROWS):
    """The rows and the utility of each but the empty one."""
    evidence, players = result.estimate.evidence, np.array(result.players)
    found = [
        (rows[rows.site.isin(players[members])], utility)
        for members, utility in zip(evidence.coalitions, evidence.utilities, strict=True)
        if members.any()
    ]
    assert len(found) == 2 ** len(players) - 1
    return found


def check_by_hand(result, estimator, columns, label, scoring, scale=1, rows=ROWS):
    for some, utility in coalitions(result, rows):
        fitted = clone(estimator).fit(some[columns], some[label])
        expected = metrics.get_scorer(scoring)(fitted, HELD[columns], HELD[label])
        assert utility * scale == pytest.approx(expected, rel=1e-5)
    return fitted


def by_kind(last):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return make_pipeline(
        make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
        ),
        last,
    )


def by_name(step, columns):
    return make_pipeline(make_column_transformer((step, columns)), LogisticRegression())


SCALED = make_pipeline(StandardScaler(), LogisticRegression())
CASES = {
    "class weight": (LogisticRegression(class_weight={1: 9}), ["x"], "stage"),
    "imputer": (by_kind(LogisticRegression()), ["x", "gaps", "colour", "kind"], "answer"),
    "by name": (by_name(StandardScaler(), ["x"]), ["count", "x", "note"], "y"),
    "tf-idf": (by_name(TfidfVectorizer(), "note"), ["note"], "answer"),
    "bare tf-idf": (make_pipeline(TfidfVectorizer(), MultinomialNB()), "note", "y"),
    "search": (GridSearchCV(SCALED, {"logisticregression__C": [0.1, 1]}, cv=2), ["x"], "y"),
    "forest": (RandomForestClassifier(**TREES, min_samples_leaf=8), ["x", "gaps"], "answer"),
    "boosting": (HistGradientBoostingClassifier(max_iter=3), ["gaps", "kind"], "stage"),
    "counts": (MultinomialNB(), ["count", "claims"], "third"),
    "xgboost": (XGBClassifier(**TREES, enable_categorical=True), ["gaps", "kind"], "third"),
    "lightgbm": (LGBMClassifier(**LEAVES, class_weight={"no": 4}), ["gaps", "kind"], "answer"),
    "neighbours": (make_pipeline(PCA(1), KNeighborsClassifier(25)), ["x", "count"], "y"),
    "poisson": (PoissonRegressor(), ["x"], "claims"),
    "gamma": (by_kind(GammaRegressor()), ["gaps", "colour"], "cost"),
    "svr": (make_pipeline(StandardScaler(), SVR(C=100)), ["x"], "cost"),
    "xgboost poisson": (XGBRegressor(**TREES, objective="count:poisson"), ["gaps"], "claims"),
    "lightgbm gamma": (LGBMRegressor(**LEAVES, objective="gamma"), ["gaps"], "cost"),
}


@pytest.mark.parametrize("case", CASES)
def test_utilities_and_predictions_are_those_of_fitting_by_hand(case):
    estimator, columns, label = CASES[case]
    # These two would work on standardised numbers too, which is what they get by default.
    unscaled = case in ("class weight", "poisson")
    model = {"estimator": estimator, "standardise": not unscaled}
    result = value(model, np.ravel(columns).tolist(), label)
    assert not [
        warning for warning in result.warnings if "estimator" in warning or " id" in warning
    ]
    if is_regressor(estimator):
        scoring, scale = "neg_mean_squared_error", HELD[label].var(ddof=0)
    else:
        scoring, scale = "neg_log_loss", 1
    check_by_hand(result, estimator, columns, label, scoring, scale)

    if result.model is not None:
        paid = ROWS[ROWS.site.isin(np.array(result.players)[result.weights > 0])]
        fitted = clone(estimator).fit(paid[columns], paid[label])
        joblib.dump(result.model, file := io.BytesIO())
        found = joblib.load(io.BytesIO(file.getvalue())).predict(HELD[HELD.columns[::-1]])
        expected = fitted.predict(HELD[columns])
        assert found == pytest.approx(expected.astype(str) if result.model.classes else expected)


def test_a_class_weight_names_the_users_own_label():
    ones, zeros, other = (
        value(LogisticRegression(class_weight={weighed: 9}), label=label).values
        for label, weighed in (("stage", 1), ("y", 0), ("y", 1))
    )
    assert ones == pytest.approx(zeros)
    assert ones != pytest.approx(other, rel=0.01)


def test_empty_cells_reach_an_imputer_as_empty(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(700) // 3 % 2
    rows = pd.DataFrame({"t": 37 + 1.5 * y + rng.normal(0, 0.5, 700), "y": y})
    held, rows = rows[300:], rows[:300].assign(site=list("abc") * 100)
    rows.loc[[5, 11], "t"] = np.nan
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = {
        "estimator": make_pipeline(SimpleImputer(), LogisticRegression()),
        "standardise": False,
    }
    asked = {"label": "y", "owner": "site", "validation": held, "model": model, "budget": 1000}
    result = fedworth.value(rows, **asked)
    assert result.payouts == pytest.approx([333] * 3, abs=20)
    assert fedworth.value(tmp_path / "rows.csv", **asked).values == pytest.approx(result.values)


def test_a_bare_estimator_still_gets_numbers_and_a_pipeline_that_needs_them_says_so():
    columns = ["gaps", "colour"]
    bare = value(LogisticRegression(), columns)

    def numbers(rows):
        scaled = (rows.gaps - HELD.gaps.mean()) / HELD.gaps.std(ddof=0)
        return np.column_stack([scaled.fillna(0), pd.get_dummies(rows.colour)])

    for some, utility in coalitions(bare):
        chances = LogisticRegression().fit(numbers(some), some.y).predict_proba(numbers(HELD))
        assert utility == pytest.approx(-metrics.log_loss(HELD.y, chances))
    assert not any("encoded" in warning for warning in bare.warnings)
    piped = value(make_pipeline(LogisticRegression()), columns)
    assert piped.values == pytest.approx(bare.values)
    assert any("given encoded numbers" in warning for warning in piped.warnings)
    unscaled = value({"estimator": GaussianNB(), "standardise": False}, columns)
    assert any("given to the estimator as 0" in warning for warning in unscaled.warnings)


def test_the_former_inputs_can_be_asked_for_and_their_evidence_goes_on():
    estimator = LogisticRegression(class_weight={1: 9})
    former = value({"estimator": estimator, "inputs": "encoded"}, label="stage")
    assert former.values == pytest.approx(value(estimator).values)
    assert former.chosen_model.keys() == {"name", "estimator", "standardise"}
    resumed = value(estimator, label="stage", resume=former.estimate.evidence)
    assert resumed.values == pytest.approx(former.values)
    # A program that counted on numbered classes, which its labels are not.
    assert value(estimator, label="answer").values == pytest.approx(former.values)


def test_an_estimator_that_works_on_nothing_is_refused_with_its_own_error():
    seen = []
    with pytest.raises(TrainingError, match=r"Pipeline failed on all 80 rows.*column"):
        value(by_name(StandardScaler(), ["z"]), on_plan=seen.append)
    assert not seen
    with pytest.raises(InputError, match="one column to learn from"):
        value({"estimator": GaussianNB(), "inputs": "column"}, ["x", "count"])


def test_a_matrix_stays_a_matrix_and_a_polars_frame_stays_one():
    def expecting(kind):
        def check(cells):
            assert isinstance(cells, kind)
            return cells

        return {"estimator": make_pipeline(FunctionTransformer(check), SCALED), "inputs": "frame"}

    columns = ["x", "count"]
    expected = value(SCALED, columns).values
    rows, held = ({"x": part[columns].to_numpy(), "y": part.y.tolist()} for part in (ROWS, HELD))
    asked = {"label": "y", "owner": ROWS.site, "validation": held, "method": "shapley"}
    assert fedworth.value(rows, model=expecting(np.ndarray), **asked).values == pytest.approx(
        expected
    )
    # The validation rows are of another library, and have whole numbers as floats.
    rows, held = pl.from_pandas(ROWS), HELD.astype({"count": float})
    result = value(expecting(pl.DataFrame), columns, rows=rows, held=held)
    assert result.values == pytest.approx(expected)


def test_held_out_rows_a_base_and_folds_keep_their_own_cells():
    tree = DecisionTreeClassifier(min_samples_leaf=8)
    for more in (
        {"held": None},
        {"base": table(2, 30)[["x", "y"]]},
        {"held": None, "owner": None, "cross_fit": True, "method": "loo", "rows": ROWS[:25]},
        {"held": None, "owner": None, "method": {"name": "oob", "bags": 6}},
        {"held": None, "merge_copies": True, "rows": pd.concat([ROWS, ROWS[::2].assign(site="c")])},
    ):
        own, ours = (value({"estimator": tree, "inputs": i}, **more) for i in ("frame", "encoded"))
        assert own.values == pytest.approx(ours.values)
        assert own.copies == ours.copies


def test_rows_that_differ_only_in_text_are_paid_for_and_tell_games_apart():
    estimator, columns, label = CASES["tf-idf"]
    result = value(estimator, columns, label, payout_rule="steady")
    assert result._payees.rows.tolist() == [40, 40]
    other = ROWS.assign(note=ROWS.note.str.replace("calm", "quiet"))
    with pytest.raises(InputError, match="of another game"):
        value(estimator, columns, label, rows=other, resume=result.estimate.evidence)


def test_evaluate_gives_a_pipeline_its_frame():
    estimator, kept = by_name(TfidfVectorizer(), "note"), ["note", "x", "y"]
    asked = {"label": "y", "owner": "site", "methods": "loo", "runs": 1, "transfer": "logistic"}
    test = table(2, 40)
    result = fedworth.evaluate(
        ROWS[[*kept, "site"]],
        validation=HELD[kept],
        test=test[kept],
        model=estimator,
        metric=metrics.matthews_corrcoef,
        **asked,
    )
    expected = clone(estimator).fit(ROWS, ROWS.y).score(test, test.y)
    assert result.best_first["loo"][0, 0] == pytest.approx(expected)
    assert result.transfer.model == "logistic"
    only_text = fedworth.evaluate(ROWS[["note", "y", "site"]], model=estimator, flip=0, **asked)
    assert any("no test of transfer" in warning for warning in only_text.warnings)


SMALL = ROWS.assign(site=np.where(np.arange(80) < 4, "few", "many"))


def test_neighbours_among_four_rows_are_those_four():
    result = value({"estimator": KNeighborsClassifier(), "standardise": False}, rows=SMALL)
    for some, utility in coalitions(result, SMALL):
        fitted = KNeighborsClassifier(min(5, len(some))).fit(some[["x"]], some.y)
        assert utility == pytest.approx(
            -metrics.log_loss(HELD.y, fitted.predict_proba(HELD[["x"]]))
        )


@pytest.mark.parametrize(
    ("estimator", "on_two"),
    [
        (XGBClassifier(**TREES), XGBClassifier(**TREES)),
        (XGBClassifier(**TREES, objective="multi:softprob", num_class=3), XGBClassifier(**TREES)),
        (
            LGBMClassifier(**LEAVES, objective="multiclass", class_weight={0: 2, 1: 1, 2: 5}),
            LGBMClassifier(**LEAVES, class_weight={0: 2, 1: 5}, verbose=-1),
        ),
        (GaussianNB(priors=[0.2, 0.5, 0.3]), GaussianNB(priors=[0.4, 0.6])),
        (make_pipeline(LogisticRegression(class_weight={1: 9})), LogisticRegression()),
    ],
)
def test_a_coalition_may_lack_a_class(estimator, on_two, capfd):
    rows = ROWS.assign(site=np.where(ROWS.third == 1, "middle", "ends"))
    result = value(
        {"estimator": estimator, "standardise": False}, label="third", rows=rows, metric="brier"
    )
    (ends, utility), *_ = (each for each in coalitions(result, rows) if 1 not in {*each[0].third})
    chances = np.zeros((len(HELD), 3))
    chances[:, [0, 2]] = on_two.fit(ends[["x"]], ends.third // 2).predict_proba(HELD[["x"]])
    assert utility == pytest.approx(-np.square(chances - np.eye(3)[HELD.third]).sum(1).mean())
    assert capfd.readouterr().out == ""


def test_xgboost_takes_any_labels():
    found = [value(XGBClassifier(**TREES), label=label).values for label in ("y", "stage")]
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize(
    "estimator", [PoissonRegressor(), LGBMRegressor(**LEAVES, objective="poisson")]
)
def test_one_row_or_only_zeros_are_answered_as_they_are(estimator):
    rows = ROWS.assign(site=np.where(ROWS.claims == 0, "zeros", "others"))
    rows.loc[rows.claims.idxmax(), "site"] = "one"
    result = value(estimator, label="claims", rows=rows)
    for some, utility in coalitions(result, rows):
        if some.claims.nunique() == 1:
            errors = np.square(HELD.claims - some.claims.mean()).mean()
            assert utility == pytest.approx(-errors / HELD.claims.var(ddof=0), rel=1e-3)


def test_a_deviance_that_a_rate_of_zero_leaves_undefined_names_a_remedy_that_works():
    rows = ROWS.assign(site=np.where(ROWS.claims == 0, "zeros", "others"))
    asked = {"label": "claims", "rows": rows, "metric": "neg_mean_poisson_deviance"}
    with pytest.raises(TrainingError, match="as the `base`"):
        value(PoissonRegressor(), **asked)
    assert np.isfinite(value(PoissonRegressor(), base=table(2, 8), **asked).values).all()


def test_a_coalition_may_lack_a_level_and_a_frozen_step_is_left_alone():
    rows = ROWS.assign(site=np.where(ROWS.colour == "green", "a", "b"))
    result = value(by_name(OneHotEncoder(), ["colour"]), ["colour"], rows=rows)
    lenient = by_name(OneHotEncoder(handle_unknown="ignore"), ["colour"])
    check_by_hand(result, lenient, ["colour"], "y", "neg_log_loss", rows=rows)
    encoder = OneHotEncoder().fit(ROWS[["colour"]])
    value(make_pipeline(FrozenEstimator(encoder), LogisticRegression()), ["colour"], rows=rows)
    assert encoder.handle_unknown == "error"


def test_any_other_refusal_comes_first_and_names_a_remedy_that_works():
    rows, seen = ROWS.assign(site=np.where(np.arange(80) < 3, "few", "many")), []
    estimator = QuadraticDiscriminantAnalysis()
    with pytest.raises(TrainingError, match=r'coalition of 3 rows.*"fallback": True'):
        value(estimator, rows=rows, on_progress=seen.append)
    assert seen[-1].trainings == 0
    with pytest.warns(UserWarning, match="constant answer"):
        result = value({"estimator": estimator, "fallback": True}, rows=rows)
    (_, utility), *_ = (each for each in coalitions(result, rows) if len(each[0]) == 3)
    assert utility == pytest.approx(-metrics.log_loss(HELD.y, np.full(len(HELD), 1 / 3)))
    assert any("constant answer" in warning for warning in result.warnings)


def of_some_rows(estimator, cells, labels):
    return (estimator.predict(cells) == labels)[(cells["count"] > 1).to_numpy()].mean()


THRESHOLD = FixedThresholdClassifier(SCALED, threshold=0.8)
F2 = metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="Yes")
PRECISE = metrics.average_precision_score


@pytest.mark.parametrize(
    ("estimator", "label", "metric", "scoring"),
    [
        (THRESHOLD, "y", "f1", "f1"),
        (THRESHOLD, "y", metrics.matthews_corrcoef, "matthews_corrcoef"),
        (THRESHOLD, "answer", metrics.log_loss, "neg_log_loss"),
        (SCALED, "answer", F2, F2),
        (SCALED, "third", "roc_auc_ovo", "roc_auc_ovo"),
        (SCALED, "stage", of_some_rows, of_some_rows),
        (make_pipeline(SVC()), "answer", metrics.roc_auc_score, "roc_auc"),
        (make_pipeline(KNeighborsClassifier(4)), "y", "accuracy", "accuracy"),
        (make_pipeline(KNeighborsClassifier(7)), "third", "roc_auc_ovr", "roc_auc_ovr"),
        (make_pipeline(SVC()), "third", "top_k_accuracy", "top_k_accuracy"),
        (make_pipeline(SVC()), "third", "accuracy", "accuracy"),
        (StackingClassifier([("scaled", SCALED)], cv=2), "y", "log_loss", "neg_log_loss"),
        (make_pipeline(LinearRegression()), "cost", metrics.max_error, "neg_max_error"),
    ],
)
def test_a_metric_of_the_users_own(estimator, label, metric, scoring):
    result = value(estimator, ["x", "count"], label, metric=metric)
    check_by_hand(result, estimator, ["x", "count"], label, scoring)


@pytest.mark.parametrize(
    ("label", "metric", "positive", "scoring"),
    [
        ("y", "precision", 0, (metrics.precision_score, "predict", 0)),
        ("answer", metrics.f1_score, "no", (metrics.f1_score, "predict", "no")),
        ("stage", PRECISE, None, (PRECISE, "predict_proba", 1)),
        ("stage", PRECISE, 2, (PRECISE, "predict_proba", 2)),
        ("answer", partial(PRECISE, pos_label="Yes"), None, (PRECISE, "predict_proba", "Yes")),
    ],
)
def test_a_metric_of_the_users_own_scores_the_positive_class(label, metric, positive, scoring):
    function, response, scored = scoring
    by_hand = metrics.make_scorer(function, response_method=response, pos_label=scored)
    result = value(SCALED, label=label, metric=metric, positive=positive)
    check_by_hand(result, SCALED, ["x"], label, by_hand)


def test_evidence_does_not_serve_a_metric_that_was_defined_anew(monkeypatch):
    def define(beta):
        # As a notebook's cell does, so that pickle knows both by one name.
        monkeypatch.setitem(globals(), "edited", None)
        exec(f"def edited(y, said): return metrics.fbeta_score(y, said, beta={beta})", globals())
        return globals()["edited"]

    saved = value("logistic", metric=define(2)).estimate.evidence
    assert value("logistic", metric=define(2), resume=saved).estimate.exact
    with pytest.raises(InputError, match="another game"):
        value("logistic", metric=define(0.5), resume=saved)


def test_shown_scores_follow_the_estimators_threshold_whatever_the_metric():
    base = table(2, 8)[["x", "y"]]
    result, cells = value(THRESHOLD, base=base), HELD[["x"]]
    baseline = clone(THRESHOLD).fit(base[["x"]], base.y)
    delivered = result.model.parameters["estimator"]
    for shown, fitted in ((result.scores.model, delivered), (result.scores.baseline, baseline)):
        likely = fitted.predict_proba(cells)
        assert shown["accuracy"] == pytest.approx(fitted.score(cells, HELD.y))
        assert shown["accuracy"] != pytest.approx((likely.argmax(1) == HELD.y).mean())
        assert shown["log_loss"] == pytest.approx(metrics.log_loss(HELD.y, likely))


def test_out_of_bag_accuracy_follows_the_estimators_threshold():
    always = FixedThresholdClassifier(SCALED, threshold=0)
    method = {"name": "oob", "score": "accuracy", "bags": 6}
    result = value(always, method=method, owner=None, held=None)
    assert result.values * len(ROWS) == pytest.approx(ROWS.y.to_numpy())


def test_a_scorer_serves_our_own_models_with_error_bars_and_scores():
    ours, theirs = (value("logistic", metric=each) for each in ("log_loss", "neg_log_loss"))
    assert theirs.values == pytest.approx(ours.values)
    assert theirs.validation_stderr == pytest.approx(ours.validation_stderr, rel=1e-2)
    assert theirs.scores.model["neg_log_loss"] == pytest.approx(-ours.scores.model["log_loss"])
    plain = value("logistic", metric=lambda y, guess: np.mean(y == guess))
    assert any("leave out the validation set" in warning for warning in plain.warnings)
    with pytest.raises(InputError, match="of another game"):
        value("logistic", metric=lambda y, guess: 0.5, resume=plain.estimate.evidence)


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (lambda y, guess: np.nan, "gave nan"),
        (lambda y, guess: y - guess, "failed"),
        (lambda model, cells, y: model.predict(cells[:5]).mean(), "X as it was given"),
        (lambda y: 1, "a metric's name, a scorer"),
        ("neg_nothing", "Unknown metric"),
    ],
)
def test_a_metric_that_does_not_work_is_refused_before_any_training(metric, cause):
    with pytest.raises(InputError, match=cause):
        value("logistic", metric=metric, on_plan=pytest.fail)


@pytest.mark.parametrize(
    ("metric", "scoring"),
    [("log_loss", "neg_log_loss"), ("auc", "roc_auc"), ("f1", "f1"), ("jaccard", "jaccard")],
)
def test_sample_weights_count_in_fits_and_in_scores(metric, scoring):
    result = value(SCALED, ["x", "count"], sample_weight="w", metric=metric)
    for some, utility in coalitions(result):
        weights = {"logisticregression__sample_weight": some.w}
        fitted = clone(SCALED).fit(some[["x", "count"]], some.y, **weights)
        score = metrics.get_scorer(scoring)
        assert utility == pytest.approx(
            score(fitted, HELD[["x", "count"]], HELD.y, sample_weight=HELD.w)
        )


def test_sample_weights_that_cannot_be_used_are_refused():
    for model, rows, error, cause in (
        ("logistic", ROWS, InputError, "`logistic` counts all rows alike"),
        (SCALED, ROWS.assign(w=ROWS.x), InputError, "row 2, column 'w': a sample weight"),
        (KNeighborsClassifier(), ROWS, TrainingError, "all 80 rows.*sample_weight"),
    ):
        with pytest.raises(error, match=cause):
            value(model, rows=rows, sample_weight="w")
    idle = value(SCALED, rows=ROWS.assign(w=ROWS.site == "a").astype({"w": int}), sample_weight="w")
    assert idle.values[1] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("model", ["logistic", SCALED])
def test_validation_rows_of_one_class_are_named_as_the_cause(model):
    rows = ROWS.assign(y=(np.arange(80) < 2).astype(int))
    with pytest.raises(InputError, match="The validation rows have one class"):
        value(model, rows=rows, held=None, metric="auc")
    asked = {"label": "y", "model": model, "metric": "auc", "methods": "loo", "transfer": None}
    held = HELD[["x"]].assign(y=(np.arange(60) < 1).astype(int))
    with pytest.raises(InputError, match="rows of a run have one class"):
        fedworth.evaluate(ROWS[["x", "y"]], validation=held, **asked)
