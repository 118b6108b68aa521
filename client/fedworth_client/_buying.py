"""The client's calls about valuations."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedworth.api.valuations import Quote, Result, Valuation
from fedworth.errors import InputError
from fedworth_client._connection import ApiError, UnreachableError, may_pass
from fedworth_client._money import Bookkeeper
from fedworth_client._requests import given, path_of, whole
from fedworth_client._uploads import Source, read_file, validation_file
from fedworth_client.progress import progress_bar

if TYPE_CHECKING:
    from fedworth import TrainedModel

_FIRST_POLL_SECONDS = 0.05
_SLOWEST_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 120


class Buyer(Bookkeeper):
    def quote(
        self, pool: str, *, budget: int | None = None, settings: Mapping[str, Any] | None = None
    ) -> Quote:
        """What an order would take, and with a `budget` its fee. Nothing is charged."""
        amount = None if budget is None else whole(budget)
        request = given(pool=pool, budget=amount, settings=json.loads(_as_json(settings)))
        return self._server.ask(Quote, "POST", "/quotes", json=request, repeatable=True)

    def submit(
        self,
        pool: str,
        validation: Source,
        *,
        budget: int,
        settings: Mapping[str, Any] | None = None,
        start: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        idempotency_key: str | None = None,
    ) -> Valuation:
        """Buyer. Put `budget` in escrow and queue a valuation.

        `validation` is a file, a folder of pictures per class, a DataFrame, or a mapping of
        arrays. `start` is a safetensors file of weights, from which every coalition's network
        starts.
        """
        files = {"validation": validation_file(validation)}
        if start is not None:
            files["start"] = read_file(Path(start))
        form = given(pool=pool, budget=whole(budget), settings=_as_json(settings), seed=seed)
        return self._move(Valuation, "/valuations", idempotency_key, data=form, files=files)

    def valuations(self) -> list[Valuation]:
        """Newest first."""
        return list(self._server.every(Valuation, "/valuations"))

    def valuation(self, valuation: str) -> Valuation:
        return self._server.ask(Valuation, "GET", path_of("valuations", valuation))

    def cancel(self, valuation: str) -> Valuation:
        """Buyer or operator. Refund the whole budget, unless it is already settled."""
        return self._server.ask(
            Valuation, "POST", path_of("valuations", valuation) + "/cancel", repeatable=True
        )

    def wait(
        self,
        valuation: str,
        *,
        progress: bool = False,
        on_progress: Callable[[Valuation], object] | None = None,
        timeout: float | None = None,
    ) -> Valuation:
        """Return the valuation once it is settled or refunded, reporting each change on the way.

        `progress` shows a bar on standard error. The wait outlasts a restart of the server.
        Raises TimeoutError after `timeout` seconds. The job goes on regardless.
        """
        started, seen = time.monotonic(), None
        with progress_bar() if progress else nullcontext() as show:
            for now in self._poll(valuation):
                if show:
                    show(now.trainings, now.planned_trainings, now.precision)
                if on_progress and now != seen:
                    on_progress(now)
                if now.ended_at:
                    break
                if timeout is not None and time.monotonic() - started >= timeout:
                    raise TimeoutError(f"{valuation} is still {now.state} after {timeout} seconds.")
                seen = now
        return now

    def result(self, valuation: str) -> Result:
        return self._server.ask(Result, "GET", path_of("valuations", valuation) + "/result")

    def model(self, valuation: str) -> bytes:
        """Buyer. A safetensors file."""
        return self._server.send("GET", path_of("valuations", valuation) + "/model")

    def load_model(self, valuation: str) -> "TrainedModel":
        """Buyer. The delivered model, whose `predict` takes raw rows. This loads PyTorch."""
        from fedworth.engine import load_model

        return load_model(self.model(valuation))

    def report(self, valuation: str) -> bytes:
        """A settled valuation's report: one HTML file."""
        return self._server.send("GET", path_of("valuations", valuation) + "/report.html")

    def values_csv(self, valuation: str) -> bytes:
        """A settled valuation's values and payouts, with amounts in major units."""
        return self._server.send("GET", path_of("valuations", valuation) + "/values.csv")

    def _poll(self, valuation: str) -> Iterator[Valuation]:
        """While the server is away, this repeats what it last said."""
        now, heard, pause = self.valuation(valuation), time.monotonic(), _FIRST_POLL_SECONDS
        while True:
            yield now
            time.sleep(pause)
            pause = min(2 * pause, _SLOWEST_POLL_SECONDS)
            try:
                now, heard = self.valuation(valuation), time.monotonic()
            except (UnreachableError, ApiError) as error:
                if not may_pass(error) or time.monotonic() - heard > _OUTAGE_SECONDS:
                    raise


def _as_json(settings: Mapping[str, Any] | None) -> str:
    try:
        return json.dumps(dict(settings or {}), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            'Settings are a mapping of names, text and finite numbers, like {"method": "delta"}. '
            "A model of your own can be valued only locally, with `fedworth.value`."
        ) from error
