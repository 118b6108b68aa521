"""A user's own scikit-learn estimator, on local data. It is code, so it never reaches a node."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import joblib
import narwhals.stable.v2 as nw
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.model import CLASS_METRICS, LABEL_METRICS, Model, Parameters, Score
from fedworth.learning.own.fitting import FitError, Pool
from fedworth.learning.own.originals import Originals
from fedworth.learning.own.small import library_of, parts
from fedworth.learning.sites import Arrays, Cohort, Data
from fedworth.parameters import choice, flag, whole
from fedworth.tables.sparse import side_by_side

INPUTS = ("auto", "frame", "column", "numbers", "encoded")


@dataclass(frozen=True)
class UserEstimator(Model):
    """Each coalition fits a clone on its members' pooled rows."""

    name: ClassVar[str] = "estimator"
    weighs_rows: ClassVar[bool] = True
    sparse: ClassVar[bool] = True

    estimator: Any
    n_jobs: int | None = None
    """joblib's: -1 is every core, and None is one unless `joblib.parallel_config` says more."""
    standardise: bool = True
    """Of the inputs `numbers` and `encoded`."""
    inputs: str = "auto"
    """The user's `frame`, its only `column`, or our encoded `numbers`, all with the user's labels.
    `encoded` also has our labels. `auto` is the first of `variants` that works on all the rows."""
    fallback: bool = False
    """Whether a coalition on which it fails answers with its class shares or its mean label."""

    def __post_init__(self) -> None:
        flag("standardise", self.standardise)
        flag("fallback", self.fallback)
        choice("inputs", self.inputs, INPUTS)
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
        if hasattr(self.estimator, "predict_proba"):
            return CLASS_METRICS
        # Accuracy stays the default, as in the first release.
        return (*LABEL_METRICS, "log_loss", "brier") if self._fits_probabilities else LABEL_METRICS

    @cached_property
    def _fits_probabilities(self) -> bool:
        """A stack has `predict_proba` only once a fit has made its default final estimator."""
        probe = clone(self.estimator)
        shared = set(map(id, parts(self.estimator)))
        for part in list(parts(probe)):
            if id(part) not in shared and getattr(part, "final_estimator", False) is None:
                part.set_params(final_estimator=DummyClassifier())
        return hasattr(probe, "predict_proba")

    @property
    def takes_frame(self) -> bool:
        return self.inputs in ("frame", "column")

    @property
    def prepares(self) -> bool:
        """Whether it has steps of its own before the model."""
        return any(hasattr(part, "steps") for part in parts(self.estimator))

    @property
    def variants(self) -> tuple["UserEstimator", ...]:
        """A pipeline, or a model that takes missing cells, is first given the frame."""
        if self.inputs != "auto":
            return (self,)
        takes_gaps = self.prepares or get_tags(self.estimator).input_tags.allow_nan
        own_first = takes_gaps or not self.standardise
        order = ("frame", "column", "numbers") if own_first else ("numbers", "frame", "column")
        return tuple(replace(self, inputs=inputs) for inputs in (*order, "encoded"))

    @property
    def caveats(self) -> tuple[str, ...]:
        told = (
            f"Wherever {self._title} failed on a coalition, the utility is that of a constant "
            "answer."
        )
        return (told,) if self.fallback else ()

    def reads(self, rows: Originals) -> bool:
        """Whether these rows can be given as its `inputs`."""
        if rows.columns is None:
            return not self.takes_frame
        return self.inputs != "column" or len(rows.columns.names) == 1

    def to_json(self) -> dict[str, Any]:
        try:
            digest = joblib.hash(self.estimator)
        except Exception:
            # It holds a lambda or the like, and so can be told from others only in this process.
            digest = f"at {id(self.estimator)} with {self.estimator.get_params()}"
        described = {"name": self.name, "estimator": f"{self._title} {digest}"}
        # As the first release wrote it for `encoded`, so that its evidence resumes.
        later = {} if self.inputs == "encoded" else {"inputs": self.inputs}
        scaled = {} if self.takes_frame else {"standardise": self.standardise}
        return described | scaled | later | ({"fallback": True} if self.fallback else {})

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        if is_classifier(self.estimator) != bool(classes):
            has, needs = ("classes", "classifier") if classes else ("numbers", "regressor")
            raise InputError(
                f"The label holds {has}, and {self._title} is not a {needs}. "
                "`regression` says which it holds."
            )

    def site(self, data: Data, players: Tensor) -> "OpenSite":
        return OpenSite(data, players)

    def trainer(self, cohort: Cohort, validation: Data, seed: int) -> "EstimatorTrainer":
        return EstimatorTrainer(self, cohort, validation, seed)

    def predict(self, parameters: Parameters, features: Tensor) -> Tensor:
        return torch.from_numpy(parameters["fitted"].outputs(_flat(features)))

    def outputs(self, parameters: Parameters, data: Data) -> Tensor:
        outputs = parameters["fitted"].outputs(self.cells(data), self.by_choice(data))
        return torch.from_numpy(outputs).to(data.targets.device)

    def cells(self, data: Data) -> Any:
        """What the estimator is given of these rows."""
        if not self.takes_frame:
            dense = _flat(data.features)
            return dense if data.sparse is None else side_by_side(dense, data.sparse)
        assert data.originals is not None
        return self.given(data.originals.cells())

    def given(self, frame: Any) -> Any:
        if self.inputs != "column":
            return frame
        if isinstance(frame, np.ndarray):
            return frame[:, 0]
        return nw.from_native(frame, eager_only=True)[:, 0].to_native()

    def by_choice(self, data: Data) -> bool:
        return data.by_choice and self.inputs != "encoded"

    @property
    def _title(self) -> str:
        return type(self.estimator).__name__


@dataclass(frozen=True)
class OpenSite:
    """It hands over its rows, which only a site in the same process may do."""

    data: Data
    players: Tensor

    def answer(self, task: str, request: Arrays) -> Arrays:
        data, own = self.data, self.data.originals
        places = torch.from_numpy(own.places) if own else torch.zeros_like(self.players)
        rows = {"features": data.features.flatten(1), "targets": data.targets, "places": places}
        if data.sparse is not None:
            entries = data.sparse.tocoo()
            places = torch.from_numpy(np.stack(entries.coords))
            rows["sparse"] = torch.sparse_coo_tensor(
                places, torch.from_numpy(entries.data), entries.shape, check_invariants=True
            )
        return rows | {"players": self.players}


class EstimatorTrainer:
    def __init__(self, model: UserEstimator, cohort: Cohort, validation: Data, seed: int) -> None:
        self.model, self.cohort, self.validation, self.seed = model, cohort, validation, seed
        self.workers = joblib.effective_n_jobs(model.n_jobs)
        output_bytes = 8 * len(validation.targets) * max(validation.classes, 1)
        most = min(64, working_bytes(cohort.device) * 8 // output_bytes)
        self.batch_size = self.workers * max(most, 1)
        self._originals = cohort.local[0].originals if cohort.local else None

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        coalitions, pool = members.cpu().numpy(), self._pool
        # The smallest first, since those are the ones that an estimator refuses.
        order = np.argsort(coalitions @ np.bincount(pool.players, minlength=members.shape[1]))
        batches = chunks(len(coalitions), -(-len(coalitions) // (4 * self.workers)))
        # scikit-learn's own `delayed` takes the user's `set_config` to the workers.
        tasks = (delayed(pool.outputs)(coalitions[order[part]]) for part in batches)
        try:
            outputs, *counts = zip(*Parallel(self.model.n_jobs)(tasks), strict=True)
        except FitError as error:
            raise self._failure(*error.args) from error
        unconverged, fallen_back = map(any, counts)
        if unconverged:
            message = "Some coalitions' estimators did not converge, and are scored as they are."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        if fallen_back:
            message = "The estimator failed on some coalitions, which give a constant answer."
            warnings.warn(message, stacklevel=1)
        return score(torch.from_numpy(np.concatenate(outputs)[order.argsort()]).to(members.device))

    def parameters(self, members: Tensor) -> Parameters:
        rows = self._pool.rows(members.cpu().numpy())
        try:
            fitted, *_ = self._pool.model(rows)
        except Exception as error:
            raise self._failure(len(rows), f"{type(error).__name__}: {error}") from error
        own = self._originals if self.model.takes_frame else None
        return {"estimator": fitted.estimator, "fitted": fitted, "columns": own and own.columns}

    def _failure(self, rows: int, cause: str) -> TrainingError:
        title, cause = type(self.model.estimator).__name__, cause.strip().rstrip(".")
        if rows == len(self._pool.targets):
            return TrainingError(f"{title} failed on all {rows:,} rows. {cause}.")
        return TrainingError(
            f"{title} failed on a coalition of {rows:,} rows. {cause}. To let such coalitions give "
            'a constant answer, pass model={"estimator": …, "fallback": True}. Or put small owners '
            "together, or give rows of your own as the `base` of every coalition."
        )

    @cached_property
    def _pool(self) -> Pool:
        model, classes, own = self.model, self.validation.classes, self._originals
        rows, players = self._rows()
        own_labels = own is not None and model.inputs != "encoded"
        if own and own_labels:
            # The order of the user's rows, on which a forest's bootstrap depends.
            order = rows["places"].argsort(stable=True)
            rows, players = _taken(rows, order), players[order]
        own = own and replace(own, places=rows["places"].cpu().numpy())
        targets, labels, unit = rows["targets"].cpu().numpy(), np.arange(classes), (0.0, 1.0)
        if own and own_labels:
            targets = targets if classes else own.labels(targets)
            labels, unit = own.classes, own.unit
        sparse = _as_scipy(rows["sparse"]) if "sparse" in rows else None
        data = Data(rows["features"], rows["targets"], classes, sparse=sparse, originals=own)
        return Pool(
            self._seeded(),
            model.cells(data),
            targets,
            own.row_weights() if own else None,
            players.cpu().numpy(),
            model.cells(self.validation),
            labels,
            unit,
            model.by_choice(self.validation),
            model.fallback,
            margins=model.inputs != "encoded",
        )

    def _rows(self) -> tuple[Arrays, Tensor]:
        """Of all sites, with each row's player."""
        width = self.validation.features[0].numel()
        rows = {site: sum(holding.rows) for site, holding in enumerate(self.cohort.holdings)}
        shapes = {
            site: {"features": (n, width), "targets": (n,), "places": (n,), "players": (n,)}
            for site, n in rows.items()
        }
        if (sparse := self.validation.sparse) is not None:
            for site, n in rows.items():
                shapes[site]["sparse"] = n, sparse.shape[1]
        replies = self.cohort.ask("rows", {site: {} for site in rows}, shapes)
        for site, holding in enumerate(self.cohort.holdings):
            if holding.weight < 1:
                # Not every estimator takes weights, so a capped owner gives a sample of its rows.
                order = np.random.default_rng([self.seed, site]).permutation(rows[site])
                sample = np.sort(order[: round(holding.weight * rows[site])])
                index = torch.from_numpy(sample).to(self.cohort.device)
                replies[site] = _taken(replies[site], index)
        joined = {
            name: torch.cat([reply[name] for reply in replies.values()])
            for name in shapes[0].keys() - {"players"}
        }
        return joined, torch.cat([self.cohort.players[s][r["players"]] for s, r in replies.items()])

    def _seeded(self) -> Any:
        estimator = clone(self.model.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**32))
        for part in parts(estimator):
            if "lightgbm" in library_of(part) and not {"verbose", "verbosity"} & {
                *part.get_params()
            }:
                # By default it prints a line for each tree that a small coalition cannot grow.
                part.set_params(verbose=-1)
        return estimator


def _taken(rows: Arrays, index: Tensor) -> Arrays:
    return {name: each.index_select(0, index) for name, each in rows.items()}


def _as_scipy(rows: Tensor) -> csr_array:
    rows = rows.coalesce().cpu()
    # Several estimators take no longer indices.
    down, across = rows.indices().int().numpy()
    return csr_array((rows.values().numpy(), (down, across)), (len(rows), rows.shape[1]))


def _flat(features: Tensor) -> NDArray[np.float64]:
    return features.flatten(1).cpu().numpy()
