"""A record of the model files that opgraph wrote."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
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
