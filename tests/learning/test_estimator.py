import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, SVR

from fedworth import InputError, TrainingError
from fedworth.learning import METRICS, model_from_json
from tests.support.games import every_coalition
from tests.support.learning import LAYOUTS, outputs_of, owners_of, trainer_for

SCORERS = {
    "log_loss": "neg_log_loss",
    "accuracy": "accuracy",
    "auc": "roc_auc",
    "squared_error": "neg_mean_squared_error",
}


@pytest.mark.parametrize(
    ("estimator", "name", "metric", "n_jobs"),
    [
        (GaussianNB(), "wine", "log_loss", None),
        (GaussianNB(), "wine", "accuracy", 2),
        (SVC(), "wine", "accuracy", None),
        (SVC(), "cancer", "auc", None),
        (make_pipeline(FunctionTransformer(lambda x: x**3), SVR()), "diabetes", "squared_error", 2),
    ],
)
def test_utilities_are_those_of_a_plain_loop(estimator, name, metric, n_jobs):
    spec = {"estimator": estimator, "n_jobs": n_jobs}
    trainer, data, validation = trainer_for(spec, name, LAYOUTS[0])
    coalitions = every_coalition(4)[4:]
    found = METRICS[metric](outputs_of(trainer, coalitions), validation)
    for coalition, utility in zip(coalitions, found, strict=True):
        rows = coalition[owners_of(data)]
        fitted = clone(estimator).fit(data.features.numpy()[rows], data.targets.numpy()[rows])
        scorer = metrics.get_scorer(SCORERS[metric])
        expected = scorer(fitted, validation.features.numpy(), validation.targets.numpy())
        assert utility == pytest.approx(expected, abs=1e-9)
    assert model_from_json(spec).to_json()["name"] == "estimator"


def test_nobody_guesses_and_a_single_class_is_always_predicted():
    trainer, _, validation = trainer_for(SVC(), "wine")
    nobody, _, one_class = METRICS["accuracy"](outputs_of(trainer), validation)[:3]
    assert nobody == pytest.approx(1 / 3)
    assert one_class == pytest.approx((validation.targets == 1).double().mean())


def test_an_unseeded_estimator_follows_the_valuations_seed():
    forest = make_pipeline(RandomForestClassifier(3))
    first, again, other = (outputs_of(trainer_for(forest, "wine", seed=s)[0]) for s in (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)
    assert forest[0].random_state is None


def test_the_delivered_estimator_predicts_its_own_classes():
    trainer, _, validation = trainer_for(SVC(), "wine")
    parameters = trainer.parameters(torch.ones(4, dtype=torch.bool))
    outputs = model_from_json(SVC()).predict(parameters, validation.features)
    expected = parameters["estimator"].predict(validation.features.numpy())
    np.testing.assert_array_equal(outputs.argmax(0), expected)


def test_a_failed_fit_is_an_error_and_an_unfinished_one_a_warning():
    with pytest.raises(TrainingError, match=r"LogisticRegressionCV failed on .* 7 rows.*fallback"):
        outputs_of(trainer_for(LogisticRegressionCV(cv=10), "wine")[0])
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        outputs_of(trainer_for(LogisticRegression(max_iter=1), "wine")[0])


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (SVC, "must be an instance"),
        (KMeans(), "classifier or regressor"),
        (SVR(), "SVR is not a classifier"),
        ({"estimator": SVC(), "n_jobs": 0}, "cannot be 0"),
    ],
)
def test_an_estimator_that_does_not_suit_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        model_from_json(spec).check((4,), 2)
