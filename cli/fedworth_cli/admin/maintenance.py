"""The operator's commands that work on the server's own machine, and need no API key."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fedworth_cli.admin import recovery
from fedworth_cli.arguments.options import Json
from fedworth_cli.audit import Home
from fedworth_cli.printing import output
from fedworth_cli.serve import Database

app = Typer()
app.add_typer(recovery.app)


@app.command()
def backup(
    home: Home,
    out: Annotated[Path, Option(help="A new or empty folder.")],
    database: Database = None,
    as_json: Json = False,
) -> None:
    """Copy the keys and one moment of the database to a folder. The server may be running.

    \b
    fedworth admin backup --home market --out backup
    """
    from fedworth_server.home.backup import back_up

    size = back_up(home, out, database)
    said = f"Backed up to {out}, with the log at size {size:,}. Keep it private: it has keys."
    output.answer(said, {"folder": out, "entries": size}, as_json)


@app.command()
def restore(
    backup: Annotated[Path, Argument(help="What `admin backup` wrote.")],
    home: Annotated[Path, Option(help="A new or empty folder.")],
    database: Database = None,
    since: Annotated[
        list[Path] | None,
        Option(metavar="CHECKPOINT", help="One that somebody kept, to check against. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a new home from a backup, and with --database fill an empty database.

    Exits with 1 if the backup is behind a checkpoint that is known to have been published.

    \b
    fedworth admin restore backup --home restored --since checkpoint
    """
    from fedworth_marketplace.errors import BehindError
    from fedworth_server.home.backup import restore

    try:
        size = restore(backup, home, database, since or [])
    except BehindError as error:
        raise BehindError(f"{home} was restored, but cannot be served. {error}") from error
    said = f"Restored {home}, with the log at size {size:,}."
    output.answer(said, {"home": home, "entries": size}, as_json)
    output.note("Keys that were revoked or replaced after the backup work again.")


@app.command()
def reset_key(home: Home, database: Database = None, as_json: Json = False) -> None:
    """Replace the operator's API key when it is lost or stolen. The server may be running.

    \b
    fedworth admin reset-key --home market
    """
    from fedworth_server.home.folder import reset_operator_key

    file = reset_operator_key(home, database)
    output.answer(f"The operator's new key is in {file}.", {"file": file}, as_json)
