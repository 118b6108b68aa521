"""Takes jobs from the queue, and sees each through in a thread of its own."""

import logging
import threading
import time
from dataclasses import dataclass

import torch
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from fedworth.errors import FedworthError, InputError, TrainingError
from fedworth.federation.hub import Hub
from fedworth.learning.interruption import interruptible
from fedworth.parameters import whole
from fedworth_marketplace.db.records import now
from fedworth_marketplace.errors import BehindError, TooLargeError
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import jobs, leases
from fedworth_marketplace.valuations.jobs import Job
from fedworth_marketplace.valuations.leases import LeaseLostError
from fedworth_marketplace.valuations.reasons import Reason
from fedworth_server.config.limits import Limits
from fedworth_server.jobs.context import Counters, JobContext, JobInterruptedError
from fedworth_server.jobs.runner import Runner
from fedworth_server.jobs.scheduler import Scheduler

log = logging.getLogger(__name__)

MAX_JOBS = 4
MAX_WAITING = 64
"""Claimed jobs beyond `most_jobs`. They wait for a node or a slot, and hold memory. Those that wait
for an owner's approval are parked, and do not count."""
TICK_SECONDS = 1.0
STOP_SECONDS = 5.0
SILENT_SECONDS = 120.0


@dataclass(frozen=True)
class Statistics:
    """The counts are totals since the coordinator was made."""

    alive: bool
    """Whether its loop runs, and has lately reached the queue."""
    running_jobs: int
    rounds: int
    round_seconds: float
    trainings: int
    drops: int


class Coordinator:
    def __init__(
        self,
        market: Marketplace,
        hub: Hub,
        device: torch.device,
        limits: Limits,
        *,
        most_jobs: int = MAX_JOBS,
    ) -> None:
        """At most `most_jobs` are at work at a time."""
        self._market, self._hub, self._device, self._limits = market, hub, device, limits
        self._most_claimed = whole("most_jobs", most_jobs) + MAX_WAITING
        self._scheduler, self._counters, self._started = Scheduler(most_jobs), Counters(), now()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._claimed: dict[str, tuple[JobContext, threading.Thread]] = {}
        self._last_tick = time.monotonic()

    def wake(self) -> None:
        """Look at the queue now: a job was ordered or cancelled."""
        self._wake.set()

    def stop(self) -> None:
        self._stop.set()
        for context, _ in list(self._claimed.values()):
            context.end()
        self._wake.set()

    def statistics(self) -> Statistics:
        totals = self._counters.totals()
        lately = time.monotonic() - self._last_tick < SILENT_SECONDS
        return Statistics(
            alive=lately and not self._stop.is_set(),
            running_jobs=totals["running_jobs"],
            rounds=totals["rounds"],
            round_seconds=totals["round_nanoseconds"] / 1e9,
            trainings=totals["trainings"],
            drops=totals["drops"],
        )

    def work(self) -> None:
        """Run jobs until `stop`, and then leave those that are unfinished to be resumed."""
        try:
            while not self._stop.is_set():
                self._wake.clear()
                try:
                    self._renew()
                    self._claim()
                    self._last_tick = time.monotonic()
                except BehindError:
                    # /readyz says so, and the jobs stay as they are until the database is mended.
                    self._last_tick = time.monotonic()
                except Exception:
                    log.exception("The queue cannot be read or written.")
                    self._stop.wait(TICK_SECONDS)
                if not self._stop.is_set():
                    self._wake.wait(min(TICK_SECONDS, leases.LEASE_SECONDS / 4))
        finally:
            self._hand_back()

    def _renew(self) -> None:
        self._claimed = {job: held for job, held in self._claimed.items() if held[1].is_alive()}
        if numbers := {job: context.job.lease for job, (context, _) in self._claimed.items()}:
            for job in leases.renew(self._market, numbers):
                self._claimed[job][0].end()

    def _claim(self) -> None:
        """One job. As it takes its slot, it wakes the loop for the next."""
        loaded = sum(not context.parked for context, _ in self._claimed.values())
        room = loaded < self._most_claimed and self._scheduler.has_room()
        most_refunds = self._limits.max_refunds_per_day
        if room and (job := jobs.claim(self._market, list(self._claimed), most_refunds)):
            context = JobContext(
                self._market, job, self._scheduler, self._counters, self._started, self.wake
            )
            thread = threading.Thread(target=self._run, args=(context,), name=job.id, daemon=True)
            self._claimed[job.id] = context, thread
            thread.start()

    def _hand_back(self) -> None:
        self.stop()
        deadline = time.monotonic() + STOP_SECONDS
        for context, thread in self._claimed.values():
            thread.join(max(deadline - time.monotonic(), 0))
            try:
                leases.release(self._market, context.job.id, context.job.lease)
            except Exception:
                log.exception("%s can be resumed only when its lease has run out.", context.job.id)

    def _run(self, context: JobContext) -> None:
        job = context.job
        log.info("%s %s.", job.id, "started" if job.lease == leases.FIRST else "was resumed")
        self._counters.add(running_jobs=1)
        try:
            self._run_to_end(context)
        except Exception:
            log.exception("%s is left until its lease runs out, and is then resumed.", job.id)
        finally:
            self._counters.add(running_jobs=-1)
            context.unpark()
            self._scheduler.leave(job.id)
            self.wake()

    def _run_to_end(self, context: JobContext) -> None:
        job, runner = context.job, None
        try:
            context.work()
            # The server computes too, as on the buyer's own rows.
            with interruptible(context.check):
                runner = Runner(context, self._hub, self._device, self._limits)
                split = runner.settle()
            log.info("%s was %s.", job.id, "refunded" if split.refund else "settled")
        except (JobInterruptedError, LeaseLostError):
            if self._stop.is_set():
                log.info("%s is left for the next start.", job.id)
                return
            log.info("%s was cancelled, or taken over by another coordinator.", job.id)
        except (OperationalError, PoolTimeoutError):
            # A database that is away for a moment is no reason to give up an hour's work.
            raise
        except BehindError as error:
            log.error("%s waits, neither settled nor refunded. %s", job.id, error)
            leases.release(self._market, job.id, job.lease)
        except FedworthError as error:
            log.warning("%s failed: %s", job.id, error)
            self._fail(job, _reason(error) if runner else Reason.UNPREPARED)
        except Exception:
            log.exception("%s failed.", job.id)
            self._fail(job, Reason.FAILED)
        self._scheduler.leave(job.id)
        if runner and jobs.has_ended(self._market, job.id):
            runner.close()

    def _fail(self, job: Job, reason: Reason) -> None:
        if jobs.fail(self._market, job.id, reason, lease=job.lease):
            log.warning("%s was refunded.", job.id)


def _reason(error: FedworthError) -> Reason:
    """By its kind alone, since its text may hold a number that follows from contributors' rows."""
    if isinstance(error, TooLargeError):
        return Reason.TOO_LARGE
    if isinstance(error, InputError):
        return Reason.UNFIT
    return Reason.UNTRAINED if isinstance(error, TrainingError) else Reason.FAILED
