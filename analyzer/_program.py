"""A stored program, and the questions that can be asked of it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from analyzer._drawing import api as drawing_api
from analyzer._errors import NotFound
from analyzer._gradient_maps import api as gradient_maps_api
from analyzer._gradients import api as gradients_api
from analyzer._handles import Block, Op, Value, find_ops, find_values, listed_values
from analyzer._lookup import value_named
from analyzer._prune import api as prune_api
from analyzer._sharding import api as sharding_api
from analyzer._store.database import Database

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class Program:
    """Get one from `Repository.program`. It never changes, and works as a dict key."""

    _database: Database = field(repr=False)
    program_id: int
    name: str
    sha256: str = field(repr=False)
    format: str
    # The file that it was asked for by. Programs with one graph and other weights differ only in this.
    path: str | None = field(default=None, compare=False, repr=False)

    # Each of these is written, and documented, beside the code that answers it.
    draft = sharding_api.draft
    shard_drops = sharding_api.shard_drops
    topological_order = sharding_api.topological_order
    gradients = gradients_api.gradients
    gradient_map = gradient_maps_api.gradient_map
    draw = drawing_api.draw
    _repr_html_ = drawing_api.repr_html
    prune = prune_api.prune

    @property
    def blocks(self) -> list[Block]:
        """The root comes first."""
        sql = "SELECT block_id FROM main.blocks WHERE program_id = $program ORDER BY position"
        return [
            Block(self._database, self.program_id, id_) for id_ in self._database.column(sql, program=self.program_id)
        ]

    @property
    def ops(self) -> list[Op]:
        """The ops of all blocks, in program order."""
        return find_ops(self._database, self.program_id)

    @property
    def inputs(self) -> list[Value]:
        return listed_values(self._database, self.program_id, "inputs")

    @property
    def outputs(self) -> list[Value]:
        return listed_values(self._database, self.program_id, "outputs")

    @property
    def parameters(self) -> dict[str, Value]:
        """Every tensor that is loaded from the weights, by its name there."""
        sql = "SELECT value_id, name FROM main.parameters WHERE program_id = $program"
        names = dict(self._database.all(sql, program=self.program_id))
        values = find_values(self._database, self.program_id, f"value_id IN (SELECT value_id FROM ({sql}))")
        return {names[value.value_id]: value for value in values}

    def value(self, name: str | Value) -> Value:
        """By its own name, or that of an input, output or parameter. `NAME#k` is version k, not the last."""
        if isinstance(name, str):
            return value_named(self._database, self.program_id, self.name, name)
        if (name._database, name.program_id) != (self._database, self.program_id):
            raise NotFound(f"{name} is a value of another program than {self.name}.")
        return name

    def find_values(self, *, name: str = "*", layer: str = "*", op_type: str = "*") -> "pd.DataFrame":
        """The values whose name, layer path and op type (or kind) match these glob patterns.

        A layer pattern without a wildcard matches anywhere in the path. The `value` column is what `value`,
        `prune` and `gradients` take.
        """
        return self._database.frame(
            """
            SELECT
                v.name || if(max(v.version) OVER (PARTITION BY v.name) > 0, '#' || v.version, '') AS value,
                v.dtype, v.shape, ops.op_type, v.slot, ops.layer, ops.source,
                blocks.position AS block, v.value_id, v.op_id
            FROM main.ssa_values AS v
            JOIN main.blocks USING (program_id, block_id)
            LEFT JOIN (FROM main.ops WHERE program_id = $program) AS ops USING (op_id)
            WHERE v.program_id = $program
            QUALIFY v.name GLOB $name
                AND (coalesce(ops.layer, '') GLOB $layer OR contains(ops.layer, $layer))
                AND (coalesce(ops.op_type, '') GLOB $op_type OR ops.kind GLOB $op_type)
            ORDER BY v.value_id
            """,
            program=self.program_id,
            name=name,
            layer=layer,
            op_type=op_type,
        )


def load_program(database: Database, program_id: int, path: str | None = None) -> Program:
    rows = database.all("SELECT name, sha256, format FROM main.programs WHERE program_id = $id", id=program_id)
    if not rows:
        raise NotFound(f"there is no program with the id {program_id}.")
    name, sha256, format = rows[0]
    return Program(database, program_id, name, sha256, format, path)
