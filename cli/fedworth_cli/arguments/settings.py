"""The options that choose a valuation's method and model, locally and in a marketplace alike.

A command declares those that it offers, and passes its `context.params` to the functions here.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli.arguments.options import file_options, parse_image_size, parse_options

_AS_GIVEN = ("metric", "positive", "class_weight", "players", "max_trainings", "precision", "stop")

Method = Annotated[
    str, Option(help="Such as delta, shapley or classwise. An unknown name lists them all.")
]
MethodOptions = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Such as band=low. Repeatable.")
]
Model = Annotated[
    str | None,
    Option(
        help="auto, trees, logistic, ridge, private_ridge, mlp or cnn. By default a pool's own, "
        "or else auto: the better of trees and a linear model, each tuned."
    ),
]
ModelOptions = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="Such as trees=200 or depth=4 for trees, or C=10. Repeatable. Without --model they "
        "are for logistic, or ridge for a numeric label.",
    ),
]
Start = Annotated[
    Path | None, Option(metavar="FILE", help="Weights in safetensors for mlp or cnn to start from.")
]
Backbone = Annotated[
    str | None, Option(help="resnet18: a frozen network that turns images into features.")
]
BackboneOptions = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Such as components=16. Repeatable.")
]
Metric = Annotated[
    str | None,
    Option(
        help="log_loss, accuracy, balanced_accuracy, f1, recall, auc, average_precision or brier. "
        "For a numeric label: squared_error, mae or r2."
    ),
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class that f1, recall, auc and average_precision score."),
]
ClassWeight = Annotated[
    str | None, Option(metavar="balanced", help="Make every class count alike, however rare.")
]
Base = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Your own training rows. Owners are paid for what they add to them."
    ),
]
MaxTrainings = Annotated[int | None, Option(help="The most coalitions to train.")]
Precision = Annotated[
    float | None,
    Option(help="Stop sampling at this ‖stderr‖ / ‖values‖; 0.01 by default, and 0 never does."),
]
Stop = Annotated[
    str | None,
    Option(metavar="RULE", help="Such as 'history_deviation(100, 0.05) | max_time(60)'."),
]
Players = Annotated[
    str | None, Option(help="owners, or rows: each row plays, and its owner gets their sum.")
]
WeightCap = Annotated[
    int | None,
    Option(metavar="ROWS", help="The most rows that an owner counts for. More are weighed down."),
]

# Of the commands that work on local files.
Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="Tables, or images: .npz files or folders per class."),
]
Label = Annotated[
    str | None, Option(metavar="COL", help="The column to predict; for images, y by default.")
]
Owner = Annotated[str | None, Option(metavar="COL", help="Names each row's owner.")]
FreeText = Annotated[
    list[str] | None,
    Option(
        metavar="COL", help="A column of sentences, or '' for none. Repeatable. By default found."
    ),
]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="Repeatable.")]
Regression = Annotated[bool, Option("--regression", help="The label is a number.")]
L2 = Annotated[
    float | None,
    Option(help="The model's penalty. Without --model it chooses logistic, or ridge for a number."),
]


def valuation(given: Mapping[str, Any]) -> dict[str, Any]:
    """From a command's options by name, the settings as the API and `fedworth.value` take them."""
    method = parse_options(given["method_option"] or []) | {"name": given["method"]}
    return {"method": method} | besides_method(given)


def besides_method(given: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that was left out, or that the command does not offer, keeps its default."""
    penalty = [] if given.get("l2") is None else [f"l2={given['l2']}"]
    model = parse_options([*(given["model_option"] or []), *penalty])
    chosen = {
        "model": model | ({} if given["model"] is None else {"name": given["model"]}),
        "backbone": backbone(given["backbone"], given["backbone_option"]),
        **{name: given.get(name) for name in _AS_GIVEN},
    }
    return {name: value for name, value in chosen.items() if value is not None}


def reading(given: Mapping[str, Any]) -> dict[str, Any]:
    """How `fedworth.value` and `fedworth.evaluate` are to read the files."""
    return {
        **{name: given[name] for name in ("label", "owner", "regression")},
        **file_options(given),
        "ignore": given["ignore"] or (),
        "free_text": [*filter(None, given["free_text"])] if given["free_text"] else None,
        "image_size": parse_image_size(given["image_size"]),
    }


def backbone(name: str | None, options: list[str] | None) -> dict[str, Any] | None:
    if name is None and options:
        raise InputError("--backbone-option needs --backbone, such as --backbone resnet18.")
    return None if name is None else parse_options(options or []) | {"name": name}
