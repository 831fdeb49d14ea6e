"""Adds the files that opgraph wrote, what saved audits covered, who found defects, and more catalog columns."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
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
