"""Keeps what a reader found out about an op apart from what the catalog says, and adds the traits of dialects."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("ops", sa.Column("own_effect", sa.Text))
    op.execute(
        "UPDATE ops SET own_effect = 'state' WHERE effect = 'state' "
        "AND (dialect, op_type) NOT IN (SELECT (dialect, op_type) FROM op_catalog WHERE effect = 'state') "
        # An effect that was stronger hid the write.
        "OR effect IN ('io', 'unknown') AND category NOT IN ('input', 'output') "
        "AND op_id IN (SELECT op_id FROM ssa_values WHERE persistable AND version > 0 AND kind <> 'holder')"
    )
    op.create_table(
        "dialects",
        sa.Column("dialect", sa.Text, nullable=False),
        sa.Column("has_named_slots", sa.Boolean, nullable=False),
        sa.Column("has_gradient_rules", sa.Boolean, nullable=False),
        sa.Column("zero_filling", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("sums_gradients_by_name", sa.Boolean, nullable=False),
        sa.Column("sends_gradients_by_id", sa.Boolean, nullable=False),
        sa.Column("newest_version", sa.Text),
    )
