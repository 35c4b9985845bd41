"""Add default models, idempotency keys, error codes, resolved settings, losses, and fills that train their model.

`app.startup` then upgrades each row that is marked `outdated`.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("hypergraphs", sa.Column("metabolic", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE hypergraphs SET outdated = TRUE")

    for table in ("models", "fills"):
        op.add_column(table, sa.Column("error_code", sa.Text))
    for name in ("resolved_settings", "loss_history"):
        op.add_column("models", sa.Column(name, sa.JSON))
    for name in ("pinned", "outdated"):
        op.add_column("models", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE models SET outdated = TRUE WHERE status = 'ready'")

    with op.batch_alter_table("fills") as fills:
        fills.add_column(sa.Column("training", sa.JSON))
        fills.alter_column("model", nullable=True)
        fills.create_foreign_key("fills_draft_fkey", "hypergraphs", ["draft"], ["id"], ondelete="CASCADE")

    op.create_table(
        "idempotency_keys",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("result", sa.JSON, nullable=False),
    )
