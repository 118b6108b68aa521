"""pyDVL's side of `benchmarks.pydvl`: a script for the interpreter of pyDVL's own environment.

It reads one JSON request from standard input and prints one JSON answer. Clocks run in here, so
neither start-up nor imports are counted.
"""

import json
import sys
import time
from typing import Any, Self

import numpy as np
from pydvl.valuation import (
    ConstantSampleSize,
    Dataset,
    DeltaShapleyValuation,
    KNNShapleyValuation,
    MaxSamples,
    ModelUtility,
    NoStopping,
    StratifiedPermutationSampler,
    StratifiedSampler,
    SupervisedScorer,
)
from pydvl.valuation.types import Sample
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier


class SameModel:
    """fedworth's `logistic`, fitted by scikit-learn. The features hold the constant column."""

    def __init__(self, rows: int, classes: int, l2: float, tolerance: float) -> None:
        self.rows, self.classes, self.tolerance = rows, classes, tolerance
        self.solver = LogisticRegression(C=1 / (l2 * rows), fit_intercept=False)

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        # scikit-learn would drop a class that the coalition lacks. A row of zeros keeps the class,
        # and adds only a constant to the loss.
        absent = np.flatnonzero(np.bincount(y, minlength=self.classes) == 0)
        if len(absent):
            x, y = np.vstack([x, np.zeros((len(absent), x.shape[1]))]), np.append(y, absent)
        # Its gradient is a mean over the coalition's rows, and ours over all rows.
        self.solver.tol = self.tolerance * self.rows / len(y)
        self.solver.fit(x, y)
        return self


def minus_log_loss(model: SameModel, x: np.ndarray, y: np.ndarray) -> float:
    """In bare NumPy, which spares pyDVL the input checks of scikit-learn's scorer."""
    logits = x @ model.solver.coef_.T
    logs = log_softmax(np.hstack([0 * logits, logits]) if model.classes == 2 else logits, axis=1)
    return float(logs[np.arange(len(y)), y].mean())


def time_trainings(utility: ModelUtility, coalitions: list[list[int]]) -> dict[str, Any]:
    """The fastest of three runs, as on our side."""
    samples, seconds = [Sample(None, np.array(members)) for members in coalitions], []
    for _ in range(3):
        started = time.perf_counter()
        utilities = [utility(sample) for sample in samples]
        seconds.append(time.perf_counter() - started)
    return {"utilities": utilities, "seconds": min(seconds)}


def time_delta_shapley(
    utility: ModelUtility, sampler: str, band: list[int], draws: int
) -> dict[str, Any]:
    """Each player gets `draws` marginals in each layer; by permutations, on average."""
    data = utility.training_data
    # pyDVL numbers a layer by the coalition's size before the player joins.
    lower, upper = band[0] - 1, band[1] - 1
    layers = upper - lower + 1
    if sampler == "pairs":
        sizes = ConstantSampleSize(draws * layers, lower, upper)
        # Batches spare it a trip through joblib and the stopping rule for each marginal.
        chosen = StratifiedSampler(sizes, batch_size=layers, seed=0)
        is_done = NoStopping(chosen)
    else:
        chosen = StratifiedPermutationSampler(ConstantSampleSize(None, lower, upper), seed=0)
        is_done = MaxSamples(chosen, draws * len(data))
    valuation = DeltaShapleyValuation(utility, chosen, is_done)
    started = time.perf_counter()
    result = valuation.fit(data).result
    seconds = time.perf_counter() - started
    order = np.argsort(result.indices)
    values, stderr = result.values[order].tolist(), result.stderr[order].tolist()
    return {"values": values, "stderr": stderr, "seconds": seconds}


def time_knn_shapley(utility: ModelUtility, k: int) -> dict[str, Any]:
    valuation = KNNShapleyValuation(KNeighborsClassifier(k), utility.scorer.test_data, False)
    started = time.perf_counter()
    result = valuation.fit(utility.training_data).result
    seconds = time.perf_counter() - started
    return {"values": result.values[np.argsort(result.indices)].tolist(), "seconds": seconds}


def main() -> None:
    request = json.load(sys.stdin)
    train, validation = (Dataset(*map(np.array, request[key])) for key in ("train", "validation"))
    utility = ModelUtility(
        SameModel(len(train), **request["model"]),
        SupervisedScorer(minus_log_loss, validation, default=np.nan),
        catch_errors=False,
        # Every fit starts from zero anyway, so a copy would only cost time.
        clone_before_fit=False,
    ).with_dataset(train)
    tasks = {"trainings": time_trainings, "delta": time_delta_shapley, "knn": time_knn_shapley}
    json.dump(tasks[request["task"]](utility, **request["arguments"]), sys.stdout)


if __name__ == "__main__":
    main()
