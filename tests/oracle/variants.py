"""One small residual network, exported again and with single changes, as a user would."""

from pathlib import Path

VARIANTS = ("first", "again", "stride", "kernel", "activation", "inserted", "deeper", "classes")


def export(folder):
    """Write <folder>/<variant>/model.*. All share one process, so every export numbers its names differently."""
    import paddle

    for variant in VARIANTS:
        model = _network(variant)
        model.eval()
        spec = paddle.static.InputSpec([None, 3, 16, 16], "float32", "image")
        static = paddle.jit.to_static(model, input_spec=[spec], full_graph=True)
        paddle.jit.save(static, str(Path(folder, variant, "model")))


def export_twice(folder, names):
    """Write <folder>/<name>/{0,1}/model.* for these models of the zoo."""
    import paddle

    from tests.oracle import zoo

    for name in names:
        for turn in "01":
            model = zoo._build(name)
            model.eval()
            specs = [paddle.static.InputSpec(shape, "float32", key) for key, shape in zoo.MODELS[name].items()]
            prefix = Path(folder, name, turn, "model")
            paddle.jit.save(paddle.jit.to_static(model, input_spec=specs, full_graph=True), str(prefix))
            prefix.with_suffix(".pdiparams").unlink()


def _network(variant):
    from paddle import nn

    class Block(nn.Layer):
        def __init__(self, change=None):
            super().__init__()
            kernel = 5 if change == "kernel" else 3
            self.branch = nn.Sequential(
                nn.Conv2D(8, 8, kernel, padding="SAME", bias_attr=False),
                nn.BatchNorm2D(8),
                nn.Sigmoid() if change == "activation" else nn.ReLU(),
                *[nn.Tanh()] * (change == "inserted"),
                nn.Conv2D(8, 8, 3, padding=1, bias_attr=False),
            )

        def forward(self, x):
            return x + self.branch(x)

    return nn.Sequential(
        nn.Conv2D(3, 8, 3, stride=2 if variant == "stride" else 1),
        *[Block(variant if index == 2 else None) for index in range(6 if variant == "deeper" else 5)],
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(8, 7 if variant == "classes" else 10),
    )


def export_combined(prefix):
    """Two functions of one layer, each with weights of its own, saved with one file of weights."""
    import paddle

    class Two(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second = paddle.nn.Linear(4, 3), paddle.nn.Linear(4, 5)

        @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([1, 4], name="x")], full_graph=True)
        def forward(self, x):
            return self.first(x)

        @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([1, 4], name="x")], full_graph=True)
        def infer(self, x):
            return self.second(x)

    layer = Two()
    paddle.jit.save(layer, prefix, combine_params=True)
    x = paddle.ones([1, 4])
    return {"forward": layer.first(x).tolist(), "infer": layer.second(x).tolist()}
