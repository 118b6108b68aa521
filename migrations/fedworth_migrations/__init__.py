"""The Alembic revisions, which ship in the wheel so that a server upgrades its own database."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine

from fedworth.errors import InputError

__all__ = ["configure", "is_current", "upgrade"]


def configure(connection: Connection) -> Config:
    """Alembic's configuration, for any of `alembic.command`."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def is_current(engine: Engine) -> bool:
    with engine.connect() as connection:
        latest = ScriptDirectory.from_config(configure(connection)).get_current_head()
        return MigrationContext.configure(connection).get_current_revision() == latest


def upgrade(engine: Engine) -> None:
    """Bring an empty or older database up to date, in one transaction."""
    with engine.execution_options(writes=True).begin() as connection:
        config = configure(connection)
        known = {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
        if not set(MigrationContext.configure(connection).get_current_heads()) <= known:
            raise InputError("A newer fedworth made this database. Upgrade fedworth to open it.")
        command.upgrade(config, "head")
