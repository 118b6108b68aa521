"""`fedworth demo`: the whole story on one machine."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from fedworth.errors import InputError
from fedworth_cli.arguments import settings
from fedworth_cli.printing import output
from fedworth_cli.process import terminate_as_interrupt


def demo(
    home: Annotated[
        Path | None, Option(help="A new folder to keep everything in. By default, nothing is kept.")
    ] = None,
    method: settings.Method = "delta",
    serve: Annotated[
        bool, Option("--serve", help="Then stay up, and print a key to the console for each role.")
    ] = False,
) -> None:
    """Play a marketplace from start to audit, with eight nodes on handwritten digits.

    \b
    fedworth demo
    fedworth demo --serve
    """
    if home and home.exists() and (not home.is_dir() or any(home.iterdir())):
        raise InputError(f"{home} is not empty. Give the demo a new folder.")
    output.note("Loading PyTorch and Flower…")
    with terminate_as_interrupt(), ExitStack() as stack:
        from fedworth_cli.demo.story import play

        folder = home or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        play(folder, method, stay=serve)
    if home:
        output.note(
            f"The marketplace is in {home}. Its files, model and export are in {home / 'demo'}."
        )
