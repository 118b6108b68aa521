"""A frozen, pretrained network that turns images into features."""

import re
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from fedworth.errors import InputError, TrainingError
from fedworth.learning.devices import chunks, is_out_of_memory, working_bytes
from fedworth.learning.networks.pinned import RESNET18, pinned_weights
from fedworth.learning.networks.resnet import FEATURES, ResNet18
from fedworth.learning.precision import full_precision
from fedworth.parameters import build, choice, named, whole
from fedworth.tables.images import Pixels, brightness

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Each colour's mean, and its standard deviation."""
_BYTES_A_PIXEL = 64
"""Of the largest activation: 64 channels of float32, at half the height and width."""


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
        """Raises `InputError` if this machine cannot get the weights, and `TrainingError` if they
        do not fit on the device."""
        try:
            return _network(self.sha256, device)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise _full(device, "its weights") from error
            raise

    @full_precision()
    def features(self, pixels: Pixels, device: torch.device) -> NDArray[np.float32]:
        """`[rows, channels, height, width]` to `[rows, FEATURES]`, a batch at a time."""
        area = max(self.size**2, pixels.shape[2] * pixels.shape[3])
        most = (2**19 if device.type == "cpu" else working_bytes(device) // _BYTES_A_PIXEL) // area
        features, done = np.empty((len(pixels), FEATURES), np.float32), 0
        while done < len(pixels):
            try:
                for part in chunks(len(pixels) - done, most):
                    count = part.stop - part.start
                    features[done : done + count] = self._batch(pixels[done : done + count], device)
                    done += count
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if count == 1:
                    raise _full(device, "even one image") from error
                most = count // 2
        if not np.isfinite(features).all():
            raise InputError("The backbone gives features that are not finite. Check its weights.")
        return features

    def _batch(self, pixels: Pixels, device: torch.device) -> NDArray[np.float32]:
        network = self.network(device)
        mean, deviation = torch.tensor(_IMAGENET, device=device)[:, :, None, None]
        images = torch.from_numpy(brightness(pixels)).to(device)
        images = interpolate(images, (self.size, self.size), mode="bicubic", antialias=True)
        # Broadcasting gives a grey image its three channels.
        images = (images.clamp_(0, 1) - mean) / deviation
        features: torch.Tensor = network(images.to(memory_format=torch.channels_last))
        return features.cpu().numpy()


def _full(device: torch.device, what: str) -> TrainingError:
    if device.type == "cpu":
        return TrainingError(f"The backbone ran out of memory: there is no room for {what}.")
    return TrainingError(
        f"The backbone found the GPU's memory full: there is no room for {what}. Stop other "
        "programs that use it, or use the device `cpu`."
    )


@lru_cache(maxsize=2)
def _network(sha256: str, device: torch.device) -> ResNet18:
    from safetensors import SafetensorError
    from safetensors.torch import load

    content = pinned_weights(sha256)
    # Built without values, which would be drawn from the caller's random stream.
    with torch.device("meta"):
        network = ResNet18()
    network.to_empty(device=torch.device("cpu"))
    try:
        weights = {name: each for name, each in load(content).items() if not name.startswith("fc.")}
        network.load_state_dict(weights)
    except (SafetensorError, KeyError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The file with SHA-256 {sha256} is not a ResNet-18's weights under timm's names."
        ) from error
    return network.to(device).eval().requires_grad_(False)
