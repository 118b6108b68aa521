"""A user's own scikit-learn estimator, on local data. It is code, so it never reaches a node."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.model import CLASS_METRICS, LABEL_METRICS, Model, Parameters, Score
from fedworth.learning.sites import Arrays, Cohort, Data
from fedworth.parameters import flag, whole

Floats = NDArray[np.float64]

MIN_PROBABILITY = float(np.finfo(np.float64).eps)
"""scikit-learn's `log_loss` clips here too."""


@dataclass(frozen=True)
class UserEstimator(Model):
    """Each coalition fits a clone on its members' pooled rows."""

    name: ClassVar[str] = "estimator"

    estimator: Any
    n_jobs: int | None = None
    """joblib's: -1 is every core, and None is one unless `joblib.parallel_config` says more."""
    standardise: bool = True

    def __post_init__(self) -> None:
        flag("standardise", self.standardise)
        if self.n_jobs is not None and whole("n_jobs", self.n_jobs, least=-1024, most=1024) == 0:
            raise InputError("`n_jobs` cannot be 0. Give 1 or more, or -1 for every core.")
        usable = hasattr(self.estimator, "__sklearn_tags__") and not isinstance(
            self.estimator, type
        )
        if not usable or not (is_classifier(self.estimator) or is_regressor(self.estimator)):
            raise InputError(
                "`estimator` must be an instance of a scikit-learn classifier or regressor, "
                "given in Python on local data."
            )
        object.__setattr__(self, "estimator", clone(self.estimator))

    @property
    def metrics(self) -> tuple[str, ...]:
        return CLASS_METRICS if hasattr(self.estimator, "predict_proba") else LABEL_METRICS

    def to_json(self) -> dict[str, Any]:
        try:
            digest = joblib.hash(self.estimator)
        except Exception:
            # It holds a lambda or the like, and so can be told from others only in this process.
            digest = f"at {id(self.estimator)} with {self.estimator.get_params()}"
        described = f"{type(self.estimator).__name__} {digest}"
        return {"name": self.name, "estimator": described, "standardise": self.standardise}

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if is_classifier(self.estimator) != bool(classes):
            has, needs = ("classes", "classifier") if classes else ("numbers", "regressor")
            raise InputError(
                f"The label holds {has}, and {type(self.estimator).__name__} is not a {needs}. "
                "`regression` says which it holds."
            )

    def site(self, data: Data, players: Tensor) -> "OpenSite":
        return OpenSite(data, players)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> "EstimatorTrainer":
        return EstimatorTrainer(self, cohort, validation, seed)

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        return torch.from_numpy(
            _outputs(parameters["estimator"], _flat(features), parameters["classes"])
        )


@dataclass(frozen=True)
class OpenSite:
    """It hands over its rows, which only a site in the same process may do."""

    data: Data
    players: Tensor

    def answer(self, task: str, request: Arrays) -> Arrays:
        features = self.data.features.flatten(1)
        return {"features": features, "targets": self.data.targets, "players": self.players}


@dataclass(frozen=True)
class _Pool:
    """What a worker needs to fit and apply any coalition's estimator."""

    estimator: Any
    features: Floats
    targets: NDArray[Any]
    players: NDArray[np.int64]
    validation: Floats
    classes: int

    def fit(self, members: NDArray[np.bool_]) -> Any:
        rows = members[self.players]
        targets = self.targets[rows]
        # Most classifiers refuse a single class, and there is only one thing to learn from it.
        single = self.classes and len(np.unique(targets)) == 1
        estimator = DummyClassifier() if single else clone(self.estimator)
        return estimator.fit(self.features[rows], targets)

    def outputs(self, coalitions: NDArray[np.bool_]) -> tuple[Floats, int]:
        """`[coalitions, outputs, rows]`, and how many fits did not converge."""
        outputs = np.zeros((len(coalitions), max(self.classes, 1), len(self.validation)))
        unconverged = 0
        for members, own in zip(coalitions, outputs, strict=True):
            if not members.any():
                continue
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                try:
                    own[:] = _outputs(self.fit(members), self.validation, self.classes)
                except Exception as error:
                    raise TrainingError(
                        f"{type(self.estimator).__name__} failed on a coalition of "
                        f"{members[self.players].sum()} rows: {error}"
                    ) from error
            unconverged += any(issubclass(w.category, ConvergenceWarning) for w in caught)
        return outputs, unconverged


def _outputs(fitted: Any, features: Floats, classes: int) -> Floats:
    outputs = np.zeros((max(classes, 1), len(features)))
    if not classes:
        outputs[0] = fitted.predict(features).ravel()
    elif hasattr(fitted, "predict_proba"):
        outputs[fitted.classes_] = fitted.predict_proba(features).T
        np.log(outputs.clip(min=MIN_PROBABILITY), out=outputs)
    elif classes == 2 and hasattr(fitted, "decision_function"):
        outputs[1] = fitted.decision_function(features)
    else:
        outputs[fitted.predict(features), np.arange(len(features))] = 1
    return outputs


class EstimatorTrainer:
    def __init__(self, model: UserEstimator, cohort: Cohort, validation: Data, seed: int) -> None:
        self.model, self.cohort, self.validation, self.seed = model, cohort, validation, seed
        self.workers = joblib.effective_n_jobs(model.n_jobs)
        output_bytes = 8 * len(validation.targets) * max(validation.classes, 1)
        most = min(64, working_bytes(cohort.device) * 8 // output_bytes)
        self.batch_size = self.workers * max(most, 1)

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        coalitions = members.cpu().numpy()
        parts = chunks(len(coalitions), -(-len(coalitions) // (4 * self.workers)))
        tasks = (joblib.delayed(self._pool.outputs)(coalitions[part]) for part in parts)
        outputs, unconverged = zip(*joblib.Parallel(self.model.n_jobs)(tasks), strict=True)
        if any(unconverged):
            message = "Some coalitions' estimators did not converge, and are scored as they are."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        return score(torch.from_numpy(np.concatenate(outputs)).to(members.device))

    def parameters(self, members: Tensor) -> Parameters:
        return {"estimator": self._pool.fit(members.cpu().numpy()), "classes": self._pool.classes}

    @cached_property
    def _pool(self) -> _Pool:
        validation = _flat(self.validation.features)
        rows = {site: sum(holding.rows) for site, holding in enumerate(self.cohort.holdings)}
        shapes = {
            site: {"features": (n, validation.shape[1]), "targets": (n,), "players": (n,)}
            for site, n in rows.items()
        }
        replies = self.cohort.ask("rows", {site: {} for site in rows}, shapes)
        for site, holding in enumerate(self.cohort.holdings):
            if holding.weight < 1:
                # Not every estimator takes weights, so a capped owner gives a sample of its rows.
                order = np.random.default_rng([self.seed, site]).permutation(rows[site])
                sample = np.sort(order[: round(holding.weight * rows[site])])
                index = torch.from_numpy(sample).to(self.cohort.device)
                replies[site] = {name: array[index] for name, array in replies[site].items()}
        features, targets = (
            torch.cat([reply[name] for reply in replies.values()])
            for name in ("features", "targets")
        )
        players = torch.cat([self.cohort.players[s][r["players"]] for s, r in replies.items()])

        estimator = clone(self.model.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**32))
        return _Pool(
            estimator,
            _flat(features),
            targets.cpu().numpy(),
            players.cpu().numpy(),
            validation,
            self.validation.classes,
        )


def _flat(features: Tensor) -> Floats:
    return features.flatten(1).cpu().numpy()
