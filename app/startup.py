"""Open the database, and migrate the service's tables, the queue's tables and rows in old formats."""

import logging
import time
from pathlib import Path

import sqlalchemy as sa

from app.errors import StartupError
from app.jobs.queue import create_queue_tables
from app.settings import Settings
from app.storage import disk_space, hypergraphs, models
from app.storage.database import TRANSIENT_DATABASE_ERRORS, Database, get_error_summary, is_disk_full
from app.storage.schema import migrate_schema

log = logging.getLogger(__name__)


def open_database(settings: Settings) -> Database:
    """Open and migrate the database, retrying outages for up to `settings.database_wait_seconds`."""
    database = Database(settings)
    directory = Path(database.url.database or "").parent
    if database.is_sqlite and not directory.is_dir():
        raise StartupError(f"The directory {directory} in HYPERFILL_DATABASE_URL does not exist.")
    deadline = time.monotonic() + settings.database_wait_seconds
    while True:
        try:
            migrate_schema(database)
            create_queue_tables(database)
            _upgrade_stored_rows(database)
            return database
        except sa.exc.DBAPIError as error:
            if not isinstance(error, TRANSIENT_DATABASE_ERRORS) or time.monotonic() > deadline:
                raise StartupError(
                    f"Can't use the database in HYPERFILL_DATABASE_URL: {get_error_summary(error)}"
                ) from None
            if database.is_sqlite and is_disk_full(error):
                disk_space.release_reserve(database.engine)
            time.sleep(0.2)


def _upgrade_stored_rows(database: Database) -> None:
    with database.open_connection() as connection:
        hypergraph_ids, model_ids = hypergraphs.list_outdated_ids(connection), models.list_outdated_ids(connection)
    if hypergraph_ids or model_ids:
        from app import upgrades  # slow to import, and needed once

        log.info("Upgrading %d hypergraphs and %d models of an earlier version", len(hypergraph_ids), len(model_ids))
        upgrades.upgrade_hypergraphs(database, hypergraph_ids)
        upgrades.retrain_incompatible_models(database, model_ids)
