import json
import math

import pytest

import fedworth
from fedworth.engine.scoring.game import TrainingGame
from fedworth_cli.main import main
from tests.support.reference import AGREEMENT, reference


@pytest.fixture
def value(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["value", *map(str, arguments)])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def heart(shared):
    folder, _ = reference(shared, "heart")
    options = "--label", "disease", "--owner", "hospital", "--validation", folder / "validation.csv"
    return folder / "train.csv", *options


@pytest.fixture
def points(tmp_path):
    path = tmp_path / "points.csv"
    rows = [f"{n % 7 + n % 2},{n % 5},{'ab'[n % 2]},[bold]{n % 3}\n" for n in range(60)]
    path.write_text("".join(rows))
    return path, "--no-header", "--label", 3


def test_json_is_the_documented_shape_and_nothing_else(value, heart):
    document = json.loads(value(*heart, "--budget", "1000.00", "--l2", 0.1, "--json").out)
    first, model, scores = document.pop("values")[0], document.pop("model"), document.pop("scores")
    assert (model["name"], model["l2"]) == ("logistic", 0.1)
    assert scores.keys() == {"metric", "rows", "model", "baseline", "gain", "note"}
    assert scores["baseline"]["log_loss"] == pytest.approx(math.log(2))
    assert document.pop("payout_rule") == "proportional"
    assert document == {"method": "delta", "exact": True, "converged": True, "trainings": 11}
    assert first.pop("weight") == pytest.approx(first["value"])
    # Student's t for 64 resamples is 2.00.
    margin = 2 * first.pop("validation_stderr")
    ends = [first["value"] - margin, first["value"] + margin]
    assert first.pop("interval") == pytest.approx(ends, abs=1e-4)
    low, high = first.pop("payout_interval")
    assert low < 30_000 < 36_000 < high
    expected = {"player": "cleveland", "value": 0.08843828, "stderr": 0.0, "payout": 32945}
    assert first == pytest.approx(expected, abs=AGREEMENT)


def test_the_text_names_the_chosen_model_and_has_the_scores_of_the_json(value, points):
    options = *points, "--owner", 4, "--metric", "recall", "--positive", "a"
    document, printed = json.loads(value(*options, "--json").out), value(*options)
    assert printed.err.startswith("Choosing and tuning a model")
    assert f"Model: {document['model']['name']} (" in printed.out
    (line,) = (line for line in printed.out.splitlines() if line.startswith("recall"))
    expected = [document["scores"][whose]["recall"] for whose in ("model", "baseline")]
    assert list(map(float, line.split()[1:])) == pytest.approx(expected, abs=1e-4)
    assert "Scored on the 12 validation rows" in printed.out


def test_the_base_and_the_class_weight_reach_the_valuation(value, points, tmp_path):
    base = tmp_path / "mine.csv"
    base.write_text("".join(f"{n % 3 + 4 * (n % 2)},{n % 5},{'ab'[n % 2]},me\n" for n in range(9)))
    options = "--owner", 4, "--base", base, "--class-weight", "balanced", "--model", "trees"
    printed = value(*points, *options, "--model-option", "trees=4", "--json")
    asked = {"model": {"name": "trees", "trees": 4}, "class_weight": "balanced", "base": base}
    expected = fedworth.value(points[0], header=False, label="3", owner="4", **asked)
    assert [each["value"] for each in json.loads(printed.out)["values"]] == list(expected.values)
    assert "tuning" not in printed.err


def test_sampled_values_and_payouts_come_with_intervals(value, points):
    options = "--ignore", 4, "--budget", 100, "--max-trainings", 400, "--precision", 0, "--json"
    document = json.loads(value(*points, *options).out)
    assert (document["exact"], document["converged"], document["trainings"]) == (False, False, 400)
    assert sum(each["payout"] for each in document["values"]) == 10_000
    for each in document["values"]:
        assert each["interval"][0] < each["value"] < each["interval"][1]
        assert each["payout_interval"][0] <= each["payout"] <= each["payout_interval"][1]


def test_owners_names_stay_text_in_the_table(value, points):
    assert "[bold]2" in value(*points, "--owner", 4).out


def test_options_reach_the_method_and_the_model(value, points):
    def values(*options):
        return [
            v["value"]
            for v in json.loads(value(*points, "--owner", 4, "--json", *options).out)["values"]
        ]

    assert values("--method-option", "band=1..3") == pytest.approx(values("--method", "shapley"))
    assert values("--l2", 2) == values("--model-option", "l2=2") != values()


def test_the_plan_is_told_without_a_result(value, points):
    printed = value(*points, "--owner", 4, "--method", "shapley", "--plan")
    assert printed.out.startswith("3 players. Exact over coalitions, with 8 trainings in about")
    (warning,) = printed.out.splitlines()[1:]
    assert "only 12 rows" in warning


def test_a_small_validation_set_is_warned_of_once_and_before_the_trainings(
    value, points, monkeypatch
):
    options = *points, "--owner", 4, "--model", "logistic"
    assert value(*options).err.count("only 12 rows") == 1

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingGame, "__call__", interrupted)
    assert "only 12 rows" in value(*options, status=130).err


@pytest.mark.parametrize("rule", ["steady", "proportional"])
def test_the_table_names_the_rule_and_has_the_numbers_of_the_json(value, heart, rule):
    options = *heart, "--model", "logistic", "--budget", "1000.00", "--payout-rule", rule
    document = json.loads(value(*options, "--json").out)
    text = value(*options).out.partition("Model:")[0]
    assert document["payout_rule"] == rule
    assert f"The payout rule is `{rule}`" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
    for line, each in zip(text.splitlines()[2:], document["values"], strict=False):
        numbers = [each["value"], each["interval"][1] - each["value"]]
        numbers += [each["weight"]] * (rule == "steady")
        numbers += [cents / 100 for cents in (each["payout"], *each["payout_interval"])]
        shown = [float(cell) for cell in line.split()[2:] if cell != "to"]
        assert shown == pytest.approx(numbers, abs=5e-5)


def test_the_delivered_model_is_saved_to_a_new_file(value, points, tmp_path):
    options = *points, "--owner", 4, "--model", "ridge", "--out", tmp_path / "model"
    value(*options)
    expected = fedworth.value(points[0], header=False, label="3", owner="4", model="ridge")
    rows = {"1": [0, 6], "2": [1, 4]}
    found = fedworth.load_model(tmp_path / "model").predict(rows)
    assert list(found) == list(expected.model.predict(rows))
    assert "already exists" in value(*options, status=2).err


def test_kept_evidence_lets_a_run_go_on_but_not_with_another_model(value, points, tmp_path):
    common = *points, "--ignore", 4, "--precision", 0, "--json", "--max-trainings"
    kept = "--evidence", tmp_path / "kept.npz"
    value(*common, 200, *kept)
    resumed, whole = (json.loads(value(*common, 400, *more).out) for more in (kept, ()))
    assert [v["value"] for v in resumed["values"]] == pytest.approx(
        [v["value"] for v in whole["values"]], abs=1e-5
    )
    assert "of another game" in value(*common, 400, *kept, "--l2", 1, status=2).err


def test_a_run_that_is_interrupted_before_any_estimate_keeps_its_trainings(
    value, points, tmp_path, monkeypatch
):
    play, asked = TrainingGame.__call__, []

    def interrupted_once(game, coalitions):
        asked.append(len(coalitions))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return play(game, coalitions)

    monkeypatch.setattr(TrainingGame, "__call__", interrupted_once)
    options = "--ignore", 4, "--precision", 0, "--max-trainings", 900, "--json"
    value(*points, *options, "--evidence", tmp_path / "kept", status=130)
    resumed = json.loads(value(*points, *options, "--evidence", tmp_path / "kept").out)
    assert asked[0] + sum(asked[2:]) == resumed["trainings"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--budget", "10.001"], "10.001"),
        (["--payout-rule", "fair"], "proportional, steady"),
        (["--method", "best"], "Choose one of"),
        (["--stop", "soon"], "Cannot read the stopping rule"),
        (["--max-trainings", 3], "Allow at least"),
        (["--validation", "absent.csv"], "absent.csv"),
    ],
)
def test_wrong_input_exits_with_2_and_its_cause(value, points, options, cause):
    printed = value(*points, *options, status=2)
    assert cause in printed.err
    assert not printed.out


def test_rows_are_cross_fitted_unless_they_are_held_out(value, points):
    options = *points, "--ignore", 4, "--method", "oob", "--method-option", "bags=6"
    document = json.loads(value(*options, "--json").out)
    assert (len(document["values"]), document["folds"], document["trainings"]) == (60, 5, 6)
    printed = value(*options, "--hold-out")
    assert "48 players. 6 trainings." in printed.err
    assert "chance in the drawing of bags" in " ".join(printed.out.split())


def test_a_long_table_has_both_ends_and_the_json_has_all(value, points, monkeypatch):
    monkeypatch.setattr("fedworth_cli.local.value.LONGEST_TABLE", 50)
    options = *points, "--ignore", 4, "--method", "knn"
    values = json.loads(value(*options, "--json").out)["values"]
    ranked = [each["player"] for each in sorted(values, key=lambda each: -each["value"])]
    table, legend = value(*options).out.split("\n\n")[:2]
    assert [line.split()[0] for line in table.splitlines()[2:]] == ranked[:20] + ranked[-20:]
    assert "Of 60 players" in " ".join(legend.split())


def test_the_miss_of_newton_steps_is_told(value, points, tmp_path):
    options = *points, "--ignore", 4, "--model", "logistic", "--precision", 0.5
    options += "--method-option", "estimator=influence"
    miss = json.loads(value(*options, "--json").out)["step_miss"]
    printed = value(*options, "--report", tmp_path / "report.html")
    assert miss > 0
    for text in (printed.err, (tmp_path / "report.html").read_text()):
        assert f"miss real retraining by about {100 * miss:.2g}%" in text
