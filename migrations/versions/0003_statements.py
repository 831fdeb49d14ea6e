"""Named statement programs and their runtime cache."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "_statement_programs",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("inputs", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("outputs", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("metas", sa.Text, nullable=False),
    )
    op.create_table(
        "_statements",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("args", sa.Text, nullable=False),
        sa.Column("kwargs", sa.Text, nullable=False),
        sa.Column("outputs", sa.Text, nullable=False),
        sa.Column("reads", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("writes", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("stack", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("contexts", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("layer", sa.Text),
    )
    op.create_table("_statement_counter", sa.Column("next_number", sa.BigInteger, nullable=False))
    op.create_table(
        "statement_runtime_cache",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("origin_inputs", sa.Text),
        sa.Column("origin_outputs", sa.Text),
        sa.Column("free_vars", sa.Text),
    )
