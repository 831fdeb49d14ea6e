"""The small model that `rewritten_training.py` trains, with the parts that a recipe names."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import paddle
from paddle import nn, static

BATCH, WIDTH, CLASSES, WORDS = 4, 8, 4, 10


class Model(NamedTuple):
    loss: object
    checkpoints: list  # the activations that recompute keeps


def feeds(seed):
    rng = np.random.default_rng(seed)
    return {
        "x": rng.normal(size=(BATCH, WIDTH)).astype("float32"),
        "words": rng.integers(WORDS, size=BATCH),
        "y": rng.integers(CLASSES, size=(BATCH, 1)),
    }


def build(recipe):
    parts, parallelism = recipe["parts"], recipe.get("parallelism", "")
    takes_inner_gradient = "double gradient" in recipe["rewrites"]

    def stage(number):
        return static.device_guard(f"gpu:{number}") if "pipeline" in parallelism else nullcontext()

    with stage(0):
        x = static.data("x", [BATCH, WIDTH])
        x.stop_gradient = not takes_inner_gradient
        y = static.data("y", [BATCH, 1], "int64")
        first = paddle.tanh(_first_layers(x, parts, takes_inner_gradient))
    with stage(1):
        second = paddle.tanh(_middle_layers(first, parts, parallelism, takes_inner_gradient))
        logits = nn.Linear(WIDTH, CLASSES)(second)
        if takes_inner_gradient:
            (slope,) = static.gradients(logits, x)
            loss = paddle.mean(slope * slope)
            if recipe["seed"] % 3:
                loss = loss + paddle.mean(logits * logits)
        else:
            loss = nn.functional.cross_entropy(logits, y)
    return Model(loss, [first, second])


def _first_layers(x, parts, needs_second_derivative):
    hidden = nn.Linear(WIDTH, WIDTH)(x)
    if "embedding" in parts:
        hidden = hidden + nn.Embedding(WORDS, WIDTH)(static.data("words", [BATCH], "int64"))
    if "convolution" in parts and not needs_second_derivative:
        image = nn.BatchNorm2D(2)(nn.Conv2D(2, 2, 1)(paddle.reshape(hidden, [BATCH, 2, 2, 2])))
        hidden = paddle.flatten(nn.functional.relu(image), 1)
    if "shared" in parts:
        twice = nn.Linear(WIDTH, WIDTH)
        hidden = twice(paddle.tanh(twice(hidden)))
    return hidden


def _middle_layers(hidden, parts, parallelism, needs_second_derivative):
    if parallelism == "tensor":
        split = {"operation": "linear", "num_partitions": 2}
        hidden = paddle.distributed.split(hidden, (WIDTH, WIDTH), axis=1, gather_out=False, **split)
        hidden = paddle.distributed.split(paddle.tanh(hidden), (WIDTH, WIDTH), axis=0, **split)
    if "residual" in parts:
        hidden = hidden + paddle.tanh(nn.Linear(WIDTH, WIDTH)(hidden))
    if "frozen" in parts:
        hidden = nn.Linear(WIDTH, WIDTH, weight_attr=paddle.ParamAttr(trainable=False))(hidden)
    if "detached" in parts:
        side = nn.Linear(WIDTH, WIDTH)(hidden)
        side.stop_gradient = True
        hidden = hidden + side
    if "unused" in parts:
        nn.Linear(WIDTH, WIDTH)(hidden)
    if "layer_norm" in parts and not needs_second_derivative:
        hidden = nn.LayerNorm(WIDTH)(hidden)
    return nn.Linear(WIDTH, WIDTH)(hidden)
