"""Programs, their graphs and the op catalog."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "programs",
        sa.Column("program_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("format", sa.Text, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("size_bytes", sa.BigInteger),
        sa.Column("reader_version", sa.Integer, nullable=False),
        sa.Column("origin_sha256", sa.Text),
    )
    op.create_table(
        "program_properties",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "files",
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("program_id", sa.Integer),
        sa.Column("error", sa.Text),
        sa.Column("content_sha256", sa.Text),
        sa.Column("stamp", sa.Text),
    )
    op.create_table(
        "sidecar_globals",
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("sidecar", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "_next_ids",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("next_id", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "_library",
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
    )
    op.create_table(
        "blocks",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("block_id", sa.BigInteger, nullable=False),
        sa.Column("parent_op_id", sa.BigInteger),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("body_index", sa.Integer),
    )
    op.create_table(
        "ops",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("op_id", sa.BigInteger, nullable=False),
        sa.Column("block_id", sa.BigInteger, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("dialect", sa.Text, nullable=False),
        sa.Column("op_type", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("category", sa.Text, nullable=False),
        sa.Column("effect", sa.Text),
        sa.Column("role", sa.Text),
        sa.Column("attribute_set_id", sa.BigInteger, nullable=False),
        sa.Column("layer", sa.Text),
        sa.Column("source", sa.Text),
    )
    op.create_table(
        "_attribute_sets",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("attribute_set_id", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "ssa_values",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
        sa.Column("op_id", sa.BigInteger),
        sa.Column("block_id", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("slot", sa.Text),
        sa.Column("slot_index", sa.Integer),
        sa.Column("position", sa.Integer),
        sa.Column("kind", sa.Text),
        sa.Column("dtype", sa.Text),
        sa.Column("shape", sa.ARRAY(sa.BigInteger)),
        sa.Column("stop_gradient", sa.Boolean),
        sa.Column("persistable", sa.Boolean),
    )
    op.create_table(
        "uses",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("op_id", sa.BigInteger, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
        sa.Column("slot", sa.Text),
        sa.Column("slot_index", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("is_forwarded", sa.Boolean, nullable=False),
    )
    op.create_table(
        "implicit_uses",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("op_id", sa.BigInteger, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
    )
    op.create_table(
        "flows",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
        sa.Column("source_id", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
    )
    op.create_table(
        "inputs",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "outputs",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
        sa.Column("op_id", sa.BigInteger),
    )
    op.create_table(
        "parameters",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value_id", sa.BigInteger, nullable=False),
        sa.Column("is_parameter", sa.Boolean),
        sa.Column("trainable", sa.Boolean),
        sa.Column("structured_name", sa.Text),
        sa.Column("value", sa.Text),
    )
    op.create_table(
        "op_catalog",
        sa.Column("dialect", sa.Text, nullable=False),
        sa.Column("op_type", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("category", sa.Text, nullable=False),
        sa.Column("effect", sa.Text),
        sa.Column("has_gradient", sa.Boolean),
        sa.Column("forward_only", sa.Boolean, nullable=False),
        sa.Column("decomposes", sa.Boolean, nullable=False),
        sa.Column("has_decomposed_gradient", sa.Boolean, nullable=False),
        sa.Column("dynamic_shape_vjp", sa.Boolean, nullable=False),
        sa.Column("gradient_op", sa.Text),
        sa.Column("forward_op", sa.Text),
        sa.Column("versions", sa.ARRAY(sa.Text), nullable=False),
    )
    op.create_table(
        "op_slots",
        sa.Column("dialect", sa.Text, nullable=False),
        sa.Column("op_type", sa.Text, nullable=False),
        sa.Column("direction", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("canonical", sa.Text),
        sa.Column("takes_gradient", sa.Boolean),
        sa.Column("is_list", sa.Boolean, nullable=False),
        sa.Column("is_optional", sa.Boolean, nullable=False),
        sa.Column("is_auxiliary", sa.Boolean, nullable=False),
        sa.Column("is_saved", sa.Boolean, nullable=False),
        sa.Column("writes", sa.Integer),
        sa.Column("default_value", sa.Text),
    )
