"""onnx's own test models, cut at random: each slice passes the checker and has the model's numbers."""

import random
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from analyzer import OpgraphError
from tests.onnx_models import all_values, run
from tests.tools import FULL

DATA = Path(onnx.backend.test.__file__).with_name("data")


def stored_models():
    for path in sorted([*DATA.glob("*/*/model.onnx"), *DATA.glob("light/*.onnx")]):
        yield path.parent.name + path.stem, onnx.load(path), None


def node_models():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    return [(case.name, case.model, case.data_sets[0][0]) for case in cases]


def feeds_for(model, given):
    loaded = {tensor.name for tensor in model.graph.initializer}
    inputs = [info for info in model.graph.input if info.name not in loaded]
    if given is None:
        tensors = [info.type.tensor_type for info in inputs]
        given = [
            np.random.default_rng(0)
            .uniform(0, 2, [dim.dim_value or 1 for dim in tensor.shape.dim])
            .astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
            for tensor in tensors
        ]
    arrays = [numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item for item in given]
    return {
        info.name: np.asarray(item) if isinstance(item, np.generic) else item
        for info, item in zip(inputs, arrays, strict=True)
    }


def is_close(left, right):
    if isinstance(left, list):
        return len(left) == len(right) and all(map(is_close, left, right))
    if isinstance(left, np.ndarray) and left.dtype.kind == "f":
        # onnxruntime computes a run of float16 ops in float32, and rounds where a slice ends.
        tolerance = 1e-2 if left.dtype == "float16" else 1e-5
        return left.shape == right.shape and np.allclose(left, right, tolerance, tolerance, equal_nan=True)
    return np.array_equal(left, right)


def cut_at_random(repo, path, values, chance):
    """What became of the slice, in a few words."""
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output if name]
    start = chance.sample(names, chance.randint(0, min(len(names) - 1, 2)))
    end = chance.choice([name for name in names if name not in start])
    inputs = [*start, *(value.name for value in repo.program(path).inputs)] if start else []
    try:
        part = repo.program(path).prune([end], inputs)
        saved = part.save(path.with_name("slice"))
    except OpgraphError as error:
        assert "only at a value of known type" in str(error)
        inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
        assert not set(start) <= {info.name for info in inferred if info.type.tensor_type.elem_type}
        return "refused"
    is_unranked = any("rank" in note for note in saved.notes)
    if not is_unranked:
        onnx.checker.check_model(saved.files[0], full_check=True)
    (answer,) = run(saved.files[0], values).values()
    assert is_close(values[end], answer) or part.ops["effect"].notna().any()
    return "without a rank" if is_unranked else "checked"


@pytest.mark.parametrize("models", [stored_models, node_models] if FULL else [stored_models])
def test_random_cuts(repo, tmp_path, models):
    outcomes = Counter()
    for name, model, given in models():
        if not FULL and name.startswith("light"):
            continue
        onnx.save(model, path := tmp_path / "model.onnx")
        try:
            onnx.checker.check_model(model, full_check=True)
            values = all_values(path, feeds_for(model, given))
        except Exception:  # onnxruntime's errors share no other base
            outcomes["not run by onnxruntime"] += 1
            continue
        try:
            outcomes[cut_at_random(repo, path, values, random.Random(name))] += 1
        except Exception as error:
            outcomes[f"failed: {name}: {error!r:.300}"] += 1
    print(*outcomes.items(), sep="\n")
    assert outcomes["checked"] > 10 and not [outcome for outcome in outcomes if outcome.startswith("failed")]
