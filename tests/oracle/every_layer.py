"""One network with every common sort of layer, and what the live model says of itself."""

from collections import Counter
from pathlib import Path

import paddle
from paddle import nn

from tests.oracle import zoo


class Network(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2D(3, 8, 3, stride=2, padding=1, bias_attr=False), nn.BatchNorm2D(8, epsilon=1e-3)
        self.grouped = nn.Conv2D(8, 8, 3, padding=1, groups=4)
        self.pool = nn.MaxPool2D(2)
        self.up = nn.Conv2DTranspose(8, 4, 2, stride=2, bias_attr=False)
        self.along = nn.Conv1D(12, 16, 5, padding=2)
        self.layer_norm, self.attention, self.head = nn.LayerNorm(16), nn.MultiHeadAttention(16, 2), nn.Linear(16, 5)

    def forward(self, x):
        skip = nn.functional.relu(self.norm(self.stem(x)))
        joined = paddle.concat([self.up(self.pool(self.grouped(skip))), skip], axis=1)
        tokens = self.layer_norm(self.along(joined.flatten(2)).transpose([0, 2, 1]))
        return self.head(self.attention(tokens).mean(axis=1))


def export(folder):
    model = Network()
    model.eval()
    paddle.jit.save(model, f"{folder}/net", [paddle.static.InputSpec([2, 3, 16, 16], name="x")])
    layers = model.sublayers()
    convolutions = [layer for layer in layers if isinstance(layer, nn.Conv1D | nn.Conv2D | nn.Conv2DTranspose)]
    statistics = sum(int(tensor.numel()) for tensor in (model.norm._mean, model.norm._variance))
    return {
        "parameters": _size(model),
        "statistics": statistics,
        "output": model(paddle.ones([2, 3, 16, 16])).shape,
        "groups": [layer._groups for layer in convolutions],
        "strides": [layer._stride for layer in convolutions],
        "filters": [layer.weight.shape for layer in convolutions],
        "linear": list(Counter(tuple(layer.weight.shape) for layer in layers if isinstance(layer, nn.Linear)).items()),
        "epsilons": [model.norm._epsilon, model.layer_norm._epsilon],
        "window": model.pool.ksize,
    }


def sizes(names):
    return [_size(zoo._build(name)) for name in names]


def training_programs(folder, names):
    """Each model with each optimizer, as a program without weights."""
    paddle.enable_static()
    paths = []
    for name in names:
        for optimizer in (paddle.optimizer.Adam, paddle.optimizer.Momentum):
            main = paddle.static.Program()
            with paddle.static.program_guard(main, paddle.static.Program()), paddle.utils.unique_name.guard():
                outputs = zoo._build(name)(paddle.static.data("x", [2, *zoo.MODELS[name]["x"][1:]]))
                losses = [output.mean() for output in (outputs if isinstance(outputs, list | tuple) else [outputs])]
                optimizer(0.1).minimize(sum(losses[1:], losses[0]))
            paths.append(path := f"{folder}/{name}_{optimizer.__name__}")
            if hasattr(main, "desc"):
                Path(path).write_bytes(main.desc.serialize_to_string())
            else:
                paddle.base.core.serialize_pir_program(main, path)
    return paths


def to_onnx(paths, folder, opset=17):
    import paddle2onnx

    written = [f"{folder}/{number}.onnx" for number in range(len(paths))]
    for path, target in zip(paths, written, strict=True):
        weights = str(Path(path).with_suffix(".pdiparams"))
        Path(target).write_bytes(paddle2onnx.export(path, weights, opset_version=opset))
    return written


def _size(model):
    return sum(int(parameter.numel()) for parameter in model.parameters())
