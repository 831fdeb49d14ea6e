"""What Paddle's own backward builder decides for forward programs, to check predictions against."""

import json
from pathlib import Path

import numpy as np
import paddle
from paddle import static
from paddle.autograd import backward_utils, ir_backward

from tests.oracle import gradient_programs
from tests.oracle._runtime import PIR, SUFFIX, execute_as_written, isolated

_SAMPLES = 4


def random_programs(folder, seeds):
    """Save each seed's forward program, and give Paddle's answers, or `error` where Paddle fails:

    path, loss (its name in the file), parameters (those that get a gradient).
    effective: the positions of the top-level ops that `prune_ops` or `_find_op_path_` keeps.
    nonzero: the parameters whose computed gradient was not all zeros; None if Paddle cannot run the program.
    """
    paddle.enable_static()
    execute_as_written()
    Path(folder).mkdir(parents=True, exist_ok=True)
    answers = []
    for seed in seeds:
        answer = isolated(_differentiate, seed, Path(folder, f"{seed}{SUFFIX}"))
        nonzero = None if answer["error"] else isolated(_compute, seed).get("nonzero")
        answers.append({"seed": seed, "nonzero": nonzero, **answer})
    return answers


def _build(seed):
    return gradient_programs.build(seed, control_flow=seed % 4 > 0, writes=seed % 3 == 0)


def _differentiate(seed, path):
    forward = _build(seed)
    loss = _save(forward, path)
    effective = _effective(forward)
    return {"path": str(path), "loss": loss, "effective": effective, "parameters": sorted(_gradients(forward))}


def _save(forward, path):
    """Gives the name of the loss, which the last op makes."""
    if not PIR:
        path.write_bytes(forward.main.desc.serialize_to_string())
        return forward.loss.name
    paddle.base.core.serialize_pir_program(forward.main, str(path), True, False, True)
    return f"%{json.loads(path.read_text())['program']['regions'][0]['blocks'][0]['ops'][-1]['O'][0]['%']}"


def _effective(forward):
    block = forward.main.global_block()
    if not PIR:
        stopped = {name for name, variable in block.vars.items() if variable.stop_gradient}
        kept = paddle.base.backward._find_op_path_(block, [forward.loss], [], stopped)
    elif backward_utils.is_inplace_net(block.ops):
        kept = block.ops  # Paddle does not prune these
    else:
        stopped = backward_utils.ValueSet()
        backward_utils.update_no_grad_set_by_stopgradient(block, stopped)
        targets = backward_utils.ValueSet([forward.loss])
        kept, _ = ir_backward.prune_ops(block.ops, backward_utils.ValueSet(), targets, stopped)
    return [position for position, op in enumerate(block.ops) if op in kept]


def _gradients(forward):
    with static.program_guard(forward.main, forward.startup):
        pairs = static.append_backward(forward.loss)
    return {parameter.name: gradient for parameter, gradient in pairs if gradient is not None}


def _compute(seed):
    forward = _build(seed)
    gradients = _gradients(forward)
    executor = static.Executor(paddle.CPUPlace())
    random = np.random.default_rng(seed)
    paddle.seed(seed)
    executor.run(forward.startup)
    nonzero = set()
    for _ in range(_SAMPLES):
        feeds = {name: random.standard_normal([2, gradient_programs.WIDTH], "float32") for name in ("x0", "x1")}
        arrays = executor.run(forward.main, feeds, list(gradients.values()))
        nonzero |= {name for name, array in zip(gradients, arrays, strict=True) if np.any(array)}
    return {"nonzero": sorted(nonzero)}
