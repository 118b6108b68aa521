import hashlib
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import save
from sklearn.decomposition import PCA

import fedworth
from fedworth import InputError, TrainingError
from fedworth.learning.networks import backbone, pinned
from fedworth.learning.networks.backbone import Backbone
from fedworth.learning.networks.resnet import ResNet18
from tests.support.elsewhere import pretend_gpu
from tests.support.images import digits, untrained_backbone

CPU = torch.device("cpu")
PARTS, HELD = [digits(slice(0, 40)), digits(slice(40, 60))], digits(slice(60, 100))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(pinned.FOLDER_VARIABLE, str(folder))
        yield untrained_backbone(folder)


def test_the_hubs_weights_give_the_features_that_timm_gives(missing):
    try:
        pinned.pinned_weights(pinned.RESNET18)
    except InputError as error:
        missing(f"needs timm's ResNet-18 from the model hub: {error}")
    y, x = np.mgrid[:224, :224]
    pattern = np.stack([x ^ y, x * y // 200, (x + 2 * y) % 256]).astype(np.uint8)
    # From timm 1.0.32's resnet18.a1_in1k with its own normalisation, summed in eighths.
    expected = [6.7637, 7.4443, 5.5523, 8.2559, 6.5596, 3.4579, 5.0350, 5.5069]
    features = Backbone("resnet18").features(pattern[None], CPU)
    assert_allclose(features.reshape(8, 64).sum(1), expected, atol=1e-3)


def test_values_are_those_of_a_table_of_scikit_learns_components(own):
    def features(arrays):
        return Backbone(**own).features(arrays["x"][:, None], CPU).astype(float)

    pca = PCA(6, svd_solver="full").fit(features(HELD))
    *parts, held = (
        dict(zip("abcdef", pca.transform(features(each)).T, strict=True), y=each["y"])
        for each in (*PARTS, HELD)
    )
    expected = fedworth.value(parts, label="y", validation=held, model="logistic")
    result = fedworth.value(PARTS, validation=HELD, backbone=own, model="logistic")
    assert_allclose(result.values, expected.values, atol=2e-5)
    delivered = fedworth.load_model(result.model.to_bytes())
    assert_array_equal(delivered.predict(HELD["x"]), expected.model.predict(held))


def test_the_default_model_on_a_backbone_is_linear_and_a_base_goes_through_it_too(own):
    result = fedworth.value(PARTS, validation=HELD, backbone=own, base=digits(slice(100, 140)))
    assert (result.chosen_model["name"], result.model.encoding.binning) == ("logistic", None)
    assert result.scores.baseline["auc"] > 0.6


def test_a_delivered_start_keeps_its_axes_on_another_validation_set(own):
    mlp = {"model": {"name": "mlp", "rounds": 2}, "method": "shapley"}
    first = fedworth.value(PARTS, validation=HELD, backbone=own, **mlp).model
    other = digits(slice(100, 130))
    second = fedworth.value(PARTS, validation=other, backbone=own, start=first, **mlp).model
    assert_array_equal(second.projection.axes, first.projection.axes)
    with pytest.raises(InputError, match=r"trained with the backbone .*'size': 32"):
        fedworth.value(PARTS, validation=HELD, backbone=own | {"size": 48}, start=first, **mlp)


def test_components_that_the_validation_set_lacks_are_zero(own):
    repeated = {name: np.concatenate([array[:3]] * 4) for name, array in HELD.items()}
    axes = fedworth.value(PARTS, validation=repeated, backbone=own).model.projection.axes
    assert axes.any(1).tolist() == [True, True, False, False, False, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "someone/else"}, "Unknown backbone"),
        ({"path": "weights"}, "`path` is not a parameter"),
        ({"sha256": "../weights"}, "64 hexadecimal digits"),
        ({"sha256": "0" * 64}, "not on this machine.*FEDWORTH_BACKBONES"),
        ({"components": 40}, "only 40 images"),
    ],
)
def test_a_backbone_is_only_a_name_and_plain_parameters(own, change, cause):
    with pytest.raises(InputError, match=cause):
        fedworth.value(PARTS, validation=HELD, backbone=own | change)


def test_a_table_takes_no_backbone():
    with pytest.raises(InputError, match="needs images"):
        fedworth.value({"a": range(10), "y": [0, 1] * 5}, label="y", backbone="resnet18")


def test_a_file_of_another_network_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.safetensors").write_bytes(content := save({"conv1.weight": torch.ones(1)}))
    monkeypatch.setenv(pinned.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match="not a ResNet-18"):
        Backbone("resnet18", sha256=hashlib.sha256(content).hexdigest()).network(CPU)


def test_a_download_with_another_hash_is_refused(monkeypatch):
    monkeypatch.setattr(pinned, "_download", lambda repository, revision: b"other weights")
    with pytest.raises(InputError, match="does not have the SHA-256"):
        pinned.pinned_weights(pinned.RESNET18)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"pip install 'fedworth\[hub\]'"):
        pinned.pinned_weights(pinned.RESNET18)


def with_room_for(images, monkeypatch):
    """Gives the sizes of the batches that fitted."""
    forward, batches = ResNet18.forward, []

    def within_memory(network, batch):
        if len(batch) > images:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        batches.append(len(batch))
        return forward(network, batch)

    monkeypatch.setattr(ResNet18, "forward", within_memory)
    return batches


def test_batches_of_images_shrink_when_memory_runs_out(own, monkeypatch):
    pixels = HELD["x"][:21, None]
    expected, batches = Backbone(**own).features(pixels, CPU), with_room_for(6, monkeypatch)
    assert_allclose(Backbone(**own).features(pixels, CPU), expected, atol=1e-5)
    assert (sum(batches), max(batches)) == (21, 3)
    with_room_for(0, monkeypatch)
    with pytest.raises(TrainingError, match="out of memory: there is no room for even one image"):
        Backbone(**own).features(pixels, CPU)


@pytest.mark.parametrize(
    ("failure", "raised", "cause"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), TrainingError, "GPU's memory full"),
        (RuntimeError("CUDA error: out of memory"), TrainingError, "no room for its weights"),
        (RuntimeError("CUDA error: unspecified launch failure"), RuntimeError, "launch failure"),
    ],
)
def test_a_gpus_fault_is_not_blamed_on_the_weights(own, monkeypatch, failure, raised, cause):
    def move(network, device):
        raise failure

    backbone._network.cache_clear()
    monkeypatch.setattr(ResNet18, "to", move)
    with pretend_gpu() as device, pytest.raises(raised, match=cause):
        Backbone(**own).features(HELD["x"][:, None], device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_gives_the_features_of_the_cpu(own):
    found, expected = (
        Backbone(**own | {"size": 128}).features(HELD["x"][:, None], torch.device(name))
        for name in ("cuda", "cpu")
    )
    # Convolutions in TF32, which is PyTorch's default, would be further off.
    assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())
