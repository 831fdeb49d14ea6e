import json
import random
from collections import Counter
from pathlib import Path

import pytest

from analyzer import Repository
from analyzer._formats.paddle import messages
from benchmarks import programs as generated
from tests import onnx_models, oracle
from tests.conftest import EXAMPLES
from tests.docs import run_examples
from tests.fabricate import Desc, Pir
from tests.oracle import zoo
from tests.tools import FULL


def rows(repo, old, new, columns=("subject", "change", "name", "property", "old", "new")):
    frame = repo.diff(old, new)[list(columns)].astype(object)
    return [tuple(row) for row in frame.where(frame.notna(), None).to_numpy()]


def hashes(repo, program):
    query = "SELECT architecture, fingerprint FROM fingerprints_of([?])"
    return repo.rows(query, [repo.program(program).program_id]).rows[0]


@pytest.fixture
def compare(repo, tmp_path):
    """Diffs two fabricated programs, and checks that their fingerprints are equal if they are."""
    paths = (tmp_path / f"program{number}" for number in range(1000))

    def run(old, new):
        old, new = (repo.program(program.save(next(paths))) for program in (old, new))
        assert old != new
        found = rows(repo, old, new)
        assert found or hashes(repo, old) == hashes(repo, new)
        return found

    return run


def chain(*types, version=4):
    p = Pir(version)
    value = p.data("x")
    for type_ in types:
        value = p.op(type_, value)
    p.fetch(value)
    return p


def test_empty_programs_are_equal(compare):
    assert compare(Pir(3), Pir(4)) == []


def test_a_program_equals_itself(repo):
    path = EXAMPLES / "refinement_loop/model.json"
    assert repo.diff(path, path).empty


def test_an_op_in_a_uniform_chain_is_one_row(compare):
    assert compare(chain(*["sin"] * 30), chain(*["sin"] * 31)) == [("op", "added", "pd_op.sin", None, None, None)]


def test_a_stretch_between_two_changes_is_still_matched(compare):
    old = chain(*["sin", "tanh"] * 15)
    new = chain(*["sin", "tanh"] * 5, "cos", *["sin", "tanh"] * 5, "exp", *["sin", "tanh"] * 5)
    assert [row[1:3] for row in compare(old, new)] == [("added", "pd_op.cos"), ("added", "pd_op.exp")]


def test_swapped_operands_show(compare):
    def build(order):
        p = Pir()
        p.fetch(p.op("subtract", *[p.data("a"), p.data("b")][::order]))
        return p

    assert compare(build(1), build(-1)) == [
        ("op", "changed", "pd_op.subtract", "x", "a", "b"),
        ("op", "changed", "pd_op.subtract", "y", "b", "a"),
    ]


def test_another_result_of_the_same_op_shows(compare):
    def build(index):
        p = Pir()
        p.fetch(p.op("relu", p.op("topk", p.data("x"), results=2)[index]))
        return p

    assert [row[:4] for row in compare(build(0), build(1))] == [("op", "changed", "pd_op.relu", "x")]


def test_a_constant_operand_is_an_argument_of_its_reader(compare):
    def build(shape):
        p = Pir()
        p.fetch(p.op("reshape", p.data("x"), p.int_array(shape)))
        return p

    assert compare(build([-1, 4]), build([1, 4])) == [("op", "changed", "pd_op.reshape", "shape", "[-1,4]", "[1,4]")]


@pytest.mark.parametrize(("factor", "bias", "count"), [(1, 0.0, 0), (2, 0.0, 2), (1, 5.0, 2)])
def test_only_a_scale_that_changes_nothing_is_ignored(compare, factor, bias, count):
    p = Pir()
    value = p.op("relu", p.data("x"))
    for _ in range(2):
        value = p.op("scale", value, p.full(factor), bias=bias)
    p.fetch(value)
    assert len(compare(chain("relu"), p)) == count


def test_defaults_and_hints_are_ignored_but_other_attributes_are_not(compare):
    def build(**attributes):
        d = Desc()
        d.op("conv2d", {"Input": d.feed("x"), "Filter": d.parameter("w")}, {"Output": "y"}, **attributes)
        d.fetch("y")
        return d

    assert compare(build(), build(groups=1, use_cudnn=True, op_role=0, fuse_relu=False)) == []
    assert compare(build(groups=1), build(groups=2, fuse_relu=True)) == [
        ("op", "changed", "conv2d", "fuse_relu", None, "true"),
        ("op", "changed", "conv2d", "groups", "1", "2"),
    ]


def test_interface_changes(compare):
    def build(*inputs):
        p = Pir()
        values = {name: p.data(name, dtype, shape) for name, dtype, shape in inputs}
        p.fetch(p.op("relu", values[min(values)]))
        return p

    old = build(("a1", "float32", [-1, 2]), ("b", "int64", [2]))
    assert compare(old, build(("b", "int32", [2]), ("a1", "float32", [1, 2]), ("c", "bool", []))) == [
        ("input", "changed", "b", "dtype", "int64", "int32"),
        ("input", "changed", "b", "position", "1", "0"),
        ("input", "changed", "a1", "position", "0", "1"),
        ("input", "changed", "a1", "shape", "[-1, 2]", "[1, 2]"),
        ("input", "added", "c", None, None, "bool []"),
    ]
    renamed = build(("a2", "float32", [-1, 2]), ("b", "int64", [2]))
    assert compare(old, renamed) == [("input", "changed", "a2", "name", "a1", "a2")]


def test_parameters_may_be_renumbered_but_not_renamed_or_frozen(compare):
    def build(name, trainable=True):
        p = Pir()
        p.fetch(p.op("matmul", p.data("x"), p.parameter(name, trainable=trainable)))
        return p

    assert compare(build("linear_0.w_0"), build("linear_12.w_0")) == []
    assert [row[3] for row in compare(build("linear_0.w_0"), build("head", False))] == ["name", "trainable"]


def test_changes_inside_bodies(compare):
    def build(then, otherwise, step):
        p = Pir()
        x, go = p.data("x"), p.data("go", "bool")
        picked = p.branch(go, lambda: [p.op(then, x)], lambda: [p.op(otherwise, x)])
        p.fetch(p.loop(go, [picked], lambda value: [go, p.op("leaky_relu", value, negative_slope=step)]))
        return p

    old = build("sin", "cos", 0.5)
    assert compare(old, build("sin", "cos", 0.25)) == [
        ("op", "changed", "pd_op.leaky_relu", "negative_slope", "0.5", "0.25")
    ]
    assert [row[1:3] for row in compare(old, build("sin", "exp", 0.5))] == [
        ("removed", "pd_op.cos"),
        ("added", "pd_op.exp"),
    ]
    assert compare(old, build("cos", "sin", 0.5))


def test_a_loop_may_list_its_variables_in_another_order(compare):
    def build(first, second):
        d = Desc()
        d.op("relu", {"X": d.feed("x")}, {"Out": first})
        d.op("tanh", {"X": "x"}, {"Out": second})
        with d.body("while", d.feed("go", "bool")):
            d.op("sin", {"X": first}, {"Out": first})
            d.op("cos", {"X": second}, {"Out": second})
        d.op("elementwise_sub", {"X": first, "Y": second}, {"Out": "y"})
        d.fetch("y")
        return d

    assert compare(build("tmp_9", "tmp_10"), build("tmp_1", "tmp_2")) == []


def test_across_formats_an_inserted_op_is_one_row(repo):
    pir, desc = EXAMPLES / "classifier_pir/model.json", EXAMPLES / "classifier_program_desc/model.pdmodel"
    assert [(row[0], row[3]) for row in rows(repo, pir, desc)] == [("output", "name")]
    noisy = rows(repo, pir, EXAMPLES / "dropout_in_training_mode/model.pdmodel")
    assert ("op", "added", "dropout") in [tuple(row[:3]) for row in noisy]


def test_onnx_settings_count_and_weights_do_not(repo, tmp_path):
    def build(name, target="2,4", setting="s", weights="1,2,3,4", op="Mul"):
        text = f"""g (float[N,4] x) => (float[2,4] z) <int64[2] {setting} = {{{target}}}> {{
            w = Constant<value = float[4] {{{weights}}}>()
            y = {op}(x, w)
            z = Reshape(y, {setting})
        }}"""
        return onnx_models.save(tmp_path / f"{name}.onnx", text)

    old, retrained = build("old"), build("retrained", setting="val_7", weights="5,6,7,8")
    assert rows(repo, old, retrained) == [] and hashes(repo, old) == hashes(repo, retrained)
    reshaped = build("reshaped", target="-1,4")
    assert rows(repo, old, reshaped) == [("op", "changed", "Reshape", "shape", "[2,4]", "[-1,4]")]
    assert hashes(repo, old) != hashes(repo, reshaped)
    assert [row[1:3] for row in rows(repo, old, build("added", op="Add"))] == [("removed", "Mul"), ("added", "Add")]


def test_weight_shapes_keep_layers_in_step_when_all_attributes_change(compare):
    def build(widths, **attributes):
        p = Pir()
        value = p.data("x")
        for width in widths:
            value = p.op("conv2d", value, p.parameter(f"w_{p.last_id}", shape=[width]), **attributes)
        p.fetch(value)
        return p

    found = compare(build([1, 2, 2, 2, 3]), build([1, 1, 1, 1, 2, 2, 2, 3], groups=2))
    assert Counter((row[0], row[1], row[3]) for row in found) == {
        ("op", "changed", "groups"): 5,
        ("op", "added", None): 3,
        ("parameter", "added", None): 3,
    }


def test_the_architecture_sees_where_a_block_is(repo, tmp_path):
    """Every op has the same surroundings in both, for ten steps around."""
    early, late = (chain(*["sin"] * before, "cos", *["sin"] * (50 - before)) for before in (20, 30))
    assert hashes(repo, early.save(tmp_path / "a"))[0] != hashes(repo, late.save(tmp_path / "b"))[0]


def test_fingerprints_do_not_depend_on_the_database_or_the_release(repo):
    repo.ingest(EXAMPLES / "unused_input")
    assert hashes(repo, EXAMPLES / "classifier_pir/model.json") == ("b2717eb5b2f9315b", "56a50f36b8fe5662")


def random_graph(rng):
    """(op type, operand indices, slope) for each op; index 0 is the input. Many ops look alike, and some are dead."""
    graph = []
    for index in range(1, rng.randint(5, 40)):
        type_ = rng.choice(["sin", "leaky_relu", "leaky_relu", "subtract", "matmul"])
        operands = [max(0, index - 1 - int(rng.expovariate(0.7))) for _ in range(1 + (type_ == "subtract"))]
        graph.append((type_, operands, 0.5))
    return graph


def in_random_order(graph, rng):
    p = Pir()
    p.last_id = rng.randrange(10_000)
    values = {0: p.data("x")}
    while waiting := [i for i in range(1, len(graph) + 1) if i not in values]:
        index = rng.choice([i for i in waiting if all(operand in values for operand in graph[i - 1][1])])
        type_, operands, slope = graph[index - 1]
        weights = [p.parameter(f"w_{p.last_id}")] if type_ == "matmul" else []
        attributes = {"negative_slope": slope} if type_ == "leaky_relu" else {}
        values[index] = p.op(type_, *map(values.get, operands), *weights, **attributes)
    p.fetch(values[len(graph)])
    return p


@pytest.mark.parametrize("seed", range(150) if FULL else [0, 1, 24, 33, 52, 62, 81, 109])
def test_random_graphs_in_random_order(repo, tmp_path, seed):
    rng = random.Random(seed)
    graph = random_graph(rng)
    graph.append(("leaky_relu", [len(graph)], 0.5))
    index = rng.choice([i for i, op in enumerate(graph) if op[0] == "leaky_relu"])
    changed = [*graph[:index], (*graph[index][:2], 0.25), *graph[index + 1 :]]
    old, same, new = (
        repo.program(in_random_order(g, rng).save(tmp_path / str(n))) for n, g in enumerate((graph, graph, changed))
    )
    found = repo.rows("SELECT program_id, property, old, new FROM differences(?, 'all')", [old.program_id]).rows
    assert found == [(new.program_id, "negative_slope", "0.5", "0.25")]
    first, second, third = repo.rows("SELECT architecture, fingerprint FROM fingerprints ORDER BY program_id").rows
    assert first == second and same != old
    assert first[0] == third[0] and first[1] != third[1]


def test_stacked_diamonds_do_not_multiply_the_walk(repo, tmp_path):
    generated.diamonds(tmp_path / "a.json", 3001)
    generated.diamonds(tmp_path / "b.json", 3004)
    found = rows(repo, tmp_path / "a.json", tmp_path / "b.json", ("change", "name"))
    assert sorted(found) == [("added", "pd_op.add"), ("added", "pd_op.cos"), ("added", "pd_op.sin")]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_real_exports_show_just_the_layer_that_changed(repo, tmp_path, version):
    oracle.call(version, "variants.export", folder=tmp_path)

    def changes(variant):
        old, new = (tmp_path / name / f"model{oracle.SUFFIX[version]}" for name in ("first", variant))
        assert repo.program(old) != repo.program(new)
        return [
            (subject, change, name.removeprefix("pd_op.") if subject == "op" else None, *rest)
            for subject, change, name, *rest in rows(repo, old, new)
        ]

    assert changes("again") == []
    assert changes("stride") == [("op", "changed", "conv2d", "strides", "[1,1]", "[2,2]")]
    assert changes("kernel") == [("parameter", "changed", None, "shape", "[8, 8, 3, 3]", "[8, 8, 5, 5]")]
    assert [row[1:3] for row in changes("activation")] == [("removed", "relu"), ("added", "sigmoid")]
    assert [row[1:3] for row in changes("inserted")] == [("added", "tanh")]
    assert [row[:2] for row in changes("deeper")] == [("parameter", "added")] * 6 + [("op", "added")] * 5
    assert sorted(row[5] for row in changes("classes")) == ["[-1, 7]", "[7]", "[8, 7]"]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_two_exports_of_one_model_differ_in_nothing(repo, tmp_path, version):
    names = list(zoo.MODELS) if FULL else ["transformer", "lstm", "loop"]
    oracle.call(version, "variants.export_twice", folder=tmp_path, names=names)
    for name in names:
        old, new = (tmp_path / name / turn / f"model{oracle.SUFFIX[version]}" for turn in "01")
        assert repo.program(old) != repo.program(new)
        assert rows(repo, old, new) == [], name
        assert hashes(repo, old) == hashes(repo, new)


def test_every_real_program_equals_its_copy(corpus_repo, repo, tmp_path):
    """A copy with another version number is another program, with other ids."""
    chosen = "TRUE" if FULL else "blocks > 1"
    for path, format in corpus_repo.rows(f"SELECT paths[1], format FROM program_summary WHERE {chosen}").rows:
        data = Path(path).read_bytes()
        if format == "program_desc":
            copy = messages.Program.FromString(data)
            copy.version.version = 2005001
        (tmp_path / "copy").write_bytes(data + b" " if format == "pir" else copy.SerializeToString())
        old, new = repo.program(path), repo.program(tmp_path / "copy")
        assert old != new
        assert rows(repo, old, new) == [], path
        assert hashes(repo, old) == hashes(repo, new)


@pytest.mark.parametrize("script", ["devanagari", "korean", "latin"])
def test_ocr_recognisers_differ_as_their_files_do(corpus, corpus_repo, script):
    folder = corpus / "pir/video-subtitle-extractor"
    paths = folder / "ocrv5_mobile_rec.json", folder / f"ocrv5_mobile_rec_{script}.json"

    def unequal_leaves(old, new):
        if isinstance(old, dict | list):
            assert len(old) == len(new)
            keys = old if isinstance(old, dict) else range(len(old))
            return set().union(*(unequal_leaves(old[key], new[key]) for key in keys))
        return set() if old == new else {(old, new)}

    ((was, now),) = unequal_leaves(*(json.loads(path.read_text()) for path in paths))
    assert rows(corpus_repo, *(path.stem for path in paths), ("subject", "property", "old", "new")) == [
        ("output", "shape", f"[-1, -1, {was}]", f"[-1, -1, {now}]"),
        ("parameter", "shape", f"[{was}]", f"[{now}]"),
        ("parameter", "shape", f"[120, {was}]", f"[120, {now}]"),
    ]
    first, second = (hashes(corpus_repo, path.stem) for path in paths)
    assert first[0] == second[0] and first[1] != second[1]


def test_the_command(opgraph, db, tmp_path):
    old, same = chain("relu").save(tmp_path / "a.json"), chain("relu", version=3).save(tmp_path / "b.json")
    assert opgraph("diff", old, same, "--format", "json").rows == []
    p = chain("relu")
    p.data('=cmd|"<b>\x1b[31m')
    new = p.save(tmp_path / "c.json")
    assert opgraph("diff", old, new, "--format", "json").rows[0]["name"] == '=cmd|"<b>\x1b[31m'
    assert '"\'=cmd|""<b>\\x1b[31m"' in opgraph("diff", old, new, "--format", "csv").stdout
    table = opgraph("diff", old, new)
    assert "\x1b" not in table.stdout and table.stderr == "1 difference.\n"
    with Repository(db, read_only=True) as repo:
        assert repo.rows("FROM differences(NULL, 'all')").rows == []


def test_the_manual(tmp_path):
    assert len(run_examples("docs/guides/diff.md", tmp_path)["changes"]) == 1
