"""Stored audit findings."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "audits",
        sa.Column("audit", sa.Text, nullable=False),
        sa.Column("saved_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "findings",
        sa.Column("audit", sa.Text, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("program", sa.Text, nullable=False),
        sa.Column("path", sa.Text),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("op_type", sa.Text),
        sa.Column("block", sa.Integer),
        sa.Column("position", sa.Integer),
        sa.Column("layer", sa.Text),
        sa.Column("source", sa.Text),
        sa.Column("value", sa.Text),
        sa.Column("fingerprint", sa.Text, nullable=False),
    )
