"""Each op gets operands of wrong sizes, and the runtime judges what we say of them."""

from collections import Counter, defaultdict

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from analyzer._analyses.shapes.engine_runs import inferred
from analyzer._analyses.shapes.input_shapes import bind
from analyzer._model.child_process import Child, ChildEnded
from analyzer._model.sizes import Sizes
from analyzer._store.programs import stored_graph
from scripts import onnx_forms
from tests import oracle, runtime_ops
from tests.onnx_models import run
from tests.tools import FULL, sampled

RULES = "shape-mismatch,invalid-onnx,frozen-dynamic-dim"


def wrong_forms(array):
    """Yields a word and an array for each way to get a size wrong: an axis longer or shorter, and one more axis."""
    for axis, size in enumerate(array.shape):
        for other in sorted({size + 1, 2 * size, size - 1} - {0}) if size else ():
            yield f"axis_{axis}_of_{other}", array.take(np.arange(other) % size, axis)
    yield "stacked", np.stack([array, array])


def model_of(node, arrays, opsets):
    """A model of one node, which holds its short lists of numbers itself, and feeds for the other operands."""
    stored = {name: array for name, array in arrays.items() if array.ndim < 2 and array.size <= 64}
    feeds = {name: array for name, array in arrays.items() if name not in stored}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], "g", inputs, outputs, [numpy_helper.from_array(stored[n], n) for n in stored])
    return helper.make_model(
        graph, ir_version=11, opset_imports=[helper.make_opsetid(*o) for o in opsets.items()]
    ), feeds


def results_of(model, feeds):
    """The type of each result that is a tensor, or else why onnxruntime fails."""
    onnxruntime.set_default_logger_severity(4)
    try:
        results = run(model, feeds).items()
    except Exception as error:
        return str(error)
    return {name: (str(array.dtype), list(array.shape)) for name, array in results if isinstance(array, np.ndarray)}


@pytest.fixture(scope="module")
def judge():
    """Runs a model in a child process, since a wrong size can crash onnxruntime."""
    children = [Child(max_memory_bytes=4 << 30)]

    def verdict(model, feeds):
        try:
            return children[0].call(results_of, model, feeds, max_seconds=20)
        except ChildEnded:
            children.pop().close()
            children.append(Child(max_memory_bytes=4 << 30))
            return "it crashed"

    yield verdict
    children[0].close()


def standard_examples(judge):
    """Of onnx's own examples, for each op those of the newest definition that onnxruntime runs."""
    by_op = defaultdict(lambda: defaultdict(list))
    for form in onnx_forms.examples():
        (node,) = form.model()[0].graph.node
        if not node.domain and not any(attribute.HasField("g") for attribute in node.attribute):
            arrays = {name: array for name, array in zip(node.input, form.operands, strict=True) if name}
            by_op[node.op_type][form.opset].append((node, arrays, {"": form.opset}))
    for by_opset in sampled(by_op.values(), every=4):
        running = (
            [case for case in cases if isinstance(judge(*model_of(*case)), dict)]
            for cases in reversed(by_opset.values())
        )
        yield from next(filter(None, running), [])[: None if FULL else 1]


def own_examples(judge):
    for node, arrays in runtime_ops.examples():
        assert isinstance(verdict := judge(*model_of(node, arrays, runtime_ops.OPSETS)), dict), verdict
        yield node, arrays, runtime_ops.OPSETS


def inferred_types(repo):
    """By path and name, the dtype and the dimensions of each result."""
    rows = repo.rows(
        "SELECT path, outputs.name, inferred_dtype, dims FROM shapes JOIN outputs USING (program_id, value_id) "
        "JOIN files USING (program_id)"
    ).rows
    return {(path, name): (dtype, dims) for path, name, dtype, dims in rows}


@pytest.mark.parametrize("examples", [standard_examples, own_examples])
def test_failures_are_foreseen_and_no_error_or_shape_is_false(repo, tmp_path, judge, examples):
    verdicts, sound = {}, []
    for number, (node, arrays, opsets) in enumerate(examples(judge)):
        wrong = [(f"{name}_{word}", {name: other}) for name in arrays for word, other in wrong_forms(arrays[name])]
        for label, change in [("sound", {}), *sampled(wrong, every=3, first=number % 3)]:
            model, feeds = model_of(node, arrays | change, opsets)
            onnx.save(model, path := tmp_path / f"{node.op_type}_{number}_{label.replace('/', '')}.onnx")
            verdicts[str(path)] = judge(model, feeds)
            sound += [str(path)] * (not change)
    errors = repo.audit(tmp_path, select=RULES, target="onnxruntime").query("severity == 'error'")
    said, types = dict(zip(errors["path"], errors["message"], strict=True)), inferred_types(repo)
    counts, false, unknown = Counter(), [], []
    for path, verdict in verdicts.items():
        name, fails = path.rpartition("/")[2], isinstance(verdict, str)
        counts[fails, path in said] += 1
        if fails and path not in said:
            print("MISSED", name, verdict[-150:].replace("\n", " "))
        elif path in said and not fails:
            false.append((name, said[path]))
        for result, (dtype, shape) in verdict.items() if not fails else ():
            our_dtype, dims = types[path, result]
            numbers = dims and [int(dim) if (dim or "").isdigit() else size for dim, size in zip(dims, shape + dims)]  # noqa: B905
            if numbers not in (None, shape) or (our_dtype or dtype).replace("string", "object") != dtype:
                false.append((name, result, our_dtype, dims, dtype, shape))
            elif path in sound and (our_dtype is None or dims is None or None in dims):
                unknown.append((name, result))
    print(len({path.rpartition("/")[2].partition("_")[0] for path in sound}), "ops", counts, "unknown:", unknown)
    print("", *false, sep="\nFALSE ")
    assert false == []
    assert counts[True, True] >= 0.95 * (counts[True, True] + counts[True, False]) > 50
    assert len(unknown) <= (len(sound) / 20 if examples is standard_examples else 0)


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_the_same_in_paddle(repo, tmp_path, version):
    judged = oracle.call(version, "wrong_sizes.judge", folder=tmp_path, every=1 if FULL else 9)
    repo.ingest(tmp_path)
    counts, false = Counter(), []
    for call, path, tried in judged:
        graph = stored_graph(repo._database, repo.program(path).program_id)
        for sizes, shape in tried:
            found = inferred(graph, bind(Sizes.of(sizes), graph)).found
            ours = found.tensors[graph.outputs[0].value_id].shape
            counts[shape is None, bool(found.failures)] += 1
            if shape is None and not found.failures:
                print("MISSED", call, sizes)
            elif shape is not None and (
                found.failures or any(isinstance(a, int) and a != b for a, b in zip(ours or shape, shape, strict=True))
            ):
                false.append((call, sizes, shape, ours, [failure for *_, failure in found.failures]))
    print(f"{len(judged)} calls {counts}", *false, sep="\nFALSE ")
    assert false == [] and len(judged) > 25
    assert counts[True, True] >= 0.95 * (counts[True, True] + counts[True, False]) > 20
