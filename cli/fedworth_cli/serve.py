"""`fedworth serve`: run a marketplace."""

import contextlib
import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from fedworth_cli.arguments import passphrase
from fedworth_cli.arguments.passphrase import PassphraseFile
from fedworth_cli.printing import output
from fedworth_cli.process import terminate_as_interrupt

if TYPE_CHECKING:
    from fedworth_server.config.settings import ServerSettings

log = logging.getLogger("fedworth_server")

Database = Annotated[
    str | None,
    Option(
        envvar="FEDWORTH_DATABASE",
        metavar="URL",
        help="postgresql://USER@HOST/NAME. By default, SQLite in the home folder.",
    ),
]


def serve(
    context: Context,
    config: Annotated[
        Path | None,
        Option(envvar="FEDWORTH_CONFIG", metavar="FILE", help="Settings and limits, in TOML."),
    ] = None,
    home: Annotated[
        Path | None, Option(help="Holds the keys. The first start makes it. [fedworth-home]")
    ] = None,
    port: Annotated[int | None, Option(help="The API's. 0 takes any free one. [8000]")] = None,
    fleet_port: Annotated[int | None, Option(help="The one that nodes dial. [9092]")] = None,
    host: Annotated[
        str | None, Option(help="Where to listen. Beyond loopback, the API is HTTPS. [127.0.0.1]")
    ] = None,
    public_host: Annotated[
        str | None, Option(help="The name that others dial, if not --host.")
    ] = None,
    public_url: Annotated[
        str | None, Option(metavar="URL", help="The API's https:// address, behind a proxy.")
    ] = None,
    tls: Annotated[
        bool | None,
        Option(
            "--tls/--no-tls", show_default=False, help="Leave TLS to the proxy at --public-url."
        ),
    ] = None,
    currency: Annotated[str | None, Option(help="At the first start only. [USD]")] = None,
    decimals: Annotated[int | None, Option(help="The currency's, if not 2.")] = None,
    database: Database = None,
    passphrase_file: PassphraseFile = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda. [auto]")] = None,
) -> None:
    """Run a marketplace: its API, the fleet that nodes dial, and the coordinator.

    An option that is left out is taken from the environment, as in FEDWORTH_FLEET_PORT, and else
    from the file of settings.

    \b
    fedworth serve --home market
    fedworth serve --home market --host 0.0.0.0 --public-host market.example.org
    fedworth serve --config fedworth.toml
    """
    from fedworth_server.config.settings import load_settings
    from fedworth_server.home.keys import Keys

    options = {name: value for name, value in context.params.items() if name != "config"}
    settings = load_settings(config, **options)
    secret = passphrase.present(settings.passphrase_file, needed=Keys(settings.home).encrypted)
    with terminate_as_interrupt(), contextlib.suppress(KeyboardInterrupt):
        _run(settings, secret)


def _run(settings: "ServerSettings", secret: bytes | None) -> None:
    home, money = settings.home, settings.money

    from fedworth_server.app import serving
    from fedworth_server.home.keys import Keys
    from fedworth_server.observability.logs import start_log

    start_log(settings.log_level, settings.log_format)
    with (
        serving(
            home,
            host=settings.host,
            port=settings.port,
            fleet_port=settings.fleet_port,
            public_host=settings.public_host,
            public_url=settings.public_url,
            tls=settings.tls,
            currency=money,
            database=settings.database,
            passphrase=secret,
            device=settings.device,
            max_jobs=settings.max_jobs,
            limits=settings.limits,
        ) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        if server.home.is_new:
            output.say(f"Made a new marketplace in {home}. Back it up: fedworth admin backup")
        if secret and not Keys(home).encrypted:
            log.warning("The keys are not encrypted. To encrypt them: fedworth audit passphrase")
        output.say(f"API:          {server.address}")
        output.say(f"Fleet:        {server.fleet_address}")
        output.say(f"Operator key: in {server.home.operator_key_file}")
        output.say(f"Verifier key: {server.home.market.verifier_key}")
        log.info("The server started.")
        threading.Event().wait()
    log.info("The server stopped.")
