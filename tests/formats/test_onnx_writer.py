"""Slices of ONNX models: onnx.checker must pass them, and onnxruntime must give the full model's numbers."""

import random
import shutil

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError
from analyzer._formats.onnx import syntax
from tests.formats.test_onnx_reader import FUNCTIONS, mutants
from tests.onnx_models import all_values, random_model, run, save
from tests.tools import FULL

X = np.float32([0.5, -2])


def check(slice_, prefix, numbers):
    """Saves the slice, holds it to the full model's `numbers`, and gives the model that was written."""
    saved = slice_.save(prefix)
    onnx.checker.check_model(saved.files[0], full_check=True)
    results = run(saved.files[0], numbers)
    assert list(results) == [value.name for value in slice_.outputs]
    for name, result in results.items():
        np.testing.assert_equal(result, numbers[name], err_msg=name)
    return onnx.load(saved.files[0], load_external_data=False)


def op_types(model):
    return [node.op_type for block in syntax.blocks(model) for node in block.node]


@pytest.mark.parametrize("seed", range(60 if FULL else 6))
def test_random_slices_of_nested_control_flow(seed, repo, tmp_path):
    model, feeds = random_model(seed)
    onnx.save(model, path := tmp_path / "full.onnx")
    numbers, program, generator = all_values(path, feeds), repo.program(path), random.Random(seed)
    names = sorted(numbers)
    for cuts in (0, 0, 2):
        sources = generator.sample(names, cuts) + ["x", "y"] * bool(cuts)
        slice_ = program.prune(to=generator.sample(names, generator.randint(1, 3)), from_=sources)
        written = check(slice_, tmp_path / "cut", numbers)
        assert len(op_types(written)) == len(slice_.ops)
    again = repo.program(tmp_path / "cut.onnx").program_id
    assert (
        repo.rows(
            "FROM dead_ops_of([$id]) UNION ALL SELECT program_id, value_id FROM unused_parameters_of([$id])",
            {"id": again},
        ).rows
        == []
    )


def test_the_random_models_cover_each_kind_of_body():
    assert {"If", "Loop", "Scan"} <= {kind for seed in range(3) for kind in op_types(random_model(seed)[0])}


def feeds_for(model, generator):
    feeds = {}
    for end in model.graph.input:
        type_ = syntax.value_type(end.type)
        numbers = generator.uniform(-1, 3, [2 if size < 0 else size for size in type_.shape]).astype(type_.dtype)
        feeds[end.name] = numbers if type_.kind == "tensor" else [numbers, numbers]
    return feeds


@pytest.mark.parametrize(
    "name",
    ["burn-onnx/outer_scope_loop", "onnx/scan9_multi_state", "onnx/sequence_map_add", "onnxscript/maxsum_if"],
)
def test_every_value_of_a_real_model(name, corpus, repo, tmp_path):
    path = corpus / "onnx" / f"{name}.onnx"
    numbers = all_values(path, feeds_for(onnx.load(path), np.random.default_rng(0)))
    for target in numbers:
        check(repo.program(path).prune(to=target), tmp_path / "cut", numbers)


def test_a_real_model_with_weights_and_branches(corpus, repo, tmp_path):
    path = corpus / "onnx" / "silero-vad" / "silero_model_micro.onnx"
    numbers = all_values(path, {"input": np.random.default_rng(0).uniform(-1, 1, (1, 4000)).astype("float32")})
    program = repo.program(path)
    assert "If" in op_types(check(program.prune(), tmp_path / "cut", numbers))
    ranked = program.find_values().query("block == 0").dropna(subset="shape")
    ranks = {name: len(shape) for name, shape in zip(ranked["value"], ranked["shape"], strict=True) if name in numbers}
    assert ranks == {name: numbers[name].ndim for name in ranks} and len(ranks) > 0.9 * len(numbers)
    check(program.prune(to=ranks), tmp_path / "cut", numbers)


def test_functions_stay_whole_or_go(repo, tmp_path):
    path = save(tmp_path / "m.onnx", FUNCTIONS, opsets='"": 18, "local": 1')
    numbers = all_values(path, {"x": X, "c": np.array(True)})
    program = repo.program(path)
    written = check(program.prune(to="z", from_=["y", "c"]), tmp_path / "cut", numbers)
    assert [function.name for function in written.functions] == ["Outer", "Inner"]
    assert not check(program.prune(to="x"), tmp_path / "cut", numbers).functions


def test_one_result_of_an_op_is_fed_and_another_computed(repo, tmp_path):
    path = save(
        tmp_path / "m.onnx", "g (float[2] x) => (float[1] y) { a, b = Split <num_outputs = 2> (x) y = Sub(a, b) }"
    )
    saved = repo.program(path).prune(from_=["a", "x"]).save(tmp_path / "cut")
    onnx.checker.check_model(saved.files[0], full_check=True)
    assert run(saved.files[0], {"x": X, "a": np.float32([10])})["y"] == [12]


def test_initializers_that_ir_3_lists_as_inputs(repo, tmp_path):
    text = """g (float[2] x, float[2] v, float[2] w) => (float[2] z) <float[2] v = {1, 2}, float[2] w = {3, 4}> {
        y = Mul(x, v) z = Mul(y, w)
    }"""
    path = save(tmp_path / "m.onnx", text, ir_version=3, opsets='"": 8')
    numbers, program = all_values(path, {"x": X}), repo.program(path)
    assert [end.name for end in check(program.prune(to="y"), tmp_path / "cut", numbers).graph.input] == ["x", "v"]
    fed = check(program.prune(to="y", from_=["x", "v"]), tmp_path / "cut", numbers | {"v": np.float32([1, 2])})
    assert not fed.graph.initializer


def test_an_end_of_unknown_type(repo, tmp_path):
    text = "g (float[2] x) => (float[2] z) { y = com.microsoft.QOrderedGelu(x, x, x) z = Sin(y) }"
    path = save(tmp_path / "m.onnx", text, opsets='"": 18, "com.microsoft": 1')
    saved = repo.program(path).prune(to="y").save(tmp_path / "cut")
    assert "rank of y" in saved.notes[-1]
    path = save(path, text.replace("com.microsoft.QOrderedGelu", "own.Op"), opsets='"": 18, "own": 1')
    with pytest.raises(OpgraphError, match="known type"):
        repo.program(path).prune(from_="y").save(tmp_path / "cut")


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in `source/data/weights.bin`, and its numbers."""
    model, feeds = random_model(3)
    onnx.save(model, tmp_path / "inline.onnx")
    (tmp_path / "source" / "data").mkdir(parents=True)
    for block in syntax.blocks(model):
        for tensor in block.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT:
                onnx.external_data_helper.set_external_data(tensor, "data/weights.bin")
    onnx.save(model, path := tmp_path / "source" / "m.onnx")
    return path, all_values(tmp_path / "inline.onnx", feeds)


def relocate(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in (e for block in syntax.blocks(model) for t in block.initializer for e in t.external_data):
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_external_data_is_copied(external, repo, tmp_path):
    path, numbers = external
    check(repo.program(path).prune(to=sorted(numbers)), tmp_path / "out" / "cut", numbers)
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["cut.onnx", "cut.onnx.data"]


def test_external_data_in_a_hubs_cache_of_links(external, repo, tmp_path):
    path, numbers = external
    relocate(path, location="weights.bin")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "m.onnx").symlink_to(path)
    (tmp_path / "snapshot" / "weights.bin").symlink_to(shutil.move(path.parent / "data" / "weights.bin", path.parent))
    check(repo.program(tmp_path / "snapshot" / "m.onnx").prune(to=sorted(numbers)), tmp_path / "cut", numbers)


@pytest.mark.parametrize("location", ["../outside.bin", "{outside}", "link.bin", "data/../../outside.bin", "a\0b"])
def test_external_data_outside_the_folder_is_not_read(location, external, repo, tmp_path):
    path, numbers = external
    outside = shutil.copy(path.parent / "data" / "weights.bin", tmp_path / "outside.bin")
    (path.parent / "link.bin").symlink_to(outside)
    relocate(path, location=location.format(outside=outside))
    with pytest.raises(OpgraphError, match="outside its folder"):
        repo.program(path).prune(to=sorted(numbers)).save(tmp_path / "cut")
    assert not list(tmp_path.glob("cut*"))


@pytest.mark.parametrize("entries", [{"offset": "-4"}, {"length": "999999"}, {"offset": "many"}])
def test_external_data_that_does_not_fit(entries, external, repo, tmp_path):
    path, numbers = external
    relocate(path, **entries)
    with pytest.raises(OpgraphError, match="does not hold the data"):
        repo.program(path).prune(to=sorted(numbers)).save(tmp_path / "cut")


def test_external_data_that_lies_elsewhere(external, repo, tmp_path):
    path, numbers = external
    (tmp_path / "elsewhere").mkdir()
    shutil.move(path.parent / "data", tmp_path / "elsewhere")
    slice_ = repo.program(path).prune(to=sorted(numbers))
    assert "No weights were written" in slice_.save(tmp_path / "cut").notes[-1]
    assert len(slice_.save(tmp_path / "cut", weights=tmp_path / "elsewhere").files) == 2


def test_the_sources_data_is_never_overwritten(external, repo):
    path, _ = external
    data = (path.parent / "data" / "weights.bin").rename(path.parent / "other.onnx.data")
    relocate(path, location=data.name)
    with pytest.raises(OpgraphError, match="never overwritten"):
        repo.program(path).prune(to="x").save(path.parent / "other")
    assert data.exists()


def test_a_mutated_file_gives_a_slice_or_our_error(repo, tmp_path):
    (tmp_path / "in").mkdir()
    for number, data in enumerate(mutants(400 if FULL else 50)):
        (tmp_path / "in" / f"{number}.onnx").write_bytes(data)
    files, saved = repo.ingest(tmp_path / "in", workers=1), 0
    for path in files["path"][files["status"] == "stored"]:
        try:
            saved += len(repo.program(path).prune().save(tmp_path / "cut").files)
        except OpgraphError:
            continue
    assert saved > 5


def test_the_command(opgraph, tmp_path):
    model, feeds = random_model(1)
    onnx.save(model, path := tmp_path / "full.onnx")
    target = model.graph.node[-1].output[0]
    opgraph("prune", path, "--to", target, "-o", tmp_path / "cut")
    np.testing.assert_equal(run(tmp_path / "cut.onnx", feeds)[target], all_values(path, feeds)[target])
