"""Local rows as sites in this process."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.engine.players import WHOLE, PlayerCells
from fedworth.engine.preparation import Preparation
from fedworth.engine.settings import Settings
from fedworth.learning import Cohort, Data, Holding, Site, in_process
from fedworth.learning.sites import weight_under


def local_game(
    prepared: Preparation, data: Data, owners: NDArray[np.int64], cap: int | None = None
) -> tuple[Preparation, Cohort, PlayerCells]:
    """`prepared` with the model that is chosen, and that model's sites for `data`.

    `owners` numbers each row's owner from 0.
    """
    trial, players = local_cohort(prepared.settings, data, owners, cap, prepared.base_site())
    model = prepared.settings.model.chosen(trial, prepared.validation)
    if model is prepared.settings.model:
        return prepared, trial, players
    prepared = prepared.with_model(model)
    cohort, _ = local_cohort(prepared.settings, data, owners, cap, prepared.base_site())
    cohort.rounds = trial.rounds
    return prepared, cohort, players


def local_cohort(
    settings: Settings,
    data: Data,
    owners: NDArray[np.int64],
    cap: int | None = None,
    base: tuple[Site, int] | None = None,
) -> tuple[Cohort, PlayerCells]:
    device, owned = data.features.device, np.bincount(owners)
    players, of_rows = _players(owners, data, settings.by_class)
    site, sites, holdings = settings.model.local_sites(len(owned)), [], []
    # A GPU loses more by a call for each owner than by the rows that a coalition lacks.
    enough = settings.model.rows_per_site if device.type == "cpu" else len(owners)
    for number, rows in enumerate(_sites(owners, enough, cap), 1):
        part = data.take(torch.from_numpy(rows).to(device)) if len(rows) < len(owners) else data
        own, places, counts = np.unique(of_rows[rows], return_inverse=True, return_counts=True)
        sites.append(site(part, torch.from_numpy(places).to(device)))
        weight = weight_under(cap, int(owned[owners[rows[0]]]))
        holdings.append(Holding(f"Site {number}", (*own.tolist(),), (*counts.tolist(),), weight))
    cohort = Cohort(holdings, in_process(sites), device, base=base)
    cohort.threads = torch.get_num_threads() if device.type == "cpu" else 1
    cohort.local = data, torch.from_numpy(owners).to(device)
    return cohort, players


def _players(
    owners: NDArray[np.int64], data: Data, by_class: bool
) -> tuple[PlayerCells, NDArray[np.int64]]:
    """With each row's player. All stays in arrays, since there may be millions."""
    classes = data.targets.cpu().numpy() if by_class else np.full(len(owners), WHOLE)
    keys = owners * (data.classes + 1) + classes
    _, first, of_rows = np.unique(keys, return_index=True, return_inverse=True)
    return PlayerCells(np.stack([owners[first], classes[first]], axis=1)), of_rows


def _sites(owners: NDArray[np.int64], enough: int, cap: int | None) -> Iterator[NDArray[np.int64]]:
    """Each site's rows. A site has one weight, so an owner that is capped shares none."""
    large = np.bincount(owners) >= min(enough, (cap or enough) + 1)
    yield from (np.flatnonzero(owners == owner) for owner in np.flatnonzero(large))
    if not large.all():
        yield np.flatnonzero(~large[owners])
