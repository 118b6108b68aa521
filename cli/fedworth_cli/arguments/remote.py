"""The options that name a marketplace, which every command that calls the API ends with."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedworth.errors import InputError
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Client


@dataclass(frozen=True)
class Remote:
    """It connects on first use, so that a command can check its arguments before."""

    server: Annotated[
        str, Option(envvar="FEDWORTH_SERVER", metavar="URL", help="The API's address.")
    ] = "http://127.0.0.1:8000"
    key: Annotated[str, Option(envvar="FEDWORTH_KEY", show_default=False, help="Your API key.")] = (
        ""
    )
    ca: Annotated[
        Path | None, Option(envvar="FEDWORTH_CA", help="The marketplace's ca.pem, for https://.")
    ] = None

    @functools.cached_property
    def client(self) -> "Client":
        from fedworth_client import Client

        if not self.key.strip():
            raise InputError("This needs an API key. Give --key, or set FEDWORTH_KEY.")
        return Client(self.server, self.key, ca=self.ca)

    def connect(self) -> tuple["Client", Currency]:
        marketplace = self.client.marketplace()
        return self.client, Currency(marketplace.currency, marketplace.decimals)

    def close(self) -> None:
        if "client" in vars(self):
            self.client.close()
