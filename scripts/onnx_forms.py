"""Gives onnxruntime the forms of each op, at each opset, that onnx refuses, and notes which of them it runs.

Usage: python -m scripts.onnx_forms [FOLDER [EVERY]]

Without a FOLDER it writes analyzer/_formats/onnx/refusals.json. With one, it writes the forms that run into it, for a
test to audit. The forms are onnx's own examples, or one in EVERY of them, each changed in one way.
"""

import json
import os
import resource
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, ModelProto, defs, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

from analyzer._formats.onnx import defects

OLDEST_OPSET = 7  # that onnxruntime promises to run
EXAMPLES_PER_OP = 3
DTYPES = ("float32", "float16", "float64", "int64", "int32", "uint8", "bool")
ODD_NUMBERS = (0, -1, 9, -9)


@dataclass(frozen=True)
class Form:
    """One node. None among its operands is an input that is left out."""

    schema: Any
    opset: int
    operands: tuple[Any, ...]
    attributes: dict[str, AttributeProto]
    outputs: int

    def model(self) -> tuple[ModelProto, dict[str, Any]]:
        """With its feeds. Short lists of integers are constants, as in an export."""
        names = ["" if array is None else f"x{place}" for place, array in enumerate(self.operands)]
        arrays = {name: array for name, array in zip(names, self.operands, strict=True) if name}
        feeds = {name: array for name, array in arrays.items() if not _is_setting(array)}
        node = helper.make_node(
            self.schema.name, names, [f"y{k}" for k in range(self.outputs)], domain=self.schema.domain
        )
        node.attribute.extend(self.attributes.values())
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        constants = [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feeds]
        graph = helper.make_graph([node], "form", inputs, [onnx.ValueInfoProto(name=y) for y in node.output], constants)
        imports = [helper.make_opsetid(*pair) for pair in ({"": 17} | {self.schema.domain: self.opset}).items()]
        return helper.make_model(graph, ir_version=10, opset_imports=imports), feeds


def _is_setting(array: Any) -> bool:
    return bool(array.dtype == np.int64 and array.size <= 8)


def examples() -> Iterator[Form]:
    """For each definition of each op, some of onnx's examples, rewritten for it."""
    with warnings.catch_warnings(action="ignore"):
        cases: list[Any] = [
            case for case in load_model_tests(kind="node") if case.model and len(case.model.graph.node) == 1
        ]
    by_op = defaultdict(list)
    for case in cases:
        arrays = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][0]]
        if all(isinstance(array, np.ndarray | np.generic) and array.size < 100_000 for array in arrays):
            graph = case.model.graph
            given = {info.name: np.asarray(array) for info, array in zip(graph.input, arrays, strict=False)}
            by_op[graph.node[0].domain, graph.node[0].op_type].append((graph.node[0], given))
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda listed: (listed.name, listed.since_version)):
        opset = schema.since_version if schema.domain else max(schema.since_version, OLDEST_OPSET)
        is_current = defs.get_schema(schema.name, opset, schema.domain).since_version == schema.since_version
        if schema.domain in defects.STANDARD_DOMAINS and is_current:
            op_cases = by_op[schema.domain, schema.name]
            spread = op_cases[:: max(1, len(op_cases) // EXAMPLES_PER_OP)][:EXAMPLES_PER_OP]
            yield from [_for_schema(schema, opset, *example) for example in spread] or [_made_up(schema, opset)]


def _for_schema(schema: Any, opset: int, node: onnx.NodeProto, given: dict[str, Any]) -> Form:
    """What is an input today may have been an attribute."""
    attributes = {attribute.name: attribute for attribute in node.attribute if attribute.name in schema.attributes}
    for slot, name in zip(defs.get_schema(schema.name, schema.domain).inputs, node.input, strict=False):
        if slot.name in schema.attributes and name in given and given[name].size:
            attributes[slot.name] = helper.make_attribute(slot.name, given[name].tolist())
    operands = tuple(given.get(name) for name in node.input[: schema.max_input])
    return Form(schema, opset, operands, attributes, min(len(node.output), schema.max_output))


def _made_up(schema: Any, opset: int) -> Form:
    return Form(schema, opset, (np.ones((2, 3), "float32"),) * schema.min_input, {}, max(schema.min_output, 1))


def changed(form: Form) -> Iterator[Form]:
    yield form
    yield from (replace(form, outputs=form.outputs + more) for more in (-1, 1) if form.outputs + more)
    yield replace(form, operands=(*form.operands, np.ones(1, "float32")))
    yield replace(form, operands=form.operands[:-1])
    for place, array in enumerate(form.operands):
        for other in () if array is None else (None, *_other_arrays(array)):
            yield replace(form, operands=(*form.operands[:place], other, *form.operands[place + 1 :]))
    floats = [array is not None and array.dtype == np.float32 for array in form.operands]
    for dtype in DTYPES[1:] if sum(floats) > 1 else ():
        pairs = zip(form.operands, floats, strict=True)
        yield replace(form, operands=tuple(array.astype(dtype) if is_float else array for array, is_float in pairs))
    for name in (*form.schema.attributes, "unheard_of"):
        others = {key: attribute for key, attribute in form.attributes.items() if key != name}
        if name in form.attributes:
            yield replace(form, attributes=others)
        for value in _other_values(form, name):
            yield replace(form, attributes=others | {name: helper.make_attribute(name, value)})


def _other_arrays(array: Any) -> Iterator[Any]:
    yield from (array[None], array[..., None])
    if array.ndim and array.size:
        yield from (array[0, ...], array[..., 0], array.reshape(-1)[0, ...])
        yield from (np.concatenate([array, array.take([0], axis)], axis) for axis in range(array.ndim))
    if array.dtype.kind in "fiub":
        yield from (array.astype(dtype) for dtype in DTYPES if array.dtype != dtype)
    if _is_setting(array):
        yield from (np.full_like(array, number) for number in ODD_NUMBERS)


def _other_values(form: Form, name: str) -> Iterator[Any]:
    kind = form.schema.attributes[name].type.name if name in form.schema.attributes else None
    yield 1.5 if kind != "FLOAT" else 1
    if kind == "INT":
        yield from (*ODD_NUMBERS, 1, 2, 7)
    elif kind == "INTS":
        stated = list(form.attributes[name].ints) if name in form.attributes else [1, 1]
        yield from filter(None, ([*stated, 1], stated[:-1], *([number] * len(stated) for number in ODD_NUMBERS)))
    elif kind == "STRING":
        yield from ("odd", "")
    elif kind == "TENSOR":
        yield from (numpy_helper.from_array(np.ones(size, dtype)) for dtype in DTYPES for size in ((), 1, 2))


def complaint(form: Form, model: ModelProto) -> str | None:
    """What onnx has against it. That of shape inference is given as `refusals.json` has it."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, {form.schema.domain: form.opset}
    graph = model.graph
    types = {info.name: info.type for info in graph.input}
    types |= {
        constant.name: helper.make_tensor_type_proto(constant.data_type, constant.dims)
        for constant in graph.initializer
    }
    try:
        onnx.checker.check_node(graph.node[0], context)
        defects.check_form(graph.node[0], form.schema, form.opset)
        defects.check_types(graph.node[0], form.schema, [types.get(name) for name in graph.node[0].input])
    except (onnx.checker.ValidationError, defects.Broken):
        return ""
    try:
        constants, imports = {constant.name: constant for constant in graph.initializer}, list(model.opset_import)
        onnx.shape_inference.infer_node_outputs(form.schema, graph.node[0], types, constants, None, imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        return defects.gist(error)
    return None


def runs(model: ModelProto, feeds: dict[str, Any]) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception:
        return False
    return True


def verdicts(forms: list[Form]) -> Iterator[tuple[Form, str, bool]]:
    """Each form that onnx refuses, with its complaint and whether it runs. Both can crash, so a child tries them."""
    done = 0
    while done < len(forms):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            _try_each(forms[done:], writing)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            answers = list(map(json.loads, pipe))
        os.waitpid(child, 0)
        for form, (gist, does_run) in zip(forms[done:], answers, strict=False):
            if gist is not None:
                yield form, gist, does_run
        done += len(answers) + 1


def _try_each(forms: list[Form], pipe: int) -> None:
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for form in forms:
            signal.alarm(5)
            model, feeds = form.model()
            gist = complaint(form, model)
            os.write(pipe, f"{json.dumps([gist, gist is not None and runs(model, feeds)])}\n".encode())
    finally:
        os._exit(0)


def main(folder: str = "", every: str = "1") -> None:
    onnxruntime.set_default_logger_severity(4)
    seeds = list(examples())
    with warnings.catch_warnings(action="ignore"):
        forms = [form for seed in seeds[:: int(every)] for form in changed(seed)]
    # Only a definition that onnxruntime has can tell what it thinks of a complaint.
    newest = {
        domain: max(n for n in range(1, 60) if runs(*replace(seed, opset=n).model()))
        for domain, op in (("", "Abs"), ("ai.onnx.ml", "Binarizer"))
        for seed in islice((seed for seed in seeds if seed.schema.name == op), 1)
    }
    forms = [form for form in forms if form.opset <= newest[form.schema.domain]]
    ran, refused, count = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set), 0
    for start in range(0, len(forms), 2000):
        for form, gist, does_run in verdicts(forms[start : start + 2000]):
            (ran if does_run else refused)[gist].add(form.schema.name)
            count += 1
            if does_run and folder:
                onnx.save(form.model()[0], Path(folder, f"{form.schema.name}_{form.opset}_{count}.onnx"))
    print(f"{len({seed.schema.name for seed in seeds})} ops, {len(forms):,} forms, {count:,} of them refused by onnx")
    if not folder:
        table = {gist: sorted(ran.get(gist, ())) for gist in sorted(refused) if gist and refused[gist] - ran[gist]}
        lines = ",\n".join(f" {json.dumps(gist)}: {json.dumps(ops)}" for gist, ops in table.items())
        defects.REFUSALS.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
