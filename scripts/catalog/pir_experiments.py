"""Facts that Paddle 3 declares nowhere, found by running ops: eager views, and gradients by ordinary ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle
from paddle import _C_ops as ops
from paddle.base import core

Call = Callable[[Any], Any]

# Ops that could return a view, each applied to a float32 tensor of shape [1, 2, 2].
VIEW_CANDIDATES: dict[str, Call] = {
    "as_complex": ops.as_complex,
    "as_strided": lambda x: ops.as_strided(x, [2], [1], 0),
    "assign": ops.assign,
    "cast": lambda x: ops.cast(x, paddle.float32),
    "diagonal": lambda x: ops.diagonal(x, 0, 1, 2),
    "expand": lambda x: ops.expand(x, [3, 2, 2]),
    "expand_as": lambda x: ops.expand_as(x, None, [3, 2, 2]),
    "flatten": lambda x: ops.flatten(x, 0, 1),
    "index_select_strided": lambda x: ops.index_select_strided(x, 0, 1),
    "reshape": lambda x: ops.reshape(x, [4]),
    "share_data": ops.share_data,
    "slice": lambda x: ops.slice(x, [1], [0], [1], [1], []),
    "split": lambda x: ops.split(x, [1, 1], 1)[0],
    "split_with_num": lambda x: ops.split_with_num(x, 2, 1)[0],
    "squeeze": lambda x: ops.squeeze(x, [0]),
    "strided_slice": lambda x: ops.strided_slice(x, [1], [0], [2], [2]),
    "transpose": lambda x: ops.transpose(x, [0, 2, 1]),
    "unbind": lambda x: ops.unbind(x, 1)[0],
    "unsqueeze": lambda x: ops.unsqueeze(x, [0]),
    "unstack": lambda x: ops.unstack(x, 1, 2)[0],
    "view_dtype": lambda x: ops.view_dtype(x, paddle.int32),
    "view_shape": lambda x: ops.view_shape(x, [4]),
    "view_slice": lambda x: ops.view_slice(x, 0, 1),
}
COMPLEX_VIEW_CANDIDATES: dict[str, Call] = {"as_real": ops.as_real, "imag": ops.imag, "real": ops.real}


def find_eager_views() -> list[str]:
    """The ops whose result shares the buffer of their first operand."""
    return [
        name
        for candidates, dtype in ((VIEW_CANDIDATES, "float32"), (COMPLEX_VIEW_CANDIDATES, "complex64"))
        for name, call in candidates.items()
        if call(x := paddle.ones([1, 2, 2], dtype))._is_shared_buffer_with(x)
    ]


def index() -> Any:
    return paddle.zeros([1], "int64")


# Ops whose gradient is built from ordinary ops, because their `_grad` op is missing or has no kernel.
ORDINARY_GRADIENTS: dict[str, Call] = {
    "add_n": lambda x: ops.add_n([x]),
    "as_complex": ops.as_complex,
    "as_real": lambda x: ops.as_real(ops.as_complex(x)),
    "assign": ops.assign,
    "c_concat": lambda x: ops.c_concat(x, 0, 2, 0, True, True),
    "cast": lambda x: ops.cast(x, paddle.float64),
    "conj": ops.conj,
    "exponential_": lambda x: ops.exponential_(x, 1.0),
    "flip": lambda x: ops.flip(x, [0]),
    "increment": lambda x: ops.increment(x.sum(), 1.0),
    "mp_allreduce_sum": lambda x: ops.mp_allreduce_sum(x, 0),
    "print": paddle.static.Print,
    "reverse": lambda x: ops.reverse(x, [0]),
    "scale": lambda x: ops.scale(x, 2.0, 0.0, True),
    "sign": ops.sign,
    "split": lambda x: ops.split(x, [1, 1], 1),
    "split_with_num": lambda x: ops.split_with_num(x, 2, 1),
    "unbind": lambda x: ops.unbind(x, 1),
}

# Ops whose first gradient is a `_grad` op and whose second is built from ordinary ops.
ORDINARY_SECOND_GRADIENTS: dict[str, Call] = {
    "concat": lambda x: ops.concat([x], 0),
    "expand": VIEW_CANDIDATES["expand"],
    "gather": lambda x: ops.gather(x, index(), 0),
    "index_select": lambda x: ops.index_select(x, index(), 0),
    "mean": lambda x: ops.mean(x, [0], False),
    "repeat_interleave": lambda x: paddle.repeat_interleave(x, 2, 0),
    "repeat_interleave_with_tensor_index": lambda x: paddle.repeat_interleave(x, index(), 0),
    "slice": VIEW_CANDIDATES["slice"],
    "squeeze": VIEW_CANDIDATES["squeeze"],
    "stack": lambda x: ops.stack([x], 0),
    "sum": lambda x: paddle.sum(x, 0),
    "tile": lambda x: ops.tile(x, [2, 1, 1]),
    "transpose": VIEW_CANDIDATES["transpose"],
    "unsqueeze": VIEW_CANDIDATES["unsqueeze"],
}


def elements(value: Any) -> list[Any]:
    return list(ops.builtin_split(value)) if value.type().as_vec_type() else [value]


def differentiate(block: Any, op_type: str) -> dict[str, Any]:
    """Call the gradient rule of the block's last op of this type, and say what it built and read."""
    op = next(each for each in reversed(block.ops) if each.name() == op_type)
    inputs = [elements(value) for value in op.operands_source()]
    outputs = [elements(value) for value in op.results()]
    seeds = [[paddle.ones_like(value) for value in values] for values in outputs]
    first_new = len(block.ops)
    core.call_vjp(op, inputs, outputs, seeds, [[False] * len(values) for values in inputs])
    built = block.ops[first_new:]
    read = [value for each in built for value in each.operands_source()]
    return {
        "op_type": next(each.name() for each in reversed(built) if each.name().startswith("pd_op.")),
        "reads": [
            name
            for name, value in zip(op.get_input_names(), op.operands_source(), strict=True)
            if any(value.is_same(other) for other in read)
        ],
    }


def find_ordinary_gradients() -> dict[str, dict[str, Any]]:
    found = {}
    paddle.enable_static()
    for name, call in (ORDINARY_GRADIENTS | ORDINARY_SECOND_GRADIENTS).items():
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            call(paddle.static.data("x", [1, 2, 2], "float32"))
            op_type = f"pd_op.{name}"
            if name in ORDINARY_SECOND_GRADIENTS:
                op_type = differentiate(program.global_block(), op_type)["op_type"]
            found[op_type] = differentiate(program.global_block(), op_type)
    paddle.disable_static()
    return found
