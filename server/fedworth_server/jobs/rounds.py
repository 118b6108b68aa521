"""Rounds with nodes that may go away and come back. A round is answered by all, or not at all."""

import time
from collections.abc import Mapping, Sequence

from fedworth.engine import Preparation
from fedworth.federation.coordinator import ROUND_SECONDS, Failure, RemoteJob, site_error
from fedworth.federation.hub import Hub
from fedworth.learning import Arrays, Exchange
from fedworth.learning.faults import Fault, SiteError
from fedworth_marketplace.valuations.rosters import NodeLeftError
from fedworth_server.jobs.context import Shift
from fedworth_server.jobs.offers import OFFLINE, Offer
from fedworth_server.jobs.roster import Seat

RETRY_SECONDS = 0.25

_CHANGED = Fault("changed", "Its node came back with other data than it had agreed with.")


class Attendance:
    def __init__(self, shift: Shift, hub: Hub, prepared: Preparation) -> None:
        self._shift, self._hub, self._absence = shift, hub, shift.job.terms.absence_seconds
        patience = max(ROUND_SECONDS, self._absence)
        self._remote = RemoteJob(hub.watched(self._meanwhile), shift.job.id, patience)
        self.offer = Offer(shift.job, self._remote, hub, prepared)
        self._seats: Sequence[Seat] = ()
        self._present: set[str] = set()
        """The keys of the nodes that have shown their data since they were last missed."""

    def welcome(self, seats: Sequence[Seat]) -> None:
        """These have just accepted."""
        self._present |= {seat.key for seat in seats}

    def exchange(self, seats: Sequence[Seat], names: Sequence[str]) -> Exchange:
        """Its rounds raise `SiteError` for those who must be dropped, or `NodeLeftError`."""
        self._seats = seats

        def carry(task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
            started = time.monotonic_ns()
            replies = self._round(task, requests, names)
            self._shift.tally.add(rounds=1, round_nanoseconds=time.monotonic_ns() - started)
            self._shift.work()
            return replies

        return carry

    def dismiss(self) -> None:
        """Tell the nodes that the job is over, even if its shift is."""
        self._remote.close(self._hub)

    def _round(
        self, task: str, requests: Mapping[int, Arrays], names: Sequence[str]
    ) -> dict[int, Arrays]:
        replies: dict[int, Arrays] = {}
        missed: dict[int, float] = {}
        while owed := [site for site in requests if site not in replies]:
            self._meanwhile()
            failures = self._readmit(owed, names)
            asked = {self.offer.node_ids[self._seats[s].key]: s for s in owed if s not in failures}
            answers, failed = self._remote.ask(task, {n: requests[s] for n, s in asked.items()})
            replies |= {asked[node]: arrays for node, arrays in answers.items()}
            failures |= {asked[node]: failure for node, failure in failed.items()}

            again, lasting = failures.keys() & missed.keys(), {}
            for site, failure in failures.items():
                if failure.kind not in ("away", "forgot"):
                    lasting[site] = failure
                    continue
                self._present.discard(self._seats[site].key)
                # The clock runs until the round is answered, however often the node shows up.
                away = time.monotonic() - missed.setdefault(site, time.monotonic())
                if away > self._absence and not self._shift.may_be_dialling(self._seats[site].key):
                    reason = f"Its node was away for more than {self._absence} seconds."
                    lasting[site] = Failure("away", reason)
            if lasting:
                self._shift.check()
                raise site_error(lasting, names)
            if again:
                self._shift.wait(RETRY_SECONDS)
        return replies

    def _readmit(self, sites: Sequence[int], names: Sequence[str]) -> dict[int, Failure]:
        """Offer the job again to those who were missed. Gives those who cannot be asked."""
        missed = {s: self._seats[s] for s in sites if self._seats[s].key not in self._present}
        if not missed:
            return {}
        answers = self.offer.make({seat.key: seat.contributor for seat in missed.values()})
        failures, changed = {}, {}
        for site, seat in missed.items():
            match answers[seat.key]:
                case Seat() as shown if shown.holds_the_same(seat):
                    self._present.add(seat.key)
                case Seat():
                    changed[site] = _CHANGED
                case None | Failure(kind="silent"):
                    failures[site] = OFFLINE
                case Failure() as failure:
                    failures[site] = failure
        if changed:
            raise SiteError(changed, names)
        return failures

    def _meanwhile(self) -> None:
        self._shift.meanwhile()
        present = self._shift.pool_keys()
        if any(seat.key not in present for seat in self._seats):
            raise NodeLeftError("A player's node has left the pool.")
