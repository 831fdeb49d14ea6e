"""half-precision, and the scan of narrow floats."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from analyzer._analyses.weights.summary import numbers
from tests import auditing
from tests.auditing import onnx_model

found = auditing.found

NARROWED = "low = Cast<to=10>(c)  floor = Cast<to=1>(low)  n = ReduceL2(x)"


@pytest.mark.parametrize(
    ("constant", "body", "harm"),
    [
        (1e-12, f"{NARROWED}  m = Clip(n, floor)  y = Div(x, m)", "no longer guards Div"),
        (1e-12, f"{NARROWED}  m = Max(n, floor)  y = Log(m)", "no longer guards Log"),
        (1e-12, f"{NARROWED}  m = Max(n, floor)  r = Sqrt(m)  y = Div(x, r)", "no longer guards Sqrt"),
        (1e-6, f"{NARROWED}  m = Clip(n, floor)  y = Div(x, m)", None),
        (0, f"{NARROWED}  m = Max(x, floor)  y = Sqrt(m)", None),
        (1e-12, "m = Max(x, c)  d = Div(x, m)  h = Cast<to=10>(d)  r = Relu(h)  y = Cast<to=1>(r)", None),
        (-1e9, "m = Mul(x, c)  h = Cast<to=10>(m)  s = Softmax(h)  y = Cast<to=1>(s)", "too large for its cast"),
        (-1e9, "k = IsNaN(x)  m = Where(k, c, x)  h = Cast<to=10>(m)  s = Softmax(h)  y = Cast<to=1>(s)", "too large"),
        (1e9, "t = Identity(c)  h = Cast<to=10>(t)  s = Sin(h)  w = Cast<to=1>(s)  y = Add(x, w)", "too large"),
        (-1e9, "m = Mul(x, c)  s = Softmax(m)  h = Cast<to=10>(s)  r = Relu(h)  y = Cast<to=1>(r)", None),
        (1e9, "m = Min(x, c)  h = Cast<to=10>(m)  r = Relu(h)  y = Cast<to=1>(r)", None),
        (1, "m = Add(x, c)  h = Cast<to=10>(m)  y = Cast<to=1>(h)", "cast to float16 and straight back"),
    ],
)
def test_what_float16_does_to_a_number(found, constant, body, harm):
    model = onnx_model(f"g (float[1, 4] x) => (float[?, ?] y) {{ {body} }}")
    model.graph.initializer.append(numpy_helper.from_array(np.float32(constant), "c"))
    assert [harm in finding for finding in found("half-precision", model)] == [True] * bool(harm)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_every_float8_is_read_as_its_number(name):
    every = bytes(range(256))
    expected = np.frombuffer(every, getattr(ml_dtypes, f"float8_{name}")).astype("float32")
    assert np.array_equal(numbers(every, f"float8_{name}".removesuffix("fnu")), expected, equal_nan=True)


@pytest.mark.parametrize("widening", ["Cast<to=1>(w)", "DequantizeLinear(w, s)"])
def test_nan_in_a_float8_weight(found, widening):
    model = onnx_model(f"g (float[2] x) => (float[2] y) <float s = {{1}}> {{ v = {widening}  y = Mul(x, v) }}")
    model.opset_import[0].version, model.ir_version = 19, 9
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, np.nan], ml_dtypes.float8_e4m3fn), "w"))
    assert found("weights-not-finite", model) == ["error: There is NaN in 1 weight: w (1 of 2 numbers)."]
