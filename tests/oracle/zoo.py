"""Ordinary models, exported as a user would. The table can be imported without Paddle."""

import tempfile
from pathlib import Path

import numpy as np

_IMAGE = {"x": [None, 3, 64, 64]}

# Each model's float32 inputs, in order; None is the batch.
MODELS = {
    "resnet18": _IMAGE,
    "mobilenet_v1": _IMAGE,
    "mobilenet_v2": _IMAGE,
    "mobilenet_v3_small": _IMAGE,
    "squeezenet1_1": _IMAGE,
    "shufflenet_v2_x0_25": _IMAGE,
    "lenet": {"x": [None, 1, 28, 28]},
    "alexnet": _IMAGE,
    "googlenet": {"x": [None, 3, 224, 224]},
    "densenet121": _IMAGE,
    "transformer": {"source": [None, 6, 16], "target": [None, 5, 16]},
    "lstm": {"x": [None, 7, 16]},
    "loop": {"x": [None, 16]},
}


def export(folder, names):
    """Write <folder>/<name>/, which appears whole or not at all."""
    import paddle

    for name in names:
        with tempfile.TemporaryDirectory(dir=folder) as scratch, paddle.utils.unique_name.guard():
            paddle.seed(0)
            staged = Path(scratch, name)
            model = _build(name)
            _settle_batch_norms(model, _sample(name, batch=8))
            feeds = _sample(name, batch=2)
            outputs = model(*map(paddle.to_tensor, feeds.values()))
            outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
            specs = [paddle.static.InputSpec(shape, "float32", key) for key, shape in MODELS[name].items()]
            static = paddle.jit.to_static(model, input_spec=specs, full_graph=True)
            paddle.jit.save(static, str(staged / "model"))
            np.savez(staged / "feeds.npz", **feeds)
            np.savez(staged / "outputs.npz", *(output.numpy() for output in outputs))
            staged.rename(Path(folder, name))


def export_fixed(folder, names, batches):
    """Write <folder>/<name>_<batch>/model, whose inputs have that batch and no other."""
    import paddle

    for name in names:
        for batch in batches:
            with paddle.utils.unique_name.guard():
                paddle.seed(0)
                model = _build(name)
                _settle_batch_norms(model, _sample(name, batch=8))
                specs = [
                    paddle.static.InputSpec([batch, *own[1:]], "float32", key) for key, own in MODELS[name].items()
                ]
                static = paddle.jit.to_static(model, input_spec=specs, full_graph=True)
                paddle.jit.save(static, str(Path(folder, f"{name}_{batch}", "model")))


def _build(name):
    from paddle.vision import models

    from tests.oracle import _layers

    special = {
        "lenet": models.LeNet,
        # Without its classifier, which alone weighs over 200 MB.
        "alexnet": lambda: models.alexnet(num_classes=0),
        "transformer": _layers.Translator,
        "lstm": _layers.SequenceClassifier,
        "loop": _layers.Refiner,
    }
    return special[name]() if name in special else getattr(models, name)(num_classes=10)


def _sample(name, batch):
    random = np.random.default_rng(batch)
    return {key: random.standard_normal([batch, *shape[1:]], "float32") for key, shape in MODELS[name].items()}


def _settle_batch_norms(model, feeds):
    """Give the norms real statistics. With the initial ones, deep nets answer nearly zero to everything."""
    import paddle

    norms = [layer for layer in model.sublayers() if "BatchNorm" in type(layer).__name__]
    momenta = [norm._momentum for norm in norms]
    for norm in norms:
        norm._momentum = 0.0
    with paddle.no_grad():
        model(*map(paddle.to_tensor, feeds.values()))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm._momentum = momentum
    model.eval()
