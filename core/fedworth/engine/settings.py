"""What a valuation is asked to do, apart from its data and its seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fedworth.engine.constants import with_constants, with_orders
from fedworth.engine.projection import projected
from fedworth.errors import InputError
from fedworth.learning import METRICS, METRICS_BY_CLASS, Metric, Model, model_from_json
from fedworth.learning.model import CHOICE_METRICS, NUMBER_METRICS
from fedworth.learning.networks.backbone import Backbone
from fedworth.parameters import choice, number, only, whole
from fedworth.tables import Encoding, Schema
from fedworth.tables.cells.spelling import fold, listed
from fedworth.tables.limits import MAX_WIDTH
from fedworth.valuation import DEFAULT_PRECISION, Method, Rule, method_from_json, parse_rule
from fedworth.valuation.methods.method import INFLUENCE

if TYPE_CHECKING:
    from fedworth.learning.own.scorer import Scorer

_KEYS = (
    *("method", "model", "backbone", "metric", "positive", "class_weight"),
    *("max_trainings", "precision", "stop", "players"),
)
PLAYERS = ("owners", "rows")
LINEAR_MODELS = ("logistic", "ridge")
_FIRST_METRICS = ("log_loss", "accuracy", "balanced_accuracy", "f1", "auc", "squared_error")


@dataclass(frozen=True)
class Settings:
    method: Method
    model: Model
    metric: str
    max_trainings: int | None
    precision: float
    stop: Rule | None
    backbone: Backbone | None = None
    players: str = "owners"
    """With `rows`, each row of a node is a player, and its owner's value is their sum."""
    positive: str | None = None
    """The class that metrics such as F1 score."""
    any_estimator: bool = field(default=False, compare=False)
    """None was named, so a run may choose one that suits its players."""
    scorer: "Scorer | None" = None
    """The user's own metric, of which `metric` is then the name."""
    any_effort: bool = field(default=False, compare=False)
    """No precision, budget or stopping rule was given, so a run may weigh precision by its cost."""

    @classmethod
    def from_json(
        cls,
        document: object,
        *,
        regression: bool = False,
        default_model: str | None = None,
        local: bool = False,
    ) -> "Settings":
        """Check what a user gave, and fill in the defaults. A null counts as not given.

        `regression` chooses the default metric. Without a `default_model` it also chooses between
        `logistic` and `ridge`, the first release's defaults. `local` allows the methods that need
        all rows in this process.
        """
        if not isinstance(document, Mapping):
            raise InputError(f"Settings are an object with any of: {', '.join(_KEYS)}.")
        only("a valuation", document, _KEYS)
        given = {key: value for key, value in document.items() if value is not None}
        method = method_from_json(spec := given.get("method", "delta"))
        if method.estimator == INFLUENCE and not local:
            raise InputError(
                "The estimator `influence` reads single rows, which never leave a node. It is "
                "for local files (`fedworth value`). Choose another estimator."
            )
        if method.local_only and not local:
            raise InputError(
                f"The method `{method.name}` reads single rows, which never leave a node. It is "
                "for local files (`fedworth value`). Choose another method."
            )
        players = choice("players", given.get("players", "owners"), PLAYERS)
        linear = "ridge" if regression else "logistic"
        model = _model(given, method, default_model or linear, linear)
        if players == "rows" or "backbone" in given:
            model = model.among(LINEAR_MODELS)
        if model.private:
            _check_private(method, given)
        if method.by_class:
            whose, fitting = f"the method `{method.name}`", tuple(METRICS_BY_CLASS)
        else:
            whose, fitting = f"the model `{model.name}`", _metrics(model, regression)
        # One for the other kind of label is refused by `check`, which can name the label.
        metric = given.get("metric", fitting[0])
        if scorer := _scorer(metric) if local and not method.by_class else None:
            metric = scorer.name
        elif method.by_class or str(metric) not in (*model.metrics, *NUMBER_METRICS):
            choice(f"metric for {whose}:", metric, fitting)
        has_own_end = "stop" in given or method.guarantee is not None
        precision = given.get("precision", 0 if has_own_end else DEFAULT_PRECISION)
        return cls(
            with_orders(method, model),
            model,
            metric,
            whole("max_trainings", given["max_trainings"]) if "max_trainings" in given else None,
            number("precision", precision, zero=True),
            parse_rule(given["stop"]) if "stop" in given else None,
            Backbone.from_json(given["backbone"]) if "backbone" in given else None,
            players,
            _class_name(given["positive"]) if "positive" in given else None,
            any_estimator=isinstance(spec, str) or "estimator" not in spec,
            scorer=scorer,
            any_effort=given.keys().isdisjoint(("precision", "max_trainings", "stop")),
        )

    def for_terms(self, schema: Schema) -> tuple[dict[str, Any], dict[str, Any]]:
        """What every release's nodes read, and what replaces parts of it for later ones.

        A node of the first release knows neither `auto` nor the later metrics. It needs neither, to
        answer for the linear model that `auto` would try.
        """
        wanted, inputs = self.to_json(), self.inputs(schema)
        known = {key: value for key, value in wanted.items() if key != "positive"}
        family = self.model.families(inputs.shape, len(inputs.classes))[0]
        if family is not self.model:
            kept = {"name", "l2", "class_weight"}
            known["model"] = {key: v for key, v in family.to_json().items() if key in kept}
        if self.metric not in _FIRST_METRICS:
            known["metric"] = _metrics(self.model, not inputs.classes)[0]
        return known, {key: value for key, value in wanted.items() if value != known.get(key)}

    def to_json(self) -> dict[str, Any]:
        return {
            "method": self.method.to_json(),
            "model": self.model.to_json(),
            "backbone": self.backbone and self.backbone.to_json(),
            "metric": self.metric,
            "max_trainings": self.max_trainings,
            "precision": self.precision,
            "stop": self.stop and str(self.stop),
            "players": self.players,
        } | ({} if self.positive is None else {"positive": self.positive})

    @property
    def by_class(self) -> bool:
        """Whether a player is an owner's rows of one class, and not all of them."""
        return self.method.by_class

    @property
    def measure(self) -> Metric:
        return self.scorer or (METRICS_BY_CLASS if self.by_class else METRICS)[self.metric]

    @property
    def by_choice(self) -> bool:
        """Whether the metric reads which class a model chooses."""
        return self.scorer.by_choice if self.scorer else self.metric in CHOICE_METRICS

    @property
    def by_row(self) -> bool:
        return self.players == "rows"

    def free_text(self, named: object) -> Sequence[str] | None:
        """Local data's columns of sentences. None has them found, if the model can use them."""
        if named is None:
            # A user's estimator has its own way with text, or none.
            return None if self.model.sparse and not self.model.variants else ()
        names = [named] if isinstance(named, str) else named
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise InputError(f"`free_text` is a list of columns' names, not {named!r}.")
        return names

    def inputs(self, schema: Schema) -> Schema:
        """What the model sees of data of this schema."""
        return projected(schema, self.backbone) if self.backbone else schema

    def check(self, schema: Schema) -> None:
        """Raise `InputError` unless these settings suit data of this schema."""
        schema = self.inputs(schema)
        if schema.image and schema.width > MAX_WIDTH:
            raise InputError(
                f"An image has {schema.width:,} numbers, and a model takes up to {MAX_WIDTH:,}. "
                "Use smaller images (--image-size), or a backbone (--backbone resnet18)."
            )
        # Trees pass over sparse columns, since `auto` may choose them for the others.
        if schema.sparse and not (self.model.sparse or (self.model.bins and schema.dense_width)):
            raise InputError(
                f"The model `{self.model.name}` cannot train on {schema.sparse_named}. Choose "
                "`auto`, `logistic` or `ridge`, or do without that column."
            )
        self.model.check(schema.shape, len(schema.classes))
        if self.model.private:
            Encoding.from_bounds(schema)  # raises unless the schema has them all
        with_constants(self.method, self.model, self.metric, schema, rows=[1])
        fitting, label = _metrics(self.model, not schema.classes), f"the label `{schema.label}`"
        if self.metric not in fitting and not self.scorer:
            needs = f"method `{self.method.name}`" if self.by_class else f"metric `{self.metric}`"
            lack = (
                f"a number, and {label} has classes"
                if schema.classes
                else f"classes, and {label} is a number"
            )
            remedy = "" if self.by_class else f" Choose one of: {', '.join(fitting)}."
            if schema.classes and not self.by_class:
                remedy += " Or, if the label is a number, ask for regression."
            if schema.classes and self.metric == "squared_error":
                # Other models take it for classes too.
                lack = f"a number under the model `{self.model.name}`, and {label} has classes"
                remedy += " `brier` is the squared error of probabilities." * ("brier" in fitting)
            raise InputError(f"The {needs} needs {lack}.{remedy}")
        if not schema.classes and (self.positive is not None or self.model.class_weight):
            given = "class_weight" if self.positive is None else "positive"
            raise InputError(f"`{given}` needs classes, and {label} is a number.")
        self.positive_in(schema)

    def positive_in(self, schema: Schema) -> int | None:
        """The positive class's place among the schema's, if one was named."""
        if self.positive is None:
            return None
        if self.positive in schema.classes:
            return schema.classes.index(self.positive)
        folded = [fold(name) for name in schema.classes]
        if folded.count(fold(self.positive)) != 1:
            raise InputError(
                f"The positive class {self.positive!r} is none of {listed(schema.classes)}."
            )
        return folded.index(fold(self.positive))


def _check_private(method: Method, given: Mapping[str, object]) -> None:
    """A node reads the terms through here too, so it refuses these whatever a coordinator does."""
    if method.by_class:
        raise InputError(
            f"`private_ridge` does not go with the method `{method.name}`, for which a node "
            "tells exactly how many rows of each class it holds. Choose another method."
        )
    if given.get("players") == "rows":
        raise InputError(
            "`private_ridge` does not go with rows as players, since a node makes one release "
            "for all its rows. Leave `players` out, or choose another model."
        )
    if "backbone" in given:
        raise InputError(
            "`private_ridge` does not go with a backbone, whose features depend on the validation "
            "set and have no bounds. Leave the backbone out, or choose another model."
        )


def _model(given: Mapping[str, Any], method: Method, default: str, linear: str) -> Model:
    """Parameters that come without a model are the `linear` one's, as in the first release."""
    spec = given.get("model", {})
    spec = {"name": spec} if isinstance(spec, str) else spec
    if "class_weight" in given:
        if not isinstance(spec, Mapping):
            raise InputError("`class_weight` is for the models `auto`, `trees` and `logistic`.")
        spec = {**spec, "class_weight": given["class_weight"]}
    if isinstance(spec, Mapping):
        if not spec.keys() & {"name", "module", "estimator"}:
            spec = {"name": linear if spec.keys() - {"class_weight"} else default, **spec}
        # A theorem holds for a model that is fixed before any data is seen.
        if method.guarantee and spec.get("name") == "auto":
            spec = {**spec, "name": linear}
    model = model_from_json(spec)
    if model.class_weight is not None:
        choice("class_weight", model.class_weight, ["balanced"])
    return model


def _scorer(metric: object) -> "Scorer | None":
    if isinstance(metric, str) and metric in METRICS:
        return None
    # scikit-learn takes a second to import, and our own metrics do not need it.
    from fedworth.learning.own.scorer import Scorer

    return Scorer.of(metric)


def _metrics(model: Model, regression: bool) -> tuple[str, ...]:
    return NUMBER_METRICS if regression else model.metrics


def _class_name(given: object) -> str:
    if not isinstance(given, str | Real | np.bool_):
        raise InputError(f"`positive` is the name of a class, not {given!r}.")
    return str(given)
