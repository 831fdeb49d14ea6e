"""Puts an edit of a whole program together, and refuses a result that is worse than its source."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from analyzer._audit import rules
from analyzer._audit.single_program import findings_of
from analyzer._edit import rule_fixes
from analyzer._edit.changes import Changes
from analyzer._edit.new_sizes.kept_literals import OpName, kept_ops
from analyzer._edit.new_sizes.resized_program import Resized, resize
from analyzer._model.edit import require_free
from analyzer._model.errors import ErrorStays, NotFound, OpgraphError, close_matches
from analyzer._model.findings import Finding
from analyzer._model.paths import PathLike
from analyzer._model.rows import Graph
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._saving.original import Original, rename_ends
from analyzer._store.batch import Header
from analyzer._store.database import Database
from analyzer._store.programs import add_program


def planned(
    original: Original,
    sizes: Sizes,
    renames: Mapping[str, str],
    fixes: Sequence[str],
    target: Sequence[PathLike],
    keep: Sequence[OpName] = (),
) -> tuple[Changes, Resized | None]:
    """Plans an edit: first the fixes, then the new sizes, then the new names. Nothing is written.

    `fixes` are ids of audit rules, and `keep` names the ops whose literals must stay at the new sizes.
    Returns the changes and, if the program is resized, what verifying it needs to know.
    """
    if not (sizes or renames or fixes):
        raise OpgraphError("say what to change, with --input, --dim, --rename or --fix.")
    changes, resized, kept = Changes(original), None, kept_ops(original, keep)
    if fixes:
        rule_fixes.apply(changes, fixes, target)
    # A fix that thaws a dimension, which is declared open but fixed by literals, is a resize without new sizes.
    if sizes or changes.thawing_rule:
        try:
            resized = resize(original, changes, sizes, kept, "sizes" if sizes else changes.thawing_rule)
        except OpgraphError as error:
            if sizes:
                raise
            if changes.thawing_rule in fixes:
                raise ErrorStays(f"{changes.thawing_rule} stays, as {error}") from None
            changes.notes.append(f"{changes.thawing_rule} stays, as {error}")
    _rename(changes, renames)
    causes = list(dict.fromkeys(row[-1] for row in changes.rows))
    # The ops and weights that are dropped need a cause too. A rule whose fix sweeps away dead code comes first.
    changes.settle(changes.dead_code_rule or (causes[0] if len(causes) == 1 else ", ".join(fixes)))
    if not changes.rows:
        changes.notes.append("Nothing was changed.")
    return changes, resized


def _rename(changes: Changes, renames: Mapping[str, str]) -> None:
    """Adds the new names of inputs, outputs and dimensions to `changes`. Raises for a name that the model lacks."""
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


def require_no_new_error(
    original: Original, result: Graph, target: Sequence[PathLike] = (), intended: Sequence[str] = ()
) -> None:
    """Raises if the result has more errors than its source has, of some audit rule that is not in `intended`.

    The result is audited in memory, without its weights, which are only copied. The source is audited only if the
    result has errors.
    """
    ignored = [*rules.tagged("files of weights"), *intended]
    ignored += [rule.id for rule in rules.load() if not rule.can_give_errors]
    with closing(Database(":memory:")) as scratch:

        def errors_of(name: str, graph: Graph) -> list[Finding]:
            program_id = add_program(scratch, Header(name, name, graph.format, graph.version), graph)
            findings = findings_of(scratch, program_id, ignore=ignored, target=target).rows
            return [finding for finding in findings if finding["severity"] == "error"]

        if not (errors := errors_of("result", result)):
            return
        before = Counter(error["rule"] for error in errors_of("source", original.graph))
        messages = {error["rule"]: error["message"] for error in errors}
        for rule in Counter(error["rule"] for error in errors) - before:
            raise OpgraphError(f"nothing was written, as the result would have a new error. {rule}: {messages[rule]}")


def findings_in(path: Path, target: Sequence[PathLike]) -> Table:
    """Audits a file with its weights, in a database of its own."""
    with closing(Database(":memory:")) as scratch:
        return findings_of(scratch, path, target=target)
