"""Builds the models of `tests/running/planted.py` in Paddle, and runs or traces them with opgraph."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F

from analyzer import Repository
from tests.oracle._runtime import SUFFIX
from tests.running import planted

_NAMES = {"paddle": paddle, "F": F, "inf": math.inf}


def _export(seed, prefix):
    made, main, start = planted.recipe(seed), paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, start):
        inputs = {name: paddle.static.data(name, [4, 4], "float32") for name in planted.FEED}
        h, weight = inputs["x"], paddle.create_parameter([4, 4], "float32")
        for place, step in enumerate(made.steps):

            def apply(h, step=step):
                return eval(step.python, _NAMES | inputs | {"h": h, "weight": lambda: weight})

            if made.bodies.get(place) == "if":
                h = paddle.static.nn.cond(inputs["mask"].sum() > 0, lambda h=h: apply(h), lambda h=h: h * 2)
            elif place in made.bodies:
                first = [paddle.zeros([1], "int64"), h * 1]
                _, h = paddle.static.nn.while_loop(lambda i, _: i < 3, lambda i, h: [i + 1, apply(h)], first)
            else:
                h = apply(h)
        h = h + 0 * (inputs["mask"] + inputs["rows"])  # so that all inputs are kept
    (executor := paddle.static.Executor()).run(start)
    paddle.static.save_inference_model(prefix, [*inputs.values()], [h], executor, program=main)
    return prefix + SUFFIX


def saved_models(db, folder, seeds):
    paddle.enable_static()
    with Repository(db) as repo, planted.one_child_process():
        return planted.verdicts(repo, {seed: _export(seed, f"{folder}/{seed}") for seed in seeds})


def training_steps(db, seeds):
    """Traces a step for each seed, with a line for each of its steps. Gives whether all its numbers were finite."""
    is_finite = {}
    with Repository(db) as repo:
        for seed in seeds:
            paddle.seed(seed)
            weights = paddle.nn.ParameterList([paddle.create_parameter([4, 4], "float32")])
            lines = [f"h = {step.python}" for step in planted.recipe(seed, is_training=True).steps]
            code = compile("\n".join([*lines, "loss = (h * h).mean()", "loss.backward()"]), "step.py", "exec")
            names = _NAMES | {name: paddle.to_tensor(array) for name, array in planted.FEED.items()}
            names |= {"h": names["x"], "weight": lambda weights=weights: weights[0]}
            with repo.trace(f"step_{seed}", weights):
                exec(code, names)
            is_finite[seed] = bool(np.isfinite(names["loss"].numpy()) and np.isfinite(weights[0].grad.numpy()).all())
    return is_finite


def zoo_runs(db, paths):
    """For each model: its outputs' means by the run and by the live model, its layers' total share, and its notes."""
    found = []
    with Repository(db) as repo:
        for path in paths:
            folder = path.rpartition("/")[0]
            about = repo.run(path, f"{folder}/feeds.npz").attrs
            ours = sorted(row["mean"] for row in about["outputs"])
            live = sorted(float(array.mean()) for array in np.load(f"{folder}/outputs.npz").values())
            assert repo.rows("SELECT DISTINCT depends_on_inputs FROM run_tensors ORDER BY 1").rows == [(True,), (None,)]
            found.append((ours, live, sum(row["share"] for row in about["layers"]), about["notes"]))
    return found
