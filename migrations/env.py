"""Alembic's entry point. `app.storage.schema` passes a connection that already holds the schema lock."""

from alembic import context

from app.storage.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
    # On SQLite the job queue's tables are in the same schema, and have their own migrations.
    include_name=lambda name, kind, _: kind != "table" or name in metadata.tables,
    render_item=lambda kind, item, _: "sa.Text()" if kind == "type" and type(item).__name__ == "UserText" else False,
)
context.run_migrations()
