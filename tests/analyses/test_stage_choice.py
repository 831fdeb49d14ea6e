"""Which split is chosen: against brute force, and whatever the order of the nodes in the file."""

import itertools
import random

import duckdb
import networkx as nx
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from analyzer import OpgraphError
from analyzer._analyses.pruning.exact_stages import ExactPlanner
from analyzer._analyses.pruning.stage_search import SearchPlanner
from analyzer._analyses.pruning.work_graph import WorkGraph, heaviest_stage
from tests.edit.chaining import assert_close, through_onnxruntime
from tests.onnx_models import run, save
from tests.tools import FULL


class RandomNet:
    """Products and joins of rows of random widths. Some products share their weight."""

    def __init__(self, seed, size):
        chance = self.chance = random.Random(seed)
        self.widths, self.nodes, self.weights = {"x": 3}, [], {}
        for name in (f"v{number}" for number in range(size)):
            source, other = chance.choice(list(self.widths)[-5:]), chance.choice(list(self.widths))
            if chance.random() < 0.7:
                shape = self.widths[source], chance.choice([1, 2, 4, 9])
                self.weights[weight := f"w{shape[0]}_{shape[1]}_{chance.randrange(3)}"] = shape
                self.nodes.append(helper.make_node("MatMul", [source, weight], [name]))
                self.widths[name] = shape[1]
            else:
                self.nodes.append(helper.make_node("Concat", [source, other], [name], axis=1))
                self.widths[name] = self.widths[source] + self.widths[other]

    def save(self, path, is_shuffled=False):
        waiting, nodes, made = list(self.nodes), [], {"x", *self.weights}
        while waiting:
            ready = [node for node in waiting if made.issuperset(node.input)]
            waiting.remove(node := self.chance.choice(ready) if is_shuffled else ready[0])
            nodes.append(node)
            made.update(node.output)
        read = {name for node in nodes for name in node.input}
        x, *outputs = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])
            for name, width in self.widths.items()
            if name == "x" or name not in read
        )
        weights = [
            numpy_helper.from_array(np.full(shape, 0.25, "float32"), name) for name, shape in self.weights.items()
        ]
        graph = helper.make_graph(nodes, "net", [x], outputs, weights)
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), path)
        return path

    def splits(self, count):
        """Every split into `count` stages, as a row with the stage of each node."""
        rows = np.zeros((1, 0), "int8")
        for node in self.nodes:
            makers = [int(name[1:]) for name in node.input if name.startswith("v")]
            earliest = rows[:, makers].max(axis=1, initial=0)
            rows = np.vstack([np.insert(rows[earliest <= stage], rows.shape[1], stage, 1) for stage in range(count)])
        return rows[np.all([(rows == stage).any(axis=1) for stage in range(count)], axis=0)]

    def users(self, name):
        return [number for number, node in enumerate(self.nodes) if name in (*node.input, *node.output)]

    def heaviest(self, rows, column):
        """The MACs or the bytes of weights in the heaviest stage of each split."""
        loads = np.zeros((rows.max(initial=0) + 1, len(rows)), int)
        for stage, (name, (depth, width)) in itertools.product(range(len(loads)), self.weights.items()):
            readers = (rows[:, self.users(name)] == stage).sum(axis=1)
            loads[stage] += depth * width * (readers if column == "macs" else 4 * (readers > 0))
        return loads.max(axis=0)

    def crossing(self, rows):
        return sum(
            4 * width * np.ptp(rows[:, self.users(name)], axis=1).astype(int) for name, width in self.widths.items()
        )


def stages_of(net, folder):
    """The stage of each node in a written split, as one row."""
    written = enumerate(onnx.load(path).graph.node for path in sorted(folder.glob("stage_*.onnx")))
    found = {node.output[0]: stage for stage, nodes in written for node in nodes}
    return np.array([[found[node.output[0]] for node in net.nodes]])


@pytest.mark.parametrize("seed", range(200 if FULL else 4))
def test_brute_force_finds_no_better_split(repo, tmp_path, seed):
    net = RandomNet(seed, 16 - seed % 12)
    program, count = repo.program(net.save(tmp_path / "net.onnx")), 2 + seed % 2
    balance, column = [("macs", "macs"), ("weights", "weight_bytes")][seed // 2 % 2]
    stages = program.split(parts=count, balance=balance).save(tmp_path / "out")
    loads, chosen = net.heaviest(rows := net.splits(count), column), stages_of(net, tmp_path / "out")
    allowed = loads <= loads.min() * 11 // 10
    best = min(zip(net.crossing(rows)[allowed], loads[allowed], strict=True))
    assert (net.crossing(chosen)[0], stages[column].max()) == best
    feeds = {"x": np.float32([[1, 2, 3]])}
    assert_close(through_onnxruntime(tmp_path / "out", feeds), run(program.path, feeds).values())

    limit = int(net.heaviest(rows, "weight_bytes").min())
    fewest = next(n for n in range(1, count + 1) if net.heaviest(net.splits(n), "weight_bytes").min() <= limit)
    within = program.split(max_bytes=limit).stages
    assert len(within) == fewest and within["weight_bytes"].max() <= limit
    largest = max(4 * depth * width for depth, width in net.weights.values())
    assert program.split(max_bytes=largest).stages["weight_bytes"].max() == largest
    with pytest.raises(OpgraphError, match=f"no split of .* --max-bytes {largest}"):
        program.split(max_bytes=largest - 1)


@pytest.mark.parametrize("seed", range(60 if FULL else 2))
def test_the_order_of_the_nodes_changes_no_stage(repo, tmp_path, seed):
    net = RandomNet(seed, [60, 12, 300][seed % 3])
    programs = [repo.program(net.save(tmp_path / f"{turn}.onnx", is_shuffled=bool(turn))) for turn in range(2)]
    for how in ({"parts": 3}, {"max_bytes": sum(4 * a * b for a, b in net.weights.values()) * 3 // 4}):
        first, second = (program.split(**how).stages for program in programs)
        assert first.equals(second)


def work_graph(size, needs, passages, ties=()):
    """The graph of units 0 to `size` - 1. `passages` has the users and the bytes of each tensor."""
    cursor = duckdb.connect()
    cursor.execute("CREATE TABLE _work AS SELECT range AS unit_id, range AS number FROM range(?)", [size])
    cursor.execute("CREATE TABLE _needs AS SELECT pair[1] AS earlier, pair[2] AS later FROM unnest(?) t(pair)", [needs])
    cursor.execute("CREATE TABLE _passages (users BIGINT[], tied BIGINT[], bytes BIGINT)")
    rows = [(users, [], size) for users, size in passages] + [(tied, tied, 0) for tied in ties]
    cursor.executemany("INSERT INTO _passages VALUES (?, ?, ?)", rows)
    return WorkGraph(cursor)


@pytest.mark.parametrize("seed", range(200 if FULL else 10))
def test_groups_are_the_cycles_that_ties_make_and_each_order_keeps_their_needs(seed):
    chance, units = random.Random(seed), list(range(30))
    if seed % 2:  # as in a file whose ops are out of order
        chance.shuffle(units)
    needs = [(units[chance.randrange(max(0, later - 6), later)], units[later]) for later in range(1, 30)]
    ties = [chance.sample(units[start : start + 9], chance.choice([2, 3])) for start in chance.sample(range(22), 5)]
    graph = work_graph(30, needs, [], ties)
    links = nx.DiGraph(needs + [pair for tied in ties for pair in itertools.permutations(tied, 2)])
    components = sorted(nx.strongly_connected_components(links), key=min)
    assert graph.group_of == {unit: group for group, members in enumerate(components) for unit in members}
    for order in graph.orders:
        assert sorted(order) == list(range(graph.size))
        assert all(order.index(earlier) < order.index(later) for earlier, later in graph.needs)


def test_one_order_has_branch_after_branch():
    branches = [list(range(first, 13, 3)) for first in (1, 2, 3)]
    needs = [pair for branch in branches for pair in itertools.pairwise([0, *branch, 13])]
    first_order = work_graph(14, needs, [([0, 1], 1)]).orders[0]
    assert sorted(list(first_order[start : start + 4]) for start in (1, 5, 9)) == branches


def random_work(seed, size):
    chance = random.Random(seed)
    needs = [(chance.randrange(max(0, later - 6), later), later) for later in range(1, size) for _ in range(2)]
    passages = [
        ([maker, *(later for earlier, later in needs if earlier == maker)], chance.choice([1, 4, 30]))
        for maker in range(size)
    ]
    graph = work_graph(size, needs, passages)
    return graph, graph.costs((unit, unit, chance.choice([0, 0, 3, 10, 40])) for unit in range(size))


def test_the_search_comes_close_to_the_best():
    exact_balances = exact_widths = 0
    for seed in range(tries := 200 if FULL else 40):
        (graph, costs), count = random_work(seed, 16), 2 + seed % 3
        exact, search = ExactPlanner(graph, costs), SearchPlanner(graph, costs)
        limit = max(exact.lowest_limit(count) * 11 // 10, search.lowest_limit(count))
        stages = search.narrowest(count, limit)
        assert set(stages) == set(range(count)) and heaviest_stage(costs, stages) <= limit
        assert all(stages[earlier] <= stages[later] for earlier, later in graph.needs)
        exact_balances += search.lowest_limit(count) == exact.lowest_limit(count)
        exact_widths += graph.crossing_bytes(stages) == graph.crossing_bytes(exact.narrowest(count, limit))
    print(exact_balances, exact_widths, "of", tries)
    assert min(exact_balances, exact_widths) >= 0.9 * tries


def test_a_minimum_cut_finds_what_no_order_has():
    """Each of many branches is narrow at a place of its own."""
    branches, length, chance = 30, 9, random.Random(0)
    end, needs, passages = branches * length + 1, [], []
    for first in range(1, end, length):
        narrow = first + chance.randrange(length)
        needs += itertools.pairwise([0, *range(first, first + length), end])
        passages += [(pair, 1 if pair[0] == narrow else 100) for pair in needs[-length - 1 :]]
    graph = work_graph(end + 1, needs, passages)
    stages = SearchPlanner(graph, graph.costs([(0, 0, 5), (end, end, 5)])).narrowest(2, 5)
    assert graph.crossing_bytes(stages) == branches


def test_it_says_what_it_balanced_in_place_of_unknown_macs(repo, tmp_path):
    text = """g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2, 2] v = {1, 2, 3, 5}> {
        a = MatMul(x, w)  b = Relu(a)  odd = own.Op(b)  c = Cast <to = 1> (odd)  y = MatMul(c, v)
    }"""
    split = repo.program(save(tmp_path / "m.onnx", text, opsets='"": 18, "own": 1')).split(parts=2)
    assert list(split.stages["weight_bytes"]) == [16, 16]
    assert "The MACs are not all known, so the stages are balanced by bytes of weights." in split.notes


def test_prune_completes_a_cut_with_the_fewest_values_in_any_order(repo, tmp_path):
    text = """g (float[2] x, float[2] z, float[2] u) => (float[2] y) {
        a = Relu(x)  a1 = Sin(a)  a2 = Cos(a)  b1 = Sin(z)  b2 = Cos(z)  b = Add(b1, b2)  given = Neg(u)
        y = Sum(a1, a2, b, given)
    }"""
    part = repo.program(save(tmp_path / "m.onnx", text)).prune(from_="given", complete=True)
    assert [value.name for value in part.inputs] == ["given", "a", "b"]
