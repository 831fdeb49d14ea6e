"""Saved gradient maps."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "gradient_maps",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("block", sa.Integer, nullable=False),
    )
    op.create_table(
        "gradient_map_values",
        sa.Column("map_name", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("gradient_name", sa.Text, nullable=False),
        sa.Column("gradient_version", sa.Integer, nullable=False),
        sa.Column("is_partial", sa.Boolean),
        sa.Column("is_final", sa.Boolean),
        sa.Column("sum_block", sa.Integer),
        sa.Column("sum_position", sa.Integer),
    )
    op.create_table(
        "gradient_map_ops",
        sa.Column("map_name", sa.Text, nullable=False),
        sa.Column("block", sa.Integer),
        sa.Column("position", sa.Integer),
        sa.Column("gradient_block", sa.Integer, nullable=False),
        sa.Column("gradient_position", sa.Integer, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
    )
