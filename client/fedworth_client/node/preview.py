"""What a node would send of its rows under each model family, worked out offline."""

from dataclasses import dataclass

from fedworth.engine import Settings
from fedworth.errors import InputError
from fedworth.federation.participant import RefusalError
from fedworth.learning.tasks import Task
from fedworth.models import served_models
from fedworth.tables import Rows
from fedworth_client.node.consent import allowed_models
from fedworth_client.node.policy import Policy


@dataclass(frozen=True)
class Family:
    """With default parameters, and all rows as one player. `why_not` is None if it is served."""

    model: str
    why_not: str | None
    tasks: dict[str, Task]


def preview(rows: Rows, policy: Policy) -> list[Family]:
    return [_family(name, rows, policy) for name in served_models()]


def served_under_auto(rows: Rows, policy: Policy) -> list[str]:
    """The models that an order of `auto` could try with this node."""
    if len(rows) < policy.fewest_rows_per_player:
        return []
    try:
        return allowed_models(Settings.from_json({"model": "auto"}), rows.schema, policy)
    except RefusalError:
        return []


def _family(name: str, rows: Rows, policy: Policy) -> Family:
    try:
        settings = Settings.from_json({"model": name}, regression=not rows.schema.classes)
        settings.check(rows.schema)
        tasks = settings.model.tasks(rows.schema.shape, len(rows.schema.classes), players=1)
    except InputError as error:
        return Family(name, str(error), {})
    why_not = None
    if name not in policy.models:
        why_not = "The policy's `models` leaves it out."
    elif len(rows) < policy.fewest_rows_per_player:
        why_not = "The file has fewer rows than `fewest_rows_per_player`."
    elif settings.model.expected_rounds(sites=1, batches=1) > policy.most_rounds:
        why_not = "It needs more rounds than `most_rounds`."
    return Family(name, why_not, tasks)
