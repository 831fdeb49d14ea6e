"""Inferred shapes and costs against real runs."""

import json
import os
import random
import re
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from tests import onnx_models, oracle
from tests.formats.test_onnx_backend_models import feeds_for, node_models
from tests.oracle import zoo
from tests.tools import FULL

onnxruntime.set_default_logger_severity(4)


def compare(rows, real, sizes, counts, label):
    """A dimension that depends on data, or is unknown, can be anything."""
    for name, dims in rows:
        if isinstance(array := real.get(name), np.ndarray):
            ours = dims and [None if dim is None or "__" in dim else eval(dim, dict(sizes)) for dim in dims]
            fits = ours is None or (
                len(ours) == array.ndim and all(map(lambda a, b: a in (None, b), ours, array.shape))
            )
            counts["wrong" if not fits else "open" if dims is None or None in dims else "complete"] += 1
            counts["depends on data"] += bool(dims) and any("__" in (dim or "") for dim in dims)
            if not fits:
                print("WRONG", label, name, dims, sizes, array.shape)


def top_level(repo, program, **sizes):
    top = set(repo.sql(f"SELECT value_id FROM ssa_values WHERE block_id = {program.blocks[0].block_id}")["value_id"])
    return [(row.name, row.dims) for row in program.shapes(**sizes).itertuples() if row.value_id in top]


def test_node_cases(repo, tmp_path):
    reals = {}
    for name, model, given in node_models()[:: 1 if FULL else 5]:
        for output in model.graph.output:  # or the answer would be in the file
            output.type.tensor_type.ClearField("shape")
        onnx.save(model, path := tmp_path / f"{name}.onnx")
        try:
            reals[str(path)] = onnx_models.all_values(path, feeds_for(model, given))
        except Exception:  # onnxruntime does not run it
            path.unlink()
    findings = repo.audit(tmp_path, select="shape-mismatch,frozen-dynamic-dim")
    assert list(findings["program"] + findings["message"]) == []
    counts = Counter()
    rows = repo.rows(
        "SELECT path, list((name, dims)) FROM shapes JOIN ssa_values USING (program_id, value_id) "
        "JOIN files USING (program_id) JOIN blocks USING (block_id) WHERE blocks.position = 0 GROUP BY path"
    )
    for path, own in rows.rows:
        before = counts["open"]
        compare(own, reals[path], {}, counts, os.path.basename(path))  # noqa: PTH119
        counts[re.sub(r".*/test_([a-z]+).*", r"open in \1", path)] += counts["open"] - before
    print(len(reals), +counts)
    assert counts["wrong"] == 0 and counts["open"] < 0.01 * counts["complete"]


def torch_feeds(path, sizes):
    feeds = {}
    for info in onnx.load(path).graph.input:
        tensor = info.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        feeds[info.name] = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feeds


def open_dims(repo, program):
    sql = "SELECT DISTINCT d.name FROM dimension_names d JOIN inputs USING (value_id) WHERE d.program_id = ?"
    return sorted(name for (name,) in repo.rows(sql, [program.program_id]).rows)


def test_exports_from_torch(repo):
    rng, counts = random.Random(0), Counter()
    paths = oracle.torch_exports("*.open.onnx") + (oracle.hub_models() if FULL else [])
    for path in paths:
        program, before = repo.program(path), counts["open"] + counts["depends on data"]
        symbolic = top_level(repo, program)
        for _ in range(3):
            sizes = {n: rng.randint(8, 20) * 4 if n in "hw" else rng.randint(2, 9) for n in open_dims(repo, program)}
            real = onnx_models.all_values(path, torch_feeds(path, sizes))
            compare(symbolic, real, sizes, counts, path.name)
            compare(top_level(repo, program, dims=sizes), real, {}, counts, path.name)
        print(path.name, counts["open"] + counts["depends on data"] - before, program.accepted_sizes())
    print(counts)
    assert counts["wrong"] == 0 and counts["open"] + counts["depends on data"] < 0.01 * counts["complete"]
    assert list(repo.audit(paths, select="shape-mismatch,frozen-dynamic-dim,batch-mixed")["message"]) == []


def test_failures_at_random_sizes(repo):
    rng, counts, paths = random.Random(1), Counter(), oracle.torch_exports("*.open.onnx")
    for path in paths:
        program, session = repo.program(path), onnxruntime.InferenceSession(path)
        names = open_dims(repo, program)
        for _ in range((1000 if FULL else 24) // len(paths) + 1):
            sizes = {n: rng.randint(1, 70) if n in "hw" else rng.choice([1, 2, 3, 5, 8]) for n in names}
            sizes |= (
                {"length": rng.choice([447, 449, 512, 513, 1030])} if "length" in names and rng.random() < 0.3 else {}
            )
            try:
                fails = not session.run(None, torch_feeds(path, sizes))
            except Exception:
                fails = True
            # The dynamo exporter leaves its example's length in an LSTM's stated shapes. That gets a note, and runs.
            said = [note for note in program.shapes(dims=sizes).attrs["notes"] if "where the file states" not in note]
            counts[fails, bool(said)] += 1
            if fails != bool(said):
                print(path.name, sizes, fails, said)
    print(counts)
    assert counts[True, False] + counts[False, True] <= 0.01 * counts.total() < counts[True, True]


def test_macs_are_those_that_torch_counts(repo):
    for path in oracle.torch_exports("*.open.onnx"):
        counted = json.loads(path.with_name(path.name.partition(".")[0] + ".macs.json").read_text())
        (row,) = repo.cost(path, inputs=counted["inputs"]).itertuples()
        assert (row.macs, row.uncounted_ops) == (pytest.approx(counted["macs"], rel=0.005), 0), path


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_paddle_models(repo, tmp_path, version):
    names = [name for name in zoo.MODELS if name != "loop"] if FULL else ["lenet", "transformer", "lstm"]
    rng, counts, jobs, expected = random.Random(0), Counter(), [], []
    for name, path in zip(names, oracle.exported(version, *names), strict=True):
        program = repo.program(path)
        ids = repo.sql(
            "SELECT DISTINCT value_id FROM ssa_values JOIN ops USING (program_id, op_id) "
            "SEMI JOIN uses USING (value_id) "
            f"WHERE program_id = {program.program_id} AND category = 'compute' AND ssa_values.kind = 'tensor' "
            "AND origin = 'result' AND NOT coalesce(persistable, false) AND version = 0 AND dtype <> 'uint8' ORDER BY 1"
        )["value_id"]
        symbolic = program.shapes().set_index("value_id").loc[ids]
        saved = program.prune(to=[f"{name}#0" for name in symbolic["name"]]).save(tmp_path / name)
        declared = repo.rows(
            f"SELECT name, shape FROM interfaces WHERE side = 'input' AND program_id = {program.program_id}"
        ).rows
        for _ in range(3):
            picked = [rng.randint(1, 4), rng.randint(2, 9)]
            sizes = {f"{end}_{k}": picked[k] for end, shape in declared for k, dim in enumerate(shape) if dim < 0}
            sample = np.load(path.with_name("feeds.npz"))
            feeds = {
                end: np.ones([sizes.get(f"{end}_{k}", d) for k, d in enumerate(s)], sample[end].dtype)
                for end, s in declared
            }
            np.savez(fed := tmp_path / f"feeds_{len(jobs)}.npz", **feeds)
            jobs.append({"prefix": tmp_path / name, "feeds": fed, "out": tmp_path / f"out_{len(jobs)}.npz"})
            expected.append((name, list(zip(saved.outputs, symbolic["dims"], strict=True)), sizes))
    for job, answer, (name, rows, sizes) in zip(
        jobs, oracle.call(version, "run.run", jobs=jobs), expected, strict=True
    ):
        assert answer["error"] is None
        compare(rows, dict(np.load(job["out"])), sizes, counts, name)
        job["out"].unlink()
    print(counts)
    assert counts["wrong"] == 0 and counts["open"] + counts["depends on data"] < 0.01 * counts["complete"]


def test_one_model_costs_the_same_in_every_format(repo, tmp_path):
    for name in ("lenet", "transformer", "lstm"):
        paths = [oracle.exported(version, name)[0] for version in oracle.VERSIONS]
        oracle.call("3.3.1", "deployment.convert", path=paths[0], out=tmp_path / f"{name}.onnx")
        inputs = {end: array.shape for end, array in np.load(paths[0].with_name("feeds.npz")).items()}
        costs = repo.cost(*paths, tmp_path / f"{name}.onnx", inputs=inputs)
        assert len(costs) == 3 and costs["macs"].nunique(dropna=False) == 1 and costs["macs"].min() > 0, costs


def test_the_corpus(corpus_repo):
    """Open sizes of images are 320, and all others 2."""
    counts = Counter()
    for id_, name, ends in corpus_repo.rows(
        "SELECT program_id, any_value(programs.name), list((interfaces.name, shape)) "
        "FROM interfaces JOIN programs USING (program_id) "
        "SEMI JOIN outputs USING (program_id) WHERE side = 'input' AND program_id NOT IN "
        "(SELECT program_id FROM ops WHERE category IN ('gradient', 'optimizer')) GROUP BY ALL"
    ).rows:
        inputs = {
            end: [
                dim
                if dim >= 0
                else 1
                if k == 0
                else (48 if "rec" in name and k == 2 else 320)
                if len(shape) == 4
                else 2
                for k, dim in enumerate(shape)
            ]
            for end, shape in ends
            if shape is not None
        }
        rows = corpus_repo.program(id_).shapes(inputs)
        is_open = [dims is None or None in dims for dims in rows["dims"]]
        counts.update(is_open)
        if sum(is_open) > 0.05 * len(rows) or rows.attrs["notes"]:
            print(name, sum(is_open), len(rows), rows.attrs["notes"], Counter(rows["op_type"][is_open]).most_common(3))
    print(counts)
    assert counts[False] >= 0.95 * counts.total()
