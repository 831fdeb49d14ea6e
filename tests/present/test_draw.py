import re
import sys
from xml.etree import ElementTree

import pygraphviz
import pytest

from analyzer import OpgraphError
from benchmarks import programs as generated
from tests.conftest import EXAMPLES
from tests.docs import run_examples
from tests.fabricate import Desc, Pir
from tests.tools import FULL

SVG = "{http://www.w3.org/2000/svg}"


def parsed(drawing):
    return pygraphviz.AGraph(string=drawing.dot)


def title(node):
    found = re.search(r"<b><font[^>]*>(.*?)</font>", node.attr["label"])
    return found[1] if found else "."


def titles(graph, state=None):
    return sorted(title(node) for node in graph.nodes() if state in (None, node.attr["class"]))


def arrows(graph):
    return sorted((title(start), title(end)) for start, end in graph.edges())


def drawn_ops(graph):
    """How many ops the boxes stand for."""
    counts = [re.search(r">([\d,]+) ops[< ]", node.attr["label"]) for node in graph.nodes()]
    return sum(int(count[1].replace(",", "")) if count else 1 for count in counts)


def test_an_empty_program(repo, tmp_path):
    drawing = repo.program(Pir().save(tmp_path / "nothing.json")).draw()
    assert "nothing" in drawing.svg and not parsed(drawing).nodes()


def test_weights_and_constants_are_part_of_the_op_that_reads_them(repo, tmp_path):
    p = Pir()
    flat = p.op("reshape", p.data("x"), p.int_array([-1, 2]), shape=[-1, 2])
    p.fetch(p.op("matmul", flat, p.parameter("w", shape=[2, 3])), "y")
    p.parameter("spare")
    drawing = repo.program(p.save(tmp_path / "p.json")).draw()
    assert arrows(parsed(drawing)) == [("matmul", "y"), ("reshape", "matmul"), ("x", "reshape")]
    assert titles(parsed(drawing), "dead") == ["spare"]
    assert "w  2×3" in drawing.dot and "?×2" in drawing.dot


@pytest.mark.quick
def test_bodies_are_nested_clusters(repo, tmp_path):
    p = Pir()
    x, go = p.data("x"), p.data("go", "bool")

    def body(value):
        return [go, p.branch(go, lambda: [p.op("sin", value)], lambda: [p.op("cos", value)])]

    p.fetch(p.loop(go, [x], body))
    drawing = repo.program(p.save(tmp_path / "p.json")).draw()
    graph = parsed(drawing)
    (loop,) = graph.subgraphs()
    assert titles(loop) == [".", ".", "cos", "if", "sin"]
    assert sorted(titles(branch) for branch in loop.subgraphs()) == [["cos"], ["sin"]]
    assert drawing.svg.count('class="cluster"') == 3


@pytest.mark.quick
def test_a_slice_is_coloured_kept_cut_and_dead(repo, tmp_path):
    p = Pir()
    first = p.op("sin", p.data("x"))
    second = p.op("cos", first)
    p.op("exp", first)
    p.fetch(p.op("tanh", second), "y")
    program = repo.program(p.save(tmp_path / "p.json"))
    graph = parsed(program.draw(program.prune(to=f"%{second}", from_=f"%{first}")))
    assert [titles(graph, state) for state in ("kept", "cut", "dead")] == [["cos"], ["sin", "tanh", "x", "y"], ["exp"]]


def test_a_whole_slice_keeps_everything(repo):
    for path in ("refinement_loop/model.json", "classifier_program_desc/model.pdmodel"):
        program = repo.program(EXAMPLES / path)
        assert titles(parsed(program.draw(program.prune())), "cut") == []


def test_a_gradient_path_shows_where_it_is_lost(repo):
    program = repo.program(EXAMPLES / "detached_parameter/model.pdmodel")
    graph = parsed(program.draw(program.gradients()))
    assert titles(graph, "stopped") == ["share_data"]
    assert {"matmul_v2", "square", "reduce_mean"} <= set(titles(graph, "kept"))
    assert "tanh" in titles(graph, "cut")


def test_large_programs_fold_by_layer(repo, tmp_path):
    p = Pir()
    value = p.data("x")
    for stage in range(5):
        for block in range(4):
            for _ in range(10):
                value = p.op("sin", value, struct_name=f"/Stage_{stage}/Block_{block}/")
    p.fetch(value, "y")
    program = repo.program(p.save(tmp_path / "p.json"))
    assert len(parsed(program.draw(max_boxes=202))) == 202
    assert titles(parsed(program.draw())) == sorted([f"Block_{n}" for n in range(4)] * 5 + ["x", "y"])
    coarse = parsed(program.draw(max_boxes=10))
    assert arrows(coarse) == [*((f"Stage_{n}", f"Stage_{n + 1}") for n in range(4)), ("Stage_4", "y"), ("x", "Stage_0")]


@pytest.mark.parametrize("write", [generated.chain, generated.diamonds])
def test_programs_without_layers_fold_in_order(repo, tmp_path, write):
    write(tmp_path / "p.json", 3000)
    program = repo.program(tmp_path / "p.json")
    graph = parsed(program.draw(program.prune(to="%1500"), max_boxes=40))
    assert 20 < len(graph) <= 40
    assert drawn_ops(graph) == 2999  # the weight is part of the op that reads it
    assert titles(graph, "kept") and titles(graph, "cut")


def test_many_bodies_and_inputs_fold_too(repo, tmp_path):
    p = Pir()
    value = p.data("x")
    for number in range(200):
        go = p.data(f"go_{number}", "bool")
        value = p.branch(go, lambda v=value: [p.op("sin", v)], lambda v=value: [v])
    p.fetch(value)
    graph = parsed(repo.program(p.save(tmp_path / "p.json")).draw(max_boxes=30))
    assert len(graph) <= 30


def test_real_programs_can_be_drawn(corpus_repo):
    for (program_id,) in corpus_repo.rows(f"SELECT program_id FROM program_summary WHERE {FULL} OR blocks > 1").rows:
        svg = ElementTree.fromstring(corpus_repo.program(program_id).draw().svg)
        assert 0 < sum(group.get("class", "").startswith("node") for group in svg.iter(f"{SVG}g")) <= 200


def test_onnx_programs_have_ends_without_ops(corpus, repo):
    for path in sorted(corpus.glob("onnx/*/*.onnx"))[:: 1 if FULL else 4]:
        program = repo.program(path)
        drawing = program.draw(program.prune())
        graph = parsed(drawing)
        outputs = [node for node in graph.nodes() if ">output" in node.attr["label"]]
        assert [node.attr["class"] for node in outputs] == ["kept"] * len(program.outputs)
        assert "<svg" in drawing.svg


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *((name, name) for name in ["<script>x</script>", '"]; a -> b [x="', "&amp; &x; ]]>", "=1+1", "卷积"]),
        *((name, name) for name in ["\\N\\G\\l\\n", "end\\"]),
        ("\x1b[31m\n\uffff", "\\x1b[31m\\n\\uffff"),
    ],
)
def test_names_stay_text(repo, tmp_path, name, shown):
    d = Desc()
    d.op(name, {"X": d.feed(name), "W": d.parameter(f"w{name}")}, {"Out": "y"}, op_namescope=name)
    d.fetch("y")
    program = repo.program(d.save(tmp_path / "<i>.pdmodel"))
    drawing = program.draw()
    assert "\x1b" not in drawing.dot and len(parsed(drawing).edges()) == 2
    svg = ElementTree.fromstring(drawing.svg)
    labels = [element.text for element in svg.iter(f"{SVG}text")]
    assert labels.count(shown) == 2 and "<i>" in labels
    assert not list(svg.iter(f"{SVG}script"))
    card = ElementTree.fromstring(program._repr_html_().replace("<br>", "<br/>"))
    assert f"{shown}: float32 2×2" in "".join(card.itertext())


def test_slices_and_gradients_show_in_a_notebook(repo):
    def text(thing):
        return " ".join(ElementTree.fromstring(thing._repr_html_().replace("<br>", "<br/>")).itertext())

    step = repo.program(EXAMPLES / "detached_parameter/model.pdmodel")
    assert "gradients reach 2 of 4 parameters" in text(step.gradients())
    assert "slice of 3 ops" in text(step.prune(to="linear_1.tmp_1"))
    assert step.draw()._repr_svg_().startswith("<svg")


def test_an_empty_name(repo, tmp_path):
    p = Pir()
    p.fetch(p.data(""))
    assert "input float32" in repo.program(p.save(tmp_path / "p.json")).draw().svg


def test_mistakes_are_explained(repo, tmp_path, monkeypatch):
    program, other = (repo.program(EXAMPLES / name / "model.json") for name in ("classifier_pir", "unused_input"))
    with pytest.raises(OpgraphError, match="of classifier_pir gave"):
        program.draw(other.gradients())
    with pytest.raises(OpgraphError, match=r"End its name in \.svg or \.dot"):
        program.draw().save(tmp_path / "picture.png")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(OpgraphError, match=r"opgraph-analyzer\[draw\]"):
        program.draw().save(tmp_path / "picture.svg")
    assert not (tmp_path / "picture.svg").exists()
    assert program.draw().save(tmp_path / "picture.dot").read_text().startswith("digraph")


def test_the_command(opgraph, tmp_path):
    path = EXAMPLES / "classifier_pir/model.json"
    opgraph("draw", path, "--to", "%21", "-o", tmp_path / "new/slice.svg")
    assert "cut away" in (tmp_path / "new/slice.svg").read_text()
    assert "on the gradient path" in opgraph("draw", path, "--grad", "--format", "dot").stdout
    assert "only one of" in opgraph("draw", path, "--grad", "--to", "%21", status=2).stderr


def test_the_manual(tmp_path):
    run_examples("docs/guides/pictures.md", tmp_path)
    assert {"audit.html", "stem.svg", "gradients.dot"} <= {path.name for path in tmp_path.iterdir()}
