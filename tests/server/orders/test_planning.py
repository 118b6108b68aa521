from contextlib import suppress

import pytest

import fedworth
from fedworth.engine import Settings
from fedworth.errors import InputError
from fedworth.tables import Schema
from fedworth_server.config.limits import Limits
from fedworth_server.orders.planning import plan_order, plan_quote
from tests.support.market import SCHEMA


@pytest.mark.parametrize(
    ("settings", "fits", "fails"),
    [
        ({"method": {"name": "delta", "band": [3, 9]}}, 9, 4),
        ({"method": "shapley", "max_trainings": 8}, 3, 30),
        ({"method": "classwise", "max_trainings": 16}, 2, 30),
    ],
)
def test_an_order_must_suit_the_pools_size(settings, fits, fails):
    chosen, schema = Settings.from_json(settings), Schema.from_json(SCHEMA)
    plan_order(chosen, schema, Limits(), fits)
    with pytest.raises(InputError, match=f"The pool has {fails} contributors"):
        plan_order(chosen, schema, Limits(), fails)


def quote(contributors, limits, **settings):
    chosen = Settings.from_json(settings)
    return plan_quote(chosen, Schema.from_json(SCHEMA), Limits(**limits), contributors)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "delta"},
        {"method": "loo"},
        {"method": "loo", "max_trainings": 50},
        {"method": "shapley", "max_trainings": 120},
        {"method": {"name": "delta", "band": "20..40"}},
        {"method": {"name": "delta", "band": "20..40", "estimator": "pairs"}, "max_trainings": 200},
    ],
    ids=str,
)
def test_a_quote_for_rows_holds_for_every_number_of_them(settings):
    plans = {}
    for rows in range(4, 121):
        with suppress(InputError):
            if (plan := fedworth.plan(rows, precision=0.01, **settings)).trainings <= 5000:
                plans[rows] = plan
    limits = {"max_players": 120, "max_trainings": 5000}
    quoted, (note,) = quote(4, limits, players="rows", **settings)
    assert quoted.plan.trainings == max(plan.trainings for plan in plans.values())
    assert quoted.plan.exact == all(plan.exact for plan in plans.values())
    assert f"can value {min(plans)} to {max(plans)} rows" in note


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"method": {"name": "delta", "band": "20..400"}}, "must end at the number of players, 99"),
        ({"method": {"name": "delta", "band": "20..40"}, "max_trainings": 9}, "too few"),
    ],
)
def test_an_order_that_no_number_of_rows_suits_is_refused(settings, why):
    with pytest.raises(InputError, match=why):
        quote(4, {"max_players": 99}, players="rows", **settings)


def test_a_quote_says_that_a_guarantees_constants_are_not_yet_known():
    guarantee = {"theorem": "strongly_convex", "a": 0.5, "b": 0.5}
    _, (note,) = quote(4, {}, method={"name": "delta", "guarantee": guarantee})
    assert "constants follow from the contributors' rows" in note
