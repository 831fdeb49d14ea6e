"""Divides programs into batches that one walk can take. A walk holds its edges in memory, and cannot spill to disk."""

from collections import Counter
from collections.abc import Sequence

import duckdb

from analyzer._model.work_batches import batches
from analyzer._store.library import query

# The walk for gradients takes about 1 kB for each op, so this many fit the default memory.
BATCH_OPS = 600_000


def op_counts(connection: duckdb.DuckDBPyConnection, program_ids: Sequence[int]) -> Counter[int]:
    """How many ops each of some programs has."""
    span = {"first": min(program_ids, default=0), "last": max(program_ids, default=0)}
    return Counter(dict(connection.execute(query("programs.op_counts"), span).fetchall()))


def op_batches(
    connection: duckdb.DuckDBPyConnection, program_ids: Sequence[int], batch_ops: int | None = None
) -> list[list[int]]:
    """The programs in their order, in batches of about `batch_ops` ops, by default `BATCH_OPS`."""
    sizes = op_counts(connection, program_ids) if len(program_ids) > 1 else Counter()
    return batches(program_ids, sizes.__getitem__, batch_ops or BATCH_OPS)
