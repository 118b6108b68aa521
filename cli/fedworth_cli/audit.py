"""`fedworth audit`: export and check the log, check receipts, and look after the signing key."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from fedworth.errors import InputError, VerificationError
from fedworth_cli.arguments import passphrase
from fedworth_cli.arguments.groups import Commands
from fedworth_cli.arguments.options import Json
from fedworth_cli.arguments.passphrase import NewPassphraseFile, PassphraseFile, Remove
from fedworth_cli.arguments.remote import Remote
from fedworth_cli.printing import output
from fedworth_cli.printing.receipts import say_receipts
from fedworth_cli.serve import Database

if TYPE_CHECKING:
    from fedworth_marketplace.audit import Report

app = Commands(help="Check the signed log, and look after its keys.", no_args_is_help=True)

_EXPORT = "What `audit export` wrote, or the console's export.zip."

_Found = TypeVar("_Found")

Home = Annotated[Path, Option(help="The server's home folder.")]
Key = Annotated[str, Option(help="The verifier key, from `audit key`.")]
Since = Annotated[
    Path | None,
    Option(
        metavar="CHECKPOINT", help="An earlier checkpoint or export, which the log must extend."
    ),
]


@app.command()
def key(home: Home, as_json: Json = False) -> None:
    """Print the log's first verifier key, for auditors to keep. Each key signs its successor.

    \b
    fedworth audit key --home market
    """
    from fedworth_server.home.folder import verifier_key

    first = verifier_key(home)
    output.answer(first, {"key": first}, as_json)


@app.command()
def export(
    remote: Remote,
    out: Annotated[Path, Option(help="A new or empty folder.")],
    home: Annotated[Path | None, Option(help="The server's home folder.")] = None,
    database: Database = None,
    as_json: Json = False,
) -> None:
    """Write the checkpoint, the entries and the evidence. The server may be running.

    Without --home, they are fetched from the API, with an auditor's or the operator's key.

    \b
    fedworth audit export --out export
    """
    if home is None:
        if not remote.key.strip():
            raise InputError("Give the server's --home, or an API key by --key or FEDWORTH_KEY.")
        remote.client.export(out)
        output.answer(f"Exported the log of {remote.server} to {out}.", {"folder": out}, as_json)
        return

    from fedworth_marketplace import audit
    from fedworth_server.home.folder import read_home

    with read_home(home, database) as engine:
        count = audit.export(engine, out)
    output.answer(f"Exported {_entries(count)} to {out}.", {"folder": out}, as_json)


@app.command()
def verify(
    folder: Annotated[Path, Argument(help=_EXPORT)],
    key: Key,
    since: Since = None,
    as_json: Json = False,
) -> None:
    """Check every signature, value, payout and balance. Exits with 0 only if all of them hold.

    \b
    fedworth audit verify export --key VERIFIER_KEY --since earlier/checkpoint
    fedworth audit verify export.zip --key VERIFIER_KEY
    """
    from fedworth_marketplace import audit

    _say_passed(audit.verify(folder, key, since), [], since, as_json)


@app.command()
def transcript(
    remote: Remote,
    valuation: Annotated[str, Argument(help="The valuation's id.")],
    out: Annotated[Path, Option(help="A new file.")],
    as_json: Json = False,
) -> None:
    """Fetch a challenge's transcript and the buyer's files. This needs an auditor's key.

    \b
    fedworth audit transcript valuation_0a1b --out transcript.zip
    """
    remote.client.transcript(valuation, out)
    output.answer(f"Wrote {out}. It can reveal rows, so keep it safe.", {"file": out}, as_json)


@app.command()
def replay(
    folder: Annotated[Path, Argument(help=_EXPORT)],
    transcript: Annotated[Path, Argument(help="What `audit transcript` wrote.")],
    key: Key,
    as_json: Json = False,
) -> None:
    """Check a valuation's recorded scores offline. Exits with 0 only if they replay.

    \b
    fedworth audit replay export transcript.zip --key VERIFIER_KEY
    """
    from fedworth_server.replay import checking

    found = checking.replay(folder, key, transcript)
    lines = [
        f"The replay passed: {found.challenged:,} of the {found.coalitions:,} coalitions of "
        f"{found.valuation} were challenged, and have their recorded scores."
    ]
    if found.challenged < found.due:
        lines.append(f"The terms ask for {found.due:,}. Only a full transcript excuses that.")
    if found.unchecked:
        lines.append(f"Unchecked, since a node is too old to sign: {', '.join(found.unchecked)}.")
    if found.drops:
        lines.append(f"Drops: {found.drops:,}. Each could have given the operator another draw.")
    output.answer("\n".join(lines), found, as_json)


@app.command()
def live(
    home: Home,
    key: Annotated[str | None, Option(help="The verifier key. By default, the home's.")] = None,
    since: Since = None,
    database: Database = None,
    as_json: Json = False,
) -> None:
    """Audit the database in place, and hold its tables to the log. The server may run.

    \b
    fedworth audit live --home market
    """
    from fedworth_marketplace import audit
    from fedworth_server.home.backup import read_upgraded
    from fedworth_server.home.folder import verifier_key
    from fedworth_server.home.storage import Storage

    Storage(home, database).refuse_two()
    with read_upgraded(home, database) as engine:
        report = audit.verify_live(engine, key or verifier_key(home), since)
    agrees = "The database's other tables agree with the log."
    _say_passed(report, [agrees], since, as_json)


@app.command()
def receipt(
    file: Annotated[Path, Argument(help="One from a node's `receipts` folder, or from the SDK.")],
    key: Key,
    as_json: Json = False,
) -> None:
    """Check a receipt offline. Exits with 0 only if it holds.

    \b
    fedworth audit receipt RECEIPT_FILE --key VERIFIER_KEY
    """
    from fedworth.proofs import verify_receipt

    say_receipts([verified(file, verify_receipt, key)], as_json=as_json)


@app.command()
def excerpt(
    file: Annotated[Path, Argument(help="A valuation's evidence, from the console or the SDK.")],
    key: Key,
    as_json: Json = False,
) -> None:
    """Check one valuation offline, from its evidence to its payouts. Exits with 0 only if it holds.

    \b
    fedworth audit excerpt EXCERPT_FILE --key VERIFIER_KEY
    """
    from fedworth_marketplace.audit.excerpt import verify

    found = verified(file, verify, key)
    rows = [
        {
            "entry": str(index),
            "contributor": payout.contributor,
            "value": f"{payout.measured / 1e12:.6g}",
            f"paid ({found.currency.code})": found.currency.number(payout.amount),
        }
        for index, payout in found.payouts.items()
    ]
    document = [payout.model_dump() for payout in found.payouts.values()]
    output.answer_rows(rows, document, as_json, left=2, none="")
    if not as_json:
        output.say(
            f"{found.valuation} was {'settled' if found.settled else 'refunded'}, and holds. Every "
            "value follows from its evidence, and every payout from the values."
        )


@app.command()
def rotate(
    home: Home,
    database: Database = None,
    passphrase_file: PassphraseFile = None,
    accept_loss: Annotated[
        bool,
        Option(
            "--accept-loss",
            help="Go on from a restored database that lacks published entries. This forks the "
            "log for good, and raises the alarm of everyone who saw them.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Replace the signing key, and destroy the old one. The server may be running.

    \b
    fedworth audit rotate --home market
    """
    from fedworth_server.home.folder import rotate_key

    successor = rotate_key(
        home, database, passphrase_of(home, passphrase_file), accept_loss=accept_loss
    )
    output.answer(f"From now on, {successor} signs the log.", {"key": str(successor)}, as_json)
    output.note(f"Auditors keep the first key. Back {home} up again: it holds the new one.")
    if accept_loss:
        output.note("Collect the nodes' receipts. `fedworth admin recover` pays the lost ones.")


@app.command("passphrase")
def change_passphrase(
    home: Home,
    passphrase_file: PassphraseFile = None,
    new_passphrase_file: NewPassphraseFile = None,
    remove: Remove = False,
) -> None:
    """Encrypt a stopped server's private keys, or change their passphrase.

    \b
    fedworth audit passphrase --home market
    """
    from fedworth_server.home import folder as homes

    old = passphrase_of(home, passphrase_file)
    homes.change_passphrase(home, old, passphrase.new(new_passphrase_file, remove=remove))
    output.say(f"The private keys in {home} are now {'not ' * remove}encrypted.")


def verdict(report: "Report") -> str:
    return (
        f"The audit passed: {_entries(report.entries)} signed by {report.origin}.\n"
        f"Valuations: {report.settled:,} settled, {report.refunded:,} refunded, "
        f"{report.open:,} open. Every value follows from its evidence, and every payout from "
        "the values."
    ) + (
        f"\nValuations that lack the challenge that their terms ask for: {report.unchallenged:,}."
        if report.unchallenged
        else ""
    )


def verified(file: Path, verify: Callable[[bytes, str], _Found], key: str) -> _Found:
    try:
        return verify(file.read_bytes(), key)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except VerificationError as error:
        raise VerificationError(f"{file} does not hold. {error}") from error


def _say_passed(report: "Report", remarks: list[str], since: Path | None, as_json: bool) -> None:
    extends = [f"The log only extends the one of {since}."] if since else []
    output.answer("\n".join([verdict(report), *remarks, *extends]), report, as_json)


def passphrase_of(home: Path, file: Path | None) -> bytes | None:
    from fedworth_server.home.keys import Keys

    return passphrase.present(file, needed=Keys(home).encrypted)


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
