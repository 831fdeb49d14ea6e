"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._program import Program


def gradients(program: "Program") -> None:
    raise NotImplementedError
