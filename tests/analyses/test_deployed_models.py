"""Language, speech and quantized models as people deploy them, against runs in onnxruntime."""

from collections import Counter

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError
from tests import onnx_models, oracle
from tests.analyses.test_shapes_oracle import compare, top_level
from tests.edit.chaining import manifest_of, through_onnxruntime
from tests.tools import FULL

SIZES = {"batch_size": 1, "sequence_length": 3, "past_sequence_length": 5}
speech = pytest.mark.skipif(not FULL, reason="the speech models are 480 MB, and are tried with OPGRAPH_FULL=1")


@pytest.fixture(scope="module")
def llamas():
    return oracle.llama_forms()[0]


def llama_feeds(batch, length, past):
    cache = np.ones((batch, 2, past, 16), "float32")
    feeds = {f"past_key_values.{layer}.{part}": cache for layer in range(2) for part in ("key", "value")}
    return feeds | {"input_ids": np.ones((batch, length), int), "attention_mask": np.ones((batch, past + length), int)}


def speech_feeds(length):
    ids = np.arange(1, length + 1)[None]
    kokoro = {"input_ids": ids, "style": np.zeros((1, 256), "float32"), "speed": np.float32([1])}
    return kokoro | {"input": ids, "input_lengths": np.array([length]), "scales": np.float32([0, 1, 0])}


def assert_right_and_known(counts):
    print(counts)
    assert counts["wrong"] == 0 and counts["open"] <= 0.03 * (counts["open"] + counts["complete"])


def test_each_llama_has_the_shapes_of_a_run(repo, llamas):
    counts = Counter()
    for name, path in llamas.items():
        rows = top_level(repo, repo.program(path))
        for batch, length, past in ((1, 3, 5), (2, 1, 7), (2, 4, 0)):
            sizes = dict(zip(SIZES, (batch, length, past), strict=True))
            sizes |= {"total_sequence_length": past + length, "kv_cache_dim": 16}
            compare(rows, onnx_models.all_values(path, llama_feeds(batch, length, past)), sizes, counts, name)
    assert_right_and_known(counts)
    assert repo.audit(list(llamas.values()), target="onnxruntime").query("severity == 'error'").empty


def test_each_llama_has_the_same_costs(repo, llamas):
    costs, parameters = repo.cost(list(llamas.values()), dims=SIZES), oracle.llama_forms()[1]
    products = parameters - 96 * 64 - 5 * 64  # without the table of tokens and the norms
    assert list(costs["macs"]) == [3 * products + 2 * (4 * 3 * 8 * 32)] * 6
    # torch's exporter also stores the eight frequencies of the rotation, which nothing tells from a weight.
    assert list(costs["parameters"]) == [parameters] * 3 + [parameters + 8] * 3
    assert costs["peak_bytes"].notna().all() and costs.attrs["notes"] == []


@pytest.mark.parametrize("name", ["torch_float", "builder_int4"])
def test_the_total_length_is_stated_enforced_and_kept(repo, llamas, tmp_path, name):
    program = repo.program(llamas[name])
    assert any(
        line.startswith("total_sequence_length = past_sequence_length + sequence_length")
        for line in program.accepted_sizes()
    )
    assert program.shapes(dims=SIZES).set_index("name")["dims"]["attention_mask"] == ["1", "8"]
    assert "fails at these sizes" in program.shapes(dims=SIZES | {"total_sequence_length": 7}).attrs["notes"][0]
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnx_models.run(program.path, llama_feeds(1, 3, 5) | {"attention_mask": np.ones((1, 7), int)})
    assert program.split(parts=2).verify()["is_same"].all(skipna=False)


@pytest.mark.parametrize(
    ("source", "form"), [("torch", "int8"), ("torch", "int4"), ("builder", "int8"), ("builder", "int4")]
)
def test_a_spoiled_scale_puts_its_weight_first(repo, llamas, tmp_path, source, form):
    def weight_rows(path):
        changes = repo.diff(llamas[f"{source}_float"], path, weights=True)
        assert not any("quantized" in line for line in changes.attrs["not_compared"])
        return changes.iloc[0], changes.query("subject == 'weight'")

    _, sound = weight_rows(llamas[f"{source}_{form}"])
    assert len(sound) >= 11 and sound["relative_change"].between(0, 0.02 if form == "int8" else 0.2).all()
    model = onnx.load(llamas[f"{source}_{form}"])
    scale = [tensor for tensor in model.graph.initializer if "_scale" in tensor.name][4]
    scale.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) * np.float32(2), scale.name))
    onnx.save(model, tmp_path / "spoiled.onnx")
    first, _ = weight_rows(tmp_path / "spoiled.onnx")
    assert first["name"].startswith(scale.name.rpartition("_")[0]) and first["relative_change"] == pytest.approx(1, 0.1)


@speech
def test_the_speech_models_have_the_shapes_of_a_run_and_a_cost(repo):
    counts, macs = Counter(), []
    for path in oracle.speech_models():
        program, real = repo.program(path), onnx_models.all_values(path, speech_feeds(12))
        rows = top_level(repo, program)
        names = {dim for _, dims in rows for dim in dims or () if dim and dim.isidentifier()}
        sizes = {
            dim: real[name].shape[k]
            for name, dims in rows
            for k, dim in enumerate(dims or ())
            if dim in names and name in real
        }
        # With each name at the size that this run gave it, every dimension is a number to compare.
        plain = [(name, dims and [dim and dim.replace("__", "_") for dim in dims]) for name, dims in rows]
        compare(plain, real, {name.replace("__", "_"): size for name, size in sizes.items()}, counts, path.name)
        compare(top_level(repo, program, dims=sizes), real, {}, counts, path.name)
        macs.append(repo.cost(program, dims=sizes | {name: 40 for name in sizes if name.startswith("arange")}))
        assert macs[-1][["macs", "peak_bytes"]].notna().all(axis=None), macs[-1].attrs
    assert_right_and_known(counts)
    whole, quantized = (cost.iloc[0] for cost in macs[:2])
    print(whole, quantized)
    assert (quantized.macs, quantized.parameters) == pytest.approx((whole.macs, whole.parameters), rel=1e-4)


@speech
def test_the_quantized_kokoro_is_split(repo, tmp_path):
    program = repo.program(oracle.speech_models()[1])
    (expected,) = onnx_models.run(program.path, speech_feeds(12)).values()
    for how in ({"max_bytes": "70MB"}, {"parts": 2}):
        stages = program.split(**how).save(tmp_path / "out")
        print(stages, [len(stage["inputs"]) for stage in manifest_of(tmp_path / "out")["stages"]])
        assert len(stages) == 2 and (
            "parts" in how or all(path.stat().st_size < 70e6 for path in tmp_path.glob("out/*"))
        )
        (made,) = through_onnxruntime(tmp_path / "out", speech_feeds(12))
        np.testing.assert_allclose(made, expected, atol=1e-4)
    macs = program.split(parts=2, dims={"sequence_length": 12, "arange__1": 40}).stages["macs"]
    assert macs.max() <= 0.55 * macs.sum()
    with pytest.raises(OpgraphError, match="no split of"):
        program.split(max_bytes="1MB")
