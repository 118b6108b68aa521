"""What every method declares. Callers ask these traits, and never compare names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, Self

from fedworth.parameters import choice, number, only
from fedworth.valuation.arrays import Bools, Floats, Game, Ints
from fedworth.valuation.methods.guarantee import Guarantee

INFLUENCE = "influence"
"""The estimator that steps from one trained model to every row's."""
Drawn = Callable[[str, tuple[int, ...], int], Ints]
"""`Evidence.drawn`: a recorded array, by its name, its shape and its upper bound."""
Truncation = Annotated[float, lambda key, value: number(key, value, zero=True, below=1)]


class Method:
    """A method is a frozen dataclass whose fields are its parameters, each with a default.

    A field's type is `Annotated` with the function that checks what a user gave for it.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str] = ""
    """A sentence for a buyer who must choose among the methods."""
    semivalue: ClassVar[bool] = False
    """Its weights alone define it, so the trainings of another method may tell its values too."""
    equal_layers: ClassVar[bool] = False
    """A value is the plain mean of all layers."""
    by_class: ClassVar[bool] = False
    """A player is an owner's rows of one class, and the game gives a score for each class."""
    baseline: ClassVar[bool] = False
    """Its values are only there to compare others with."""
    local_only: ClassVar[bool] = False
    """It reads single rows, which must then be in this process."""

    # What the estimators read. A method that lets users choose one of these makes it a field.
    estimator: str = "stratified"
    guarantee: Guarantee | None = None
    truncation: float = 0.0
    draws: int = 1
    normalise: bool = False

    @property
    def reads_rows(self) -> bool:
        """Whether it, or its estimator, needs all rows in this process."""
        return self.local_only or self.estimator == INFLUENCE

    def log_weights(self, k: Ints, n: int) -> Floats:
        """The logarithm of the weight of each layer `k`, 1 to `n`, up to a constant."""
        raise NotImplementedError

    def class_utility(self, scores: Floats, y: int, cells: Bools) -> Floats:
        """With `by_class`, in place of weights: what each coalition is worth to class `y`.

        `scores` is `[..., classes]`; `cells` is `[..., the class's cells]`.
        """
        raise NotImplementedError

    def estimators(self) -> tuple[str, list[str]]:
        """What limits the choice of `estimator`, and the choices left, with the default first."""
        return f"`{self.name}`", [self.estimator]

    def band_for(self, n: int) -> tuple[int, int] | None:
        """The first and last layer among `n` players, if a value is the mean over a band."""
        return None

    def heading(self, n: int) -> str:
        """The title in a report, with the parameters that tell two of this method apart."""
        return self.title

    def warnings(self, n: int) -> list[str]:
        """What a buyer should know before it runs."""
        return []

    @classmethod
    def from_parameters(cls, given: Mapping[str, Any]) -> Self:
        """Raises `InputError` for a parameter that is unknown or wrong."""
        types, checked = cls._parameters(), dict(given)
        only(f"the method `{cls.name}`", given, types)
        for key, value in given.items():
            for check in getattr(types[key], "__metadata__", ()):
                checked[key] = check(key, value)
        if "estimator" in types:
            limit, fitting = cls(**checked).estimators()
            asked = given.get("estimator", fitting[0])
            checked["estimator"] = choice(f"estimator for {limit}:", asked, fitting)
        return cls(**checked)

    def to_json(self) -> dict[str, Any]:
        spec: dict[str, Any] = {"name": self.name}
        for key in self._parameters():
            if isinstance(value := getattr(self, key), Guarantee):
                spec[key] = value.to_json()
            elif value is not None:
                spec[key] = list(value) if isinstance(value, tuple) else value
        return spec

    def by_steps(self) -> Self | None:
        """The same method with the estimator `influence`, if it can have that."""
        if INFLUENCE not in self.estimators()[1]:
            return None
        return type(self)(**vars(self) | {"estimator": INFLUENCE})

    def with_guarantee(self, guarantee: Guarantee) -> Self:
        """For a method that already has one."""
        return type(self)(**vars(self) | {"guarantee": guarantee})

    def fulfils(self, agreed: "Method") -> bool:
        """Whether this is the agreed method, but for constants that its guarantee left open."""
        if self.guarantee is None or agreed.guarantee is None:
            return self == agreed
        reopened: dict[str, Any] = dict.fromkeys(agreed.guarantee.missing())
        return self.with_guarantee(replace(self.guarantee, **reopened)) == agreed

    @classmethod
    def _parameters(cls) -> dict[str, object]:
        """Their types, in the order of the evidence's bytes: a method's own come first."""
        ordered = sorted(fields(cls), key=lambda field: bool(field.kw_only))
        return {field.name: field.type for field in ordered}


@dataclass(frozen=True, kw_only=True)
class SemivalueMethod(Method):
    """A semivalue with a choice of estimator. It needs only a name, a title and `log_weights`."""

    semivalue = True

    estimator: str = "stratified"
    guarantee: Annotated[Guarantee | None, lambda _, spec: Guarantee.from_json(spec)] = None

    def estimators(self) -> tuple[str, list[str]]:
        if self.guarantee:
            return "a guarantee", ["layers"]
        # A permutation meets every layer once.
        walks = ["permutations"] * self.equal_layers
        return f"`{self.name}`", ["stratified", "pairs", *walks, INFLUENCE]


class ClosedForm(Method, ABC):
    """A method that trains no coalition. It records integers, and its values follow from those."""

    estimator_id: ClassVar[str]
    """Versioned, as every estimator's is."""
    exact: ClassVar[bool] = False
    """It leaves nothing to chance but the validation set."""

    @abstractmethod
    def record(self, game: Game, n: int, seed: int) -> dict[str, Ints]:
        """The evidence's `draws`. `game` is the caller's own object, and is not to be played."""

    @abstractmethod
    def values(self, drawn: Drawn, n: int) -> Floats:
        """`[players]`, for a run and its audit alike."""

    def repeats(self, drawn: Drawn, n: int) -> Floats | None:
        """`[repeats, players]`: independent estimates whose spread gives the values' errors.

        Those of an `exact` method are each from a part of the validation set.
        """
        return None
