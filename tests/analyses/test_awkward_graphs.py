"""Graphs that made a walk explode give the right answer, in little memory and without spilling much."""

import json
import re

import numpy as np
import pytest

from analyzer import Repository
from benchmarks import awkward
from tests.onnx_models import run


@pytest.mark.parametrize(
    ("shape", "size"), [(awkward.long, 4000), (awkward.wide, 2000), (awkward.unrolled, 1000), (awkward.functions, 2000)]
)
def test_a_change_at_the_end_of_a_repetitive_graph_is_found_alone(db, tmp_path, monkeypatch, shape, size):
    monkeypatch.setenv("OPGRAPH_MEMORY", "500MB")
    old, new = (
        awkward.write(tmp_path / "old.onnx", shape, size),
        awkward.write(tmp_path / "new.onnx", shape, size, "end"),
    )
    with Repository(db) as repo:
        assert sorted(repo.diff(old, new)[["change", "name"]].values.tolist()) == [["added", "Tan"], ["removed", "Sin"]]


@pytest.mark.parametrize("shape", [awkward.nested, awkward.calls])
def test_deep_nesting_is_counted_exactly(repo, tmp_path, shape):
    path = awkward.write(tmp_path / "m.onnx", shape, 30)
    assert repo.cost(path)["macs"].tolist() == [16 * 2**30 + 16] and repo.audit(path).empty


def test_loops_whose_shapes_never_settle_are_unknown_and_not_slow(repo, tmp_path):
    def growing(depth):
        parts = awkward.nested(depth)
        (loop,) = (node for node in parts.nodes if node.op_type == "Loop")
        while loop:
            body = loop.attribute[0].g
            for end in (body.input[2], body.output[1]):
                end.type.tensor_type.ClearField("shape")
            sine = next(node for node in body.node if node.op_type == "Sin")
            sine.CopyFrom(awkward.helper.make_node("Concat", [*sine.input] * 2, sine.output, axis=0))
            loop = next((node for node in body.node if node.op_type == "Loop"), None)
        return parts

    assert repo.cost(awkward.write(tmp_path / "m.onnx", growing, 25))["macs"].isna().all()


def test_a_model_is_split_between_calls_of_its_functions(repo, tmp_path):
    path, x = awkward.write(tmp_path / "m.onnx", awkward.functions, 4), np.float32([[1, 2, 3, 4]])
    cuts = repo.program(path).cuts()
    assert [names[0] for names in cuts["tensors"]] == ["h", "v0", "v1", "v2", "v3"] and cuts["macs_after"].isna()[0]
    first, second = repo.program(path).split(at="v1").save(tmp_path / "stages")["path"]
    assert np.array_equal(run(second, run(first, {"x": x}))["y"], run(path, {"x": x})["y"])


def test_a_dense_block_is_drawn_with_its_shortest_lines_and_says_so(repo, tmp_path):
    dot = repo.program(awkward.write(tmp_path / "m.onnx", awkward.dense, 1250)).draw().dot
    left_out, total = (int(text.replace(",", "")) for text in re.search(r"([\d,]+) longest of ([\d,]+)", dot).groups())
    assert dot.count(" -> ") == total - left_out < 600


@pytest.mark.parametrize(("shape", "size"), [(awkward.functions, 150), (awkward.unrolled, 300)])
def test_a_diff_never_joins_every_node_with_every_other(repo, tmp_path, shape, size):
    def row_counts(operator):
        yield operator["intermediate_rows"]
        for child in operator.get("children", []):
            yield from row_counts(child)

    # DuckDB's order of joins depends on the tables' sizes, and these sizes tempt it to start with the two sides.
    repo.ingest(awkward.write(tmp_path / "old.onnx", shape, size))
    repo.ingest(awkward.write(tmp_path / "new.onnx", shape, size, "middle"))
    profile = repo.sql("EXPLAIN (ANALYZE, FORMAT JSON) FROM differences(1, [2])")["explain_value"][0]
    assert max(row_counts(json.loads(profile)["operator"][0])) < 100_000
