"""Paddle's real ProgramDeps and its sharding driver, on saved ProgramDesc files."""

import copy
import random
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import paddle
from paddle import static
from paddle.base.framework import Program
from paddle.distributed.fleet.meta_optimizers import sharding_optimizer
from paddle.distributed.fleet.meta_optimizers.sharding.prune import ProgramDeps
from paddle.distributed.fleet.meta_optimizers.sharding.shard import Shard

from tests.oracle._runtime import PIR

ALL_REDUCE = "all_reduce" if PIR else "c_allreduce_sum"
NEVER_REMOVED = {ALL_REDUCE, "c_sync_comm_stream", "c_calc_comm_stream", "c_gen_nccl_id", "send_v2", "recv_v2"}


def answer(cases):
    """For each {path, start, unowned, reserved, seed, pruned}: the dependencies, a walk of random steps, and sweeps.

    With `parameters`, Paddle adds the optimizer state of the unowned ones. The swept program is written to `pruned`.
    """
    if PIR:
        paddle.pir_utils.OldIrGuard().__enter__()
    paddle.enable_static()
    return [_answer(SimpleNamespace(**case)) for case in cases]


def _load(path):
    """The root block, with each op's block and position noted on it."""
    program = Program.parse_from_string(Path(path).read_bytes())
    for block in program.blocks:
        for position, op in enumerate(block.ops):
            op.place = [block.idx, position]
    return program.global_block()


def _answer(case):
    block = _load(case.path)
    ends = case.unowned
    if getattr(case, "parameters", None):
        shard = Shard()
        shard.worker_idx, shard.global_params = 0, set(case.parameters)
        shard.global_param2device = {name: int(name in case.unowned) for name in case.parameters}
        ends = ends + [name for name in block.vars if shard.is_opti_var(name) and not shard.has_opt_var(name)]
    deps = ProgramDeps(block, case.start, ends)
    answer = {"built": _state(deps), "steps": list(_walk(deps, random.Random(case.seed), ends))}
    answer["walked"] = _state(deps)

    block = _load(case.path)
    before = _places(block)
    deps = ProgramDeps(block, case.start, ends)
    deps._should_removed_var.update(ends)
    _sweep(deps, case.reserved)
    answer["dropped"] = sorted(before - _places(block))
    answer["swept"] = _state(deps)
    Path(case.pruned).write_bytes(block.program.desc.serialize_to_string())

    for label, is_mended in (("driver", False), ("mended_driver", True)):
        block = _load(case.path)
        try:
            _paddles_driver(block, case.start, ends, case.reserved, is_mended)
            answer[label] = sorted(before - _places(block))
        except (AttributeError, AssertionError, IndexError, ValueError) as error:
            answer[label] = f"{type(error).__name__}: {error}"
    return answer


def _places(block):
    bodies = [block.program.block(op._block_attr_id("sub_block")) for op in block.ops if op.has_attr("sub_block")]
    return {tuple(op.place) for op in block.ops if hasattr(op, "place")}.union(*map(_places, bodies))


def _state(deps):
    return {
        "uses": copy.deepcopy(deps._var_to_use_op),
        "generators": copy.deepcopy(deps._var_to_generate_op),
        "removable": sorted(deps._should_removed_var),
        "children": {index: _state(child) for index, child in deps._sub_block_deps.items()},
    }


def _walk(deps, chance, ends):
    """Random steps from the last op to the first, as Paddle's shifting indexes demand, each with what it did."""
    block = deps._block
    for index in reversed(range(len(block.ops))):
        op = block.ops[index]
        inputs, outputs = (sorted(set(names) - {"@EMPTY@"}) for names in (op.input_arg_names, op.output_arg_names))
        if op.type == "conditional_block" and (child := deps.get_sub_block_deps(op._block_attr_id("sub_block"))):
            yield from _walk(child, chance, ends)
        steps = [("mark", name) for name in outputs if name in ends or chance.random() < 0.2]
        steps += [("crop_input", name) for name in inputs if chance.random() < 0.1]
        steps += [("crop_output", name) for name in outputs if chance.random() < 0.05]
        for action, argument in [*steps, ("should_remove", None), ("remove", chance.sample(inputs, len(inputs) // 3))]:
            if action == "remove" and not (deps.should_remove_op(index) or chance.random() < 0.1):
                continue
            if action == "should_remove" and "@EMPTY@" in op.output_arg_names:
                continue
            declared = [name for name in outputs if block.has_var(name)]
            try:
                _step(_rehearsal(deps, op), action, index, argument)
                outcome = _step(deps, action, index, argument)
            except (AssertionError, IndexError, ValueError) as error:
                outcome = type(error).__name__
            yield {
                "block": block.idx,
                "action": action,
                "op": index,
                "argument": argument,
                "outcome": outcome,
                "deleted": [name for name in declared if not block.has_var(name)],
                "after": {
                    name: copy.deepcopy(
                        [deps.get_var_deps(name), deps._var_to_generate_op.get(name), name in deps._should_removed_var]
                    )
                    for name in inputs + outputs
                },
            }


def _step(deps, action, index, argument):
    if action == "mark":
        return deps._should_removed_var.add(argument)
    if action == "should_remove":
        return deps.should_remove_op(index)
    if action == "remove":
        return deps.remove_op(index, argument)
    return getattr(deps, f"{action}_var_from_op")(index, argument)


def _rehearsal(deps, op):
    """A copy to try a step on, since one that raises leaves the dependencies half changed."""
    names = op.input_arg_names + op.output_arg_names
    trial = copy.copy(deps)
    trial._block = SimpleNamespace(ops=deps._block.ops, has_var=lambda _: False, _remove_op=lambda *_, **__: None)
    trial._var_to_use_op = {name: list(deps._var_to_use_op[name]) for name in names if name in deps._var_to_use_op}
    trial._var_to_generate_op = {name: list(deps._var_to_generate_op[name]) for name in trial._var_to_use_op}
    trial._should_removed_var = set(deps._should_removed_var)
    return trial


def _sweep(deps, reserved):
    """The sweep as the manual describes it, made of ProgramDeps' own steps."""
    block = deps._block
    for index in reversed(range(len(block.ops))):
        op = block.ops[index]
        if op.type == "conditional_block":
            if child := deps.get_sub_block_deps(op._block_attr_id("sub_block")):
                _sweep_branch(deps, child, index, reserved)
        elif op.type not in NEVER_REMOVED | {"feed"} and deps.should_remove_op(index):
            for name in op.input_arg_names:
                _crop_input(deps, index, name, reserved)
            for name in op.output_arg_names:
                _crop_output(deps, index, name, reserved)
            deps.remove_op(index, op.input_arg_names + op.output_arg_names)


def _sweep_branch(deps, child, index, reserved):
    op = deps._block.ops[index]

    def touched(side):
        return {name for inner in child._block.ops for name in getattr(inner, side)}

    read, written = touched("input_arg_names"), touched("output_arg_names")
    child._should_removed_var.update(deps._should_removed_var & written & set(op.output("Out")))
    _sweep(child, reserved)
    unread, unwritten = read - touched("input_arg_names"), written - touched("output_arg_names")
    for name in unwritten.intersection(op.output("Out")):
        _crop_output(deps, index, name, reserved)
    op.desc.set_output("Out", [name for name in op.output("Out") if name not in unwritten])
    if op.attr("is_scalar_condition"):
        for name in unread.intersection(op.input("Input")):
            _crop_input(deps, index, name, reserved)
        op.desc.set_input("Input", [name for name in op.input("Input") if name not in unread])


def _crop_input(deps, index, name, reserved):
    """Goes on where Paddle raises: at a read from before the variable was tracked, or with no generator left."""
    if name in reserved:
        return
    if (uses := deps.get_var_deps(name)) and index not in uses:
        uses.append(index)
    try:
        deps.crop_input_var_from_op(index, name)
    except IndexError:
        deps._should_removed_var.discard(name)


def _crop_output(deps, index, name, reserved):
    if name in reserved:
        return
    if index not in deps._var_to_generate_op.get(name, [index]):
        deps._var_to_generate_op[name].append(index)
    deps.crop_output_var_from_op(index, name)


def _paddles_driver(block, start, ends, reserved, is_mended):
    """`_prune_main_program` itself, less the passes that it runs first. Mended, it has the method that it lacks."""
    optimizer = object.__new__(sharding_optimizer.ShardingOptimizer)
    vars(optimizer).update(_params=reserved, _optimizer_sharding=True, _reduced_grads_to_param={})
    if is_mended:
        optimizer._is_amp_subblock = lambda _: True
    with mock.patch.multiple(
        sharding_optimizer,
        WeightDecayHelper=mock.DEFAULT,
        FP16Utils=mock.DEFAULT,
        GradientClipHelper=mock.DEFAULT,
        ProgramDeps=lambda *_: ProgramDeps(block, start, ends),
    ):
        optimizer._prune_main_program(block, mock.Mock(), [])


def training_programs(folder):
    """Real training steps, as {name: {path, parameters}}. Only Paddle 2 merges gradients, in a conditional block."""
    paddle.enable_static()
    clip = None if PIR else paddle.nn.ClipGradByValue(1.0)
    optimizers = {
        "sgd": lambda: paddle.optimizer.SGD(0.1),
        "momentum": lambda: paddle.optimizer.Momentum(0.1, grad_clip=clip),
        "adam": lambda: paddle.optimizer.Adam(0.1, grad_clip=paddle.nn.ClipGradByNorm(1.0)),
        "adamw": lambda: paddle.optimizer.AdamW(0.1, grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0)),
    }
    if not PIR:
        merged = paddle.incubate.optimizer.GradientMergeOptimizer
        optimizers["merged_adam"] = lambda: merged(optimizers["adam"](), k_steps=2)
    made = {}
    for name, optimizer in optimizers.items():
        main = static.Program()
        with static.program_guard(main, static.Program()), paddle.utils.unique_name.guard():
            net = paddle.nn.Sequential(paddle.nn.Linear(4, 4), paddle.nn.Tanh(), paddle.nn.Linear(4, 1))
            optimizer().minimize(net(static.data("x", [2, 4])).mean())
        path = Path(folder, name + (".json" if PIR else ".pdmodel"))
        if PIR:
            paddle.base.core.serialize_pir_program(main, str(path), True, False, True)
        else:
            path.write_bytes(main.desc.serialize_to_string())
        made[name] = {"path": path, "parameters": [parameter.name for parameter in net.parameters()]}
    return made
