"""One audit, from what the user names to its findings."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from analyzer._analyses import defects, program_selection
from analyzer._analyses.history.labels import FileLabels
from analyzer._analyses.shapes import stored as shapes
from analyzer._analyses.weights import weight_scan
from analyzer._audit import audit_record, baselines, engine, outcome
from analyzer._audit.earlier_exports import PREVIOUS, Earlier, Pair, with_versions_before
from analyzer._audit.options import Options, Part, Plan
from analyzer._audit.rules import Rule
from analyzer._audit.workspace import names_reached
from analyzer._handles.program import StoredProgram, load_program
from analyzer._ingest.files import forget_replaced
from analyzer._ingest.history import versions
from analyzer._model.arguments import Progress
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.findings import worst_first
from analyzer._model.paths import absolute
from analyzer._model.sizes import Sizes
from analyzer._model.table import Row, Table
from analyzer._store import derived, kept_graphs
from analyzer._store.database import Database
from analyzer._store.library import query

# The most that a brief audit covers. The rules take about a second on that.
_BRIEF_FILES, _BRIEF_OPS, _BRIEF_WEIGHT_BYTES = 50, 20_000, 500_000_000


def audit(
    database: Database,
    programs: list[Any] | None,
    given: Options,
    review: outcome.Review,
    progress: Progress | None = None,
) -> Table:
    """Stores what is named, runs the rules on it, and returns the reviewed findings. `programs` is None for all."""
    options, is_excluded = given.over(review.settings), review.settings.exclude.cover
    plan = Plan(options, review.settings)
    known = baselines.load(database, review.baseline)
    kept_graphs.set_count(database, review.settings.kept_graphs)
    is_against_previous = options.against == PREVIOUS and not os.path.lexists(PREVIOUS)
    earlier = None if options.against is None or is_against_previous else Earlier(database, options.against)
    keep = earlier.program_ids if earlier else []
    if programs is None:
        scope = program_selection.everything(database, keep).without(is_excluded)
    else:
        scope = program_selection.named(database, programs, keep, progress, is_excluded)
    if review.where:
        scope = scope.only(FileLabels(database).gate(review.where))
        if not (scope.audited or scope.unreadable):
            raise NotFound("none of the files has the labels that --where asks for. The view `labels` lists them.")
    if review.is_recorded:
        reads_weights = any("reads weights" in rule.tags for rule in plan.usual_rules)
        versions.record(database, [item.path for item in scope.audited if item.path], reads_weights)
    named = [absolute(given) for given in programs or () if isinstance(given, str | os.PathLike)]
    pairs = earlier.pairs(scope.audited, named, is_excluded) if earlier else []
    if is_against_previous:
        pairs = with_versions_before(database, scope.audited, is_excluded)
    olds = [program_selection.Audited(pair.old_program_id, pair.old_path) for pair in pairs if pair.old_program_id]
    graphs = kept_graphs.including(database, [item.program_id for item in (*scope.audited, *olds)])
    facts = {"_named_losses": _named_losses(graphs, scope.audited, options.losses)}
    facts["_ranks"] = _ranks(database, programs or [], scope) if options.ranks else []
    parts = plan.parts(graphs, scope.audited)
    chosen = plan.rules_named({rule.id for part in parts for rule in part.rules})
    with nullcontext() if _is_brief(graphs, scope.audited, chosen) else database.only_reading():
        facts["_sized_failures"] = _sized_failures(graphs, scope.audited, options.sizes)
        fresh = work_out(
            graphs, list(dict.fromkeys([*scope.audited, *olds])), names_reached(rule.sql for rule in chosen), progress
        )
        answers = [
            engine.run(graphs, part.audited, part.rules, part.targets, own_pairs, progress, facts, fresh)
            for part, own_pairs in zip(parts, _pairs_by_part(parts, pairs), strict=True)
        ]
    derived.keep(database, *fresh, *(results for _, results in answers))
    if not any("weight_scans" in facts.rows for facts in fresh):
        weight_scan.forget_changed(database, [item.path for item in scope.audited if item.path])
    forget_replaced(database, [item.program_id for item in scope.audited])
    applied = {item.path: [t.name for t in part.targets] for part in parts for item in part.audited if item.path}
    run = outcome.Run(
        scope=scope,
        rules=chosen,
        targets=plan.targets_of(parts),
        targets_by_path=applied,
        is_selection=bool(given.select),
        inputs=[*options.all_targets],
        named=named,
        target_gaps=plan.target_gaps(parts),
        sizes=options.sizes,
    )
    findings = _joined([findings for findings, _ in answers])
    if review.is_recorded:
        rules = {item.path: part.rules for part in parts for item in part.audited if item.path}
        audit_record.record(database, outcome.with_own_severities(findings, chosen, review.settings), rules, applied)
    return outcome.conclude(database, findings, run, review, known)


def _is_brief(database: Database, audited: Sequence[program_selection.Audited], rules: Sequence[Rule]) -> bool:
    """Whether the rules will be done so soon that the write lock is better kept. Giving it up takes two connects."""
    if len(audited) > _BRIEF_FILES or not all(rule.is_built_in and rule.needs != "against" for rule in rules):
        return False
    ((ops, weight_bytes),) = database.all(query("audits.amount_of_work"), ids=[item.program_id for item in audited])
    return bool(ops <= _BRIEF_OPS and weight_bytes <= _BRIEF_WEIGHT_BYTES)


def _pairs_by_part(parts: Sequence[Part], pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Gives each pair to the part that has its file.

    A removed file is in no part, so its pair goes to the first part that compares.
    """
    numbers = {item: number for number, part in enumerate(parts) for item in part.audited}
    comparing = next((n for n, part in enumerate(parts) if any(rule.needs == "against" for rule in part.rules)), 0)
    shares: list[list[Pair]] = [[] for _ in parts]
    for pair in pairs:
        shares[numbers.get(program_selection.Audited(pair.program_id, pair.path), comparing)].append(pair)
    return shares


def _joined(parts: list[Table]) -> Table:
    """Joins the findings of the parts, worst first as each of them is."""
    if len(filled := [part for part in parts if part.rows]) < 2:
        return (filled or parts)[0]
    rows = [row for part in filled for row in part.rows]
    rows.sort(key=lambda row: (worst_first(row), row["rule"], row["path"] is None, row["path"]))
    return filled[0].with_rows(rows)


def work_out(
    database: Database, audited: Sequence[program_selection.Audited], read: set[str], progress: Progress | None
) -> list[derived.Derived]:
    """Computes the weight scans, defects and shapes that the database lacks, if their tables are among those `read`."""
    fresh = []
    if read & {"weights", "weight_scans"}:
        fresh.append(weight_scan.scan(database, [item.path for item in audited if item.path], progress))
    if "defects" in read:
        fresh.append(defects.check_outdated(database, [item.path for item in audited if item.path]))
    if read & shapes.TABLES:
        fresh.append(shapes.infer_missing(database, [item.program_id for item in audited], progress))
    return fresh


def _sized_failures(database: Database, audited: Sequence[program_selection.Audited], sizes: Sizes) -> list[Row]:
    """The rows of `_sized_failures`: what fails at the sizes that the user gave."""
    if not (sizes and audited):
        return []
    from analyzer._analyses.shapes.shape_rows import infer

    return infer(database, sorted({item.program_id for item in audited}), "", sizes)[1]


def _named_losses(database: Database, audited: Sequence[program_selection.Audited], names: Sequence[str]) -> list[Row]:
    """The rows of `_named_losses`: the values that the user named as losses, in each program.

    A program that lacks a name keeps its own loss, but some program must have it.
    """
    rows = []
    for name in names:
        found, missing = [], None
        for program_id in {item.program_id for item in audited}:
            try:
                found.append(load_program(StoredProgram, database, program_id).value(name))
            except NotFound as error:
                missing = error
        if missing and not found:
            raise missing
        rows += [{"program_id": value.program_id, "value_id": value.value_id} for value in found]
    return rows


def _ranks(database: Database, programs: Sequence[Any], scope: program_selection.Scope) -> list[Row]:
    """The rows of `_ranks`: each thing that was named is one rank, counted from 0."""
    if len(programs) < 2:
        raise OpgraphError("a job has at least two ranks. Name the program of each, in the order of the ranks.")
    rows = []
    for rank, given in enumerate(programs):
        rank_scope = program_selection.named(database, [given], [item.program_id for item in scope.audited])
        for error in rank_scope.unreadable.values():
            raise OpgraphError(f"rank {rank} cannot be compared with the others: {error}")
        found = [item for item in rank_scope.audited if item in scope.audited]
        if len(found) != 1 and (isinstance(given, str | os.PathLike) or not found):
            raise OpgraphError(f"rank {rank} must be one program, and {given} holds {len(found)} that are audited.")
        rows.append({"rank": rank, **found[0]._asdict()})
    return rows
