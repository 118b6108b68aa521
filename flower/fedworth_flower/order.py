"""A run's config, checked before any node is asked."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedworth.engine import Preparation, Settings
from fedworth.errors import InputError
from fedworth.files import FileOptions
from fedworth.learning import pick_device
from fedworth.parameters import choice, number, whole
from fedworth.tables import Rows, Schema, conform, read_schema, read_table
from fedworth.tables.schema import schema_is_given
from fedworth.valuation import PAYOUT_RULES
from fedworth.valuation.payouts.rule import PayoutRule

_SETTINGS = ("method", "model", "metric", "positive", "class-weight", "max-trainings", "precision")


@dataclass(frozen=True)
class Order:
    prepared: Preparation
    min_nodes: int
    wait_seconds: float
    seed: int
    budget: int | None
    """In minor units."""
    out: Path | None
    rule: PayoutRule

    @classmethod
    def from_config(cls, config: Mapping[str, object]) -> Self:
        given = {key: value for key, value in config.items() if value != ""}
        schema = read_schema(_path(given, "schema"))
        asked = {key.replace("-", "_"): _parsed(key, given.get(key)) for key in _SETTINGS}
        settings = Settings.from_json(asked, regression=not schema.classes)
        if settings.model.private:
            raise InputError(
                "`private_ridge` needs a node that keeps a privacy budget and runs only its own "
                "code, which a SuperNode does not. Use a marketplace, or another model."
            )
        rule = choice(
            "payout rule", given.get("payout-rule", settings.model.payout_rule), PAYOUT_RULES
        )
        out = _path(given, "out") if "out" in given else None
        if out and (out.exists() or not out.parent.is_dir()):
            raise InputError(f"`out` must name a new folder within one that exists, not {out}.")

        def rows(key: str) -> Rows:
            return rows_in(_path(given, key), schema, given)

        validation, base = rows("validation"), rows("base") if "base" in given else None
        device = pick_device(str(config["device"]))
        return cls(
            Preparation.fit(settings, validation, None, device, base),
            whole("min-nodes", config["min-nodes"]),
            number("wait-seconds", config["wait-seconds"], zero=True),
            whole("seed", config["seed"], least=0),
            whole("budget", given["budget"], least=0) if "budget" in given else None,
            out,
            PAYOUT_RULES[rule],
        )


@schema_is_given()
def rows_in(path: Path, schema: Schema, config: Mapping[str, Any]) -> Rows:
    """With the `FileOptions` that a run's or a node's config has."""
    options = {key: config[key] for key in FileOptions.__optional_keys__ if key in config}
    return conform(read_table(path, image_size=schema.image_size, **options), schema)


def _path(given: Mapping[str, object], key: str) -> Path:
    path = Path(str(given.get(key, "")))
    # A relative one would be read from wherever the SuperLink happened to be started.
    if not path.is_absolute():
        raise InputError(
            f"The run needs `{key}`, an absolute path on the SuperLink's machine. "
            f"Add --run-config '{key}=\"PATH\"'."
        )
    return path


def _parsed(key: str, value: object) -> object:
    """A run config is flat, so a method's or a model's parameters come as JSON in a string."""
    if not (isinstance(value, str) and value.lstrip().startswith("{")):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        raise InputError(f"`{key}` is neither a name nor a JSON object: {error}.") from None
