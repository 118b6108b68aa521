import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import fedworth
from fedworth import InputError
from tests.support.images import digits, write_folder

NORTH, SOUTH, HELD = digits(slice(0, 40)), digits(slice(40, 60)), digits(slice(60, 100))
BOTH = digits(slice(0, 60)) | {"owner": ["north"] * 40 + ["south"] * 20}


def utility(arrays):
    def encoded(x):
        flat = ((x - HELD["x"].mean()) / HELD["x"].std()).reshape(len(x), -1)
        return np.column_stack([flat, np.ones(len(x))])

    fitted = LogisticRegression(C=1 / (0.1 * 60), fit_intercept=False, tol=1e-10, max_iter=999)
    fitted.fit(encoded(arrays["x"]), arrays["y"])
    return -log_loss(HELD["y"], fitted.predict_proba(encoded(HELD["x"])))


def test_arrays_files_and_folders_give_the_values_that_scikit_learn_gives(tmp_path):
    expected = [utility(BOTH) - utility(SOUTH), utility(BOTH) - utility(NORTH)]
    np.savez(tmp_path / "north.npz", images=NORTH["x"] / 255, labels=NORTH["y"])
    mixed = [tmp_path / "north.npz", write_folder(tmp_path / "south", SOUTH)]
    held = write_folder(tmp_path / "held", HELD)
    for result in (
        fedworth.value(BOTH, owner="owner", validation=HELD, method="loo", model="logistic"),
        fedworth.value(mixed, validation=held, method="loo", model="logistic"),
    ):
        assert (result.players, result.rows) == (("north", "south"), (40, 20))
        assert result.values == pytest.approx(expected, abs=2e-5)


def test_a_fifth_is_held_out_and_a_lone_folders_players_are_its_pictures(tmp_path):
    assert sum(fedworth.value([NORTH, SOUTH]).rows) == 48
    result = fedworth.value(write_folder(tmp_path, SOUTH), label="digit", method="loo")
    assert len(result.players) == 20
    assert all((tmp_path / player).is_file() for player in result.players)


def test_the_delivered_model_predicts_on_arrays_folders_and_one_picture(tmp_path):
    trained = fedworth.value([NORTH, SOUTH], validation=HELD).model
    model = fedworth.load_model(trained.to_bytes())
    predicted = model.predict(HELD["x"])
    assert (predicted.astype(int) == HELD["y"]).mean() > 0.8
    enlarged = {"x": HELD["x"].repeat(2, 1).repeat(2, 2), "y": ["unsorted"] * 40}
    folder = write_folder(tmp_path, enlarged) / "unsorted"
    assert (model.predict(folder) == predicted).mean() > 0.9
    assert model.predict(folder / "0003.png").tolist() == [str(HELD["y"][3])]


@pytest.mark.parametrize(
    ("data", "arguments", "cause"),
    [
        (NORTH, {"validation": {"a": [1, 2], "y": [0, 1]}}, "is a table, and images are needed"),
        (NORTH, {"label": "digit"}, "has no column 'digit'"),
        (NORTH, {"image_size": 4}, "no picture files"),
        ({"a": [1, 2], "b": [0, 1]}, {}, r"Name the column to predict \(--label\)"),
        ({"x": np.zeros((10, 200, 200)), "y": [0, 1] * 5}, {}, "40,000 numbers.*backbone"),
        ({"x": [np.zeros((2, 2)), np.zeros((2, 3))], "y": [0, 1]}, {}, "different sizes"),
    ],
)
def test_a_mistake_is_named(data, arguments, cause):
    with pytest.raises(InputError, match=cause):
        fedworth.value(data, **arguments)
