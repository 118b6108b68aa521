"""The runs of an evaluation, one after another, and the count of their trainings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedworth.engine import Progress, Settings
from fedworth.errors import TrainingError
from fedworth.reports.evaluation.removal import RANDOM_ORDERS, sparse_counts, three_ways
from fedworth.reports.evaluation.result import Evaluation
from fedworth.reports.evaluation.trial import Material, Trial
from fedworth.valuation import Estimate
from fedworth.valuation.arrays import Ints
from fedworth.valuation.methods.rows import own_trainings


@dataclass
class Series:
    players: tuple[str, ...]
    methods: Mapping[str, Settings]
    metric: str
    flip: float
    on_progress: Callable[[Progress], object] | None = None
    _done: int = 0
    _planned: int = 0

    def run(self, material: Material, other: Material | None, seeds: Sequence[int]) -> Evaluation:
        """`other` holds the model to which the values are transferred."""
        every, some = np.arange(len(self.players) + 1), sparse_counts(len(self.players))
        trials = [material.trial(seed) for seed in seeds]
        first = trials[0].chosen()
        # Planning also finds a method whose budget is too small, before any other has spent its.
        valuing = sum(first.valuation(each).forecast().trainings for each in self.methods.values())
        points = len(every) + (len(some) if other else 0)
        curves = (2 * len(self.methods) + RANDOM_ORDERS) * points
        self._planned = len(seeds) * (valuing * (2 if self.flip else 1) + curves)

        found = []
        for trial in trials:
            chosen = first if trial is trials[0] else trial.chosen()
            estimates = self._values(chosen)
            warnings = (
                f"{name}: {text}" for name in estimates for text in estimates[name].warnings
            )
            one = self._curves(chosen, trial.model.name, estimates, every)
            one = replace(one, warnings=tuple(warnings))
            if other:
                second = other.trial(trial.seed).chosen()
                one = replace(one, transfer=self._curves(second, other.model.name, estimates, some))
            if self.flip:
                spoilt, flipped = trial.mislabelled(self.flip)
                # Whoever holds spoilt data has no clean copy to choose a model on.
                again = self._values(spoilt.chosen())
                values = {name: each.values[None] for name, each in again.items()}
                one = replace(one, flipped=flipped[None], flipped_values=values)
            found.append(one)
        return joined(found)

    def _curves(
        self, trial: Trial, asked: str, estimates: Mapping[str, Estimate], removed: Ints
    ) -> Evaluation:
        """Of one run. `asked` names the model before any choice."""
        game, shuffles = trial.retraining(self.metric), trial.shuffles(1 + RANDOM_ORDERS)
        values = np.stack([each.values for each in estimates.values()])
        try:
            best_first, worst_first, at_random = three_ways(game, values, shuffles, removed)
        except TrainingError as error:
            # There can be two models, and the error's remedy is for one of them.
            raise TrainingError(f"Cannot retrain `{trial.model.name}`. {error}") from error
        self._done += game.trainings
        self._report(0)

        def by_method(rows: Any) -> dict[str, Any]:
            return dict(zip(estimates, rows[:, None], strict=True))

        return Evaluation(
            self.players,
            asked,
            self.metric,
            by_method(values),
            by_method(np.array([*map(_trainings, estimates.values())])),
            removed,
            by_method(best_first),
            by_method(worst_first),
            at_random[None],
            chosen_models=(trial.model.to_json(),),
        )

    def _values(self, trial: Trial) -> dict[str, Estimate]:
        found = {}
        for name, settings in self.methods.items():
            # The steps of a method that reads rows need not be trainings.
            told = None if settings.method.local_only else lambda now: self._report(now.trainings)
            run = trial.valuation(settings, told)
            found[name] = run.estimate(game_id="", for_pay=False)
            self._done += _trainings(found[name])
        return found

    def _report(self, more: int) -> None:
        if self.on_progress:
            done = self._done + more
            self.on_progress(Progress(done, max(done, self._planned), None))


def _trainings(estimate: Estimate) -> int:
    return estimate.trainings + own_trainings(estimate.evidence.method)


def joined(runs: Sequence[Evaluation]) -> Evaluation:
    """All the runs as one result. Its warnings are the first's, which the others only vary."""

    def by_method(field: str) -> dict[str, Any]:
        parts = [getattr(run, field) for run in runs]
        return {method: np.concatenate([part[method] for part in parts]) for method in parts[0]}

    flipped = [run.flipped for run in runs if run.flipped is not None]
    transfers = [run.transfer for run in runs if run.transfer]
    return replace(
        runs[0],
        values=by_method("values"),
        trainings=by_method("trainings"),
        best_first=by_method("best_first"),
        worst_first=by_method("worst_first"),
        at_random=np.concatenate([run.at_random for run in runs]),
        flipped=np.concatenate(flipped) if flipped else None,
        flipped_values=by_method("flipped_values"),
        chosen_models=tuple(model for run in runs for model in run.chosen_models),
        transfer=joined(transfers) if transfers else None,
    )
