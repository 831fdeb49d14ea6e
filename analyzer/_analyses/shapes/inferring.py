"""Infers stored programs, and gives the rows of `inferences`, `shapes`, `op_costs` and `size_limits`."""

import gc
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from analyzer._analyses.shapes import algebra, limits
from analyzer._analyses.shapes.algebra import names_in, product
from analyzer._analyses.shapes.binding import Bound, bind, require_used
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.node import Shape, Tensor
from analyzer._model.arguments import Progress
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph
from analyzer._model.sizes import Sizes
from analyzer._store.database import Database
from analyzer._store.derived import Derived
from analyzer._store.programs import stored_graphs

_BATCH_OPS = 100_000
_LARGEST_COUNT = 2**63 - 1
_SHAPE_COLUMNS = {
    "program_id": pa.int32(),
    "value_id": pa.int64(),
    "inferred_dtype": pa.string(),
    "dims": pa.list_(pa.string()),
    "elements": pa.int64(),
}


def inferred(graph: Graph, bound: Bound, dead: Collection[int] = ()) -> Engine:
    engine = Engine(graph, bound.shapes, dead, trusts_file=not bound.conflicts)
    engine.run()
    return engine


def sample_sizes(graph: Graph, sizes: Sizes) -> dict[str, int]:
    """Small sizes at which the program runs, for the dimensions that `sizes` leaves open."""
    shapes = bind(sizes, graph).shapes.values()
    axes = {name.text: axis for shape in shapes for axis, dim in enumerate(shape) for name in names_in(dim)}
    firsts = {name.text for shape in shapes if len(shape) > 1 for name in names_in(shape[0])}
    is_image = any(len(shape) > 3 and names_in(shape[-1]) for shape in shapes)
    tried = [
        {name: batch if name in firsts else size for name in axes}
        for batch in (2, 1)
        for size in (8, 32, 64, 224, 320, 640, 1)[is_image * 2 :]
    ]
    for dims in tried if axes else ():
        if not inferred(graph, bind(sizes.with_dims(dims), graph)).found.failures:
            return dims
    if axes:
        raise OpgraphError(f"no sizes were found at which the model runs. Give them, as in --dim {min(axes)}=N.")
    return {}


def loose_names(graph: Graph) -> set[str]:
    """Those that inputs share although no op ties their sizes. Exporters reuse names, and runtimes do not mind."""
    shapes = bind(Sizes(), graph).shapes
    places = {f"{id_}_{k}": str(dim) for id_, own in shapes.items() for k, dim in enumerate(own) if names_in(dim)}
    if len(set(places.values())) == len(places):
        return set()
    apart = {
        id_: tuple(algebra.name(f"{id_}_{k}") if names_in(dim) else dim for k, dim in enumerate(own))
        for id_, own in shapes.items()
    }
    tied = {place: {place} for place in places}
    for _, _, (relation, a, b) in Engine(graph, apart).run().demands:
        for x, y in itertools.product(names_in(a), names_in(b)) if relation != "is at most" else ():
            if x.text in places and places[x.text] == places.get(y.text):
                joined = tied[x.text] | tied[y.text]
                tied |= dict.fromkeys(joined, joined)
    counts = Counter(places.values())
    return {name for place, name in places.items() if len(tied[place]) < counts[name]}


def infer(
    database: Database, program_ids: Sequence[int], stamp: str, sizes: Sizes, progress: Progress | None = None
) -> tuple[Derived, list[dict[str, Any]]]:
    """Also gives a row for each input that its file declares otherwise than the sizes."""
    rows: dict[str, Any] = {"inferences": [], "op_costs": [], "size_limits": []}
    shapes, conflicts, used = [], [], set()
    interfaces: list[Graph] = []
    was_collecting = gc.isenabled()
    gc.disable()  # rows hold no cycles, and scanning them would take a third of the time
    try:
        for done, (program_id, graph, dead) in enumerate(_graphs(database, program_ids), 1):
            bound = bind(sizes, graph)
            used |= bound.used
            interfaces += [graph] * (len(interfaces) < 8)
            conflicts += [
                {"program_id": program_id, "value_id": id_, "statement": text} for id_, text in bound.conflicts
            ]
            engine = inferred(graph, bound, dead)
            shapes.append(_shape_rows(program_id, engine))
            _add_rows(rows, program_id, stamp, engine)
            if progress:
                progress(done, len(program_ids))
    finally:
        if was_collecting:
            gc.enable()
    require_used(sizes, used, interfaces)
    return Derived("program_id", program_ids, rows | {"shapes": pa.concat_tables(shapes) if shapes else []}), conflicts


def _graphs(database: Database, program_ids: Sequence[int]) -> Iterator[tuple[int, Graph, set[int]]]:
    """Each with its dead ops. Without outputs, none is."""
    sql = "SELECT program_id, count(*) FROM main.ops WHERE _chosen(program_id, $ids) GROUP BY ALL"
    counts, batch, room = dict(database.all(sql, ids=list(program_ids))), [], _BATCH_OPS
    for place, program_id in enumerate(program_ids, 1):
        batch.append(program_id)
        room -= counts.get(program_id, 0)
        if room <= 0 or place == len(program_ids):
            sql = "SELECT op_id FROM dead_ops_of($ids) WHERE program_id IN (SELECT program_id FROM main.outputs)"
            dead = set(database.column(sql, ids=batch))
            yield from ((id_, graph, dead) for id_, graph in stored_graphs(database, batch).items())
            batch, room = [], _BATCH_OPS


def _shape_rows(program_id: int, engine: Engine) -> pa.Table:
    tensors = engine.found.tensors
    ids = [value.value_id for value in engine.graph.ssa_values if value.type.kind in ("tensor", None)]
    places: dict[tuple[str | None, Shape | None], int] = {}
    indices = [places.setdefault(((own := tensors[id_]).dtype, own.shape), len(places)) for id_ in ids]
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
    is_fixed = shape is not None and not any(map(names_in, shape))
    return limits.dims_text(Tensor(shape)), _number(product(shape or ())) if is_fixed else None


def _number(count: object) -> int | None:
    return count if isinstance(count, int) and count <= _LARGEST_COUNT else None


def _add_rows(rows: dict[str, Any], program_id: int, stamp: str, engine: Engine) -> None:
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
