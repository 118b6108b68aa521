"""A command's parameter whose type is a dataclass stands for that class's fields, as options."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from typer import Typer


class Commands(Typer):
    """The options of a parameter `remote` come last, and its connection is closed afterwards."""

    def command(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        register = super().command(*args, **kwargs)
        return lambda function: register(_flattened(function))


def _flattened(function: Callable[..., None]) -> Callable[..., None]:
    @wraps(function, assigned=("__name__", "__doc__"))
    def run(**given: Any) -> None:
        arguments = _arguments(function, given)
        with closing(arguments["remote"]) if "remote" in arguments else nullcontext():
            function(**arguments)

    # Typer reads a command's options from its signature.
    vars(run)["__signature__"] = Signature(list(_options(function)))
    return run


def _options(function: Callable[..., object]) -> Iterator[Parameter]:
    for each in sorted(signature(function).parameters.values(), key=lambda p: p.name == "remote"):
        if group := _group(each):
            yield from _options(group)
        else:
            yield each.replace(kind=Parameter.KEYWORD_ONLY)


def _arguments(function: Callable[..., object], given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: group(**_arguments(group, given)) if (group := _group(each)) else given[name]
        for name, each in signature(function).parameters.items()
    }


def _group(parameter: Parameter) -> type | None:
    kind = parameter.annotation
    return kind if isinstance(kind, type) and is_dataclass(kind) else None
