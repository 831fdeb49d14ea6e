"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._repository import Repository


def tracer(repository: "Repository") -> None:
    raise NotImplementedError


def trace(repository: "Repository") -> None:
    raise NotImplementedError
