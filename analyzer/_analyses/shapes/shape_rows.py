"""Infers stored programs, many of them on all cores, and makes the rows of the tables of shapes."""

import gc
from collections.abc import Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from analyzer._analyses.shapes import limits
from analyzer._analyses.shapes.algebra import names_in, product
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.engine_runs import inferred
from analyzer._analyses.shapes.input_shapes import bind, require_used
from analyzer._analyses.shapes.node import Shape, Tensor
from analyzer._model import processes, work_batches
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._store.database import Database
from analyzer._store.derived import Derived
from analyzer._store.programs import GraphRows, graph_rows, graphs_of

_PARALLEL_BATCHES = 5  # with fewer, starting workers takes longer than it saves
_HINTING_PROGRAMS = 8  # whose names are offered in place of one that none has
_BATCH_OPS = 50_000
_LARGEST_COUNT = 2**63 - 1
_SHAPE_COLUMNS = {
    "program_id": pa.int32(),
    "value_id": pa.int64(),
    "inferred_dtype": pa.string(),
    "dims": pa.list_(pa.string()),
    "elements": pa.int64(),
}


@dataclass
class _Found:
    """The rows that inference has made for a batch of programs, or for several batches together."""

    rows: dict[str, list[Any]] = field(default_factory=lambda: {"inferences": [], "op_costs": [], "size_limits": []})
    shapes: list[pa.Table] = field(default_factory=list)
    conflicts: list[dict[str, Any]] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # the names in the sizes that mean something

    def add(self, other: "_Found") -> None:
        for name, rows in other.rows.items():
            self.rows[name] += rows
        self.shapes += other.shapes
        self.conflicts += other.conflicts
        self.used |= other.used


def infer(
    database: Database, program_ids: Sequence[int], stamp: str, sizes: Sizes, progress: Progress | None = None
) -> tuple[Derived, list[dict[str, Any]]]:
    """Infers the programs at these sizes, and returns their rows for the tables of shapes.

    It also returns a row for each input whose declared shape conflicts with the sizes.
    """
    found = _Found()
    try:
        with closing(_by_batch(database, program_ids, stamp, sizes)) as batches:
            for batch in batches:
                found.add(batch)
                if progress:
                    progress(len(found.rows["inferences"]), len(program_ids))
    except BrokenProcessPool:
        raise OpgraphError("a process that was inferring shapes stopped, perhaps for lack of memory.") from None
    if {*sizes.inputs, *sizes.dims} - found.used:
        require_used(sizes, found.used, graphs_of(graph_rows(database, program_ids[:_HINTING_PROGRAMS])).values())
    shapes = pa.concat_tables(found.shapes) if found.shapes else []
    return Derived("program_id", program_ids, {**found.rows, "shapes": shapes}), found.conflicts


def _by_batch(
    database: Database, program_ids: Sequence[int], stamp: str, sizes: Sizes
) -> Generator[_Found, None, None]:
    """Infers the programs batch by batch, in worker processes if there are enough batches."""
    sql = "SELECT program_id, count(*) FROM main.ops WHERE _chosen(program_id, $ids) GROUP BY ALL"
    counts = dict(database.all(sql, ids=list(program_ids)))
    batches = work_batches.batches(program_ids, lambda program_id: counts.get(program_id, 0), _BATCH_OPS)
    dead = "SELECT op_id FROM dead_ops_of($ids)"
    jobs = ((graph_rows(database, ids), set(database.column(dead, ids=ids))) for ids in batches)
    work = partial(_infer_batch, stamp, sizes)
    if len(batches) < _PARALLEL_BATCHES or processes.worker_count() < 2:
        yield from map(work, jobs)
    else:
        yield from processes.in_order(work, jobs, min(processes.worker_count(), len(batches) // 2))


def _infer_batch(stamp: str, sizes: Sizes, job: tuple[GraphRows, set[int]]) -> _Found:
    """Infers one batch. `job` has the rows of its programs and the ids of their dead ops."""
    (rows, dead), found, was_collecting = job, _Found(), gc.isenabled()
    gc.disable()  # rows hold no cycles, and scanning them would take a third of the time
    try:
        for program_id, graph in graphs_of(rows).items():
            bound = bind(sizes, graph)
            found.used |= bound.used
            found.conflicts += [
                {"program_id": program_id, "value_id": id_, "statement": text} for id_, text in bound.conflicts
            ]
            engine = inferred(graph, bound, dead)
            found.shapes.append(_shape_rows(program_id, engine))
            _add_rows(found.rows, program_id, stamp, engine)
    finally:
        if was_collecting:
            gc.enable()
    return found


def _shape_rows(program_id: int, engine: Engine) -> pa.Table:
    """A program's rows of the table `shapes`. Each distinct type and shape is converted only once."""
    tensors = engine.found.tensors
    ids = [value.value_id for value in engine.graph.ssa_values if value.type.kind in ("tensor", None)]
    places: dict[tuple[str | None, Shape | None], int] = {}
    indices = [
        places.setdefault(((inferred_tensor := tensors[id_]).dtype, inferred_tensor.shape), len(places)) for id_ in ids
    ]
    distinct = [(dtype, *_described(shape)) for dtype, shape in places]
    types = list(_SHAPE_COLUMNS.values())
    columns = [
        pa.array([row[k] for row in distinct], types[k + 2]).take(pa.array(indices, pa.int32())) for k in range(3)
    ]
    return pa.table(
        [pa.repeat(pa.scalar(program_id, types[0]), len(ids)), pa.array(ids, types[1]), *columns], list(_SHAPE_COLUMNS)
    )


@lru_cache(1 << 14)
def _described(shape: Shape | None) -> tuple[list[str | None] | None, int | None]:
    """A shape's dimensions as texts, and its number of elements if that is fixed."""
    is_fixed = shape is not None and not any(map(names_in, shape))
    return limits.dims_text(Tensor(shape)), _number(product(shape or ())) if is_fixed else None


def _number(count: object) -> int | None:
    return count if isinstance(count, int) and count <= _LARGEST_COUNT else None


def _add_rows(rows: dict[str, Any], program_id: int, stamp: str, engine: Engine) -> None:
    """Appends a program's rows of `op_costs`, `inferences` and `size_limits`."""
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
    rows["size_limits"] += [
        {"program_id": program_id, "op_id": op_id, "verdict": verdict, "statement": statement, "subject": subject}
        for op_id, verdict, statement, subject, _ in limits.limits(engine)
    ]
