"""Infers stored programs, many of them on all cores, and makes the rows of the tables of shapes."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from typing import Any, NamedTuple

from analyzer._analyses.shapes import limits
from analyzer._analyses.shapes.algebra import names_in, product
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.engine_runs import inferred, with_implied_sizes
from analyzer._analyses.shapes.input_shapes import bind, require_used
from analyzer._analyses.shapes.node import Shape, Tensor
from analyzer._model import processes
from analyzer._model.arguments import Progress
from analyzer._model.child_process import ChildEnded
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.table import Row
from analyzer._store.arrow_rows import ArrowRows
from analyzer._store.database import Database
from analyzer._store.derived import Derived, batches_of
from analyzer._store.library import query
from analyzer._store.op_batches import op_batches
from analyzer._store.programs import GraphRows, graph_rows, graphs_of

_PARALLEL_BATCHES = 5  # with fewer, starting workers takes longer than it saves
_HINTING_PROGRAMS = 8  # whose names are offered in place of one that none has
_BATCH_OPS = 50_000
_LARGEST_COUNT = 2**63 - 1
_SHAPE_COLUMNS = ("program_id", "value_id", "inferred_dtype", "dims", "elements")


class _InferredBatch(NamedTuple):
    """What inference has found in a batch of programs."""

    programs: int
    rows: dict[str, list[ArrowRows]]  # by table
    limits: list[Row]  # for `size_limits`, before SQL has settled them
    fixed_values: list[int]  # of the programs in which a limit seeks a literal
    failures: list[Row]
    used_names: set[str]  # the names in the sizes that mean something to these programs


def infer(
    database: Database, program_ids: Sequence[int], stamp: str, sizes: Sizes, progress: Progress | None = None
) -> tuple[Derived, list[Row]]:
    """Infers the programs at these sizes, and returns their rows for the tables of shapes.

    It also returns what fails at these sizes, as rows of `_sized_failures`.
    """
    rows: dict[str, list[ArrowRows]] = {name: [] for name in ("inferences", "shapes", "op_costs", "size_limits")}
    failures: list[Row] = []
    done, used_names = 0, set[str]()
    try:
        with closing(_by_batch(database, program_ids, stamp, sizes)) as batches:
            for batch in batches:
                for name, new_rows in batch.rows.items():
                    rows[name] += new_rows
                rows["size_limits"] += batches_of(_settled(database, batch))
                failures += batch.failures
                used_names |= batch.used_names
                done += batch.programs
                if progress:
                    progress(done, len(program_ids))
    except ChildEnded:
        raise OpgraphError("a process that was inferring shapes stopped, perhaps for lack of memory.") from None
    if {*sizes.inputs, *sizes.dims} - used_names:
        require_used(sizes, used_names, graphs_of(graph_rows(database, program_ids[:_HINTING_PROGRAMS])).values())
    return Derived("program_id", program_ids, rows), failures


def _settled(database: Database, batch: _InferredBatch) -> list[Row]:
    """A batch's rows of `size_limits`, after the walks of the graph that some of them need."""
    seeking = [row["op_id"] for row in batch.limits if row["seeks_literal"]]
    mixing = [row["op_id"] for row in batch.limits if row["verdict"].startswith("mixes")]
    behind = database.all(query("shapes.literals_behind"), ops=seeking, fixed=batch.fixed_values) if seeking else []
    literals = {op_id: (maker_id, maker_type) for op_id, maker_id, maker_type in behind}
    unfed = set(mixing) - set(database.column(query("shapes.fed_by_inputs"), ops=mixing)) if mixing else set()
    settled = []
    for limit in batch.limits:
        row = {name: cell for name, cell in limit.items() if name != "seeks_literal"}
        if limit["seeks_literal"] and row["op_id"] in literals:
            row["op_id"], maker_type = literals[row["op_id"]]
            row["statement"] = f"{maker_type} makes a tensor of a fixed size, and {row['statement']}"
        if not (row["verdict"].startswith("mixes") and row["op_id"] in unfed):
            settled.append(row)
    return settled


def _by_batch(
    database: Database, program_ids: Sequence[int], stamp: str, sizes: Sizes
) -> Generator[_InferredBatch, None, None]:
    """Infers the programs batch by batch, in worker processes if there are enough batches."""
    with database.held():
        batches = op_batches(database.connection, program_ids, _BATCH_OPS)
    dead = query("shapes.dead_ops")
    jobs = ((graph_rows(database, ids), set(database.column(dead, ids=ids))) for ids in batches)
    work = partial(_infer_batch, stamp, sizes)
    if len(batches) < _PARALLEL_BATCHES or processes.worker_count() < 2:
        yield from map(work, jobs)
    else:
        yield from processes.in_order(work, jobs, min(processes.worker_count(), len(batches) // 2))


def _infer_batch(stamp: str, sizes: Sizes, job: tuple[GraphRows, set[int]]) -> _InferredBatch:
    """Infers one batch. `job` has the rows of its programs and the ids of their dead ops."""
    stored, dead = job
    rows: dict[str, list[Row]] = {"inferences": [], "op_costs": []}
    limit_rows: list[Row] = []
    fixed_values: list[int] = []
    shapes: list[tuple[Any, ...]] = []
    conflicts: list[Row] = []
    used_names: set[str] = set()
    with processes.garbage_collection_paused():
        for program_id, graph in graphs_of(stored).items():
            bound = bind(with_implied_sizes(graph, sizes, dead), graph)
            conflicts += [_failure(program_id, text, value_id=value_id) for value_id, text in bound.conflicts]
            engine = inferred(graph, bound, dead)
            used_names |= {*bound.used, *engine.found.data_names}
            shapes += _shape_rows(program_id, engine)
            _add_rows(rows, program_id, stamp, engine)
            found = limits.limits(engine)
            limit_rows += [_limit_row(program_id, limit) for limit in found]
            fixed_values += limits.fixed_values(engine) if any(limit.seeks_literal for limit in found) else []
        batches = {name: batches_of(table_rows) for name, table_rows in rows.items()}
        if shapes:
            batches["shapes"] = [
                ArrowRows.of_columns(dict(zip(_SHAPE_COLUMNS, zip(*shapes, strict=True), strict=True)))
            ]
    # What follows from sizes that an input refuses would only repeat that.
    refusing = {row["program_id"] for row in conflicts}
    failures = [
        _failure(row["program_id"], row["statement"], op_id=row["op_id"])
        for row in limit_rows
        if row["verdict"] == "fails" and row["program_id"] not in refusing
    ]
    return _InferredBatch(len(stored.headers), batches, limit_rows, fixed_values, conflicts + failures, used_names)


def _limit_row(program_id: int, limit: limits.Limit) -> Row:
    return {"program_id": program_id} | {name: cell for name, cell in limit._asdict().items() if name != "size"}


def _failure(program_id: int, statement: str, op_id: int | None = None, value_id: int | None = None) -> Row:
    return {"program_id": program_id, "op_id": op_id, "value_id": value_id, "statement": statement}


def _shape_rows(program_id: int, engine: Engine) -> list[tuple[Any, ...]]:
    """A program's rows of the table `shapes`."""
    tensors = engine.found.tensors
    ids = (value.value_id for value in engine.graph.ssa_values if value.type.kind in ("tensor", None))
    return [(program_id, value_id, tensors[value_id].dtype, *_described(tensors[value_id].shape)) for value_id in ids]


@lru_cache(1 << 14)
def _described(shape: Shape | None) -> tuple[list[str | None] | None, int | None]:
    """A shape's dimensions as texts, and its number of elements if that is fixed."""
    is_fixed = shape is not None and not any(map(names_in, shape))
    return limits.dims_text(Tensor(shape)), _number(product(shape or ())) if is_fixed else None


def _number(count: object) -> int | None:
    return count if isinstance(count, int) and count <= _LARGEST_COUNT else None


def _add_rows(rows: dict[str, Any], program_id: int, stamp: str, engine: Engine) -> None:
    """Appends a program's rows of `op_costs` and `inferences`."""
    counted = []
    for op_id, macs in engine.found.macs.items():
        (formula,) = [None] if macs is None else _described((macs,))[0] or []
        rows["op_costs"].append({"program_id": program_id, "op_id": op_id, "macs": _number(macs), "formula": formula})
        counted += [macs] * (formula is not None)
    unsure = len({op.op_id for op in engine.found.guessed_bodies})
    total = str(sum(macs for macs in counted if macs is not None))
    rows["inferences"].append(
        {"program_id": program_id, "stamp": stamp, "macs_formula": total, "unsure_bodies": unsure}
    )
