"""The node's journal, and the owner's decisions in it."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fedworth_cli.arguments.options import Json
from fedworth_cli.node.checking import HISTOGRAMS, shown_arrays
from fedworth_cli.node.options import DEFAULT_HOME, Home, command
from fedworth_cli.printing import output
from fedworth_cli.printing.receipts import outcome
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client.node.journal import Job, Journal, Round

Valuation = Annotated[str, Argument(help="The job's id, from `fedworth node jobs`.")]
MAX_LISTED_ROUNDS = 50


def jobs(
    valuation: Annotated[
        str | None, Argument(help="Show this job's terms, and all that was sent for it.")
    ] = None,
    pending: Annotated[bool, Option("--pending", help="Only those that wait for you.")] = False,
    home: Home = DEFAULT_HOME,
    as_json: Json = False,
) -> None:
    """List every job that the node was offered, and what it sent.

    \b
    Examples:
      fedworth node jobs --pending
      fedworth node jobs valuation_0a1b --json
    """
    with _journal(home) as journal:
        if valuation:
            _say_job(journal.job(valuation), journal.rounds(valuation), home, as_json=as_json)
            return
        listed = [_document(job) for job in journal.jobs() if job.state == "pending" or not pending]
    if as_json:
        output.say_json(listed)
    elif not listed:
        output.say("No job waits for you." if pending else "The node has been offered no job.")
    else:
        output.say_table(
            ["offered", "job", "buyer", "model", "state", "budget", "rounds", "bytes sent"],
            (
                [
                    *(job[key] for key in ("offered", "valuation")),
                    _buyer(job),
                    *(job[key] for key in ("model", "state")),
                    _budget(job),
                    *(f"{job[key]:,}" for key in ("rounds", "bytes")),
                ]
                for job in listed
            ),
            left=5,
        )
        output.note(f"For terms, reasons and what was sent: {command('jobs JOB', home)}")


def approve(valuation: Valuation, home: Home = DEFAULT_HOME, as_json: Json = False) -> None:
    """Let the node take part in a job that waits. The rest of the policy still holds.

    \b
    Example:
      fedworth node approve valuation_0a1b
    """
    _decide(valuation, home, approved=True, as_json=as_json)


def decline(valuation: Valuation, home: Home = DEFAULT_HOME, as_json: Json = False) -> None:
    """Refuse a job that waits, or stop answering one that runs. This is final.

    \b
    Example:
      fedworth node decline valuation_0a1b
    """
    _decide(valuation, home, approved=False, as_json=as_json)


def privacy(home: Home = DEFAULT_HOME, as_json: Json = False) -> None:
    """Show how much of the privacy budget the releases of private_ridge have spent.

    \b
    Example:
      fedworth node privacy --home node
    """
    from fedworth_client.node.policy import read_policy

    with _journal(home) as journal:
        plain = sum(job.rounds > 0 and _model(job) != "private_ridge" for job in journal.jobs())
    rules = read_policy(home)

    from fedworth_client.node.releases import Releases

    spent = Releases(home, rules.epsilon_limit, rules.delta_limit).spent()
    if as_json:
        limits = {"epsilon_limit": rules.epsilon_limit, "delta_limit": rules.delta_limit}
        output.say_json(spent._asdict() | limits | {"jobs_without_guarantee": plain})
        return
    output.say(f"ε spent: {spent.epsilon:g} of {rules.epsilon_limit:g}")
    output.say(f"δ spent: {spent.delta:g} of {rules.delta_limit:g}")
    if plain:
        output.say(f"Jobs answered under other models, which no budget covers: {plain:,}")


def _journal(home: Path) -> "Journal":
    from fedworth_client.node.folder import open_enrolment
    from fedworth_client.node.journal import Journal

    return Journal(open_enrolment(home).path)


def _decide(valuation: str, home: Path, *, approved: bool, as_json: bool) -> None:
    with _journal(home) as journal:
        job = journal.decide(valuation, approved=approved)
    if as_json:
        output.say_json(_document(job))
    elif approved:
        output.say(
            f"Approved. The running node joins {valuation}, for {_buyer(_document(job))}, when it "
            "is next offered."
        )
    else:
        output.say(f"Declined. The node sends nothing more for {valuation}.")


def _say_job(job: "Job", rounds: list["Round"], home: Path, *, as_json: bool) -> None:
    from fedworth_client.node.folder import open_witness

    kept = open_witness(home).receipts() if job.state == "ended" else []
    paid = next((outcome(each) for each in kept if each.valuation == job.valuation), None)
    document = _document(job) | {"outcome": paid}
    if as_json:
        sent = [asdict(each) | {"time": _time(each.time)} for each in rounds]
        output.say_json(document | {"acceptance": job.acceptance, "sent": sent})
        return
    facts = {key: document[key] for key in ("state", "reason", "outcome", "offered", "decide_by")}
    facts |= {"buyer": _buyer(document), "budget": _budget(document), "your ask": _ask(job, home)}
    facts |= {"conditions": _conditions(job), "licence": document["licence"]}
    for key, value in (facts | job.terms.ordered).items():
        if isinstance(value, dict):
            value = ", ".join(f"{k} {v}" for k, v in value.items() if v is not None)
        if value is not None:
            output.say(f"{key.replace('_', ' ') + ':':<15}{str(value).removeprefix('name ')}")
    served = (job.acceptance or {}).get("models", [])
    if served:
        output.say(f"{'served:':<15}{', '.join(served)}")
    if "trees" in served or (job.state == "pending" and _model(job) in ("trees", "auto")):
        output.say(f"\n{HISTOGRAMS}")
    if job.state == "pending":
        output.say(f"\nTo take part: {command(f'approve {job.valuation}', home)}")
    if job.acceptance:
        counts = ", ".join(f"{count:,}" for count in job.acceptance["rows"])
        output.say(f"\nSent on agreeing: a salted hash of the rows, and their count ({counts}).")
        if distinct := job.acceptance.get("distinct"):
            output.say(f"Also the count of distinct rows ({distinct:,}).")
        if sketch := job.acceptance.get("sketch"):
            output.say(f"Also a sketch of {len(sketch):,} sums, by which copies are found.")
    if len(rounds) > MAX_LISTED_ROUNDS:
        tasks = dict.fromkeys(each.task for each in rounds)
        output.say_table(
            ["task", "first", "last", "largest arrays sent", "rounds", "bytes"],
            (_totals([each for each in rounds if each.task == task]) for task in tasks),
            left=4,
        )
        output.note(f"For every round: {command(f'jobs {job.valuation} --json', home)}")
    elif rounds:
        output.say_table(
            ["round", "time", "task", "arrays sent", "bytes"],
            (
                [str(r.number), _time(r.time), r.task, shown_arrays(r.arrays), f"{r.bytes:,}"]
                for r in rounds
            ),
            left=4,
        )


def _totals(rounds: list["Round"]) -> list[str]:
    """Of the rounds of one task."""
    largest, sent = max(rounds, key=lambda each: each.bytes), sum(each.bytes for each in rounds)
    times = _time(rounds[0].time), _time(rounds[-1].time)
    return [largest.task, *times, shown_arrays(largest.arrays), f"{len(rounds):,}", f"{sent:,}"]


def _document(job: "Job") -> dict[str, Any]:
    terms = job.terms
    return {
        "valuation": job.valuation,
        "state": job.state,
        "reason": job.refusal,
        "offered": _time(job.first_offered),
        "decide_by": _time(job.decide_by) if job.state == "pending" else None,
        "buyer": terms.buyer,
        "buyer_name": job.buyer_name,
        "budget": terms.budget,
        "ask": job.ask,
        "conditions": terms.conditions and terms.conditions.model_dump(),
        "currency": terms.currency,
        "decimals": terms.decimals,
        "licence": terms.licence,
        "model": _model(job),
        "settings": terms.ordered,
        "rounds": job.rounds,
        "bytes": job.bytes,
    }


def _buyer(job: dict[str, Any]) -> str:
    return f"{job['buyer_name']} ({job['buyer']})" if job["buyer_name"] else str(job["buyer"])


def _ask(job: "Job", home: Path) -> str | None:
    """Of a job that waits, the one that the node would agree on now."""
    from fedworth_client.node.policy import read_policy

    terms, ask = job.terms, job.ask
    if job.state in ("pending", "approved"):
        stated = read_policy(home).ask_in(terms.decimals)
        ask = terms.default_ask if stated is None else stated
    return Currency(terms.currency, terms.decimals).format(ask) if ask else None


def _conditions(job: "Job") -> str | None:
    if (conditions := job.terms.conditions) is None:
        return None
    count = len(conditions.require)
    named = f"the data of {count:,} named contributor{'s' * (count > 1)}" if count else ""
    wanted = " and ".join(filter(None, [conditions.guarantee(job.terms.metric), named]))
    return f"Nobody is paid unless the model has {wanted}."


def _model(job: "Job") -> str:
    """Refused terms are kept too, so their settings may be anything."""
    model = job.terms.ordered.get("model")
    return str(model.get("name") if isinstance(model, dict) else model)


def _budget(job: dict[str, Any]) -> str:
    return Currency(job["currency"], job["decimals"]).format(job["budget"])


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
