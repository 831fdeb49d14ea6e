"""Adds the tables of dependency edges and dead nodes. Installing the SQL library, after each upgrade, fills them."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "_node_edges",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("node_id", sa.BigInteger, nullable=False),
        sa.Column("source_node_id", sa.BigInteger, nullable=False),
        sa.Column("value_id", sa.BigInteger),
        sa.Column("reason", sa.Text, nullable=False),
        schema="_internal",
    )
    op.create_table(
        "_unneeded_nodes",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("node_id", sa.BigInteger, nullable=False),
        schema="_internal",
    )
