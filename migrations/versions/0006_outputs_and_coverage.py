"""Adds the history of models, runs, the files that opgraph wrote, what audits covered, and more catalog columns."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    _add_history()
    _add_runs()
    op.add_column("files", sa.Column("other_format", sa.Text))
    op.add_column("op_catalog", sa.Column("training_role", sa.Text))
    op.add_column("dialects", sa.Column("framework", sa.Text))
    op.add_column("dialects", sa.Column("is_compared_by_layers", sa.Boolean))
    op.create_table(
        "_defect_checks",
        sa.Column("program_id", sa.Integer, nullable=False),
        sa.Column("checker", sa.Text, nullable=False),
        schema="_internal",
    )
    op.create_table(
        "_written_files",
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("stamp", sa.Text, nullable=False),
        schema="_internal",
    )
    # Until now, only edits and stages were known as ours, by their origin. A stamp starts with the program file's.
    op.execute(
        "INSERT INTO _internal._written_files SELECT path, array_to_string(string_split(stamp, chr(58))[1:3], chr(58)) "
        "FROM main.files JOIN main.programs USING (program_id) WHERE origin_sha256 IS NOT NULL AND stamp IS NOT NULL"
    )
    op.create_table(
        "_audit_coverage",
        sa.Column("audit", sa.Text, nullable=False),
        sa.Column("path", sa.Text),
        sa.Column("sha256", sa.Text),
        sa.Column("rules", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("saved_at", sa.DateTime, nullable=False),
        schema="_internal",
    )
    # Of an earlier audit, only what it found is known to have been covered.
    op.execute(
        "INSERT INTO _internal._audit_coverage "
        "SELECT audit, path, CASE WHEN path IS NULL THEN sha256 END, list(DISTINCT rule ORDER BY rule), saved_at "
        "FROM main.findings JOIN main.audits USING (audit) GROUP BY ALL"
    )


def _add_history() -> None:
    text, big, texts = sa.Text, sa.BigInteger, sa.ARRAY(sa.Text)
    _internal_table("_models", "model_key name path_before", path_after=text, folder_inode=text)
    op.create_table(
        "_versions",
        *(
            sa.Column(name, text, nullable=name == "folder")
            for name in ("version_key", "model_key", "folder", "sha256")
        ),
        sa.Column("weights_sha256", text),
        sa.Column("weights_stamp", text),
        sa.Column("first_seen", sa.DateTime, nullable=False),
        sa.Column("removed_before", big),
        sa.Column("format", text, nullable=False),
        *(sa.Column(name, big) for name in ("ops", "parameters", "parameter_bytes", "macs")),
        sa.Column("macs_formula", text),
        *(sa.Column(name, texts) for name in ("inputs", "outputs", "rules", "targets")),
        schema="_internal",
    )
    _internal_table("_version_findings", "version_key identity rule severity message", target=text)
    op.create_table(
        "_labels",
        sa.Column("model_key", text, nullable=False),
        sa.Column("version_key", text),
        sa.Column("key", text, nullable=False),
        sa.Column("value", text),
        sa.Column("set_at", sa.DateTime, nullable=False),
        schema="_internal",
    )
    kept = "programs program_properties blocks ops ssa_values uses implicit_uses flows inputs outputs parameters"
    for table in (*kept.split(), "dimension_names", "defects"):
        op.execute(f"CREATE TABLE _internal._kept_{table} AS FROM main.{table} LIMIT 0")


def _add_runs() -> None:
    def required(**types: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]

    def optional(names: str, type_: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, type_) for name in names.split()]

    tables = {
        "_runs": [
            *required(run=sa.Text, sha256=sa.Text),
            *optional("weights_sha256", sa.Text),
            *optional("ran_at", sa.DateTime),
            *optional("runtime provider", sa.Text),
            *required(is_fed=sa.Boolean),
            *optional("sizes", sa.ARRAY(sa.Text)),
            *optional("inputs_sha256", sa.Text),
            *optional("seconds", sa.Double),
        ],
        "_run_tensors": [
            *required(run=sa.Text, name=sa.Text, version=sa.Integer),
            *optional("event", sa.Integer),
            *optional("dtype", sa.Text),
            *optional("shape inferred_shape", sa.ARRAY(sa.BigInteger)),
            *optional("minimum maximum mean norm", sa.Double),
            *optional("times elements nan_count inf_count negative_inf_count zero_count", sa.BigInteger),
            *optional("minimum_count maximum_count level_count", sa.BigInteger),
            *optional("first_nan_step first_inf_step first_positive_inf_step", sa.BigInteger),
            *optional("depends_on_inputs", sa.Boolean),
        ],
        "_run_ops": [
            *required(run=sa.Text, block=sa.Integer, position=sa.Integer, seconds=sa.Double),
            *optional("macs", sa.BigInteger),
            *optional("kernel", sa.Text),
        ],
        "_comparisons": [
            *required(
                run=sa.Text, ran_at=sa.DateTime, old=sa.Text, new=sa.Text, old_sha256=sa.Text, new_sha256=sa.Text
            ),
            *optional("old_weights_sha256 new_weights_sha256", sa.Text),
            *required(agree=sa.Boolean, is_fed=sa.Boolean),
            *optional("sizes", sa.ARRAY(sa.Text)),
            *optional("error cosine old_paired new_paired", sa.Double),
        ],
        "_compared_tensors": [
            *required(run=sa.Text, position=sa.Integer, old=sa.Text, new=sa.Text, paired_by=sa.Text),
            *optional("op_type layer source message", sa.Text),
            *optional("error own_error", sa.Double),
            *required(is_origin=sa.Boolean),
        ],
    }
    for name, columns in tables.items():
        op.create_table(name, *columns, schema="_internal")
    # The gradients that each trace has observed become its first run.
    op.execute(
        "INSERT INTO _internal._runs (run, sha256, is_fed) SELECT left(sha256, 12), sha256, TRUE FROM main.programs "
        "WHERE program_id IN (SELECT program_id FROM main.observed_gradients)"
    )
    op.execute(
        "INSERT INTO _internal._run_tensors (run, name, version, event, dtype, shape, norm) "
        "SELECT left(sha256, 12), made.name, made.version, ops.position, dtype, shape, gradient_norm "
        "FROM main.observed_gradients AS seen JOIN main.programs USING (program_id) "
        "JOIN main.ops ON seen.op_id = ops.op_id JOIN main.ssa_values AS made ON seen.value_id = made.value_id "
        "WHERE gradient_norm IS NOT NULL"
    )


def _internal_table(name: str, required_texts: str, **optional: type[sa.Text]) -> None:
    required = (sa.Column(column, sa.Text, nullable=False) for column in required_texts.split())
    op.create_table(name, *required, *(sa.Column(*column) for column in optional.items()), schema="_internal")
