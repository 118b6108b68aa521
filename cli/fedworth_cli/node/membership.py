"""Joining a pool, serving it, and leaving it."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from fedworth_cli.arguments import passphrase, settings
from fedworth_cli.arguments.options import FileFlags, Json
from fedworth_cli.arguments.passphrase import NewPassphraseFile, PassphraseFile, Remove
from fedworth_cli.node.checking import describe, policy_of, say_dialect, say_rows
from fedworth_cli.node.options import (
    DEFAULT_HOME,
    Home,
    OtherData,
    Query,
    SchemaFile,
    command,
    other_source,
)
from fedworth_cli.printing import output
from fedworth_cli.process import Device, start_log, terminate_as_interrupt

if TYPE_CHECKING:
    from fedworth.tables import Rows


def join(
    invitation: Annotated[str, Argument(help="From the operator. It works for one node.")],
    data: Annotated[
        str,
        Option(
            metavar="FILE",
            help="Your labelled rows, in a file or at a database's URL. Or images: an .npz file or "
            "a folder per class.",
        ),
    ],
    query: Query = None,
    schema: SchemaFile = None,
    *,
    flags: FileFlags,
    yes: Annotated[bool, Option("--yes", help="Approve the schema without being asked.")] = False,
    home: Home = DEFAULT_HOME,
    passphrase_file: PassphraseFile = None,
    as_json: Json = False,
) -> None:
    """Make a key, register it with the marketplace that invited you, and approve the schema.

    With --schema, the invitation is used only once the file fits and you have agreed.

    \b
    Examples:
      fedworth node join INVITATION --data patients.xlsx --schema heart.json
      fedworth node join INVITATION --data postgresql://me@db/clinic --query "SELECT * FROM heart"
    """
    from fedworth.tables import read_schema
    from fedworth_client.node.database import source_from
    from fedworth_client.node.folder import join_pool
    from fedworth_client.node.policy import POLICY

    report: dict[str, object] = {}

    def approve(rows: "Rows") -> bool:
        report.update(describe(rows, policy_of(home)))
        if not as_json:
            say_rows(report)
        if yes:
            return True
        if as_json or not sys.stdin.isatty():
            # To name a schema's file is to approve it.
            if not schema:
                output.note("There is no terminal to ask. To approve the schema, add --yes.")
            return schema is not None
        return confirm("Offer these columns to the pool?")

    secret, given = _passphrase(home, passphrase_file), read_schema(schema) if schema else None
    node = join_pool(
        home,
        invitation,
        source_from(data, query),
        secret,
        schema=given,
        approve=approve,
        **flags.options,
    )
    if as_json:
        joined = {"node": node.node, "contributor": node.contributor_name, "pool": node.pool_name}
        output.say_json(joined | report)
        return
    output.say(f"Joined the pool {node.pool_name!r} as {node.contributor_name!r}.")
    say_dialect(node)
    output.say(f"Say who may use your data, how, and for what `ask`, in {home / POLICY}.")
    output.say(f"Nothing is sent until you start the node: {command('run', home)}")


def run(
    home: Home = DEFAULT_HOME,
    data: OtherData = None,
    query: Query = None,
    *,
    flags: FileFlags,
    device: Device = "auto",
    threads: Annotated[int | None, Option(min=1, help="Use 1 where nodes share a machine.")] = None,
    backbone: Annotated[
        str | None, Option(help="resnet18: compute its features now, and not in the first job.")
    ] = None,
    backbone_option: settings.BackboneOptions = None,
    passphrase_file: PassphraseFile = None,
) -> None:
    """Dial the marketplace, and take part in the jobs that your policy allows until stopped.

    \b
    Example:
      fedworth node run --home node
    """
    from fedworth_client.node.folder import open_node

    source = other_source(data, query)
    node = open_node(home, _passphrase(home, passphrase_file))
    ahead = settings.backbone(backbone, backbone_option)
    start_log()
    with terminate_as_interrupt(), contextlib.suppress(KeyboardInterrupt):
        from fedworth_client.node.service import run_node

        run_node(node.with_data(source, **flags.options), device, threads, ahead)


def withdraw(home: Home = DEFAULT_HOME, as_json: Json = False) -> None:
    """Stop the node for good, even within a job, and tell the marketplace.

    What you earned stays yours. To come back you need a new invitation.

    \b
    Example:
      fedworth node withdraw --home node
    """
    from fedworth_client.node import withdrawal

    node = withdrawal.withdraw(home)
    said = f"The node has left the pool {node.pool_name!r}, and answers nothing more."
    output.answer(said, {"node": node.node, "pool": node.pool_name, "state": "withdrawn"}, as_json)


def change_passphrase(
    home: Home = DEFAULT_HOME,
    passphrase_file: PassphraseFile = None,
    new_passphrase_file: NewPassphraseFile = None,
    remove: Remove = False,
) -> None:
    """Encrypt the node's private key, or change its passphrase.

    \b
    Example:
      fedworth node passphrase --new-passphrase-file secret.txt
    """
    from fedworth_client.node import folder

    old = _passphrase(home, passphrase_file)
    folder.change_passphrase(home, old, passphrase.new(new_passphrase_file, remove=remove))
    output.say(f"The key in {home} is now {'not ' * remove}encrypted.")


def _passphrase(home: Path, file: Path | None) -> bytes | None:
    from fedworth_client.node.folder import needs_passphrase

    return passphrase.present(file, needed=needs_passphrase(home))
