"""Runs legacy ops through a tracer with Paddle's executor, beside Paddle's own functions."""

import numpy as np
import paddle

from analyzer import OpgraphError, PaddleExecutor, Repository
from analyzer._model import catalog


def run(db):
    return {
        "paddles_own": list(paddle.base.dygraph.tracer.name_mapping),
        "todays": against_todays_api(db),
        "legacy": against_legacy_functions(),
        "modes": modes(db),
    }


def _same(first, second):
    return first.dtype == second.dtype and bool(np.array_equal(first.numpy(), second.numpy(), equal_nan=True))


def against_todays_api(db):
    """Whether each legacy call gives the very numbers of today's function."""
    x, y, image = paddle.rand([3, 4]) * 9 - 3, paddle.rand([3, 4]), paddle.rand([1, 2, 8, 8])
    source, target = paddle.to_tensor([0, 1, 2, 0]), paddle.to_tensor([1, 2, 1, 0])
    boxes, count = paddle.to_tensor([[1.0, 1.0, 6.0, 5.0]]), paddle.to_tensor([1], "int32")
    cases = {
        "abs": ({"X": x}, {}, paddle.abs(x)),
        "diagonal": ({"Input": [x]}, {"offset": 1}, paddle.diagonal(x, 1)),
        "digamma": ({"X": x}, {}, paddle.digamma(x)),
        "graph_send_recv": (
            {"X": x, "Src_index": source, "Dst_index": target, "Out_size": None},
            {"reduce_op": "MEAN"},
            paddle.geometric.send_u_recv(x, source, target, "mean"),
        ),
        "matmul_v2": ({"X": x, "Y": y}, {"trans_x": True}, paddle.matmul(x, y, transpose_x=True)),
        "roi_align": (
            {"X": image, "ROIs": boxes, "RoisNum": count},
            {"pooled_height": 2, "pooled_width": 3},
            paddle.vision.ops.roi_align(image, boxes, count, (2, 3), aligned=False),
        ),
        "trunc": ({"X": x}, {}, paddle.trunc(x)),
        "sum": ({"X": [x, y]}, {}, x + y),
        "reduce_sum": ({"X": x}, {"reduce_all": True}, x.sum()),
        "reduce_max": ({"X": x}, {}, x.max(0)),
        "reshape2": ({"X": x, "Shape": paddle.to_tensor([2, 6], "int32")}, {"shape": [12]}, x.reshape([2, 6])),
        "cast": ({"X": x}, {"in_dtype": 5, "out_dtype": 2}, x.astype("int32")),
        "fill_constant": ({}, {"shape": [2], "str_value": "7", "dtype": 3}, paddle.full([2], 7, "int64")),
    }
    same = {}
    with Repository(db) as repo, repo.tracer("legacy", PaddleExecutor()) as tracer:
        for op_type, (inputs, attributes, expected) in cases.items():
            placeholder = paddle.base.core.eager.Tensor()
            tracer.trace_op(op_type, inputs, {"Out": [placeholder]}, attributes)
            same[op_type] = _same(tracer.output(placeholder, op_type), expected)
        halves = tracer.trace_op("split", {"X": x}, {"Out": ["left", "right"]}, {"num": 2, "axis": 1})["Out"]
        same["split"] = _same(halves[1], x[:, 2:])
    return same


def against_legacy_functions():
    """Each legacy op that runs both ways on plain matrices, with its defaults: whether the numbers are the same."""
    functions, same = paddle._legacy_C_ops, {}
    paddle.seed(0)
    signatures = functions.get_core_ops_args_info()
    with Repository(":memory:") as repo, repo.tracer("sweep", PaddleExecutor()) as tracer:
        for op_type, info in catalog.load("program_desc").items():
            slots = [slot.name for slot in info.inputs if not slot.optional]
            is_plain = (
                info.category == "compute"
                and not info.effect
                and not any(s.is_list for s in info.inputs[:2] if not s.optional)
            )
            if not is_plain or slots not in (["X"], ["X", "Y"]) or signatures.get(op_type, [])[: len(slots)] != slots:
                continue
            # A dense operand crashes the first. The second's default axis changed in Paddle 3; the catalog has 2.6's.
            if op_type in ("merge_selected_rows", "logsumexp"):
                continue
            operands = [paddle.rand([3, 3]) - 0.3 for _ in slots]
            try:
                (ours,) = tracer.trace_op(op_type, dict(zip(slots, operands, strict=True)), {"Out": "out"}).values()
                theirs = getattr(functions, op_type)(*operands, *[None] * (len(signatures[op_type]) - len(slots)))
            except (OpgraphError, ValueError, RuntimeError, OSError, NotImplementedError, IndexError):
                continue
            same[op_type] = _same(ours, theirs[0] if isinstance(theirs, tuple) else theirs)
    return same


def modes(db):
    """Which weights get a real gradient, and what `inplace_map` does to the numbers."""
    weights = {name: paddle.create_parameter([2], "float32") for name in ("train", "eval", "stopped", "in_place")}
    x = paddle.to_tensor([-1.0, 2.0])
    with Repository(db) as repo, repo.tracer("modes", PaddleExecutor()) as tracer:
        tracer.input(x, "x")
        for name, weight in weights.items():
            tracer.parameter(weight, name)
            (tracer.eval_mode if name == "eval" else tracer.train_mode)()
            tracer.trace_op("elementwise_mul", {"X": "x", "Y": name}, {"Out": f"{name}_x"}, {}, name == "stopped")
        # `maximum` has no in-place form.
        tracer.trace_op("elementwise_max", {"X": "in_place_x", "Y": "x"}, {}, inplace_map={"X": "Out"})
        tracer.trace_op("sum", {"X": [f"{name}_x" for name in weights]}, {"Out": "total"})
        loss = tracer.trace_op("mean", {"X": "total"}, {"Out": "loss"})["Out"]
        tracer.output("loss")
        loss.backward()
        tracer.trace_op("relu", {"X": x}, {"Out": "y"}, inplace_map={"X": "Out"})
        after_relu = x.tolist()
        tracer.trace_op("elementwise_max", {"X": x, "Y": paddle.ones([2])}, {}, inplace_map={"X": "Out"})
        refusals = []
        for call in (("matmul", {"X": x, "Y": x}, {}, {"alpha": 2.0}), ("matmull", {"X": x}, {}), ("cast", {}, {})):
            try:
                tracer.trace_op(*call)
            except OpgraphError as error:
                refusals.append(str(error))
    got = {name: weight.grad is not None for name, weight in weights.items()}
    return {"gets_gradient": got, "x": [after_relu, x.tolist()], "refusals": refusals}
