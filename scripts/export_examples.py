"""Export the programs in examples/ with real Paddle. Each version writes the examples in its own format:

.venvs/paddle3/bin/python scripts/export_examples.py
.venvs/paddle2/bin/python scripts/export_examples.py
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import paddle
from paddle import nn, static

Tensor: TypeAlias = Any
Interface: TypeAlias = tuple[list[Tensor], list[Tensor]]

PIR = int(paddle.__version__.split(".")[0]) >= 3
SCRIPT = Path(__file__).resolve()
REPO = SCRIPT.parents[1]
IMAGE_SHAPE = [None, 1, 8, 8]


def backbone(image: Tensor) -> Tensor:
    """Four feature maps of 4 by 4."""
    features = nn.Conv2D(1, 4, 3, padding=1)(image)
    return nn.functional.max_pool2d(nn.functional.relu(features), 2)


def refinement_loop() -> Interface:
    signal = static.data("signal", [None, 8])
    encode, refine, decode = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 3)
    _, state = static.nn.while_loop(
        lambda spent, state: spent < 3,
        lambda spent, state: (spent + state.abs().mean() + 0.25, paddle.tanh(refine(state))),
        [paddle.zeros([1]), encode(signal)],
    )
    return [signal], [decode(state)]


def dead_auxiliary_head() -> Interface:
    image = static.data("image", IMAGE_SHAPE)
    features = backbone(image).flatten(1)
    auxiliary = nn.functional.relu(nn.Linear(64, 16)(features))
    nn.Linear(16, 10)(auxiliary)
    return [image], [nn.Linear(64, 10)(features)]


def unused_input() -> Interface:
    image = static.data("image", IMAGE_SHAPE)
    mask = static.data("mask", IMAGE_SHAPE)
    return [image, mask], [nn.Linear(64, 10)(backbone(image).flatten(1))]


def dropout_in_training_mode() -> Interface:
    image = static.data("image", IMAGE_SHAPE)
    features = nn.functional.dropout(backbone(image).flatten(1), p=0.5)
    return [image], [nn.Linear(64, 10)(features)]


def float64_constant() -> Interface:
    image = static.data("image", IMAGE_SHAPE)
    logits = nn.Linear(64, 10)(backbone(image).flatten(1))
    temperature = paddle.full([1], 1.5, "float64")
    return [image], [nn.functional.softmax(logits / temperature)]


def frozen_batch() -> Interface:
    image = static.data("image", IMAGE_SHAPE)
    features = backbone(image).reshape([1, 64])
    return [image], [nn.Linear(64, 10)(features)]


def detached_parameter() -> Interface:
    features = static.data("features", [None, 8])
    target = static.data("target", [None, 1])
    hidden = paddle.tanh(nn.Linear(8, 8)(features))
    prediction = nn.Linear(8, 1)(hidden.detach())
    loss = nn.functional.mse_loss(prediction, target)
    paddle.optimizer.SGD(learning_rate=0.1).minimize(loss)
    return [features, target], [loss]


def export_classifier(prefix: Path) -> None:
    """A faultless model, exported the usual way."""
    model = nn.Sequential(
        ("conv1", nn.Conv2D(1, 4, 3, padding=1, bias_attr=False)),
        ("norm1", nn.BatchNorm2D(4)),
        ("relu1", nn.ReLU()),
        ("pool", nn.MaxPool2D(2)),
        ("conv2", nn.Conv2D(4, 8, 3, bias_attr=False)),
        ("norm2", nn.BatchNorm2D(8)),
        ("relu2", nn.ReLU()),
        ("flatten", nn.Flatten()),
        ("head", nn.Linear(32, 10)),
        ("softmax", nn.Softmax()),
    )
    model.eval()
    paddle.jit.save(model, str(prefix), input_spec=[static.InputSpec(IMAGE_SHAPE, "float32", "image")])


def export_as_built(build: Callable[[], Interface], prefix: Path) -> None:
    """Save the whole program, since Paddle's exporter would hide some of the faults."""
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        inputs, outputs = build()
        if PIR:
            for column, output in enumerate(outputs):
                paddle._pir_ops.fetch(output, f"fetch_name_{column}", column).persistable = True
            paddle.base.core.serialize_pir_program(main, f"{prefix}.json", True, False, True)
        else:
            static.io.prepend_feed_ops(main, [value.name for value in inputs])
            static.io.append_fetch_ops(main, [value.name for value in outputs])
            main.desc._set_version()
            prefix.with_suffix(".pdmodel").write_bytes(main.desc.serialize_to_string())
    executor = static.Executor(paddle.CPUPlace())
    executor.run(startup)
    weights = None if PIR else [value for value in main.list_vars() if static.io.is_persistable(value)]
    static.save_vars(executor, str(prefix.parent), main, vars=weights, filename=f"{prefix.name}.pdiparams")


def shorten_call_stacks(path: Path) -> None:
    """Keep only this script's frames, by relative path, so that no local folder is published."""
    program = static.Program.parse_from_string(path.read_bytes())
    for block in program.blocks:
        for op in block.ops:
            if op.has_attr("op_callstack"):
                lines = op.attr("op_callstack")
                kept = []
                for place, source in zip(lines[::2], lines[1::2], strict=True):
                    if str(SCRIPT) in place:
                        kept += [place.replace(str(SCRIPT), SCRIPT.relative_to(REPO).as_posix()), source]
                op.desc._set_attr("op_callstack", kept)
    path.write_bytes(program.desc.serialize_to_string())


def prefix_of(example: str) -> Path:
    folder = REPO / "examples" / example
    folder.mkdir(parents=True, exist_ok=True)
    return folder / "model"


def main() -> None:
    paddle.seed(0)
    prefixes = [prefix_of("classifier_pir" if PIR else "classifier_program_desc")]
    export_classifier(prefixes[0])

    paddle.enable_static()
    as_pir = [refinement_loop, unused_input, float64_constant]
    as_program_desc = [dead_auxiliary_head, dropout_in_training_mode, frozen_batch, detached_parameter]
    for build in as_pir if PIR else as_program_desc:
        prefixes.append(prefix_of(build.__name__))
        with paddle.utils.unique_name.guard(), static.scope_guard(static.Scope()):
            export_as_built(build, prefixes[-1])

    if not PIR:
        for prefix in prefixes:
            shorten_call_stacks(prefix.with_suffix(".pdmodel"))


if __name__ == "__main__":
    main()
