"""The default's delivered model against the best that the pooled rows give without fedworth."""

from collections.abc import Iterator

import lightgbm
import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fedworth
from benchmarks.measuring import Figure
from benchmarks.tables import LABEL, NAMES, Parts, in_turn, split

SEEDS = range(10, 15)
"""The splits. `auto`'s own settings were picked on others."""
OWNERS = 4


def loss(model: object, frame: pd.DataFrame, parts: Parts) -> float:
    rows, truth = frame.drop(columns=LABEL), frame[LABEL]
    if parts.regression:
        return mean_squared_error(truth, model.predict(rows))
    classes = list(map(str, model.classes if hasattr(model, "classes") else model.classes_))
    places = [classes.index(str(label)) for label in truth]
    return log_loss(places, model.predict_proba(rows), labels=range(len(classes)))


def rivals(parts: Parts) -> list[float]:
    """Test losses of LightGBM as it comes, of it with early stopping, and of a linear model whose
    penalty is tuned. Both tunings use the same validation rows as ours."""
    frames = parts.pooled, parts.validation, parts.test
    text = [name for name in parts.pooled.select_dtypes(exclude="number") if name != LABEL]
    kinds = {name: pd.CategoricalDtype(parts.pooled[name].dropna().unique()) for name in text}
    pooled, held, test = (
        frame.assign(
            **{n: frame[n].where(frame[n].isin(kinds[n].categories)) for n in text}
        ).astype(kinds)
        for frame in frames
    )
    x, y = pooled.drop(columns=LABEL), pooled[LABEL]
    booster = lightgbm.LGBMRegressor if parts.regression else lightgbm.LGBMClassifier
    quiet = {"verbose": -1, "n_jobs": torch.get_num_threads()}
    stopped = booster(n_estimators=1000, **quiet).fit(
        x,
        y,
        eval_X=held.drop(columns=LABEL),
        eval_y=held[LABEL],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), text),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    linear = [
        Ridge(1 / c) if parts.regression else LogisticRegression(C=c, max_iter=1000)
        for c in (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
    ]
    fitted = (make_pipeline(encoder, each).fit(x, y) for each in linear)
    tuned = min(fitted, key=lambda model: loss(model, held, parts))
    return [loss(model, test, parts) for model in (booster(**quiet).fit(x, y), stopped, tuned)]


def ours(parts: Parts, device: torch.device) -> tuple[float, str]:
    result = fedworth.value(
        parts.pooled,
        label=LABEL,
        owner=in_turn(parts.pooled, OWNERS),
        validation=parts.validation,
        regression=parts.regression,
        device=device.type,
    )
    return loss(result.model, parts.test, parts), result.chosen_model["name"]


def all_negative(positives: float, device: torch.device) -> Figure:
    def drawn(count: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        y = (rng.random(count) < positives).astype(int)
        return pd.DataFrame(
            {"x": 2 * y + rng.normal(size=count), "z": rng.normal(size=count), "y": y}
        )

    def paid(seed: int, model: str | None) -> float:
        rows = drawn(2000, seed)
        rows.loc[3::4, "y"] = 0
        asked = {"validation": drawn(4000, seed + 100), "model": model, "device": device.type}
        result = fedworth.value(rows, label="y", owner=in_turn(rows, 4), budget=100_000, **asked)
        return result.payouts[3] / 25_000

    now, former = (max(paid(seed, model) for seed in SEEDS) for model in (None, "logistic"))
    work = f"equal shares paid to an owner with no positive label, at {positives:.0%} positives"
    return Figure(work, f"{now:.3f}", f"`logistic`: {former:.3f}", now, most=0.1)


def measure(device: torch.device) -> Iterator[Figure]:
    ratios = []
    for name in NAMES:
        splits = [split(name, seed) for seed in SEEDS]
        losses, chosen = zip(*(ours(parts, device) for parts in splits), strict=True)
        *boosted, linear = gmean([rivals(parts) for parts in splits])
        ratios.append(gmean(losses) / min(*boosted, linear))
        own = f"{gmean(losses):.4g} (trees in {chosen.count('trees')} of {len(chosen)})"
        against = f"LightGBM {min(boosted):.4g}, linear {linear:.4g}"
        yield Figure(f"test loss on {name}", own, against, ratios[-1], most=1.05)
    yield Figure("geometric mean of those ratios", "", "", gmean(ratios), most=1.01)
    for positives in (0.02, 0.05, 0.1):
        yield all_negative(positives, device)
