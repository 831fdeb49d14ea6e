"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._repository import Repository


def diff(repository: "Repository") -> None:
    raise NotImplementedError
