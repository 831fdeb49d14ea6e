"""The architectures behind the benchmark's programs. Runs in a Paddle environment, and writes its format:

python -m benchmarks.architectures FOLDER CLASSES
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import paddle
from paddle import nn, static
from paddle.vision import models

Tensor: TypeAlias = Any
# Given a class count, builds a network and returns its input and its scores.
Architecture: TypeAlias = Callable[[int], tuple[Tensor, Tensor]]

PIR = int(paddle.__version__.split(".")[0]) >= 3

# ProgramDesc has no ops for weights and constants, so it takes deeper models to reach the same op count.
DEPTH = 1 if PIR else 2
VISION = [
    *("resnet34", "resnet50", "resnet101", "resnet152", "resnext101_32x4d", "wide_resnet50_2"),
    *("mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large", "shufflenet_v2_x1_0"),
    *("googlenet", "inception_v3", "densenet121", "densenet169"),
    *(("resnet18", "vgg16", "squeezenet1_1") if PIR else ("densenet161", "densenet201", "densenet264")),
]
DEAD_HEAD_EVERY = 7
# Paddle 2.6 clips call stacks by default, but older exports keep them: most published bytes are call stacks.
CALL_STACKS_EVERY = 3


def for_inference(layer: Any) -> Any:
    layer.eval()
    return layer


def vision(name: str, classes: int) -> tuple[Tensor, Tensor]:
    side = 299 if name == "inception_v3" else 224
    image = static.data("image", [None, 3, side, side])
    scores = for_inference(getattr(models, name)(num_classes=classes))(image)
    return image, scores[0] if isinstance(scores, list | tuple) else scores


def embedded_tokens(width: int) -> tuple[Tensor, Tensor]:
    tokens = static.data("tokens", [None, 48], "int64")
    return tokens, nn.Embedding(8000, width)(tokens)


def encoder(depth: int, width: int, classes: int) -> tuple[Tensor, Tensor]:
    tokens, states = embedded_tokens(width)
    for _ in range(depth):
        states = for_inference(nn.TransformerEncoderLayer(width, 4, 4 * width, activation="gelu"))(states)
    return tokens, nn.Linear(width, classes)(states[:, 0])


def translator(depth: int, width: int, classes: int) -> tuple[Tensor, Tensor]:
    tokens, states = embedded_tokens(width)
    transformer = for_inference(nn.Transformer(width, 4, depth, depth, 2 * width))
    return tokens, nn.Linear(width, classes)(transformer(states[:, :32], states[:, 32:]))


def recurrent(depth: int, width: int, classes: int) -> tuple[Tensor, Tensor]:
    tokens, states = embedded_tokens(width)
    for _ in range(depth):
        both_ways, _ = for_inference(nn.LSTM(width, width // 2, direction="bidirect"))(states)
        states = nn.LayerNorm(width)(states + nn.Linear(width, width)(both_ways))
    return tokens, nn.Linear(width, classes)(states.mean(axis=1))


def looping(depth: int, width: int, classes: int) -> tuple[Tensor, Tensor]:
    """Stages that each repeat an encoder layer until a budget is spent, then choose one of two experts."""

    def stage(states: Tensor) -> Tensor:
        layer = for_inference(nn.TransformerEncoderLayer(width, 4, 2 * width))
        first, second = nn.Linear(width, width), nn.Linear(width, width)
        _, refined = static.nn.while_loop(
            lambda spent, states: spent < 2,
            lambda spent, states: (spent + states.abs().mean() + 0.25, layer(states)),
            [paddle.zeros([1]), states],
        )
        return static.nn.cond(refined.mean() > 0, lambda: first(refined), lambda: second(refined))

    tokens, states = embedded_tokens(width)
    for _ in range(depth):
        states = stage(states)
    return tokens, nn.Linear(width, classes)(states.mean(axis=1))


def architectures() -> dict[str, Architecture]:
    found: dict[str, Architecture] = {name: partial(vision, name) for name in VISION}
    sizes = {
        encoder: [(4, 128), (6, 256), (8, 384), (10, 512), (12, 768), (16, 1024)],
        translator: [(2, 128), (3, 256), (4, 384), (6, 512), (8, 768)],
        recurrent: [(2, 64), (4, 128), (8, 256), (12, 512)],
        looping: [(3, 64), (6, 128), (9, 256), (12, 512)],
    }
    for family, members in sizes.items():
        for depth, width in members:
            found[f"{family.__name__}_{depth * DEPTH}x{width}"] = partial(family, depth * DEPTH, width)
    return found


def export(architecture: Architecture, classes: int, prefix: Path, dead_head: bool, call_stacks: bool) -> None:
    """Build statically, which allocates no weights, and normalize as Paddle's exporter does."""
    main = static.Program()
    with static.program_guard(main, static.Program()), paddle.utils.unique_name.guard():
        source, scores = architecture(classes)
        outputs = [nn.functional.softmax(scores)]
        if dead_head:
            outputs.append(nn.Sequential(nn.Linear(classes, 32), nn.ReLU(), nn.Linear(32, 2))(scores))
        program = static.normalize_program(main, [source], outputs)
    root = program.global_block()
    # Fetched until now, the second head has survived the exporter's pruning.
    if PIR:
        if dead_head:
            root.remove_op(root.ops[-1])
        paddle.base.core.serialize_pir_program(program, f"{prefix}.json", True, False, True)
    else:
        if dead_head:
            root._remove_op(len(root.ops) - 1)
        program = program._remove_training_info(clip_extra=not call_stacks)
        prefix.with_suffix(".pdmodel").write_bytes(program.desc.serialize_to_string())


def main(folder: Path, classes: int) -> None:
    paddle.enable_static()
    for index, (name, architecture) in enumerate(architectures().items()):
        dead_head, call_stacks = index % DEAD_HEAD_EVERY == 0, index % CALL_STACKS_EVERY == 0
        export(architecture, classes, folder / name, dead_head, call_stacks)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
