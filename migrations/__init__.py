"""Alembic revisions. Each file in `versions/` starts with its revision, and they apply in that order."""

import logging
from pathlib import Path

# Importing Paddle lowers the root logger's level, and Alembic would then narrate to the user.
logging.getLogger("alembic").setLevel(logging.WARNING)

FOLDER = Path(__file__).parent


def revisions() -> list[str]:
    """Read off the file names, since importing Alembic takes longer than most commands do."""
    return sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))
