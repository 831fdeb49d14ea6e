"""`dead_ops` against textbook liveness analysis, which knows variables and nothing of our values and flows."""

import random
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests import oracle
from tests.fabricate import Desc, Pir
from tests.onnx_models import save


@dataclass
class Step:
    ops: list  # numbers in program order; none for a mere handing over
    writes: list
    reads: list
    is_root: bool = False


@dataclass
class Control:
    ops: list
    condition: object
    bodies: list
    repeats: bool = False


def live_before(steps, live, kept):
    """The variables that are live before the steps. Adds the ops that matter to `kept`."""
    for step in reversed(steps):
        if isinstance(step, Step):
            if step.is_root or live & set(step.writes):
                kept |= {id(step), *step.ops}
                live = live - set(step.writes) | set(step.reads)
            continue
        while True:
            before = set().union(*(live_before(body, live, kept) for body in step.bodies))
            if any(id(inner) in kept for body in step.bodies for inner in body):
                kept |= {id(step), *step.ops}
                before.add(step.condition)
            if not step.repeats or before <= live:
                break
            live = live | before
        live = live | before if step.repeats else before
    return live


@dataclass
class Maker:
    random: random.Random
    numbers: count = field(default_factory=count)

    def step(self, writes, reads, is_root=False):
        return Step([next(self.numbers)], writes, reads, is_root)

    def kinds(self, depth):
        choices = ["new"] * 8 + ["write"] * 6 + ["print"] + ["branch", "loop"] * 2 * (depth < 3)
        return self.random.choices(choices, k=self.random.randint(2, 4) if depth else 12)


class DescMaker(Maker):
    def program(self):
        self.file = Desc()
        visible = [self.file.feed("x")]
        steps = [self.step(["x"], []), *self.block(visible, 0)]
        self.file.fetch(fetched := self.random.choice(visible))
        return [*steps, self.step([], [fetched], is_root=True)]

    def block(self, visible, depth):
        steps, pick = [], self.random.choice
        for kind in self.kinds(depth):
            a, b = pick(visible), pick(visible)
            if kind in ("new", "write"):
                target = pick(visible) if kind == "write" else f"t{len(self.file.declared)}"
                self.file.op("elementwise_add", {"X": a, "Y": b}, {"Out": target})
                steps.append(self.step([target], [a, b]))
                visible.append(target)
            elif kind == "print":
                self.file.op("print", {"In": a})
                steps.append(self.step([], [a], is_root=True))
            else:
                number = next(self.numbers)
                with self.file.body("while" if kind == "loop" else "conditional_block", a):
                    body = self.block(list(visible), depth + 1)
                steps.append(Control([number], a, [body] if kind == "loop" else [body, []], kind == "loop"))
        return steps


class PirMaker(Maker):
    def program(self):
        self.file = Pir()
        visible = [self.file.data("x")]
        steps = [self.step(visible[:], []), *self.block(visible, 0)]
        self.file.fetch(fetched := self.random.choice(visible))
        return [*steps, self.step([], [fetched], is_root=True)]

    def fresh(self, visible, steps):
        operands = self.random.choices(visible, k=2)
        result = self.file.op("add", *operands)
        steps.append(self.step([result], operands))
        return result

    def block(self, visible, depth):
        steps, pick = [], self.random.choice
        for kind in self.kinds(depth):
            a, b = pick(visible), pick(visible)
            if kind == "new":
                visible.append(self.fresh(visible, steps))
            elif kind == "write":
                self.file.op("add_", a, b)
                steps.append(self.step([a], [a, b]))
            elif kind == "print":
                self.file.op("assert", a, results=0)
                steps.append(self.step([], [a], is_root=True))
            else:
                visible += (self.loop if kind == "loop" else self.branch)(visible, steps, depth)
        return steps

    def body(self, control, visible, size, depth):
        steps = self.block(visible, depth + 1)
        yielded = [self.fresh(visible, steps) for _ in range(size)]
        control.bodies.append(steps)
        control.ops.append(next(self.numbers))
        return yielded

    def branch(self, visible, steps, depth):
        control, yields = Control([next(self.numbers)], self.random.choice(visible), []), []

        def arm():
            yields.append(self.body(control, list(visible), 2, depth))
            return yields[-1]

        results = self.file.branch(control.condition, arm, arm, results=2)
        for body, yielded in zip(control.bodies, yields, strict=True):
            body += hand_over(results, yielded)
        steps.append(control)
        return results

    def loop(self, visible, steps, depth):
        first = [self.fresh(visible, steps) for _ in range(3)]
        control = Control([next(self.numbers)], object(), [], repeats=True)
        carried = [control.condition]

        def iterate(*arguments):
            carried.extend(arguments)
            yielded = self.body(control, [*visible, *arguments], 3, depth)
            control.bodies[0] += hand_over(carried, yielded)
            return yielded

        results = self.file.loop(first[0], first[1:], iterate)
        steps += [*hand_over(carried, first), control, *hand_over(results, carried[1:])]
        return results


def hand_over(targets, sources):
    return [Step([], [target], [source]) for target, source in zip(targets, sources, strict=True)]


@pytest.mark.parametrize("maker", [DescMaker, PirMaker])
def test_dead_ops_equal_a_reference_walk(maker, repo, tmp_path):
    expected = {}
    for seed in range(200):
        made, kept = maker(random.Random(seed)), set()
        live_before(made.program(), set(), kept)
        expected[str(made.file.save(tmp_path / "in" / f"{seed}.bin"))] = sorted(set(range(next(made.numbers))) - kept)
    repo.ingest(tmp_path / "in")
    dead = repo.rows(
        """
        WITH numbered AS (SELECT op_id, op_id - min(op_id) OVER (PARTITION BY program_id) AS number FROM ops)
        SELECT path, list(number ORDER BY number)
        FROM dead_ops JOIN numbered USING (op_id) JOIN files USING (program_id) GROUP BY path
        """
    ).rows
    assert dict(dead) == {path: numbers for path, numbers in expected.items() if numbers}
    assert len(dead) > 150


def test_a_program_without_outputs_has_no_dead_ops(repo, tmp_path):
    p = Pir()
    p.op("sin", p.data("x"))
    repo.ingest(p.save(tmp_path / "a.json"), Pir().save(tmp_path / "empty.json"))
    assert repo.rows("SELECT (FROM dead_ops SELECT count(*)), (FROM live_ops SELECT count(*))").rows == [(0, 2)]


@pytest.mark.parametrize(("version", "format"), [("3.3.1", "pir"), ("2.6.2", "program_desc")])
def test_on_the_corpus_paddle_keeps_the_same_ops(version, format, corpus_repo):
    """Except that Paddle also keeps what is only handed to an unused result of a branch or a loop."""
    rows = corpus_repo.rows(
        """
        SELECT path, blocks.position, ops.position, op_id, op_id IN (SELECT op_id FROM live_ops)
        FROM files JOIN programs USING (program_id) JOIN ops USING (program_id) JOIN blocks USING (block_id)
        WHERE format = ? AND files.program_id IN (SELECT program_id FROM outputs)
        """,
        [format],
    ).rows
    paths = sorted({row[0] for row in rows})
    answers = dict(zip(paths, oracle.call(version, "run.kept_by_paddle", paths=paths), strict=True))
    kept = {(path, *place) for path, answer in answers.items() for place in answer["kept"]}
    live = {op_id for *_, op_id, is_live in rows if is_live}
    theirs = {op_id for *place, op_id, _ in rows if tuple(place) in kept}
    only_handed_over = corpus_repo.rows(
        "SELECT DISTINCT made.op_id FROM ssa_values AS made JOIN uses USING (value_id) GROUP BY made.op_id "
        "HAVING bool_and(is_forwarded)"
    ).rows
    assert live <= theirs and len(live) > 5000
    assert theirs - live <= {op_id for (op_id,) in only_handed_over}
    assert len(theirs - live) == (6 if format == "pir" else 0)


@pytest.mark.parametrize(
    ("extra", "dead"),
    [
        ("", []),
        ("p = Constant <value = float {1}> ()", ["p"]),
        ("p = Relu(x)  q = Relu(p)", ["p", "q"]),
        ("p = Relu(q)  q = Relu(p)", ["p", "q"]),
        ("p = Add(p, x)", ["p"]),
    ],
)
def test_only_a_program_in_order_whose_ops_are_all_read_is_spared_the_walk(repo, tmp_path, extra, dead):
    repo.ingest(save(tmp_path / "m.onnx", f"g (float[2] x) => (float[2] y) {{ a = Relu(x) {extra} y = Neg(a) }}"))
    assert list(repo.sql("SELECT name FROM dead_ops JOIN ssa_values USING (op_id) ORDER BY name")["name"]) == dead
