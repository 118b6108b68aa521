"""How many rounds a job has had and has left, and when it will end, for its buyer to follow."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from fedworth.learning import Arrays, Exchange
from fedworth_marketplace.db.records import now
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import leases
from fedworth_marketplace.valuations.jobs import Job

REPORT_SECONDS = 0.5
TIMED_ROUNDS = 200
"""The latest so many give the time that a round takes."""


@dataclass(frozen=True)
class Standing:
    """What is left is None once the job has outrun the rounds that were expected of it."""

    rounds: int
    rounds_left: int | None
    seconds_left: float | None


class Pace:
    """A job has stages, each begun by `expect`: choosing its model, and each play of its game."""

    def __init__(
        self, report: Callable[[Standing], object], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._report, self._clock = report, clock
        self._rounds, self._reported_at = 0, clock()
        self.expect(0)

    def expect(self, rounds: int, trainings: int = 0) -> None:
        """Begin a stage. The job should end after about so many more rounds and trainings."""
        self._planned = trainings
        self._first, self._last = self._rounds, self._rounds + rounds
        self._batches = self._trainings = 0
        self._times = deque([self._clock()], maxlen=TIMED_ROUNDS + 1)

    def trained(self, batch: int) -> None:
        """A batch of so many trainings is done. From now on, their rounds stand for the rest."""
        self._trainings += batch
        self._batches += 1
        spent = self._rounds - self._first
        # The delivered model is a batch of its own.
        share = max(self._planned - self._trainings, 0) / self._trainings + 1 / self._batches
        self._last = self._rounds + round(spent * share)

    def counting(self, exchange: Exchange) -> Exchange:
        def counted(task: str, requests: Mapping[int, Arrays]) -> Mapping[int, Arrays]:
            replies = exchange(task, requests)
            self._rounds += 1
            self._times.append(moment := self._clock())
            if moment - self._reported_at >= REPORT_SECONDS:
                self._reported_at = moment
                self._report(self._standing())
            return replies

        return counted

    def _standing(self) -> Standing:
        if (left := self._last - self._rounds) <= 0:
            return Standing(self._rounds, None, None)
        each = (self._times[-1] - self._times[0]) / (len(self._times) - 1)
        return Standing(self._rounds, left, left * each)


def store(market: Marketplace, job: Job, standing: Standing) -> None:
    left, seconds = standing.rounds_left, standing.seconds_left
    with market.write() as books:
        valuation, _ = leases.held(books.session, job.id, job.lease)
        valuation.rounds = standing.rounds
        valuation.planned_rounds = None if left is None else standing.rounds + left
        valuation.expected_at = None if seconds is None else now() + timedelta(seconds=seconds)
