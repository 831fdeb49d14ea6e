"""The kind of an op: one name for it across formats and versions."""

from __future__ import annotations

import re

GRADIENT_SUFFIX = re.compile(r"(?P<forward>.+?)_?(?P<order>_grad_grad|_double_grad|_triple_grad|_grad)")

PIR_KINDS = {
    "builtin.slice": "unpack_one",
    "builtin.split": "unpack",
}

# PIR ops that exist only to carry an older op's behaviour.
PIR_ALIASES = {
    "data": "feed",
    "legacy_matmul": "matmul",
    "legacy_reshape": "reshape",
    "lod_array_length": "array_length",
    "lookup_table": "embedding",
    "matmul_with_flatten": "matmul",
    "write_to_array": "array_write",
}

# ProgramDesc ops that Paddle's table of renamed ops lacks, or sends to a name that 3.3.1 does not register.
LEGACY_KINDS = {
    "alltoall": "all_to_all",
    "bilinear_interp": "bilinear_interp",
    "c_allgather": "all_gather",
    "c_broadcast": "broadcast",
    "c_comm_init_all": "comm_init_all",
    "c_reducescatter": "reduce_scatter",
    "conditional_block": "if",
    "conditional_block_infer": "if",
    "crop": "crop",
    "cross_entropy_grad2": "cross_entropy2_grad",
    "expand": "tile",  # It repeats; `expand_v2` is the one that broadcasts.
    "fill": "assign_value",  # It takes a list of values; `fill_any` is today's `fill`.
    "fill_zeros_like": "zeros_like",
    "generate_proposals": "generate_proposals",
    "grad_add": "add",
    "nearest_interp": "nearest_interp",
    "read_from_array": "array_read",
    "rms_norm": "fused_rms_norm_quant",  # Today's `rms_norm` is a simpler op that took over the name.
    "stright_throuth_estimator_grad": "straight_through_estimator_grad",
    "top_k": "topk",
    "transfer_dtype": "cast",
}


def split_gradient_suffix(name: str) -> tuple[str, str]:
    """`tanh_grad_grad` gives (`tanh`, `_double_grad`); the suffix of a forward op is empty."""
    match = GRADIENT_SUFFIX.fullmatch(name)
    if match is None or name.endswith("_dense_param_sparse_grad") or name == "sgd_sparse_param_sparse_grad":
        return name, ""
    return match["forward"], match["order"].replace("_grad_grad", "_double_grad")


def pir_kind(op_type: str) -> str:
    if op_type in PIR_KINDS:
        return PIR_KINDS[op_type]
    forward, suffix = split_gradient_suffix(op_type.partition(".")[2].removesuffix("_"))
    return PIR_ALIASES.get(forward, forward) + suffix


def legacy_kind(op_type: str, renamed_ops: dict[str, str]) -> str:
    if op_type in LEGACY_KINDS:
        return LEGACY_KINDS[op_type]
    forward, suffix = split_gradient_suffix(op_type)
    kind = LEGACY_KINDS.get(forward) or pir_kind(f"pd_op.{renamed_ops.get(forward, forward)}")
    # Today's sparse ops put their marker last: `abs_grad_sp`.
    return kind.removesuffix("_sp") + suffix + "_sp" if kind.endswith("_sp") else kind + suffix
