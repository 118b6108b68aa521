"""Small images, the files that hold them, and backbones' weights."""

import hashlib

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save
from sklearn.datasets import load_digits

from fedworth.learning.networks.resnet import ResNet18


def digits(rows, classes=3):
    """A slice of scikit-learn's 8×8 digits, as the arrays of an .npz file."""
    loaded = load_digits(n_class=classes)
    return {"x": (loaded.images[rows] * 15).astype(np.uint8), "y": loaded.target[rows]}


def write_folder(folder, arrays, suffix=".png"):
    for row, (image, label) in enumerate(zip(arrays["x"], arrays["y"], strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{row:04}{suffix}")
    return folder


def untrained_backbone(folder):
    """Puts a ResNet-18's random weights in the folder, and gives the backbone that names them."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        content = save(ResNet18().state_dict())
    (folder / "own.safetensors").write_bytes(content)
    sha256 = hashlib.sha256(content).hexdigest()
    return {"name": "resnet18", "size": 32, "components": 6, "sha256": sha256}
