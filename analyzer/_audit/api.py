"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._repository import Repository


def audit(repository: "Repository") -> None:
    raise NotImplementedError


def rules(repository: "Repository") -> None:
    raise NotImplementedError
