"""Methods of Program and Repository."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._drawing.drawing import Drawing
    from analyzer._drawing.report import Report
    from analyzer._gradients.prediction import Gradients
    from analyzer._program import Program
    from analyzer._prune.slice import Slice
    from analyzer._repository import ProgramLike, Repository


def draw(program: "Program", highlight: "Slice | Gradients | None" = None, *, max_boxes: int = 200) -> "Drawing":
    """A picture of the program, in which a slice or a gradient path of it may be coloured.

    A program that needs more than `max_boxes` boxes is folded by layer until it needs about that many.
    """
    from analyzer._drawing.drawing import draw

    return draw(program, highlight, max_boxes)


def repr_html(program: "Program") -> str:
    from analyzer._drawing.notebook import program_card

    return program_card(program)


def report(
    repository: "Repository",
    findings: "pd.DataFrame | None" = None,
    *,
    programs: "pd.DataFrame | Iterable[ProgramLike] | None" = None,
    rules: "pd.DataFrame | None" = None,
    title: str = "Model audit",
) -> "Report":
    """A web page of the `findings` that `audit` gave; by default, those of all stored programs.

    `programs` says what was audited, so that the page can count the programs without findings: some programs, or
    the frame that `ingest` gave, whose unreadable files are then listed. By default it is those that
    `findings.attrs` names, or else all. `rules` is the frame that `Repository.rules` gives, if the audit had rules
    of your own.
    """
    from analyzer._drawing.report import build

    return build(repository, findings, programs, rules, title)
