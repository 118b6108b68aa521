"""The one way by which a job's answers leave the node."""

import time
from collections.abc import Mapping

from fedworth.federation.participant import RefusalError
from fedworth.learning import Arrays, Site
from fedworth.learning.interruption import interruptible
from fedworth.learning.tasks import Task
from fedworth_client.node.folder import NodeFolder
from fedworth_client.node.journal import Job, Journal


def check_open(folder: NodeFolder, job: Job) -> None:
    """Raise `RefusalError` unless the job may go on."""
    if folder.withdrawn:
        raise RefusalError("The node's owner has withdrawn it.")
    if job.decision == "declined":
        raise RefusalError("The node's owner declined the job.")
    if job.ended:
        raise RefusalError("The job has ended, and the node answers no more for it.")


def out_of_rounds(most: int) -> RefusalError:
    return RefusalError(f"The job needs more rounds than the node's policy allows: {most:,}.")


def check_hours(seconds: float, most: float | None) -> None:
    """Raise `RefusalError` if so much computing is more than the policy's `most` hours."""
    if most is not None and seconds > 3600 * most:
        raise RefusalError(f"The job needs more hours than the node's policy allows: {most:g}.")


class GuardedSite:
    """Answers only the tasks of the job's model, only so often and so long, and records each
    answer."""

    def __init__(
        self,
        site: Site,
        folder: NodeFolder,
        job: Job,
        tasks: Mapping[str, Task],
        most_rounds: int,
        most_hours: float | None,
    ) -> None:
        self._site, self._folder, self._tasks = site, folder, tasks
        self._valuation, self._turn, self._most_rounds = job.valuation, job.turn, most_rounds
        self._most_hours = most_hours
        self._journal: Journal | None = Journal(folder.path)

    def answer(self, task: str, request: Arrays) -> Arrays:
        if self._journal is None:
            raise RefusalError("The job has ended, and the node answers no more for it.")
        try:
            return self._answer(self._journal, task, request)
        except RefusalError as refusal:
            self._journal.refuse(self._valuation, str(refusal))
            raise

    def close(self) -> None:
        """End the job for good, unless a later offer of it has replaced this site."""
        journal, self._journal = self._journal, None
        if journal:
            with journal:
                if journal.job(self._valuation).turn == self._turn:
                    journal.end(self._valuation)
                    self._folder.held.pop(self._valuation, None)
                    self._folder.seconds.pop(self._valuation, None)

    def _answer(self, journal: Journal, task: str, request: Arrays) -> Arrays:
        job = journal.job(self._valuation)
        check_open(self._folder, job)
        if job.turn != self._turn:
            raise RefusalError("The job was offered again, and only the latest offer is served.")
        if not isinstance(task, str) or task not in self._tasks:
            raise RefusalError("The node was asked for a task that the job's model does not have.")
        if not self._tasks[task].fits(request):
            raise RefusalError(
                "The node was sent arrays that do not suit the job's model and the node's "
                "players, or numbers that are not finite."
            )
        if job.rounds >= self._most_rounds:
            raise out_of_rounds(self._most_rounds)
        reply = self._compute(task, request)
        shapes = {name: array.shape for name, array in reply.items()}
        size = sum(array.nbytes for array in reply.values())
        # Waiting for the disk in each of a thousand rounds would take longer than the trees do.
        synced = not self._tasks[task].continues
        if not journal.send(self._valuation, self._most_rounds, task, shapes, size, synced=synced):
            raise out_of_rounds(self._most_rounds)
        return reply

    def _compute(self, task: str, request: Arrays) -> Arrays:
        """By this thread's own clock, which stands while other jobs have the processor."""
        origin = time.thread_time() - self._folder.seconds.get(self._valuation, 0.0)

        def check() -> None:
            seconds = self._folder.seconds[self._valuation] = time.thread_time() - origin
            check_hours(seconds, self._most_hours)

        with interruptible(check):
            reply = self._site.answer(task, request)
        check()
        return reply
