"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._repository import Repository


def statements(repository: "Repository") -> None:
    raise NotImplementedError


def capture_statements(repository: "Repository") -> None:
    raise NotImplementedError
