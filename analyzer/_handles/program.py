"""A stored program: what it is made of, and its values by name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from analyzer._handles.graph import Block, Op, Value, find_ops, find_values, listed_values
from analyzer._model.errors import NotFound, close_matches
from analyzer._model.table import Table, as_frame
from analyzer._store.database import Database
from analyzer._store.library import query

Values = str | Value | Iterable[str | Value]

_OP_PLACE = re.compile(r"(?:\S+, )?op[ :]?(\d{1,9})(?: of block (\d{1,9}))?(?:, .*)?")


@dataclass(frozen=True, slots=True)
class StoredProgram:
    """A reference to a stored program, which gives its blocks, ops and values.

    The public `Program` adds the analyses, which are written against this.
    """

    _database: Database = field(repr=False)
    program_id: int
    name: str
    sha256: str = field(repr=False)
    format: str
    # The file that it was asked for by. Programs with one graph and other weights differ only in this.
    path: str | None = field(default=None, compare=False, repr=False)

    @property
    def blocks(self) -> list[Block]:
        """All of the program's blocks, with the top level first."""
        sql = query("handles.blocks")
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
        sql = query("handles.parameters")
        names = dict(self._database.all(sql, program=self.program_id))
        values = find_values(self._database, self.program_id, f"value_id IN (SELECT value_id FROM ({sql}))")
        return {names[value.value_id]: value for value in values}

    def value(self, name: str | Value) -> Value:
        """Find a value by its own name, or that of an input, output or parameter.

        `NAME` is the last write, and `NAME#k` version k. An op, as `op` takes it, stands for its first result.
        """
        if isinstance(name, str):
            try:
                return _value_named(self._database, self.program_id, self.name, name)
            except NotFound:
                if not _OP_PLACE.fullmatch(name.strip()) or not (ends := (op := self.op(name)).results or op.operands):
                    raise
                return ends[0]
        if name.block != Block(self._database, self.program_id, name.block_id):
            raise NotFound(f"{name} is a value of another program than {self.name}.")
        return name

    def op(self, name: str) -> Op:
        """Find an op as a finding prints it (`op 7`, or `op 7 of block 2`), or by a value that it writes."""
        if not (place := _OP_PLACE.fullmatch(name.strip())):
            if (producer := self.value(name).producer) is None:
                raise NotFound(f"no op of {self.name} writes {name}.")
            return producer
        block = query("handles.block_at")
        where = {"position": int(place[1]), "block": int(place[2] or 0)}
        for op in find_ops(self._database, self.program_id, f"position = $position AND block_id IN ({block})", **where):
            return op
        raise NotFound(f"{self.name} has no {name}. `opgraph show PROGRAM --ops` lists them.")

    @as_frame
    def find_values(self, *, name: str = "*", layer: str = "*", op_type: str = "*") -> Table:
        """The values whose name, layer path and op type (or kind) match these glob patterns.

        A layer pattern without a wildcard matches anywhere in the path. The `value` column is what `value`,
        `prune` and `gradients` take.
        """
        return self._database.table(
            query("programs.find_values"),
            program=self.program_id,
            name=name,
            layer=layer,
            op_type=op_type,
        )


AnyProgram = TypeVar("AnyProgram", bound=StoredProgram)


def load_program(kind: type[AnyProgram], database: Database, program_id: int, path: str | None = None) -> AnyProgram:
    """Make a handle of the class `kind` for a stored program. Raises if there is none with that id."""
    rows = database.all(query("handles.header"), id=program_id)
    if not rows:
        raise NotFound(f"there is no program with the id {program_id}.")
    name, sha256, format = rows[0]
    return kind(database, program_id, name, sha256, format, path)


def path_in(database: Database, program: StoredProgram) -> str | None:
    """The file that the program was asked for by, if that was in this database."""
    return program.path if program == replace(program, _database=database) else None


def _value_named(database: Database, program_id: int, program_name: str, text: str) -> Value:
    """Find the value that a text names: `NAME` is the last write, and `NAME#k` version k."""
    versioned = re.fullmatch(r"(.+)#(\d{1,9})", text, re.DOTALL)
    for name, version in [(text, None), *([(versioned[1], int(versioned[2]))] if versioned else [])]:
        best = "value_id IN (SELECT value_id FROM _values_named($program, $name, $version::INTEGER) WHERE rank = 1)"
        if found := find_values(database, program_id, best, name=name, version=version):
            return found[0]
    if versioned:
        sql = query("handles.last_version")
        (last,) = database.column(sql, program=program_id, name=versioned[1])
        if last is not None:
            raise NotFound(f"{versioned[1]!r} in {program_name} has versions 0 to {last}, not {versioned[2]}.")
    tables = ("ssa_values", "inputs", "outputs", "parameters")
    names = database.column(
        " UNION ".join(f"SELECT name FROM main.{table} WHERE program_id = $program" for table in tables),
        program=program_id,
    )
    raise NotFound(
        f"no value named {text!r} in {program_name}."
        + (close_matches(text, names) or " `opgraph show PROGRAM --values` lists them.")
    )
