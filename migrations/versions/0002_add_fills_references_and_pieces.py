"""Add fills, references and models' names, and store large values in pieces.

The contents of hypergraphs are brought up to date afterwards, one by one, by `app.startup`.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_PIECE_BYTES = 16 * 2**20


def upgrade() -> None:
    op.add_column("hypergraphs", sa.Column("outdated", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE hypergraphs SET outdated = TRUE")

    for name in ("name", "test", "test_fakes", "pool_from", "ticket"):
        op.add_column("models", sa.Column(name, sa.Text))
    op.add_column("models", sa.Column("references", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("models", sa.Column("reference_report", sa.JSON))
    op.add_column("models", sa.Column("retraining", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("ix_models_ticket", "models", ["ticket"])
    op.execute("UPDATE models SET ticket = id")

    op.create_table(
        "fills",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("name", sa.Text),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("ticket", sa.Text, index=True),
        sa.Column("claim", sa.Text),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("model", sa.Text, sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("draft", sa.Text, nullable=False, index=True),
        sa.Column("hypergraph", sa.Text, sa.ForeignKey("hypergraphs.id", ondelete="SET NULL"), index=True),
        sa.Column("summary", sa.Text),
        sa.Column("report", sa.JSON),
    )
    _cut_into_pieces("hypergraph", "content", "source")
    _cut_into_pieces("model", "content")


def _cut_into_pieces(kind: str, *parts: str) -> None:
    """Inside the database, which also rescues a value that is too large for Postgres to return."""
    columns: list[sa.Column[Any]] = [
        sa.Column("id", sa.Text, sa.ForeignKey(f"{kind}s.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("part", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("piece", sa.LargeBinary, nullable=False),
    ]
    op.create_table(f"{kind}_pieces", *columns)
    for part in parts:
        longest = op.get_bind().scalar(sa.text(f"SELECT max(length({part})) FROM {kind}_contents")) or 0
        for number, start in enumerate(range(0, longest, _PIECE_BYTES)):
            op.execute(
                f"INSERT INTO {kind}_pieces SELECT id, '{part}', {number}, substr({part}, {start + 1}, {_PIECE_BYTES}) "
                f"FROM {kind}_contents WHERE length({part}) > {start}"
            )
    op.drop_table(f"{kind}_contents")
