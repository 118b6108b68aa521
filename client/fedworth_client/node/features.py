"""A backbone's features of a node's images. They are slow to compute, so they outlast a job."""

import hashlib
import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedworth.tables import Rows

if TYPE_CHECKING:
    # Joining a pool opens a node's folder too, and needs no PyTorch.
    import torch

    from fedworth.learning.networks.backbone import Backbone

log = logging.getLogger(__name__)

PART = 1024
"""Images."""


@dataclass
class FeatureCache:
    """Holds the latest, until the images, the weights or the size change.

    They are kept part by part, so the next offer goes on where a withdrawn one was interrupted.
    """

    _latest: dict[tuple[object, ...], list[NDArray[np.float32]]] = field(default_factory=dict)

    def features(
        self, backbone: "Backbone", rows: Rows, device: "torch.device"
    ) -> NDArray[np.float32]:
        # Not the rows' digest, which leaves out their order.
        pixels = hashlib.sha256(np.ascontiguousarray(rows.values).data).digest()
        key = (backbone.sha256, backbone.size, pixels)
        if key not in self._latest:
            log.info("Computing the features of %d images with %s.", len(rows), backbone.name)
            self._latest = {key: []}
        parts = self._latest[key]
        for first in range(len(parts) * PART, len(rows), PART):
            parts.append(backbone.features(rows.values[first : first + PART], device))
        return np.concatenate(parts)
