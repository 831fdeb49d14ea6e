"""Gradient prediction on small programs whose answers can be read off."""

import shutil

import pandas as pd
import pytest

from analyzer import NotFound, OpgraphError, Repository
from tests import auditing, docs
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir

DETACHED = EXAMPLES / "detached_parameter" / "model.pdmodel"


@pytest.fixture(scope="module")
def store(tmp_path_factory, empty_database):
    """Stores a fabricated program."""
    folder = tmp_path_factory.mktemp("gradients")
    with Repository(shutil.copy(empty_database, folder / "gradients.duckdb")) as repository:
        saver = auditing.Auditor(repository, folder)
        yield lambda program: repository.program(saver.save(program))


def fates(gradients):
    """For each parameter: its reason, else its caveat, else True; with the op to blame if there is one."""
    rows = gradients.parameters.astype(object).where(gradients.parameters.notna(), None)
    return {
        row.parameter: (row.reason or row.caveat, row.op_type) if row.op_type else row.reason or row.caveat or True
        for row in rows.itertuples()
    }


def finish(p, *terms):
    total = terms[0]
    for term in terms[1:]:
        total = p.op("add", total, term)
    p.fetch(total)
    return p


def condition(p, x):
    return p.op("greater_than", x, x, dtype="bool", stop_gradient=True)


def test_each_reason_names_the_op_where_the_gradient_is_lost(store):
    p = Pir()
    x = p.data("x")

    def layer(name, **flags):
        return p.op("matmul", x, p.parameter(name, **flags))

    p.parameter("unused")
    p.op("exp", layer("aside"))
    detached = p.op("share_data_", layer("detached"), stop_gradient=True)
    finish(
        p,
        layer("fine"),
        layer("frozen", trainable=False),
        p.op("sin", layer("flagged"), stop_gradient=True),
        p.op("cos", p.op("tanh", detached, stop_gradient=True), stop_gradient=True),
        p.op("cast", p.op("argmax", layer("index"), stop_gradient=True), stop_gradient=True),
        p.op("expand_as", x, layer("template")),
        p.op("3.mystery", layer("custom")),
        p.op("floor", layer("floored")),
        p.op("cast", p.op("cast", layer("truncated"), dtype="int32")),
    )
    gradients = store(p).gradients()
    assert fates(gradients) == {
        "fine": True,
        "frozen": "frozen",
        "unused": "unused",
        "aside": ("off the loss path", "pd_op.exp"),
        "flagged": ("cut by stop_gradient", "pd_op.sin"),
        "detached": ("cut by stop_gradient", "pd_op.share_data_"),
        "index": ("cut by an input that takes no gradient", "pd_op.argmax"),
        "template": ("cut by an input that takes no gradient", "pd_op.expand_as"),
        "custom": ("unknown op", "custom_op.mystery"),
        "floored": ("flat", "pd_op.floor"),
        "truncated": ("flat", "pd_op.cast"),
    }
    answers = gradients.parameters.set_index("parameter")["gets_gradient"]
    assert answers["custom"] is pd.NA
    assert set(answers.index[answers.fillna(False)]) == {"fine", "floored", "truncated"}
    assert "custom_op.mystery" in gradients.notes[-1]
    for name, last in {"flagged": "sin", "detached": "share_data_", "aside": "exp"}.items():
        assert list(gradients.path_to_cut(name)["op_type"]) == ["pd_op.matmul", f"pd_op.{last}"]
    assert all(gradients.path_to_cut(name).empty for name in ("fine", "frozen", "unused"))


def test_an_op_without_a_rule_stops_the_whole_backward_pass(store):
    p = Pir()
    finish(p, p.op("sin", p.parameter("plain")), p.op("fc", p.parameter("fused")))
    gradients = store(p).gradients()
    assert fates(gradients) == {
        "plain": ("backward fails", "pd_op.fc"),
        "fused": ("cut by an op with no gradient rule", "pd_op.fc"),
    }
    assert not gradients.parameters["gets_gradient"].any()


def test_one_good_route_is_enough_and_a_sure_cut_beats_an_unknown_op(store):
    p = Pir()
    tied, hidden, masked = p.parameter("tied"), p.parameter("hidden"), p.parameter("masked")
    finish(
        p,
        p.op("3.mystery", tied),
        p.op("sin", tied),
        p.op("cos", p.op("3.mystery", hidden), stop_gradient=True),
        condition(p, masked),
        p.op("share_data_", p.op("exp", masked), stop_gradient=True),
    )
    assert fates(store(p).gradients()) == {
        "tied": True,
        "hidden": ("cut by stop_gradient", "pd_op.cos"),
        "masked": ("cut by stop_gradient", "pd_op.share_data_"),
    }


def test_only_some_branches(store):
    p = Pir()
    x = p.data("x")
    one, both, apart, every, most, direct, tested = (
        p.parameter(name) for name in ("one", "both", "apart", "every", "most", "direct", "tested")
    )
    left, right = p.op("sin", apart), p.op("cos", apart)
    first = p.branch(
        condition(p, tested),
        lambda: [p.op("add", p.op("multiply", one, both), left)],
        lambda: [p.op("multiply", both, right)],
    )

    def cases(depth):
        if not depth:
            return [p.op("sin", every)]
        return [p.branch(condition(p, x), lambda: [p.op("add", every, most)], lambda: cases(depth - 1))]

    finish(p, first, *cases(9), p.branch(condition(p, x), lambda: [direct], lambda: [x]))
    assert fates(store(p).gradients()) == {
        "one": "some branches",
        "both": True,
        "apart": True,
        "every": True,
        "most": "some branches",
        "direct": "some branches",
        "tested": ("cut by an input that takes no gradient", "pd_op.greater_than"),
    }


def test_a_program_desc_cond_is_two_ops_with_one_condition(store):
    d = Desc()
    d.feed("go", "bool")
    d.op("logical_not", {"X": "go"}, {"Out": "stay"})
    for name in ("one", "both"):
        d.parameter(name)
    d.var("y")
    with d.body("conditional_block", "go"):
        d.op("elementwise_mul", {"X": "one", "Y": "both"}, {"Out": "y"})
    with d.body("conditional_block", "stay"):
        d.op("sin", {"X": "both"}, {"Out": "y"})
    d.fetch("y")
    assert fates(store(d).gradients()) == {"one": "some branches", "both": True}


def test_an_unused_result_of_a_branch_gives_zeros(store):
    p = Pir()
    x, used, idle = p.data("x"), p.parameter("used"), p.parameter("idle")

    def arm():
        return [p.op("sin", used), p.op("cos", idle)]

    gradients = store(finish(p, p.branch(condition(p, x), arm, arm, results=2)[0])).gradients()
    assert fates(gradients) == {"used": True, "idle": ("zero", "pd_op.if")}
    assert gradients.parameters["gets_gradient"].all()


@pytest.mark.parametrize(("stopped", "fate"), [(False, True), (True, ("cut by a loop", "pd_op.while"))])
def test_a_loop_variable_keeps_the_flag_that_it_starts_with(store, stopped, fate):
    p = Pir()
    x, w = p.data("x", stop_gradient=stopped), p.parameter("w")
    result = p.loop(condition(p, x), [x], lambda h: [condition(p, h), p.op("matmul", h, w)])
    p.ops[-1]["OA"][0]["AT"]["D"][0]["D"] = stopped
    gradients = store(finish(p, result)).gradients()
    assert fates(gradients) == {"w": fate}
    assert list(gradients.ops["op_type"]) == ([] if stopped else ["pd_op.while", "pd_op.matmul"])


def test_a_gradient_goes_round_a_loop(store):
    p = Pir()
    x, w = p.data("x", stop_gradient=False), p.parameter("w")
    early, _ = p.loop(condition(p, x), [x, x], lambda a, b: [condition(p, a), p.op("sin", b), p.op("matmul", b, w)])
    assert fates(store(finish(p, early)).gradients()) == {"w": True}


def test_in_place_writes(store):
    p = Pir()
    old_id, new_id = p.op("sin", p.parameter("before")), p.op("cos", p.data("x"))
    p.op("add_", old_id, p.parameter("unseen"))
    finish(p, old_id, p.op("add_", new_id, p.parameter("seen")))
    assert fates(store(p).gradients()) == {
        "before": True,
        "unseen": ("cut by an in-place write", "pd_op.add_"),
        "seen": True,
    }

    d = Desc()
    d.op("sin", {"X": d.parameter("lost")}, {"Out": "y"})
    d.op("assign", {"X": d.parameter("kept")}, {"Out": "y"})
    d.fetch("y")
    assert fates(store(d).gradients()) == {"lost": ("overwritten", "sin"), "kept": True}


def test_a_python_layer_passes_a_gradient_whatever_its_body_does(store):
    p = Pir()
    w = p.parameter("w")
    result = p.op("pylayer", p.op("sin", p.parameter("v")), w)
    layer = p.ops[-1]
    layer["regions"] = [p._region(lambda: [p.op("argmax", w, stop_gradient=True)])]
    assert fates(store(finish(p, result)).gradients()) == {"w": True, "v": True}


def two_layers():
    p = Pir()
    x = p.data("x", shape=[-1, 2])
    first = p.op("matmul", x, p.parameter("w1"), shape=[-1, 2])
    hidden = p.op("tan", first, shape=[-1, 2])
    second = p.op("matmul", hidden, p.parameter("w2"), shape=[-1, 2])
    return finish(p, second, hidden), {name: f"%{id_}" for name, id_ in locals().items() if isinstance(id_, int)}


def test_path_sums_saved_values_and_dynamic_shapes(store):
    p, names = two_layers()
    gradients = store(p).gradients()
    assert list(gradients.ops["gradient_op"]) == [f"pd_op.{op}_grad" for op in ("add", "matmul", "tan", "matmul")]
    assert names["x"] not in set(gradients.values["name"])
    assert gradients.sums[["name", "terms", "op_type"]].to_numpy().tolist() == [
        [names["hidden"], 2, "pd_op.add"],
        [names["hidden"], 2, "pd_op.matmul"],
    ]
    kept = gradients.saved[~gradients.saved["is_parameter"]]
    assert dict(zip(kept["name"], kept["unit_bytes"], strict=True)) == {names[n]: 8 for n in ("x", "first", "hidden")}
    assert kept["bytes"].isna().all()
    assert list(gradients.saved["bytes"].dropna()) == [16, 16]
    dynamic = gradients.dynamic_shapes
    assert (len(dynamic), list(dynamic["op_type"][dynamic["skipped_in_3"]])) == (4, ["pd_op.tan"])


def test_two_arms_are_no_sum_but_a_branch_and_an_outer_op_are(store):
    p = Pir()
    x, w, v = p.data("x"), p.parameter("w"), p.parameter("v")
    merged = p.branch(condition(p, x), lambda: [p.op("add", w, v)], lambda: [p.op("subtract", w, v)])
    sums = store(finish(p, merged, p.op("sin", w))).gradients().sums
    assert sums[["name", "op_type"]].to_numpy().tolist() == [[f"%{w}", "pd_op.sin"], [f"%{w}", "pd_op.if"]]


def test_targets_sources_and_a_no_gradient_set(store):
    p, names = two_layers()
    program = store(p)
    assert fates(program.gradients(names["hidden"])) == {"w1": True, "w2": ("off the loss path", "pd_op.fetch")}
    assert fates(program.gradients([names["first"], program.value(names["second"])])) == {"w1": True, "w2": True}
    assert fates(program.gradients("w1")) == {"w1": True, "w2": ("off the loss path", "pd_op.fetch")}
    blocked = program.gradients(no_gradient=names["hidden"])
    assert fates(blocked) == {"w1": ("cut by the no-gradient set", "pd_op.tan"), "w2": True}
    assert list(blocked.path_to_cut("w1")["op_type"]) == ["pd_op.matmul", "pd_op.tan"]
    narrow = program.gradients(sources="w2")
    assert fates(narrow) == {"w1": "not asked for", "w2": True}
    assert list(narrow.ops["op_type"]) == ["pd_op.add", "pd_op.matmul"]


def test_a_source_in_a_training_program_is_the_parameter_before_its_update(store):
    gradients = store(DETACHED).gradients(sources="linear_2.b_0")
    assert fates(gradients)["linear_2.b_0"] is True
    assert "matmul_v2" not in set(gradients.ops["op_type"])


def test_the_loss_of_a_pir_training_program_is_found_by_its_seed(store):
    p = Pir()
    x, w = p.data("x"), p.parameter("w")
    ones = p.op("full_like", x, p.full(1))
    product = p.op("multiply", ones, w)
    p.fetch(p.op("sin", p.parameter("metric")))
    loss = p.op("mean", product, p.int_array([]), shape=[])
    upstream = p.op("mean_grad", product, p.op("full_like", loss, p.full(1), shape=[]), p.int_array([]))
    p.op("multiply_grad", ones, w, upstream, results=2)
    gradients = store(p).gradients()
    assert [target.name for target in gradients.targets] == [f"%{loss}"]
    assert fates(gradients) == {"w": True, "metric": ("off the loss path", "pd_op.fetch")}


def test_without_flags_the_assumption_is_stated(store):
    d = Desc()
    d.op("relu", {"X": d.feed("x")}, {"Out": "h"})
    d.op("elementwise_mul", {"X": "h", "Y": d.var("w", persistable=True)}, {"Out": "y"})
    d.var("steps", "int64", persistable=True)
    d.fetch("y")
    gradients = store(d).gradients()
    assert fates(gradients) == {"w": True, "steps": "frozen"}
    assert gradients.parameters["is_assumed"].all()
    assert "no stop_gradient flags" in gradients.notes[1]
    assert list(gradients.values["name"]) == ["w", "y"]
    assert list(gradients.program.gradients(sources="x").values["name"]) == ["x", "h", "y"]


def test_without_a_loss_nothing_is_claimed(store):
    p = Pir()
    p.op("sin", p.parameter("w"))
    gradients = store(p).gradients()
    assert fates(gradients) == {"w": "no loss"}
    assert gradients.parameters["gets_gradient"].isna().all()
    assert gradients.ops.empty
    assert store(Pir()).gradients().parameters.empty


def test_onnx(store):
    model = auditing.onnx_model("""
        g (float[2] x, bool go) => (float[2] y)
        <float[2] w = {1, 2}, float[2] v = {3, 4}, float[2] u = {5, 6}, float[2] t = {7, 8}> {
            a = Mul(x, w)
            mask = Greater(v, x)
            b = com.vendor.Thing(u)
            c = If(go) <
                then_branch = yes () => (float[2] p) { p = Add(a, t) },
                else_branch = no () => (float[2] q) { q = Neg(a) }
            >
            y = Where(mask, c, b)
        }""")
    assert fates(store(model).gradients()) == {
        "w": True,
        "v": ("cut by an input that takes no gradient", "Greater"),
        "u": ("unknown op", "com.vendor.Thing"),
        "t": "some branches",
    }


def test_stacked_diamonds_behind_a_cut_are_walked_once(store):
    p = Pir()
    h = p.parameter("w")
    for _ in range(200):
        h = p.op("add", p.op("sin", h), p.op("cos", h))
    gradients = store(finish(p, p.op("exp", h, stop_gradient=True))).gradients()
    assert fates(gradients) == {"w": ("cut by stop_gradient", "pd_op.exp")}
    assert len(gradients.path_to_cut("w")) == 401


def test_names_stay_text(store):
    p = Pir()
    name = "{0} '); DROP TABLE ops; --"
    gradients = store(finish(p, p.op("3.{1}", p.parameter(name)))).gradients()
    assert "custom_op.{1} passes" in gradients.parameters["detail"][0]
    assert len(gradients.path_to_cut(name)) == 1


def test_bad_questions(store):
    program = store(DETACHED)
    with pytest.raises(NotFound, match=r"Close matches: .*mean_0\.tmp_0"):
        program.gradients("mean_0.tmp")
    with pytest.raises(NotFound, match=r"Close matches: .*linear_0\.w_0"):
        program.gradients().path_to_cut("linear_0.w")
    with pytest.raises(OpgraphError, match="empty list"):
        program.gradients([])


def test_every_corpus_parameter_has_one_answer_and_every_cut_a_place(corpus_repo):
    rows = corpus_repo.sql("FROM parameter_gradients")
    assert rows["value_id"].is_unique
    assert (rows["reason"].isna() == rows["gets_gradient"].fillna(False)).all()
    assert rows["op_id"][rows["reason"].str.startswith("cut", na=False)].notna().all()
    # A real training program: what its optimizer updates is what is predicted to get a gradient.
    program_id = corpus_repo.program("resnet50_trainer1_main_program").program_id
    updated = corpus_repo.rows("SELECT name FROM edges WHERE program_id = ? AND slot = 'Param'", [program_id]).rows
    predicted = rows["parameter"][(rows["program_id"] == program_id) & rows["gets_gradient"]]
    assert set(predicted) == {name for (name,) in updated} != set()


def test_the_command(opgraph):
    result = opgraph("grad", DETACHED, "--format", "json")
    assert [(row["parameter"], row["gets_gradient"], row["reason"]) for row in result.rows] == [
        ("linear_0.b_0", False, "cut by stop_gradient"),
        ("linear_0.w_0", False, "cut by stop_gradient"),
        ("linear_2.b_0", True, None),
        ("linear_2.w_0", True, None),
    ]
    assert result.rows[0]["source"].startswith("scripts/export_examples.py:")
    assert "its own loss: mean_0.tmp_0" in result.stderr
    assert "share_data" in opgraph("grad", DETACHED, "--why", "linear_0.w_0", "--format", "json").rows[-1]["op_type"]
    ops = opgraph("grad", DETACHED, "--loss", "tanh_0.tmp_0", "--show", "ops", "--format", "json").rows
    assert [row["gradient_op"] for row in ops] == ["tanh_grad", "elementwise_add_grad", "matmul_v2_grad"]
    assert "2 values: 36 bytes, with each" in opgraph("grad", DETACHED, "--show", "saved").stderr
    assert "Give one of them" in opgraph("grad", DETACHED, "--why", "w", "--show", "ops", status=2).stderr


def test_the_manual(tmp_path):
    names = docs.run_examples("docs/guides/gradients.md", tmp_path)
    assert list(names["lost"]["parameter"]) == ["linear_0.b_0", "linear_0.w_0"]
    with Repository(tmp_path / "models.duckdb") as repository:
        for query in docs.code_blocks("docs/guides/gradients.md", "sql"):
            assert repository.rows(query).rows
