"""A node's half of a job, as a Flower `ClientApp`."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from fedworth.errors import FedworthError
from fedworth.federation.wire import (
    FORGOTTEN,
    MAX_MESSAGE_BYTES,
    OUT_OF_MEMORY,
    PENDING,
    pack,
    unpack,
)
from fedworth.learning import Arrays, Site, full_precision
from fedworth.learning.devices import is_out_of_memory
from fedworth.learning.interruption import check_interrupted, interruptible

log = logging.getLogger(__name__)

MAX_JOBS = 8
"""Beyond these, the job that has been idle longest is forgotten. If it goes on, it is offered
again, as after a restart."""
JOIN_WAIT_SECONDS = 5.0
SLICE_SECONDS, PAUSE_SECONDS = 0.01, 0.19
"""A round that gives way computes and pauses so long, in turn."""
LONG_SECONDS, SHORTER = 0.05, 4
"""A round that has computed so long gives way to jobs whose rounds are so many times shorter."""
FAVOURED_SECONDS = 60.0
"""From a job's acceptance. None gives way to it after that, or endless short rounds would rule."""
BETWEEN_ROUNDS_SECONDS = 1.0
"""A job counts as at work for so long after its acceptance or a round."""
_ENVELOPE_BYTES = 2**12

Join = Callable[[dict[str, Any]], tuple[Site | None, dict[str, Any]]]
"""From a job's offer to the site that will serve it, and the acceptance to send back; or to None
and `PENDING`. It is never called twice at once. If a site has `close`, that is called when its job
is over for good, and not when the job is only forgotten."""


class RefusalError(FedworthError):
    """The one kind of error whose text a node sends to the coordinator. It must hold no data."""


@dataclass
class _Job:
    offer: dict[str, Any]
    site: Site | None
    acceptance: dict[str, Any]
    # A restarted coordinator may ask while a round of the dead one is still being computed.
    busy: threading.Lock = field(default_factory=threading.Lock)
    round_seconds: float = 0.0
    """Of computing, in its latest round."""
    accepted: float = field(init=False)
    at_work_until: float = field(init=False)

    def __post_init__(self) -> None:
        self.accepted = time.monotonic()
        self.at_work_until = self.accepted + BETWEEN_ROUNDS_SECONDS

    def is_favoured(self) -> bool:
        return time.monotonic() < min(self.at_work_until, self.accepted + FAVOURED_SECONDS)

    def end(self) -> None:
        with self.busy:
            site, self.site = self.site, None
            if close := getattr(site, "close", None):
                close()


class _Jobs:
    """The jobs that a node holds. Rounds of different jobs run side by side."""

    def __init__(self, join: Join) -> None:
        self._join, self._joining, self._lock = join, threading.Lock(), threading.Lock()
        self._held: dict[str, _Job] = {}
        self._computing = threading.Semaphore(MAX_JOBS)

    def accept(self, name: str, offer: dict[str, Any]) -> dict[str, Any]:
        if not self._joining.acquire(timeout=JOIN_WAIT_SECONDS):
            return PENDING
        try:
            # A restarted coordinator gets the rows that were agreed on, whatever the file holds.
            if (job := self._use(name)) and job.offer == offer:
                return job.acceptance
            site, acceptance = self._join(offer)
            with self._lock:
                if site is not None:
                    self._held[name] = _Job(offer, site, acceptance)
                for idle in list(self._held)[:-MAX_JOBS]:
                    del self._held[idle]
            return acceptance
        finally:
            self._joining.release()

    def answer(self, name: str, task: str, request: Arrays) -> Arrays:
        if job := self._use(name):
            with job.busy, self._turn(), self._giving_way(job):
                if job.site is not None:
                    return job.site.answer(task, request)
        raise RefusalError(FORGOTTEN)

    def end(self, name: str) -> None:
        with self._lock:
            job = self._held.pop(name, None)
        if job:
            job.end()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Only so many rounds are computed at once. Offers wait for none of them."""
        while not self._computing.acquire(timeout=0.2):
            check_interrupted()
        try:
            yield
        finally:
            self._computing.release()

    @contextmanager
    def _giving_way(self, job: _Job) -> Iterator[None]:
        """Merely sharing the interpreter with a long round slows a short one several times over."""
        origin, job.round_seconds, job.at_work_until = time.thread_time(), 0.0, math.inf

        def check() -> None:
            if (seconds := time.thread_time() - origin) < job.round_seconds + SLICE_SECONDS:
                return
            job.round_seconds = seconds
            with self._lock:
                others = [each.round_seconds for each in self._held.values() if each.is_favoured()]
            if seconds > max(LONG_SECONDS, SHORTER * min(others, default=math.inf)):
                time.sleep(PAUSE_SECONDS)

        try:
            with interruptible(check):
                yield
        finally:
            job.round_seconds = time.thread_time() - origin
            job.at_work_until = time.monotonic() + BETWEEN_ROUNDS_SECONDS

    def _use(self, name: str) -> _Job | None:
        with self._lock:
            if job := self._held.pop(name, None):
                self._held[name] = job
            return job


def guarded(message: Message, context: Context, answer: Callable[..., Message]) -> Message:
    """A mod, without which Flower would send an exception's text, and that can quote rows."""
    try:
        with full_precision():
            return answer(message, context)
    except RefusalError as refusal:
        if (reason := str(refusal)) != FORGOTTEN:
            log.warning("Refused: %s", reason)
    except Exception as error:
        log.error("Could not answer: %s", error, exc_info=not isinstance(error, FedworthError))
        failed = "The node failed. The cause is in its own log."
        reason = OUT_OF_MEMORY if is_out_of_memory(error) else failed
    return Message(Error(code=1, reason=reason), reply_to=message)


def site_app(join: Join, device: torch.device) -> ClientApp:
    jobs, app = _Jobs(join), ClientApp(mods=[guarded])

    @app.query("join")
    def _join(message: Message, _: Context) -> Message:
        document, _arrays = unpack(message.content)
        return Message(pack(jobs.accept(document["job"], document["offer"])), reply_to=message)

    @app.train("round")
    def _round(message: Message, _: Context) -> Message:
        document, request = unpack(message.content)
        on_device = {name: array.to(device) for name, array in request.items()}
        reply = jobs.answer(document["job"], document["task"], on_device)
        if sum(array.nbytes for array in reply.values()) > MAX_MESSAGE_BYTES - _ENVELOPE_BYTES:
            raise RefusalError(f"The node's reply would pass {MAX_MESSAGE_BYTES >> 20} MiB.")
        return Message(pack({}, reply), reply_to=message)

    @app.query("leave")
    def _leave(message: Message, _: Context) -> Message:
        jobs.end(unpack(message.content)[0]["job"])
        return Message(RecordDict(), reply_to=message)

    return app
