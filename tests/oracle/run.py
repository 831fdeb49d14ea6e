"""Load, run and prune saved programs with real Paddle.

Each function takes a batch and returns one dict for each item. Its "error" is None, or says what went wrong.
"""

import json
from pathlib import Path

import numpy as np
import paddle
import paddle.inference

from tests.oracle._runtime import PIR, SUFFIX, attempt, blocks_of, execute_as_written, isolated, load_program


def run(jobs):
    """Run each {prefix, feeds, out, via} and give its {feeds, fetches}, the names in the model's order.

    feeds: an .npz by input name; arrays that the model does not ask for are ignored.
    out: the .npz to write, by fetch name and in fetch order.
    via: "static" (the default), "jit" or "predictor".
    """
    execute_as_written()
    return [isolated(_run, job) for job in jobs]


def chains(jobs):
    """Run the stages in each {folder, feeds}, and write the model's outputs to outputs.npz there."""
    execute_as_written()
    return [isolated(_chain, job) for job in jobs]


def _chain(job):
    manifest = json.loads(Path(job["folder"], "manifest.json").read_text())
    made = {None: dict(np.load(job["feeds"]))}
    for stage in manifest["stages"]:
        with paddle.static.scope_guard(paddle.static.Scope()):
            _, _, model = _load_static(str(Path(job["folder"], stage["path"]).with_suffix("")))
            fed = {end["name"]: made[end["from"]["stage"]][end["from"]["name"]].copy() for end in stage["inputs"]}
            made[stage["stage"]] = dict(zip(stage["outputs"], model(fed), strict=True))
    ends = [end["from"] for end in manifest["outputs"]]
    np.savez(Path(job["folder"], "outputs.npz"), *(made[end["stage"]][end["name"]] for end in ends))
    return {}


def parse(paths):
    """Load each program file without weights, verify it if it is PIR, and give {blocks, ops}."""
    paddle.enable_static()
    return [isolated(_parse, path) for path in paths]


def kept_by_paddle(paths):
    """Give {kept}: the (block, position) of each op that Paddle's pruning to the file's outputs keeps."""
    paddle.enable_static()
    return [isolated(_kept_by_dead_code_pass if PIR else _kept_by_prune, path) for path in paths]


def _run(job):
    load = {"static": _load_static, "jit": _load_jit, "predictor": _load_predictor}[job.get("via", "static")]
    feed_names, fetch_names, model = load(job["prefix"])

    def compute():
        with np.load(job["feeds"]) as feeds:
            outputs = model({name: feeds[name] for name in feed_names})
        np.savez(job["out"], **dict(zip(fetch_names, outputs, strict=True)))
        return {}

    return {"feeds": feed_names, "fetches": fetch_names, **attempt(compute)}


def _load_static(prefix):
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, feed_names, targets = paddle.static.load_inference_model(prefix, executor)
    return feed_names, _fetch_names(program), lambda feeds: executor.run(program, feeds, targets)


def _load_jit(prefix):
    paddle.enable_static()
    program = load_program(prefix + SUFFIX)
    paddle.disable_static()
    layer = paddle.jit.load(prefix)
    layer.eval()

    def model(feeds):
        outputs = layer(*map(paddle.to_tensor, feeds.values()))
        return [output.numpy() for output in (outputs if isinstance(outputs, list | tuple) else [outputs])]

    return _feed_names(program), _fetch_names(program), model


def _load_predictor(prefix):
    weights = prefix + ".pdiparams"
    config = paddle.inference.Config(prefix + SUFFIX, weights if Path(weights).exists() else "")
    config.disable_gpu()
    config.switch_ir_optim(False)
    predictor = paddle.inference.create_predictor(config)
    fetch_names = predictor.get_output_names()

    def model(feeds):
        for name, array in feeds.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in fetch_names]

    return predictor.get_input_names(), fetch_names, model


def _feed_names(program):
    ops = program.global_block().ops
    if PIR:
        return [op.attrs()["name"] for op in ops if op.name() in ("pd_op.data", "pd_op.feed")]
    feeds = sorted((op for op in ops if op.type == "feed"), key=lambda op: op.attr("col"))
    return [op.output("Out")[0] for op in feeds]


def _fetch_names(program):
    ops = program.global_block().ops
    if PIR:
        return [op.attrs()["name"] for op in ops if op.name() == "pd_op.fetch"]
    fetches = sorted((op for op in ops if op.type == "fetch"), key=lambda op: op.attr("col"))
    return [op.input("X")[0] for op in fetches]


def _parse(path):
    program = load_program(path)
    blocks = blocks_of(program)
    counts = {"blocks": len(blocks), "ops": sum(len(block.ops) for block in blocks)}
    if PIR:
        # The verifier has no binding of its own, but the pass manager calls it after every pass.
        _eliminate_dead_code(program)
    return counts


def _eliminate_dead_code(program):
    passes = paddle.pir.PassManager()
    passes.add_pass("dead_code_elimination_pass", {})
    passes.run(program)


def _placed_ops(program):
    for index, block in enumerate(blocks_of(program)):
        for position, op in enumerate(block.ops):
            yield (index, position), op


def _kept_by_dead_code_pass(path):
    program = load_program(path)
    places = {op.id(): place for place, op in _placed_ops(program)}
    _eliminate_dead_code(program)
    return {"kept": sorted(places[op.id()] for _, op in _placed_ops(program))}


def _kept_by_prune(path):
    program = load_program(path)
    places = {}
    for place, op in _placed_ops(program):
        op.desc._set_attr("op_namescope", str(place))
        places[str(place)] = place
    fetches = [op for op in program.global_block().ops if op.type == "fetch"]
    # No names are declared as fed, so that a feed op stays exactly when something needs it.
    pruned = program._prune_with_input([], fetches)
    return {"kept": sorted(places[op.attr("op_namescope")] for _, op in _placed_ops(pruned))}
