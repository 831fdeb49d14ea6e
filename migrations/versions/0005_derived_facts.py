"""Derived facts apart from read ones, names that all formats share, observations, weights, an internal schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _table(name: str, /, **columns: Any) -> None:
    """A column whose type is in a list may be NULL."""
    made = [
        sa.Column(column, type_[0]) if isinstance(type_, list) else sa.Column(column, type_, nullable=False)
        for column, type_ in columns.items()
    ]
    op.create_table(name, *made)


def upgrade() -> None:
    _derive_facts()
    _add_observations()
    _add_checks()
    _add_shapes()
    texts = ("rule", "default_severity", "message", "severity", "subject", "target", "needs", "yields_to")
    op.create_table(
        "_rule_results",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("path", "stamp")),
        *(sa.Column(name, sa.Text) for name in texts),
        *(sa.Column(name, sa.BigInteger) for name in ("op_id", "value_id")),
        schema="_internal",
    )


def _add_shapes() -> None:
    program, text, big = {"program_id": sa.Integer}, sa.Text, sa.BigInteger
    _table("dimension_names", **program, value_id=big, axis=sa.Integer, name=text)
    _table("inferences", **program, stamp=text, macs_formula=text, unsure_bodies=sa.Integer)
    _table("shapes", **program, value_id=big, inferred_dtype=[text], dims=[sa.ARRAY(text)], elements=[big])
    _table("op_costs", **program, op_id=big, macs=[big], formula=[text])
    _table("size_limits", **program, op_id=big, verdict=text, statement=text, subject=text)


def _add_checks() -> None:
    text, big = sa.Text, sa.BigInteger
    _table("defects", program_id=sa.Integer, op_id=[big], kind=text, is_fatal=[sa.Boolean], problem=text)
    _table("weight_scans", path=text, stamp=text, fault=[text], problem=[text], name=[text])
    _table(
        "weights", path=text, name=text, dtype=text, shape=sa.ARRAY(big), bytes=big, digest=text, minimum=[sa.Double],
        maximum=[sa.Double], nan_count=[big], infinity_count=[big], zero_count=[big],
    )  # fmt: skip


def _add_observations() -> None:
    program, flag = {"program_id": sa.Integer}, sa.Boolean
    _table("event_errors", **program, op_id=sa.BigInteger, error=sa.Text)
    _table(
        "observed_gradients", **program, op_id=sa.BigInteger, value_id=sa.BigInteger, has_gradient=flag,
        gradient_norm=[sa.Double], was_clear=[flag], is_changed=[flag],
    )  # fmt: skip
    _table("observed_parameters", **program, value_id=sa.BigInteger, is_owned=[flag], is_held=[flag], in_eval=flag)
    _table("memory_versions", **program, value_id=sa.BigInteger, memory_id=sa.BigInteger, write_count=sa.Integer)


def _derive_facts() -> None:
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
    op.add_column("ops", sa.Column("family", sa.Text))
    op.add_column("findings", sa.Column("target", sa.Text))
    op.add_column("op_catalog", sa.Column("family", sa.Text))
    for column in (sa.Column("role", sa.Text), sa.Column("form", sa.Text), sa.Column("is_variadic", sa.Boolean)):
        op.add_column("op_slots", column)
    op.execute("CREATE SCHEMA _internal")
    # DuckDB cannot move a table to another schema.
    for name in (
        "_attribute_sets",
        "_library",
        "_next_ids",
        "_statement_counter",
        "_statement_programs",
        "_statements",
    ):
        sql = f"SELECT sql FROM duckdb_tables() WHERE schema_name = 'main' AND table_name = '{name}'"
        op.execute(str(op.get_bind().exec_driver_sql(sql).scalar()).replace(name, f"_internal.{name}", 1))
        op.execute(f"INSERT INTO _internal.{name} FROM main.{name}")
        op.execute(f"DROP TABLE main.{name}")
