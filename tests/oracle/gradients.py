"""What Paddle's own backward builder decides for forward programs, to check predictions against."""

import json
import random
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import paddle
from paddle import static
from paddle.autograd import backward_utils, ir_backward
from paddle.base import core

from tests.oracle import gradient_programs
from tests.oracle._runtime import PIR, SUFFIX, blocks_of, execute_as_written, isolated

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


def backward_passes(folder, seeds):
    """Save PIR programs without control flow, and describe the backward pass that Paddle builds for each:

    path, loss. values: those with a gradient other than a fill of zeros. sums: how many terms each sum has.
    gradient_ops: by a forward op's position, the types of the ops made for it. read: the values that those read.
    """
    paddle.enable_static()
    return [_backward_pass(gradient_programs.build(seed, False), Path(folder, f"{seed}{SUFFIX}")) for seed in seeds]


def _backward_pass(forward, path):
    loss, ops = _save(forward, path), forward.main.global_block().ops
    names = backward_utils.ValueDict()
    for op, results in zip(ops, _result_names(path), strict=True):
        for value, name in zip(op.results(), results, strict=True):
            if not value.is_combine():
                names[value] = name
    state = backward_utils.State(forward.main.global_block())
    with mock.patch.object(ir_backward, "State", lambda _: state):
        _gradients(forward)
    backward = forward.main.global_block().ops[len(ops) :]
    fills = backward_utils.ValueSet([op.result(0) for op in backward[2:] if op.name() == "pd_op.full_like"])

    def terms(gradients):
        return sum(term[0] is not None and term[0] not in fills for term in gradients)

    sums = {name: terms(state.value_to_sumvaluegrad[value]) for value, name in names.items()}
    operands = [value for op in backward for value in op.operands_source()]
    operands += [element for value in operands if value.is_combine() for element in _packed(value)]
    return {
        "path": path,
        "loss": loss,
        "values": [name for value, name in names.items() if terms(state.value_to_valuegrad[value])],
        "sums": {name: count for name, count in sums.items() if count > 1},
        "gradient_ops": [[made.name() for made in state.op_to_opgrad[op] if made in backward] for op in ops],
        "read": [names[value] for value in operands if value in names],
    }


def _packed(vector):
    maker = vector.get_defining_op()
    return maker.operands_source() if maker.name() == "builtin.combine" else []


def restricted(folder, seeds):
    """Save programs, and differentiate each with one value in the no-gradient set. Gives path, loss, no_gradient,
    parameters (those that get a gradient), source (one parameter) and effective (the ops between it and the loss).
    """
    paddle.enable_static()
    return [isolated(_restricted, seed, Path(folder, f"{seed}{SUFFIX}")) for seed in seeds]


def _restricted(seed, path):
    forward = gradient_programs.build(seed, control_flow=False)
    loss, ops, chance = _save(forward, path), forward.main.global_block().ops, random.Random(seed)
    kinds = ("pd_op.add", "pd_op.multiply") if PIR else ("elementwise_add", "elementwise_mul")
    position = chance.choice([k for k, op in enumerate(ops) if (op.name() if PIR else op.type) in kinds])
    name = _result_names(path)[position][0] if PIR else ops[position].output("Out")[0]
    source = chance.choice(sorted(forward.parameters))
    effective = _effective(forward, [forward.parameters[source]])
    parameters = sorted(_gradients(forward, [ops[position].result(0) if PIR else name]))
    question = {"path": str(path), "loss": loss, "no_gradient": name, "source": source}
    return question | {"parameters": parameters, "effective": effective}


def dynamic_shapes(folder, seeds):
    """Save programs with a dynamic batch. Gives path, loss, and `skipped`: for each op that this version's helper
    was asked about, [block, position, whether it keeps the decomposed gradient from being used].
    """
    paddle.enable_static()
    return [isolated(_dynamic_shapes, seed, Path(folder, f"{seed}{SUFFIX}")) for seed in seeds]


def _dynamic_shapes(seed, path):
    forward = gradient_programs.build(seed, control_flow=seed % 2 > 0, batch=-1)
    loss = _save(forward, path)
    places = [
        (op, [index, position])
        for index, block in enumerate(blocks_of(forward.main))
        for position, op in enumerate(block.ops)
    ]
    skipped = []
    if PIR:
        guard = backward_utils.dynamic_shape_prim_vjp_guard

        @contextmanager
        def watched(op, inputs):
            core._set_prim_backward_enabled(True)
            with guard(op, inputs):
                skipped.extend([*place, not core._is_bwd_prim_enabled()] for known, place in places if known == op)
            core._set_prim_backward_enabled(False)
            yield

        with (
            mock.patch.object(core, "_enable_prim_skip_dynamic_shape", lambda: True),
            mock.patch.object(ir_backward, "dynamic_shape_prim_vjp_guard", watched),
        ):
            _gradients(forward)
    else:
        # The helper is written for PIR, but reads only an op's name and its inputs' shapes.
        for op, place in places:
            inputs = [op.block._var_recursive(name) for name in op.input_arg_names]
            verdict = backward_utils._check_vjp_dynamic_shape(SimpleNamespace(name=lambda: ""), [inputs])
            skipped.append([*place, bool(verdict)])
    return {"path": str(path), "loss": loss, "skipped": skipped}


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
    core.serialize_pir_program(forward.main, str(path), True, False, True)
    return _result_names(path)[-1][0]


def _result_names(path):
    ops = json.loads(path.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    return [[f"%{result['%']}" for result in ([op["O"]] if op["#"] == "p" else op["O"])] for op in ops]


def _effective(forward, sources=()):
    block = forward.main.global_block()
    if not PIR:
        stopped = {name for name, variable in block.vars.items() if variable.stop_gradient}
        kept = paddle.base.backward._find_op_path_(block, [forward.loss], sources, stopped)
    elif backward_utils.is_inplace_net(block.ops):
        kept = block.ops  # Paddle does not prune these
    else:
        stopped = backward_utils.ValueSet()
        backward_utils.update_no_grad_set_by_stopgradient(block, stopped)
        targets = backward_utils.ValueSet([forward.loss])
        kept, _ = ir_backward.prune_ops(block.ops, backward_utils.ValueSet(list(sources)), targets, stopped)
    return [position for position, op in enumerate(block.ops) if op in kept]


def _gradients(forward, no_gradient=None):
    with static.program_guard(forward.main, forward.startup):
        pairs = static.append_backward(forward.loss, no_grad_set=no_gradient)
    return {parameter.name: gradient for parameter, gradient in pairs if gradient is not None}


def _compute(seed):
    forward = _build(seed)
    gradients = _gradients(forward)
    executor = static.Executor(paddle.CPUPlace())
    numbers = np.random.default_rng(seed)
    paddle.seed(seed)
    executor.run(forward.startup)
    nonzero = set()
    for _ in range(_SAMPLES):
        feeds = {name: numbers.standard_normal([2, gradient_programs.WIDTH], "float32") for name in ("x0", "x1")}
        arrays = executor.run(forward.main, feeds, list(gradients.values()))
        nonzero |= {name for name, array in zip(gradients, arrays, strict=True) if np.any(array)}
    return {"nonzero": sorted(nonzero)}
