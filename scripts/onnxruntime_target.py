"""Prints the target file for the onnxruntime of the interpreter that runs it, which also needs onnx.

`scripts.targets` calls it. The kernels are those of the wheel's registry. Where no kernel fits, onnxruntime may expand
the op as a function, which no registry tells: there it is asked to load a model of that one op.
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import onnx
import onnxruntime
from onnx import ModelProto, TensorProto, helper
from onnx.backend.test.loader import load_model_tests
from onnxruntime.capi import onnxruntime_pybind11_state as registry

DOMAINS = ("", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")
NUMBERS = {f"tensor({name.lower()})": number for name, number in TensorProto.DataType.items() if number}
Kernel = tuple[int, int, dict[str, str]]  # its first and last opset, and the types at each input and output


def dtypes(spellings: list[str]) -> str:
    """As opgraph names them."""
    names = (spelling[7:-1].replace("8e", "8_e") for spelling in spellings if spelling.startswith("tensor("))
    return " ".join(sorted({"float": "float32", "double": "float64"}.get(name, name) for name in names))


def refusal(model: ModelProto) -> str:
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return ""


def identity(ir_version: int, opsets: dict[str, int]) -> ModelProto:
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "probe", ends[0], ends[1])
    imports = [helper.make_opsetid(*opset) for opset in ({"": 13} | opsets).items()]
    return helper.make_model(graph, ir_version=ir_version, opset_imports=imports)


def registered(schema: Any, first: int, last: int, definitions: list[Any]) -> Iterator[Kernel]:
    """A kernel serves the definitions whose own first opset is in its range. An open range serves only one."""
    slots = [(f"input {k}", slot) for k, slot in enumerate(schema.inputs)]
    slots += [(f"output {k}", slot) for k, slot in enumerate(schema.outputs)]
    for kernel in definitions:
        start, end = kernel.version_range
        if start == first or start < first <= end < 2**31 - 1:
            types = {}
            for parameter, allowed in kernel.type_constraints.items():
                for place, slot in slots:
                    if parameter in (slot.typeStr, slot.name):
                        if not set(slot.types) <= set(allowed):
                            types[place] = dtypes(allowed)
                        break
            yield first, last, types


def one_op(schema: Any, example: ModelProto | None, opset: int, spelling: str) -> ModelProto:
    """The type goes to the first input, and to those that must be like it."""
    slots = schema.inputs
    if example:
        node, inputs = example.graph.node[0], list(example.graph.input)
    else:
        names = [slot.name for slot in slots[: schema.min_input]]
        node = helper.make_node(schema.name, names, ["result"], domain=schema.domain)
        inputs = [
            helper.make_tensor_value_info(s.name, NUMBERS.get(min(s.types), 1), None) for s in slots[: len(names)]
        ]
    graph = helper.make_graph([node], "probe", inputs, [onnx.ValueInfoProto(name=name) for name in node.output if name])
    alike = {name for k, name in enumerate(node.input) if slots[min(k, len(slots) - 1)].typeStr == slots[0].typeStr}
    for info in graph.input:
        if info.name in alike:
            info.type.tensor_type.elem_type = NUMBERS[spelling]
    imports = [helper.make_opsetid(*pair) for pair in ({"": 17} | {schema.domain: opset}).items()]
    return helper.make_model(graph, ir_version=10, opset_imports=imports)


def expanded(schema: Any, first: int, last: int, kernels: list[Kernel], example: ModelProto | None) -> Iterator[Kernel]:
    standard: list[Any] = list(onnx.defs.get_all_schemas_with_history())
    is_function = bool(example) and any(
        (definition.name, definition.since_version) == (schema.name, first)
        and (definition.has_function or definition.has_context_dependent_function)
        for definition in standard
    )
    if not schema.inputs or any("input 0" not in types for _, _, types in kernels):
        # A window function has kernels by its result's type, and expands for the other types.
        if is_function and any("output 0" in types for _, _, types in kernels):
            yield first, last, {}
        return
    if example and not kernels and not NUMBERS.keys() & set(schema.inputs[0].types):  # it takes sequences
        if not refusal(example):
            yield first, last, {}
        return
    served = {name for _, _, types in kernels for name in types["input 0"].split()}
    others = [
        type_name
        for type_name in schema.inputs[0].types
        if type_name in NUMBERS and dtypes([type_name]) not in served | {"float16"}
    ]
    if "float32" not in served:
        others += {"tensor(float16)"} & set(schema.inputs[0].types)

    # Where a kernel for the first input refuses another input, as Attention's does an integer mask, it expands too.
    is_picky = any(place.startswith("input") and place != "input 0" for _, _, types in kernels for place in types)
    partly_served = [
        type_name
        for type_name in schema.inputs[0].types
        if is_picky and type_name in NUMBERS and dtypes([type_name]) in served
    ]

    def taken(opset: int) -> str:
        answers = {type_name: refusal(one_op(schema, example, opset, type_name)) for type_name in others}
        # An example that does not fit this opset says nothing against a function.
        expands = [
            type_name for type_name, why in answers.items() if not why or (is_function and "NOT_IMPLEMENTED" not in why)
        ]
        return dtypes(expands + (partly_served if is_function and expands else []))

    for names, run in groupby(range(first, last + 1), taken):
        opsets = list(run)
        if names:
            yield opsets[0], opsets[-1], {"input 0": names}


def describe() -> dict[str, Any]:
    onnxruntime.set_default_logger_severity(4)
    newest_ir = max(version for version in range(3, 40) if not refusal(identity(version, {})))
    newest = {d: max(v for v in range(1, 60) if not refusal(identity(8, {d: v}))) for d in DOMAINS[:2]}
    with warnings.catch_warnings(action="ignore"):
        models = [case.model for case in load_model_tests(kind="node") if case.model]
    examples = {model.graph.node[0].op_type: model for model in reversed(models) if len(model.graph.node) == 1}
    definitions, schemas = defaultdict(list), defaultdict(list)
    for kernel in registry.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            definitions[kernel.domain, kernel.op_name].append(kernel)
    for schema in sorted(registry.get_all_operator_schema(), key=lambda schema: schema.since_version):
        schemas[schema.domain, schema.name].append(schema)
    kernels: dict[str, list[Kernel]] = {"Constant": [(1, newest[""], {})]}  # it becomes an initializer
    for (domain, name), history in sorted(schemas.items()):
        ends = [schema.since_version - 1 for schema in history[1:]] + [newest.get(domain, 1)]
        for schema, end in zip(history, ends, strict=True):
            first, last = schema.since_version, min(end, ends[-1])
            if domain in DOMAINS and name != "Constant" and not schema.deprecated and first <= last:
                op_kernels = list(registered(schema, first, last, definitions[domain, name]))
                op_kernels += expanded(schema, first, last, list(op_kernels), None if domain else examples.get(name))
                kernels.setdefault(f"{domain}.{name}".lstrip("."), []).extend(op_kernels)
    return {
        "name": "onnxruntime",
        "version": onnxruntime.__version__,
        "origin": "The wheel's registries of schemas and CPU kernels, and its verdict on ops that no kernel fits.",
        "formats": {"onnx": [[newest_ir + 1, 2**31 - 1]]},
        "newest_opsets": {domain or "ai.onnx": opset for domain, opset in newest.items()},
        "kernels": {op_type: _joined(op_kernels) for op_type, op_kernels in sorted(kernels.items()) if op_kernels},
    }


def _joined(kernels: list[Kernel]) -> list[Kernel]:
    """Those that differ only in the type of the first input become one, and then those at neighbouring opsets."""
    firsts = defaultdict(set)
    for first, last, types in kernels:
        rest = tuple(sorted(item for item in types.items() if item[0] != "input 0"))
        firsts[first, last, rest, "input 0" in types].update(types.get("input 0", "").split())
    joined: list[Kernel] = []
    for (first, last, rest, is_bound), names in sorted(firsts.items()):
        types = ({"input 0": " ".join(sorted(names))} if is_bound else {}) | dict(rest)
        before = next(
            (k for k, (_, end, earlier_types) in enumerate(joined) if end == first - 1 and earlier_types == types), None
        )
        joined.append((first if before is None else joined.pop(before)[0], last, types))
    return joined


if __name__ == "__main__":
    print(json.dumps(describe()))
