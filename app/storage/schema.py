"""Schema migration. Every process runs it at startup, and concurrent runs are safe."""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

import migrations
from app.errors import StartupError
from app.storage.database import Database

if TYPE_CHECKING:
    import alembic.config

HEAD_REVISION = "0003"  # the newest migration; lets most starts skip importing Alembic


def migrate_schema(database: Database) -> None:
    with database.open_connection() as connection:
        if get_schema_revision(connection) == HEAD_REVISION:
            return
    import alembic.command
    import alembic.util

    with database.begin_schema_transaction() as connection:
        try:
            alembic.command.upgrade(build_alembic_config(connection), "head")
        except alembic.util.CommandError as error:
            raise StartupError(f"A newer hyperfill, or another program, made this database: {error}") from None


def get_schema_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def build_alembic_config(connection: sa.Connection) -> alembic.config.Config:
    import alembic.config

    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
    return config
