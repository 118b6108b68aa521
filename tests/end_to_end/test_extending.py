"""A new model, method and payout rule are a file each, with a line in a registry."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_wine

import fedworth
from fedworth.models import MODELS
from tests.support import toy_method, toy_rule
from tests.support.live import live_marketplace

WINE = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
HELD, PARTS = WINE[:58], {"a": WINE[58:78], "b": WINE[78:118], "c": WINE[118:]}


def encoded(frame):
    features, held = frame.drop(columns="target"), HELD.drop(columns="target")
    return ((features - held.mean()) / held.std(ddof=0)).clip(-5, 5).to_numpy()


def utility(names):
    rows = WINE.loc[[index for name in names for index in PARTS[name].index]]
    classes = [encoded(rows[rows["target"] == y]) for y in range(3)]
    means = np.array([each.sum(0) / (len(each) + 10) for each in classes])
    logits = encoded(HELD) @ means.T - (means**2).sum(1) / 2
    return log_softmax(logits, axis=1)[np.arange(len(HELD)), HELD["target"]].mean()


def rising_value(name):
    """By brute force: layer k weighs k."""
    others = [other for other in PARTS if other != name]
    return sum(
        (size + 1) / 6 * (utility([*rest, name]) - utility(rest)) / math.comb(2, size)
        for size in range(3)
        for rest in itertools.combinations(others, size)
    )


def test_a_toy_model_method_and_rule_go_through_an_order_to_a_passing_audit(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "centroids", "tests.support.toy_model:Centroids")
    toy_method.register(monkeypatch)
    toy_rule.register(monkeypatch)
    with live_marketplace(tmp_path) as live:
        live.pool("wine", HELD, "target", fee_basis_points=0, payout_rule="by_rows")
        for name, part in PARTS.items():
            live.run(live.join("wine", name, part))
        ended = live.order("wine", HELD, budget=12_000, model="centroids", method="rising")
        shares, model = live.shares(ended), fedworth.load_model(live.buyer.model(ended.id))
        assert live.audit().settled == 1

    assert [shares[name].value for name in PARTS] == pytest.approx([*map(rising_value, PARTS)])
    assert [shares[name].payout for name in PARTS] == [2000, 4000, 6000]
    assert (model.predict(HELD).astype(int) == HELD["target"]).mean() > 0.9
