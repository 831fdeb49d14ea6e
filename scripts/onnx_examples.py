"""Writes the ONNX models in examples/wake_word, and some inputs for them.

Usage: python -m scripts.onnx_examples
"""

from pathlib import Path

import numpy as np
import onnx

FOLDER = Path(__file__).resolve().parents[1] / "examples" / "wake_word"
# Five frames of eight bands each are one clip. The scores are those of four words.
SOURCE = """<ir_version: 9, opset_import: ["": 18]>
wake_word (float[batch, 8, 5] clip) => (float[batch, 4] scores) {
    ["/front/Conv"] bands = Conv <pads = [1, 1]> (clip, front_weight)
    ["/front/Relu"] active = Relu(bands)
    ["/context/Conv"] context = Conv <pads = [2, 0]> (active, context_weight)
    ["/context/Tanh"] squashed = Tanh(context)
    ["/head/Flatten"] features = Flatten(squashed)
    ["/head/MatMul"] scores = MatMul(features, head_weight)
}"""
# A converter has taken the causal padding, all on the left, for one on both sides.
CONVERTED = SOURCE.replace("pads = [2, 0]", "pads = [1, 1]")
WEIGHT_SHAPES = {"front_weight": (6, 8, 3), "context_weight": (6, 6, 3), "head_weight": (30, 4)}


def main() -> None:
    numbers = np.random.default_rng(0)
    weights = [
        onnx.numpy_helper.from_array(numbers.standard_normal(shape, np.float32) / 4, name)
        for name, shape in WEIGHT_SHAPES.items()
    ]
    FOLDER.mkdir(exist_ok=True)
    for name, text in (("wake_word", SOURCE), ("wake_word_converted", CONVERTED)):
        model = onnx.parser.parse_model(text)
        model.graph.initializer.extend(weights)
        onnx.save(model, FOLDER / f"{name}.onnx")
    np.savez(FOLDER / "clips.npz", clip=numbers.standard_normal((4, 8, 5), np.float32))


if __name__ == "__main__":
    main()
