"""Every model, on real nodes, gives the values that it gives on the same data locally."""

import hashlib
import json

import pytest
from sklearn.datasets import load_diabetes

import fedworth
from fedworth.learning.networks import pinned
from fedworth.learning.networks.backbone import Backbone
from fedworth_cli.main import main
from fedworth_client import ApiError
from tests.support.images import digits, untrained_backbone, write_folder
from tests.support.live import live_marketplace

DIABETES = load_diabetes(as_frame=True, scaled=False).frame
CLINICS, PATIENTS = [DIABETES[:60], DIABETES[60:160], DIABETES[160:340]], DIABETES[340:]
SCANS, HELD = (
    [digits(slice(a, b)) for a, b in [(0, 40), (40, 60), (60, 90)]],
    digits(slice(90, 140)),
)
SGD = {"rounds": 2, "epochs": 2, "batch_size": 8, "learning_rate": 0.05}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_marketplace(tmp_path_factory.mktemp("market")) as live:
        live.pool("diabetes", PATIENTS, "target", regression=True, buyers_choose_seed=True)
        live.pool("digits", HELD, "y", buyers_choose_seed=True)
        live.scans = [*map(live.write, SCANS[:2]), write_folder(live.folder / "scans", SCANS[2])]
        live.held = write_folder(live.folder / "held", HELD)
        for pool, parts in (("diabetes", CLINICS), ("digits", live.scans)):
            for number, part in enumerate(parts):
                live.run(live.join(pool, f"c{number}", part))
        yield live
        live.audit()


def agreeing(live, pool, **settings):
    """The model bought from the pool, once its values and predictions match the local ones."""
    if pool == "digits":
        data, held, options = live.scans, live.held, {}
    else:
        data, held, options = CLINICS, PATIENTS, {"label": "target", "regression": True}
    settings = {"model": "logistic" if pool == "digits" else "ridge"} | settings
    ended = live.order(pool, held, seed=3, method="shapley", **settings)
    local = fedworth.value(data, validation=held, seed=3, method="shapley", **options, **settings)
    values = [share.value for share in live.shares(ended).values()]
    assert values == pytest.approx(local.values, abs=2e-5)
    bought = fedworth.load_model(live.buyer.model(ended.id))
    predicted, expected = (each.predict(held).astype(float) for each in (bought, local.model))
    assert predicted == pytest.approx(expected, rel=1e-4)
    return bought


def test_a_numeric_label_gets_ridge_and_predictions_in_its_own_unit(live):
    model = agreeing(live, "diabetes")
    errors = model.predict(PATIENTS.drop(columns="target")) - PATIENTS["target"]
    assert model.model.name == "ridge"
    assert (errors**2).mean() < 0.6 * PATIENTS["target"].var()


@pytest.mark.parametrize(
    ("pool", "model"),
    [
        ("digits", {"name": "ridge", "l2": 1}),
        ("diabetes", {"name": "mlp", **SGD, "learning_rate": 0.01}),
        ("digits", {"name": "mlp", "strategy": "sequential", "orders": 2, **SGD}),
        ("digits", {"name": "mlp", "strategy": "replay", **SGD}),
        ("digits", {"name": "cnn", "strategy": "fedavg", **SGD}),
        ("digits", {"name": "cnn", "strategy": "sequential", **SGD}),
        ("digits", {"name": "cnn", "strategy": "replay", **SGD}),
    ],
    ids=lambda each: each if isinstance(each, str) else f"{each['name']} {each.get('strategy')}",
)
def test_nodes_give_the_local_values(live, pool, model):
    agreeing(live, pool, model=model)


def test_a_bought_model_starts_the_next_order_and_its_hash_is_in_the_terms(live, tmp_path):
    mlp = {"name": "mlp", **SGD}
    (start := tmp_path / "start").write_bytes(agreeing(live, "digits", model=mlp).to_bytes())
    agreeing(live, "digits", model=mlp, start=start)
    live.audit()
    log = (live.folder / f"export-{live.files}" / "entries.jsonl").read_text()
    assert log.count(f'"start_sha256":"{hashlib.sha256(start.read_bytes()).hexdigest()}"') == 1


def test_nodes_compute_a_backbones_features_once(live, tmp_path, monkeypatch):
    monkeypatch.setenv(pinned.FOLDER_VARIABLE, str(tmp_path))
    backbone = untrained_backbone(tmp_path)
    model = agreeing(live, "digits", backbone=backbone)
    assert (model.predict(HELD["x"]).astype(int) == HELD["y"]).mean() > 0.7

    counts, features = [], Backbone.features

    def counting(self, pixels, device):
        counts.append(len(pixels))
        return features(self, pixels, device)

    monkeypatch.setattr(Backbone, "features", counting)
    live.shares(live.order("digits", HELD, backbone=backbone | {"components": 4}))
    assert counts == [len(HELD["x"])]


def test_an_order_that_cannot_run_is_refused_before_any_money_moves(live, tmp_path):
    (start := tmp_path / "weights.pt").write_bytes(b"not weights")
    before = live.buyer.account().balance, len(live.buyer.valuations())
    for validation, settings, cause in [
        (HELD, {"model": "mlp", "start": start}, r"weights\.pt is not a safetensors file"),
        (HELD, {"backbone": {"name": "resnet18", "sha256": "0" * 64}}, "not on this machine"),
        (HELD, {"model": {"module": "os.system"}}, "[Mm]odule"),
        (PATIENTS, {}, "images are needed"),
    ]:
        with pytest.raises(ApiError, match=cause) as refusal:
            live.order("digits", validation, **settings)
        assert refusal.value.status == 422
    assert (live.buyer.account().balance, len(live.buyer.valuations())) == before


def test_both_commands_take_a_networks_parameters_and_its_start(live, tmp_path, capsys):
    def values(*arguments):
        options = {"strategy": "sequential", "orders": 2, **SGD}
        common = ["--validation", live.held, "--model", "cnn", "--seed", 1, "--json"]
        common += [f"--model-option={key}={value}" for key, value in options.items()]
        with pytest.raises(SystemExit) as ended:
            main([*map(str, [*arguments, *common])])
        printed = capsys.readouterr()
        assert ended.value.code == 0, printed.err
        return [each["value"] for each in json.loads(printed.out)["values"]]

    order = ["buy", "order", "digits", "--budget", 10, "--server", live.server.address]
    order += ["--key", live.buyer_key]
    fresh = values(*order, "--out", tmp_path / "model")
    assert live.buyer.valuations()[0].settings["model"]["orders"] == 2
    onward = values(*order, "--start", tmp_path / "model")
    assert onward != pytest.approx(fresh, abs=1e-3)
    local = values("value", *live.scans, "--start", tmp_path / "model")
    assert local == pytest.approx(onward, abs=2e-5)
