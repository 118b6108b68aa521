"""Whether an order can be carried out at all, found before its budget goes into escrow."""

from fedworth.engine import Settings
from fedworth.engine.constants import with_constants
from fedworth.errors import InputError
from fedworth.tables import Schema
from fedworth.valuation import Plan, plan
from fedworth_marketplace.errors import TooLargeError
from fedworth_server.config.limits import Limits

_DEFAULTS = Limits()


def count_weights(settings: Settings, schema: Schema) -> int:
    inputs = settings.inputs(schema)
    return settings.model.size(inputs.shape, len(inputs.classes))


def read_settings(document: object, schema: Schema, limits: Limits) -> Settings:
    """Raises InputError unless the settings suit the pool's schema and the server's limits."""
    settings = Settings.from_json(document, regression=not schema.classes)
    settings.check(schema)
    if (weights := count_weights(settings, schema)) > limits.max_weights:
        raise TooLargeError(
            f"On this pool the model `{settings.model.name}` has {weights:,} weights, and this "
            f"server allows {limits.max_weights:,}. Choose a smaller one."
        )
    return settings


def check_size(
    settings: Settings, schema: Schema, contributors: int, limits: Limits = _DEFAULTS
) -> Plan:
    """Raise `InputError` unless a valuation of so many contributors can be planned."""
    pool = f"The pool has {contributors:,} contributors"
    players = contributors * (len(schema.classes) if settings.by_class else 1)
    if players > limits.max_players:
        remedy = "Choose another method" if players > contributors else "Ask the operator"
        raise TooLargeError(
            f"{pool}, which makes up to {players:,} players, and this server allows "
            f"{limits.max_players:,}. {remedy}."
        )
    if settings.by_class:
        pool += ", with a player for each of two classes or more"
    try:
        # Only the roster tells who holds which classes. Few hold less than two, and assuming all
        # of many classes would refuse orders that can succeed.
        planned = plan_for(settings, schema, contributors, classes_each=2)
    except InputError as error:
        raise InputError(f"{pool}. {error}") from error
    if (trainings := planned.trainings) > limits.max_trainings:
        raise TooLargeError(
            f"This order takes up to {trainings:,} trainings, and this server allows "
            f"{limits.max_trainings:,}. Lower `max_trainings`."
        )
    return planned


def plan_for(settings: Settings, schema: Schema, contributors: int, classes_each: int) -> Plan:
    """`classes_each` is how many classes a contributor holds, which matters only class-wise."""
    classes = None
    if settings.by_class:
        kinds, steps = len(schema.classes), range(classes_each)
        classes = [(owner + step) % kinds for owner in range(contributors) for step in steps]
    method = with_constants(
        settings.method, settings.model, settings.metric, settings.inputs(schema), rows=[1]
    )
    return plan(
        len(classes) if classes else contributors,
        method.to_json(),
        max_trainings=settings.max_trainings,
        precision=settings.precision,
        stop=settings.stop,
        classes=classes,
    )
