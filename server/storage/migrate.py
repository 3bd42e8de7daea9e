"""Migration of a database to the current schema."""

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from tradeoff.models.errors import InputError
from tradeoff.server.storage.database import Database

_MIGRATION_LOCK = 0x7472616465


def open_database(database_url: str, *, existing: bool = False) -> Database:
    """Connect and migrate in one transaction, under a lock that serializes concurrent servers."""
    database = Database(database_url, existing=existing)
    try:
        with database.engine.begin() as connection:
            if database.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            command.upgrade(build_alembic_config(connection), "head")
        if database.is_sqlite:
            database.use_write_ahead_log()
    except CommandError as error:
        raise InputError(
            f"this database was written by a newer tradeoff; upgrade to open it ({error})",
            "TRADEOFF_DATABASE_URL",
        ) from None
    except DBAPIError as error:
        raise InputError(
            f"cannot open {database.url}: {error.orig}", "TRADEOFF_DATABASE_URL"
        ) from None
    return database


def build_alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "tradeoff.migrations:")
    return config
