"""Table definitions. Times are seconds since the Unix epoch. Blobs have separate tables, so listings
never read them.
"""

import re
import secrets
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()
_NULLABLE_JSON = sa.JSON(none_as_null=True)


class UserText(sa.TypeDecorator[str]):
    """Text in which characters that Postgres rejects (NUL and lone surrogates) are replaced by U+FFFD."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and re.sub("[\0\ud800-\udfff]", "\ufffd", value)


def generate_id() -> str:
    return secrets.token_hex(8)


def _create_owner_column(name: str, table: str, nullable: bool = False, **options: Any) -> sa.Column[str]:
    return sa.Column(name, UserText, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=nullable, **options)


def _create_job_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", UserText, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("name", UserText),
        sa.Column("settings", _NULLABLE_JSON, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("ticket", sa.Text, index=True),  # the DBOS workflow id, new each time the job is queued
        sa.Column("claim", sa.Text),  # token of the only attempt that may update this row
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", UserText),
        sa.Column("error_code", sa.Text),
    ]


def _create_chunk_table(resource_type: str) -> sa.Table:
    return sa.Table(
        f"{resource_type}_pieces",
        metadata,
        _create_owner_column("id", f"{resource_type}s", primary_key=True),
        sa.Column("part", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("piece", sa.LargeBinary, nullable=False),
    )


hypergraphs = sa.Table(
    "hypergraphs",
    metadata,
    sa.Column("id", UserText, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("name", UserText),
    sa.Column("parent", UserText, sa.ForeignKey("hypergraphs.id", ondelete="SET NULL"), index=True),
    sa.Column("directed", sa.Boolean, nullable=False),
    sa.Column("metabolic", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("node_count", sa.Integer, nullable=False),
    sa.Column("hyperedge_count", sa.Integer, nullable=False),
    sa.Column("untrainable", UserText),
    sa.Column("report", _NULLABLE_JSON, nullable=False),
    sa.Column("statistics", _NULLABLE_JSON, nullable=False),
    sa.Column("outdated", sa.Boolean, nullable=False, server_default=sa.false()),  # `app.startup` must upgrade it
)

hypergraph_chunks = _create_chunk_table("hypergraph")

models = sa.Table(
    "models",
    metadata,
    *_create_job_columns(),
    _create_owner_column("hypergraph", "hypergraphs", index=True),
    # No foreign keys: a job must detect that an input was deleted, and a model outlives its inputs.
    sa.Column("pool", UserText),
    sa.Column("references", _NULLABLE_JSON, nullable=False, server_default="[]"),
    sa.Column("test", UserText),
    sa.Column("test_fakes", UserText),
    sa.Column("pool_from", UserText),  # a model whose copy of the pool is used if the pool was deleted
    sa.Column("retraining", sa.Boolean, nullable=False, server_default=sa.false()),  # after a format upgrade
    sa.Column("outdated", sa.Boolean, nullable=False, server_default=sa.false()),  # `app.startup` must check it
    sa.Column("pinned", sa.Boolean, nullable=False, server_default=sa.false()),  # as its hypergraph's default model
    sa.Column("resolved_settings", _NULLABLE_JSON),  # `settings` with the defaults of the version that trained it
    sa.Column("loss_history", _NULLABLE_JSON),
    sa.Column("directed", sa.Boolean),
    sa.Column("pool_report", _NULLABLE_JSON),
    sa.Column("reference_report", _NULLABLE_JSON),
    sa.Column("evaluation", _NULLABLE_JSON),
)

model_chunks = _create_chunk_table("model")

fills = sa.Table(
    "fills",
    metadata,
    *_create_job_columns(),
    _create_owner_column("model", "models", nullable=True, index=True),  # null until a fill with `training` ends
    _create_owner_column("draft", "hypergraphs", index=True),  # the model's hypergraph
    sa.Column("training", _NULLABLE_JSON),  # {"settings", "inputs"}, if the fill trains its own model
    sa.Column("hypergraph", UserText, sa.ForeignKey("hypergraphs.id", ondelete="SET NULL"), index=True),  # the child
    sa.Column("summary", UserText),
    sa.Column("report", _NULLABLE_JSON),
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    sa.Column("key", UserText, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("result", _NULLABLE_JSON, nullable=False),  # the ids of the created resources
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),  # database clock, so host clocks need not be synchronised
)
