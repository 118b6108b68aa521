"""The client's calls about valuations."""

import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

from fedworth.api.pools import Pool
from fedworth.api.valuations import Quote, Result, Valuation
from fedworth.errors import InputError
from fedworth.files import FileOptions
from fedworth.progress import progress_bar
from fedworth_client._connection import ApiError, UnreachableError, is_transient
from fedworth_client._money import MoneyCalls
from fedworth_client._requests import given, path_of, whole
from fedworth_client._uploads import Source, order_files
from fedworth_client.progress import pace_of

if TYPE_CHECKING:
    from fedworth import TrainedModel

_FIRST_POLL_SECONDS = 0.05
_SLOWEST_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 120


class ValuationCalls(MoneyCalls):
    def quote(
        self,
        pool: str,
        validation: Source | None = None,
        *,
        budget: int | None = None,
        settings: Mapping[str, Any] | None = None,
        start: str | os.PathLike[str] | None = None,
        base: Source | None = None,
        min_score: float | None = None,
        min_gain: float | None = None,
        require: Iterable[str] = (),
        **options: Unpack[FileOptions],
    ) -> Quote:
        """Buyer or, without files, operator. What an order would take. Nothing is charged.

        Args:
            pool: Its name or id.
            validation: If given, the server reads it and says what it found, but does not keep it.
            budget: If given, the quote includes the operator's fee.
            settings: As for `submit`.
            start: As for `submit`. It needs `validation`.
            base: The same.
            min_score: As for `submit`.
            min_gain: As for `submit`.
            require: As for `submit`.
            **options: As for `submit`.

        Raises:
            ApiError: 422 if such an order would be refused, and 413 if it is past a limit.
        """
        amount, chosen = None if budget is None else whole(budget), _as_json(settings)
        fields = given(pool=pool, budget=amount) | _conditions(min_score, min_gain, require)
        if validation is not None:
            form, schema = fields | {"settings": chosen}, partial(self._schema, pool)
            files, notes = order_files(validation, base, start, options, schema)
            told = self._server.ask(
                Quote, "POST", "/quotes/files", data=form, files=files, repeatable=True
            )
            read = {part: replace(getattr(told, part), notes=notes[part]) for part in notes}
            return replace(told, **read)
        if base is not None or start is not None:
            raise InputError("A base or a start is checked with the validation set. Give that too.")
        request = fields | {"settings": json.loads(chosen)}
        return self._server.ask(Quote, "POST", "/quotes", json=request, repeatable=True)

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
        min_score: float | None = None,
        min_gain: float | None = None,
        require: Iterable[str] = (),
        accept_doubts: bool | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[FileOptions],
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
            min_score: The worst score that will do, in the order's metric. Of an error such as log
                loss, that is the most. If the model misses it, you pay nothing and get nothing.
            min_gain: Likewise, by how much the model must beat the baseline.
            require: Likewise, who must be in the model, of a quote's `contributor_names`.
            accept_doubts: Whether to order if a quote of these files has `doubts`. By default an
                order with any of the three above is refused, and another goes on with `warnings`.
            idempotency_key: See `Client`.
            **options: `header`, `encoding` and `sheet` of the files, as for `fedworth.value`. With
                any of them a table is read here, and the pool's columns of it go as Parquet.

        Raises:
            ApiError: 402 if your balance is too low, 409 if the pool is closed or has too few
                contributors, 413 or 429 past one of the server's limits, and 428 for doubts.
            InputError: The server is of a release that knows no `base`, or no conditions. The
                order is cancelled.
        """
        wanted = _conditions(min_score, min_gain, require)
        files, notes = order_files(validation, base, start, options, partial(self._schema, pool))
        form = given(pool=pool, budget=whole(budget), settings=_as_json(settings), seed=seed)
        form |= wanted | given(accept_doubts=accept_doubts)
        placed = self._move_money(Valuation, "/valuations", idempotency_key, data=form, files=files)
        # A server of the first release ignores a part that it does not know.
        taken = _conditions(placed.min_score, placed.min_gain, placed.require)
        ignored = ["base"] * (base is not None and placed.base_sha256 is None)
        if ignored := [*ignored, *(name for name in wanted if name not in taken)]:
            self.cancel(placed.id)
            raise InputError(
                f"This server takes no {' or '.join(ignored)}, so the order was cancelled and "
                "refunded. Leave that out, or ask the operator to upgrade."
            )
        unsaid = [note for each in notes.values() for note in each if note not in placed.warnings]
        return replace(placed, warnings=[*placed.warnings, *unsaid])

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
                    show(now.trainings, now.planned_trainings, now.precision, pace_of(now))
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

    def _schema(self, pool: str) -> object:
        return self._server.ask(Pool, "GET", path_of("pools", pool)).schema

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


def _conditions(min_score: object, min_gain: object, require: Iterable[str]) -> dict[str, object]:
    """Those that are given."""
    wanted = given(min_score=min_score, min_gain=min_gain)
    for name, bound in wanted.items():
        if isinstance(bound, bool) or not isinstance(bound, Real) or not math.isfinite(bound):
            raise InputError(f"`{name}` is a finite number, such as 0.85, not {bound!r}.")
        wanted[name] = float(bound)
    names = [require] if isinstance(require, str) else list(require)
    if not all(isinstance(name, str) and name for name in names):
        raise InputError("`require` is a list of contributors' names.")
    return wanted | given(require=names or None)


def _as_json(settings: Mapping[str, Any] | None) -> str:
    try:
        return json.dumps(dict(settings or {}), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            'Settings are a mapping of names, text and finite numbers, like {"method": "delta"}. '
            "A model of your own can be valued only locally, with `fedworth.value`."
        ) from error
