"""Options that the node's commands share."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedworth.errors import InputError

if TYPE_CHECKING:
    from fedworth_client.node.database import Source

DEFAULT_HOME = Path("fedworth-node")

Home = Annotated[Path, Option(help="The node's own folder, with its key and its policy.")]
SchemaFile = Annotated[
    Path | None, Option("--schema", metavar="FILE", help="The pool's schema, from the operator.")
]
OtherData = Annotated[
    str | None, Option(metavar="FILE", help="Or a URL. Instead of what you joined with.")
]
Query = Annotated[
    str | None,
    Option(
        metavar="SQL",
        help="The SELECT that gives your rows, where the data is a database's URL. Its password "
        "is read from FEDWORTH_DATA_PASSWORD.",
    ),
]


def other_source(data: str | None, query: str | None) -> "Source | None":
    """Where a command may do with what the node joined with."""
    from fedworth_client.node.database import source_from

    if data is None and query is not None:
        raise InputError("--query needs its database's URL too, even one that the node has.")
    return None if data is None else source_from(data, query)


def command(words: str, home: Path) -> str:
    """As the owner would type it."""
    return f"fedworth node {words}" + f" --home {shlex.quote(str(home))}" * (home != DEFAULT_HOME)
