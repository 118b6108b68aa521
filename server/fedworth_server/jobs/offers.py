"""Who takes part in a job: the offer to the pool's nodes, and their checked answers."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from fedworth.engine import WHOLE, Preparation
from fedworth.errors import FedworthError, InputError
from fedworth.federation.coordinator import Failure, RemoteJob
from fedworth.federation.hub import Hub
from fedworth.federation.wire import PENDING
from fedworth.learning.row_vectors import linear_model
from fedworth.learning.sketch import Sketch, sketch_side
from fedworth.parameters import whole
from fedworth.proofs import Participation, verify_participation
from fedworth.valuation.players import MAX_PLAYERS
from fedworth_marketplace.db.records import now
from fedworth_marketplace.ledger import checks
from fedworth_marketplace.valuations.jobs import Job, PoolNode
from fedworth_server.jobs.context import JobContext
from fedworth_server.jobs.inputs import inputs_of
from fedworth_server.jobs.roster import Acceptance, Roster

MAX_ROWS = 10**9
OFFER_SECONDS = 1.0
REPEATS_PER_SECOND = 4
"""Of their offers, by all jobs that wait for owners together. A node takes one offer at a time."""
OFFLINE = Failure("away", "The node is offline.")


class Offer:
    """A job as it is put to nodes, at first and whenever one has lost it."""

    def __init__(
        self, job: Job, remote: RemoteJob, hub: Hub, prepared: Preparation, work: float | None
    ) -> None:
        """`work` is the estimate of a node's seconds for each 1,000 rows, for its policy."""
        self._job, self._remote, self._hub = job, remote, hub
        self._document = {
            "terms": job.terms_entry.decode(),
            "buyer_name": job.buyer_name,
            # A release may be noisier than the terms ask, if its reply says by how much.
            "any_noise": True,
            "work": work,
            **inputs_of(prepared),
        }
        classes = range(len(prepared.encoding.schema.classes))
        self._classes = classes if prepared.settings.by_class else range(WHOLE, WHOLE + 1)
        self._most_rows = MAX_PLAYERS if prepared.settings.by_row else MAX_ROWS
        self._sketched = job.terms.merge_copies and not prepared.settings.model.private
        self._side = sketch_side(prepared.encoding.width)
        inputs = prepared.encoding.schema
        families = prepared.settings.model.families(inputs.shape, len(inputs.classes))
        self.models = [family.name for family in families]
        """Those that the order may train as."""
        linear = linear_model(prepared.settings.model, inputs.shape, len(inputs.classes))
        self._besides = {linear.name} if linear and job.terms.row_values else set()
        self.node_ids: dict[str, int] = {}
        """By public key, of all that were asked."""

    def make(self, contributors: Mapping[str, str]) -> dict[str, Acceptance | Failure | None]:
        """Ask the nodes with these public keys. None is the answer of one that needs more time."""
        online = self._hub.online()
        asked = {online[key]: key for key in contributors if key in online}
        self.node_ids |= {key: node for node, key in asked.items()}
        documents, failures = self._remote.offer(asked, self._document)
        answers: dict[str, Acceptance | Failure | None] = dict.fromkeys(contributors, OFFLINE)
        answers |= {asked[node]: failure for node, failure in failures.items()}
        for node, document in documents.items():
            key = asked[node]
            try:
                pending = document == PENDING
                answers[key] = (
                    None if pending else self._acceptance(contributors[key], key, document)
                )
            except FedworthError as error:
                answers[key] = Failure("garbled", f"The node's acceptance is not valid. {error}")
        return answers

    def _acceptance(self, contributor: str, key: str, document: dict[str, Any]) -> Acceptance:
        match document:
            case {"participation": dict(signed), "classes": list(classes), "rows": list(rows)}:
                participation = Participation.from_json(signed)
            case _:
                raise InputError("It lacks its participation, classes or rows.")
        if participation.public_key != key:
            raise InputError("It is signed with another node's key.")
        verify_participation(participation, self._job.terms_hash)
        checks.ask_of(self._job.terms, [participation])
        known = self._classes
        classes = [whole("classes", y, known.start, known.stop - 1) for y in classes]
        rows = [_count("rows", count, self._most_rows) for count in rows]
        if not 0 < len(set(classes)) == len(classes) == len(rows):
            raise InputError("It must count the rows of each of its players once.")
        sketch = self._sketch(document.get("sketch"), sum(rows)) if self._sketched else None
        cells = tuple(zip(classes, rows, strict=True))
        distinct = _count("distinct", document.get("distinct", sum(rows)), sum(rows))
        models = self._served(document)
        return Acceptance(contributor, participation, cells, models, distinct, sketch)

    def _served(self, document: dict[str, Any]) -> frozenset[str]:
        """A node of the first release names none, and serves the one that it can read."""
        given = document.get("models", [self._job.terms.settings["model"]["name"]])
        named = given if isinstance(given, list) else []
        if not (served := frozenset(name for name in self.models if name in named)):
            raise InputError(f"It must name one or more of the models: {', '.join(self.models)}.")
        return served.union(name for name in self._besides if name in named)

    def _sketch(self, given: object, rows: int) -> Sketch:
        side = self._side
        numbers = given if isinstance(given, list) else []
        floats = len(numbers) == side**2 and all(type(each) is float for each in numbers)
        if not floats or not np.isfinite(numbers).all():
            raise InputError(f"It lacks a sketch of {side**2} finite numbers.")
        sketch = np.reshape(numbers, (side, side))
        # The count that is logged decides who represents a group, so it is the one that counts.
        sketch[-1, -1] = rows
        return sketch


def _count(name: str, given: object, most: int) -> int:
    """The buyer reads the error, so it quotes no count of rows."""
    if type(given) is not int or not 0 < given <= most:
        raise InputError(f"Its `{name}` is not a count of rows that the job can take.")
    return given


def collect_roster(
    context: JobContext, offer: Offer, unload: Callable[[], object]
) -> tuple[Roster, dict[str, str]]:
    """The roster, and why the others stay out. A contributor takes part with all its nodes.

    `unload` frees the job's memory, and is called if it has to wait for an owner.
    """
    job, approval = context.job, context.job.terms.approval_seconds
    deadline = job.started_at + timedelta(seconds=approval)
    acceptances: dict[str, Acceptance] = {}
    refusals: dict[str, str] = {}
    undecided: set[str] = set()

    def unsettled() -> list[PoolNode]:
        return [
            node
            for node in job.nodes
            if node.public_key in context.pool_keys() and node.public_key not in acceptances
            if node.contributor not in refusals
        ]

    while nodes := unsettled():
        answers = offer.make({node.public_key: node.contributor for node in nodes})
        for node in nodes:
            key = node.public_key
            match answers[key]:
                case Acceptance() as acceptance:
                    acceptances[key] = acceptance
                case Failure(kind="away") if context.may_be_reconnecting(key):
                    pass
                # An owner may restart its node while it thinks the offer over.
                case Failure(kind="away") if key in undecided and now() < deadline:
                    pass
                case Failure(reason=reason):
                    refusals[node.contributor] = reason
                case None if now() < deadline:
                    undecided.add(key)
                case None:
                    refusals[node.contributor] = (
                        f"The job was not approved, or the node not ready, in {approval} seconds."
                    )
        if not (nodes := unsettled()):
            break
        pause = OFFER_SECONDS
        if any(node.public_key in undecided for node in nodes):
            unload()
            context.park()
            # Never longer than it has waited, since a node that was only busy is soon ready.
            waited = (now() - job.started_at).total_seconds()
            spaced = context.counters.totals()["parked_jobs"] / REPEATS_PER_SECOND
            pause = max(pause, min(spaced, waited, approval - waited))
        context.wait(pause)

    agreed: defaultdict[str, list[Acceptance]] = defaultdict(list)
    present = context.pool_keys(fresh=True)
    for node in job.nodes:
        if node.public_key in present and node.contributor not in refusals:
            agreed[node.contributor].append(acceptances[node.public_key])
    for node in job.nodes:
        if node.contributor not in agreed:
            refusals.setdefault(node.contributor, "The node has left the pool.")
    # Unless all have a model in common, the one that most serve decides. A tie goes to the first.
    model = max(offer.models, key=lambda name: len(Roster(agreed).serving(name)))
    serving = {owner: agreed[owner] for owner in Roster(agreed).serving(model)}
    reason = (
        f"No model is served by all, so the job goes on with `{model}`, which most serve. "
        "A node of this contributor does not."
    )
    return Roster(serving), refusals | {owner: reason for owner in agreed if owner not in serving}
