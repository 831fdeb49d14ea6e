"""Models for SOT capture. A comment such as `# break: branch` marks a line where a test expects one."""

import dataclasses

import numpy as np
import paddle
from paddle import nn


class Gated(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1D(4)
        self.second = nn.Linear(4, 2)
        self.gain = self.create_parameter([4])

    def forward(self, x):
        hidden = self.norm(self.first(x)) * self.gain
        if hidden.abs().sum() >= 0:  # break: branch
            hidden = paddle.tanh(hidden)
        scale = hidden.mean().numpy().item()  # break: call
        return self.second(hidden) * scale


def _squash(x):
    return paddle.tanh(x)  # inner frame


def nested_arguments(x, y):
    joined = paddle.concat([x, _squash(y), x], axis=0)  # outer frame
    left, right = paddle.split(joined, 2, axis=1)
    stop = paddle.argmax(y[0]) + 1
    return paddle.matmul(x=left, y=right, transpose_y=True), joined[:stop, ..., None], y.astype(paddle.float64)


def in_place(x, y):
    z = x * 2
    z[0] = y[1]
    z[1, 1:3] = 5.0
    return z + y


def breaking_loop(x, y):
    for _ in range(3):  # break: loop
        x = paddle.sin(x) + y
        if x.sum() > 100:
            x = x - 1
    return x * 2


def _branching_helper(x):
    y = x + 1
    if y.sum() > 0:  # break: branch
        y = y * 3  # resumed
    return y


def breaking_helper(x, y):
    z = paddle.exp(x)
    return _branching_helper(z) + y  # break: call


def many_inputs(tensors):
    return paddle.add_n(tensors[::-1])


def reshaping(x, y):
    return (x + y).reshape([x.shape[0] * 2, -1]).sum(axis=-1)


def through_numpy(x, y):
    return paddle.to_tensor(np.sin((x * y).numpy())) + y  # break: call


def guarded(x, y):
    z = x + y
    with paddle.no_grad():
        z = z * 2
    return z + 1


@paddle.no_grad()
def _frozen(x):
    return x * 3


def decorated(x, y):
    return _frozen(x + y) + y


def static_branch(x):
    if x.sum() > 0:
        x = x + 1
    return x


def converted_whole(x, y):
    return static_branch(x * y)


@dataclasses.dataclass
class Pair:
    left: object
    right: object


def structured(x, y):
    pair = Pair(x + 1, {"y": y})
    return pair.left * pair.right["y"]


def random_function(seed):
    """Straight-line code over a few names, with redefinitions, writes and breaks."""
    random = np.random.default_rng(seed)
    forms = [
        "{0} = {1} + {2}",
        "{0} = paddle.tanh({1})",
        "{0} = paddle.maximum(x={1}, y={2})",
        "{0} = paddle.add_n([{1}, {2}, {1}])",
        "{0}, {1} = paddle.split(paddle.concat([{1}, {2}]), 2)",
        "{0} = {1}.clip(-1.0, 1.0)",
        "{0} = {1} * 1.5; {0}[0] = {2}[1]",
        "if {1}.sum() > 0: {0} = {2} - 1",
        "{0} = {1} * float({2}.numpy().mean() > 0)",
    ]
    lines = [random.choice(forms).format(*random.choice(list("abcd"), 3, replace=False)) for _ in range(8)]
    return "def generated(a, b, c, d):\n" + "".join(f"    {line}\n" for line in lines) + "    return a + b, c\n"
