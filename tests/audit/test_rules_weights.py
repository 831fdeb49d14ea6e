"""The scan of weights, and the rules on what it finds."""

import hashlib
import os
import pickle
import random
import shutil
import struct
import tarfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from analyzer import Repository
from analyzer._analyses.weights import summary
from analyzer._model.weights import Tensor
from tests import auditing, onnx_models, oracle
from tests.auditing import onnx_model
from tests.conftest import EXAMPLES
from tests.fabricate import Desc
from tests.oracle import zoo
from tests.oracle.onnx_runtime import refusals
from tests.tools import FULL

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
found = auditing.found


def with_weights(text, **arrays):
    model = onnx_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items())
    return model


def product(w):
    return with_weights(f"g (float[1, {len(w)}] x) => (float[1, N] y) {{ y = MatMul(x, w) }}", w=w.astype("float32"))


def rules(repo, *paths, **options):
    findings = repo.audit(*paths, select="weights-*", **options)
    return [(row.rule, row.severity) for row in findings.itertuples()]


@pytest.fixture(scope="module", params=oracle.VERSIONS)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    oracle.call(request.param, "weights.save_all", folder=folder)
    return request.param, folder


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint16", "int64"])
def test_a_summary_is_what_numpy_says(dtype):
    rng = np.random.default_rng(0)
    for offset, odd in ((0, []), (9, []), (-9, []), (0, [np.nan, np.inf, -np.inf, -0.0]), (9, [-np.inf])):
        array = np.append(rng.normal(offset, 2, 500), odd * ("float" in dtype)).astype("float64")
        array = (array if "float" in dtype else array.astype("int64")).astype(dtype)
        finite = array[np.isfinite(array)]
        chunks = [part.tobytes() for part in np.array_split(array, 3)]
        assert summary.summarize(Tensor("w", dtype, array.shape, chunks.copy)) == (
            array.nbytes, hashlib.sha256(array.tobytes()).hexdigest(), finite.min(), finite.max(),
            np.isnan(array).sum(), np.isinf(array).sum(), (array == 0).sum(),
        )  # fmt: skip


def test_the_digest_is_the_same_however_the_numbers_are_stored(repo, tmp_path):
    w = np.random.default_rng(0).normal(size=(100, 70)).astype("float32")
    listed, constant = product(w), onnx_model("g (float[1, 100] x) => (float[1, 70] y) { y = MatMul(x, w) }")
    listed.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("w", 1, w.shape, w.ravel()))
    constant.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(w)))
    for name, model in (("raw", product(w)), ("listed", listed), ("constant", constant)):
        onnx.save(model, tmp_path / f"{name}.onnx")
    onnx.save(product(w), tmp_path / "external.onnx", save_as_external_data=True, location="w.data")
    with tarfile.open(tmp_path / "packed.tgz", "w:gz") as archive:
        for name in ("external.onnx", "w.data"):
            archive.add(tmp_path / name, name)
    repo.ingest(tmp_path)
    assert repo.rows("FROM weights").rows == []
    assert rules(repo, tmp_path) == []
    assert repo.rows("SELECT name, shape, digest, count(*) FROM weights GROUP BY ALL").rows == [
        ("w", [100, 70], hashlib.sha256(w.tobytes()).hexdigest(), 5)
    ]


def test_weights_are_read_again_only_when_they_change(db, opgraph, tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLES / "classifier_pir", tmp_path / "model")
    opgraph("ingest", folder)
    opgraph("audit")
    with Repository(db) as repo:
        assert repo.rows("FROM weights").rows
        with monkeypatch.context() as patch:
            patch.setattr(summary, "summarize", None)
            (folder / "notes.txt").touch()
            assert rules(repo, folder) == []
    with (folder / "model.pdiparams").open("r+b") as file:
        file.truncate(99)
    with Repository(db, read_only=True) as repo:
        assert rules(repo, save=False) == [("weights-damaged", "error")]
    with Repository(db) as repo:
        (folder / "model.pdiparams").unlink()
        assert rules(repo, folder) == [("weights-missing", "not-checked")]
        assert rules(repo, folder, target="paddle2onnx") == [("weights-missing", "warning")]
        repo.remove(folder / "model.json")
        assert repo.rows("SELECT path FROM weights UNION SELECT path FROM weight_scans").rows == []


def damaged(data, other, rng):
    middle = len(data) // 2
    return {
        "cut": data[: rng.randrange(1, len(data))],
        "cut_again": data[: -rng.randrange(1, 9)],
        "empty": b"",
        "doubled": data + data,
        "trailing": data + b"\0",
        "foreign": other,
        "pointer": POINTER,
        "pickle": pickle.dumps({"w": np.ones(3)}),
        "gap": data[:middle] + data[middle + 4 :],
        "line_ends": data.replace(b"\n", b"\r\n"),
        "nan": data[:-8] + 2 * struct.pack("<f", np.nan),
    }


def test_damaged_paddle_weights_are_caught(repo, saved, tmp_path):
    version, folder = saved
    sources = [folder / "export" / f"model{oracle.SUFFIX[version]}"]
    sources += oracle.exported(version, *["lenet", "lstm", "transformer"] * FULL)
    rng, other, paths = random.Random(0), (folder / "other" / "model.pdiparams").read_bytes(), []
    for number, source in enumerate(sources):
        for name, data in damaged(source.with_suffix(".pdiparams").read_bytes(), other, rng).items():
            paths.append(shutil.copy(source, tmp_path / f"{name}_{number}{source.suffix}"))
            paths[-1].with_suffix(".pdiparams").write_bytes(data)
    findings = repo.audit(tmp_path, select="weights-*")
    assert sorted(findings["path"][findings["severity"] == "error"]) == sorted(map(str, paths))
    feeds = folder / "export" / "feeds.npz"
    runs = [sources[0], *paths[:11]]
    jobs = [{"prefix": p.with_suffix(""), "feeds": feeds, "out": tmp_path / f"{p.stem}.npz"} for p in runs]
    errors = [answer["error"] for answer in oracle.call(version, "run.run", jobs=jobs)]
    right, *others = (error or str([*np.load(job["out"]).values()]) for job, error in zip(jobs, errors, strict=True))
    assert errors[0] is None and right not in others


def test_healthy_paddle_weights_are_not_flagged(repo, saved):
    version, folder = saved
    assert (
        rules(repo, folder, *oracle.exported(version, *(zoo.MODELS if FULL else ["lenet", "transformer", "lstm"])))
        == []
    )
    scanned = repo.sql("SELECT path, count(*) AS total FROM weights GROUP BY ALL")
    assert len(scanned) == len(repo.sql("FROM files"))


@pytest.mark.parametrize("state", ["state", "state_2", "nested", "extra"])
def test_a_checkpoint_holds_what_the_export_does(repo, saved, tmp_path, state):
    version, folder = saved
    program = folder / "export" / f"model{oracle.SUFFIX[version]}"
    copy = shutil.copy(program, tmp_path)
    shutil.copy(folder / "export" / f"{state}.pdparams", tmp_path / "model.pdparams")
    assert rules(repo, program, copy) == []
    assert repo.rows("SELECT DISTINCT count(*) FROM weights GROUP BY name, digest").rows == [(2,)]
    with (tmp_path / "model.pdparams").open("r+b") as file:
        file.truncate(6000)
    assert rules(repo, copy) == [("weights-damaged", "error")]


def test_a_checkpoint_in_safetensors(repo, tmp_path):
    p = Desc()
    p.op("elementwise_add", {"X": p.feed("x"), "Y": p.parameter("w", shape=(2,))}, {"Out": "y"})
    p.fetch("y")
    path = p.save(tmp_path / "model")
    header = b'{"__metadata__":{},"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}'
    whole = len(header).to_bytes(8, "little") + header + np.float32([1, 2]).tobytes()
    (tmp_path / "model.pdparams").write_bytes(whole)
    findings = repo.audit(tmp_path, select="weights-*,unsafe-*")
    assert findings.empty and not findings.attrs["other_formats"]
    assert repo.rows("SELECT name, maximum FROM weights").rows == [("w", 2)]
    for length in (20, len(whole) - 1):
        (tmp_path / "model.pdparams").write_bytes(whole[:length])
        assert rules(repo, path) == [("weights-damaged", "error")]


def test_dropout_that_is_built_from_other_ops(repo, saved, tmp_path):
    oracle.call(saved[0], "weights.save_dropouts", folder=tmp_path)
    findings = repo.audit(tmp_path, select="training-mode-op")
    assert list(findings["program"]) == ["alpha_dropout_on", "dropout2d_on", "dropout3d_on"]
    assert findings["message"].str.contains("at rate 0.3").all() and repo.fixable(findings).empty


def test_a_model_is_cut_out_of_a_checkpoint(repo, saved, tmp_path):
    version, folder = saved
    if version != "2.6.2":
        pytest.skip("PIR has no such checkpoint with a program")
    repo.program(folder / "checkpoint").prune(to="head.tmp_1").save(tmp_path / "cut")
    job = {"prefix": tmp_path / "cut", "feeds": folder / "export" / "feeds.npz", "out": tmp_path / "out.npz"}
    assert oracle.call(version, "run.run", jobs=[job])[0]["error"] is None
    (ours,), (theirs,) = np.load(job["out"]).values(), np.load(folder / "checkpoint" / "answer.npz").values()
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    apart = shutil.copytree(folder / "apart", tmp_path / "apart")
    (apart / "head.b_0").unlink()
    assert rules(repo, apart) == [("weights-missing", "error")]


def test_external_data_that_onnxruntime_cannot_load(repo, tmp_path):
    expected = {"gone": "weights-missing", "short": "weights-damaged", "pointer": "weights-damaged"}
    for name in expected:
        onnx.save(product(np.ones((40, 40))), tmp_path / f"{name}.onnx", save_as_external_data=True, location=name)
    (tmp_path / "gone").unlink()
    os.truncate(tmp_path / "short", 100)
    (tmp_path / "pointer").write_bytes(POINTER)
    findings = repo.audit(tmp_path, select="weights-*")
    assert dict(zip(findings["program"], findings["rule"], strict=True)) == expected
    assert all(refusals(findings["path"]).values())


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite(found, odd):
    model = product(np.array([[1, odd], [2, 3]]))
    (finding,) = found("weights-not-finite", model)
    assert finding.startswith("error") and "1 weight: w" in finding
    assert np.isnan(onnx_models.run(model, {"x": np.zeros((1, 2), "float32")})["y"]).any()


@pytest.mark.parametrize(
    ("body", "odd"),
    [
        ("y = Add(x, w)", -np.inf),
        ("y = Min(x, w)", np.inf),
        ("c = Less(x, x) y = Where(c, w, x)", np.nan),
        ("c = Less(x, x) y = Where(c, w, x)", -np.inf),
        ("dead = Mul(x, w) y = Relu(x)", np.nan),
    ],
)
def test_odd_numbers_that_are_meant(found, body, odd):
    model = with_weights(f"g (float[2] x) => (float[2] y) {{ {body} }}", w=np.float32([0, odd]))
    assert found(["weights-*", "half-precision"], model) == []


@pytest.mark.parametrize(
    ("body", "w", "words"),
    [
        ("y = Mul(x, w)", np.float16(-np.inf), "0 times that is NaN"),
        ("h = Cast<to=10>(w) y = Mul(x, h)", np.float32(-1e9), "0 times that is NaN"),
        ("h = Cast<to=10>(w) y = Add(x, h)", np.float32(1e5), "too large for its cast"),
        ("s = Add(x, w) y = Sqrt(s)", np.float16(1e-12), "epsilon is 0"),
        ("h = Cast<to=10>(w) s = Add(x, h) y = Div(x, s)", np.float32(1e-12), "epsilon is 0"),
        ("y = Mul(x, w)", np.float16(-1e4), None),
        ("s = Add(x, w) y = Sqrt(s)", np.float16(1e-5), None),
        ("y = Add(x, w)", np.float16(0), None),
        ("h = Cast<to=10>(w) c = Less(x, x) y = Where(c, h, x)", np.float32(-3e38), None),
    ],
)
def test_half_precision(found, body, w, words):
    findings = found("half-precision", with_weights(f"g (float16[2] x) => (float16[2] y) {{ {body} }}", w=w))
    assert [words in finding for finding in findings] == [True] * bool(words)


def test_a_large_tensor_stored_twice(found):
    rng = np.random.default_rng(0)
    table, other = rng.normal(size=(2, 1000, 300)).astype("float32")
    text = "g (int64[2] x) => (float[2, N] y) { h = Gather(a, x) y = Gemm(h, b) }"
    assert found("weights-stored-twice", with_weights(text, a=table, b=table.T)) == [
        "warning: a is stored again, transposed, as b, which wastes 1.2 MB."
    ]
    assert len(found("weights-stored-twice", with_weights(text, a=table, b=table))) == 1
    assert found("weights-stored-twice", with_weights(text, a=table, b=other.T)) == []
    assert found("weights-stored-twice", with_weights(text, a=table * 0, b=table * 0)) == []


def test_a_link_to_other_weights_of_the_same_tick_is_followed(repo, tmp_path):
    for name, number in (("good", 1), ("bad", np.nan)):
        (tmp_path / name).mkdir()
        onnx.save(
            product(np.full((40, 40), number)), tmp_path / name / "m.onnx", save_as_external_data=True, location="w"
        )
    for path in sorted(tmp_path.glob("*/*")):  # so quickly that the change times are mostly equal too
        os.utime(path, ns=(0, 0))
    found = {}
    for name in ("good", "bad"):
        (tmp_path / "latest").unlink(missing_ok=True)
        (tmp_path / "latest").symlink_to(name)
        found[name] = rules(repo, tmp_path / "latest")
    assert found == {"good": [], "bad": [("weights-not-finite", "error")]}


def test_external_data_that_moved_behind_a_link_is_judged_again(repo, tmp_path):
    (data := tmp_path / "m" / "data").mkdir(parents=True)
    onnx.save(product(np.ones((40, 40))), tmp_path / "m/a.onnx", save_as_external_data=True, location="data/w")
    assert rules(repo, tmp_path / "m") == []
    data.symlink_to(data.rename(tmp_path / "outside"))
    assert rules(repo, tmp_path / "m") == [("weights-missing", "error")]


def test_a_new_function_beside_a_combined_file_is_noticed(repo, tmp_path):
    folder = shutil.copytree(EXAMPLES / "classifier_program_desc", tmp_path / "m")
    (folder / "model.meta").touch()
    assert rules(repo, folder / "model.pdmodel") == []
    other = Desc()
    other.op("relu", {"X": [other.parameter("a_first")]}, {"Out": [other.var("y")]})
    other.save(folder / "model.encode.pdmodel")
    assert rules(repo, folder / "model.pdmodel") == [("weights-mismatch", "error")]
