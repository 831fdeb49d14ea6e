"""The JSON for Model Explorer, against that viewer's own classes."""

import dataclasses
import json
import runpy
import subprocess
import sys
import typing
import zipfile

import pytest

from tests.conftest import EXAMPLES, ROOT


@pytest.fixture(scope="module")
def schema():
    """One file of its package, which is fetched without its dependencies and is not installed."""
    folder = ROOT / ".cache" / "model-explorer"
    if not any(folder.glob("*.whl")):
        command = ["-m", "pip", "download", "--quiet", "--no-deps", "-d", folder, "ai-edge-model-explorer==0.1.34"]
        subprocess.run([sys.executable, *command], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return runpy.run_path(wheel.extract("model_explorer/graph_builder.py", folder))


def check(data, type_, schema):
    if isinstance(data, list):
        for item in data:
            check(item, typing.get_args(type_)[0], schema)
    elif isinstance(data, dict):
        class_ = next(filter(dataclasses.is_dataclass, [type_, *typing.get_args(type_)]))
        class_(**data)
        for key, value in data.items():
            check(value, typing.get_type_hints(class_, schema)[key], schema)
    else:
        assert isinstance(data, type_)


def test_each_op_has_its_findings_cost_state_and_differences(opgraph, schema, tmp_path):
    old, new = EXAMPLES / "classifier_program_desc", EXAMPLES / "dropout_in_training_mode"
    opgraph("draw", new, "--against", old, "--grad", "-o", tmp_path / "graph.json")
    collection = json.loads((tmp_path / "graph.json").read_text())
    check(collection, schema["GraphCollection"], schema)
    nodes = collection["graphs"][0]["nodes"]
    facts = {node["label"]: {pair["key"]: pair["value"] for pair in node["attrs"]} for node in nodes}
    assert facts["dropout"]["error"].startswith("training-mode-op") and facts["dropout"]["diff"] == "added"
    assert facts["conv2d"]["state"] == "on the gradient path" and "MACs" in facts["conv2d"]
    assert {edge["sourceNodeId"] for node in nodes for edge in node["incomingEdges"]} < {node["id"] for node in nodes}
    printed = opgraph("draw", EXAMPLES / "refinement_loop", "--format", "model-explorer").stdout
    check(json.loads(printed), schema["GraphCollection"], schema)
