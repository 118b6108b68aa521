"""Buyers' files are read in worker processes, under caps on processor time and memory.

A small file can take minutes and gigabytes to read. A thread can be neither capped nor stopped, and
would keep the interpreter from the server's other work. A worker imports no PyTorch, serves one
file after another, and ends when its server does. Messages are JSON and raw bytes.
"""

import atexit
import json
import logging
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from fedworth.errors import InputError
from fedworth.tables import Rows, Schema, conform, read_table
from fedworth.tables.sparse import from_parts
from fedworth_marketplace.errors import TooLargeError
from fedworth_server.config.limits import MIB, READERS, Limits
from fedworth_server.orders.inspection import File, Findings, inspect

log = logging.getLogger(__name__)

_FINDINGS = TypeAdapter(Findings)
_REUSE_SECONDS = 1
"""A worker that took longer is replaced, which gives its memory back at little cost."""
_SLOW_NICENESS = 10
"""From then on, so that a costly file gives way to running jobs."""
_WAIT_FACTOR = 10
"""A worker that uses no processor is ended after so many times its cap."""
# The cap on memory counts what is reserved, as these libraries do for each thread and pool.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
# The pool's schema settles the columns and the images' size, so a buyer has neither option.
_NOT_FOR_BUYERS = re.compile(r", or ignore the column \(--ignore\)| \([^()]*--image-size\)")

Answer = tuple[Any, Sequence[NDArray[Any]]]
"""A JSON document, and arrays."""


def inspect_files(
    schema: Schema, files: Sequence[File], limits: Limits
) -> tuple[Findings, NDArray[Any]]:
    """`inspect` a validation set and any base. Raises TooLargeError past a cap."""
    found, (labels,) = _ask("inspect", schema, files, limits.max_read_seconds, limits.max_read_mib)
    return _FINDINGS.validate_python(found), labels


def read_rows(limits: Limits, schema: Schema, content: bytes, name: str | None) -> Rows:
    """For a job. Its file was within the caps when it was ordered, and gets twice as much now."""
    caps = 2 * limits.max_read_seconds, 2 * limits.max_read_mib
    notes, (values, labels, *parts) = _ask("rows", schema, [(name or "the file", content)], *caps)
    shape = len(values), schema.width - schema.dense_width
    return Rows(schema, values, labels, tuple(notes), from_parts(parts, shape) if parts else None)


class _Worker:
    def __init__(self) -> None:
        self.line, theirs = Pipe()
        with theirs:
            # In a process group of its own, so that Ctrl-C reaches only the server.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                process_group=0,
            )

    def answers(self) -> bool:
        """Asked, since `poll` shows a killed process as alive until its last thread has ended."""
        try:
            self.line.send_bytes(b"")
            self.line.recv_bytes()
        except (EOFError, OSError):
            return False
        return True

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.line.close()


class _Idle:
    """Workers that wait for a file. All servers in a process share them."""

    def __init__(self) -> None:
        self._workers: list[_Worker] = []
        self._lock = threading.Lock()

    def take(self) -> _Worker:
        """The last one put back, so that whoever spent a worker waits for its successor's start."""
        while True:
            with self._lock:
                if not self._workers:
                    break
                worker = self._workers.pop()
            # One that died while it waited must not be blamed on the next file.
            if worker.answers():
                return worker
            worker.close()
        return _Worker()

    def put(self, worker: _Worker) -> None:
        with self._lock:
            self._workers.append(worker)
        self.trim(READERS)

    def trim(self, most: int) -> None:
        with self._lock:
            while len(self._workers) > most:
                self._workers.pop().close()


_idle = _Idle()
atexit.register(_idle.trim, 0)


def _ask(task: str, schema: Schema, files: Sequence[File], seconds: int, mib: int) -> Answer:
    names = [name for name, _ in files]
    request = {"task": task, "schema": schema.to_json(), "names": names}
    worker, reusable = _idle.take(), False
    try:
        worker.line.send_bytes(json.dumps(request | {"seconds": seconds, "mib": mib}).encode())
        for _, content in files:
            worker.line.send_bytes(content)
        reply = json.loads(worker.line.recv_bytes())
        arrays = [
            np.frombuffer(worker.line.recv_bytes(), dtype).reshape(shape)
            for dtype, shape in reply["arrays"]
        ]
        reusable = reply["seconds"] < _REUSE_SECONDS
    except (EOFError, OSError):
        raise _ending(worker.process.wait(), " and ".join(names), seconds, mib) from None
    finally:
        if not reusable:
            worker.close()
        _idle.put(worker if reusable else _Worker())
    if reply["refusal"]:
        raise InputError(reply["refusal"])
    return reply["document"], arrays


def _ending(status: int, names: str, seconds: int, mib: int) -> Exception:
    """The error for a worker that ended before it had answered."""
    log.warning("A worker ended with status %d while it read an upload.", status)
    if -status in (signal.SIGPROF, signal.SIGALRM):
        cap = f"{seconds:,} second{'s' * (seconds != 1)}"
    elif -status in (signal.SIGABRT, signal.SIGKILL):
        # Compiled code aborts where it gets no memory, and the system kills when it has none left.
        cap = f"{mib:,} MiB of memory"
    else:
        return RuntimeError(f"A worker ended with status {status}.")
    return TooLargeError(
        f"Reading {names} takes more than the {cap} that this server allows. Send fewer rows or "
        "columns, or ask the operator."
    )


def _answer(task: str, schema: Schema, files: list[File]) -> Answer:
    if task == "inspect":
        found, labels = inspect(schema, *files)
        return asdict(found), [labels]
    ((name, content),) = files
    rows = conform(read_table(content, name=name, image_size=schema.image_size), schema)
    sparse = rows.sparse
    parts = [] if sparse is None else [sparse.data, sparse.indices, sparse.indptr]
    return rows.notes, [rows.values, rows.labels, *parts]


def _serve_one(line: Connection, request: dict[str, Any]) -> None:
    if (schema := Schema.from_json(request["schema"])).sparse:
        # Not on the file's time, or no worker that has read free text would be used again.
        import sklearn.feature_extraction.text  # noqa: F401
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    cap = min(request["mib"] * MIB, sys.maxsize if most == resource.RLIM_INFINITY else most)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, most))
    # Either signal ends the process, in compiled code too, and whether or not the server lives.
    _set_timers(request["seconds"])
    began, document, refusal = time.process_time(), None, None
    arrays: Sequence[NDArray[Any]] = ()
    files = [(name, line.recv_bytes()) for name in request["names"]]
    try:
        document, arrays = _answer(request["task"], schema, files)
    except InputError as error:
        # Readers take any failure of a library for a damaged file.
        if isinstance(error.__context__, MemoryError):
            raise MemoryError from None
        refusal = _NOT_FOR_BUYERS.sub("", str(error))
    _set_timers(0)
    reply = {
        "document": document,
        "refusal": refusal,
        "arrays": [(each.dtype.str, each.shape) for each in arrays],
        "seconds": time.process_time() - began,
    }
    line.send_bytes(json.dumps(reply).encode())
    for each in arrays:
        line.send_bytes(each.tobytes())


def _set_timers(seconds: int) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, min(seconds, _REUSE_SECONDS))
    signal.setitimer(signal.ITIMER_REAL, seconds * _WAIT_FACTOR)


def _give_way(*_: object) -> None:
    niceness = max(_SLOW_NICENESS, os.getpriority(os.PRIO_PROCESS, 0))
    # By its group, since Linux keeps a priority for each thread.
    os.setpriority(os.PRIO_PGRP, 0, niceness)


def _serve() -> None:
    # A core file would hold a buyer's rows.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A service manager signals every process, and a job must not fail because its server stops.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGVTALRM, _give_way)
    line = Connection(os.dup(sys.stdin.fileno()))
    try:
        # The server has ended, between two messages or within one.
        with suppress(EOFError, OSError):
            while True:
                if request := line.recv_bytes():
                    _serve_one(line, json.loads(request))
                else:
                    line.send_bytes(b"")
    except MemoryError:
        os.abort()


if __name__ == "__main__":
    _serve()
