"""Seeded models with one source of NaN planted among harmless infinities, as Paddle's code and as ONNX's text.

A step turns `h`, of 4 by 4 floats, into the next `h`. In ONNX's text, `$` stands for the step's own prefix.
"""

import random
import time
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from analyzer._running import observed_run
from analyzer._running.comparison import whole_comparison


class Step(NamedTuple):
    python: str
    onnx: str = ""
    kinds: tuple[str, ...] = ()  # those of its ops that a planted one could be taken for. A planted one's is the last


PLAIN = [
    Step("paddle.matmul(h, weight())", "out = MatMul(h, w)"),
    Step("h + paddle.sin(h)", "$s = Sin(h)  out = Add(h, $s)"),
    Step("h.transpose([1, 0]) * 0.5 + weight()", "$t = Transpose(h)  $u = Mul($t, half)  out = Add($u, w)"),
    Step("F.layer_norm(h, [4]) + x", "$n = LayerNormalization(h, ones)  out = Add($n, x)"),
    Step(
        "paddle.concat(paddle.split(h, 2)[::-1])",
        "$a, $b = Split <num_outputs = 2> (h)  out = Concat <axis = 0> ($b, $a)",
    ),
]
MASKS = [
    Step(
        "h + F.softmax(paddle.where(mask > 0, h, paddle.full_like(h, -inf)))",
        "$c = Greater(mask, zero)  $m = Where($c, h, minus_inf)  $p = Softmax($m)  out = Add(h, $p)",
        ("softmax",),
    ),
    Step(
        "h + F.softmax(h + paddle.log(mask))",
        "$l = Log(mask)  $m = Add(h, $l)  $p = Softmax($m)  out = Add(h, $p)",
        ("log", "softmax"),
    ),
    Step(
        "h + F.softmax(h - (1 - mask) * 3e38 - (1 - mask) * 3e38)",
        "$o = Sub(one, mask)  $b = Mul($o, huge)  $m = Sub(h, $b)  $n = Sub($m, $b)  "
        "$p = Softmax($n)  out = Add(h, $p)",
        ("softmax",),
    ),
]
# These leave an output finite, but not a gradient.
DISCARDED = [
    Step(
        "h + paddle.where(x > 0, paddle.log(x), x)",
        "$c = Greater(x, zero)  $l = Log(x)  $k = Where($c, $l, x)  out = Add(h, $k)",
        ("log",),
    ),
    Step(
        "h + paddle.reciprocal(1 + paddle.exp(x * 1000))",
        "$a = Mul(x, thousand)  $e = Exp($a)  $s = Add($e, one)  $r = Reciprocal($s)  out = Add(h, $r)",
        ("exp",),
    ),
]
FORWARD = [
    Step("paddle.log(-h.abs() - 1)", "$a = Abs(h)  $n = Neg($a)  $m = Sub($n, one)  out = Log($m)", ("log",)),
    Step(
        "paddle.log(h.abs() * mask) * mask",
        "$a = Abs(h)  $m = Mul($a, mask)  $l = Log($m)  out = Mul($l, mask)",
        ("log",),
    ),
    Step(
        "paddle.sqrt(h.abs() * mask - 1)",
        "$a = Abs(h)  $m = Mul($a, mask)  $s = Sub($m, one)  out = Sqrt($s)",
        ("sqrt",),
    ),
    Step("paddle.divide(h, mask)", "out = Div(h, mask)", ("divide",)),
    Step("paddle.exp(h.abs() + 1000)", "$a = Abs(h)  $s = Add($a, thousand)  out = Exp($s)", ("exp",)),
    Step(
        "F.softmax(paddle.where(rows > 0, h, paddle.full_like(h, -inf)))",
        "$c = Greater(rows, zero)  $m = Where($c, h, minus_inf)  out = Softmax($m)",
        ("softmax",),
    ),
    Step("F.softmax(h + paddle.log(rows))", "$l = Log(rows)  $m = Add(h, $l)  out = Softmax($m)", ("log", "softmax")),
]
# These leave the loss finite.
BACKWARD = [
    Step("h + paddle.sqrt(h * h * mask)", kinds=("sqrt",)),
    Step("h + (h * h * mask) ** 0.5", kinds=("pow",)),
    Step("paddle.where(mask > 0, paddle.log(h * h * mask), h)", kinds=("log",)),
    Step("paddle.where(mask > 0, paddle.divide(h, mask), h)", kinds=("divide",)),
    Step("paddle.where(mask > 0, h * paddle.log(mask), h)", kinds=("log",)),
    Step("h + paddle.acos(paddle.sin(h) * (1 - mask) + mask)", kinds=("acos",)),
    Step("paddle.where(rows > 0, F.softmax(h + paddle.log(rows)), h)", kinds=("log", "softmax")),
]
FEED = {
    "x": np.random.default_rng(0).standard_normal((4, 4), "float32"),
    "mask": np.tril(np.ones((4, 4), "float32")),
    "rows": np.repeat(np.array([[1], [0], [1], [1]], "float32"), 4, 1),
}


class Recipe(NamedTuple):
    steps: list[Step]
    planted: int | None  # the place of that step
    bodies: dict[int, str]  # the steps that are inside an `if` or a `loop`, by place

    def culprit(self):
        """The planted op's kind, and its place among the ops of that kind."""
        kind = self.steps[self.planted].kinds[-1]
        return kind, sum(step.kinds.count(kind) for step in self.steps[: self.planted + 1]) - 1


def recipe(seed, is_training=False):
    """Every fourth is healthy."""
    chance = random.Random(seed)
    harmless = MASKS + DISCARDED * (not is_training)
    steps = chance.choices(PLAIN, k=chance.randint(2, 5)) + chance.choices(harmless, k=chance.randint(1, 3))
    chance.shuffle(steps)
    steps, place = [PLAIN[0], *steps], None
    if seed % 4 != 3:
        place = chance.randint(1, len(steps))
        steps.insert(place, chance.choice(FORWARD + BACKWARD * 2 * is_training))
    bodies = {
        k: chance.choice(["if", "loop"]) for k in range(1, len(steps)) if chance.random() < 0.3 and not is_training
    }
    return Recipe(steps, place, bodies)


def onnx_text(made):
    lines = ["h0 = Identity(x)"]
    for k, step in enumerate(made.steps):
        body = made.bodies.get(k)
        before, after = (f"v{k}" if body == "loop" else f"h{k}"), (f"r{k}" if body else f"h{k + 1}")
        text = step.onnx.replace("$", f"s{k}").replace("(h", f"({before}").replace(" h,", f" {before},")
        text = text.replace("out =", f"{after} =")
        if body == "if":
            other = f"else_branch = no () => (float[4, 4] e{k}) {{ e{k} = Identity(h{k}) }}"
            text = f"h{k + 1} = If <then_branch = yes () => (float[4, 4] r{k}) {{ {text} }}, {other}> (truth)"
        elif body:
            ends = f"(int64 i{k}, bool c{k}, float[4, 4] v{k}) => (bool d{k}, float[4, 4] r{k})"
            text = f"h{k + 1} = Loop <body = each {ends} {{ d{k} = Identity(c{k})  {text} }}> (three, truth, h{k})"
        lines.append(text)
    weights = ", ".join(f"{number:.3f}" for number in np.random.default_rng(1).standard_normal(16))
    return f"""g (float[4, 4] x, float[4, 4] mask, float[4, 4] rows) => (float[4, 4] h{len(made.steps)})
        <float[4, 4] w = {{{weights}}}, float[4] ones = {{1, 1, 1, 1}}, float zero = {{0}}, float one = {{1}},
         float half = {{0.5}}, float huge = {{3e38}}, float thousand = {{1000}}, float minus_inf = {{-inf}},
         bool truth = {{1}}, int64 three = {{3}}> {{ {chr(10).join(lines)} }}"""


@contextmanager
def one_child_process():
    """Has one child serve all the runs in the block, since starting it takes longer than a small model does."""
    processes = {}

    def shared(runtime, limits, python=None, start=observed_run.RuntimeProcess):
        if (runtime, python) not in processes:
            processes[runtime, python] = start(runtime, limits, python)
        processes[runtime, python]._deadline = time.monotonic() + 600
        return processes[runtime, python]

    with (
        patch.object(observed_run.RuntimeProcess, "close"),
        patch.object(observed_run, "RuntimeProcess", shared),
        patch.object(whole_comparison, "RuntimeProcess", shared),
    ):
        yield
    for process in processes.values():
        process.close()


def verdicts(repo, paths):
    """For each seed and its model: what was expected, and what `run` named."""
    found = []
    for seed, path in paths.items():
        made, tensors, program = recipe(seed), repo.run(path, FEED), repo.program(path)
        ops = repo.rows("SELECT op_id, kind FROM ops WHERE program_id = ?", [program.program_id]).rows
        places = {id_: (kind, sum(k == kind and i < id_ for i, k in ops)) for id_, kind in ops}
        (output,) = tensors.attrs["outputs"]
        expected = [made.culprit()] if output["nan_count"] or output["inf_count"] else []
        found.append((seed, expected, [places.get(origin["op_id"]) for origin in tensors.attrs["origins"]]))
    return found
