"""A user's own recursion over `dependencies`, against `upstream` and `downstream`."""

import random

import onnx

from tests.analyses.test_liveness import DescMaker, PirMaker
from tests.conftest import EXAMPLES
from tests.onnx_models import random_model, save
from tests.tools import FULL

WITH_FUNCTION = """
g (float[2] x, float[2] z) => (float[2] y, float[2] w) { y, w = local.pair(x, z) }
<domain: "local", opset_import: ["": 18]>
pair (a, b) => (c, d) { c = Relu(a)  d = Add(a, b) }
"""
# One root in each program at a time: their walks cannot meet, so one query compares them all.
ROOTS = """
CREATE TEMP TABLE roots AS
SELECT arg_min(value_id, hash(value_id, $turn)) AS value_id FROM ssa_values GROUP BY program_id;
WITH RECURSIVE edge AS MATERIALIZED (FROM dependencies), reached (value_id) AS (
    FROM roots UNION SELECT edge.{to} FROM reached JOIN edge ON reached.value_id = edge.{start}
)
SELECT
    (SELECT list(value_id ORDER BY value_id) FROM reached),
    (SELECT list(value_id ORDER BY value_id) FROM {macro}('roots'))
"""


def assert_same_reach(repo, turns):
    for macro, start, to in (("upstream", "value_id", "source_id"), ("downstream", "source_id", "value_id")):
        for turn in range(turns):
            ((own, ours),) = repo.rows(ROOTS.format(macro=macro, start=start, to=to), {"turn": turn}).rows
            assert own == ours


def test_a_recursion_reaches_what_the_macros_do(repo, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for seed in range(200 if FULL else 25):
        onnx.save(random_model(seed)[0], folder / f"{seed}.onnx")
        for maker in (DescMaker, PirMaker):
            (made := maker(random.Random(seed))).program()
            made.file.save(folder / f"{maker.__name__}{seed}.bin")
    save(folder / "function.onnx", WITH_FUNCTION, opsets='"": 18, "local": 1')
    assert "unreadable" not in set(repo.ingest(folder, EXAMPLES)["status"])
    reasons = {reason for (reason,) in repo.rows("SELECT reason FROM dependencies").rows}
    assert reasons >= {"operand", "control", "enter", "repeat", "yield", "bypass", "condition"}
    assert repo.rows("FROM in_place_writes").rows
    assert_same_reach(repo, 50 if FULL else 8)


def test_on_real_programs(corpus_repo):
    assert_same_reach(corpus_repo, 20 if FULL else 1)
