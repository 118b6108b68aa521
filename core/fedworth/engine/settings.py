"""What a valuation is asked to do, apart from its data and its seed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedworth.engine.constants import with_constants, with_orders
from fedworth.engine.projection import projected
from fedworth.errors import InputError
from fedworth.learning import METRICS_BY_CLASS, Model, model_from_json
from fedworth.learning.networks.backbone import Backbone
from fedworth.parameters import choice, number, only, whole
from fedworth.tables import Encoding, Schema
from fedworth.tables.limits import MAX_WIDTH
from fedworth.valuation import DEFAULT_PRECISION, Method, Rule, method_from_json, parse_rule

_KEYS = ("method", "model", "backbone", "metric", "max_trainings", "precision", "stop", "players")
PLAYERS = ("owners", "rows")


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

    @classmethod
    def from_json(cls, document: object, *, regression: bool = False) -> "Settings":
        """Check what a user gave, and fill in the defaults. A null counts as not given.

        `regression` chooses the default model and metric.
        """
        if not isinstance(document, Mapping):
            raise InputError(f"Settings are an object with any of: {', '.join(_KEYS)}.")
        only("a valuation", document, _KEYS)
        given = {key: value for key, value in document.items() if value is not None}
        method = method_from_json(given.get("method", "delta"))
        model = _model(given.get("model", {}), default="ridge" if regression else "logistic")
        if model.private:
            _check_private(method, given)
        if method.by_class:
            whose, metrics = f"the method `{method.name}`", tuple(METRICS_BY_CLASS)
        else:
            whose, metrics = f"the model `{model.name}`", model.metrics
        default_metric = (
            "squared_error" if regression and "squared_error" in metrics else metrics[0]
        )
        has_own_end = "stop" in given or method.guarantee is not None
        precision = given.get("precision", 0 if has_own_end else DEFAULT_PRECISION)
        return cls(
            with_orders(method, model),
            model,
            choice(f"metric for {whose}:", given.get("metric", default_metric), metrics),
            whole("max_trainings", given["max_trainings"]) if "max_trainings" in given else None,
            number("precision", precision, zero=True),
            parse_rule(given["stop"]) if "stop" in given else None,
            Backbone.from_json(given["backbone"]) if "backbone" in given else None,
            choice("players", given.get("players", "owners"), PLAYERS),
        )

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
        }

    @property
    def by_class(self) -> bool:
        """Whether a player is an owner's rows of one class, and not all of them."""
        return self.method.by_class

    @property
    def by_row(self) -> bool:
        return self.players == "rows"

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
        self.model.check(schema.shape, len(schema.classes))
        if self.model.private:
            Encoding.from_bounds(schema)  # raises unless the schema has them all
        with_constants(self.method, self.model, self.metric, schema, rows=[1])
        if not schema.classes and self.metric != "squared_error":
            needs = f"method `{self.method.name}`" if self.by_class else f"metric `{self.metric}`"
            raise InputError(
                f"The {needs} needs classes, and the label `{schema.label}` is a number."
            )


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


def _model(spec: object, default: str) -> Model:
    """Parameters that come without a model are the default one's."""
    if isinstance(spec, Mapping) and not spec.keys() & {"name", "module", "estimator"}:
        spec = {"name": default, **spec}
    return model_from_json(spec)
