"""Networks that have an attention or a layer norm made of plain ops, and ones that only look so."""

import paddle
from paddle import nn


class Network(nn.Layer):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)
        self.norm, self.attention = nn.LayerNorm(8), nn.MultiHeadAttention(8, 2, dropout=0.1)

    def forward(self, x):
        return STEPS[self.step](self, x)


def _by_hand(_, x):
    mean = x.mean(-1, keepdim=True)
    variance = (x - mean).pow(2).mean(-1, keepdim=True)
    return (x - mean) / paddle.sqrt(variance + 1e-5)


def _with_rsqrt(_, x):
    centred = x - x.mean(-1, keepdim=True)
    return centred * paddle.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)


STEPS = {
    "attention": lambda net, x: net.attention(x),
    "norm_by_hand": _by_hand,
    "norm_with_rsqrt": _with_rsqrt,
    "norm_op": lambda net, x: net.norm(x),
    "rms_norm": lambda _, x: x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5),
    "softmax_between_layers": lambda net, x: net.second(nn.functional.softmax(net.first(x))),
}


def export(folder):
    for step in STEPS:
        model = Network(step)
        model.eval()
        paddle.jit.save(model, f"{folder}/{step}", [paddle.static.InputSpec([2, 3, 8], name="x")])
    return list(STEPS)
