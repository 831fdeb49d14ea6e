"""Runs a PIR program with Paddle's static executor, which unlike the predictor can call Python from an op."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import paddle

from analyzer._formats.paddle.runtime import Probe
from analyzer._formats.runtime import Runner
from analyzer._model.errors import OpgraphError

# Paddle keeps these for the whole process, each under its name. It aborts if a predictor is made once there are any.
probe_ops: list[Any] = []


def require_paddle_3() -> None:
    if paddle.__version__.startswith("2."):
        raise OpgraphError(f"a PIR program needs Paddle 3, and this is {paddle.__version__}.")


def load(path: Path, probes: Sequence[Probe] = ()) -> Runner:
    """Loads a model, and puts each probe after the op that writes its value."""
    paddle.enable_static()
    executor, scope = paddle.static.Executor(paddle.CPUPlace()), paddle.static.Scope()
    with paddle.static.scope_guard(scope):
        program, _, outputs = paddle.static.load_inference_model(str(path.with_suffix("")), executor)
    ops = list(_ops_in(program.global_block()))
    with paddle.static.program_guard(program):
        for probe in reversed(probes):
            if probe.value.op_id is not None and probe.value.position is not None:
                _insert(probe, ops[probe.value.op_id])
    return lambda feeds, _seed: list(executor.run(program, dict(feeds), outputs, scope=scope))


def _ops_in(block: Any) -> Iterator[Any]:
    """All ops, in the order of their ids: those of a body follow its owner."""
    for op in block.ops:
        yield op
        for body in op.blocks():
            yield from _ops_in(body)


def _insert(probe: Probe, op: Any) -> None:
    if not hasattr(paddle.static, "register_op"):
        raise OpgraphError(f"looking inside a PIR program needs Paddle 3.3, and this is {paddle.__version__}.")

    def call(tensor: Any) -> Any:
        probe.call(tensor.get_tensor())
        return tensor  # such an op must have a result

    paddle.pir.set_insertion_point_after(op)
    name = f"probe_{len(probe_ops)}"
    register = paddle.static.register_op(name=name, infer_meta=lambda x: x, input_names=["x"], output_names=["same"])
    probe_ops.append(register(call))
    probe_ops[-1](op.result(probe.value.position))
