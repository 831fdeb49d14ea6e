"""Seeded random programs, saved whole, with the numbers that real Paddle computes for them."""

import json
from pathlib import Path

import numpy as np
import paddle
from paddle import static

from tests.oracle._random_ops import SHAPE, Body
from tests.oracle._runtime import PIR, SUFFIX, execute_as_written


def generate(folder, seeds):
    """Write <folder>/<seed>/model.* and feeds.npz for each seed, and describe each program:

    seed, path (the program file), prefix, feeds (the .npz).
    outputs: the numbers of each fetch, by name and in order.
    probes: for each write to a top-level float value, {position, name, after, final}: the root op that
        writes it, its name, its numbers right after that op, and its numbers when the program ends.
        The position can be that of a branch or loop whose body writes the value in place.
    yields_outer_values: see `Body`; true for every fourth seed.
    """
    paddle.enable_static()
    execute_as_written()
    return [_generate(Path(folder, str(seed)), seed) for seed in seeds]


def _generate(folder, seed):
    folder.mkdir(parents=True, exist_ok=True)
    prefix = str(folder / "model")
    random = np.random.default_rng(seed)
    feeds = {f"x{index}": random.standard_normal(SHAPE, "float32") for index in range(random.integers(1, 4))}
    np.savez(folder / "feeds.npz", **feeds)
    yields_outer_values = seed % 4 == 3

    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), paddle.utils.unique_name.guard():
        inputs = [static.data(name, SHAPE) for name in feeds]
        weights = [_parameter(f"weight_{index}", [SHAPE[1]] * 2, random) for index in range(3)]
        biases = [_parameter(f"bias_{index}", [SHAPE[1]], random) for index in range(2)]
        body = Body(seed, inputs, weights, biases, yields_outer_values)
        writes = _fill(body, main.global_block())
        outputs = _choose_outputs(body)
        fetch_names = _save(main, startup, prefix, list(feeds), outputs, weights + biases)

    root, visible = main.global_block(), body.tensors + body.scalars
    moments = _pir_moments(root, visible, writes, _pir_result_names(prefix)) if PIR else _legacy_moments(root, visible)
    numbers, after, final = _run(prefix, feeds, moments)
    # Probing must not disturb the program.
    np.testing.assert_equal(numbers, _run(prefix, feeds, [])[0], err_msg=f"seed {seed}")
    return {
        "seed": seed,
        "path": prefix + SUFFIX,
        "prefix": prefix,
        "feeds": folder / "feeds.npz",
        "outputs": dict(zip(fetch_names, numbers, strict=True)),
        "probes": [
            {"position": position, "name": name, "after": then, "final": last}
            for (position, name), then, last in zip(moments, after, final, strict=True)
        ],
        "yields_outer_values": yields_outer_values,
    }


def _parameter(name, shape, random):
    numbers = paddle.nn.initializer.Assign(random.standard_normal(shape, "float32") / 2)
    return paddle.create_parameter(shape, "float32", attr=paddle.ParamAttr(name, initializer=numbers))


def _fill(body, root):
    """Append the statements, and return each in-place write as (its statement's last op, target)."""
    writes = []
    for _ in range(body.random.randint(8, 18)):
        body.step()
        writes += [(root.ops[-1], target) for target in body.written]
        body.written.clear()
    return writes


def _choose_outputs(body):
    outputs = [body.compute() for _ in range(body.random.randint(1, 2))]
    # Fetching a value directly shows its last write, which need not be the op that made it.
    if body.random.random() < 0.5:
        outputs.append(body.random.choice(body.tensors))
    body.tensors += outputs
    return outputs


def _save(main, startup, prefix, feed_names, outputs, parameters):
    """Save as `save_inference_model` would without its pruning, and return the fetch names."""
    executor = static.Executor(paddle.CPUPlace())
    weights = Path(prefix + ".pdiparams")
    with static.scope_guard(static.Scope()):
        executor.run(startup)
        static.save_vars(executor, str(weights.parent), main, vars=parameters, filename=weights.name)
    if PIR:
        names = [f"out{column}" for column in range(len(outputs))]
        for column, output in enumerate(outputs):
            paddle._pir_ops.fetch(output, names[column], column).persistable = True
        paddle.base.core.serialize_pir_program(main, prefix + SUFFIX, True, False, True)
    else:
        names = [output.name for output in outputs]
        static.io.prepend_feed_ops(main, feed_names)
        static.io.append_fetch_ops(main, names)
        main.desc._set_version()
        Path(prefix + SUFFIX).write_bytes(main.desc.serialize_to_string())
    return names


def _pir_result_names(prefix):
    """The names of each root op's results, as the file numbers them."""
    ops = json.loads(Path(prefix + SUFFIX).read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    return [[f"%{result['%']}" for result in ([op["O"]] if op["#"] == "p" else op["O"])] for op in ops]


def _pir_moments(root, visible, writes, names):
    positions = {op.id(): position for position, op in enumerate(root.ops)}
    moments = set()
    for op, value in [(value.get_defining_op(), value) for value in visible] + writes:
        if any(value.is_same(other) for other in visible):
            moments.add((positions[op.id()], names[positions[value.get_defining_op().id()]][value.index()]))
    return sorted(moments)


def _legacy_moments(root, visible):
    visible = {value.name for value in visible}
    written = {(position, name) for position, op in enumerate(root.ops) for name in op.output_arg_names}
    return sorted((position, name) for position, name in written if name in visible)


def _run(prefix, feeds, moments):
    """Run the saved program, and return its outputs and the probed values at their moments and at the end."""
    executor = static.Executor(paddle.CPUPlace())
    with static.scope_guard(static.Scope()):
        program, _, outputs = static.load_inference_model(prefix, executor)
        root = program.global_block()
        with static.program_guard(program):
            after, final = _probe_pir(root, moments, prefix) if PIR else _probe_legacy(root, moments)
        arrays = executor.run(program, feeds, [*outputs, *after, *final])
    numbers = (array.tolist() for array in arrays)
    return [[next(numbers) for _ in group] for group in (outputs, after, final)]


def _probe_pir(root, moments, prefix):
    ops = root.ops
    values = {
        name: value
        for op, names in zip(ops, _pir_result_names(prefix), strict=True)
        for name, value in zip(names, op.results(), strict=True)
    }
    after = []
    for position, name in moments:
        paddle.pir.set_insertion_point_after(ops[position])
        after.append(paddle.assign(values[name]))
    paddle.pir.set_insertion_point_to_block_end(root)
    for op in ops:
        if op.name() == "pd_op.fetch":
            root.remove_op(op)
    return after, [paddle.assign(values[name]) for _, name in moments]


def _probe_legacy(root, moments):
    while root.ops[-1].type == "fetch":
        root._remove_op(len(root.ops) - 1)

    def copy_at(position, name, label):
        copy = root.create_var(name=f"{name}@{label}", dtype="float32")
        root._insert_op_without_sync(position, type="assign", inputs={"X": name}, outputs={"Out": copy})
        return copy

    # The executor wants all feed ops first.
    feeds = sum(op.type == "feed" for op in root.ops)
    after = [copy_at(max(position + 1, feeds), name, position) for position, name in reversed(moments)][::-1]
    return after, [copy_at(len(root.ops), name, f"end{position}") for position, name in moments]
