"""`--target onnxruntime` against onnxruntime itself, on healthy models and on mutants of them."""

import os
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as registry

from analyzer._formats.onnx.defects import RUNTIME_OPS
from tests import onnx_breakage, onnx_models, oracle
from tests.conftest import ROOT
from tests.formats.test_onnx_backend_models import node_models
from tests.oracle.onnx_runtime import refusals
from tests.tools import FULL

# These are about answers, and loading shows none.
NOT_ABOUT_LOADING = "training-mode-op,frozen-dynamic-dim,weights-not-finite"


def verdicts(repo, paths):
    """For each path, why onnxruntime refuses it and what our errors say."""
    findings = repo.audit(paths, target="onnxruntime", ignore=NOT_ABOUT_LOADING)
    errors = findings[findings["severity"] == "error"].groupby("path")["message"].first().to_dict()
    errors |= findings.attrs["unreadable"]
    # Shapes that do not fit may stop only the run.
    unfit = set(findings["path"][findings["rule"] == "shape-mismatch"])
    return {
        path: (refusal or (run_failure(path) if path in unfit else ""), errors.get(path, ""))
        for path, refusal in refusals(paths).items()
    }


def run_failure(path):
    ends = {end.name: end.type.tensor_type for end in onnx.load(path).graph.input}
    shapes = {name: [dim.dim_value or 2 for dim in own.shape.dim] for name, own in ends.items()}
    try:
        onnx_models.run(
            path, {n: np.ones(shapes[n], onnx.helper.tensor_dtype_to_np_dtype(t.elem_type)) for n, t in ends.items()}
        )
    except Exception as error:
        return str(error)
    return ""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Files, in groups."""
    folder = tmp_path_factory.mktemp("healthy")
    cases = node_models()[:: 1 if FULL else 6]
    generated = [(f"random_{seed}", onnx_models.random_model(seed)[0], None) for seed in range(10)]
    for name, model, _ in cases + generated:
        onnx.save(model, folder / f"{name}.onnx")
    groups = {"node": sorted(folder.glob("test_*")), "random": sorted(folder.glob("random_*"))}
    return groups | {"torch": oracle.torch_exports()} | ({"hub": oracle.hub_models()} if FULL else {})


def test_no_model_that_loads_gets_an_error(repo, models):
    found = verdicts(repo, [path for paths in models.values() for path in paths])
    assert {path: ours for path, (theirs, ours) in found.items() if ours and not theirs} == {}
    missed = {path: theirs[-200:] for path, (theirs, ours) in found.items() if theirs and not ours}
    print(len(found), sum(bool(theirs) for theirs, _ in found.values()), missed)
    assert len(missed) <= 0.02 * len(found)


def mutants(models, ways, count, folder):
    rng = random.Random(0)
    loading = {group: [p for p, why in refusals(paths).items() if not why] for group, paths in models.items()}
    shares = [{"node": 60, "random": 10, "torch": 29, "hub": 1}[group] for group in loading]
    paths = []
    while len(paths) < count:
        source, way = rng.choice(rng.choices(list(loading.values()), shares)[0]), rng.choice(ways)
        model = onnx.load(source)
        try:
            way(model, rng)
        except IndexError:
            continue
        paths.append(folder / f"{way.__name__}-{len(paths)}-{os.path.basename(source)}")  # noqa: PTH119
        paths[-1].write_bytes(model.SerializeToString())
    return paths


@pytest.mark.parametrize("ways", ["WAYS", "LATER_WAYS"])
def test_refusals_are_foreseen_and_errors_are_true(repo, models, tmp_path, ways):
    count = (2000 if FULL else 200) // (1 if ways == "WAYS" else 2)
    found = verdicts(repo, mutants(models, getattr(onnx_breakage, ways), count, tmp_path))
    counts = Counter((bool(theirs), bool(ours)) for theirs, ours in found.values())
    for path, (theirs, ours) in found.items():
        if bool(theirs) != bool(ours):
            print("MISSED" if theirs else "FALSE", path.rpartition("/")[2], (theirs or ours)[-230:].replace("\n", " "))
    print(counts)
    assert counts[True, True] >= 0.99 * (counts[True, True] + counts[False, True])
    assert counts[True, True] >= 0.95 * (counts[True, True] + counts[True, False])
    assert counts[False, False] > count / 20


def test_no_form_that_onnx_refuses_and_onnxruntime_runs_gets_an_error(repo, tmp_path):
    (folder := tmp_path / "forms").mkdir()
    subprocess.run([sys.executable, "-m", "scripts.onnx_forms", folder, "1" if FULL else "3"], cwd=ROOT, check=True)
    findings = repo.audit(folder, target="onnxruntime", ignore=NOT_ABOUT_LOADING)
    errors = findings[findings["severity"] == "error"]
    print(len(findings.attrs["paths"]), "of them run")
    assert len(findings.attrs["paths"]) > (50 if FULL else 15) and not findings.attrs["unreadable"]
    assert dict(zip(errors["program"], errors["message"], strict=True)) == {}


@pytest.mark.skipif(not FULL, reason="needs OPGRAPH_FULL=1")
def test_published_models_pass_the_gate_from_a_hubs_cache(opgraph):
    opgraph("audit", *oracle.hub_models(), *oracle.speech_models(), "--target", "onnxruntime", "--fail-on", "error")


def test_attention_with_an_integer_mask_runs_as_a_function(repo, tmp_path):
    text = "g (float[1, 1, 2, 4] x, int64[2, 2] mask) => (float[1, 1, 2, 4] y) { y = Attention(x, x, x, mask) }"
    assert verdicts(repo, [path := onnx_models.save(tmp_path / "m.onnx", text, 10, '"": 23')]) == {str(path): ("", "")}


def test_the_ops_that_onnxruntime_adds_to_the_default_domain():
    standard = {(schema.name, schema.since_version) for schema in onnx.defs.get_all_schemas_with_history()}
    own = [s for s in registry.get_all_operator_schema() if not s.domain and (s.name, s.since_version) not in standard]
    assert {schema.name for schema in own} == RUNTIME_OPS.keys(), onnxruntime.__version__
    assert {s.name: s.since_version - 1 for s in own if s.deprecated}.items() <= RUNTIME_OPS.items()
