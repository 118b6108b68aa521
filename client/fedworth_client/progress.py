"""A valuation's progress, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from fedworth.api.valuations import Valuation

LINE_SECONDS = 3.0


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


def pace_of(valuation: "Valuation") -> Pace | None:
    """None until the nodes have answered a round."""
    if not valuation.rounds:
        return None
    text = f"Round {valuation.rounds:,}"
    if valuation.planned_rounds and valuation.time_left:
        text += f" of about {valuation.planned_rounds:,}, up to {valuation.time_left} left"
    return Pace(text, valuation.rounds, valuation.planned_rounds)


@contextmanager
def progress_bar(unit: str = "trainings") -> Iterator[Show]:
    """A bar on a terminal. Elsewhere, a line every few seconds."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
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
            parts = [pace.text] if pace else []
            # Trainings end by the batch, so a small job has none until it is nearly done.
            if planned and (trainings or not pace):
                parts.append(f"{trainings:,} of {planned:,} {unit}")
            if precision:
                parts.append(f"precision {precision:.3f}")
            text = ", ".join(parts) or "Waiting to start"
            done, total = (pace.rounds, pace.planned) if pace else (trainings, planned)
            bar.update(task, description=text, completed=done, total=total)
            if not console.is_terminal and time.monotonic() - last_line > LINE_SECONDS:
                print(text, file=sys.stderr, flush=True)
                last_line = time.monotonic()

        yield show
