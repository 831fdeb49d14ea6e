"""A fix mends what it says, deletes nothing that was meant, and is offered only where it works."""

import base64
import gzip
import re
import shlex
import shutil
from collections import defaultdict
from itertools import count

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, weight_record
from tests.onnx_models import save
from tests.tools import FULL

FROZEN_MEAN = """g (float[1, L, 2] x) => (float[1, 2] y) <int64[3] s = {1, 4, 2}, int64[1] along = {1}, float n = {4}> {
    r = Reshape(x, s)  total = ReduceSum <keepdims = 0> (r, along)  y = Div(total, n) }"""
BAKED = "float[1, 4] example = {1, 2, 3, 4}"
ONLY_LOOKS_DEAD = {
    "nothing defines scores": "g (float[1, 4] x) => (float[1, 4] y) { logits = Relu(x)  y = Sigmoid(scores) }",
    "no input reaches": f"g (float[2, 4] x) => (float[1, 4] y) <{BAKED}> {{ h = Relu(x)  y = Sigmoid(example) }}",
    "the constant example has its type and shape": f"""g (float[1, 4] x, float[n, 4] mask) => (float[1, 4] y)
        <{BAKED}> {{ m = Relu(mask)  y = Mul(x, example) }}""",
}


@pytest.mark.parametrize("fix", ["all", "frozen-dynamic-dim"])
def test_a_frozen_length_with_a_literal_in_doubt_stays(opgraph, tmp_path, fix):
    path = save(tmp_path / "m.onnx", FROZEN_MEAN)
    assert "To fix it" not in opgraph("audit", path).stdout
    said = opgraph("edit", path, "--fix", fix, "-o", tmp_path / "new", status=1).stderr
    assert "frozen-dynamic-dim stays" in said and "Div, op 2" in said and not list(tmp_path.glob("new*"))
    opgraph("edit", path, "--fix", fix, "--keep", "Div", "-o", tmp_path / "new")


def test_an_error_that_stays_is_listed_and_gives_status_1(opgraph, tmp_path):
    text = "g (float[2] x) => (float[2] y) <float[2] w = {1, nan}> { unread = Neg(x)  y = Mul(x, w) }"
    command = "edit", save(tmp_path / "m.onnx", text), "--fix", "all"
    for said in (opgraph(*command, status=1).stderr, opgraph(*command, "-o", tmp_path / "new", status=1).stderr):
        assert "1 finding stays:\n  error weights-not-finite" in said
    assert len(onnx.load(tmp_path / "new.onnx").graph.node) == 1


@pytest.mark.parametrize("fix", ["dead-code", "unused-input"])
@pytest.mark.parametrize("cause", ONLY_LOOKS_DEAD)
def test_what_only_looks_dead_is_not_dropped(repo, tmp_path, cause, fix):
    program = repo.program(path := save(tmp_path / "m.onnx", ONLY_LOOKS_DEAD[cause]))
    findings = repo.audit(path, select=fix)
    assert len(findings) and repo.fixable(findings).empty
    with pytest.raises(OpgraphError, match=cause):
        program.edit(fix=fix)
    assert program.edit(fix="all").changes.empty


def test_dead_code_goes_even_if_it_reads_an_undefined_name(repo, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { unread = Neg(gone)  y = Relu(x) }")
    assert repo.program(path).edit(fix="dead-code").audit().empty


def test_twins_are_shared_only_if_the_weights_that_are_written_are_equal(repo, tmp_path):
    d, shape = Desc(), (512, 512)
    d.op("matmul_v2", {"X": d.feed("x", shape=[1, 512]), "Y": d.parameter("a", shape=shape)}, {"Out": d.var("h")})
    d.op("matmul_v2", {"X": "h", "Y": d.parameter("b", shape=shape)}, {"Out": d.var("y")})
    d.fetch("y")
    path, start = d.save(tmp_path / "m.pdmodel"), weight_record(1, shape)[:-4] + np.float32(2).tobytes()
    path.with_suffix(".pdiparams").write_bytes(start * 2)
    (trained := tmp_path / "trained.pdiparams").write_bytes(start + weight_record(3, shape))
    (copy := tmp_path / "copy.pdiparams").write_bytes(start * 2)
    for weights, expected in ((trained, trained.read_bytes()), (copy, start)):
        saved = repo.program(path).edit(fix="all", weights=weights).save(tmp_path / "new")
        assert saved.files[1].read_bytes() == expected


def test_no_note_keeps_a_local_path(repo, tmp_path):
    text = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { h = Mul(x, w)  y = LeakyRelu <alpha = 0.1> (h) }"
    for place in range(9):
        model = onnx.load(path := save(tmp_path / f"{place}.onnx", text))
        graph = model.graph
        holders = [model, graph, graph.input[0], graph.output[0], graph.initializer[0], graph.node[1].attribute[0]]
        notes = ["trained on /home/ada/data/coco.yaml", r"C:\Users\ada\net.py", "cwd=/Users/ada", "/srv/ada/best.pt"]
        if place < len(holders):
            holders[place].doc_string = [*notes, 'File "/home/ada/net.py", line 3', "/home/ada/net.py:3"][place]
        else:
            holder = [model, graph.output[0], graph.node[0]][place - len(holders)]
            holder.metadata_props.add(key="data", value=notes[place % 4])
        model.metadata_props.add(key="layer", value="/encoder/layer.0/attention/MatMul")
        onnx.save(model, path)
        new = repo.program(path).edit(fix="source-path-leak").save(tmp_path / f"new_{place}").files[0]
        assert b"ada" not in new.read_bytes() and b"/encoder/layer.0/attention/MatMul" in new.read_bytes(), place
        assert repo.audit(new, select="source-path-leak").empty


def test_pages_and_pictures_hold_no_home_path(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    model = onnx.load(path := save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { d = Neg(x)  y = Relu(x) }"))
    for node in model.graph.node:
        node.doc_string = 'File "/home/ada/net.py", line 3'
    onnx.save(model, path)
    page, program = repo.report(repo.audit(path)).html, repo.program(path)
    graph = gzip.decompress(base64.b64decode(re.search(r'id="graphs"[^>]*>([^<]*)', page)[1])).decode()
    for text in (page, graph, program.draw().dot, program.model_explorer().json):
        assert "/home/ada" not in text and "~/net.py" in text


def mended_by_the_command(repo, finding, folder):
    targets = [finding.target] if isinstance(finding.target, str) else []
    saved = repo.program(finding.path).edit(fix=finding.rule, target=targets).save(folder / "fixed")
    left = repo.audit(saved.files[0], select=finding.rule, target=targets, save=False)
    return left[(left["severity"] != "not-checked")]


def test_each_fix_that_is_offered_mends_its_finding(corpus, repo, tmp_path):
    findings = repo.audit(corpus, corpus.parent / "cases", EXAMPLES, target=["paddle2onnx", "paddle-lite"], save=False)
    offered = repo.fixable(findings)
    assert {"dead-code", "frozen-dynamic-dim", "training-mode-op", "unsupported-op-form"} <= set(offered["rule"])
    groups = offered.groupby(["path", "rule", "target"], dropna=False)
    turns = defaultdict(count)
    for number, ((path, rule, target), own) in enumerate(groups):
        if FULL or next(turns[rule, str(target)]) % 24 == 0:
            left = mended_by_the_command(repo, next(own.itertuples()), tmp_path / str(number))
            assert set(left["message"]).isdisjoint(own["message"]), (path, rule)
            assert len(left) <= len(findings.query("path == @path and rule == @rule")) - len(own), (path, rule)
    print(f"{len(offered)} findings are offered a fix, in {len(groups)} commands")


def test_the_command_that_an_audit_ends_with_can_be_run_on_its_own_result(opgraph, tmp_path):
    shutil.copy(
        save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { d = Neg(x)  y = Relu(x) }"), tmp_path / "fixed.onnx"
    )
    command = opgraph("audit", "fixed.onnx", cwd=tmp_path).stdout.splitlines()[-1].removeprefix("To fix it: opgraph ")
    opgraph(*shlex.split(command), cwd=tmp_path)
    assert "no findings" in opgraph("audit", "fixed_again.onnx", cwd=tmp_path).stdout
