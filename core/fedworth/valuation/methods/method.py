"""What to compute: a method's name and its parameters."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedworth.errors import InputError
from fedworth.parameters import choice, flag, named, number, only, whole
from fedworth.valuation.arrays import Floats
from fedworth.valuation.methods.guarantee import Guarantee

_SEMIVALUE = ("estimator", "guarantee")
PARAMETERS = {
    "delta": ("band", *_SEMIVALUE),
    "shapley": _SEMIVALUE,
    "classwise": ("f", "g", "normalise", "estimator", "draws", "truncation"),
    "banzhaf": _SEMIVALUE,
    "beta": ("alpha", "beta", *_SEMIVALUE),
    "loo": (),
    "tmc": ("truncation",),
    "random": (),
}
METHODS = tuple(PARAMETERS)

DISCOUNTS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.positive,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "square": np.square,
    "log1p": np.log1p,
    "one": np.ones_like,
}
"""The choices for class-wise `f` and `g`. They have names so that an audit can apply them."""


@dataclass(frozen=True)
class Method:
    """Made by `from_json`, which checks it. `PARAMETERS` says which fields a method reads."""

    name: str
    estimator: str = "stratified"
    band: str | tuple[int, int] = "mid"
    alpha: float = 16.0
    beta: float = 1.0
    guarantee: Guarantee | None = None
    truncation: float = 0.0
    f: str = "identity"
    g: str = "exp"
    normalise: bool = True
    draws: int = 1

    @classmethod
    def from_json(cls, spec: object) -> "Method":
        """From `"delta"`, or from `{"name": "delta", "band": "low"}`."""
        name, given = named("method", spec)
        name = choice("method", name, METHODS)
        only(f"the method `{name}`", given, PARAMETERS[name])
        given = {key: _CHECKS[key](key, value) for key, value in given.items()}
        if name == "tmc":
            given.setdefault("truncation", 0.01)
        given["estimator"] = _estimator(name, given)
        return cls(name, **given)

    def to_json(self) -> dict[str, Any]:
        spec = {key: getattr(self, key) for key in ("name", *PARAMETERS[self.name])}
        if not isinstance(self.band, str):
            spec["band"] = list(self.band)
        if spec.pop("guarantee", None) and self.guarantee:
            spec["guarantee"] = self.guarantee.to_json()
        return spec

    def fulfils(self, agreed: "Method") -> bool:
        """Whether this is the agreed method, but for constants that its guarantee left open."""
        if self.guarantee is None or agreed.guarantee is None:
            return self == agreed
        reopened: dict[str, Any] = dict.fromkeys(agreed.guarantee.missing())
        return replace(self, guarantee=replace(self.guarantee, **reopened)) == agreed


def _estimator(name: str, given: dict[str, Any]) -> str:
    """The estimator asked for, or the one that the other parameters need."""
    reason = f"`{name}`"
    if "guarantee" in given:
        reason, fitting = "a guarantee", ["layers"]
    elif name == "tmc" or given.get("truncation") or given.get("draws", 1) > 1:
        reason, fitting = "`truncation` and `draws`", ["permutations"]
    elif name == "classwise":
        fitting = ["stratified", "permutations"]
    else:
        fitting = ["stratified", "pairs", *(["permutations"] if name == "shapley" else [])]
    return choice(f"estimator for {reason}:", given.get("estimator", fitting[0]), fitting)


def _band(key: str, value: object) -> str | tuple[int, int]:
    if isinstance(value, str):
        if value in ("mid", "low"):
            return value
        if ends := re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})", value):
            value = [int(end) for end in ends.groups()]
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"A band is `mid`, `low`, or two sizes such as `3..5`, not {value!r}.")
    low, high = (whole(key, end) for end in value)
    if low > high:
        raise InputError(f"The band {low}..{high} is empty. Give the smaller size first.")
    return low, high


_CHECKS: dict[str, Callable[[str, object], Any]] = {
    "estimator": lambda key, value: value,
    "band": _band,
    "alpha": lambda key, value: number(key, value, below=1e6),
    "beta": lambda key, value: number(key, value, below=1e6),
    "guarantee": lambda key, value: Guarantee.from_json(value),
    "truncation": lambda key, value: number(key, value, zero=True, below=1),
    "f": lambda key, value: choice("function", value, DISCOUNTS),
    "g": lambda key, value: choice("function", value, DISCOUNTS),
    "normalise": flag,
    "draws": lambda key, value: whole(key, value, most=10_000),
}
