"""The client's calls about valuations."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedworth.api.pools import Pool
from fedworth.api.valuations import Quote, Result, Valuation
from fedworth.errors import InputError
from fedworth_client._connection import ApiError, UnreachableError, is_transient
from fedworth_client._money import MoneyCalls
from fedworth_client._requests import given, path_of, whole
from fedworth_client._uploads import Source, read_file, rows_file
from fedworth_client.progress import progress_bar

if TYPE_CHECKING:
    from fedworth import TrainedModel

_FIRST_POLL_SECONDS = 0.05
_SLOWEST_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 120


class ValuationCalls(MoneyCalls):
    def quote(
        self, pool: str, *, budget: int | None = None, settings: Mapping[str, Any] | None = None
    ) -> Quote:
        """Buyer or operator. What an order would take. Nothing is charged.

        Args:
            pool: Its name or id.
            budget: If given, the quote includes the operator's fee.
            settings: As for `submit`.

        Raises:
            ApiError: 422 if such an order would be refused, and 413 if it is past a limit.
        """
        amount = None if budget is None else whole(budget)
        request = given(pool=pool, budget=amount, settings=json.loads(_as_json(settings)))
        return self._server.ask(Quote, "POST", "/quotes", json=request, repeatable=True)

    def check_validation(self, pool: str, validation: Source) -> list[str]:
        """Buyer or operator. Warnings that a validation set is unfit to split money on.

        The rows are read on this machine, and nothing is sent or charged.

        Args:
            pool: Its name or id.
            validation: As for `submit`.

        Raises:
            InputError: The rows cannot be read, or do not fit the pool's schema.
        """
        # Only this call needs SciPy.
        from fedworth.tables import Schema, conform, read_table
        from fedworth.valuation.payouts.caution import validation_warnings

        name, content = rows_file(validation, "the validation set")
        schema = Schema.from_json(self._server.ask(Pool, "GET", path_of("pools", pool)).schema)
        rows = conform(read_table(content, name=name, image_size=schema.image_size), schema)
        return validation_warnings(rows.labels, schema.classes)

    def submit(
        self,
        pool: str,
        validation: Source,
        *,
        budget: int,
        settings: Mapping[str, Any] | None = None,
        start: str | os.PathLike[str] | None = None,
        base: Source | None = None,
        seed: int | None = None,
        idempotency_key: str | None = None,
    ) -> Valuation:
        """Buyer. Put a budget in escrow and queue a valuation.

        Args:
            pool: Its name or id.
            validation: The labelled rows or images to score on: a file, a folder of pictures per
                class, a DataFrame, or a mapping of arrays.
            budget: What the operator and the contributors are paid together.
            settings: Any of `method`, `model`, `backbone`, `metric`, `positive`, `class_weight`,
                `players`, `max_trainings`, `precision` and `stop`. The default model is the pool's.
            start: A safetensors file of weights, from which every coalition's network starts.
            base: Your own training rows, given like `validation`. They are in every coalition and
                reach no node, so a contributor is paid for what it adds to them.
            seed: Only where the pool lets buyers choose it.
            idempotency_key: See `Client`.

        Raises:
            ApiError: 402 if your balance is too low, 409 if the pool has too few contributors, and
                413 if the order is past one of the server's limits.
            InputError: The server is of a release that knows no `base`. The order is cancelled.
        """
        files = {"validation": rows_file(validation, "the validation set")}
        if base is not None:
            files["base"] = rows_file(base, "the base")
        if start is not None:
            files["start"] = read_file(Path(start))
        form = given(pool=pool, budget=whole(budget), settings=_as_json(settings), seed=seed)
        placed = self._move_money(Valuation, "/valuations", idempotency_key, data=form, files=files)
        # A server of the first release ignores a part that it does not know.
        if base is not None and placed.base_sha256 is None:
            self.cancel(placed.id)
            raise InputError(
                "This server takes no base, so the order was cancelled and refunded. Leave the "
                "base out, or ask the operator to upgrade."
            )
        return placed

    def valuations(self) -> list[Valuation]:
        """Buyer or operator. Valuations, newest first. A buyer sees its own."""
        return list(self._server.every(Valuation, "/valuations"))

    def valuation(self, valuation: str) -> Valuation:
        """Buyer or operator. A valuation's state, progress and precision."""
        return self._server.ask(Valuation, "GET", path_of("valuations", valuation))

    def cancel(self, valuation: str) -> Valuation:
        """Buyer or operator. Stop a valuation and refund its whole budget.

        Raises:
            ApiError: 409 if it is already settled.
        """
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
        """Buyer or operator. Return a valuation once it is settled or refunded.

        The wait outlasts a restart of the server.

        Args:
            valuation: Its id.
            progress: Show a bar on standard error.
            on_progress: Called with the valuation each time it has changed.
            timeout: In seconds. By default there is none.

        Raises:
            TimeoutError: `timeout` has passed. The job goes on.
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
        """Buyer or operator. Each contributor's value and payout.

        Raises:
            ApiError: 409 unless it is settled.
        """
        return self._server.ask(Result, "GET", path_of("valuations", valuation) + "/result")

    def model(self, valuation: str) -> bytes:
        """Buyer. The delivered model, as a safetensors file.

        Raises:
            ApiError: 409 unless it is settled.
        """
        return self._server.send("GET", path_of("valuations", valuation) + "/model")

    def load_model(self, valuation: str) -> "TrainedModel":
        """Buyer. The delivered model, whose `predict` takes raw rows.

        Raises:
            ApiError: 409 unless it is settled.
        """
        from fedworth import load_model

        return load_model(self.model(valuation))

    def report(self, valuation: str) -> bytes:
        """Buyer or operator. A valuation's report, as one HTML file.

        Raises:
            ApiError: 409 unless it is settled.
        """
        return self._server.send("GET", path_of("valuations", valuation) + "/report.html")

    def values_csv(self, valuation: str) -> bytes:
        """Buyer or operator. The values and payouts as CSV, with amounts in major units.

        Raises:
            ApiError: 409 unless it is settled.
        """
        return self._server.send("GET", path_of("valuations", valuation) + "/values.csv")

    def _poll(self, valuation: str) -> Iterator[Valuation]:
        """The valuation, again and again. While the server is away, its last answer."""
        now, heard, pause = self.valuation(valuation), time.monotonic(), _FIRST_POLL_SECONDS
        while True:
            yield now
            time.sleep(pause)
            pause = min(2 * pause, _SLOWEST_POLL_SECONDS)
            try:
                now, heard = self.valuation(valuation), time.monotonic()
            except (UnreachableError, ApiError) as error:
                if not is_transient(error) or time.monotonic() - heard > _OUTAGE_SECONDS:
                    raise


def _as_json(settings: Mapping[str, Any] | None) -> str:
    try:
        return json.dumps(dict(settings or {}), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            'Settings are a mapping of names, text and finite numbers, like {"method": "delta"}. '
            "A model of your own can be valued only locally, with `fedworth.value`."
        ) from error
