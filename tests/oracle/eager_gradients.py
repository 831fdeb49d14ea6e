"""Traces real models into a database, and says what a real backward pass gave them."""

import hashlib
import sys
from contextlib import nullcontext

import numpy as np
import paddle
from paddle import nn

from analyzer import Repository
from tests.oracle import eager_programs


def random_programs(db, kind, seeds):
    """By program name; one that Paddle itself refuses to run is left out."""
    answers = {}
    with Repository(db) as repo:
        for seed in seeds:
            name, program = f"{kind}_{seed}", getattr(eager_programs, kind)(seed)
            names = {}
            exec(compile(program.source, f"{name}.py", "exec"), names)

            def build(program=program, forward=names["forward"]):
                weights = nn.ParameterList(
                    paddle.create_parameter([4, 4], "float32") for _ in range(program.parameters)
                )
                x = paddle.randn([4, 4])
                return weights, lambda: forward(x, weights)

            try:
                plain = _step(build)
            except (ValueError, RuntimeError, OSError):
                continue
            answers[name] = _compare(plain, _step(build, repo, name))
    return answers


def models(db, names):
    """Each as it is, and as NAME_cut with a cut planted after one of its layers."""
    answers = {}
    with Repository(db) as repo:
        for name in names:
            for label, has_cut in ((name, False), (f"{name}_cut", True)):
                lines = []

                def build(name=name, has_cut=has_cut, lines=lines):
                    model, layer, run = _MODELS[name]()
                    if has_cut:
                        layer.register_forward_post_hook(lambda _, __, out: _cut(out, lines))
                    return model, run

                answers[label] = _compare(_step(build), _step(build, repo, label)) | {"cut": lines and lines[0]}
    return answers


def _cut(tensor, lines):
    lines.append(f"{__file__}:{sys._getframe().f_lineno + 1}")
    return tensor.detach()


def _resnet18():
    model, x = paddle.vision.models.resnet18(num_classes=10), paddle.randn([2, 3, 32, 32])
    return model, model.layer2[0].bn1, lambda: nn.functional.cross_entropy(model(x), paddle.arange(2))


def _mobilenet_v2():
    model, x = paddle.vision.models.mobilenet_v2(num_classes=10), paddle.randn([2, 3, 32, 32])
    return model, model.features[4], lambda: model(x).mean()


def _transformer():
    model, source, target = nn.Transformer(16, 2, 2, 2, 32), paddle.randn([2, 6, 16]), paddle.randn([2, 5, 16])
    mask = model.generate_square_subsequent_mask(5)
    return model, model.encoder.layers[0], lambda: (model(source, target, tgt_mask=mask) * target).mean()


def _lstm():
    model = nn.LayerDict(
        {"embed": nn.Embedding(20, 8), "lstm": nn.LSTM(8, 8, 2, "bidirect", dropout=0.1), "head": nn.Linear(16, 3)}
    )
    words = paddle.randint(0, 20, [2, 7])
    return model, model["embed"], lambda: model["head"](model["lstm"](model["embed"](words))[0][:, -1]).mean()


_MODELS = {"resnet18": _resnet18, "mobilenet_v2": _mobilenet_v2, "transformer": _transformer, "lstm": _lstm}


def _step(build, repo=None, name=None):
    paddle.seed(0)
    np.random.seed(0)
    model, run = build()
    with repo.trace(name, model) if repo else nullcontext() as trace:
        loss = run()
        if trace:
            trace.output(loss, "loss")
        loss.backward()
    parameters = dict(model.named_parameters())
    numbers = [loss, *parameters.values(), *(p.grad for p in parameters.values() if p.grad is not None)]
    return {
        "gets_gradient": {key: p.grad is not None for key, p in parameters.items() if p.trainable},
        "digest": hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in numbers)).hexdigest(),
    }


def _compare(plain, traced):
    return {"gets_gradient": plain["gets_gradient"], "is_identical": plain == traced}


def frozen_late(db):
    """Freezes a bias between the forward and the backward pass. Gives, for each way, whether it got a gradient."""
    ways = {"flag": lambda bias: setattr(bias, "stop_gradient", True), "detach": lambda bias: bias.detach_()}
    real = {}
    with Repository(db) as repo:
        for way, freeze in ways.items():
            with repo.trace(way, model := nn.Linear(2, 2)):
                loss = model(paddle.ones([1, 2])).sum()
                freeze(model.bias)
                loss.backward()
            real[way] = model.bias.grad is not None
    return real
