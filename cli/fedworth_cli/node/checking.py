"""Showing an owner, offline, what its file and its policy come to."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fedworth.errors import InputError
from fedworth_cli.arguments.options import FileFlags, Json
from fedworth_cli.node.options import DEFAULT_HOME, Home, Query, SchemaFile, other_source
from fedworth_cli.printing import output

if TYPE_CHECKING:
    from fedworth.tables import Rows
    from fedworth_client.node.folder import Enrolment
    from fedworth_client.node.policy import Policy
    from fedworth_client.node.preview import Family


def check(
    data: Annotated[
        str | None,
        Argument(metavar="[FILE]", help="Or a database's URL. By default, what you joined with."),
    ] = None,
    query: Query = None,
    schema: SchemaFile = None,
    *,
    flags: FileFlags,
    home: Home = DEFAULT_HOME,
    as_json: Json = False,
) -> None:
    """Compare a file with the pool's schema, and show what would be sent. Needs no server.

    \b
    Examples:
      fedworth node check patients.xlsx --schema heart.json    before joining
      fedworth node check --home node                          after
    """
    from fedworth.tables import read_schema
    from fedworth.tables.dialect import Dialect
    from fedworth_client.node.folder import is_joined, open_enrolment, read_rows

    options, node = flags.options, None
    if (source := other_source(data, query)) and schema:
        rows = read_rows(source, read_schema(schema), Dialect(**options))
    elif is_joined(home):
        node = open_enrolment(home).with_data(source, **options)
        rows = (replace(node, schema=read_schema(schema)) if schema else node).read_rows()
    else:
        raise InputError(
            f"{home} holds no node. Name the node's folder with --home or, before joining, give "
            "a file and --schema."
        )
    rules = policy_of(home)

    from fedworth_client.node.preview import preview, served_under_auto

    report, families = describe(rows, rules), preview(rows, rules)
    auto = served_under_auto(rows, rules)
    if as_json:
        models = {"models": [*map(asdict, families)], "auto": auto}
        output.say_json(report | models | {"policy": rules.to_json()})
        return
    say_rows(report)
    if node and not schema:
        say_dialect(node)
    _say_families(families, auto)
    output.say()
    _say_policy(home, rules)


def policy(
    reset: Annotated[
        bool, Option("--reset", help="Write the default. The old one becomes policy.toml.old.")
    ] = False,
    home: Home = DEFAULT_HOME,
    as_json: Json = False,
) -> None:
    """Show the node's rules. To change them, edit policy.toml in its folder.

    \b
    Example:
      fedworth node policy --home node
    """
    from fedworth_client.node.folder import reset_policy
    from fedworth_client.node.policy import read_policy

    if reset:
        reset_policy(home)
    if as_json:
        output.say_json(read_policy(home).to_json())
    else:
        _say_policy(home, read_policy(home))


def policy_of(home: Path) -> "Policy":
    """The folder's, or the default where joining has yet to write one."""
    from fedworth_client.node.folder import is_joined
    from fedworth_client.node.policy import POLICY, Policy, read_policy

    return read_policy(home) if is_joined(home) or (home / POLICY).exists() else Policy()


def describe(rows: "Rows", rules: "Policy") -> dict[str, Any]:
    from fedworth_client.node import disclosure

    fewest = rules.fewest_rows_per_player
    served, zeroed = disclosure.hide_rare_levels(rows, rules.fewest_rows_per_level, by_class=False)
    return {
        "rows": len(rows),
        "schema": rows.schema.to_json(),
        "notes": list(rows.notes),
        "zeroed": [asdict(each) for each in zeroed],
        "zeroed_words": disclosure.zeroed_words(rows, served),
        "small_classes": disclosure.small_classes(rows, fewest),
        "sparse_columns": disclosure.sparse_columns(served, fewest),
    }


def say_dialect(node: "Enrolment") -> None:
    """How the file is read for a private release, and whether that still suits it."""
    from fedworth_client.node.dialects import AGAIN, DIALECTS, described, kept_dialect

    # A pool with free text has no private orders.
    if node.schema.sparse or not (dialect := kept_dialect(node.path, node.data, node.options)):
        return
    try:
        is_alike = node.private_rows().digest() == node.read_rows().digest()
    except InputError as error:
        output.say(f"Warning: orders of private_ridge will be refused. {error}")
        return
    output.say(described(dialect))
    if not is_alike:
        again = AGAIN.format(node.path / DIALECTS)
        output.say(f"Warning: that gives other rows than the file's cells now suggest. {again}")


def say_rows(report: Mapping[str, Any]) -> None:
    from fedworth.tables.cells.spelling import counted, listed

    schema = report["schema"]
    output.say(f"The schema fits: {counted(report['rows'], 'row')}. Only this is used of them:")
    if image := schema.get("image"):
        used = [["image", "pixels", "{channels} × {height} × {width}".format_map(image)]]
    else:
        used = [[c["name"], c["kind"], listed(c.get("levels", []))] for c in schema["columns"]]
    label = [schema["label"], "label", listed(schema["classes"]) or "a number"]
    output.say_table(["column", "kind", "values"], [*used, label], left=3)
    output.say()
    remarks = [f"Note: {note}" for note in report["notes"]]
    remarks += [
        f"Zeroed: {each['level']!r} in {each['column']!r} ({counted(each['rows'], 'row')}), "
        + ("since it is rare." if each["rare"] else "as cover for the few rows with no level.")
        for each in report["zeroed"]
    ]
    if (share := report["zeroed_words"]) is not None:
        remarks.append(WORDS.format(share))
    for key, warning in _WARNINGS.items():
        if found := [f"{name} ({count})" for name, count in report[key].items()]:
            remarks.append(f"Warning: {warning.format(', '.join(found))}")
    if remarks:
        output.say("\n".join(remarks) + "\n")


WORDS = (
    "Warning: free text is hashed, which does not hide it. {:.0%} of its words and word pairs are "
    "zeroed as rare. The operator and the buyer can test whether your rows hold any other, so take "
    "names out first."
)
_WARNINGS = {
    "small_classes": "few rows have the class {}. Sums by class can show them, under any model but "
    "private_ridge. Class-wise jobs are refused.",
    "sparse_columns": "few rows differ from the rest in {}. Sums can show them, under any model "
    "but private_ridge.",
}


HISTOGRAMS = (
    "Under trees, a deep node holds few rows, so `fewest_rows_per_player` gives no protection: a "
    "coordinator can rebuild your rows, each number to within its bin. In turn, the bins' edges "
    "show you roughly how the buyer's rows are spread, and the splits show you the pooled model."
)


def _say_families(families: list["Family"], auto: list[str]) -> None:
    output.say(
        "On agreeing to a job, the node sends its ask, its count of rows and a salted hash of them."
        " Under every model but private_ridge it adds its count of distinct rows and, where the "
        "pool merges copies, a sketch: the sums and products of the label and of a few fixed "
        "projections of the rows."
    )
    output.say("Then, by the job's model (networks at their default size):")
    for family in families:
        if family.why_not:
            output.say(f"  {family.model}: nothing. {family.why_not}")
            continue
        output.say(f"  {family.model}:")
        for name, task in family.tasks.items():
            output.say(f"    {name}: {task.meaning}; {shown_arrays(task.reply)}")
    if auto:
        output.say(f"  auto, the usual order: as under {' and '.join(auto)}.")
    else:
        output.say("  auto, the usual order: nothing. The node serves none of its models.")
    output.say(
        "In a pool with row values, a job with trees or a network also gets what logistic or ridge "
        "sends. In a pool with challenges, auditors can fetch the replies for a few coalitions."
    )
    output.say("Only private_ridge has a privacy guarantee. The others can reveal rows.")
    if "trees" in auto or any(each.model == "trees" and not each.why_not for each in families):
        output.say(HISTOGRAMS)


def shown_arrays(shapes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} [{' × '.join(map(str, shape))}]" for name, shape in shapes.items())


def _say_policy(home: Path, rules: "Policy") -> None:
    from fedworth_client.node.policy import POLICY

    path = home / POLICY
    output.say(f"The policy in {path}:" if path.exists() else "The policy that joining will write:")
    for key, value in rules.to_json().items():
        shown = (", ".join(value) or "none") if isinstance(value, tuple) else str(value).lower()
        output.say(f"  {key:<24}{shown}")
