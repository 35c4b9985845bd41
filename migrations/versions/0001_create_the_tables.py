"""Create the tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "hypergraphs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("name", sa.Text),
        sa.Column("parent", sa.Text, sa.ForeignKey("hypergraphs.id", ondelete="SET NULL"), index=True),
        sa.Column("directed", sa.Boolean, nullable=False),
        sa.Column("node_count", sa.Integer, nullable=False),
        sa.Column("hyperedge_count", sa.Integer, nullable=False),
        sa.Column("untrainable", sa.Text),
        sa.Column("report", sa.JSON, nullable=False),
        sa.Column("statistics", sa.JSON, nullable=False),
    )
    op.create_table(
        "hypergraph_contents",
        sa.Column("id", sa.Text, sa.ForeignKey("hypergraphs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("source", sa.LargeBinary),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column(
            "hypergraph", sa.Text, sa.ForeignKey("hypergraphs.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("pool", sa.Text),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("claim", sa.Text),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("directed", sa.Boolean),
        sa.Column("pool_report", sa.JSON),
        sa.Column("evaluation", sa.JSON),
    )
    op.create_table(
        "model_contents",
        sa.Column("id", sa.Text, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
