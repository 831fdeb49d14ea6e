"""Patterns that are graphs: against a brute-force search, and on what formats write differently."""

import random
from itertools import permutations, product
from typing import NamedTuple

import pytest

from analyzer import DatabaseError
from tests.auditing import onnx_model
from tests.fabricate import Desc, Pir
from tests.tools import FULL


def store(repo, path, text):
    path.write_bytes(onnx_model(text).SerializeToString())
    return repo.program(path)


def found(repo, pattern, columns="op_ids"):
    return repo.rows(f"SELECT {columns} FROM matches(?)", [pattern]).rows


# By kind: the number of operands, and the op type in ONNX and in ProgramDesc.
KINDS = {
    "relu": (1, "Relu", "relu"),
    "softmax": (1, "Softmax", "softmax"),
    "assign": (1, "Identity", "assign"),
    "add": (2, "Add", "elementwise_add"),
    "matmul": (2, "MatMul", "matmul_v2"),
}
COMPUTING = [kind for kind in KINDS if kind != "assign"]


class Node(NamedTuple):
    """An op of a random graph. Its result has its name."""

    name: str
    kind: str
    reads: list[str]
    axis: int


class Operand(NamedTuple):
    role: str | None
    source: str
    passed: str | None


class Step(NamedTuple):
    name: str
    kinds: list[str]
    operands: list[Operand]
    axis: int | None

    def __str__(self):
        items = [f"{r}: " * bool(r) + source + f" through {p}" * bool(p) for r, source, p in self.operands]
        items += [f"axis = {self.axis}"] * (self.axis is not None)
        return f"{self.name} = {'|'.join(self.kinds)}({', '.join(items)})"


def random_graph(chance):
    """The nodes, and the names of the outputs."""
    nodes, names = [], ["a", "b"]
    for number in range(chance.randint(5, 12)):
        kind = chance.choice(list(KINDS))
        nodes.append(Node(f"v{number}", kind, chance.choices(names[-4:], k=KINDS[kind][0]), chance.randint(0, 1)))
        names.append(f"v{number}")
    return nodes, sorted({names[-1], chance.choice(names[2:])})


def random_pattern(chance):
    """Connected steps: each reads an earlier step or an earlier step's input."""
    steps, names = [], []
    for number in range(chance.randint(1, 4)):
        kinds = chance.sample(COMPUTING, chance.randint(1, 4))
        sources = [chance.choice(names or ["p"])] + [chance.choice([*names, "p", "q"])] * (chance.random() < 0.4)
        roles = [None, None, None, "x"] + ["y"] * bool({"add", "matmul"} & set(kinds))
        operands = [Operand(chance.choice(roles), s, chance.choice([None] * 8 + COMPUTING)) for s in sources]
        steps.append(Step(f"s{number}", kinds, operands, chance.choice([0, 1, None]) if kinds == ["softmax"] else None))
        names += [f"s{number}", f"s{number}", *sources]
    return steps


def as_pir(nodes, outputs, path, _chance):
    p = Pir()
    values = {name: p.data(name) for name in "ab"}
    for name, kind, reads, axis in nodes:
        values[name] = p.op(kind, *map(values.get, reads), **{"axis": axis} if kind == "softmax" else {})
    for name in outputs:
        p.fetch(values[name])
    return p.save(path.with_suffix(".json"))


def as_program_desc(nodes, outputs, path, _chance):
    d = Desc()
    for name in "ab":
        d.feed(name)
    for name, kind, reads, axis in nodes:
        operands = dict(zip("XY", reads, strict=False))
        d.op(KINDS[kind][2], operands, {"Out": name}, **{"axis": axis} if kind == "softmax" else {})
    for name in outputs:
        d.fetch(name)
    return d.save(path.with_suffix(".pdmodel"))


def as_onnx(nodes, outputs, path, chance):
    """Some products are a Gemm, and the last nodes lie in a function."""
    lines = []
    for name, kind, reads, axis in nodes:
        op_type = chance.choice(["MatMul", "Gemm"]) if kind == "matmul" else KINDS[kind][1]
        lines.append(f"{name} = {op_type}{f'<axis = {axis}>' * (kind == 'softmax')}({', '.join(reads)})\n")
    cut = chance.randrange(1, len(nodes))
    inside = {node.name for node in nodes[cut:]}
    given = ", ".join(sorted({read for node in nodes[cut:] for read in node.reads} - inside))
    returned = ", ".join(name for name in outputs if name in inside)
    text = f"""g (float[2, 2] a, float[2, 2] b) => ({", ".join(f"float[2, 2] {name}" for name in outputs)}) {{
        {"".join(lines[:cut])} {returned} = local.F({given}) }}
        <domain: "local", opset_import: ["": 17]> F ({given}) => ({returned}) {{ {"".join(lines[cut:])} }}"""
    (path := path.with_suffix(".onnx")).write_bytes(onnx_model(text).SerializeToString())
    return path


def brute_force(nodes, outputs, steps):
    """Tries every choice of nodes and inputs. Gives each match as its nodes' places, and whether it is exclusive."""
    by_name = {node.name: node for node in nodes}

    def stands_for(value, source, passed):
        node = by_name.get(value)
        is_passed = node and node.kind in ("assign", passed)
        return value == source or (is_passed and any(stands_for(read, source, passed) for read in node.reads))

    def reads_fit(step, node, meaning):
        return any(
            all(
                role in (None, "xy"[place]) and stands_for(node.reads[place], meaning[source], passed)
                for (role, source, passed), place in zip(step.operands, places, strict=True)
            )
            for places in permutations(range(len(node.reads)), len(step.operands))
        )

    def escapes(value, readers, passed):
        others = (node for node in nodes if value in node.reads and node.name not in readers)
        return value in outputs or any(n.kind not in passed or escapes(n.name, readers, passed) for n in others)

    def is_exclusive(meaning):
        for step in steps:
            reads = [(meaning[r.name], o.passed) for r in steps for o in r.operands if o.source == step.name]
            if reads and escapes(meaning[step.name], {r for r, _ in reads}, {"assign", *(p for _, p in reads)}):
                return False
        return True

    inputs = sorted({operand.source for step in steps for operand in step.operands} & {"p", "q"})
    for chosen in product(*([n for n in nodes if n.kind in s.kinds and s.axis in (None, n.axis)] for s in steps)):
        made = {step.name: node.name for step, node in zip(steps, chosen, strict=True)}
        if len(set(made.values())) == len(steps) and any(
            all(
                reads_fit(step, node, made | dict(zip(inputs, values, strict=True)))
                for step, node in zip(steps, chosen, strict=True)
            )
            for values in product(["a", "b", *by_name], repeat=len(inputs))
        ):
            yield [nodes.index(node) for node in chosen], is_exclusive(made)


def test_matches_equal_those_of_a_brute_force_search(repo, tmp_path):
    """Each graph is stored in all three formats. It has a pattern of its own at full size, and else eight share one."""
    chance = random.Random(30)
    graphs = [random_graph(chance) for _ in range(200)]
    writers = (as_onnx, as_pir, as_program_desc)
    paths = [[write(*graph, tmp_path / f"g{k}", chance) for write in writers] for k, graph in enumerate(graphs)]
    repo.ingest(tmp_path)
    ids = dict(repo.rows("SELECT path, program_id FROM files").rows)
    computing = "SELECT program_id, list(op_id ORDER BY op_id) FROM ops WHERE kind IN ? GROUP BY ALL"
    op_ids = dict(repo.rows(computing, [[*KINDS, "gemm"]]).rows)
    cases_with_matches, together = 0, 1 if FULL else 8
    for start in range(0, len(graphs), together):
        pattern = "\n".join(map(str, steps := random_pattern(chance)))
        expected = []
        for graph, files in zip(graphs[start : start + together], paths[start:], strict=False):
            matches = list(brute_force(*graph, steps))
            cases_with_matches += bool(matches)
            for program in (ids[str(file)] for file in files):
                expected += [(program, [op_ids[program][k] for k in places], alone) for places, alone in matches]
        programs = [ids[str(file)] for files in paths[start : start + together] for file in files]
        rows = repo.rows("SELECT program_id, op_ids, is_exclusive FROM matches(?, ?)", [pattern, programs]).rows
        assert rows == sorted(expected), pattern
    assert cases_with_matches > 60


def test_chains_see_a_gemm_an_identity_and_a_function(repo, tmp_path):
    text = """g (float[2, 2] x) => (float[2, 2] y) {
        a = Gemm(x, x, x)  b = Relu(a)
        c = MatMul(b, x)  d = Identity(c)  e = Identity(d)  f = Relu(e)
        h = MatMul(f, x)  y = local.Act(h) }
        <domain: "local", opset_import: ["": 17]> Act (p) => (q) { q = Relu(p) }"""
    store(repo, tmp_path / "a.onnx", text)
    rows = repo.rows("SELECT op_ids, is_exclusive FROM chains(['matmul', 'relu'])").rows
    assert rows == [([1, 2], True), ([3, 6], True), ([7, 9], True)]
    assert found(repo, "h = matmul(); assign(h)") == [([3, 4],), ([3, 5],)]
    assert found(repo, "h = matmul(); local.Act(h)") == [([7, 8],)]


def test_each_call_of_a_function_is_matched_apart(repo, tmp_path):
    text = """g (float[2, 2] x) => (float[2, 2] y, float[2, 2] z) {
        a = Sin(x)  b = local.Outer<k = 0>(a)  y = Tanh(b)
        c = Cos(x)  d = local.Outer<k = 1>(c)  z = Exp(d) }
        <domain: "local", opset_import: ["local": 1]> Outer <k> (p) => (q) { q = local.Inner<j: int = @k>(p) }
        <domain: "local", opset_import: ["": 17]> Inner <j> (p) => (q) { q = Softmax<axis: int = @j>(p) }"""
    store(repo, tmp_path / "a.onnx", text)
    assert found(repo, "a = sin(); b = softmax(a); tanh(b)", "call_ids") == [([[], [2, 7], []],)]
    assert found(repo, "a = sin(); b = softmax(a); exp(b)") == []
    assert found(repo, "softmax()") == [([8],), ([8],)]
    assert found(repo, "softmax(axis = 1)", "call_ids") == found(repo, "softmax(axis != 0)", "call_ids")
    assert found(repo, "softmax(axis = 1)", "call_ids") == [([[5, 7]],)]


def test_an_axis_is_found_however_the_file_and_the_pattern_count_it(repo, tmp_path):
    text = """g (float[2, 3, 4] x) => (float[2, 3, 4] c) {
        a = Softmax<axis = -1>(x)  b = Softmax<axis = 2>(a)  c = Softmax<axis = -2>(b) }"""
    store(repo, tmp_path / "a.onnx", text)
    assert found(repo, "softmax(axis = -1)") == found(repo, "softmax(axis = 2)") == [([1],), ([2],)]
    assert found(repo, "softmax(axis != -1)") == found(repo, "softmax(axis = 1)") == [([3],)]


def test_a_constant_is_known_through_a_copy_and_a_call(repo, tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        two = Constant<value = float {2}>()  same = Identity(two)  a = Pow(x, same)
        b = local.Power(a, two)  c = local.Power(b, x)  y = local.Fixed<e = 3.0>(c) }
        <domain: "local", opset_import: ["": 17]> Power (p, e) => (q) { q = Pow(p, e) }
        <domain: "local", opset_import: ["": 17]>
        Fixed <e> (p) => (q) { k = Constant<value_float: float = @e>()  q = Pow(p, k) }"""
    store(repo, tmp_path / "a.onnx", text)
    assert found(repo, "pow(y = 2)", "call_ids") == [([[]],), ([[4]],)]
    assert found(repo, "pow(y > 2)", "call_ids") == [([[6]],)]


def test_cycles_end(repo, tmp_path):
    text = """g (float[2] x) => (float[2] y) { a = Identity(b)  b = Identity(a)  c = Add(a, x)  y = local.F(c) }
        <domain: "local", opset_import: ["": 17, "local": 1]> F (p) => (q) { r = Relu(p)  q = local.F(r) }"""
    store(repo, tmp_path / "a.onnx", text)
    assert len(found(repo, "h = add(p, q); relu(h)")) == 1


def test_too_many_calls_are_refused(repo, tmp_path):
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = [f"{header} F{k} (p) => (q) {{ r = local.F{k + 1}(p)  q = local.F{k + 1}(r) }}" for k in range(30)]
    text = f"g (float[2] x) => (float[2] y) {{ y = local.F0(x) }} {' '.join(functions)}"
    store(repo, tmp_path / "a.onnx", f"{text} {header} F30 (p) => (q) {{ q = Relu(p) }}")
    with pytest.raises(DatabaseError, match="Program 1 has over 100,000 calls"):
        found(repo, "relu()")


def test_the_tensors_of_a_list_are_different_operands(repo, tmp_path):
    p = Pir()
    left, right = p.op("0.split", p.op("split", p.data("x")), results=2)
    p.fetch(p.op("concat", p.op("0.combine", p.op("relu", left), p.op("tanh", right))))
    repo.ingest(p.save(tmp_path / "p.json"))
    joined = "s = split(); a = relu(s); b = tanh(s); concat(a, b)"
    assert found(repo, joined, "op_ids, is_exclusive") == [([2, 4, 5, 7], True)]
    assert found(repo, "relu(x); tanh(x)") == found(repo, "a = relu(); concat(a, a)") == []


def test_conditions(repo, tmp_path):
    text = """g (float[1, 2, 8, 8] x, float[2, 2, 3, 3] w, float[4] s) => (float[1, 2, 4, 4] y) {
        a = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(x, w)  y = LayerNormalization<epsilon = 1e-6>(a, s) }"""
    store(repo, tmp_path / "a.onnx", text)
    held = 'strides = [2, 2], strides > 1, groups <= 1, kernel_size = [3,3], auto_pad != "a;b#,)"'
    assert (
        len(found(repo, f'c = @convolution({held}, auto_pad = "SAME_UPPER")  # why\n layer_norm(c, epsilon=1e-6)')) == 1
    )
    for pattern in ("conv2d(strides = [2, 1])", "conv2d(groups = 1, strides < 2)", "layer_norm(epsilon > 1e-6)"):
        assert found(repo, pattern) == []


def test_a_custom_op_is_a_kind_once_stored_or_in_quotes(repo, tmp_path):
    assert found(repo, '"com.vendor.Blur"(x, radius = 2)') == []
    store(repo, tmp_path / "a.onnx", "g (float[2] x) => (float[2] y) { y = com.vendor.Blur<radius = 2>(x) }")
    assert found(repo, '"com.vendor.Blur"(x, radius = 2)') == found(repo, "com.vendor.Blur(x)") == [([1],)]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("h = MatMul(x); relu(h)", "kind of op `MatMul`. Close matches: matmul"),
        ("ReduceMean(x)", "Close matches: mean"),
        ("relu|tahn(x)", "`tahn`. Close matches: .*tanh"),
        ("relu(x through Cast)", "`Cast`. Close matches: cast"),
        ("@activations(x)", "Close matches: @activation"),
        ("zzz.*(x)", r"kind of op `zzz\.\*`"),
        ("conv2d(weight: w)", "a role `weight`"),
        ("conv2d(group = 1)", "an argument `group` .* Close matches: groups"),
        ("add(x = h)", "An operand is written `x: name`"),
        ("softmax(axis > [1, 2])", "takes one number"),
        ("relu(x y)", "Cannot read `x y`"),
        ("relu", "Cannot read `relu`"),
        ("relu(tanh(x))", "A line is one op"),
        ("a = relu(x) b = tanh(a)", "A line is one op"),
        (" # nothing", "is empty"),
        (None, "is empty"),
        ("a = relu(x); a = tanh(x)", "`a` to two ops"),
        ("relu(a); a = tanh(x)", "before the pattern has made it"),
        ("hidden = relu(x); tanh(hiden)", "falls apart"),
    ],
)
def test_a_wrong_pattern_is_an_error_even_where_nothing_is_stored(repo, pattern, message):
    with pytest.raises(DatabaseError, match=message):
        repo.rows("SELECT count(*) FROM matches(?) WHERE is_exclusive", [pattern])


@pytest.mark.parametrize("macro", ["chains", "chain_counts"])
def test_chains_refuse_a_formats_own_names(opgraph, macro):
    opgraph("ingest", "examples/classifier_pir")
    assert "Close matches: matmul" in opgraph("sql", f"FROM {macro}(['MatMul', 'relu'])", status=2).stderr
