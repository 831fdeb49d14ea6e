"""`diff --weights` of a model and the forms that onnxruntime's quantizers make of it."""

from functools import partial

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

from tests.fabricate import Desc, weight_record
from tests.onnx_models import save

SHAPES = {
    "filter": (4, 2, 3, 3), "square": (16, 16), "turned": (8, 16), "table": (20, 8), "w": (1, 12, 8), "r": (1, 12, 3),
}  # fmt: skip
TEXT = """g (float[1, 2, 4, 4] x, int64[1] ids) => (float[1, 1, 1, 3] y) <int64[1] first = {0}> {
    image = Conv(x, filter)  row = Flatten(image)  hidden = MatMul(row, square)
    narrow = Gemm <transB = 1> (hidden, turned)  token = Gather(table, ids)  both = Add(narrow, token)
    steps = Unsqueeze(both, first)  y = LSTM <hidden_size = 3> (steps, w, r)
}"""


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": np.linspace(-1, 1, 32, dtype="float32").reshape(1, 2, 4, 4), "ids": np.array([1])}])

    def get_next(self):
        return next(self.feeds, None)


def static(source, path, **options):
    quantization.quantize_static(source, path, Samples(), **options)


QUANTIZERS = {
    "dynamic": quantization.quantize_dynamic,
    "dynamic by channel": partial(quantization.quantize_dynamic, per_channel=True),
    "QDQ by channel": partial(static, per_channel=True),
    "QDQ int4": partial(static, weight_type=quantization.QuantType.QInt4, op_types_to_quantize=["Conv", "MatMul"]),
    "QLinear by channel": partial(static, per_channel=True, quant_format=quantization.QuantFormat.QOperator),
}


@pytest.fixture
def source(tmp_path):
    model, chance = onnx.load(path := save(tmp_path / "source.onnx", TEXT, 10, '"": 21')), np.random.default_rng(0)
    for name, shape in SHAPES.items():
        model.graph.initializer.append(numpy_helper.from_array(chance.standard_normal(shape, "float32"), name))
    onnx.save(model, path)
    return path


def errors(changes):
    return changes.query("subject == 'weight'").set_index("name")["relative_change"]


@pytest.mark.parametrize("way", QUANTIZERS)
def test_codes_are_compared_as_their_numbers(repo, source, tmp_path, way):
    QUANTIZERS[way](source, path := tmp_path / "quantized.onnx")
    model, changes = onnx.load(path), repo.diff(source, path, weights=True)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    assert set(errors(changes).index) == {name for name in tensors if name.endswith("_quantized")} != set()
    assert errors(changes).is_monotonic_decreasing and errors(changes).max() < (0.2 if "int4" in way else 0.02)
    assert "quantized" not in " ".join(changes.attrs["not_compared"])
    assert repo.cost(path)["parameters"][0] == sum(map(np.prod, SHAPES.values()))
    scale = tensors["square_scale"]
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(1.5), scale.name))
    onnx.save(model, spoiled := tmp_path / "spoiled.onnx")
    assert errors(repo.diff(path, spoiled, weights=True)).to_dict() == {"square_quantized": pytest.approx(0.5)}


def test_codes_that_cannot_be_decoded_are_listed_and_not_compared_with_floats(repo, tmp_path):
    text = "g (float[1, 2] x) => (y) <%s[2, 2] w = {1, 2, 3, 4}> { y = own.Linear(x, w) }"
    old, new = (
        save(tmp_path / f"{dtype}.onnx", text % dtype, opsets='"": 18, "own": 1') for dtype in ("float", "int8")
    )
    changes = repo.diff(old, new, weights=True)
    assert errors(changes).empty and changes.attrs["not_compared"][-1].startswith("1 quantized weight,")


def test_paddles_codes_are_steps_of_their_scale(repo, tmp_path):
    def saved(name, weights):
        d = Desc()
        for weight, numbers in weights.items():
            d.parameter(weight, shape=numbers.shape)
        if len(weights) > 1:
            reads = {"X": "w", "Scale": "w@scale", "ZeroPoint": "w@zero_point"}
            d.op("dequantize_linear", reads, {"Y": d.var("numbers")}, bit_length=8, quant_axis=1)
        d.op("matmul_v2", {"X": d.feed("x"), "Y": "numbers" if len(weights) > 1 else "w"}, {"Out": d.var("y")})
        d.fetch("y")
        path = d.save(tmp_path / f"{name}.pdmodel")
        records = (weight_record(0, n.shape)[: -n.size * 4] + n.astype("float32").tobytes() for n in weights.values())
        path.with_suffix(".pdiparams").write_bytes(b"".join(records))
        return path

    numbers, largest = np.array([[1.0, -0.3], [0.4, 8]]), np.array([1.0, 8])
    codes = {"w": np.round(numbers / largest * 127), "w@scale": largest, "w@zero_point": np.zeros(2)}
    (error,) = errors(repo.diff(saved("float", {"w": numbers}), saved("codes", codes), weights=True))
    assert 0 < error < 0.005


def test_an_op_between_inserted_casts_is_still_that_op(repo, tmp_path):
    text = "g (float[4] x) => (float[4] y) <float two = {2}> { a = Relu(x)  b = Pow(a, two)  y = Sqrt(b) }"
    casts = (
        "h = Cast <to = 10> (a)  f = Cast <to = 1> (h)  e = Cast <to = 1> (two)  p = Pow(f, e)  b = Cast <to = 1> (p)"
    )
    old, new = save(tmp_path / "old.onnx", text), save(tmp_path / "new.onnx", text.replace("b = Pow(a, two)", casts))
    rows = repo.diff(old, new).query("change != 'changed'")
    assert list(zip(rows["change"], rows["name"], strict=True)) == [("added", "Cast")] * 4
