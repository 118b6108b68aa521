"""Plans for a pool whose roster is not yet known, and the server's limits on any plan."""

import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

from fedworth.engine import Settings
from fedworth.engine.planning import RunPlan, plan_run
from fedworth.engine.settings import LINEAR_MODELS
from fedworth.errors import InputError
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.learning import Model
from fedworth.tables import Schema
from fedworth.valuation import Plan
from fedworth.valuation.players import MAX_PLAYERS
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.errors import TooLargeError
from fedworth_server.config.limits import Limits

_BYTES_PER_WEIGHT = 4


def count_weights(settings: Settings, schema: Schema) -> int:
    inputs = settings.inputs(schema)
    return settings.model.size(inputs.shape, len(inputs.classes))


def narrowed(settings: Settings, schema: Schema, limits: Limits) -> Settings:
    """For an order, and again for its job: `auto` tries no trees that are past the limit."""
    if not schema.image and count_weights(settings, schema) <= limits.max_weights:
        return settings
    return replace(settings, model=settings.model.among(LINEAR_MODELS))


def read_settings(document: object, pool: Pool, limits: Limits) -> Settings:
    """Raises InputError unless the settings suit the pool's schema and the server's limits."""
    schema = Schema.from_json(pool.schema)
    settings = Settings.from_json(
        document, regression=not schema.classes, default_model=pool.default_model
    )
    settings.check(schema)
    settings = narrowed(settings, schema, limits)
    if (weights := count_weights(settings, schema)) > limits.max_weights:
        raise TooLargeError(
            f"On this pool the model `{settings.model.name}` has {weights:,} weights, and this "
            f"server allows {limits.max_weights:,}. Choose a smaller one."
        )
    return settings


def check_players(settings: Settings, players: int, limits: Limits, who: str) -> None:
    """For an order, and again for its job's roster. The error's message starts with `who`."""
    if players > (most := _most_players(settings, limits)):
        remedy = "Choose another method" if settings.by_class else "Ask the operator"
        if settings.by_row:
            remedy = "Leave `players` out, to value each contributor as a whole"
        raise TooLargeError(
            f"{who}, which makes up to {players:,} players, and this server allows {most:,}. "
            f"{remedy}."
        )


def check_trainings(plan: Plan, limits: Limits) -> None:
    """For an order, and again for its job's roster."""
    if plan.trainings > limits.max_trainings:
        raise TooLargeError(
            f"This order takes up to {plan.trainings:,} trainings, and this server allows "
            f"{limits.max_trainings:,}. Lower `max_trainings`."
        )


def work_of(model: Model, inputs: Schema, plan: Plan) -> float:
    """The seconds that a node's core works for each 1,000 rows, if it is in half the coalitions.

    A model that is still to be chosen counts as its cheapest.
    """
    families = model.families(inputs.shape, len(inputs.classes))
    return 1000 * min(each.row_seconds(inputs, plan.trainings / 2) for each in families)


def least_work(settings: Settings, schema: Schema, planned: RunPlan) -> float:
    """Before the rows are known, whose cost may cut the plan."""
    return work_of(settings.model, settings.inputs(schema), plan_if_slow(settings, schema, planned))


def check_work(work: float, most: int) -> None:
    """For an order, and again for its job's roster and model. `most` is the pool's rule."""
    if most and work > most:
        raise TooLargeError(
            f"This order would cost a node about {math.ceil(work):,} seconds of computing for each "
            f"1,000 rows, and this pool allows {most:,}. Choose a smaller model, or fewer epochs, "
            "rounds or trainings."
        )


def plan_order(
    settings: Settings, schema: Schema, limits: Limits, contributors: int, most_work: int = 0
) -> RunPlan:
    """The plan for a small roster of so many contributors, so that no sound order is refused.

    Raises:
        InputError: Even that roster does not suit the settings or the limits.
    """
    who, players, most = f"The pool has {contributors:,} contributors", contributors, contributors
    if settings.by_class and not settings.by_row:
        # Few hold less than two classes.
        players, most = 2 * contributors, len(schema.classes) * contributors
    check_players(settings, most, limits, who)
    if settings.by_row:
        players = _fewest_rows(settings, limits, contributors)
        who += f", and this order is planned for {players:,} rows as players"
    elif settings.by_class:
        who += ", with a player for each of two classes or more"
    try:
        planned = _plan(settings, schema, players)
    except InputError as error:
        raise InputError(f"{who}. {error}") from error
    check_trainings(planned.plan, limits)
    check_work(least_work(settings, schema, planned), most_work)
    return planned


def plan_quote(
    settings: Settings, schema: Schema, limits: Limits, contributors: int, most_work: int = 0
) -> tuple[RunPlan, list[str]]:
    """The plan for the largest roster that the order can take, and notes on what it assumes.

    Raises:
        InputError: As `plan_order` does.
    """
    planned, notes = plan_order(settings, schema, limits, contributors, most_work), []

    def plan_within_limits(players: int) -> RunPlan | None:
        with suppress(InputError):
            found = _plan(settings, schema, players)
            check_trainings(found.plan, limits)
            check_work(least_work(settings, schema, found), most_work)
            return found
        return None

    if settings.by_row:
        fewest, most = _fewest_rows(settings, limits, contributors), _most_players(settings, limits)
        if not (largest := plan_within_limits(most)):
            # The trainings needed grow with the rows, so the sizes that fit are one range.
            more = range(fewest + 1, most)
            most = fewest + bisect_left(more, True, key=lambda rows: not plan_within_limits(rows))
        planned = largest or _plan(settings, schema, most)
        notes.append(
            f"The pool's rows are known only once the job starts. This order can value {fewest:,} "
            f"to {most:,} rows, and is otherwise refunded. This quote is for {most:,}: fewer may "
            "take fewer trainings, or give exact values."
        )
    elif settings.by_class and len(schema.classes) > 2:
        held = "two classes, and takes more trainings or fails if they hold more"
        if largest := plan_within_limits(len(schema.classes) * contributors):
            planned, held = largest, "every class"
        notes.append(f"This quote is for contributors who each hold {held}.")
    if not settings.by_row and planned.method != settings.method:
        notes.append(
            "The guarantee's constants follow from the contributors' rows, which are known only "
            "once the job starts, so it may take more trainings than this quote says."
        )
    return planned, notes


def count_rounds(settings: Settings, schema: Schema, planned: RunPlan, nodes: int) -> int:
    """About how many the plan takes, before the nodes have told their rows."""
    in_a_message = max(1, MESSAGE_BYTES // (_BYTES_PER_WEIGHT * count_weights(settings, schema)))
    at_once = settings.model.expected_batch(settings.inputs(schema)) or in_a_message
    return planned.rounds(nodes, at_once)


def rounds_for(settings: Settings, schema: Schema, players: int, nodes: int) -> int:
    """The same for a roster whose model is still to be chosen."""
    return count_rounds(settings, schema, _plan(settings, schema, players), nodes)


def plan_if_slow(settings: Settings, schema: Schema, planned: RunPlan) -> Plan:
    """The least that the plan is cut to, if its trainings turn out to be costly."""
    if not settings.model.plans_by_cost:
        return planned.plan
    return _plan(settings, schema, planned.arguments["n_players"], seconds=math.inf).plan


def _plan(
    settings: Settings, schema: Schema, players: int, seconds: float | None = None
) -> RunPlan:
    """For equal players, who by class take the classes in turn."""
    classes = [at % len(schema.classes) for at in range(players)] if settings.by_class else None
    return plan_run(settings, settings.inputs(schema), [1] * players, players, classes, seconds)


def _most_players(settings: Settings, limits: Limits) -> int:
    # By class, an order's count is only an upper bound, so `MAX_PLAYERS` is left to the run.
    return min(limits.max_players, MAX_PLAYERS) if settings.by_row else limits.max_players


def _fewest_rows(settings: Settings, limits: Limits, contributors: int) -> int:
    """One for each contributor, or more where the method's band needs them."""
    most = _most_players(settings, limits)
    for rows in range(contributors, most):
        with suppress(InputError):
            settings.method.band_for(rows)
            return rows
    return most
