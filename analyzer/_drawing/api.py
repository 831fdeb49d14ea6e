"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._program import Program
    from analyzer._repository import Repository


def draw(program: "Program") -> None:
    raise NotImplementedError


def repr_html(program: "Program") -> None:
    raise NotImplementedError


def report(repository: "Repository") -> None:
    raise NotImplementedError
