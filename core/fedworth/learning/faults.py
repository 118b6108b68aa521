"""Failures of training that are the fault of certain sites, so that the others can go on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fedworth.errors import NodeError


@dataclass(frozen=True)
class Fault:
    cause: Literal["absent", "changed", "failed", "bad-reply", "false-gradients"]
    reason: str


UNLIKE_ITS_COUNT = Fault("false-gradients", "Its replies do not fit its count of rows.")
SLACK = 0.01
"""The part of what a count of rows gives, by which a reply may miss it. Rounding loses far less."""


class SiteError(NodeError):
    """`faults` are by the site's number."""

    def __init__(self, faults: Mapping[int, Fault], names: Sequence[str]) -> None:
        said = " ".join(f"{names[site]}: {faults[site].reason}" for site in faults)
        super().__init__(said or "Training failed, through no fault of a node.")
        self.faults = dict(faults)


class NotFiniteError(SiteError):
    """A trainer must catch this wherever its own request could make honest sites overflow."""


class SiteMemoryError(SiteError):
    """The sites' fault only if the request cannot be made smaller."""
