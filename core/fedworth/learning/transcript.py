"""A site's rounds as they are recorded, hashed, and answered again without the site."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedworth.errors import VerificationError
from fedworth.learning.sites import Arrays
from fedworth.learning.tasks import COALITIONS, Task

TOLERANCE = 1e-4
"""How far a request's numbers may be from the recorded ones, as a part of their size. Another
machine rounds differently."""


@dataclass(frozen=True)
class Round:
    task: str
    request: Arrays
    reply: Arrays


class Chain:
    """The hash chain of a site's rounds. A request that is sent again replaces the last link,
    since the coordinator may never have got the first reply."""

    def __init__(self, start: bytes) -> None:
        self.head = self._before = start
        self._asked = b""

    def add(self, step: Round) -> None:
        asked = _digest(step.task, step.request)
        if asked != self._asked:
            self._before, self._asked = self.head, asked
        self.head = hashlib.sha256(self._before + asked + _digest("", step.reply)).digest()


class TranscriptSite:
    """Gives the reply that a site once gave to the same request, or raises `VerificationError`.

    Where each coalition gets an answer of its own, each is looked up by itself. So it does not
    matter in which round a solver lets a finished one leave the batch.
    """

    def __init__(self, name: str, rounds: Sequence[Round], tasks: Mapping[str, Task]) -> None:
        self._name, self._tasks, self._last = name, tasks, -1
        self._known: defaultdict[bytes, list[tuple[int, Tensor, Arrays]]] = defaultdict(list)
        for number, each in enumerate(rounds):
            if each.task not in tasks or not tasks[each.task].fits(each.request):
                raise VerificationError(f"{name} is said to answer what its model never asks.")
            for part in self._parts(each):
                self._known[_exact(part)].append((number, _inexact(part), part.reply))

    def answer(self, task: str, request: Arrays) -> Arrays:
        replies = [self._find(part) for part in self._parts(Round(task, request, {}))]
        return {name: torch.cat([each[name] for each in replies]) for name in replies[0]}

    def _find(self, asked: Round) -> Arrays:
        known, numbers = self._known[_exact(asked)], _inexact(asked)
        if self._tasks[asked.task].continues:
            known = [each for each in known if each[0] == self._last + 1]
        if known:
            distances = (torch.stack([each[1] for each in known]) - numbers).norm(dim=1)
            if distances.min() <= TOLERANCE * numbers.norm():
                self._last, _, reply = known[int(distances.argmin())]
                return reply
        raise VerificationError(
            f"{self._name} was never sent a request that these terms and files lead to "
            f"(`{asked.task}`). Its coalitions were trained in another way."
        )

    def _parts(self, whole: Round) -> Iterator[Round]:
        task = self._tasks[whole.task]
        if not all(shape[0] == COALITIONS for shape in task.reply.values()):
            yield whole
            return
        own = [name for name, shape in task.request.items() if shape[0] == COALITIONS]
        for at in range(len(whole.request[own[0]])):
            request = whole.request | {name: whole.request[name][at : at + 1] for name in own}
            reply = {name: array[at : at + 1] for name, array in whole.reply.items()}
            yield Round(whole.task, request, reply)


def copied(arrays: Arrays) -> Arrays:
    """On the CPU. Sites and trainers may write over the arrays that they are given."""
    layout = torch.contiguous_format
    return {name: each.to("cpu", copy=True, memory_format=layout) for name, each in arrays.items()}


def _exact(asked: Round) -> bytes:
    """A hash of all that must be equal."""
    shapes = sorted((name, *array.shape) for name, array in asked.request.items())
    exact = {name: array for name, array in asked.request.items() if not array.is_floating_point()}
    return _digest(f"{asked.task} {shapes}", exact)


def _inexact(asked: Round) -> Tensor:
    arrays = (array for _, array in sorted(asked.request.items()) if array.is_floating_point())
    return torch.cat([torch.zeros(1, dtype=torch.float64), *(each.flatten() for each in arrays)])


def _digest(task: str, arrays: Arrays) -> bytes:
    digest = hashlib.sha256(f"{task}\n".encode())
    for name, array in sorted(arrays.items()):
        plain = array.numpy(force=True)
        digest.update(f"{name} {plain.dtype} {plain.shape}\n".encode())
        digest.update(plain.tobytes())
    return digest.digest()
