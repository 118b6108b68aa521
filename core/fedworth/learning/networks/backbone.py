"""A frozen, pretrained network that turns images into features."""

import re
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from fedworth.errors import InputError
from fedworth.learning.devices import chunks
from fedworth.learning.networks.pinned import RESNET18, pinned_weights
from fedworth.learning.networks.resnet import FEATURES, ResNet18
from fedworth.parameters import build, choice, named, whole
from fedworth.tables.images import Pixels, brightness

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Backbone:
    name: str
    components: int = 32
    """How many principal components of its features the model gets."""
    size: int = 224
    """Images are scaled to this many pixels a side. The cost grows with its square."""
    sha256: str = RESNET18
    """Of the weights' safetensors file."""

    def __post_init__(self) -> None:
        choice("backbone", self.name, ("resnet18",))
        whole("components", self.components, most=FEATURES)
        whole("size", self.size, least=32, most=320)
        if not isinstance(self.sha256, str) or not re.fullmatch("[0-9a-f]{64}", self.sha256):
            raise InputError("The backbone's `sha256` must be 64 hexadecimal digits in lower case.")

    @classmethod
    def from_json(cls, spec: object) -> Self:
        """From `"resnet18"`, or from `{"name": "resnet18", "components": 16}`."""
        name, parameters = named("backbone", spec)
        return build(cls, "the backbone", {"name": name, **parameters})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def network(self, device: torch.device) -> ResNet18:
        """Raises `InputError` if this machine cannot get the weights."""
        return _network(self.sha256, device)

    def features(self, pixels: Pixels, device: torch.device) -> NDArray[np.float32]:
        """`[rows, channels, height, width]` to `[rows, FEATURES]`, a batch at a time."""
        network = self.network(device)
        mean, deviation = (
            torch.tensor(each, device=device)[:, None, None]
            for each in (_IMAGENET_MEAN, _IMAGENET_DEVIATION)
        )
        area = max(self.size**2, pixels.shape[2] * pixels.shape[3])
        features = np.empty((len(pixels), FEATURES), np.float32)
        for rows in chunks(len(pixels), (2**19 if device.type == "cpu" else 2**22) // area):
            images = torch.from_numpy(brightness(pixels[rows])).to(device)
            images = interpolate(images, (self.size, self.size), mode="bicubic", antialias=True)
            # Broadcasting gives a grey image its three channels.
            images = (images.clamp_(0, 1) - mean) / deviation
            features[rows] = network(images.to(memory_format=torch.channels_last)).cpu().numpy()
        if not np.isfinite(features).all():
            raise InputError("The backbone gives features that are not finite. Check its weights.")
        return features


@lru_cache(maxsize=2)
def _network(sha256: str, device: torch.device) -> ResNet18:
    from safetensors import SafetensorError
    from safetensors.torch import load

    content = pinned_weights(sha256)
    # Built without values, which would be drawn from the caller's random stream.
    with torch.device("meta"):
        network = ResNet18()
    try:
        weights = {name: each for name, each in load(content).items() if not name.startswith("fc.")}
        network.to_empty(device=device).load_state_dict(weights)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"The file with SHA-256 {sha256} is not a ResNet-18's weights under timm's names."
        ) from error
    return network.eval().requires_grad_(False)
