"""Find the line that keeps a layer from learning. Needs the `paddle` extra.

Usage: python examples/find_detach.py
"""

from analyzer import Repository  # isort: skip (Paddle 2.6 breaks zlib if it is imported first)

import paddle


class Classifier(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.encoder = paddle.nn.Linear(8, 16)
        self.head = paddle.nn.Linear(16, 3)

    def forward(self, x):
        features = paddle.tanh(self.encoder(x))
        features = features.detach()  # the planted bug
        return self.head(features)


model = Classifier()
with Repository(":memory:") as repo:
    with repo.trace("step", model) as trace:
        trace.output(model(paddle.randn([4, 8])).mean(), "loss")
    for row in trace.program.gradients().parameters.query("not gets_gradient").itertuples():
        print(f"{row.parameter} gets no gradient: {row.op_type} at {row.source}")
