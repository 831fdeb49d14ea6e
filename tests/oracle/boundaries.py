"""What the helpers of Paddle 3's backward pass say about a saved PIR program."""

import json
import random
from pathlib import Path

import paddle
from paddle import static
from paddle.autograd import backward_utils as helpers
from paddle.autograd.ir_backward import append_backward

from tests.oracle._runtime import blocks_of, load_program


def describe(paths):
    """Ops are numbered in program order, blocks as in the file, and values have their names there."""
    paddle.enable_static()
    return [_describe(path) for path in paths]


def _describe(path):
    program = load_program(path)
    names, ops = helpers.ValueDict(), []
    _name(program.global_block(), json.loads(Path(path).read_text())["program"]["regions"][0]["blocks"][0], names, ops)
    numbers = {op.id(): number for number, op in enumerate(ops)}
    blocks = blocks_of(program)

    def named(values):
        return [names[value] for value in values if value in names]

    def numbered(some):
        return [numbers[op.id()] for op in some]

    def sort(some):
        try:
            return numbered(helpers.inverse_sort_op(some))
        except ValueError as error:
            return str(error)

    def pushed(pop):
        try:
            return named(helpers.update_tuple_pop_origin_inputs([[value] for value in pop.results()]))
        except RuntimeError:
            return [None] * pop.num_results()

    chance = random.Random(0)
    sample = chance.choices(blocks[0].ops, k=len(blocks[0].ops))
    results = [value for op in ops for value in op.results()]
    return {
        "inputs": [named(helpers.get_real_op_inputs(op)) for op in ops],
        "outputs": [named(helpers.get_real_op_outputs(op)) for op in ops],
        "orders": [sort(block.ops) for block in blocks],
        "sample": numbered(sample),
        "sample_order": sort(sample),
        "loops": {
            number: [
                {names[key]: names[value] for key, value in side.items()} for side in helpers.argument_to_value(op)
            ]
            for number, op in enumerate(ops)
            if op.name() == "pd_op.while"
        },
        "popped": {number: pushed(op) for number, op in enumerate(ops) if op.name() == "cf.tuple_pop"},
        "visible": [
            [names[value], index, helpers.value_in_block(value, block)]
            for value in chance.choices(results, k=60)
            for index, block in enumerate(blocks)
        ],
        "enclosing": [numbered(helpers.parent_total_ops(block)) for block in blocks],
        "in_place": helpers.is_inplace_net(blocks[0].ops),
    }


def _name(block, saved, names, ops):
    for value, entry in zip(block.args(), saved["args"], strict=True):
        names[value] = f"%{entry['#']}"
    for op, entry in zip(block.ops, saved["ops"], strict=True):
        ops.append(op)
        for value, result in zip(op.results(), [entry["O"]] if entry["#"] == "p" else entry["O"], strict=True):
            names[value] = f"%{result['%']}"
        bodies = [body for region in entry.get("regions", ()) for body in region["blocks"]]
        for body, saved_body in zip(op.blocks(), bodies, strict=True):
            _name(body, saved_body, names, ops)


def programs_with_stacks(folder):
    """Training steps through a branch and a loop, whose backward bodies pop what the forward ones pushed."""
    paddle.enable_static()
    paddle.set_flags({"FLAGS_save_cf_stack_op": True})

    def branch(x):
        return static.nn.cond(x.sum() > 0, lambda: paddle.tanh(paddle.sin(x)), lambda: paddle.cos(x * x))

    def loop(x):
        start = paddle.full([1], 0, "int64")
        return static.nn.while_loop(lambda i, _: i < 3, lambda i, h: [i + 1, paddle.tanh(h * x)], [start, x])[1]

    def deep_loop(x):
        start = paddle.full([1], 0, "int64")
        return static.nn.while_loop(lambda i, _: i < 3, lambda i, h: [i + 1, paddle.sin(h * x) + x], [start, x])[1]

    paths = []
    for name, build in {"branch": branch, "loop": loop, "both": lambda x: deep_loop(branch(x))}.items():
        main = static.Program()
        with static.program_guard(main, static.Program()):
            append_backward(build(static.data("x", [4]) * paddle.create_parameter([4], "float32")).mean())
        paths.append(Path(folder, f"{name}.json"))
        paddle.base.core.serialize_pir_program(main, str(paths[-1]), True, False, True)
    return paths
