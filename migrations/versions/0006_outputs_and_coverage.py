"""Adds the history of models, the files that opgraph wrote, what audits covered, and more catalog columns."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    _add_history()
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


def _internal_table(name: str, required_texts: str, **optional: type[sa.Text]) -> None:
    required = (sa.Column(column, sa.Text, nullable=False) for column in required_texts.split())
    op.create_table(name, *required, *(sa.Column(*column) for column in optional.items()), schema="_internal")
