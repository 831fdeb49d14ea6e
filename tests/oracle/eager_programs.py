"""Seeded random eager programs, as Python source. It can be imported without Paddle.

Each defines `forward(x, p)`, where `x` and every parameter `p[i]` is a 4 by 4 tensor, and returns the loss.
"""

import random
from typing import NamedTuple

# Each line makes {out} from the tensor {a} and a parameter {w}, and lets gradients reach both.
LAYERS = [
    "{out} = paddle.matmul({a}, {w})",
    "{out} = F.linear({a}, {w}, {w}[0])",
    "{out} = paddle.tanh({a} * {w})",
    "{out} = {a} / (2 + {w}.abs()) - 1",
    "{out} = F.softmax({a} @ {w}.t(), axis=-1)",
    "{out} = F.layer_norm({a}, [4], {w}[0], {w}[1])",
    "{out} = paddle.concat([{a}, {w}])[::2]",
    "{out} = paddle.where({a} > 0, {a}, {w})",
    "{out} = sum(paddle.split(paddle.concat([{a}, {w}], 1), 2, 1))",
    "{out} = F.dropout({a} + {w}, 0.25)",
    "{out} = F.embedding(paddle.arange(4), {w}) + {a}",
    "{out} = F.conv2d({a}[None, None], {w}[None, None, :3, :3], padding=1)[0, 0]",
    "{out} = paddle.stack([{a}, {w}]).max(0)",
    "{out} = ({a} + {w})[[3, 1, 0, 2]].astype('float64').astype('float32')",
    "{out} = {a} * 2; {out}[1] = {w}[2]",
    "{out} = {a}.clone(); {out}[[0, 2]] = {w}[:2]",
    "{out} = {a} + 1; {out}.add_({w})",
    "{out} = paddle.zeros([4, 4]); {out}[:2] = {a}[:2]; {out}[2:] = {w}[2:]",
    "{out} = {a} * {w}; {out}.stop_gradient = True; {out}.stop_gradient = False",
    "{out} = paddle.floor({a} * {w})",
    "{out} = paddle.einsum('ij,jk->ik', {a}, {w})",
]

# Each line makes {out} from {a} and passes no gradient back.
CUTS = [
    "{out} = {a}.detach()",
    "{out} = {a} * 1; {out}.detach_()",
    "{out} = {a} + 1; {out}.stop_gradient = True",
    "with paddle.no_grad(): {out} = paddle.sin({a})",
    "{out} = paddle.to_tensor({a}.numpy())",
    "{out} = paddle.to_tensor({a}.numpy() * 2)",
    "{out} = paddle.to_tensor({a})",
    "{out} = x * {a}.mean().item()",
    "{out} = F.one_hot({a}.argmax(1), 4)",
    "{out} = ({a} > 0).astype('float32')",
    "{out} = paddle.ones_like({a})",
    "{out} = paddle.zeros([4, 4]); {out}[0][1] = {a}[0, 0]",
    "{out} = paddle.zeros([4, 4]); {out}.set_value({a})",
]

# Writes, views and flags on tensors that others may share. Only Paddle knows what comes of them.
MUTATIONS = [
    "{out} = {a} + {w}",
    "{out} = {a} + {w}",
    "{out} = {a} - {b}",
    "{out} = {a}.reshape([4, 4])",
    "{out} = {a}.t()",
    "{out} = {a}[:]",
    "{out} = {a}.detach()",
    "{out} = {a}.data",
    "{out} = {a}.clone()",
    "{out} = {a}.contiguous()",
    "{a}.stop_gradient = True",
    "{a}.stop_gradient = False",
    "{w}.stop_gradient = True",
    "{w}.stop_gradient = False",
    "{a}.detach_()",
    "{a}.add_({b} + 0)",
    "{a}.add_(x)",
    "{a}.subtract_({w})",
    "{a}.scale_(2.0)",
    "{a}.zero_()",
    "{a}[0] = {w}[1]",
    "{a}[0] = 1.0",
    "{a}[0, [1, 2]] = {w}[0, :2]",
    "{a}[x > 0] = {w}[0, 0]",
    "{a}[1][2] = {w}[0, 0]",
    "{a}[1].add_({w}[0])",
    "{a}.copy_({b} + 0, True)",
    "{a}.set_value(x.numpy())",
    "paddle.assign({b} + 0, {a})",
    "paddle.assign(x, {a})",
    "with paddle.no_grad(): {a}.add_({w})",
    "with paddle.no_grad(): {a}[0] = {w}[0]",
    "with paddle.no_grad(): {w}.scale_(0.5)",
    "with paddle.no_grad(): {out} = {a} + {w}",
]

_HEADER = ["import paddle", "import paddle.nn.functional as F", "def forward(x, p):"]


class EagerProgram(NamedTuple):
    source: str
    parameters: int
    cuts: dict[str, list[int]]  # for each parameter, the lines of the cuts on its ways to the loss


def with_cuts(seed):
    """Layers with planted cuts between them. Some parameters are shared, and one is unused."""
    rng = random.Random(seed)
    lines, routes, parameters = list(_HEADER), {"x": set()}, 0
    ends = []
    for step in range(rng.randint(8, 16)):
        a, out = rng.choice(list(routes)[-3:]), f"h{step}"
        if step and (step == 3 or rng.random() < 0.25):
            lines.append("    " + rng.choice(CUTS).format(a=a, out=out))
            routes[out] = _cut(routes[a], len(lines))
        else:
            index = rng.randrange(parameters) if parameters and rng.random() < 0.15 else parameters
            parameters = max(parameters, index + 1)
            lines.append("    " + rng.choice(LAYERS).format(a=a, out=out, w=f"p[{index}]"))
            routes[out] = routes[a] | {(str(index), None)}
            if "> 0" in lines[-1]:  # the way through a condition is cut
                routes[out] |= _cut(routes[a], len(lines))
        ends = [end for end in ends if end != a] + [out]
    lines.append(f"    return paddle.add_n([{', '.join(ends)}]).mean()")
    cuts = {}
    for name, line in set().union(*(routes[end] for end in ends)):
        if line:
            cuts.setdefault(name, []).append(line)
    return EagerProgram("\n".join(lines) + "\n", parameters + 1, cuts)


def _cut(routes, here):
    return {(name, cut) for name, line in routes for cut in (line or here, here)}


def with_mutations(seed):
    rng = random.Random(seed)
    lines, names = [*_HEADER, "    h = x + p[0]", "    g = x + p[1]"], ["h", "g"]
    for step in range(rng.randint(3, 10)):
        template, out = rng.choice(MUTATIONS), f"h{step}"
        a, b, w = rng.choice(names), rng.choice(names), f"p[{rng.randrange(2, 6)}]"
        lines.append("    " + template.format(a=a, b=b, w=w, out=out))
        names += [out] * ("{out}" in template)
    lines.append(f"    return ({' + '.join(rng.sample(names, 2))}).sum()")
    return EagerProgram("\n".join(lines) + "\n", 6, {})
