"""The rules, the diff and gradient questions on ONNX models, through the same SQL as for Paddle's."""

from contextlib import suppress
from itertools import pairwise

import onnx
import pandas as pd

from analyzer import OpgraphError
from tests.docs import run_examples
from tests.formats.test_onnx_reader import FUNCTIONS, mutants
from tests.onnx_models import save
from tests.tools import FULL

OPSETS = '"": 18, "local": 1, "com.example": 1'
NORM = "float[2] a = {1, 1}, float[2] b = {1, 1}, float[2] m = {1, 1}, float[2] v = {1, 1}"
RESHAPE = "g (float[N, 4] x) => (float[] z) <int64[2] s = {2, 4}> { z = Reshape(x, s) }"
# Each model, and the rules that fire on it.
MODELS = {
    "double": (
        "g (float[2] x) => (float[2] z) { d = Cast <to = 11> (x) e = Sin(d) z = Cast <to = 1> (e) }",
        {"float64-source"},
    ),
    "frozen": (RESHAPE, {"frozen-dynamic-dim"}),
    "flexible": (RESHAPE.replace("{2, 4}", "{0, 4}"), set()),
    "dropout": ("g (float[2] x) => (float[2] z) <bool t = {1}> { z = Dropout(x, , t) }", {"training-mode-op"}),
    "no_dropout": ("g (float[2] x) => (float[2] z) <bool t = {0}> { y = Dropout(x, , t) z = Dropout(y) }", set()),
    "norm": (
        f"""g (float[2, 2] x) => (float[] z) <{NORM}> {{
            z, p, q = BatchNormalization <training_mode = 1> (x, a, b, m, v)
        }}""",
        {"training-mode-op"},
    ),
    "fusible": (
        f"""g (float[1, 2, 2, 2] x) => (float[] z) <float[2, 2, 1, 1] w = {{1, 2, 3, 4}}, {NORM}> {{
            y = Conv(x, w) z = BatchNormalization(y, a, b, m, v)
        }}""",
        {"missed-fusion"},
    ),
    "unused": ("g (float[2] x, float[2] u) => (float[2] z) { z = Sin(x) h = Cos(x) }", {"dead-code", "unused-input"}),
    "undefined": ("g (float[2] x) => (float[2] z) { z = Add(x, q) }", {"undefined-value"}),
    "custom": ("g (float[2] x) => (float[2] z) { z = com.example.Fancy(x) }", {"process-bound-op"}),
    "functions": (FUNCTIONS, {"dead-code"}),
}  # fmt: skip


def test_the_rules(repo, tmp_path):
    for name, (text, _) in MODELS.items():
        save(tmp_path / f"{name}.onnx", text, opsets=OPSETS)
    model = onnx.load(tmp_path / "flexible.onnx")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    entry = model.graph.initializer[0].external_data.add(key="location")
    for name, location in (("inside", "data/w.bin"), ("outside", "../w.bin")):
        entry.value = location
        (tmp_path / f"{name}.onnx").write_bytes(model.SerializeToString())
    findings = repo.audit(tmp_path.glob("*.onnx")).query("severity != 'not-checked'")
    expected = {name: rules for name, (_, rules) in MODELS.items() if rules}
    expected |= {"inside": {"weights-missing"}, "outside": {"file-access", "weights-missing"}}
    assert findings.groupby("program")["rule"].agg(set).to_dict() == expected


def test_the_diff(repo, tmp_path):
    def differences(old, new):
        return repo.diff(
            save(tmp_path / "old.onnx", old, opsets=OPSETS), save(tmp_path / "new.onnx", new, opsets=OPSETS)
        )

    assert differences(FUNCTIONS, FUNCTIONS.replace("unread", "renamed")).empty
    assert set(differences(FUNCTIONS, FUNCTIONS.replace("Sin", "Cos"))["name"]) == {"Sin", "Cos"}
    assert not differences(RESHAPE, RESHAPE.replace("{2, 4}", "{-1, 4}").replace("float[] z", "float[2, 4] z")).empty


def test_gradients_through_bodies_and_as_far_as_the_catalog_knows(repo, tmp_path):
    expected = {
        "looped": True, "branched": True, "scanned": True, "compared": False, "shaped": False, "other": False,
        "unused": False, "behind": pd.NA,
    }  # fmt: skip
    weights = ", ".join(f"float[2] {name} = {{1, 2}}" for name in expected)
    text = f"""g (float[2] x, int64 n, bool c) => (float loss) <{weights}> {{
        mask = Greater(x, compared) size = Shape(shaped) wide = Expand(x, size) start = Where(mask, x, wide)
        r, r2 = Loop (n, , start, x) <body = b (int64 i, bool on, float[2] p, float[2] q)
            => (bool on, float[2] p2, float[2] q2) {{ p2 = Mul(p, looped) q2 = Mul(q, other) }}>
        t = If (c) <then_branch = t () => (float[2] u) {{ u = Mul(r, branched) }},
                    else_branch = e () => (float[2] v) {{ v = Identity(r) }}>
        k = Scan (t, scanned) <num_scan_inputs = 1,
            body = s (float[2] state, float row) => (float[2] next) {{ next = Add(state, row) }}>
        f = com.example.Fancy(behind) z = Add(k, f) loss = ReduceSum <keepdims = 0> (z)
    }}"""
    parameters = repo.program(save(tmp_path / "m.onnx", text, opsets=OPSETS)).gradients().parameters
    assert dict(zip(parameters["parameter"], parameters["gets_gradient"], strict=True)) == expected


def test_a_mutated_file_gives_answers_or_our_error(repo, tmp_path):
    for number, data in enumerate(mutants(100 if FULL else 16)):
        (tmp_path / f"{number}.onnx").write_bytes(data)
    ids = repo.ingest(tmp_path.glob("*.onnx"), workers=1)["program_id"].dropna().unique()
    assert len(ids) > 4 and repo.check().empty
    for earlier, program_id in pairwise(ids):
        repo.diff(earlier, program_id)
        with suppress(OpgraphError):
            assert repo.program(program_id).gradients().parameters["parameter"].notna().all()


def test_the_manual(tmp_path):
    names = run_examples("docs/reference/onnx.md", tmp_path)
    onnx.checker.check_model(tmp_path / names["saved"].files[0], full_check=True)
    assert names["saved"].inputs == ["x", "flag"]
