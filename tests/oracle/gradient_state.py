"""Builds backward passes in real Paddle, saves the programs, and reports the links that Paddle itself kept.

Ops are numbered in program order, with a body's ops after their parent. PIR values are named as the file does.
"""

from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import paddle
from paddle import static
from paddle.base import core

from tests.oracle import _training_cases, gradient_programs
from tests.oracle._runtime import PIR, SUFFIX, isolated


def train(folder, names):
    """A name is one of `_training_cases`, or `flat_SEED` or `nested_SEED` for a random program."""
    paddle.enable_static()
    return {name: isolated(_train, Path(folder, name + SUFFIX), name) for name in names}


def _train(path, name):
    with _watching_state() if PIR else _watching_gradient_makers() as report:
        program = _build(name)
    links = report(program)
    _save(program, path)
    return {"path": path.name, **links}


def _save(program, path):
    if PIR:
        paddle.set_flags({"FLAGS_save_cf_stack_op": True})
        core.serialize_pir_program(program, str(path))
    else:
        path.write_bytes(program.desc.serialize_to_string())


def edit(folder, names):
    """What the helpers of `backward_utils` would do to each program, which is saved before Paddle has tidied it."""
    paddle.enable_static()
    return {name: isolated(_edit, Path(folder, f"untidy_{name}{SUFFIX}"), name) for name in names}


def _edit(path, name):
    from paddle.autograd import backward_utils, ir_backward

    states = []
    with (
        mock.patch.object(ir_backward, "State", lambda block: states.append(backward_utils.State(block)) or states[-1]),
        mock.patch.object(ir_backward, "while_prune_check", return_value=False),
        mock.patch.object(ir_backward, "remove_useless_full_like_ops"),
        mock.patch.object(ir_backward, "remove_op"),
    ):
        program = _build(name)
    _save(program, path)
    root, (state,), names = program.global_block(), states, value_names(program)
    numbers = {op: number for number, op in enumerate(ops_in_order(root))}
    with mock.patch.object(backward_utils, "remove_op") as remove:
        backward_utils.remove_useless_full_like_ops(root, root.ops, state)
    loops = [op for op in numbers if op.name() == "pd_op.while" and _is_backward_loop(op)]
    pops = {loop: [op for op in loop.as_while_op().body().ops if op.name() == "cf.tuple_pop"] for loop in loops}
    made = {op for ops in state.op_to_opgrad.values() for op in ops}
    return {
        "path": path.name,
        "fills": sorted(numbers[call.args[1]] for call in remove.call_args_list),
        "loops": [(numbers[loop], backward_utils.while_prune_check(pops[loop])) for loop in loops],
        "removals": [(numbers[op], _removal(op, state, names)) for op in root.ops if op in made],
        "terms": _value_links(state.value_to_sumvaluegrad.items(), names),
        "copy_is_shallow": all(state.copy(root).op_to_opgrad[op] is ops for op, ops in state.op_to_opgrad.items()),
    }


def _is_backward_loop(loop):
    return loop.operand_source(0).get_defining_op().name() == "cf.has_elements"


def _removal(op, state, names):
    """Let `remove_op` work on a copy of the State, and on no block."""
    from paddle.autograd import backward_utils

    trial = state.copy(state.block)
    trial.op_to_opgrad = {forward: list(made) for forward, made in state.op_to_opgrad.items()}
    trial.turn_map()
    backward_utils.remove_op(mock.Mock(), op, trial)
    emptied = [v for v, before in state.value_to_valuegrad.items() if before and not trial.value_to_valuegrad[v]]
    return {
        "emptied": [names[owner] for value in emptied for owner in _owners(value, op, state)],
        "is_still_listed": any(op in made for made in trial.op_to_opgrad.values()),
        "is_still_inverted": any(trial.valuegrad_to_value[result] for result in op.results()),
    }


def _owners(value, op, state):
    """Paddle empties a whole vector's entry for the gradient of one element. Give that element."""
    if not value.is_combine():
        return [value]
    pairs = zip(value.first_use().owner().results(), state.value_to_valuegrad[value][0], strict=True)
    return [element for element, gradient in pairs if gradient.get_defining_op() == op]


def _build(name):
    family, _, seed = name.partition("_")
    if family in ("flat", "nested"):
        forward = gradient_programs.build(int(seed), control_flow=family == "nested")
        with static.program_guard(forward.main, forward.startup):
            _training_cases.append_backward(forward.loss)
        return forward.main
    main = static.Program()
    with static.program_guard(main, static.Program()):
        getattr(_training_cases, name)()
    return main


def ops_in_order(block):
    for op in block.ops:
        yield op
        if PIR:
            for body in op.blocks():
                yield from ops_in_order(body)
        elif op.has_attr("sub_block"):
            yield from ops_in_order(block.program.block(op._block_attr_id("sub_block")))
        elif op.type == "pylayer":
            yield from ops_in_order(block.program.block(op._blocks_attr_ids("blocks")[0]))
        elif op.type == "pylayer_grad":
            yield from ops_in_order(block.program.block(op._block_attr_id("backward_block")))


def value_names(program):
    from paddle.autograd.backward_utils import ValueDict

    names, counts = ValueDict(), {1: 0, -1: 0}

    def name(values, step):
        for value in values:
            counts[step] += step
            names[value] = f"%{counts[step]}"

    def visit(block):
        name(block.args(), -1)
        for op in block.ops:
            name(op.results(), 1)
            for body in op.blocks():
                visit(body)

    visit(program.global_block())
    return names


@contextmanager
def _watching_gradient_makers():
    """ProgramDesc has no State, so each gradient op is tagged with its forward op as it is made."""
    make = core.get_grad_op_desc

    def make_and_tag(forward, *arguments):
        made, names = make(forward, *arguments)
        for desc in made:
            desc._set_attr("made_for", str(forward.original_id()))
        return made, names

    def report(program):
        ops = list(ops_in_order(program.global_block()))
        numbers = {str(op.desc.original_id()): number for number, op in enumerate(ops)}
        links = []
        for number, op in enumerate(ops):
            if op.desc.has_attr("made_for"):
                links.append((numbers[op.desc.attr("made_for")], number))
                op.desc.remove_attr("made_for")
        return {"ops": links}

    with mock.patch.object(core, "get_grad_op_desc", make_and_tag):
        yield report


@contextmanager
def _watching_state():
    """Collect every link that any State holds at any time: Paddle empties entries once it has used them."""
    from paddle.autograd import backward_utils, ir_backward

    states, value_lists, op_lists = [], [], []
    start, set_value, erase = backward_utils.State.__init__, backward_utils.ValueDict.__setitem__, ir_backward.remove_op

    class RememberingOps(dict):
        def __missing__(self, op):
            self[op] = []
            return self[op]

        def __setitem__(self, op, gradient_ops):
            op_lists.append((op, gradient_ops))
            super().__setitem__(op, gradient_ops)

        def copy(self):
            return RememberingOps(self)

    def start_and_remember(state, block):
        start(state, block)
        state.op_to_opgrad = RememberingOps()
        states.append(state)

    def set_and_remember(values, value, gradients):
        if any(values is state.value_to_valuegrad for state in states):
            value_lists.append((value, gradients))
        set_value(values, value, gradients)

    def forget_and_erase(block, op, state):
        # An erased op's address can be given to a later op, which would inherit its links.
        for _, gradient_ops in op_lists:
            gradient_ops[:] = [other for other in gradient_ops if other != op]
        results = backward_utils.ValueSet(op.results())
        for _, gradients in _all_value_lists(states, value_lists):
            gradients[:] = [
                terms for terms in gradients if not (terms and terms[0] is not None and terms[0] in results)
            ]
        state.opgrad_to_op.pop(op, None)
        erase(block, op, state)

    def report(program):
        names = value_names(program)
        numbers = {op: number for number, op in enumerate(ops_in_order(program.global_block()))}
        pushed = _pushed_by_popped(numbers)
        # In a body within a body, Paddle files a zero under the popped copy of a value, and its fill under the pop.
        for fill in numbers:
            if fill.name() == "pd_op.full_like" and (copy := fill.operand_source(0)) in pushed:
                made = next((made for op, made in op_lists if op == copy.get_defining_op() and fill in made), None)
                if made:
                    pair = [fill, fill.operand_source(1).get_defining_op()]
                    made[:] = [op for op in made if op not in pair]
                    op_lists.append((pushed[copy].get_defining_op(), pair))
        for copy, original in pushed.items():
            names[copy] = names[original]
        sums = [pair for state in states for pair in state.value_to_sumvaluegrad.items()]
        outside = [pair for state in states for pair in state.inside_value_to_outside_value_map.items()]
        return {
            "values": _value_links(_all_value_lists(states, value_lists), names),
            "terms": _value_links(sums, names),
            "ops": sorted({(numbers[f], numbers[g]) for f, made in op_lists for g in made if {f, g} <= numbers.keys()}),
            "outside": sorted({(names[inner], names[outer]) for inner, outer in outside}),
        }

    with (
        mock.patch.object(backward_utils.State, "__init__", start_and_remember),
        mock.patch.object(backward_utils.ValueDict, "__setitem__", set_and_remember),
        mock.patch.object(backward_utils, "remove_op", forget_and_erase),
        mock.patch.object(ir_backward, "remove_op", forget_and_erase),
    ):
        yield report


def _pushed_by_popped(ops):
    from paddle.autograd.backward_utils import ValueDict, return_map_value

    pushed = ValueDict()
    for op in ops:
        if op.name() == "cf.tuple_pop":
            outlet = op.operand_source(0)
            inlet = return_map_value(outlet, pushed).get_defining_op().result(1)
            (push,) = (user for user in inlet.all_used_ops() if user.operand_source(0).is_same(inlet))
            for copy, original in zip(op.results(), push.operands_source()[1:], strict=True):
                pushed[copy] = original
    return pushed


def _all_value_lists(states, replaced):
    maps = [values for state in states for values in (state.value_to_valuegrad, state.value_to_sumvaluegrad)]
    return [*replaced, *(pair for values in maps for pair in values.items())]


def _value_links(lists, names):
    """A vector's entry only repeats those of its elements."""
    return sorted(
        {
            (names[value], names[gradient])
            for value, contributions in lists
            if value in names and not paddle.pir.is_fake_value(value) and not value.is_combine()
            for contribution in contributions
            for gradient in contribution
            if gradient is not None and gradient in names and not paddle.pir.is_fake_value(gradient)
        }
    )
