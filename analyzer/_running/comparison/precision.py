"""The precision that a model computes in, and the errors that this explains."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from analyzer._model.rows import Graph


class Precision(NamedTuple):
    """A type of number. Both limits were set from sound pairs of models: see docs/reference/accuracy.md."""

    own_error: float  # the most that it explains in one segment
    min_cosine: float  # of an output, against that of a more precise model
    name: str

    @property
    def is_quantized(self) -> bool:
        return self.name.startswith("int")


FLOAT32 = Precision(1e-5, 0.99999, "float32")
FLOAT16 = Precision(2e-3, 0.999, "float16")
BFLOAT16 = Precision(2e-2, 0.99, "bfloat16")
INT8 = Precision(0.1, 0.85, "int8")
INT4 = Precision(0.25, 0.85, "int4")
# Two models that are quantized alike differ only where a number rounds to the next code.
SAME_CODES_ERROR = 0.02

_FOUR_BIT_KINDS = re.compile("mat_mul_nbits|mat_mul_bnb4|gather_block_quantized")
_EIGHT_BIT_KINDS = re.compile(".*quantize.*|.*integer.*|qlinear.*|qgemm|qattention|weight_only_linear|llm_int8_linear")


def precision_of(graph: Graph, dtypes_seen: Iterable[str]) -> Precision:
    """The narrowest precision among a model's ops, its weights, and the tensors that it was seen to compute."""
    kinds = {op.kind for op in graph.ops}
    dtypes = {*dtypes_seen, *(graph.ssa_values[weight.value_id].type.dtype for weight in graph.parameters)}
    if any(map(_FOUR_BIT_KINDS.fullmatch, kinds)) or dtypes & {"int4", "uint4"}:
        return INT4
    if any(map(_EIGHT_BIT_KINDS.fullmatch, kinds)):
        return INT8
    return BFLOAT16 if "bfloat16" in dtypes else FLOAT16 if "float16" in dtypes else FLOAT32
