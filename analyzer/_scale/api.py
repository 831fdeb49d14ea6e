"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._repository import Repository


def merge(repository: "Repository") -> None:
    raise NotImplementedError


def export(repository: "Repository") -> None:
    raise NotImplementedError
