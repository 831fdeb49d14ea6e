"""Tells an ONNX file's settings from its weights, as far as their types and their readers show it.

A short setting is stored as numbers. Any other tensor that may be one is stored as a digest, in a property
`digest:NAME#VERSION`, and `_literals` in SQL decides from what it reaches.
"""

import json
import math
import re
from collections import defaultdict
from typing import NamedTuple

from onnx import SparseTensorProto, TensorProto

from analyzer._formats.onnx import attributes
from analyzer._formats.onnx.syntax import is_float
from analyzer._model.rows import Graph, Op, Parameter, Property

_MAX_DIGEST_ELEMENTS = 1024  # of floats and of 8-bit integers, which beyond this are weights
_NARROW = re.compile(r"u?int[248]")
_QUANTIZED_OP = re.compile(r"[Qq]uant|QLinear|Integer|NBits|Bnb|\.Q[A-Z]")
_LAYER = re.compile(r"Conv|Gemm|MatMul|Normalization|PRelu|LSTM|GRU|RNN")
_TAKES_FLOAT_SETTINGS = {"Resize", "Upsample", "OneHot", "Pad", "Clip", "Pow"}


class Constant(NamedTuple):
    """A tensor that the model holds, with the id of its value and whether a caller may feed another."""

    value_id: int
    tensor: TensorProto | SparseTensorProto
    is_overridable: bool = False


def add_parameters(graph: Graph, constants: list[Constant]) -> None:
    """Lists the constants as the graph's parameters. Those that are settings get their numbers, or a digest of them."""
    ops, writers = list(graph.ops), graph.ssa_values.column("op_id")
    readers: dict[int, list[tuple[Op, int]]] = defaultdict(list)
    biased = set()  # the ops that take a matrix product
    dequantized = set()  # the ops whose results are codes, such as the rows of a quantized table
    for use in graph.uses:
        readers[use.value_id].append((ops[use.op_id], use.position))
        if (writer := writers[use.value_id]) is not None and ops[writer].op_type == "MatMul":
            biased.add(use.op_id)
        if ops[use.op_id].kind.startswith(("dequantize_linear", "qlinear_")):
            dequantized.add(writer)
    for value_id, tensor, is_overridable in constants:
        value = graph.ssa_values[value_id]
        dense = tensor if isinstance(tensor, TensorProto) else tensor.values
        size, uses = math.prod(tensor.dims), readers[value.value_id]
        is_small = size <= _MAX_DIGEST_ELEMENTS
        if is_float(dense):
            is_weight = any(_LAYER.search(op.op_type) or (op.op_type == "Add" and op.op_id in biased) for op, _ in uses)
            is_argument = any(position and op.op_type in _TAKES_FLOAT_SETTINGS for op, position in uses)
            is_setting = is_argument or (size == 1 and not is_weight and not _is_quantized(uses))
        else:
            is_narrow = _NARROW.fullmatch(value.type.dtype or "")
            is_table = is_narrow and any(op.op_id in dequantized for op, _ in uses)
            is_setting = not (is_table or _is_quantized(uses)) and (is_small or not is_narrow)
        is_setting |= not tensor.dims
        is_fixed = is_setting and (tensor.dims or not is_float(dense))  # a float scalar may be learnt too
        numbers = attributes.numbers(dense) if is_setting and dense is tensor and not is_overridable else None
        graph.parameters.append(
            Parameter(
                value.name,
                value_id,
                is_parameter=False if is_fixed else None,
                trainable=None if is_float(dense) else False,
                value=None if numbers is None else json.dumps(numbers, separators=(",", ":")),
            )
        )
        has_digest = numbers is None and (is_setting or (is_small and is_float(dense)))
        if has_digest and (digest := attributes.digest(tensor)):
            graph.program_properties.append(Property(f"digest:{value.name}#{value.version}", digest))
        if is_overridable:
            graph.program_properties.append(Property("overridable", value.name))


def _is_quantized(uses: list[tuple[Op, int]]) -> bool:
    """Whether a quantization op, or a quantized one, is among a constant's readers."""
    return any(_QUANTIZED_OP.search(op.op_type) for op, _ in uses)
