"""What the tests of rules share."""

import shutil

import pytest

from analyzer import Repository


class Auditor:
    """Audits fabricated programs in one database, which is much faster than a database a test."""

    def __init__(self, repository, folder):
        self.repository, self.folder, self.count = repository, folder, 0

    def save(self, program):
        """`program` is a Pir, a Desc, an ONNX model or a path."""
        if not hasattr(program, "save") and not hasattr(program, "graph"):
            return program
        self.count += 1
        path = self.folder / str(self.count) / "model"
        if hasattr(program, "save"):
            return program.save(path)
        path.parent.mkdir()
        path.with_suffix(".onnx").write_bytes(program.SerializeToString())
        return path.with_suffix(".onnx")

    def __call__(self, rule, program, **options):
        """The findings of one rule, as `severity: message`."""
        findings = self.repository.audit(self.repository.program(self.save(program)), select=rule, **options)
        return [f"{row.severity}: {row.message}" for row in findings.itertuples()]


@pytest.fixture(scope="module")
def found(tmp_path_factory, empty_database):
    folder = tmp_path_factory.mktemp("audited")
    with Repository(shutil.copy(empty_database, folder / "audited.duckdb")) as repository:
        yield Auditor(repository, folder)


def onnx_model(text):
    """From the graph in ONNX's own text syntax."""
    from onnx import parser

    return parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "local": 1, "com.vendor": 1]>\n{text}')
