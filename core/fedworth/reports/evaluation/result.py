"""An evaluation's findings, as JSON and as plots."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedworth.parameters import of_type
from fedworth.reports.evaluation import measures
from fedworth.reports.evaluation.findings import Findings
from fedworth.valuation.arrays import Floats


@dataclass(frozen=True, eq=False)
class Evaluation(Findings):
    """What `fedworth.evaluate` found. Mappings are by method, such as `delta:band=low`."""

    def to_json(self) -> dict[str, Any]:
        """All findings, with means, bands and coefficients of variation. NaN becomes None."""
        methods = {
            method: {
                "values": self.values[method].tolist(),
                "trainings": self.trainings[method].tolist(),
                "agreement": _number(measures.agreement(self.values[method])),
                "correlation": dict(zip(self.methods, map(_number, row), strict=True)),
            }
            for method, row in zip(self.methods, self.correlation, strict=True)
        }
        return {
            "players": list(self.players),
            "runs": len(self.at_random),
            "methods": methods,
            "removal": self._removal(),
            "transfer": self.transfer and self.transfer._removal(),
            "mislabels": self._mislabels(),
            "warnings": list(self.warnings),
        }

    def save_plots(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write a PNG file for each experiment, in place of any of that name, and list them.

        Raises:
            InputError: The folder cannot be written to.
        """
        of_type("folder", folder, str | os.PathLike, "a path")
        # Matplotlib takes a second to import.
        from fedworth.reports.evaluation.plots import save_plots

        return save_plots(self, Path(folder))

    def _removal(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "chosen_models": list(self.chosen_models),
            "metric": self.metric,
            "removed": self.removed.tolist(),
            "at_random": {
                "wad": _figure(measures.weighted_drop(self.at_random, self.removed)),
                "curve": _curve(self.at_random),
            },
            "methods": {
                method: {
                    "wad": _figure(wad),
                    "best_first": _curve(self.best_first[method]),
                    "worst_first": _curve(self.worst_first[method]),
                }
                for method, wad in self.wad.items()
            },
        }

    def _mislabels(self) -> dict[str, Any] | None:
        if (flipped := self.flipped) is None:
            return None
        return {
            "flipped": [[self.players[at] for at in np.flatnonzero(run)] for run in flipped],
            "false_rates": measures.FALSE_RATES.tolist(),
            "methods": {
                method: {
                    "values": self.flipped_values[method].tolist(),
                    "auc": _figure(auc),
                    "roc": _curve(measures.detection_roc(self.flipped_values[method], flipped)),
                }
                for method, auc in self.auc.items()
            },
        }


def _number(figure: float) -> float | None:
    return None if math.isnan(figure) else float(figure)


def _figure(by_run: Floats) -> dict[str, Any]:
    cv = _number(measures.variation(by_run))
    return {"mean": float(by_run.mean()), "cv": cv, "runs": by_run.tolist()}


def _curve(by_run: Floats) -> dict[str, list[float]]:
    low, high = measures.band(by_run).tolist()
    return {"mean": by_run.mean(0).tolist(), "low": low, "high": high}
