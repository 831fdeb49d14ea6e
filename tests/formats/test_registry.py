"""A format from outside the package needs one class, and a source of bytes need not be a file on disk."""

import zipfile

import pytest

from analyzer._formats import registry
from analyzer._formats.format import Format, head_of
from analyzer._model.builder import GraphBuilder
from analyzer._model.catalog import OpInfo
from analyzer._model.rows import Input, Output, Use, ValueType
from tests.conftest import EXAMPLES
from tests.model.test_outputs import with_external_data


class Toy(Format):
    """A line is `RESULT OP OPERAND...`. The op `input` has no operands, and the last result is the output."""

    name, title, suffixes = "toy", "Toy", (".toy",)

    def recognises(self, head):
        return head.startswith(b"toy\n")

    def read(self, content):
        builder, values = GraphBuilder("toy", "toy"), {}
        graph = builder.graph
        for name, op_type, *operands in map(str.split, content.data.decode().splitlines()[1:]):
            op = builder.op(OpInfo(op_type, op_type, "input" if op_type == "input" else "compute"))
            graph.uses += [Use(op.op_id, values[read].value_id, None, 0, k) for k, read in enumerate(operands)]
            value = values[name] = builder.value(name, "result", op.op_id, ValueType("tensor"), position=0)
            graph.inputs += [Input(len(graph.inputs), name, value.value_id)] * (op_type == "input")
        graph.outputs.append(Output(0, name, value.value_id))
        return graph

    def write(self, source, edit, create):
        header, *lines = source.data.splitlines(keepends=True)
        create(".toy").writelines([header, *(lines[op_id] for op_id in sorted(edit.ops))])
        return []


@pytest.fixture
def toy():
    registry.register(Toy())
    yield
    del registry.FORMATS["toy"]


def test_a_toy_format_is_ingested_audited_and_pruned(repo, toy, tmp_path):
    (path := tmp_path / "net.toy").write_text("toy\nx input\nunread sin x\nh relu x\ny add h x\n")
    assert list(repo.ingest(path)["status"]) == ["stored"]
    assert list(repo.audit(path, select="dead-code")["message"]) == ["sin reaches no output."]
    assert set(repo.audit(path, target="paddle2onnx")["rule"]) >= {"dead-code", "format-not-readable"}
    (written,) = repo.program(path).prune("h").save(tmp_path / "front").files
    assert written.read_text() == "toy\nx input\nh relu x\n"


def test_a_member_of_an_archive_reads_like_a_file(tmp_path):
    def graph(file, sidecars):
        format = registry.format_of(head_of(file))
        return format.read(format.gather(file, file.read_bytes(), [file.parent / name for name in sidecars]))

    (tmp_path / "onnx").mkdir()
    models = {
        with_external_data(tmp_path / "onnx/model.onnx", "data"): [],
        EXAMPLES / "classifier_program_desc/model.pdmodel": ["model.pdiparams.info"],
    }
    for path, sidecars in models.items():
        with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
            for neighbour in path.parent.iterdir():
                archive.write(neighbour, f"inside/{neighbour.name}")
        assert graph(zipfile.Path(tmp_path / "archive.zip", f"inside/{path.name}"), sidecars) == graph(path, sidecars)
