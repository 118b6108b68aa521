"""The options that choose a valuation's method and model, locally and in a marketplace alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli.arguments.options import FileFlags, ImageSize, parse_image_size, parse_options

Method = Annotated[
    str, Option(help="Such as delta, shapley or classwise. An unknown name lists them all.")
]
BackboneOptions = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Such as components=16. Repeatable.")
]
Base = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Your own training rows. Owners are paid for what they add to them."
    ),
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
L2 = Annotated[
    float | None,
    Option(help="The model's penalty. Without --model it chooses logistic, or ridge for a number."),
]


@dataclass(frozen=True)
class Sampling:
    method: Method = "delta"
    method_option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Such as band=low. Repeatable.")
    ] = None
    max_trainings: Annotated[int | None, Option(help="The most coalitions to train.")] = None

    def settings(self) -> dict[str, Any]:
        method = parse_options(self.method_option or []) | {"name": self.method}
        return _given(method=method, max_trainings=self.max_trainings)


@dataclass(frozen=True)
class Game:
    """What is trained, how it is scored, and when that stops."""

    model: Annotated[
        str | None,
        Option(
            help="auto, trees, logistic, ridge, private_ridge, mlp or cnn. By default a pool's "
            "own, or else auto: the better of trees and a linear model, each tuned."
        ),
    ] = None
    model_option: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="Such as trees=200 or depth=4 for trees, or C=10. Repeatable. Without --model "
            "they are for logistic, or ridge for a numeric label.",
        ),
    ] = None
    start: Annotated[
        Path | None,
        Option(metavar="FILE", help="Weights in safetensors for mlp or cnn to start from."),
    ] = None
    backbone: Annotated[
        str | None, Option(help="resnet18: a frozen network that turns images into features.")
    ] = None
    backbone_option: BackboneOptions = None
    metric: Annotated[
        str | None,
        Option(
            help="log_loss, accuracy, balanced_accuracy, f1, recall, auc, average_precision or "
            "brier. For a numeric label: squared_error, mae or r2."
        ),
    ] = None
    positive: Annotated[
        str | None,
        Option(metavar="CLASS", help="The class that f1, recall, auc and average_precision score."),
    ] = None
    class_weight: Annotated[
        str | None, Option(metavar="balanced", help="Make every class count alike, however rare.")
    ] = None
    precision: Annotated[
        float | None,
        Option(
            help="Stop sampling at this ‖stderr‖ / ‖values‖; 0.01 by default, and 0 never does."
        ),
    ] = None
    stop: Annotated[
        str | None,
        Option(metavar="RULE", help="Such as 'history_deviation(100, 0.05) | max_time(60)'."),
    ] = None

    def settings(self, l2: float | None = None, **more: object) -> dict[str, Any]:
        """As the API and `fedworth.value` take them, which is without `start`."""
        penalty = [] if l2 is None else [f"l2={l2}"]
        return _given(
            model=parse_options([*(self.model_option or []), *penalty]) | _given(name=self.model),
            backbone=backbone(self.backbone, self.backbone_option),
            metric=self.metric,
            positive=self.positive,
            class_weight=self.class_weight,
            precision=self.precision,
            stop=self.stop,
            **more,
        )


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How local files are read."""

    label: Annotated[
        str | None, Option(metavar="COL", help="The column to predict; for images, y by default.")
    ] = None
    owner: Annotated[str | None, Option(metavar="COL", help="Names each row's owner.")] = None
    ignore: Annotated[list[str] | None, Option(metavar="COL", help="Repeatable.")] = None
    free_text: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="A column of sentences, or '' for none. Repeatable. By default found.",
        ),
    ] = None
    image_size: ImageSize = None
    regression: Annotated[bool, Option("--regression", help="The label is a number.")] = False
    flags: FileFlags

    def keywords(self) -> dict[str, Any]:
        """For `fedworth.value` and `fedworth.evaluate`."""
        return {
            "label": self.label,
            "owner": self.owner,
            "ignore": self.ignore or (),
            "free_text": [*filter(None, self.free_text)] if self.free_text else None,
            "image_size": parse_image_size(self.image_size),
            "regression": self.regression,
            **self.flags.options,
        }


def backbone(name: str | None, options: list[str] | None) -> dict[str, Any] | None:
    if name is None and options:
        raise InputError("--backbone-option needs --backbone, such as --backbone resnet18.")
    return None if name is None else parse_options(options or []) | {"name": name}


def _given(**settings: object) -> dict[str, Any]:
    """A setting that was left out keeps its default."""
    return {name: value for name, value in settings.items() if value is not None}
