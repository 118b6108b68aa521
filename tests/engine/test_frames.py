"""Frames of any library go in and come out, and a notebook shows results and progress."""

import builtins
import datetime
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fedworth
from fedworth.tables import table_from

NOTEBOOK = Path(__file__).parents[2] / "examples" / "bad-labels-and-payouts.ipynb"


def table(rows=80):
    rng, y = np.random.default_rng(0), np.arange(rows) // 2 % 2
    gaps = np.arange(rows) % 7 == 0
    days = pd.Series(pd.date_range("2024-01-01", periods=rows, tz="Europe/Prague"))
    return pd.DataFrame(
        {
            "x": y + rng.normal(0, 0.7, rows),
            "count": pd.Series(rng.poisson(1 + y), dtype="Int64").mask(gaps),
            "flag": pd.Series(rng.random(rows) < 0.3 + 0.4 * y, dtype="boolean").mask(gaps),
            "colour": pd.Series(rng.choice(["red", "blue"], rows), dtype="category").mask(gaps),
            "day": days.mask(gaps),
            "y": y,
            "site": np.array(["a", "b"])[np.arange(rows) % 2],
        }
    )


ROWS = table()


def value(rows, **more):
    return fedworth.value(rows, **{"label": "y", "owner": "site", "model": "ridge"} | more)


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (pl.from_pandas, pl.DataFrame),
        (lambda rows: pl.from_pandas(rows).lazy(), pl.DataFrame),
        (pa.Table.from_pandas, pa.Table),
        (pa.RecordBatch.from_pandas, pa.Table),
        (lambda rows: {"x": pl.from_pandas(rows.drop(columns="y")), "y": rows.y}, pl.DataFrame),
    ],
)
def test_any_frame_is_read_as_pandas_is_and_the_result_is_of_its_library(convert, kind):
    expected, result = value(ROWS), value(convert(ROWS))
    assert result.model.encoding == expected.model.encoding
    assert result.values == pytest.approx(expected.values)
    assert (result.model.predict(convert(ROWS)) == expected.model.predict(ROWS)).all()
    assert isinstance(frame := result.to_frame(), kind)
    assert pl.DataFrame(frame)["player", "value"].rows() == [*zip("ab", result.values, strict=True)]


def test_long_integers_dates_and_lone_nulls_of_polars_keep_their_meaning():
    day = datetime.date(2024, 1, 31)
    frame = pl.DataFrame(
        {"id": [2**60, 2**60 + 1, None], "day": [day, None, day], "no": [None] * 3}
    )
    read = table_from(frame, name="rows")
    assert read.optional_texts("id") == [str(2**60), str(2**60 + 1), ""]
    np.testing.assert_array_equal(read.dates("day"), [19753, np.nan, 19753])
    assert np.isnan(read.numbers("no")).all()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_duration_is_a_number_of_days(convert):
    stays = pd.DataFrame({"stay": pd.to_timedelta([36, None, -6], "h")})
    days = table_from(convert(stays), name="rows").numbers("stay")
    assert days == pytest.approx([1.5, np.nan, -0.25], nan_ok=True)


def test_two_columns_may_have_one_name_if_neither_is_used():
    twice = pd.concat([ROWS, ROWS.colour], axis=1)
    result = value(twice, ignore=["colour"])
    assert result.to_frame().value.tolist() == value(ROWS, ignore=["colour"]).values.tolist()
    for rows in twice, pa.table([[1], [2]], names=["x", "x"]):
        with pytest.raises(fedworth.InputError, match="Rename one"):
            value(rows)


def test_a_pair_of_rows_and_labels_is_not_taken_for_images():
    pair = ROWS[["x"]].to_numpy(), ROWS.y.to_numpy()
    for rows, held in (pair, None), (ROWS, pair), (ROWS, [ROWS, ROWS]):
        with pytest.raises(fedworth.InputError, match='"x": rows, "y": labels'):
            value(rows, validation=held)


def test_owners_index_the_frame_and_it_holds_the_payouts():
    result = value(ROWS, budget=1001)
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    assert (frame.index.name, frame.index.tolist(), frame.payout.sum()) == ("player", [*"ab"], 1001)
    assert frame[["value_low", "value_high"]].to_numpy() == pytest.approx(
        result.estimate.interval()
    )


@pytest.mark.parametrize("cross_fit", [True, False])
def test_rows_have_the_users_own_index_also_where_some_were_held_out(cross_fit, tmp_path):
    rows = ROWS[["x", "y"]].set_axis(
        pd.MultiIndex.from_product([[*"vu"], range(40)], names=[*"gn"])
    )
    rows.loc[("u", 5), "x"] = 9 if rows.y["u", 5] == 0 else -9
    asked = {"owner": None, "method": "loo", "cross_fit": cross_fit, "seed": 1}
    frame = value(rows, **asked).to_frame()
    assert (len(frame), frame.index.names) == (80 if cross_fit else 64, ["g", "n"])
    assert frame.value.idxmin() == ("u", 5)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert value(tmp_path / "rows.csv", **asked).to_frame().value.idxmin() == 45
    assert value(pl.from_pandas(rows), **asked).to_frame().sort("value")["row"][0] == 45


def test_a_notebook_shows_the_values_their_plot_and_names_as_text():
    result = value(ROWS.assign(site=ROWS.site.replace("a", "<b>a</b>")), budget=1000)
    shown = result._repr_html_()
    assert "<th>&lt;b&gt;a&lt;/b&gt;</th>" in shown
    assert f"<td>{result.payouts[0]}<" in shown
    widths = [float(width) for width in re.findall(r'<rect [^>]*width="([\d.]+)%"', shown)]
    assert widths[0] / widths[1] == pytest.approx(max(result.values) / min(result.values), rel=0.01)

    rows = ROWS[["x", "y"]].rename(index="row {}".format)
    result = value(rows, owner=None, method="knn")
    shown, frame = result._repr_html_(), result.to_frame()
    assert re.findall(r"<th>(row \d+)", shown)[-1] == frame.value.idxmin()
    assert "70 more" in shown
    assert 'src="data:image/svg+xml' in shown


def test_progress_is_a_bar_in_a_terminal(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    seen = []
    value(ROWS, method="shapley", progress=True, on_progress=seen.append)
    out, error = capsys.readouterr()
    assert (out, seen[-1].trainings) == ("", 4)
    assert "4 of 4 trainings" in error
    assert "━" in error
    value(ROWS, method="shapley")
    assert capsys.readouterr() == ("", "")


def test_the_example_notebook_finds_bad_labels_and_splits_a_budget(monkeypatch, capsys):
    """Its cells are plain Python. By this class's name, Rich knows Jupyter's shell."""
    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    names = {}
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    out, error = capsys.readouterr()
    assert re.search(r"\r█+ 24 of 24 steps *\n", out)
    assert error == ""
    assert names["suspects"].index.isin(names["mislabelled"]).sum() >= 30

    before, after = (names[name] for name in ("as_given", "cleaned"))
    assert sum(before.payouts) == sum(after.payouts) == 100_000
    paid = before.to_frame().payout
    assert paid["south"] < paid.drop("south").min() / 2
    assert after.to_frame().payout["south"] > 2 * paid["south"]
    assert after.scores.model["log_loss"] < before.scores.model["log_loss"]
