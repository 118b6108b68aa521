"""Rounds with nodes that may go away and come back. A round is answered by all, or not at all."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from fedworth.engine import Preparation
from fedworth.federation.coordinator import ROUND_SECONDS, Failure, RemoteJob, site_error
from fedworth.federation.hub import Hub
from fedworth.learning import Arrays, Exchange
from fedworth.learning.faults import Fault, SiteError
from fedworth_marketplace.valuations.rosters import NodeLeftError
from fedworth_server.jobs.context import JobContext
from fedworth_server.jobs.offers import OFFLINE, Offer
from fedworth_server.jobs.roster import Acceptance

RETRY_SECONDS = 0.25

_CHANGED = Fault("changed", "Its node came back with other data than it had agreed with.")


class Rounds:
    def __init__(
        self, context: JobContext, hub: Hub, prepared: Preparation, work: float | None
    ) -> None:
        self._context, self._hub, self._absence = context, hub, context.job.terms.absence_seconds
        patience = max(ROUND_SECONDS, self._absence)
        send = partial(hub.send_and_receive, meanwhile=self._meanwhile)
        self._remote = RemoteJob(send, context.job.id, patience)
        self.offer = Offer(context.job, self._remote, hub, prepared, work)
        self._acceptances: Sequence[Acceptance] = ()
        self._present: set[str] = set()
        """The keys of the nodes that have shown their data since they were last missed."""

    def mark_present(self, acceptances: Sequence[Acceptance]) -> None:
        """These have just accepted."""
        self._present |= {acceptance.key for acceptance in acceptances}

    def exchange(self, acceptances: Sequence[Acceptance], names: Sequence[str]) -> Exchange:
        """Its rounds raise `SiteError` for those who must be dropped, or `NodeLeftError`."""
        self._acceptances = acceptances

        def carry(task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
            started = time.monotonic_ns()
            replies = self._round(task, requests, names)
            self._context.counters.add(rounds=1, round_nanoseconds=time.monotonic_ns() - started)
            self._context.work()
            return replies

        return carry

    def close(self) -> None:
        """Tell the nodes that the job is over, even if it was interrupted."""
        self._remote.close(self._hub.send_and_receive)

    def _round(
        self, task: str, requests: Mapping[int, Arrays], names: Sequence[str]
    ) -> dict[int, Arrays]:
        replies: dict[int, Arrays] = {}
        missed: dict[int, float] = {}
        while owed := [site for site in requests if site not in replies]:
            self._meanwhile()
            failures = self._readmit(owed, names)
            asked = {
                self.offer.node_ids[self._acceptances[s].key]: s for s in owed if s not in failures
            }
            answers, failed = self._remote.ask(task, {n: requests[s] for n, s in asked.items()})
            replies |= {asked[node]: arrays for node, arrays in answers.items()}
            failures |= {asked[node]: failure for node, failure in failed.items()}

            again, lasting = failures.keys() & missed.keys(), {}
            for site, failure in failures.items():
                if failure.kind not in ("away", "forgot"):
                    lasting[site] = failure
                    continue
                self._present.discard(self._acceptances[site].key)
                # The clock runs until the round is answered, however often the node shows up.
                away = time.monotonic() - missed.setdefault(site, time.monotonic())
                if away > self._absence and not self._context.may_be_reconnecting(
                    self._acceptances[site].key
                ):
                    reason = f"Its node was away for more than {self._absence} seconds."
                    lasting[site] = Failure("away", reason)
            if lasting:
                self._context.check()
                raise site_error(lasting, names)
            if again:
                self._context.wait(RETRY_SECONDS)
        return replies

    def _readmit(self, sites: Sequence[int], names: Sequence[str]) -> dict[int, Failure]:
        """Offer the job again to those who were missed. Gives those who cannot be asked."""
        missed = {
            s: self._acceptances[s] for s in sites if self._acceptances[s].key not in self._present
        }
        if not missed:
            return {}
        answers = self.offer.make(
            {acceptance.key: acceptance.contributor for acceptance in missed.values()}
        )
        failures, changed = {}, {}
        for site, acceptance in missed.items():
            match answers[acceptance.key]:
                case Acceptance() as shown if shown.holds_the_same(acceptance):
                    self._present.add(acceptance.key)
                case Acceptance():
                    changed[site] = _CHANGED
                case None | Failure(kind="silent"):
                    failures[site] = OFFLINE
                case Failure() as failure:
                    failures[site] = failure
        if changed:
            raise SiteError(changed, names)
        return failures

    def _meanwhile(self) -> None:
        self._context.meanwhile()
        present = self._context.pool_keys()
        if any(acceptance.key not in present for acceptance in self._acceptances):
            raise NodeLeftError("A player's node has left the pool.")
