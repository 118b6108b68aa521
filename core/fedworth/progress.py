"""A valuation's progress, on standard error or in a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

LINE_SECONDS = 3.0
NOTEBOOK_SECONDS = 0.2
_BAR = 24


class Show(Protocol):
    def __call__(
        self,
        trainings: int,
        planned: int | None,
        precision: float | None,
        pace: "Pace | None" = None,
        /,
    ) -> None:
        """Takes the trainings done, the most that are planned, and the rest where known."""


class Pace(NamedTuple):
    text: str
    rounds: int
    planned: int | None


@contextmanager
def progress_bar(unit: str = "trainings") -> Iterator[Show]:
    """A bar on a terminal and in a notebook. Elsewhere, a line every few seconds."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_jupyter:
        # Rich's own bar would need ipywidgets there.
        yield from _in_notebook(unit)
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        # Rich would send what is printed meanwhile, an answer included, to standard error.
        redirect_stdout=False,
    ) as bar:
        task, last_line = bar.add_task("Starting", total=None), time.monotonic()

        def show(
            trainings: int, planned: int | None, precision: float | None, pace: Pace | None = None
        ) -> None:
            nonlocal last_line
            text, done, total = _state(unit, trainings, planned, precision, pace)
            bar.update(task, description=text, completed=done, total=total)
            if not console.is_terminal and time.monotonic() - last_line > LINE_SECONDS:
                print(text, file=sys.stderr, flush=True)
                last_line = time.monotonic()

        yield show


def _in_notebook(unit: str) -> Iterator[Show]:
    """One line that is written over, on standard output, since a notebook shows errors in red."""
    line, width, due = "", 0, 0.0

    def show(
        trainings: int, planned: int | None, precision: float | None, pace: Pace | None = None
    ) -> None:
        nonlocal line, width, due
        text, done, total = _state(unit, trainings, planned, precision, pace)
        bar = "█" * min(_BAR * done // total if total else 0, _BAR)
        line = f"\r{bar:░<{_BAR}} {text}".ljust(width)
        width = len(line)
        if time.monotonic() >= due:
            print(line, end="", flush=True)
            due = time.monotonic() + NOTEBOOK_SECONDS

    try:
        yield show
    finally:
        if line:
            print(line, flush=True)


def _state(
    unit: str, trainings: int, planned: int | None, precision: float | None, pace: Pace | None
) -> tuple[str, int, int | None]:
    """In words, and how much is done of how much."""
    parts = [pace.text] if pace else []
    # Trainings end by the batch, so a small job has none until it is nearly done.
    if planned and (trainings or not pace):
        parts.append(f"{trainings:,} of {planned:,} {unit}")
    if precision:
        parts.append(f"precision {precision:.3f}")
    done, total = (pace.rounds, pace.planned) if pace else (trainings, planned)
    return ", ".join(parts) or "Waiting to start", done, total
