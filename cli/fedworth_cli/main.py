"""The `fedworth` command. Commands import what they need when they run, so `--help` is quick."""

import sys
from dataclasses import dataclass
from typing import Annotated

import typer
import typer.core

from fedworth import __version__
from fedworth.errors import FedworthError, InputError
from fedworth_cli import audit, demo, earn, keys, node, serve
from fedworth_cli.admin import commands as admin
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.buy import commands as buy
from fedworth_cli.local import evaluate, export, value
from fedworth_cli.printing import output

FAILED, WRONG_INPUT, NO_ANSWER = 1, 2, 3

_EPILOG = """\b
fedworth demo
fedworth value patients.csv --label disease --owner hospital

\b
Exit codes:
    0  success
    1  a failure, such as a refund, a refusal or an audit that does not hold
    2  an argument or a file is wrong, and nothing was done
    3  the server gave no answer, so try again
  130  interrupted
"""

# Help is plain text. Typer would still load Rich for it, which is slow, and escape every bracket.
typer.core.HAS_RICH = False

app = Commands(
    help="A federated data marketplace: measure what each owner's data adds, and pay by it.",
    epilog=_EPILOG,
    no_args_is_help=True,
    add_completion=False,
    # Rich's tracebacks print local variables, which hold keys and data.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(value.value)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(serve.serve)
app.add_typer(node.app, name="node")
app.add_typer(admin.app, name="admin")
app.add_typer(buy.app, name="buy")
app.add_typer(earn.app, name="earn")
app.add_typer(keys.app, name="keys")
app.add_typer(audit.app, name="audit")


@dataclass
class Invocation:
    verbose: bool = False


def _print_version(asked: bool) -> None:
    if asked:
        output.say(f"fedworth {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show errors' tracebacks.")] = False,
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    context.ensure_object(Invocation).verbose = verbose


def main(arguments: list[str] | None = None) -> None:
    invocation = Invocation()
    try:
        app(arguments, prog_name="fedworth", obj=invocation)
    except FedworthError as error:
        if invocation.verbose:
            raise
        output.note(f"Error: {error}")
        sys.exit(_exit_code(error))


def _exit_code(error: FedworthError) -> int:
    if isinstance(error, InputError):
        return WRONG_INPUT
    from fedworth_client import ApiError, UnreachableError

    if isinstance(error, ApiError) and error.status in (413, 422, 428):
        return WRONG_INPUT
    return NO_ANSWER if isinstance(error, UnreachableError) else FAILED
