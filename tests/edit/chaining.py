"""Runs stages one after another, as their manifest says."""

import json

import numpy as np

from tests import onnx_models, oracle


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def through_onnxruntime(folder, feeds):
    manifest, made = manifest_of(folder), {None: feeds}
    for stage in manifest["stages"]:
        fed = {end["name"]: made[end["from"]["stage"]][end["from"]["name"]] for end in stage["inputs"]}
        made[stage["stage"]] = onnx_models.run(folder / stage["path"], fed)
    return [made[end["from"]["stage"]][end["from"]["name"]] for end in manifest["outputs"]]


def through_paddle(version, jobs):
    """For each (folder, feeds), the outputs."""
    answers = oracle.call(
        version, "run.chains", jobs=[{"folder": folder, "feeds": feeds} for folder, feeds in jobs], timeout=3000
    )
    assert [(job[0], answer["error"]) for job, answer in zip(jobs, answers, strict=True) if answer["error"]] == []
    return [list(np.load(folder / "outputs.npz").values()) for folder, _ in jobs]


def assert_close(made, expected, label=""):
    for a, b in zip(made, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, err_msg=str(label))
