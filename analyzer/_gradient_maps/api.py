"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._program import Program
    from analyzer._repository import Repository


def gradient_map(program: "Program") -> None:
    raise NotImplementedError


def gradient_maps(repository: "Repository") -> None:
    raise NotImplementedError
