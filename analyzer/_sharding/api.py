"""Methods of Program and Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._program import Program


def draft(program: "Program") -> None:
    raise NotImplementedError


def shard_drops(program: "Program") -> None:
    raise NotImplementedError


def topological_order(program: "Program") -> None:
    raise NotImplementedError
