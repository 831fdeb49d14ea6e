"""Pairs the tensors of two models, and divides the models into segments between the pairs. The work is done in SQL.

Sketches give numbers away, so they are only ever in the temporary tables of one cursor.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import duckdb
import numpy as np

from analyzer._analyses.comparison.diff import match_structure
from analyzer._model.table import Row, Table
from analyzer._running.comparison.sides import Side
from analyzer._running.comparison.watchers import Coding, Pair, Seen, Sketcher
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.library import query


class Segment(NamedTuple):
    """The ops that lead to a pair of tensors from the pairs before it. A pair goes by its new value."""

    sources: list[int]  # those pairs
    is_alike: bool  # whether both models have the same kinds of op there
    old_surplus: int  # how many more ops the old model has there
    op_id: int | None  # that makes the new tensor


class Pairing:
    """The pairs that are known so far, in the table `_pairs`."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection, old: Side, new: Side) -> None:
        self._cursor, self.old, self.new = cursor, old, new
        self._programs = {"old": old.program.program_id, "new": new.program.program_id}
        self._keep("_values", **self._programs)
        self._keep("_edges", **self._programs)
        self._keep("_reads", **self._programs)
        self._has_matched_structure = False

    def _keep(self, table: str, statement: str = "", /, **parameters: Any) -> None:
        sql = query(f"pairing.{statement or f'make{table}'}")
        self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS {sql}", parameters)

    def rows(self, statement: str, **parameters: Any) -> list[Row]:
        """Runs a statement of queries/calls/segments.sql."""
        return Table.of_result(self._cursor.execute(query(f"segments.{statement}"), parameters)).rows

    def varying(self, side: Side) -> set[int]:
        """The values that depend on a model's inputs, and its outputs."""
        return {row["value_id"] for row in self.rows("varying", is_old=side is self.old)}

    def codings(self, side: Side) -> dict[int, Coding]:
        """How to read the tensors of codes that go straight from one quantized op to the next."""
        found = {}
        for row in self.rows("codings", is_old=side is self.old):
            scale, zero_point = side.weight(row["scale_id"]), side.weight(row["zero_point_id"])
            if scale is not None and zero_point is not None and scale.size == zero_point.size == 1 and scale.item():
                found[row["value_id"]] = Coding(scale.item(), int(zero_point.item()))
        return found

    def start(self, old: Sketcher, new: Sketcher, ends: Iterable[tuple[int, int]]) -> None:
        """Takes in the sketches of both models, and the pairs of inputs and outputs."""
        self._sketches("_old_tensors", old.seen)
        self._sketches("_new_tensors", new.seen)
        self._keep("_sizes", old=list(old.sizes), new=list(new.sizes))
        pairs = [[old_id, new_id] for old_id, new_id in ends]
        self._keep("_pairs", "first_pairs", pairs=pairs)
        self._cursor.execute(query("pairing.make_refuted"))

    def _sketches(self, table: str, seen: Mapping[int, Seen]) -> None:
        rows = [
            {"value_id": value_id, "dtype": each.dtype, "is_float": each.is_float, "shape": each.shape}
            | {name: np.asarray(part).tolist() for name, part in each.sketch._asdict().items()}
            for value_id, each in seen.items()
        ]
        no_row = dict.fromkeys(("value_id", "dtype", "is_float", "shape", "norm", "flat", "by_axes"))
        with incoming(self._cursor, ArrowRows.of_dicts(rows or [no_row])):
            self._keep(table, "tensors")

    def pairs(self) -> dict[int, Pair]:
        """The pairs by their new values, in the new model's order."""
        rows = self._cursor.execute(query("segments.pairs")).fetchall()
        return {pair.new_id: pair for pair in map(Pair._make, rows)}

    def by_numbers(self, most_error: float, replayed: Mapping[int, Seen] | None = None) -> None:
        """Pairs the tensors whose sketches are nearest to each other. `replayed` ones take the place of the first."""
        if replayed is not None:
            self._sketches("_new_tensors", replayed)
        self._keep("_pairs", "pairs_by_numbers", most_error=most_error)
        self._keep("_pairs", "pairs_through_quantizers")

    def segments(self) -> dict[int, Segment]:
        """Divides both models at the pairs, into the table `_members`."""
        self._keep("_members")
        rows = self._cursor.execute(query("segments.segments")).fetchall()
        return {end_id: Segment(sources or [], *facts) for end_id, sources, *facts in rows}

    def by_structure(self, ends: Collection[int]) -> None:
        """Pairs what is left inside these segments by the ops that read it, since a large fault hides the numbers."""
        if not self.rows("has_inner_tensors", ends=list(ends)):
            return
        if not self._has_matched_structure:
            match_structure(self._cursor, *self._programs.values())
            self._has_matched_structure = True
        self._keep("_pairs", "pairs_by_structure", ends=list(ends))

    def refute(self, new_ids: Collection[int]) -> None:
        """Drops pairs for good, apart from those of inputs and outputs."""
        self._cursor.execute(query("pairing.refute"), {"ids": list(new_ids)})
        self._cursor.execute(query("pairing.drop_refuted"))

    def onward(self, firsts: Collection[int], most_steps: int, barriers: Collection[int] = ()) -> list[Row]:
        """For each of some pairs: the `new_ids` of those that soon follow it, and whether that `dies_out`."""
        return self.rows("onward", firsts=list(firsts), most_steps=most_steps, barriers=list(barriers))
