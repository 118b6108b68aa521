"""Whether a buyer's least score promises anything on its validation set."""

import torch

from fedworth.engine import Settings
from fedworth.learning import METRICS, Data
from fedworth.model_scores import ERRORS, TITLES
from fedworth.tables import Rows


def emptiness(min_score: float | None, settings: Settings, validation: Rows) -> str | None:
    """Why `min_score` is no protection, if a model that ignores its inputs meets it."""
    if min_score is None:
        return None
    metric, score = settings.metric, constant_score(settings, validation)
    if not (score <= min_score if metric in ERRORS else score >= min_score):
        return None
    title = TITLES.get(metric, metric)
    if metric not in ERRORS:
        asked, remedy = f"{title} of at least {min_score:g}", "Ask for more."
    else:
        other = "`accuracy` or `auc`" if validation.schema.classes else "`r2`"
        asked = f"{title} of at most {min_score:g}, since less is better"
        remedy = f"Ask for less, or choose a metric such as {other}."
    return (
        f"The guarantee promises nothing. It asks for {asked}, and giving the same answer for "
        f"every row already scores {score:.4g}. {remedy}"
    )


def constant_score(settings: Settings, validation: Rows) -> float:
    """Of the model that knows only the class shares, or the mean label."""
    schema, labels, metric = validation.schema, torch.tensor(validation.labels), settings.metric
    data = Data(
        labels[:, None],
        labels,
        len(schema.classes),
        positive=settings.positive_in(schema),
        balanced=settings.model.class_weight is not None,
    )
    answer = data.shares() if data.classes and metric == "squared_error" else data.prior()
    utility = float(METRICS[metric](answer[None, :, None].expand(1, -1, len(labels)), data))
    return abs(utility) if metric in ERRORS else utility
