"""Commands that show pools, which `fedworth buy`, `earn` and `admin` offer."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Pool

PoolName = Annotated[str, Argument(help="Its name or id.")]

_LEVELS_SHOWN = 8


def pools(remote: Remote, as_json: Json = False) -> None:
    """List the pools. A contributor sees its own. With --json, also their schemas.

    \b
    fedworth buy pools
    fedworth earn pools
    fedworth admin pools --json
    """
    client, currency = remote.connect()
    found = client.pools()
    rows = [
        {
            "pool": pool.name + " (closed)" * pool.closed,
            "label": pool.schema["label"],
            "methods": ", ".join(pool.methods),
            "licence": pool.licence or "not stated",
            "online": f"{pool.online} of {pool.contributors}",
            "rows": "-" if pool.rows is None else f"{pool.rows:,}+",
            f"list price ({currency.code})": (
                currency.number(pool.list_price) if pool.list_price else "none"
            ),
            f"least budget ({currency.code})": currency.number(pool.least_budget),
            "fee": f"{pool.fee_basis_points / 100:g}%",
        }
        for pool in found
    ]
    none = "There are no pools yet. The operator creates them, and invites contributors."
    output.answer_rows(rows, found, as_json, left=4, none=none)


def pool(
    remote: Remote,
    pool: PoolName,
    template: Annotated[
        Path | None, Option(metavar="FILE", help="Save a CSV file with the headings, to fill in.")
    ] = None,
    schema: Annotated[Path | None, Option(metavar="FILE", help="Save the schema as JSON.")] = None,
    as_json: Json = False,
) -> None:
    """Show a pool's listing: its description, list price, rows, rules and columns.

    \b
    fedworth buy pool heart --template validation.csv
    fedworth earn pool heart --schema heart.json
    fedworth admin pool heart --json
    """
    client, currency = remote.connect()
    found = client.pool(pool)
    if template:
        output.save_private(template, client.template(found.id))
        output.note(f"Saved the template as {template}.")
    if schema:
        from fedworth.tables import Schema, format_schema

        output.save_private(schema, format_schema(Schema.from_json(found.schema)).encode())
        output.note(f"Saved the schema as {schema}.")
    if as_json:
        output.say_json(found)
        return
    if found.description:
        output.say(f"{found.description.expandtabs()}\n")
    for name, fact in _facts(found, currency).items():
        output.say(f"{name + ':':<15}{fact}")
    output.say()
    output.say_table(["column", "kind", "values", "unit", "note"], _columns(found), left=5)


def _facts(pool: "Pool", currency: Currency) -> dict[str, str]:
    def amount(units: int | None) -> str:
        return currency.format(units) if units else "none"

    rows = "not published"
    if pool.rows is not None:
        rows = f"{pool.rows:,} or more ({pool.rows_from} of {pool.contributors} publish all theirs)"
    return {
        "pool": pool.name + ", closed to orders and new nodes" * pool.closed,
        "list price": amount(pool.list_price),
        "contributors": f"{pool.online} of {pool.contributors} online; an order needs "
        f"{pool.fewest_contributors}",
        "rows": rows,
        "date of data": " to ".join(dict.fromkeys(pool.data_months or ["not published"])),
        "default ask": amount(pool.default_ask),
        "least budget": amount(pool.least_budget),
        "fee": f"{pool.fee_basis_points / 100:g}%",
        "payout rule": pool.payout_rule,
        "methods": ", ".join(pool.methods),
        "licence": pool.licence or "not stated",
        "rules changed": f"{pool.changed_at:%Y-%m-%d %H:%M} UTC" if pool.changed_at else "never",
    }


def _columns(pool: "Pool") -> list[list[str]]:
    schema = pool.schema
    rows = [[schema["label"], "label", _some(schema["classes"]) or "a number"]]
    if image := schema.get("image"):
        kind = "colour" if image["channels"] == 3 else "grey"
        rows.append(["(image)", kind, f"{image['width']} x {image['height']} pixels"])
    for each in schema.get("columns", []):
        bounds = f"{each['least']} to {each['most']}" if "least" in each else ""
        rows.append([each["name"], each["kind"], _some(each.get("levels", [])) or bounds])
    return [
        [*row, *(pool.column_notes.get(row[0], {}).get(part, "") for part in ("unit", "note"))]
        for row in rows
    ]


def _some(levels: list[str]) -> str:
    more = len(levels) - _LEVELS_SHOWN
    return ", ".join(levels[:_LEVELS_SHOWN]) + f" and {more:,} more" * (more > 0)
