"""A server's settings: from the command line, else the environment, else a TOML file."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from fedworth.errors import InputError
from fedworth.files import decode
from fedworth_marketplace.money.currency import Currency
from fedworth_server.config.limits import MIB, Limits

_PREFIX = "FEDWORTH_"
_PATHS = ("home", "passphrase_file")

_Port = Annotated[int, Field(ge=0, le=65_535)]


class ServerSettings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    home: Path = Path("fedworth-home")
    host: str = "127.0.0.1"
    port: _Port = 8000
    fleet_port: _Port = 9092
    public_host: str | None = None
    public_url: str | None = None
    tls: bool = True
    currency: str | None = None
    decimals: int | None = None
    database: str | None = Field(default=None, repr=False)
    passphrase_file: Path | None = None
    device: str = "auto"
    max_jobs: Annotated[int, Field(gt=0, le=64)] = 4
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    @property
    def limits(self) -> Limits:
        return Limits(**self.model_dump(include=set(Limits.model_fields)))

    @property
    def money(self) -> Currency | None:
        if self.currency is None:
            if self.decimals is not None:
                raise InputError("--decimals needs --currency.")
            return None
        return Currency(self.currency.upper(), 2 if self.decimals is None else self.decimals)


def load_settings(file: Path | None, **options: object) -> ServerSettings:
    """An option that is None was not given. No message shows a value, which may be a password."""
    filed = _read(file) if file else {}
    environment = EnvSettingsSource(ServerSettings)()
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    try:
        return ServerSettings(**(filed | environment | given))
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if name in given:
            where = f"--{name.replace('_', '-')}"
        else:
            where = _PREFIX + name.upper() if name in environment else f"{file}, `{name}`"
        raise InputError(f"{where}: {fault['msg']}.") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            content = opened.read(MIB + 1)
        if len(content) > MIB:
            raise InputError(f"{file} is over 1 MiB, so it is no file of settings.")
        # A guessed letter in a path would open another home.
        settings = tomllib.loads(decode(content, str(file), guess=False)[0])
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{file} is not TOML: {error}. A line reads port = 8000 or home = "market", with plain '
            "spaces and straight quotes."
        ) from None
    _check_names(file, settings)
    for name in _PATHS:
        if isinstance(settings.get(name), str):
            settings[name] = file.parent / Path(settings[name]).expanduser()
    return settings


def _check_names(file: Path, settings: Mapping[str, object]) -> None:
    known = sorted(ServerSettings.model_fields)
    for name, value in settings.items():
        if isinstance(value, dict):
            raise InputError(f"{file} has the table [{name}]. Write settings without a heading.")
        if isinstance(value, bool) and name in known and name != "tls":
            raise InputError(f"{file}, `{name}`: give a number or text, and not true or false.")
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            remedy = f"Did you mean `{close[0]}`?" if close else f"Use: {', '.join(known)}."
            raise InputError(f"{file}: there is no setting `{name}`. {remedy}")
