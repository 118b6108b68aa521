"""Which of the node's own rows helped a job."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fedworth.errors import InputError
from fedworth_cli.arguments.options import FileFlags, Json
from fedworth_cli.node.jobs import Valuation
from fedworth_cli.node.options import DEFAULT_HOME, Home, OtherData, Query, other_source
from fedworth_cli.printing import output

SHOWN = 10
"""Rows, at each end."""


def rows(
    valuation: Valuation,
    csv: Annotated[Path | None, Option(help="Write every row's value to this new file.")] = None,
    home: Home = DEFAULT_HOME,
    data: OtherData = None,
    query: Query = None,
    *,
    flags: FileFlags,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    as_json: Json = False,
) -> None:
    """Rank your file's rows by what they added to a settled job. Nothing about them is sent.

    \b
    Example:
      fedworth node rows valuation_0a1b --csv ranked.csv
    """
    from fedworth.learning import pick_device
    from fedworth.spreadsheet import write_csv
    from fedworth_client.node.folder import open_enrolment
    from fedworth_client.node.row_values import value_rows

    if csv and csv.exists():
        raise InputError(f"{csv} already exists. Name a new file for the values.")
    node = open_enrolment(home).with_data(other_source(data, query), **flags.options)
    found = value_rows(node, valuation, pick_device(device))
    headings = ["image" if node.schema.image else "line", "label", "value", "loss"]
    ranked = list(
        zip(found.places, found.labels, found.values.tolist(), found.losses.tolist(), strict=True)
    )
    if csv:
        output.save_private(csv, write_csv(headings, ranked))
    if as_json:
        listed = [dict(zip(headings, row, strict=True)) for row in ranked]
        output.say_json({"model": found.model, "played": found.played, "rows": listed})
    else:
        cells = [[str(at), y, f"{value:+.2e}", f"{loss:.3f}"] for at, y, value, loss in ranked]
        if len(cells) > 2 * SHOWN:
            cells[SHOWN:-SHOWN] = [["…", "", "", ""]]
        output.say_table(headings, cells, left=2)
    output.note(
        f"{len(ranked):,} rows of {node.data}, the least helpful first. A value is what the row "
        "takes off the buyer's loss. A row with a high loss of its own may be mislabelled."
    )
    if found.model != found.played:
        output.note(
            f"The job paid by `{found.played}`. These values are those of the linear model "
            f"`{found.model}`, so they are a guide, and do not add up to your value."
        )
    output.note(f"All are in {csv}." if csv else "To get all of them, add --csv FILE.")
