"""Named statement programs and their runtime cache."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
