"""Puts an edit of a whole program together, and refuses a result that is worse than its source."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing

from analyzer._audit.asking import findings_of
from analyzer._edit import fixing
from analyzer._edit.changes import Changes
from analyzer._edit.original import Original, rename_ends
from analyzer._edit.resizing import Resized, resize
from analyzer._model.edit import require_free
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.paths import PathLike
from analyzer._model.rows import Graph
from analyzer._model.sizes import Sizes
from analyzer._store.batch import Header
from analyzer._store.database import Database
from analyzer._store.programs import add_program

_THAWING = "frozen-dynamic-dim"


def planned(
    original: Original, sizes: Sizes, renames: Mapping[str, str], fixes: Sequence[str], target: Sequence[PathLike]
) -> tuple[Changes, Resized | None]:
    if not (sizes or renames or fixes):
        raise OpgraphError("say what to change, with --input, --dim, --rename or --fix.")
    changes, resized = Changes(original), None
    if fixes:
        fixing.apply(changes, fixes, target)
    if sizes or changes.thaws:
        try:
            resized = resize(original, changes, sizes, "sizes" if sizes else _THAWING)
        except OpgraphError as error:
            if sizes or _THAWING in fixes:
                raise
            changes.notes.append(f"{_THAWING} stays, as {error}")
    _rename(changes, renames)
    causes = list(dict.fromkeys(row[-1] for row in changes.rows))
    changes.settle("dead-code" if changes.sweeps else causes[0] if len(causes) == 1 else ", ".join(fixes))
    if not changes.rows:
        changes.notes.append("Nothing needs a change.")
    return changes, resized


def _rename(changes: Changes, renames: Mapping[str, str]) -> None:
    edit, renames = changes.edit, {old: new for old, new in renames.items() if old != new}
    found = rename_ends(edit, renames)
    dimensions = {row.name for row in changes.original.graph.dimension_names}
    edit.dimension_names = {old: new for old, new in renames.items() if old in dimensions}
    for old, new in renames.items():
        if old not in found | dimensions:
            known = [*(end.name or "" for end in (*edit.inputs, *edit.outputs)), *sorted(dimensions)]
            hint = close_matches(old, known) or f" There are: {', '.join(known[:12])}."
            raise NotFound(f"there is no input, output or dimension named {old!r}.{hint}")
        if old in dimensions and not new.isidentifier():
            raise OpgraphError(f"a dimension's name is a word, and {new!r} is none. --dim gives it a size.")
        if old in dimensions:
            require_free(new, [renames.get(other, other) for other in dimensions - {old}])
        changes.note("rename", old, f"becomes {new}", "rename")


def require_no_new_error(original: Original, result: Graph, target: Sequence[PathLike] = ()) -> None:
    """Both are audited in memory, without their weights, which are only copied."""
    with closing(Database(":memory:")) as scratch:
        errors = []
        for name, graph in (("source", original.graph), ("result", result)):
            program_id = add_program(scratch, Header(name, name, graph.format, graph.version), graph)
            findings = findings_of(scratch, program_id, ignore=["weights-*"], target=target)
            errors.append(findings[findings["severity"] == "error"])
    for rule in Counter(errors[1]["rule"]) - Counter(errors[0]["rule"]):
        message = errors[1]["message"][errors[1]["rule"] == rule].iloc[-1]
        raise OpgraphError(f"nothing was written, as the result would have a new error. {rule}: {message}")
