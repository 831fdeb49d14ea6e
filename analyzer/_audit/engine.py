"""Runs rules over stored programs, and locates and fingerprints what they find."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from analyzer._analyses.program_selection import Audited
from analyzer._audit import results, rule_failures, targets
from analyzer._audit.audited_runs import runs_that_count
from analyzer._audit.earlier_exports import Pair
from analyzer._audit.rules import Rule
from analyzer._audit.twins import twins_of
from analyzer._audit.workspace import Workspace
from analyzer._ingest.places import program_name
from analyzer._model import work_batches
from analyzer._model.errors import DatabaseError, OpgraphError
from analyzer._model.findings import RULE_FAILED, SEVERITIES
from analyzer._model.table import Row, Table
from analyzer._model.text import counted
from analyzer._store import users_sql
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.database import Database, Rows, translated_errors
from analyzer._store.derived import Derived
from analyzer._store.library import query
from analyzer._store.op_batches import op_batches, op_counts

# A comparison can hold 50 kB for each op, and a copy of the earlier program for each later one.
COMPARED_OPS = 10_000

_REQUIRED_COLUMNS = ("program_id", "message")
_OPTIONAL_COLUMNS = ("op_id", "value_id", "severity", "subject", "path")


def run(
    database: Database,
    audited: Sequence[Audited],
    rules: Sequence[Rule],
    wanted: Sequence[targets.Target],
    pairs: Sequence[Pair] = (),
    progress: Callable[[int, int], None] | None = None,
    given: Mapping[str, Sequence[Row]] | None = None,
    fresh: Sequence[Derived] = (),
) -> tuple[Table, Derived]:
    """Runs the rules on the audited files, and returns the findings and the results to cache for later audits.

    `wanted` are the targets, and `pairs` say what to compare against. `given` has rows for views that the rules read,
    and `fresh` has derived facts that are not stored yet.
    """
    settings = {target.name: targets.rows_of(database, target) for target in wanted}
    twins = twins_of(database, [item.path for item in audited if item.path]) if wanted else []
    with database.held(), closing(Workspace(database)) as workspace:
        if gone := {item.program_id for item in audited} - workspace.program_ids:
            raise OpgraphError(f"another process replaced {counted(len(gone), 'program')} meanwhile. Audit again.")
        workspace.put("_audited", _files(audited))
        workspace.put("_against", _rows(pairs))
        workspace.put("_rule_rows", [])
        workspace.put_all(given or {})
        for derived in fresh:
            workspace.overlay(derived)
        workspace.put("_twin_files", twins)
        workspace.put("_audited_runs", runs_that_count(database, audited))
        is_usual = not any((given or {}).values())
        recalled = results.recall(workspace, rules, wanted) if is_usual else set()
        passes = _passes(database, sorted({item.program_id for item in audited}), recalled, rules, pairs)
        # A rule that reads the target runs once for each.
        runs = [
            [(t, r) for k, t in enumerate(wanted or [None]) for r in chosen if not k or r.reads_target]
            for _, chosen, _ in passes
        ]
        done, total = 0, sum(map(len, runs))
        for (program_ids, chosen, own_pairs), pass_runs in zip(passes, runs, strict=True):
            workspace.put("_against", _rows(own_pairs))
            earlier_id = next((pair.old_program_id for pair in own_pairs), None)
            workspace.connection.execute("SET VARIABLE against = $1::INTEGER", [earlier_id])  # for users' rules
            failed = []
            with workspace.narrowed(program_ids, chosen) as applying:
                current = None
                for target, rule in pass_runs:
                    if target is not None and target is not current:
                        workspace.put_all(settings[target.name])
                        current = target
                    if rule in applying and (error := _run_rule(workspace, rule, target)):
                        failed.append((target, rule, error))
                    done += 1
                    if progress:
                        progress(done, total)
            for target, rule, error in failed:
                workspace.put_all({} if target is None else settings[target.name])
                _run_around_failures(workspace, rule, target, program_ids, own_pairs, error)
        if removed := [Audited(pair.program_id, pair.path) for pair in pairs if pair.is_removed]:
            workspace.put("_audited", _files([*audited, *removed]))
            workspace.put("_against", _rows(pairs))
        kept = results.of_run(workspace, rules) if is_usual else results.NOTHING
        return Table.of_result(workspace.connection.execute(query("audits.located_findings"))), kept


def _files(audited: Sequence[Audited]) -> list[Row]:
    """The rows of `_audited`."""
    return [item._asdict() | {"name": item.path and program_name(Path(item.path))} for item in audited]


def _rows(pairs: Sequence[Pair]) -> list[Row]:
    """The rows of `_against`."""
    return [pair._asdict() for pair in pairs]


def _passes(
    database: Database, program_ids: list[int], recalled: set[int], rules: Sequence[Rule], pairs: Sequence[Pair]
) -> list[tuple[list[int], list[Rule], list[Pair]]]:
    """Divides an audit into passes, each with its programs, its rules and the pairs to compare.

    `recalled` programs have cached results. A user's rule, or one on ranks, may compare programs with each other, so it
    sees them all at once.
    """
    if not program_ids:
        return []
    sizes = op_counts(database.connection, _members(pairs)) if pairs else Counter()
    plain, comparing = ([rule for rule in rules if (rule.needs == "against") == compares] for compares in (False, True))
    batches = op_batches(database.connection, [key for key in program_ids if key not in recalled])
    whole = [rule for rule in plain if (not rule.is_built_in or rule.needs == "ranks") and batches != [program_ids]]
    passes = [(batch, [rule for rule in plain if rule not in whole], list[Pair]()) for batch in batches]
    passes.append((program_ids, whole, []))
    # Within a pass, a program has one earlier export.
    olds: dict[int, list[int | None]] = defaultdict(list)
    rounds: dict[int, list[Pair]] = defaultdict(list)
    by_old: dict[int, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if pair.old_program_id not in (old_ids := olds[pair.program_id]):
            old_ids.append(pair.old_program_id)
        rounds[old_ids.index(pair.old_program_id)].append(pair)
        if pair.old_program_id and not pair.is_removed:
            by_old[pair.old_program_id].append(pair)
    for own_pairs in rounds.values():
        work = {
            k: sum(sizes[id_] for id_ in _members([pair])) * (pair.program_id != pair.old_program_id)
            for k, pair in enumerate(own_pairs)
        }
        for batch in work_batches.batches(work, work.__getitem__, COMPARED_OPS):
            chosen = [own_pairs[k] for k in batch]
            passes.append((_members(chosen), [rule for rule in comparing if rule.is_built_in], chosen))
    passes += [
        (_members(same_old), [rule for rule in comparing if not rule.is_built_in], same_old)
        for same_old in by_old.values()
    ]
    return [each for each in passes if each[1]]


def _members(pairs: Sequence[Pair]) -> list[int]:
    """The ids of the programs on either side of the pairs."""
    return sorted({id_ for pair in pairs for id_ in (pair.program_id, pair.old_program_id) if id_})


def _run_rule(workspace: Workspace, rule: Rule, target: targets.Target | None) -> DatabaseError | None:
    """Runs one rule, and adds its rows to `_rule_rows`. If a user's rule fails, that error is returned instead."""
    with _blaming(rule):
        try:
            answer = _answer(workspace, rule)
        except DatabaseError as error:
            if rule.is_built_in:
                raise
            return error
        _add_rows(workspace, rule, target, answer)
    return None


def _run_around_failures(
    workspace: Workspace,
    rule: Rule,
    target: targets.Target | None,
    program_ids: list[int],
    pairs: Sequence[Pair],
    error: DatabaseError,
) -> None:
    """Runs a rule that has failed on a pass's programs again, without those that make it fail.

    Each of those gets a `not-checked` row with the cause.
    """
    # A comparison judges the later programs, and needs the earlier one in each run.
    judged = sorted({pair.program_id for pair in pairs}) or program_ids
    earlier = {pair.old_program_id for pair in pairs if pair.old_program_id}

    def run_on(some_ids: list[int]) -> Rows:
        workspace.put("_against", _rows([pair for pair in pairs if pair.program_id in some_ids]))
        with workspace.narrowed(sorted({*some_ids, *earlier}), [rule]):
            return _answer(workspace, rule)

    with _blaming(rule):
        causes, answer = rule_failures.isolate(run_on, judged, error)
        failures = [(id_, RULE_FAILED + cause, "not-checked", RULE_FAILED) for id_, cause in causes.items()]
        _add_rows(workspace, rule, target, answer)
        _add_rows(workspace, rule, target, Rows(["program_id", "message", "severity", "subject"], failures))


def _answer(workspace: Workspace, rule: Rule) -> Rows:
    """The rows that a rule gives for the programs that the workspace shows."""
    connection = workspace.connection
    with translated_errors():
        statements = connection.extract_statements(rule.sql)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise DatabaseError("it must be one SELECT statement and nothing else.")
        with users_sql.results(connection, rule.sql, None) as results:
            names, rows = [name.lower() for name, *_ in next(results).description], connection.fetchall()
    _check_columns(names)
    message = names.index("message")
    if any(row[message] is None for row in rows):
        raise DatabaseError("it gave a row whose message is NULL. `||` and format() give NULL if any part is.")
    return Rows(names, rows)


def _add_rows(workspace: Workspace, rule: Rule, target: targets.Target | None, answer: Rows) -> None:
    """Adds a rule's rows to `_rule_rows`, and checks their cells."""
    if not answer.rows:
        return
    connection = workspace.connection
    header = {"rule": rule.id, "severity": rule.severity, "needs": rule.needs, "yields_to": rule.yields_to}
    columns = dict(zip(answer.columns, zip(*answer.rows, strict=True), strict=True))
    with incoming(connection, ArrowRows.of_columns(columns)):
        connection.execute(query("audits.add_rule_rows"), header | {"target": target and target.name})
    for (problem,) in connection.execute(query("audits.bad_rule_rows"), [rule.id, SEVERITIES]).fetchall():
        raise DatabaseError(problem)


def _check_columns(names: list[str]) -> None:
    known = (*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS)
    problems = [f"gives no column {name}" for name in _REQUIRED_COLUMNS if name not in names]
    problems += [f"gives the unknown column {name!r}" for name in names if name not in known]
    problems += [f"gives the column {name} twice" for name in known if names.count(name) > 1]
    if problems:
        raise DatabaseError(
            f"it {problems[0]}. A rule gives {' and '.join(_REQUIRED_COLUMNS)}, "
            f"and optionally {', '.join(_OPTIONAL_COLUMNS)}."
        )


@contextmanager
def _blaming(rule: Rule) -> Iterator[None]:
    """Turns a database error in the block into one that names the rule and its file."""
    try:
        with translated_errors():
            yield
    except DatabaseError as error:
        raise OpgraphError(f"the rule {rule.id} ({rule.path}) failed: {error}") from error
