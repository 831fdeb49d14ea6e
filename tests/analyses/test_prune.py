import json
import shutil
import struct
import subprocess
import sys

import pytest

from analyzer import NotFound, OpgraphError
from analyzer._formats.paddle import messages
from tests.conftest import EXAMPLES, ROOT
from tests.docs import run_examples
from tests.fabricate import Desc, Pir, weight_record
from tests.tools import FULL


def kinds(part):
    return [op_type.rpartition(".")[2] for op_type in part.ops["op_type"]]


def root_ops(path):
    return json.loads(path.read_text())["program"]["regions"][0]["blocks"][0]["ops"]


@pytest.fixture
def two_layers(tmp_path):
    """Sorted as text, w_10 comes before w_9."""
    d = Desc()
    d.feed("x")
    d.op("matmul_v2", {"X": "x", "Y": d.parameter("w_9")}, {"Out": "hidden"})
    d.op("matmul_v2", {"X": "hidden", "Y": d.parameter("w_10")}, {"Out": "y"})
    d.fetch("y")
    path = d.save(tmp_path / "source" / "model.pdmodel")
    path.with_suffix(".pdiparams").write_bytes(weight_record(10) + weight_record(9))
    return path


def test_an_in_place_write_whose_result_is_unused_is_kept(repo, tmp_path):
    p = Pir()
    x = p.op("sin", p.data("x"))
    p.op("relu_", x)
    p.fetch(p.op("cos", x))
    p.op("scale_", x, p.full(2))
    assert kinds(repo.program(p.save(tmp_path / "p.json")).prune()) == ["data", "sin", "relu_", "cos", "fetch"]


def test_work_for_an_unused_result_of_a_branch_goes(repo, tmp_path):
    p = Pir()
    x = p.data("x")

    def arm():
        p.op("exp", x)
        return [p.op("tanh", x), p.op("sin", x)]

    p.fetch(p.branch(p.data("go", "bool"), arm, arm, results=2)[1])
    part = repo.program(p.save(tmp_path / "p.json")).prune()
    assert kinds(part) == ["data", "data", "if", "sin", "yield", "sin", "yield", "fetch"]
    branch = root_ops(part.save(tmp_path / "cut").files[0])[2]
    assert len(branch["O"]) == len(branch["OA"][0]["AT"]["D"]) == 1
    assert [len(region["blocks"][0]["ops"][-1]["I"]) for region in branch["regions"]] == [1, 1]


def test_an_unused_loop_variable_goes_but_one_that_steers_the_loop_stays(repo, tmp_path):
    p = Pir()
    x, go = p.data("x"), p.data("go", "bool")

    def body(counter, unused, kept):
        return [p.op("isnan", counter), p.op("ceil", counter), p.op("exp", unused), p.op("sin", kept)]

    p.fetch(p.loop(go, [p.op("floor", x), p.op("tanh", x), p.op("cos", x)], body)[2])
    part = repo.program(p.save(tmp_path / "p.json")).prune()
    assert {"floor", "ceil", "sin", "cos"} <= set(kinds(part)) and not {"tanh", "exp"} & set(kinds(part))
    loop = next(op for op in root_ops(part.save(tmp_path / "cut").files[0]) if op["#"] == "1.while")
    block = loop["regions"][0]["blocks"][0]
    assert [len(items) for items in (loop["I"], loop["O"], block["args"], block["ops"][-1]["I"])] == [3, 2, 2, 3]


def test_a_write_through_shared_memory_keeps_the_op_that_shared_it(repo, tmp_path):
    d = Desc()
    d.op("sin", {"X": d.feed("x")}, {"Out": "a"})
    d.op("share_data", {"X": "a"}, {"Out": "b"})
    d.op("cos", {"X": "x"}, {"Out": "b"})
    d.fetch("a")
    assert "share_data" in kinds(repo.program(d.save(tmp_path / "p.pdmodel")).prune())


def test_memory_that_is_shared_late_in_one_round_of_a_loop_is_shared_early_in_the_next(repo, tmp_path):
    p = Pir()
    go, outer = p.data("go", "bool"), p.data("outer")

    def body(carried, total):
        p.op("relu_", carried)
        return [go, outer, p.op("add", total, outer)]

    p.fetch(p.loop(go, [p.data("a"), p.data("b")], body)[1])
    d = Desc()
    for name in ("go", "outer", "carried"):
        d.feed(name)
    with d.body("while", "go"):
        d.op("sin", {"X": "outer"}, {"Out": "outer"})
        d.op("relu", {"X": "carried"}, {"Out": "carried"})
        d.op("cos", {"X": "outer"}, {"Out": d.var("local")})
        d.op("assign", {"X": "local"}, {"Out": "go"})
        d.op("share_data", {"X": "outer"}, {"Out": "carried"})
    d.fetch("go")
    assert "relu_" in kinds(repo.program(p.save(tmp_path / "p.json")).prune())
    assert "relu" in kinds(repo.program(d.save(tmp_path / "d.pdmodel")).prune())


def test_the_effects_option(repo, tmp_path):
    d = Desc()
    d.op("elementwise_add", {"X": d.feed("x"), "Y": d.var("calls", persistable=True)}, {"Out": "y"})
    d.op("increment", {"X": "calls"}, {"Out": "calls"})
    d.op("print", {"In": "x"}, {"Out": "shown"})
    d.fetch("y")
    program = repo.program(d.save(tmp_path / "p.pdmodel"))
    extra = {e: {"increment", "print"} & set(kinds(program.prune(effects=e))) for e in ("none", "state", "all")}
    assert extra == {"none": set(), "state": {"increment"}, "all": {"increment", "print"}}
    assert program.prune().notes == ["Dropped with their side effects: 1 print. `--effects all` keeps them."]
    with pytest.raises(OpgraphError, match="state, all or none"):
        program.prune(effects="some")


def test_keeping_all_effects_gives_the_live_ops(corpus_repo):
    sliced = "sliced_ops((SELECT list(value_id) FROM outputs), effects := 'all')"
    live = "live_ops JOIN ops USING (program_id, op_id) SEMI JOIN outputs USING (program_id) WHERE category <> 'output'"
    ours, wanted = (set(corpus_repo.rows(f"SELECT op_id FROM {source}").rows) for source in (sliced, live))
    assert ours == wanted and len(ours) > 10_000


def test_what_stays_in_training_mode_is_said(repo):
    part = repo.program(EXAMPLES / "dropout_in_training_mode" / "model.pdmodel").prune()
    assert part.notes[0].startswith("Still in training mode: 1 dropout.")


def test_why_gives_a_path_through_a_loop(repo):
    program = repo.program(EXAMPLES / "refinement_loop" / "model.json")
    path = program.prune().why("%4")
    assert list(path["value"]) == ["%4", "%21", "%22", "%23", "%14", "%26", "%27"]
    assert list(path["reason"].iloc[[3, -1]]) == ["yield", "target"]
    with pytest.raises(NotFound, match="not in the slice"):
        program.prune(to="%10").why("%4")


def test_bad_bounds_say_what_to_do(repo, tmp_path):
    looping = repo.program(EXAMPLES / "refinement_loop" / "model.json")
    with pytest.raises(OpgraphError, match=r"inside the body of a pd_op.while .* its results: %13#0, %14#0"):
        looping.prune(to="%21")
    with pytest.raises(NotFound, match="Close matches: signal"):
        looping.prune(from_="singal")
    p = Pir()
    left = p.op("sin", p.data("x"))
    p.fetch(p.op("add", left, p.data("mask")))
    with pytest.raises(OpgraphError, match=r"cut it too are mask\. Add them with --from"):
        repo.program(p.save(tmp_path / "p.json")).prune(from_=f"%{left}")
    del p.root[-1]
    with pytest.raises(OpgraphError, match="declares no outputs"):
        repo.program(p.save(tmp_path / "p.json")).prune()


def test_a_value_that_shares_memory_with_one_that_is_read_later_cannot_be_fed(repo, tmp_path):
    p = Pir()
    x = p.op("sin", p.data("x"))
    either = p.branch(p.data("go", "bool"), lambda: [x], lambda: [p.op("cos", x)])
    p.op("relu_", either)
    p.fetch(p.op("exp", x))
    part = repo.program(p.save(tmp_path / "p.json")).prune(from_=["x", f"%{either}#0"])
    with pytest.raises(OpgraphError, match="may share memory"):
        part.save(tmp_path / "cut")
    assert not list(tmp_path.glob("*cut*"))


def test_a_model_cannot_end_at_what_only_one_side_of_a_branch_writes(repo, tmp_path):
    d = Desc()
    d.var("side")
    with d.body("conditional_block", d.feed("go", "bool")):
        d.op("assign", {"X": "go"}, {"Out": "side"})
    with pytest.raises(OpgraphError, match="only if its branch runs"):
        repo.program(d.save(tmp_path / "p.pdmodel")).prune(to="side").save(tmp_path / "cut")


def test_a_target_that_is_overwritten_later_is_copied(repo, tmp_path):
    d = Desc()
    d.op("sin", {"X": d.feed("x")}, {"Out": "y"})
    d.op("relu", {"X": "y"}, {"Out": "y"})
    d.fetch("y")
    saved = repo.program(d.save(tmp_path / "p.pdmodel")).prune(to=["y#0", "y"]).save(tmp_path / "cut")
    assert saved.outputs == ["y.v0", "y"]
    assert [op.op_type for op in repo.program(saved.files[0]).ops] == [
        "feed",
        "sin",
        "assign",
        "relu",
        "fetch",
        "fetch",
    ]


def test_fields_that_we_do_not_know_survive(repo, tmp_path):
    unknown = b"\xfa\x06\x04kept"
    d = Desc()
    d.op("sin", {"X": d.feed("x")}, {"Out": "y"})
    d.fetch("y")
    for message in (d.program, d.block, d.block.ops[1], d.block.vars[0]):
        message.MergeFromString(unknown)
    saved = repo.program(d.save(tmp_path / "d.pdmodel")).prune().save(tmp_path / "cut")
    assert saved.files[0].read_bytes().count(unknown) == 4
    p = Pir()
    p.fetch(p.op("sin", p.data("x")))
    p.root[1]["extra"] = "kept"
    assert root_ops(repo.program(p.save(tmp_path / "p.json")).prune().save(tmp_path / "cut2").files[0])[1] == p.root[1]


def test_weights_are_cut_to_the_kept_parameters(repo, two_layers, tmp_path):
    program = repo.program(two_layers)
    assert program.prune(to="hidden").save(tmp_path / "a").files[1].read_bytes() == weight_record(9)
    assert program.prune(from_="hidden").save(tmp_path / "b").files[1].read_bytes() == weight_record(10)
    fed = program.prune(from_=["hidden", "w_10"]).save(tmp_path / "b")
    assert (fed.inputs, list(tmp_path.glob("b.*"))) == (["hidden", "w_10"], [tmp_path / "b.pdmodel"])


def test_weights_in_a_folder_or_under_another_name(repo, two_layers, tmp_path):
    part, both = repo.program(two_layers).prune(), weight_record(10) + weight_record(9)
    elsewhere = two_layers.with_suffix(".pdiparams").rename(tmp_path / "elsewhere")
    saved = part.save(tmp_path / "cut")
    assert len(saved.files) == 1 and "only the graph was written" in saved.notes[0]
    assert part.save(tmp_path / "cut", weights=elsewhere).files[1].read_bytes() == both
    for number in (9, 10):
        two_layers.with_name(f"w_{number}").write_bytes(weight_record(number, lod=[0, 2]))
    assert part.save(tmp_path / "cut").files[1].read_bytes() == b"".join(weight_record(n, lod=[0, 2]) for n in (10, 9))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (weight_record(1), "has no record for the weight 'w_9'"),
        (weight_record(1) * 3, "holds more tensors"),
        ((weight_record(1) * 2)[:-1], "ends inside the weight 'w_9'"),
        (weight_record(1, shape=(3, 2)) * 2, r"shape \[3, 2\] where the weight 'w_10' has \[2, 2\]"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["few", "many", "short", "shape", "pointer"],
)
def test_wrong_weights_are_refused_and_an_earlier_save_stays(repo, two_layers, tmp_path, content, cause):
    part = repo.program(two_layers).prune()
    before = {path: path.read_bytes() for path in part.save(tmp_path / "out" / "cut").files}
    two_layers.with_suffix(".pdiparams").write_bytes(content)
    with pytest.raises(OpgraphError, match=cause):
        part.save(tmp_path / "out" / "cut")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_the_source_is_never_overwritten(repo, two_layers, tmp_path):
    (tmp_path / "link").symlink_to(two_layers.parent)
    renamed = shutil.copy(two_layers, two_layers.with_suffix(".desc"))
    with pytest.raises(OpgraphError, match="never overwritten"):
        repo.program(two_layers).prune().save(tmp_path / "link" / "model")
    two_layers.unlink()
    with pytest.raises(OpgraphError, match=r"model\.pdiparams: it is an input"):
        repo.program(renamed).prune().save(two_layers.with_suffix(""))


def test_a_changed_source_is_refused_and_twins_must_be_told_apart(repo, two_layers, tmp_path):
    part = repo.program(two_layers).prune()
    repo.ingest(shutil.copytree(two_layers.parent, tmp_path / "tuned"))
    with pytest.raises(OpgraphError, match="2 files hold the program source"):
        repo.program("source").prune().save(tmp_path / "cut")
    two_layers.write_bytes(two_layers.read_bytes().replace(b"hidden", b"middle"))
    with pytest.raises(OpgraphError, match="has changed since it was stored"):
        part.save(tmp_path / "cut")


def test_saving_large_weights_takes_little_memory(db, tmp_path):
    rows = 2**18 if FULL else 2**16 + 2**13  # 2 GiB, or 576 MiB
    d = Desc()
    d.op("matmul_v2", {"X": d.feed("x"), "Y": d.parameter("w", shape=(rows, 2048))}, {"Out": "y"})
    d.fetch("y")
    source = d.save(tmp_path / "big.pdmodel")
    description = messages.Tensor(data_type=5, dims=(rows, 2048)).SerializeToString()
    with source.with_suffix(".pdiparams").open("wb") as file:
        file.write(struct.pack("<IQII", 0, 0, 0, len(description)) + description)
        size = file.truncate(file.tell() + rows * 2048 * 4)
    # A child's peak starts from its parent's, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "analyzer", "prune", source, "-o", tmp_path / "cut", "--db", db]
    peak_kib = int(subprocess.check_output([sys.executable, "-c", measure, *command], cwd=ROOT))
    print(f"{size:,} bytes of weights, {peak_kib // 1024} MiB at the peak")
    assert (tmp_path / "cut.pdiparams").stat().st_size == size
    (tmp_path / "cut.pdiparams").unlink()
    assert peak_kib * 1024 < 500e6


def test_the_command(opgraph, two_layers, tmp_path):
    result = opgraph("prune", two_layers, "--from", "hidden", "-o", tmp_path / "head", "--format", "json")
    assert [(row["op_type"], row["operands"]) for row in result.rows] == [
        ("matmul_v2", ["hidden", "w_10"]),
        ("fetch", ["y"]),
    ]
    assert "Inputs: hidden. Outputs: y." in result.stderr
    assert "Close matches: hidden" in opgraph("prune", two_layers, "--to", "hiden", status=2).stderr


def test_the_manual(tmp_path):
    names = run_examples("docs/guides/pruning.md", tmp_path)
    assert names["front"].outputs == names["back"].inputs == ["v10"]
