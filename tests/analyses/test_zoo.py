"""Families, lineage, differences across formats and in weights, and one folder against another."""

import random
import shutil
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from analyzer import OpgraphError, StaleWarning
from analyzer._formats.paddle import messages
from tests import oracle
from tests.conftest import EXAMPLES
from tests.onnx_models import save
from tests.oracle import zoo
from tests.tools import FULL

MODELS = [name for name in zoo.MODELS if name != "loop"] if FULL else ["resnet18", "lenet", "transformer", "lstm"]


def stack(path, widths, seed=0, name="x", last="Relu", transposed=False):
    """Dense layers. Each one's numbers follow from the seed and its place."""
    nodes, weights = [], []
    for k, shape in enumerate(pairwise(widths)):
        numbers = np.random.default_rng([seed * (k > 7), k]).random(shape, "float32")
        weights.append(numpy_helper.from_array(numbers.T if transposed else numbers, f"w{k}"))
        nodes.append(helper.make_node("Gemm", [f"h{k}" if k else name, f"w{k}"], [f"h{k + 1}"], transB=int(transposed)))
    nodes.append(helper.make_node(last, [nodes[-1].output[0]], ["y"]))
    ends = [[helper.make_tensor_value_info(end, 1, [1, size])] for end, size in ((name, widths[0]), ("y", widths[-1]))]
    path.parent.mkdir(parents=True, exist_ok=True)
    graph = helper.make_graph(nodes, "g", *ends, weights)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


@pytest.fixture
def small_zoo(repo, tmp_path):
    stack(tmp_path / "base.onnx", range(4, 14))
    stack(tmp_path / "turned.onnx", range(4, 14), transposed=True)
    stack(tmp_path / "tuned.onnx", [*range(4, 13), 20], seed=1)
    stack(tmp_path / "grown.onnx", range(4, 30))
    stack(tmp_path / "other.onnx", range(40, 50))
    repo.ingest(tmp_path)
    return repo


def test_pairs_families_and_backbones(small_zoo):
    rows = small_zoo.similar("base").set_index("other_program")[["similarity", "contained"]]
    assert rows.T.to_dict("list") == {"turned": [1, 1], "tuned": [0.8, 8 / 9], "grown": [9 / 25, 1]}
    everything = small_zoo.similar()
    assert len(everything) == 12 and everything.query("program == 'base'").reset_index(drop=True).equals(
        small_zoo.similar("base")
    )
    families = small_zoo.families().set_index("family")
    assert families["names"].to_dict() == {"base": ["base", "tuned", "turned"], "grown": ["grown"], "other": ["other"]}
    assert families["backbones"]["grown"] == ["base"]


def test_lineage(small_zoo, tmp_path):
    stack(tmp_path / "renamed.onnx", range(4, 14), name="image")
    small_zoo.ingest(tmp_path)
    rows = small_zoo.lineage()
    of_base = rows[rows["path"].str.endswith("base.onnx")]
    found = {Path(row.other_path).stem: (row.tensors, row.is_identical) for row in of_base.itertuples()}
    assert found == {"renamed": (9, True), "grown": (9, False), "tuned": (8, False)}
    assert rows.attrs["repeated_bytes"] == of_base["bytes"].sum()


def test_lineage_is_about_the_files_as_they_are_now(repo, tmp_path):
    repo.ingest(stack(tmp_path / "a.onnx", range(4, 8)), stack(tmp_path / "b.onnx", range(9, 12)))
    shutil.copy(tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert list(repo.lineage()["is_identical"]) == [True, True]


def test_weights_that_are_gone_are_not_called_unshared(repo, tmp_path):
    gone, kept = (stack(tmp_path / name, range(4, 8)) for name in ("gone.onnx", "kept.onnx"))
    old = repo.program(gone)
    repo.ingest(kept)
    gone.unlink()
    with pytest.warns(StaleWarning, match="gone.onnx is gone"):
        assert repo.lineage().attrs["unread"] == [str(gone)]
    with pytest.raises(OpgraphError, match="and its weights with it"):
        repo.diff(old, kept, weights=True)


def test_the_commands(opgraph, tmp_path):
    old, new = stack(tmp_path / "old.onnx", range(4, 15)), stack(tmp_path / "new.onnx", range(4, 15), 1, last="Tanh")
    rows = opgraph("diff", old, new, "--weights", "--format", "json").rows
    assert [(row["subject"], row["name"]) for row in rows] == [
        ("weight", "w9"), ("weight", "w8"), ("op", "Relu"), ("op", "Tanh"),
    ]  # fmt: skip
    assert opgraph("diff", old, new).stdout.startswith("1 Relu became Tanh\n")
    assert [row["similarity"] for row in opgraph("similar", "--format", "json").rows] == [1, 1]
    assert (
        "old, new" in opgraph("similar").stdout and "new.onnx" in opgraph("similar", "--weights", cwd=tmp_path).stdout
    )


def test_programs_of_one_name_go_by_their_paths(opgraph, tmp_path):
    for seed, folder in enumerate("ab"):
        stack(tmp_path / folder / "net.onnx", range(4, 15), seed=seed)
    opgraph("ingest", ".", cwd=tmp_path)
    assert "a/net.onnx, b/net.onnx" in opgraph("similar", cwd=tmp_path).stdout


def test_how_much_weights_changed(repo, tmp_path):
    model = onnx.load(old := stack(tmp_path / "old.onnx", [300, 400, 2]))
    before = numpy_helper.to_array(model.graph.initializer[0])
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(before * np.float32(1.5), "w0"))
    onnx.save(model, tmp_path / "new.onnx")
    (row,) = (rows := repo.diff(old, tmp_path / "new.onnx", weights=True)).itertuples()
    assert (row.name, row.largest_change, row.relative_change) == (
        "w0",
        pytest.approx(before.max() / 2),
        pytest.approx(0.5),
    )
    assert rows.attrs["not_compared"] == []


def test_weights_that_share_a_name_or_are_sparse_are_compared(repo, tmp_path):
    text = """g (bool c) => (float[2] y) { chosen = If (c) <
        then_branch = a () => (float[2] p) <float[2] w = {FIRST, 2}> { p = Neg(w) },
        else_branch = b () => (float[2] q) <float[2] w = {3, 4}> { q = Neg(w) }>
        y = Add(chosen, s) }"""
    for name, first, number in (("old", "1", 1), ("branch", "7", 1), ("sparse", "1", 5)):
        model = onnx.load(path := save(tmp_path / f"{name}.onnx", text.replace("FIRST", first)))
        values, places = numpy_helper.from_array(np.float32([number]), "s"), numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2]))
        onnx.save(model, path)
    for name, expected in (("branch", ["w", 6]), ("sparse", ["s", 4])):
        rows = repo.diff(tmp_path / "old.onnx", tmp_path / f"{name}.onnx", weights=True).query("subject == 'weight'")
        assert rows[["name", "largest_change"]].to_numpy().tolist() == [expected]


def test_an_excluded_export_was_not_removed_and_a_damaged_earlier_one_is_named(repo, tmp_path):
    for side, name in product(("old", "new"), "ab"):
        stack(tmp_path / side / f"{name}.onnx", [4, 5])
    (settings := tmp_path / "opgraph.toml").write_text('[audit]\nexclude = ["new/b.onnx"]')
    assert repo.audit(tmp_path / "new", against=tmp_path / "old", select="export-drift", settings=settings).empty
    (tmp_path / "old" / "b.onnx").write_bytes(b"\x08\x09\x3a\xff")
    with pytest.raises(OpgraphError, match="an earlier export cannot be compared"):
        repo.audit(tmp_path / "new", against=tmp_path / "old")


def test_one_folder_against_another(repo, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for name in ("same", "renamed", "tuned", "wider", "gone"):
        stack(old / "nets" / f"{name}.onnx", range(4, 15))
    changes = {"same": {}, "renamed": {"name": "image"}, "tuned": {"seed": 1}, "added": {}}
    for name, change in changes.items():
        stack(new / "nets" / f"{name}.onnx", range(4, 15), **change)
    stack(new / "nets" / "wider.onnx", [*range(4, 13), 20, 14])
    findings = repo.audit(new, against=old, select="export-drift")
    assert sorted(zip(findings["program"], findings["severity"], findings["message"], strict=True)) == [
        ("added", "note", "This model is new."),
        ("gone", "warning", "This earlier model has no new export."),
        ("renamed", "error", "The input x is now named image."),
        ("tuned", "note", "2 of its 10 weights have new numbers."),
        ("wider", "note", "2 of its 10 weights have new numbers."),
        ("wider", "note", "2 parameters changed (w8, w9)."),
        ("wider", "note", "Its MACs went from 890 to 1072."),
    ]
    assert list(repo.audit(new / "nets" / "renamed.onnx", against=old, select="export-drift")["severity"]) == ["error"]
    with pytest.raises(OpgraphError, match="both sides"):
        repo.audit(old, against=old)


def test_a_model_that_changed_its_format_is_still_paired(repo, tmp_path):
    for side, name in (("old", "classifier_program_desc"), ("new", "classifier_pir")):
        for folder in "ab":
            shutil.copytree(EXAMPLES / name, tmp_path / side / folder)
    findings = repo.audit(tmp_path / "new", against=tmp_path / "old", select="export-drift")
    assert list(findings["severity"]) == ["error", "error", "not-checked", "not-checked"]


def test_a_file_against_a_folder_of_one_model_says_what_was_not_compared(repo):
    findings = repo.audit(
        EXAMPLES / "classifier_pir/model.json", against=EXAMPLES / "classifier_program_desc", select="export-drift"
    )
    assert list(findings["severity"]) == ["error", "not-checked"] and "formats differ" in findings["message"][1]


def changed_pdmodel(source, path, op_type, name, field, value):
    program = messages.Program.FromString(source.read_bytes())
    op = next(op for op in program.blocks[0].ops if op.type == op_type)
    if name is None:
        op.type = value
    for place, attribute in enumerate(map(messages.Attr.FromString, op.attrs)):
        if attribute.name == name:
            op.attrs[place] = messages.Attr(name=name, type=attribute.type, **{field: value}).SerializeToString()
    path.write_bytes(program.SerializeToString())
    return path


def test_exports_of_both_paddles_differ_in_just_what_was_changed(repo, tmp_path):
    def op_rows(old, new):
        return (
            repo.diff(old, new).query("subject != 'output'")[["change", "name", "property"]].fillna("").values.tolist()
        )

    pairs = list(zip(*(oracle.exported(version, *MODELS) for version in oracle.VERSIONS), strict=True))
    assert [op_rows(*pair) for pair in pairs] == [[]] * len(pairs)
    pir, desc = pairs[0]
    for change, rows in (
        ((b"relu", None, "", b"tanh"), [["removed", "relu", ""], ["added", "tanh", ""]]),
        ((b"conv2d", b"strides", "ints", [1, 1]), [["changed", "conv2d", "strides"]]),
        ((b"batch_norm", b"epsilon", "f", 0.001), [["changed", "batch_norm", "epsilon"]]),
    ):
        assert op_rows(pir, changed_pdmodel(desc, tmp_path / "m.pdmodel", *change)) == rows


def test_a_models_nearest_neighbours_are_its_other_exports(repo, corpus, tmp_path):
    exports = {}
    for name in MODELS:
        paths = [oracle.exported(version, name)[0] for version in oracle.VERSIONS]
        oracle.call("3.3.1", "deployment.convert", path=paths[0], out=tmp_path / f"{name}.onnx")
        exports[name] = {repo.program(path).program_id for path in (*paths, tmp_path / f"{name}.onnx")}
        assert repo.diff(paths[0], tmp_path / f"{name}.onnx").query("subject == 'op'").empty, name
    repo.ingest(corpus)
    pairs, families = repo.similar(), repo.families()
    for name, ids in exports.items():
        for id_ in ids:
            own = pairs[pairs["program_id"] == id_].set_index("other_program_id")["similarity"]
            assert own[list(ids - {id_})].min() >= own.drop(list(ids - {id_})).to_numpy().max(initial=0), name
        (family,) = [set(members) for members in families["program_ids"] if ids & set(members)]
        assert family & set().union(*exports.values()) == ids


def with_weights(source, path):
    """onnx's light models fill their weights with an op. Here they are initializers again, without their data."""
    graph = (model := onnx.load(source)).graph
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        weight = graph.initializer.add(name=node.output[0], dims=shapes[node.input[0]], data_type=1, data_location=1)
        weight.external_data.add(key="location", value="weights")
        graph.node.remove(node)
    onnx.save(model, path)
    return path


def mutate(model, rng):
    """One to five changes at ops that are apart. Gives the rows that they should make."""
    nodes, expected, touched = model.graph.node, Counter(), set()
    for _ in range(rng.randint(1, 5)):
        node = rng.choice(
            [n for n in nodes if n.op_type in ("Relu", "Conv") and touched.isdisjoint([*n.input, *n.output])]
        )
        touched |= {*node.input, *node.output}
        way = rng.choice(["replace", "remove"] if node.op_type == "Relu" else ["stride", "insert"])
        if way == "replace":
            node.op_type = "Tanh"
            expected.update([("removed", "Relu", ""), ("added", "Tanh", "")])
        elif way == "stride":
            others = [attribute for attribute in node.attribute if attribute.name != "strides"]
            node.ClearField("attribute")
            node.attribute.extend([*others, helper.make_attribute("strides", [3, 3])])
            expected["changed", "Conv", "strides"] += 1
        elif way == "insert":
            nodes.append(helper.make_node("Neg", [node.output[0] + "_raw"], node.output))
            node.output[0] += "_raw"
            expected["added", "Neg", ""] += 1
        else:
            for reader in nodes:
                reader.input[:] = [node.input[0] if name == node.output[0] else name for name in reader.input]
            nodes.remove(node)
            expected["removed", "Relu", ""] += 1
    ends = {end.name for end in model.graph.output}
    names = {name: f"t{rng.getrandbits(48)}" for node in nodes for name in node.output if name not in ends}
    for listed in (listed for node in nodes for listed in (node.input, node.output)):
        listed[:] = [names.get(name, name) for name in listed]
    nodes.sort(key=lambda _: rng.random())
    return expected


def test_random_changes_of_real_graphs_are_given_exactly(repo, tmp_path):
    sources = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/light_[irs]*.onnx"))
    tries, wrong = (500 if FULL else 10) // len(sources) + 1, []
    for source in (with_weights(source, tmp_path / source.name) for source in sources):
        expected = {}
        for seed in range(tries):
            rows = mutate(model := onnx.load(source, load_external_data=False), random.Random(seed))
            onnx.save(model, path := tmp_path / f"{source.stem}_{seed}.onnx")
            expected[repo.program(path).program_id] = rows
        found = repo.sql("FROM differences(?, ?)", [repo.program(source).program_id, list(expected)]).fillna(
            {"property": ""}
        )
        for program_id, rows in expected.items():
            own = Counter(map(tuple, found[found["program_id"] == program_id][["change", "name", "property"]].values))
            assert own
            wrong += [(source.stem, rows - own, own - rows)] * (own != rows)
    print(tries * len(sources), wrong)
    assert len(sources) > 2 and len(wrong) <= tries * len(sources) // 100


@pytest.mark.skipif(not FULL, reason="set OPGRAPH_FULL=1")
def test_a_quantized_export_has_no_invented_row(repo):
    rows = repo.diff(*oracle.hub_models())
    assert rows.attrs["summary"][0] == "36 MatMul became MatMulInteger"
    assert all("embeddings" in str(row) for row in rows.query("change == 'changed'").itertuples())
