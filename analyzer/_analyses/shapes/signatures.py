"""Brings a stored op into the form that rules read, and applies its rule."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from analyzer._analyses.shapes.algebra import Dim, Expr
from analyzer._analyses.shapes.node import AxisArgument, Demand, Mismatch, Node, Result, Tensor, Unknown
from analyzer._analyses.shapes.rules.elementwise import Ratio, rounded, whole
from analyzer._analyses.shapes.translations import translation_of
from analyzer._analyses.shapes.translations.translation import Translation
from analyzer._model import catalog
from analyzer._model.catalog import families

Attributes = tuple[tuple[str, str], ...]  # names and JSON texts
Operands = tuple[tuple[str | None, Tensor], ...]  # with their slots

_PREDICATES = "equal not_equal less_than less_equal greater_than greater_equal isnan isinf isfinite all any"
_DTYPES = dict.fromkeys(_PREDICATES.split(), "bool")
_KEEP_DTYPE = {"elementwise", "activation", "layout", "indexing", "normalization", "softmax", "pooling", "reduction"}
_KEEP_DTYPE |= {"resize", "dropout", "einsum", "attention", "convolution", "matmul"}
# A rule reads a well-formed op. On any other it fails in one of these ways, and then nothing is known.
_MALFORMED = (Unknown, LookupError, TypeError, ValueError, ArithmeticError, AttributeError, StopIteration)


class Signature(NamedTuple):
    """How an op type's own names for operands, attributes and results map to those that rules use."""

    translation: Translation
    op_type: str
    kind: str
    family: str | None
    roles: Mapping[str | None, str]  # by operand slot
    arguments: Mapping[str, str]  # by attribute
    defaults: Mapping[str, Any]
    result_slots: Mapping[str | None, int]
    outputs: Sequence[catalog.Slot]
    required: frozenset[str]  # the operand slots and attributes that the op cannot do without

    @property
    def is_judged(self) -> bool:
        """Whether there is a rule for the op, or anything to check of it."""
        return self.kind in self.translation.rules or self.kind in self.translation.checks or bool(self.required)


class Outcome(NamedTuple):
    """What a rule found for one op: its results, or why it fails, and all that the rule recorded on its Node."""

    results: list[Result]
    demands: list[Demand]
    macs: Dim | None = None
    failure: str | None = None
    reshaped: tuple[Tensor, list[Dim]] | None = None
    along: Sequence[Dim] = ()
    indexed: Sequence[Dim] = ()
    paired: Sequence[tuple[Dim, Dim]] = ()
    axis_arguments: Sequence[AxisArgument] = ()
    requirements: Sequence[Demand] = ()  # the demands of the dialect's check, which no literal is to blame for


@cache
def signature(dialect: str, op_type: str, kind: str, family: str | None) -> Signature:
    """Builds the Signature of an op type from the catalog."""
    info, translation = catalog.lookup(dialect, op_type), translation_of(dialect)
    arguments = {slot.name: families.argument(family, slot.canonical or slot.name) for slot in info.attributes}
    return Signature(
        translation,
        op_type,
        kind,
        family,
        {slot.name: families.role(family, info.kind, slot.canonical or slot.name) for slot in info.inputs},
        arguments,
        {arguments[slot.name]: slot.default for slot in info.attributes if translation.uses_catalog_defaults},
        {slot.name: place for place, slot in enumerate(info.outputs)},
        info.outputs,
        frozenset(slot.name for slot in (*info.inputs, *info.attributes) if slot.required),
    )


def apply(
    op: Signature, version: int, attributes: Attributes, operands: Operands, count: int, fresh: Callable[[], Dim]
) -> Outcome:
    """Runs the shape rule of an op that has `count` results. If the rule cannot tell, the outcome is empty."""
    by_role: dict[str, list[Tensor]] = {}
    for slot, tensor in operands:
        packed = tensor.items if op.translation.packs_lists and op.kind != "array_length" else None
        role = op.roles.get(slot) or families.role(op.family, op.kind, slot or "x")
        by_role.setdefault(role, []).extend([tensor] if packed is None else packed)
    stated = {}
    for name, text in attributes:
        stated[name] = stated[op.arguments.get(name) or families.argument(op.family, name)] = _decoded(text)
    is_strict = op.translation.is_strict_about_ranks
    node = Node(op.op_type, op.kind, version, is_strict, by_role, {**op.defaults, **stated}, count, fresh)
    if lacking := op.required and op.required - {name for name, _ in (*operands, *attributes)}:
        return Outcome([], [], failure=f"lacks its {min(lacking)}")
    requirements: list[Demand] = []
    try:
        if check := op.translation.checks.get(op.kind):
            with suppress(*_MALFORMED):
                check(node)
            requirements, node.demands = node.demands, []
        given = op.translation.rules[op.kind](node)
    except Mismatch as error:
        return Outcome([], [], failure=str(error))
    except _MALFORMED:
        return Outcome([], [], requirements=requirements)
    results: list[Result] = given if isinstance(given, list) else [given]
    dtype = _dtype(op, node)
    for place, result in enumerate(results):
        tensor_or_list = Tensor(result) if isinstance(result, tuple) and not isinstance(result, Tensor) else result
        if isinstance(tensor_or_list, list):
            results[place] = [item._replace(dtype=item.dtype or dtype) for item in tensor_or_list]
        elif isinstance(tensor_or_list, Tensor):
            results[place] = tensor_or_list._replace(dtype=tensor_or_list.dtype or (None if place else dtype))
    reshaped = None if node.target is None else (node.x, node.target)
    notes = node.along, node.indexed, node.paired, node.axis_arguments
    return Outcome(results, node.demands, node.macs, None, reshaped, *notes, requirements)


def catalog_dtype(op: Signature, operands: Operands, result_slot: str | None) -> str | None:
    """The dtype that the catalog gives a result: a fixed one, or that of an operand."""
    if (place := op.result_slots.get(result_slot)) is None:
        return None
    output = op.outputs[place]
    return output.dtype or next((t.dtype for slot, t in operands if slot in output.typed_as and t.dtype), None)


def typed(tensor: Tensor, dtype: str | None) -> Tensor:
    """Gives a tensor this dtype, or its own if that is None, and converts its known elements to it."""
    dtype = dtype or tensor.dtype
    return tensor._replace(dtype=dtype, data=tensor.data and tuple(_converted(tensor.data, dtype or "")))


def _converted(elements: Iterable[Any], dtype: str) -> Iterable[Any]:
    """Casts elements to a dtype, with None for each whose value in that type is not known."""
    for element in elements:
        if not isinstance(element, int | Expr | Ratio) and not (isinstance(element, float) and math.isfinite(element)):
            yield None
        elif dtype == "bool":
            yield bool(element) if isinstance(element, int | float) else None
        elif "int" in dtype:
            yield whole(element) if dtype in ("int32", "int64") or element in range(128) else None
        elif dtype in ("float32", "float16") and isinstance(element, int | float):
            yield rounded(element, dtype)
        else:
            yield float(element) if "float" in dtype and isinstance(element, int) else element


@lru_cache(1 << 12)
def _decoded(text: str) -> Any:
    return json.loads(text)


def _dtype(op: Signature, node: Node) -> str | None:
    """The dtype of an op's first result, for a file that does not say."""
    if dtype := op.translation.result_dtype(node) or _DTYPES.get(op.kind):
        return dtype
    is_converting = op.kind.startswith(("q", "cast", "arg")) or "integer" in op.kind
    return node.x.dtype if op.family in _KEEP_DTYPE and node.operands and not is_converting else None
