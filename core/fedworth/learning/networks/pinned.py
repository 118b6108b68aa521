"""Weights by their SHA-256.

The hash is all that another party can choose. Where to look is this machine's own setting, and
what may be downloaded is listed here.
"""

import hashlib
import os
from pathlib import Path

from fedworth.errors import InputError

FOLDER_VARIABLE = "FEDWORTH_BACKBONES"

RESNET18 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
_REPOSITORIES = {RESNET18: ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")}
_FILE = "model.safetensors"


def pinned_weights(sha256: str) -> bytes:
    """A safetensors file: from the local folder if it has one with this hash, else from the hub."""
    try:
        if path := _in_folder(sha256):
            return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the weights in {FOLDER_VARIABLE}: {error.strerror}."
        ) from error
    if sha256 not in _REPOSITORIES:
        raise InputError(
            f"The backbone's weights, with SHA-256 {sha256}, are not on this machine. Put that "
            f".safetensors file in a folder, and name the folder in {FOLDER_VARIABLE}."
        )
    repository, revision = _REPOSITORIES[sha256]
    content = _download(repository, revision)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(
            f"The copy of {repository} does not have the SHA-256 {sha256}. Delete it from the "
            "hub's cache, and try again."
        )
    return content


def _in_folder(sha256: str) -> Path | None:
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return None
    if not Path(folder).is_dir():
        raise InputError(f"{FOLDER_VARIABLE} is not a folder. Correct it, or unset it.")
    for path in sorted(Path(folder).rglob("*.safetensors")):
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                return path
    return None


def _download(repository: str, revision: str) -> bytes:
    by_hand = f"put its {_FILE} in a folder, and name the folder in {FOLDER_VARIABLE}."
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(
            f"Downloading the backbone {repository} needs an extra: pip install 'fedworth[hub]'. "
            f"Or {by_hand}"
        ) from None
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision)).read_bytes()
    except Exception as error:
        # The hub's client lets through the errors of whichever transport it used.
        raise InputError(
            f"Cannot download the backbone {repository} ({type(error).__name__}). "
            f"Check the connection, or {by_hand}"
        ) from error
