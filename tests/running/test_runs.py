"""`run`: its facts against the runtime's own tensors, its times, its errors, and the life of a stored run."""

import shutil
import tarfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

from analyzer import OpgraphError, Repository
from analyzer._formats.onnx import reader
from analyzer._formats.registry import FORMATS
from analyzer._formats.runtime import Job
from analyzer._model.observations import Observer
from analyzer._running import runtime_process
from tests import onnx_models, oracle
from tests.conftest import EXAMPLES
from tests.docs import code_blocks
from tests.onnx_models import save
from tests.tools import FULL

X = {"x": np.array([[-1, 0, 2], [3, 4, 0]], "float32")}
ROOT_OF_PRODUCT = "g (float[N, 3] x) => (float[N, 3] y) { p = Mul(x, w)  y = Sqrt(p) }"


def with_weight(path, numbers, text=ROOT_OF_PRODUCT):
    """Saves a model whose weight `w` is in a file of its own."""
    path.parent.mkdir(exist_ok=True)
    model = onnx.load(save(path, text))
    model.graph.initializer.append(numpy_helper.from_array(np.array(numbers, "float32"), "w"))
    path.with_suffix(".data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.data", size_threshold=0)
    return path


def numpy_facts(array):
    finite = array[np.isfinite(array)].astype(float)
    extent = [finite.min(), finite.max(), finite.mean()] if finite.size else [np.nan] * 3
    return [*extent, np.isnan(array).sum(), np.isinf(array).sum(), (array == 0).sum()]


def require_numpys_facts(tensors, arrays):
    rows = tensors.set_index("name")
    for name, array in arrays.items():
        ours = rows.loc[name, ["minimum", "maximum", "mean", "nan_count", "inf_count", "zero_count"]].astype(float)
        assert list(ours) == pytest.approx(numpy_facts(array), rel=1e-4, abs=1e-6, nan_ok=True), name
        assert (rows.at[name, "shape"], rows.at[name, "dtype"]) == (list(array.shape), array.dtype.name)


# The 13th branches on a tie between two sums, which their rounding decides.
@pytest.mark.parametrize("seed", sorted(set(range(30 if FULL else 2)) - {13}))
def test_facts_are_numpys_on_the_runtimes_tensors(repo, tmp_path, seed):
    model, feeds = onnx_models.random_model(seed)
    onnx.save(model, path := tmp_path / "m.onnx")
    tensors = repo.run(path, feeds).drop_duplicates("name")
    require_numpys_facts(tensors, {k: v for k, v in onnx_models.all_values(path, feeds).items() if hasattr(v, "shape")})
    assert not any("inferred" in note for note in tensors.attrs["notes"])


def test_a_large_tensor_is_counted_in_pieces(repo, tmp_path):
    x = np.random.default_rng(0).integers(-3, 4, (200_000, 3)).astype("float32")
    path = save(tmp_path / "m.onnx", "g (float[N, 3] x) => (y) { l = Log(x)  y = Cast <to = 10> (l) }")
    require_numpys_facts(repo.run(path, {"x": x}), onnx_models.all_values(path, {"x": x}))
    assert repo.rows("SELECT maximum_count FROM run_tensors WHERE name = 'x'").rows == [((x == 3).sum(),)]


@pytest.mark.skipif(not FULL, reason="it takes minutes")
def test_op_by_op_gives_the_runtimes_outputs_on_onnxs_own_cases(tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    compared, runtime, path = 0, FORMATS["onnx"].runtime, tmp_path / "m.onnx"
    for case in collect_testcases(None):
        feeds = dict(zip((end.name for end in case.model.graph.input), case.data_sets[0][0], strict=False))
        onnx.save(case.model, path)
        try:
            expected = runtime.load(path)(feeds, 1)
        except Exception:
            continue
        if all(isinstance(array, np.ndarray) for array in feeds.values()):
            made = runtime.observe(Job(path, reader.read(path.read_bytes()), feeds), Observer())
            for ours, theirs in zip(made, expected, strict=True):
                if isinstance(ours, onnx.TensorProto):
                    continue
                if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f":
                    np.testing.assert_allclose(
                        ours, theirs, 1e-2 if theirs.itemsize == 2 else 1e-5, 1e-2, err_msg=case.name
                    )
                else:
                    np.testing.assert_equal(ours, theirs, case.name)
            compared += 1
    print(compared, "cases")
    assert compared > 1000


def test_the_rounds_of_a_loop_and_only_the_branch_that_runs(repo, tmp_path):
    text = """g (float[2] x) => (y) <int64 three = {3}, bool yes = {1}> {
        last, all = Loop <body = each (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] s) {
            d = Identity(c)  w = Add(v, v)  s = Neg(w) }> (three, yes, x)
        sums, rows = Scan <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
            body = row (float[2] a, float[2] b) => (float[2] t, float[2] u) { t = Add(a, b)  u = Abs(t) }> (last, all)
        y = If <then_branch = one () => (taken) { taken = Neg(rows) },
                else_branch = other () => (skipped) { skipped = Log(rows) }> (yes) }"""
    path, feeds = save(tmp_path / "m.onnx", text), {"x": np.array([1, 2], "float32")}
    require_numpys_facts(tensors := repo.run(path, feeds), onnx_models.all_values(path, feeds))
    inner = tensors.set_index("name")
    assert list(inner.loc["w", ["times", "minimum", "maximum"]]) == [3, 2, 16] and "skipped" not in inner.index


def test_types_that_numpy_lacks_and_sequences(repo, tmp_path):
    text = """g (float[N, 3] x) => (y) <int64 first = {0}> {
        b = Cast <to = 16> (x)  f = Cast <to = 1> (b)  parts = SplitToSequence(f)  y = SequenceAt(parts, first) }"""
    rows = repo.run(save(tmp_path / "m.onnx", text), X).set_index("name")
    assert list(rows.loc["b", ["dtype", "minimum", "maximum"]]) == ["bfloat16", -1, 4]
    assert list(rows.loc["parts", ["times", "maximum"]]) == [2, 4]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_paddles_models(db, version):
    paths = oracle.exported(version, *(["resnet18", "lstm", "transformer"] if FULL else ["lstm"]))
    for ours, live, shares, notes in oracle.call(version, "planted_nan.zoo_runs", db=db, paths=paths):
        assert ours == pytest.approx(live, rel=1e-3, abs=1e-5) and shares == pytest.approx(1, abs=0.002)
        assert notes == []


@pytest.fixture
def cnn(tmp_path):
    nodes, chance = [], np.random.default_rng(0)
    for k in range(3):
        nodes += [f'["/block{k}/Conv"] c{k} = Conv <pads = [1, 1, 1, 1]> (h{k}, w{k})']
        nodes += [f'["/block{k}/Add"] s{k} = Add(c{k}, h{k})  ["/block{k}/Relu"] h{k + 1} = Relu(s{k})']
    model = onnx.load(
        path := save(
            tmp_path / "cnn.onnx", f"g (float[1, 32, 64, 64] h0) => (float[1, 32, 64, 64] h3) {{ {' '.join(nodes)} }}"
        )
    )
    for k in range(3):
        model.graph.initializer.append(
            numpy_helper.from_array(chance.standard_normal((32, 32, 3, 3), "float32"), f"w{k}")
        )
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("is_quantized", [False, True])
def test_time_is_mapped_back_through_fusions(repo, cnn, is_quantized):
    if is_quantized:
        quantization.quantize_dynamic(cnn, cnn := cnn.with_name("int8.onnx"), weight_type=quantization.QuantType.QUInt8)
    layers = repo.run(cnn, by="layer")
    assert layers["seconds"].sum() == pytest.approx(layers.attrs["seconds"], rel=0.002)
    blocks = layers[layers["layer"].str.startswith("/block", na=False)]
    assert list(blocks["macs"]) == [32 * 32 * 9 * 64 * 64] * 3 and (blocks["seconds"] > 0).all()


def test_the_command(opgraph, tmp_path):
    path, feed = with_weight(tmp_path / "net" / "m.onnx", [1, 1, 1e5]), tmp_path / "feed.npz"
    np.savez(feed, **X)
    before = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in path.parent.iterdir()}
    done = opgraph("run", path, "--feed", feed, status=1)
    assert len(done.stdout.splitlines()) < 15 and "Sqrt" in done.stdout
    assert "Sqrt makes NaN in 1 of the 6 numbers of y, from p (-1 to 2e+05, 2 zeros)" in done.stderr
    assert "2 tensors would not fit float16: w, p" in done.stderr
    rows = opgraph("run", path, "--dim", "N=5", "--by", "op", "--format", "json", status=1).rows
    assert {row["op_type"] for row in rows} >= {"Mul", "Sqrt"} and {"seconds", "macs"} <= rows[0].keys()
    assert before == {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in path.parent.iterdir()}
    assert len(opgraph("rm", "--runs", path, "--format", "json").rows) == 2
    assert opgraph("sql", "SELECT count(*) AS n FROM run_tensors", "--format", "json").rows == [{"n": 0}]


def test_a_model_in_an_archive(repo, tmp_path):
    with tarfile.open(tmp_path / "net.tar", "w") as archive:
        archive.add(with_weight(tmp_path / "net" / "m.onnx", [-1, 1, 1]).parent, "net")
    assert repo.run(tmp_path / "net.tar", X).set_index("name").at["y", "maximum"] == 2


def test_bad_requests_are_named_and_store_nothing(repo, tmp_path):
    path = with_weight(tmp_path / "m.onnx", [1, 1, 1])
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]))
    for options, cause in (
        ({"feed": {}}, "no array for x"),
        ({"feed": X | {"xx": 1}}, "'xx'"),
        ({"feed": {"x": np.ones((2, 4))}}, r"input x .* \[2, 4\]"),
        ({"feed": {"x": X["x"].astype(str)}}, "input x is float32"),
        ({"feed": {"x": np.full((1, 3), 1e39)}}, "do not fit"),
        ({"feed": {"x": [[1, 2, 3], [4]]}}, "x is no array"),
        ({"feed": tmp_path / "pickled.npz"}, r"pickled.npz .*\(x: "),
        ({"feed": X, "dims": {"N": 3}}, r"input x is \[3, 3\]"),
        ({"dims": {"M": 3}}, "'M'"),
        ({"provider": "Quantum"}, "no provider 'Quantum'"),
        ({"by": "row"}, "tensor, op or layer"),
        ({"max_seconds": 0}, "--max-seconds"),
    ):
        with pytest.raises(OpgraphError, match=cause):
            repo.run(path, **options)
    with (
        patch.object(runtime_process, "find_spec", return_value=None),
        pytest.raises(OpgraphError, match="needs paddle"),
    ):
        repo.run(EXAMPLES / "classifier_pir")
    path.with_suffix(".data").unlink()
    with pytest.raises(OpgraphError, match=r"m\.data"):
        repo.run(path)
    assert repo.sql("FROM runs").empty


def test_an_endless_loop_a_crash_and_too_much_memory(opgraph, tmp_path):
    endless = """g (float[2] x) => (y) <bool yes = {1}> { y = Loop <body = each (int64 i, bool c, float[2] v)
        => (bool d, float[2] w) { d = Identity(c)  w = Sin(v) }> ("", yes, x) }"""
    assert "over 2 seconds" in opgraph("run", save(tmp_path / "a.onnx", endless), "--max-seconds", 2, status=2).stderr
    large = "g (float[1] x) => (y) <int64[1] size = {2000000000}> { e = Expand(x, size)  y = ReduceMax(e) }"
    assert "alloc" in opgraph("run", save(tmp_path / "b.onnx", large), "--max-memory", "2GB", status=2).stderr
    np.savez(feed := tmp_path / "feed.npz", x=[-(2**63)], d=[-1])
    crashing = save(tmp_path / "c.onnx", "g (int64[1] x, int64[1] d) => (y) { y = Div(x, d) }")
    assert "onnxruntime" in opgraph("run", crashing, "--feed", feed, status=2).stderr
    assert opgraph("sql", "FROM runs", "--format", "json").rows == []


def rules_found(repo, *programs):
    return list(repo.audit(*programs, select=["value-not-finite", "quantizer-range", "output-ignores-inputs"])["rule"])


def test_a_run_counts_only_on_a_feed_and_for_its_weights(db, tmp_path):
    path, other = (with_weight(tmp_path / name / "m.onnx", w) for name, w in (("a", [1, 1, 1]), ("b", [-1, 1, 1])))
    with Repository(db) as repo:
        assert repo.run(path)["is_origin"].any() and rules_found(repo, path, other) == []
        repo.run(path, X)
        assert list(repo.audit(path, other, select="value-not-finite")["path"]) == [str(path)]
        path.with_suffix(".data").touch()
        (tmp_path / "a").rename(tmp_path / "moved")
        path = tmp_path / "moved" / "m.onnx"
        assert rules_found(repo, path) == ["value-not-finite"]
    shutil.copy(other.with_suffix(".data"), path.with_suffix(".data"))
    with Repository(db) as repo:
        assert rules_found(repo, path) == [] and repo.sql("FROM nan_origins").empty
        assert repo.rows("SELECT DISTINCT model, version, is_current FROM runs").rows == [("moved/m", "1", False)]
        repo.remove(path)
        assert repo.sql("FROM run_tensors").empty


def test_runs_survive_a_merge_and_an_export(repo, db, tmp_path):
    path = with_weight(tmp_path / "m.onnx", [1, 1, 1])
    with Repository(db) as source:
        run = source.run(path, X).attrs["run"]
    repo.ingest(EXAMPLES / "classifier_pir", path)
    repo.merge(db, db)
    assert repo.rows("SELECT run, op_type FROM nan_origins").rows == [(run, "Sqrt")] and repo.check().empty
    files = repo.export(tmp_path / "out").set_index("table")["path"]
    assert set(pd.read_parquet(files["run_tensors"])["name"]) == {"x", "w", "p", "y"}
    assert list(repo.remove_runs(run)["run"]) == [run] and repo.sql("FROM run_ops").empty


@pytest.mark.parametrize(
    ("scale", "zero", "said"),
    [(0.03, 128, None), (0.005, 128, "saturates"), (2, 128, "levels of 256"), (0.015, 0, None), (6 / 255, 0, None)],
)
def test_a_quantizers_range(repo, tmp_path, scale, zero, said):
    text = f"""g (float[N] x) => (float[N] y) <float s = {{{scale}}}, uint8 z = {{{zero}}}> {{
        q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }}"""
    spread = 9 if scale == 6 / 255 else 1
    notes = repo.run(
        path := save(tmp_path / "m.onnx", text), {"x": np.random.default_rng(0).normal(0, spread, 999)}
    ).attrs["notes"]
    assert [said in note for note in notes] == [True] * bool(said)
    assert rules_found(repo, path) == ["quantizer-range"] * bool(said)


def test_a_quantizer_of_nothing_but_nan_is_no_finding_of_its_range(repo, tmp_path):
    text = "g (float[N] x) => (y) <float s = {0.1}, uint8 z = {2}> { q = Div(x, x)  y = QuantizeLinear(q, s, z) }"
    repo.run(path := save(tmp_path / "m.onnx", text), {"x": np.zeros(99)})
    assert rules_found(repo, path) == ["value-not-finite"]


def test_numbers_that_crowd_at_an_end_of_the_range_are_not_clipped(repo, tmp_path):
    text = """g (float[N] x) => (y) <float s = {0.158}, uint8 z = {2}> {
        gate = Sigmoid(x)  silu = Mul(x, gate)  y = QuantizeLinear(silu, s, z) }"""
    assert repo.run(save(tmp_path / "m.onnx", text), {"x": np.linspace(-3, 9, 999)}).attrs["notes"] == []


def test_a_folded_op_takes_no_time(repo, tmp_path):
    text = """g (float[1, 2] x) => (y) <float[2, 2] a = {1, 2, 3, 4}, float[2] b = {1, 2}> {
        w = MatMul(a, a)  p = MatMul(x, w)  y = Add(p, b) }"""
    assert repo.run(save(tmp_path / "m.onnx", text), by="op").set_index("name").at["w", "seconds"] == 0


def test_an_output_that_ignores_the_inputs(repo, tmp_path):
    text = """g (float[N, 3] x) => (y, z, sizes) <int64[1] last = {1}> {
        s = ReduceSum(x, last)  y = Softmax(s)  z = Sin(s)  n = Shape(x)  sizes = Cast <to = 1> (n) }"""
    repo.run(path := save(tmp_path / "m.onnx", text), X)
    (message,) = repo.audit(path, select="output-ignores-inputs")["message"]
    assert message.startswith("The output y (1) is the same")


def test_a_real_shape_that_was_inferred_otherwise(repo, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2, 4] x) => (z) { z = Sin(x) }")
    run = repo.run(path, {"x": np.ones((2, 4))}).attrs["run"]
    assert repo.audit(path, select="shape-differs-from-run").empty
    repo._database.execute(
        "UPDATE _internal._run_tensors SET inferred_shape = [-1, 5] WHERE run = $r AND name = 'z'", r=run
    )
    (message,) = repo.audit(path, select=["shape-differs-from-run", "cycle"])["message"]
    assert message.startswith("z is [2, 4] in the run, where opgraph inferred [?, 5]")


def test_the_steep_kinds_are_those_with_a_cure(repo):
    from analyzer._capture.recording.number_watch import STEEP_KINDS

    assert {kind for (kind,) in repo.rows("SELECT kind FROM _internal._steep_kinds").rows} == STEEP_KINDS


@pytest.mark.skipif(not FULL, reason="it downloads MiniLM")
def test_public_models_are_healthy(repo):
    ids = np.random.default_rng(0).integers(1000, 9000, (2, 32))
    feed = {"input_ids": ids, "attention_mask": (np.arange(32) < [[32], [20]]).astype(int), "token_type_ids": 0 * ids}
    for path in oracle.hub_models():
        tensors = repo.run(path, feed)
        (output,) = onnx_models.run(path, feed).values()
        require_numpys_facts(tensors, {"last_hidden_state": output} if "quantized" not in Path(path).name else {})
        assert rules_found(repo, path) == []
    assert {model for (model,) in repo.rows("SELECT path FROM float16_overflows WHERE NOT is_mask").rows} == {str(path)}


def test_the_cookbooks_questions(repo, tmp_path):
    text = "g (float[N, 3] x) => (y, dead) { p = Mul(x, w)  y = Sqrt(p)  n = Sub(x, x)  dead = Relu(n) }"
    for weight in ([1, 1, 1], [1, 1, 1e5]):
        repo.run(with_weight(tmp_path / "ranker.onnx", weight, text), X)
    answers = [repo.rows(query).rows for query in code_blocks("docs/guides/cookbook.md", "sql")[-5:]]
    assert answers[0] == [("ranker", 2, "w", 2e5)] and [row[:2] for row in answers[1]] == [("ranker", "Sqrt")]
    assert {row[1] for row in answers[2]} == {"elementwise", "activation"}
    assert [row[1] for row in answers[3]] == ["dead"] and [row[2] for row in answers[4]] == ["p", "w", "y"]
