import json

import numpy as np
import pytest

import fedworth
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.local.evaluate import evaluate

app = Commands()
app.command()(evaluate)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, count in (("rows", 120), ("mine", 60), ("test", 110)):
        x = rng.normal(size=(count, 3))
        lines = (f"{a},{b},{'ny'[int(a + c > 0)]},[b]{n % 4}\n" for n, (a, b, c) in enumerate(x))
        (tmp_path / f"{name}.csv").write_text("".join(lines))

    def command(*arguments):
        data = ["rows.csv", "--no-header", "--label", "3", "--owner", "4", "--runs", "2"]
        app([*data, *arguments], standalone_mode=False)
        return capsys.readouterr()

    return command


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(fedworth.Evaluation, "save_plots", lambda self, folder: [])


@pytest.mark.usefixtures("no_plots")
def test_json_is_the_librarys_and_nothing_else(run):
    printed = run(
        *("--validation", "mine.csv", "--test", "test.csv", "--ignore", "2", "--l2", "0.5"),
        *("--method", "delta:band=[2,3],estimator=pairs", "--method", "beta", "--seed", "7"),
        *("--transfer-option", "hidden=4", "--flip", "0.5", "--test-metric", "auc", "--json"),
    )
    expected = fedworth.evaluate(
        "rows.csv",
        header=False,
        label="3",
        owner="4",
        validation="mine.csv",
        test="test.csv",
        ignore="2",
        model={"l2": 0.5},
        methods=[{"name": "delta", "band": [2, 3], "estimator": "pairs"}, "beta"],
        transfer={"hidden": 4},
        flip=0.5,
        test_metric="auc",
        runs=2,
        seed=7,
    )
    assert json.loads(printed.out) == expected.to_json()
    assert expected.methods[0] == "delta:band=[2,3],estimator=pairs"


@pytest.mark.usefixtures("no_plots")
def test_the_table_shows_the_figures_of_the_json(run):
    found, lines = json.loads(run("--json").out), run().out.splitlines()
    figures = [found[part]["methods"]["shapley"] for part in ("removal", "transfer", "mislabels")]
    means = [figures[0]["wad"]["mean"], figures[1]["wad"]["mean"], figures[2]["auc"]["mean"]]
    cells = lines[3].split()
    assert cells[:2] == ["shapley", "16"]
    assert list(map(float, cells[2:7:2])) == pytest.approx(means, abs=5e-4)
    assert lines[-1].split()[0::3] == ["loo", "1.00"]


def test_experiments_that_are_left_out_have_no_column_and_no_plot(run, tmp_path):
    printed = run("--method", "loo", "--flip", "0", "--transfer", "none", "--runs", "1")
    heading, _, row, _ = printed.out.splitlines()
    assert heading.split() == ["method", "trainings", "WAD", "CV", "ρ", "between", "runs"]
    assert row.split()[3:] == ["–", "–"]
    assert {path.stem for path in (tmp_path / "evaluation").iterdir()} == {"removal", "values"}
    assert "Warning: Only 12 rows" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--plots", "rows.csv/plots"), "Name a folder of yours"),
        (("--method", "delta:low"), "KEY=VALUE"),
        (("--transfer", "none", "--transfer-option", "rounds=2"), "needs a model"),
        (("--test", "absent.csv"), "absent.csv"),
    ],
)
def test_wrong_input_names_its_cause_and_leaves_no_folder(run, tmp_path, arguments, message):
    with pytest.raises(fedworth.InputError, match=message):
        run(*arguments)
    assert not (tmp_path / "evaluation").exists()
