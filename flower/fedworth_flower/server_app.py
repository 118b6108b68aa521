"""The SuperLink's half: one valuation of the nodes that are connected."""

import json
import time
from dataclasses import asdict, dataclass
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedworth.engine import WHOLE, PlayerCells, Run, payout_intervals
from fedworth.engine.run import Delivery
from fedworth.errors import InputError, NodeError
from fedworth.federation.coordinator import RemoteJob
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.learning import Cohort, Model, full_precision
from fedworth.parameters import whole
from fedworth.valuation import Estimate, Split
from fedworth.valuation.payouts.rule import owners_in
from fedworth.valuation.payouts.split import UNITS_PER_VALUE
from fedworth_flower.order import Order

POLL_SECONDS = 0.5
MAX_ROWS = 10**9

app = ServerApp()


@dataclass(frozen=True, order=True)
class Member:
    """Ordered by what a node says of itself, since node ids change from start to start."""

    name: str
    classes: list[int]
    rows: list[int]
    distinct: int
    node: int


@app.main()
@full_precision()
def main(grid: Grid, context: Context) -> None:
    order, game_id = Order.from_config(context.run_config), f"flower-{context.run_id}"
    prepared, job = order.prepared, RemoteJob(grid.send_and_receive, game_id)
    members = _members(job, _connected(grid, order), order)

    names = list(dict.fromkeys(member.name for member in members))
    cells = [[(names.index(member.name), y) for y in member.classes] for member in members]
    players = PlayerCells.of(cell for held in cells for cell in held)
    holdings = [
        players.holding(s.name, held, s.rows) for s, held in zip(members, cells, strict=True)
    ]
    exchange = job.exchange(
        [member.node for member in members], [member.name for member in members]
    )
    device = prepared.validation.features.device
    cohort = Cohort(holdings, exchange, device, MESSAGE_BYTES, base=prepared.base_site())
    prepared = prepared.with_model(prepared.settings.model.chosen(cohort, prepared.validation))
    run = Run(prepared, cohort, players, order.seed, rule=order.rule)
    forecast = run.forecast()
    print(f"Trainings: at most {forecast.trainings:,}. Rounds: about {forecast.rounds:,}.")
    for warning in forecast.warnings:
        print(f"Warning: {warning}")

    result = run.estimate(game_id)
    rows = {name: sum(each.distinct for each in members if each.name == name) for name in names}
    split = order.rule.split(order.budget or 0, owners_in(rows, result))
    delivery = run.deliver([*split.weights.values()])
    report = json.dumps(_report(order, result, split, prepared.settings.model, delivery))
    print(report)
    if order.out:
        order.out.mkdir()
        (order.out / "values.json").write_text(report + "\n", encoding="utf-8")
        if delivery.model:
            (order.out / "model.safetensors").write_bytes(delivery.model.to_bytes())


def _connected(grid: Grid, order: Order) -> list[int]:
    deadline = time.monotonic() + order.wait_seconds
    while len(nodes := list(grid.get_node_ids())) < order.min_nodes:
        if time.monotonic() >= deadline:
            raise NodeError(
                f"Only {len(nodes)} of {order.min_nodes} SuperNodes connected within "
                f"{order.wait_seconds:g} seconds. Start the others, or lower `min-nodes`."
            )
        time.sleep(POLL_SECONDS)
    return nodes


def _members(job: RemoteJob, nodes: list[int], order: Order) -> list[Member]:
    settings, encoding = order.prepared.settings, order.prepared.encoding
    offer = {"settings": settings.to_json(), "encoding": encoding.to_json()}
    acceptances, failures = job.offer(nodes, offer)
    reasons, members = {node: failure.reason for node, failure in failures.items()}, []
    known = range(len(encoding.schema.classes)) if settings.by_class else range(WHOLE, WHOLE + 1)
    for node, acceptance in acceptances.items():
        try:
            members.append(_member(node, acceptance, known))
        except InputError as error:
            reasons[node] = f"Its acceptance is not valid. {error}"
    for node, reason in reasons.items():
        print(f"Node {node} is left out. {reason}")
    if len(members) < order.min_nodes:
        raise NodeError(
            f"Only {len(members)} of {order.min_nodes} SuperNodes can take part. Mend those that "
            "are left out, or lower `min-nodes`."
        )
    return sorted(members)


def _member(node: int, acceptance: dict[str, Any], known: range) -> Member:
    match acceptance:
        case {"name": str(name), "classes": list(classes), "rows": list(rows)}:
            classes = [whole("classes", y, known.start, known.stop - 1) for y in classes]
            rows = [whole("rows", count, most=MAX_ROWS) for count in rows]
            if name.isprintable() and 0 < len(set(classes)) == len(classes) == len(rows):
                distinct = whole("distinct", acceptance.get("distinct", sum(rows)), most=sum(rows))
                return Member(name, classes, rows, distinct, node)
    raise InputError("It must give a printable name, and count each of its players' rows once.")


def _report(
    order: Order, result: Estimate, split: Split, model: Model, delivery: Delivery
) -> dict[str, Any]:
    """The document of `fedworth value --json`, with the warnings too."""
    columns: dict[str, Any] = {
        "player": list(split.weights),
        "value": result.values.tolist(),
        "stderr": result.stderr.tolist(),
        "validation_stderr": result.validation_stderr.tolist(),
        "interval": result.interval().tolist(),
        "weight": [weight / UNITS_PER_VALUE for weight in split.weights.values()],
    }
    if order.budget is not None:
        columns["payout"] = payouts = list(split.payouts.values())
        columns["payout_interval"] = payout_intervals(result, order.budget, payouts)
    values = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {
        "method": result.method,
        "exact": result.exact,
        "converged": result.converged,
        "trainings": result.trainings,
        "payout_rule": order.rule.name,
        "warnings": [*result.warnings, *delivery.warnings],
        "model": model.to_json(),
        "scores": delivery.scores and asdict(delivery.scores) | {"note": delivery.scores.note},
        "values": values,
    }
