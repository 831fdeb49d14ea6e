"""Order and boundaries against the helpers of Paddle's backward pass, with each difference pinned down."""

import random
import shutil
from collections import Counter, defaultdict

import pytest

from analyzer import Repository
from tests import oracle
from tests.conftest import CORPUS, EXAMPLES
from tests.fabricate import Pir
from tests.tools import FULL


def pure(path, seed):
    """Forks, joins, repeated operands, dead ends and nested bodies, without any write in place."""
    chance, p = random.Random(seed), Pir()

    def fill(values, depth):
        values = list(values)
        for _ in range(chance.randint(1, 5) if depth else 25):
            roll = chance.random()
            if roll < 0.1 and depth < 3:
                arms = (lambda: [fill(values, depth + 1)] for _ in range(2))
                values.append(p.branch(chance.choice(values), *arms))
            elif roll < 0.2 and depth < 3:
                results = p.loop(
                    chance.choice(values),
                    chance.choices(values, k=2),
                    lambda a, b: [fill([*values, a, b], depth + 1), a, chance.choice(values)],
                )
                values.extend(results)
            else:
                values.append(p.op("add", *chance.choices(values, k=2)) if roll < 0.7 else p.op("sin", values[-1]))
        return values[-1]

    p.fetch(fill([p.data("x"), p.data("y")], 0))
    return p.save(path)


class Case:
    """One program, Paddle's answers, and ours in Paddle's terms."""

    def __init__(self, repo, path, paddle):
        self.repo, self.path, self.paddle = repo, path, paddle
        self.program = repo.program(path)
        self.ops = self.program.ops
        self.blocks = self.program.blocks
        self.first = self.ops[0].op_id
        self.names = dict(self.rows("SELECT value_id, name FROM ssa_values WHERE program_id = $p"))
        # An in-place result and its target are one tensor under two names.
        self.tensors = dict(self.rows("SELECT name, variable FROM _variables([$p])"))
        # So are a stack, its inlet and its outlet.
        for stack in (op.results for op in self.ops if op.kind == "stack_create"):
            self.tensors.update(dict.fromkeys((value.name for value in stack), stack[0].name))
        self.writers = {op_id - self.first for (op_id,) in self.rows("SELECT op_id FROM in_place_writes_of([$p])")}
        self.has_stacks = any(op.kind == "tuple_push" for op in self.ops)

    def rows(self, sql):
        return self.repo.rows(sql, {"p": self.program.program_id}).rows

    def by_op(self, macro, condition="true"):
        lists = defaultdict(list)
        for op_id, value_id in self.rows(
            f"SELECT op_id, value_id FROM {macro}([$p]) WHERE {condition} ORDER BY position"
        ):
            lists[op_id - self.first].append(self.names[value_id])
        return lists

    def as_tensors(self, names):
        return list(dict.fromkeys(self.tensors[name] for name in names))


@pytest.fixture(scope="module")
def cases(tmp_path_factory, empty_database):
    folder = tmp_path_factory.mktemp("order")
    seeds = list(range(70)) if FULL else [0, 1, 2, 3, 63]  # 63 reads a loop's head first through an alias
    generated = oracle.call("3.3.1", "random_programs.generate", folder=folder, seeds=seeds)
    paths = [made["path"] for made in generated]
    paths += [pure(folder / f"pure_{seed}.json", seed) for seed in range(50 if FULL else 6)]
    paths += oracle.call("3.3.1", "boundaries.programs_with_stacks", folder=folder)
    paths += [EXAMPLES / "classifier_pir" / "model.json", EXAMPLES / "refinement_loop" / "model.json"]
    paths += sorted(CORPUS.glob("pir/*/*.json" if FULL else "pir/*/*if*.json"))
    for first, second in (("sin", "increment_"), ("increment_", "sin")):
        p = Pir()
        x = p.data("x")
        p.op(first, x)
        p.op(second, x)
        paths.append(p.save(folder / f"{first}_first.json"))
    answers = oracle.call("3.3.1", "boundaries.describe", paths=paths)
    with Repository(shutil.copy(empty_database, folder)) as repo:
        repo.ingest(paths, workers=1)
        yield [Case(repo, path, answer) for path, answer in zip(paths, answers, strict=True)]


def test_real_inputs_are_paddles(cases):
    for case in cases:
        ours = case.by_op("real_inputs_of", "kind <> 'implicit'")
        for number, theirs in enumerate(case.paddle["inputs"]):
            if not case.ops[number].bodies or not (case.writers or case.has_stacks):
                assert ours[number] == theirs, (case.path, number)
            else:
                assert case.as_tensors(ours[number]) == case.as_tensors(theirs), (case.path, number)


def test_real_outputs_are_paddles_with_every_target_and_no_mere_operand(cases):
    seen = Counter()
    for case in cases:
        results, targets = (case.by_op("real_outputs_of", f"kind = '{kind}'") for kind in ("result", "target"))
        for number, theirs in enumerate(case.paddle["outputs"]):
            op, count = case.ops[number], len(results[number])
            assert results[number] == theirs[:count]
            # Paddle adds all three operands of an array write: the array, but also the element and the index.
            arrays = [name for name in theirs[count::3] if name in case.paddle["inputs"][number]]
            assert set(case.as_tensors(arrays)) <= set(case.as_tensors(targets[number])), (case.path, number)
            if op.kind not in ("if", "while"):
                assert bool(targets[number]) == (number in case.writers), (case.path, number)
            seen[op.kind, bool(arrays), bool(targets[number])] += 1
    assert {("array_write", True, True), ("assign_out", False, True), ("if", False, True)} <= set(seen)


def hazards(case, order, inputs, targets):
    """The pairs of ops that touch one tensor, one of them writing it, and that a reverse order gets wrong."""
    place = {number: index for index, number in enumerate(order)}
    written = {number: set(case.as_tensors(targets[number])) for number in order if targets[number]}
    touched = {number: case.as_tensors(inputs[number] + targets[number]) for number in order}
    return [
        (writer, other)
        for writer, tensors in written.items()
        for other in order
        if tensors.intersection(touched[other]) and (writer < other) != (place[writer] > place[other])
    ]


def test_the_reverse_order_is_paddles_unless_that_ignores_a_write(cases):
    seen = Counter()
    for case in cases:
        ours = defaultdict(list)
        for block_id, op_id in case.rows(
            "SELECT block_id, op_id FROM topological_order_of([$p]) ORDER BY reverse_rank"
        ):
            ours[block_id].append(op_id - case.first)
        if not (case.writers or case.has_stacks):
            assert [ours[block.block_id] for block in case.blocks] == case.paddle["orders"], case.path
            sample = case.program.topological_order([case.ops[n] for n in case.paddle["sample"]], reverse=True)
            assert [op.op_id - case.first for op in sample] == case.paddle["sample_order"], case.path
            seen["the same"] += 1
            continue
        inputs, targets = case.by_op("real_inputs_of"), case.by_op("real_outputs_of", "kind = 'target'")
        makers = {
            name: number for number, names in case.by_op("real_outputs_of", "kind = 'result'").items() for name in names
        }
        for block, theirs in zip(case.blocks, case.paddle["orders"], strict=True):
            order = ours[block.block_id]
            assert sorted(order) == sorted(theirs)
            place = {number: index for index, number in enumerate(order)}
            for number in order:
                assert all(
                    place.get(makers.get(name), len(order)) > place[number] for name in case.paddle["inputs"][number]
                )
            assert not hazards(case, order, inputs, targets), case.path
            seen["Paddle's is unsafe" if hazards(case, theirs, inputs, targets) else "both are safe"] += 1
    print(seen)
    assert seen["the same"] and seen["Paddle's is unsafe"]


def test_paddles_swap_of_an_increment_is_right_only_if_the_reader_came_first(cases):
    for case, theirs in zip(cases[-2:], ([2, 1, 0], [1, 2, 0]), strict=True):
        assert [op.position for op in case.program.topological_order(reverse=True)] == [2, 1, 0]
        assert case.paddle["orders"] == [theirs]


def test_a_pop_needs_its_push_although_no_operand_says_so(cases):
    case = next(case for case in cases if str(case.path).endswith("branch.json"))
    forward, backward = (op for op in case.ops if op.kind == "if")
    assert case.program.topological_order([forward, backward], reverse=True) == [backward, forward]


def test_loop_variables_are_paddles(cases):
    loops = 0
    for case in cases:
        ours = defaultdict(dict)
        sql = "SELECT op_id, argument_id, input_id FROM loop_variables_of([$p]) WHERE position >= 0 ORDER BY position"
        for op_id, argument, given in case.rows(sql):
            ours[str(op_id - case.first)][case.names[argument]] = case.names[given]
        # Backward, Paddle keeps only the last argument of a value that starts several.
        both = {number: [pairs, {given: name for name, given in pairs.items()}] for number, pairs in ours.items()}
        assert both == case.paddle["loops"], case.path
        loops += len(both)
    assert loops


def test_popped_values_are_paddles(cases):
    seen = Counter()
    for case in cases:
        ours = case.rows("SELECT op_id, position, pushed_id, result_id FROM popped_values_of([$p])")
        assert len(ours) == sum(map(len, case.paddle["popped"].values()))
        for op_id, position, pushed, result in ours:
            theirs = case.paddle["popped"][str(op_id - case.first)][position]
            if theirs is None:
                # Paddle takes a loop's yield operand k for its result k, not k - 1, and runs off the end.
                assert case.ops[op_id - case.first].parent.kind == "while"
                seen["fails"] += 1
            else:
                seen[{case.names.get(result): "result", case.names[pushed]: "pushed"}[theirs]] += 1
    assert seen.keys() == {"pushed", "result", "fails"}


def test_visibility_is_paddles(cases):
    asked = []
    for case in cases:
        first_versions = {name: value_id for value_id, name in sorted(case.names.items(), reverse=True)}
        asked += [
            (first_versions[name], case.blocks[index].block_id, is_so) for name, index, is_so in case.paddle["visible"]
        ]
    answers = cases[0].repo.rows(
        "SELECT DISTINCT theirs, is_visible(value_id, block_id) "
        "FROM (SELECT unnest($1) AS value_id, unnest($2) AS block_id, unnest($3) AS theirs)",
        list(map(list, zip(*asked, strict=True))),
    )
    assert sorted(answers.rows) == [(False, False), (True, True)]


def test_enclosing_ops_are_paddles_but_reach_the_top(cases):
    deepest = 0
    for case in cases:
        for block, theirs in zip(case.blocks, case.paddle["enclosing"], strict=True):
            ours = case.repo.rows("SELECT op_id, depth FROM enclosing_ops(?)", [block.block_id]).rows
            assert [op_id - case.first for op_id, depth in ours if depth <= 2] == theirs
            assert ours[0][0] == case.first
            deepest = max(deepest, ours[0][1])
    assert deepest == 3


def test_paddle_sees_only_two_kinds_of_write_in_place(cases):
    ours = dict(cases[0].repo.rows("SELECT program_id, writes_in_place(program_id) FROM programs").rows)
    seen = set()
    for case in cases:
        kinds = {case.ops[number].op_type for number in case.writers}
        assert case.paddle["in_place"] == bool(kinds & {"pd_op.array_write_", "pd_op.assign_out_"})
        assert ours[case.program.program_id] == bool(kinds)
        seen.add((case.paddle["in_place"], bool(kinds)))
    assert seen == {(False, False), (False, True), (True, True)}
