"""Where NaN is born: in saved models, and in training steps forward and backward."""

import textwrap

import numpy as np
import pytest

from analyzer import Repository
from tests import oracle
from tests.onnx_models import save
from tests.running import planted
from tests.tools import FULL


def require_named(verdicts):
    wrong = [(seed, expected, named) for seed, expected, named in verdicts if expected != named]
    spoiled = sum(bool(expected) for _, expected, _ in verdicts)
    print(f"{len(verdicts)} models, {spoiled} spoiled; wrong: {wrong}")
    assert 0 < spoiled < len(verdicts)
    assert all(expected for _, expected, _ in wrong) and len(wrong) <= spoiled / 100


def test_the_planted_op_is_named_in_onnx(repo, tmp_path):
    seeds = range(134 if FULL else 8)
    paths = {seed: save(tmp_path / f"{seed}.onnx", planted.onnx_text(planted.recipe(seed))) for seed in seeds}
    require_named(planted.verdicts(repo, paths))


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_the_planted_op_is_named_in_paddle(db, tmp_path, version):
    first = 1000 * (1 + oracle.VERSIONS.index(version))
    seeds = [*range(first, first + (134 if FULL else 4))]
    require_named(oracle.call(version, "planted_nan.saved_models", db=db, folder=tmp_path, seeds=seeds))


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_the_planted_line_is_named_in_a_training_step(db, version):
    first = 1000 * oracle.VERSIONS.index(version)
    is_finite = oracle.call(
        version, "planted_nan.training_steps", db=db, seeds=[*range(first, first + (134 if FULL else 12))]
    )
    with Repository(db) as repo:
        findings = repo.audit(select=["value-not-finite", "gradient-scale"])
        kinds = dict(repo.rows("SELECT op_id, kind FROM ops").rows)
    verdicts = []
    for seed, finite in is_finite.items():
        made, own = planted.recipe(int(seed), is_training=True), findings[findings["program"] == f"step_{seed}"]
        expected = [] if finite else [(made.culprit()[0], f"step.py:{made.planted + 1}")]
        verdicts.append((seed, expected, [(kinds[row.op_id], row.source) for row in own.itertuples()]))
    require_named(verdicts)


@pytest.mark.parametrize(
    ("text", "x", "named"),
    [
        ("g (float16[2] x) => (y) { p = Mul(x, x)  y = Div(p, x) }", [300, 1], ["p"]),
        ("g (float16[2] x) => (y) { p = Mul(x, x)  s = Sqrt(p)  y = Div(x, s) }", [300, 1], ["p"]),
        ("g (float16[2] x) => (y) { e = Exp(x)  y = Reciprocal(e) }", [300, 1], []),
        ("g (float[2] x) => (y) { l = Sqrt(x)  y = ArgMax(l) }", [-1, 1], ["l"]),
        ("g (float[2] x) => (y) { dead = Sqrt(x)  z = ArgMax(dead)  y = Relu(x) }", [-1, 1], []),
        ("g (float[2] x) => (y) { s = Sqrt(x)  y = Greater(s, x) }", [-1, 1], ["s"]),
        ("g (float[2] x) => (y) { s = Sqrt(x)  c = Greater(s, x)  y = Where(c, s, x) }", [-1, 1], []),
        ("g (float[2] x) => (y) <int64[1] k = {2}> { s = Sqrt(x)  v, y = TopK(s, k) }", [-1, 1], ["s"]),
        ("g (float[2] x) => (y) { l = Log(x)  s = Add(x, l)  y = LogSoftmax(s) }", [1, 0], []),
        (
            """g (float16[2] x) => (y) <int64 four = {4}, bool yes = {1}, float[2] wide = {0, -inf}> {
                mask = Cast <to = 10> (wide)
                last, y = Loop <body = each (int64 i, bool c, float16[2] v) => (bool d, float16[2] s, float16[2] p) {
                    d = Identity(c)  s = Mul(v, v)  m = Add(s, mask)  p = Softmax(m) }> (four, yes, x) }""",
            [10, 1],
            ["s"],
        ),
        ("g (float[2] x) => (y) { y = Sin(x) }", [np.nan, 1], ["x"]),
        ("g (float[2] x) => (y) <float[2] w = {nan, 1}> { y = Mul(x, w) }", [1, 1], ["w"]),
        ("g (float[2] x) => (y) <float[2] m = {-inf, 0}> { s = Add(x, m)  y = LogSoftmax(s) }", [1, 1], []),
        ("g (float[2] x) => (y) <float[2] m = {-inf, 0}> { s = Add(x, m)  y = Mul(s, x) }", [0, 1], ["y"]),
        (
            "g (float[2] x) => (y) <float[2] m = {-inf, 0}> { s = Add(x, m)  e = Exp(s)  y = Div(e, e) }",
            [0, 99],
            ["e"],
        ),
        ("g (float[2] x) => (y, z) { y = Log(x)  z = Sqrt(x) }", [-1, 1], ["y", "z"]),
        (
            """g (float[2] x) => (y) { a = Neg(x)  b = own.Root(x)  c = Log(a)  y = own.Root(c) }
            <domain: "own", opset_import: ["": 18]> Root (p) => (q) { r = Abs(p)  q = Sqrt(r) }""",
            [1, 2],
            ["c"],
        ),
    ],
)
def test_awkward_births(repo, tmp_path, text, x, named):
    tensors = repo.run(save(tmp_path / "m.onnx", text, opsets='"": 18, "own": 1'), {"x": np.array(x, float)})
    assert list(tensors.query("is_origin")["name"]) == named


SETUP = """
import paddle
from paddle import nn
x = paddle.randn([8, 16])
def stack(count, make):
    return nn.Sequential(*[layer for _ in range(count) for layer in make()])
def step(model, loss_of, finish=lambda: None):
    with repo.trace(name, model) as trace:
        loss_of().backward()
        finish()
    try:
        trace.assert_learns()
    except AssertionError as error:
        raise ValueError(error)
"""
SCENES = {
    "root": "m = nn.Linear(16, 2)\nstep(m, lambda: (m(x) * 0).sqrt().sum())",
    "constant": "m = nn.Linear(16, 2)\nstep(m, lambda: m(x).sum() + paddle.log(-x.abs().sum()))",
    "two_steps": """
        m = nn.Linear(16, 2)
        o = paddle.optimizer.SGD(0.1, m.parameters())
        step(m, lambda: (m(x) * 0).sqrt().sum(), lambda: (o.step(), o.clear_grad(), m(x).sum().backward()))""",
    "scaled": """
        m, scale = nn.Linear(16, 2), paddle.to_tensor([3e38])
        unscale = lambda: paddle._C_ops.check_finite_and_unscale_([p._grad_ivar() for p in m.parameters()], scale)
        step(m, lambda: (m(x * 100) - m(x * 100).detach()).sum() * scale, unscale)""",
    "scaled_loss": """
        m, scale = nn.Linear(16, 2), paddle.to_tensor([3e38])
        unscale = lambda: paddle._C_ops.check_finite_and_unscale_([p._grad_ivar() for p in m.parameters()], scale)
        step(m, lambda: (m(x * 100).clip(0) ** 2).sum() * scale, unscale)""",
    "gain": "m = stack(2, lambda: [nn.Linear(16, 16)])\nstep(m, lambda: m[1](x + 1e-7 * m[0](x)).mean())",
    "decay": """
        m = stack(3, lambda: [nn.Linear(16, 16)])
        step(m, lambda: m(x).mean() + 1e-9 * sum((p * p).sum() for p in m.parameters()))""",
    "vanishing": "m = stack(14, lambda: [nn.Linear(16, 16), nn.Sigmoid()])\nstep(m, lambda: m(x).mean())",
    "exploding": """
        wide = paddle.ParamAttr(initializer=nn.initializer.Normal(std=2))
        m = stack(9, lambda: [nn.Linear(16, 16, wide)])
        step(m, lambda: m(x).mean())""",
    "penalty": """
        m = nn.Linear(16, 2)
        x.stop_gradient = False
        w = paddle.create_parameter([1], "float32")
        step(m, lambda: (paddle.grad(m(x).sum(), x)[0] ** 2).sum() * w)""",
    "parts": """
        m = nn.Linear(16, 4)
        def loss():
            first, second = m(x).split(2, axis=1)
            return first.sum() + (second * 0).sqrt().sum()
        step(m, loss)""",
    "again": """
        m = stack(2, lambda: [nn.Linear(16, 16), nn.Tanh()])
        with repo.trace(name, m):
            shared = m[1](m[0](x))
            shared.sum().backward()
            m[2](shared).sum().backward()""",
    "twice": """
        m = nn.Linear(16, 2)
        for k in (1, 2):
            x = x * k
            step(m, lambda: m(x).sum())
            m.clear_gradients()""",
}


@pytest.fixture(scope="module", params=oracle.VERSIONS)
def traced(request, tmp_path_factory):
    """The database of the scenes, with what each raised."""
    db = tmp_path_factory.mktemp("scenes") / "scenes.duckdb"
    sources = {name: SETUP + textwrap.dedent(source) for name, source in SCENES.items()}
    notes = oracle.call(request.param, "training_steps.scenes", db=db, sources=sources)
    with Repository(db) as repo:
        findings = repo.audit(select=["value-not-finite", "gradient-scale"])
        yield repo, {name: " ".join(said) for name, said in notes.items()}, findings.set_index("program")["message"]


def test_assert_learns_gives_the_line_and_the_cure(traced):
    _, raised, found = traced
    line = SETUP.count("\n") + 2
    assert f"The gradient of sqrt at root.py:{line} is not finite" in found["root"] and "1e-12" in found["root"]
    assert found["root"] in raised["root"]
    assert found["constant"].startswith("log at constant.py") and found["constant"] in raised["constant"]


def test_what_follows_from_spoiled_weights_is_no_origin(traced):
    assert traced[2]["two_steps"].startswith("The gradient of sqrt")


def test_a_gradient_is_followed_through_an_op_of_several_results(traced):
    assert traced[2]["parts"].startswith("The gradient of sqrt") and traced[2]["parts"] in traced[1]["parts"]


def test_an_overflow_that_a_scaler_handles_is_normal(traced):
    repo, raised, found = traced
    assert set(repo.program("scaled").gradients().parameters["observed"]) >= {"not finite"}
    assert not {"scaled", "scaled_loss"} & {*found.index, *raised}


def test_gradients_that_vanish_or_explode(traced):
    found = traced[2]
    assert "gradients vanish after" in found["vanishing"] and "gradients explode after" in found["exploding"]
    assert "gain" not in found and "decay" not in found


def test_a_missing_create_graph_is_the_cure(traced):
    assert "create_graph=True" in traced[1]["penalty"]


def test_gradients_outlast_a_second_pass_that_fails(traced):
    parameters = traced[0].program("again").gradients().parameters
    assert set(parameters["observed"]) == {"nonzero"}


def test_tracing_again_keeps_the_earlier_gradients(traced):
    sql = "SELECT is_current, norm FROM runs JOIN run_gradients USING (run) WHERE model = 'twice' AND name = 'weight'"
    norms = dict(traced[0].rows(sql).rows)
    assert norms[True] == pytest.approx(2 * norms[False])
