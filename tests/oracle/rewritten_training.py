"""Builds the training programs of `tests/training_recipes.py` in real Paddle, and runs steps of saved ones."""

import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import paddle
from paddle import static

from tests.oracle import _training_model
from tests.oracle._runtime import PIR, SUFFIX, execute_as_written, isolated, load_program
from tests.oracle.gradient_state import _save, value_names


def build(folder, recipes):
    """For each recipe, a list with a dict for each rank.

    It has the program's `path`, and the `gradients` that the backward pass returned, by the name of their parameter. A
    program that a CPU runs has its first `state` and its `feeds` as .npz files. A rank that fleet shards has the names
    of the `unowned` parameters, and the paths of its program `before` and `after` they were dropped.
    """
    paddle.enable_static()
    return [
        [isolated(_build, Path(folder, f"{number}_{rank}"), recipe, rank) for rank in range(recipe["ranks"])]
        for number, recipe in enumerate(recipes)
    ]


def _build(folder, recipe, rank):
    folder.mkdir(parents=True)
    os.chdir(folder)  # fleet writes its programs there as text
    paddle.seed(recipe["seed"])
    _allow_half_precision_on_a_cpu()
    main, startup = static.default_main_program(), static.default_startup_program()
    if "parallelism" in recipe:
        return _build_rank(folder, recipe, rank)
    pairs = _minimize(recipe)
    if "quantization" in recipe["rewrites"]:
        static.Executor().run(startup)
        main = static.quantization.quanter.quant_aware(main, paddle.CPUPlace(), return_program=True)
    _save(main, path := folder / f"main{SUFFIX}")
    built = {"path": path, "gradients": _named(main, pairs)}
    if not {"mixed precision", "pure half precision"} & set(recipe["rewrites"]):
        static.Executor().run(startup)
        built |= {"state": folder / "state.npz", "feeds": folder / "feeds.npz"}
        np.savez(built["state"], **_state(main))
        np.savez(built["feeds"], **_training_model.feeds(recipe["seed"]))
        static.save(main, str(folder / "main"))
        _save(main, path)
    return {name: os.fspath(value) if isinstance(value, Path) else value for name, value in built.items()}


def _allow_half_precision_on_a_cpu():
    lists = static.amp.fp16_lists
    lists._get_sys_unsupported_list = lambda dtype: (dtype, set(), set())
    lists._get_unsupported_list = lambda dtype: (set(), set())


def _optimizer(recipe):
    clip = {
        "global norm": paddle.nn.ClipGradByGlobalNorm(0.1),
        "norm": paddle.nn.ClipGradByNorm(0.1),
        "value": paddle.nn.ClipGradByValue(0.01),
    }
    settings = {"learning_rate": 0.1, "grad_clip": clip.get(recipe.get("clip"))}
    if recipe.get("decay") and recipe["optimizer"] not in ("AdamW", "Lamb", "Rprop"):
        settings["weight_decay"] = getattr(paddle.regularizer, recipe["decay"] + "Decay")(0.01)
    return getattr(paddle.optimizer, recipe["optimizer"])(**settings)


def _minimize(recipe):
    """Gives the pairs of a parameter and its gradient, as the backward pass made them."""
    rewrites, optimizer = recipe["rewrites"], _optimizer(recipe)
    level = "O2" if "pure half precision" in rewrites else "O1" if "mixed precision" in rewrites else None
    # Paddle 3 builds only the ops that have a kernel on this machine, and a CPU has few for float16.
    casting = paddle.amp.auto_cast(level=level, dtype="bfloat16") if PIR and level else nullcontext()
    with casting:
        model = _training_model.build(recipe)
    if "recompute" in rewrites:
        optimizer = paddle.incubate.optimizer.RecomputeOptimizer(optimizer)
        optimizer._set_checkpoints(model.checkpoints)
    if level:
        optimizer = static.amp.decorate(optimizer, level=level, dtype="float16", use_dynamic_loss_scaling=True)
    if "lookahead" in rewrites:
        optimizer = paddle.incubate.LookAhead(optimizer, k=2)
    if "gradient merge" in rewrites:
        optimizer = paddle.incubate.optimizer.GradientMergeOptimizer(optimizer, k_steps=2)
    if PIR and level:
        scaler = paddle.amp.GradScaler()
        _, pairs = scaler.minimize(optimizer, scaler.scale(model.loss))
    else:
        _, pairs = optimizer.minimize(model.loss)
    if "moving average" in rewrites:
        static.ExponentialMovingAverage(0.9).update()
    if "model average" in rewrites:
        average = paddle.incubate.ModelAverage(0.15, min_average_window=2, max_average_window=4)
        if PIR:
            average.minimize(model.loss)
    return pairs


def _build_rank(folder, recipe, rank):
    from paddle.distributed import fleet

    from tests.oracle import _fleet

    _fleet.become_rank(rank, recipe["ranks"])
    sweep, gradients = _fleet.watch_sweep(), _watch_backward()
    model = _training_model.build(recipe)
    main = static.default_main_program()
    fleet.distributed_optimizer(_optimizer(recipe), _fleet.strategy_for(recipe, model)).minimize(model.loss)
    main = main._pipeline_opt["section_program"] if main._pipeline_opt else main
    _save(main, path := folder / "main.pdmodel")
    for moment in sweep.keys() & {"before", "after"}:
        (folder / f"{moment}.pdmodel").write_bytes(sweep[moment])
        sweep[moment] = str(folder / f"{moment}.pdmodel")
    return {"path": str(path), "gradients": gradients, **sweep}


def _watch_backward():
    """Gives a dict of the names that the backward pass returns.

    After sharding, `minimize` returns deleted variables.
    """
    gradients = {}
    for owner in (paddle.optimizer.Optimizer, paddle.incubate.optimizer.RecomputeOptimizer):

        def watched(*arguments, backward=owner.backward, **options):
            pairs = backward(*arguments, **options)
            gradients.update(_named(None, pairs))
            return pairs

        owner.backward = watched
    return gradients


def _named(program, pairs):
    names = value_names(program) if PIR else {}
    return {
        weight.name: names[gradient] if PIR else gradient.name for weight, gradient in pairs if gradient is not None
    }


def _state(program):
    if PIR:
        ops = [op for op in program.global_block().ops if op.name() in ("builtin.parameter", "pd_op.data")]
        names = [op.result(0).name for op in ops if op.result(0).persistable]
    else:
        names = [variable.name for variable in program.list_vars() if variable.persistable]
    variables = {name: static.global_scope().find_var(name) for name in set(names) - {"feed", "fetch"}}
    tensors = {name: variable.get_tensor() for name, variable in variables.items() if variable}
    return {name: np.array(tensor) for name, tensor in tensors.items() if tensor._is_initialized()}


def steps(jobs):
    """Runs each {path, state, feeds, steps, fetch, out}, and writes the last state and the fetched values to `out`.

    Without `fetch`, the program's own outputs are fetched, as `output 0` and so on.
    """
    paddle.enable_static()
    execute_as_written()
    return [isolated(_steps, job) for job in jobs]


def _steps(job):
    program, executor = load_program(job["path"]), static.Executor(paddle.CPUPlace())
    for name, array in np.load(job["state"]).items():
        static.global_scope().var(name).get_tensor().set(array, paddle.CPUPlace())
    block, names = program.global_block(), job.get("fetch", [])
    if PIR:
        values = {name: value for value, name in value_names(program).items()}
        fed = {op.attrs()["name"] for op in block.ops if op.name() == "pd_op.data"}
        outputs = [op.operand_source(0) for op in block.ops if op.name() == "pd_op.fetch"]
        fetched = [values[name] for name in names] or outputs
    else:
        fed, fetched = set(block.vars), names or [op.input("X")[0] for op in block.ops if op.type == "fetch"]
    feeds = {name: array for name, array in np.load(job["feeds"]).items() if name in fed}
    for _ in range(job["steps"]):
        results = executor.run(program, feeds, fetched)
    np.savez(job["out"], **_state(program), **{f"output {number}": array for number, array in enumerate(results)})
    return {}
