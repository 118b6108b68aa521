"""`trees`, `auto` and a base, with real nodes."""

import json

import numpy as np
import pandas as pd
import pytest

import fedworth
from fedworth_client.node.policy import Policy, write_policy
from fedworth_marketplace.ledger import log
from tests.support.live import live_marketplace

NAMES = ["c0", "c1", "c2"]
TREES = {"name": "trees", "trees": 4, "depth": 3, "learning_rate": 0.5}


def rows(count, seed):
    """No line parts the classes."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count)).round(3)
    ward = rng.choice(["east", "west", "annex"], count)
    odds = 3 * (abs(a) - 0.7) + (ward == "east") + 0.6 * b + 0.4 * rng.normal(size=count)
    b[rng.random(count) < 0.1] = np.nan
    return pd.DataFrame({"a": a, "b": b, "ward": ward, "y": np.where(odds > 0, "yes", "no")})


PARTS = {name: rows(60 + 30 * at, at) for at, name in enumerate(NAMES)}
VALIDATION, BASE = rows(150, 10), rows(40, 11)


@pytest.fixture
def live(tmp_path):
    with live_marketplace(tmp_path) as live:
        yield live


def start(live, parts=PARTS, policies=None, c1=None, validation=VALIDATION, **rules):
    """`c1` holds the arguments with which that contributor's node runs."""
    live.pool("pool", validation, "y", buyers_choose_seed=True, **rules)
    nodes = {name: live.join("pool", name, frame) for name, frame in parts.items()}
    for name, node in nodes.items():
        write_policy(node.path, Policy(**(policies or {}).get(name, {})))
        live.run(node, **(c1 or {}) if name == "c1" else {})
    return nodes


def order(live, model, validation=VALIDATION, **settings):
    return live.order(
        "pool", validation, seed=3, **{"method": "shapley", "model": model} | settings
    )


def local(model, parts=PARTS, validation=VALIDATION, **settings):
    frame = pd.concat([part.assign(owner=name) for name, part in parts.items()])
    settings = {"method": "shapley", "model": model} | settings
    return fedworth.value(
        frame, label="y", owner="owner", validation=validation, seed=3, **settings
    )


def assert_values(live, ended, expected, tolerance=1e-12):
    """The log keeps values to 1e-12."""
    found = {name: share.value for name, share in live.shares(ended).items()}
    wanted = dict(zip(expected.players, expected.values, strict=True))
    assert found == pytest.approx(wanted, abs=tolerance, rel=0)
    assert any(found.values())


def events(live, *kinds):
    with live.server.home.market.read() as session:
        every = [json.loads(entry.content)["event"] for entry in log.page(session, 0, 1000)]
    return [event for event in every if event["kind"] in kinds]


def test_trees_give_the_local_values_under_every_method(live):
    start(live)
    for method in ("shapley", "delta", "classwise"):
        assert_values(live, order(live, TREES, method=method), local(TREES, method=method))
    assert (live.audit().settled, events(live, "chosen")) == (3, [])
