"""The rows of one program. Fields are the columns of `schema/graph.py`, with ids that count from 0."""

import hashlib
import json
from functools import partial
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from msgspec import Struct, field

from analyzer._model.columns import Columns

# Longer attribute values are data, such as a constant tensor, and only their hash is kept.
MAX_ATTRIBUTE_CHARS = 4096


class ValueType(NamedTuple):
    """The type of a value. A part that is unknown is None, and a dynamic dimension is -1."""

    kind: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None


class Attribute(NamedTuple):
    """An attribute of an op, with its value as JSON text."""

    name: str
    type: str
    value: str

    @classmethod
    def of(cls, name: str, type_: str, value: object) -> "Attribute":
        """Encodes a Python value as JSON, or if that is too long as its hash, with the length of a list."""
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        if len(text) > MAX_ATTRIBUTE_CHARS:
            length = {"shape": [len(value)]} if isinstance(value, list) else {}
            text = json.dumps({"sha256": hashlib.sha256(text.encode()).hexdigest()} | length)
        return cls(name, type_, text)


class Block(Struct, frozen=True, gc=False):
    """The top level of a program, or a body such as that of a branch or a loop."""

    block_id: int
    parent_op_id: int | None
    position: int
    body_index: int | None


class Op(Struct, frozen=True, gc=False):
    """One op of the file. `dialect` and `op_type` are its key in the catalog, which gives the next three fields."""

    op_id: int
    block_id: int
    position: int
    dialect: str
    op_type: str
    kind: str
    category: str
    effect: str | None
    role: str | None
    attribute_set_id: int
    layer: str | None
    source: str | None
    own_effect: str | None = None
    family: str | None = None


class AttributeRow(Struct, frozen=True, gc=False):
    """One attribute in a set, which all ops with the same attributes share."""

    attribute_set_id: int
    name: str
    type: str
    value: str


class Value(Struct, frozen=True, gc=False):
    """One write of a name. A name that is written twice has two, which differ in `version`."""

    value_id: int
    op_id: int | None
    block_id: int
    name: str
    version: int
    origin: str
    type: ValueType
    stop_gradient: bool | None = None
    persistable: bool | None = None
    slot: str | None = None
    slot_index: int | None = None
    position: int | None = None


class Use(Struct, frozen=True, gc=False):
    """An op's read of a value that it lists as an operand."""

    op_id: int
    value_id: int
    slot: str | None
    slot_index: int
    position: int
    is_forwarded: bool = False


class ImplicitUse(Struct, frozen=True, gc=False):
    """An op's read of a value that it does not list as an operand."""

    op_id: int
    value_id: int
    kind: str


class Flow(Struct, frozen=True, gc=False):
    """An edge along which one value becomes another without being computed: control flow or aliasing."""

    value_id: int
    source_id: int
    kind: str


class Input(Struct, frozen=True, gc=False):
    """A value that a caller feeds, and the name that it is fed by."""

    position: int
    name: str
    value_id: int


class Output(Struct, frozen=True, gc=False):
    """A value that a caller gets back, with the op that fetches it in formats that have one."""

    position: int
    name: str
    value_id: int
    op_id: int | None = None


class Parameter(Struct, frozen=True, gc=False):
    """A tensor that the program loads from its weights."""

    name: str
    value_id: int
    is_parameter: bool | None = None
    trainable: bool | None = None
    structured_name: str | None = None
    value: str | None = None


class Property(Struct, frozen=True, gc=False):
    """A named fact about the program, such as its producer or an opset."""

    name: str
    value: str


class DimensionName(Struct, frozen=True, gc=False):
    """The name that a file gives to an open dimension of an input or an output."""

    value_id: int
    axis: int
    name: str


class Defect(Struct, frozen=True, gc=False):
    """A place where a file breaks the rules of its own format."""

    op_id: int | None
    kind: str
    is_fatal: bool | None
    problem: str


class DefectCheck(Struct, frozen=True, gc=False):
    """Which tool looked for the program's defects. Another version of it may find others."""

    checker: str


def _empty(row_type: type[Struct]) -> Any:
    return field(default_factory=partial(Columns, row_type))


class Graph(Struct):
    """All the rows of one program. Each field is named after its table."""

    format: str
    version: str | None = None
    blocks: Columns[Block] = _empty(Block)
    ops: Columns[Op] = _empty(Op)
    attribute_sets: Columns[AttributeRow] = _empty(AttributeRow)
    ssa_values: Columns[Value] = _empty(Value)
    uses: Columns[Use] = _empty(Use)
    implicit_uses: Columns[ImplicitUse] = _empty(ImplicitUse)
    flows: Columns[Flow] = _empty(Flow)
    inputs: Columns[Input] = _empty(Input)
    outputs: Columns[Output] = _empty(Output)
    parameters: Columns[Parameter] = _empty(Parameter)
    program_properties: Columns[Property] = _empty(Property)
    dimension_names: Columns[DimensionName] = _empty(DimensionName)
    defects: Columns[Defect] = _empty(Defect)
    defect_checks: Columns[DefectCheck] = _empty(DefectCheck)


ROW_TYPES: dict[str, Any] = {
    name: get_args(hint)[0] for name, hint in get_type_hints(Graph).items() if get_origin(hint) is Columns
}
