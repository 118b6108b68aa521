"""Local rows as sites in this process."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.engine.players import PlayerCells, split_into_players
from fedworth.engine.preparation import Preparation
from fedworth.engine.settings import Settings
from fedworth.learning import Cohort, Data, Site, in_process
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
    device = data.features.device
    site, sites, held = settings.model.local_sites(int(owners.max()) + 1), [], []
    for rows in _sites(owners, settings.model.rows_per_site, cap):
        part = data.take(torch.from_numpy(rows).to(device)) if len(rows) < len(owners) else data
        site_owners = torch.from_numpy(owners[rows]).to(device)
        cells, counts, places = split_into_players(site_owners, part, settings.by_class)
        sites.append(site(part, places))
        held.append((cells, counts, weight_under(cap, int((owners == owners[rows[0]]).sum()))))
    players = PlayerCells.of(cell for cells, *_ in held for cell in cells)
    holdings = [players.holding(f"Site {number}", *parts) for number, parts in enumerate(held, 1)]
    cohort = Cohort(holdings, in_process(sites), device, base=base)
    cohort.threads = torch.get_num_threads() if device.type == "cpu" else 1
    cohort.local = data, torch.from_numpy(owners).to(device)
    return cohort, players


def _sites(owners: NDArray[np.int64], enough: int, cap: int | None) -> Iterator[NDArray[np.int64]]:
    """Each site's rows. A site has one weight, so an owner that is capped shares none."""
    large = np.bincount(owners) >= min(enough, (cap or enough) + 1)
    yield from (np.flatnonzero(owners == owner) for owner in np.flatnonzero(large))
    if not large.all():
        yield np.flatnonzero(~large[owners])
