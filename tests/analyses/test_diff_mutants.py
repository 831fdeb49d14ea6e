"""One thing changes in a real graph, and the runtime says whether the answers did. Then `diff` must not be empty."""

import random
from collections import Counter

import numpy as np
import onnx
import pytest

from tests import mutants, onnx_models, oracle
from tests.tools import FULL

TRIES = 340 if FULL else 16  # for each format

_TYPES = ["int8", "uint8", "int16", "int32", "int64", "uint64", "float16", "double", "bool"]
_OF_EACH_TYPE = "\n".join(
    f"c{k} = Constant<value = {name}[1] setting{k} {{1}}>()  f{k} = Cast<to = 1>(c{k})" for k, name in enumerate(_TYPES)
)
SETTINGS = f"""<ir_version: 9, opset_import: ["": 13, "local": 1]>
g (float[1,2,4,4] x) => (float y, float z, float s, float o) <
    float[4] setting_scales = {{1, 1, 2, 2}}, float[2] setting_half = {{2, 2}}, float[2] ones = {{1, 1}},
    int32[2] setting_rows = {{1, 0}}, int32[2,2] setting_grid = {{0, 1, 1, 0}}, float[1] setting_factor = {{3}},
    float setting_low = {{-0.5}}, bool[4] setting_mask = {{1, 0, 1, 1}}, uint8[4] setting_bytes = {{1, 2, 3, 4}}
> {{
    {_OF_EACH_TYPE}
    o = Concat<axis = 0>({", ".join(f"f{k}" for k in range(len(_TYPES)))})
    big = Resize<mode = "linear">(x, , setting_scales)
    joined = Concat<axis = 0>(ones, setting_half)
    bigger = local.Grow(big, joined)
    rows = Gather<axis = 1>(bigger, setting_rows)
    grid = Gather<axis = 2>(rows, setting_grid)
    y = Clip(grid, setting_low)
    low, high = local.Leaky(x)
    scaled = Mul(low, setting_factor)
    offsets = Cast<to = 1>(setting_bytes)
    moved = Add(scaled, offsets)
    z = Where(setting_mask, moved, high)
    s = Softmax(x)
}}
<domain: "local", opset_import: ["": 13]>
Leaky <slope: float = 0.25> (a) => (b, c) {{ b = LeakyRelu<alpha: float = @slope>(a)  c = Elu<alpha = 2.0>(a) }}
<domain: "local", opset_import: ["": 13]>
Grow (a, by) => (b) {{ b = Resize(a, , by) }}
"""
NORMALISING = """<ir_version: 7, opset_import: ["": 11]>
g (float[1,2,4,4] x) => (float y) { a = Softmax(x)  b = LogSoftmax<axis = -1>(a)  c = HardSigmoid<beta = 0.9>(b)
    y = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 0, 0], count_include_pad = 1>(c) }"""


def differ(old, new):
    return len(old) != len(new) or not all(
        a.shape == b.shape and a.dtype == b.dtype and np.allclose(a, b, 1e-6, 0, equal_nan=True)
        for a, b in zip(old, new, strict=True)
    )


def missed(repo, original, changed):
    """The files in which `differences` finds nothing."""
    stored = repo.ingest(changed).dropna(subset="program_id")
    query = "SELECT DISTINCT program_id FROM differences(?, ?)"
    found = repo.sql(query, [repo.program(original).program_id, [int(id_) for id_ in stored["program_id"]]])
    assert len(stored) == len(changed)
    return list(stored["path"][~stored["program_id"].isin(found["program_id"])])


def test_onnx(repo, tmp_path):
    image = {"x": np.random.default_rng(0).normal(size=(1, 2, 4, 4)).astype("float32")}
    models = [(onnx.parser.parse_model(text), image) for text in (SETTINGS, SETTINGS, NORMALISING)]
    models.append(onnx_models.random_model(3))
    kinds = Counter()
    for number, (model, feeds) in enumerate(models):
        onnx.save(model, original := tmp_path / f"{number}.onnx")
        expected, changed = list(onnx_models.run(original, feeds).values()), []
        for seed in range(TRIES):  # a run is cheap here
            data, kind = mutants.of_onnx(original.read_bytes(), random.Random(f"{number} {seed}"))
            (path := tmp_path / f"{number}-{seed}-{kind}.onnx").write_bytes(data)
            try:
                answers = list(onnx_models.run(path, feeds).values())
            except Exception:  # onnxruntime's errors share no other base
                continue
            if differ(expected, answers):
                changed.append(path)
                kinds[kind] += 1
        assert missed(repo, original, changed) == []
    print("changed the answers:", kinds)
    assert {"attribute", "default", "setting", "opset", "edge"} <= kinds.keys()


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_paddle(repo, tmp_path, version):
    mutate = {"3.3.1": mutants.of_pir, "2.6.2": mutants.of_program_desc}[version]
    originals = oracle.exported(version, "lenet", "transformer", "lstm", *["loop"] * FULL)  # a changed loop may not end
    paths = {original: [] for original in originals}
    for seed in range(-len(originals), TRIES):
        original = originals[seed % len(originals)]
        data, kind = (
            mutate(original.read_bytes(), random.Random(seed)) if seed >= 0 else (original.read_bytes(), "same")
        )
        (path := tmp_path / f"{seed}-{kind}{original.suffix}").write_bytes(data)
        path.with_suffix(".pdiparams").symlink_to(original.with_suffix(".pdiparams"))
        paths[original].append(path)
    jobs = [
        {"prefix": path.with_suffix(""), "feeds": original.with_name("feeds.npz"), "out": path.with_suffix(".npz")}
        for original, own in paths.items()
        for path in own
    ]
    results = oracle.call(version, "run.run", jobs=jobs, timeout=3000)
    answers = {
        job["prefix"]: list(np.load(job["out"]).values())
        for job, r in zip(jobs, results, strict=True)
        if not r["error"]
    }
    count = 0
    for same, *own in paths.values():
        expected = answers[same.with_suffix("")]
        changed = [path for path in own if differ(expected, answers.get(path.with_suffix(""), expected))]
        assert missed(repo, same, changed) == []
        count += len(changed)
    print("changed the answers:", count)
    assert count >= TRIES // 16
