"""Writes a database with every kind of stored thing, and a baseline in each format, for later versions to open.

Run `python -m tests.release_database` once for a release that adds a revision, and commit the files.
"""

import contextlib
import lzma
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections import OrderedDict
from pathlib import Path

from analyzer import Repository, Symbol, migrations
from analyzer._store.programs import insert_rows
from tests import onnx_models
from tests.conftest import EXAMPLES, ROOT

FOLDER = ROOT / "tests" / "releases"


def fill(repo):
    for name in ("refinement_loop", "dead_auxiliary_head", "detached_parameter", "classifier_program_desc"):
        shutil.copytree(EXAMPLES / name, name)
    Path("classifier_program_desc/model.pdopt").write_bytes(pickle.dumps(OrderedDict(), 2))
    Path("empty.pdmodel").touch()
    onnx_models.save("relu.onnx", "main (float[2] x) => (float[2] y) { y = Relu(x) }")
    onnx_models.save("broken.onnx", "main (float[2] x) => (int64[2] y) { y = Relu(x) }")
    onnx_models.save(
        "open.onnx", "main (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> { y = MatMul(x, w) }"
    )
    onnx_models.save("frozen.onnx", "main (float[N] x) => (float[2] y) <int64[1] s = {2}> { y = Reshape(x, s) }")
    onnx_models.save("again.onnx", "main (float[2] x) => (float[2] y) { y = Sin(x) }")
    repo.ingest("again.onnx")
    onnx_models.save("again.onnx", "main (float[2] x) => (float[2] y) { y = Tanh(x) }")
    repo.label("again", team="search")
    repo.run("open.onnx", {"x": [[1.0, 2.0]]})
    repo.compare("open.onnx", "open.onnx", {"x": [[1.0, 2.0]]})
    repo.audit(".", save="release")

    repo.program("relu.onnx").prune().save("slice")

    training = repo.program("detached_parameter")
    links = training.gradient_map()
    links.remove_op(links.gradients("linear_2.w_0")[0].producer)
    links.save("edited")
    draft = training.draft()
    draft.sweep("linear_2.w_0")
    draft.save("shard")

    with repo.tracer("step") as tracer:
        tracer.input("x", dtype="float32", shape=[8, 4])
        tracer.parameter("w")
        tracer.trace_op("matmul_v2", {"X": "x", "Y": "w"}, {"Out": "y"})
        tracer.output("y")

    # What only a live framework can observe.
    with repo.tracer("observed") as tracer:
        tracer.parameter("w")
        tracer.trace_op("relu", {"X": "w"}, {"Out": "y"})
    step = repo.program("observed")
    ids = {"program_id": step.program_id, "op_id": step.ops[0].op_id, "value_id": step.value("w").value_id}
    for table, columns, row in (
        ("event_errors", ("op_id",), {"error": "made up"}),
        ("observed_gradients", ("op_id", "value_id"), {"has_gradient": True, "gradient_norm": 0.5}),
        ("observed_parameters", ("value_id",), {"in_eval": False}),
        ("memory_versions", ("value_id",), {"memory_id": ids["value_id"], "write_count": 0}),
    ):
        insert_rows(repo._database, table, [{name: ids[name] for name in ("program_id", *columns)} | row])

    repo.statements.create()
    statements = repo.statements.create("sine")
    statements.call_api("paddle.sin", [Symbol("x")], outputs="y")
    statements.add_output("y")
    repo.statements.runtime_cache.set_origin_inputs("sine", [Symbol("x")])


def hide_paths(repo, *folders):
    columns = repo.rows(
        "SELECT schema_name || '.' || table_name, column_name FROM duckdb_columns() "
        "JOIN _internal._library ON table_name = name WHERE type = 'TABLE' AND data_type = 'VARCHAR'"
    )
    for table, column in columns.rows:
        for folder in folders:
            change = f"""SET "{column}" = replace("{column}", $folder, '/models') WHERE contains("{column}", $folder)"""
            repo._database.execute(f"UPDATE {table} {change}", folder=str(folder))


def write_baselines(revision):
    for format in ("json", "csv", "sarif"):
        audit = ("audit", "examples", "--target", "paddle2onnx", "--format", format, "--db", ":memory:")
        printed = subprocess.check_output([sys.executable, "-m", "analyzer", *audit], cwd=ROOT)
        (FOLDER / f"{revision}.baseline.{format}.xz").write_bytes(lzma.compress(printed))


if __name__ == "__main__":
    write_baselines(migrations.revisions()[-1])
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with Repository("release.duckdb") as repository:
            fill(repository)
            hide_paths(repository, scratch, ROOT)
            repository._database.execute("CREATE TABLE owners AS SELECT sha256, 'vision' AS team FROM programs")
            repository._database.execute("CREATE VIEW my_dead_ops AS FROM dead_ops")
        target = FOLDER / f"{migrations.revisions()[-1]}.duckdb.xz"
        target.write_bytes(lzma.compress(Path("release.duckdb").read_bytes()))
