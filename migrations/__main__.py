"""`python -m migrations "Add a column"` autogenerates a migration from the changes in `app.storage.tables`."""

import sys

import alembic.command

from app.settings import load_settings
from app.startup import open_database
from app.storage.schema import build_alembic_config

with open_database(load_settings()).begin_schema_transaction() as connection:
    alembic.command.revision(build_alembic_config(connection), sys.argv[1], autogenerate=True)
