"""Regenerate analyzer/_model/catalog/onnx.jsonl from the op schemas of the installed onnx and onnxruntime.

Usage: python -m scripts.onnx_catalog
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from onnx import AttributeProto, TensorProto, defs, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from analyzer._formats.onnx import syntax
from analyzer._model import catalog
from analyzer._model.catalog.families import snake_case
from scripts.catalog.__main__ import write_rows
from scripts.onnx_catalog import labels

Row = dict[str, Any]
Parameter = Any  # a FormalParameter, whose stubs lack the names of its enums

_STATED = {"Differentiable": True, "NonDifferentiable": False}
_BLOCKED = "com.microsoft.nchwc"  # the ops of a fully optimized model, on channels in blocks
_BINARY_OPERANDS = (["A", "B"], ["X", "Y"])


def build_rows() -> list[Row]:
    histories = defaultdict(list)
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        histories[f"{schema.domain}.{schema.name}".lstrip(".")].append(schema)
    return [_row(op_type, history) for op_type, history in histories.items()] + _runtime_rows(set(histories))


def _runtime_rows(standard: set[str]) -> list[Row]:
    """onnxruntime's own ops. Their schemas say nothing of gradients or defaults."""
    schemas = {
        f"{schema.domain}.{schema.name}".lstrip("."): schema
        for schema in sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
        if schema.domain in ("", "com.microsoft", _BLOCKED) and not schema.name.endswith("_TRT")
    }
    return [
        {
            "op_type": op_type,
            "kind": "nchwc_" * (schema.domain == _BLOCKED) + snake_case(schema.name),
            "category": "quantize" if schema.name.endswith("uantizeLinear") else None,
            "effect": "unknown" if schema.name in labels.OPAQUE else "random" if "Dropout" in schema.name else None,
            "versions": ["onnxruntime"],
            "inputs": [_slot(p, {}) | {"required": p.option.name == "Single"} for p in schema.inputs],
            "outputs": [_slot(p, {}) | _typing(p.typeStr, p.types, _typed_inputs(schema)) for p in schema.outputs],
            "attributes": [
                {"name": name, "canonical": name, "required": attribute.required}
                for name, attribute in sorted(schema.attributes.items())
            ],
        }
        for op_type, schema in schemas.items()
        if op_type not in standard
    ]


def _row(op_type: str, history: list[defs.OpSchema]) -> Row:
    newest = history[-1]
    kind = labels.KINDS.get(op_type) or snake_case(newest.name)
    category = next((name for name, members in labels.CATEGORIES.items() if op_type in members), None)
    names = _canonical_names(kind, newest) if category not in ("branch", "loop") else {}
    inputs = [_slot(p, names) | {"takes_gradient": _takes_gradient(op_type, p)} for p in newest.inputs]
    verdicts = {slot["takes_gradient"] for slot in inputs}
    has_gradient = True if True in verdicts or op_type == "If" else None if None in verdicts else False
    # Older opsets have attributes that became operands, or went away. Their defaults no longer apply.
    attributes = dict.fromkeys(name for schema in history for name in schema.attributes)
    defaults = {name: _default(attribute.default_value) for name, attribute in newest.attributes.items()}
    return {
        "op_type": op_type,
        "kind": kind,
        "category": category,
        "effect": "random" if op_type in labels.RANDOM else None,
        "has_gradient": has_gradient,
        "forward_only": has_gradient is False,
        "decomposes": newest.has_function or newest.has_context_dependent_function,  # type: ignore[attr-defined]
        "versions": [str(schema.since_version) for schema in history],
        "inputs": inputs,
        "outputs": [
            _slot(p, names)
            | {"auxiliary": p.name in labels.AUXILIARY.get(op_type, ())}
            | _typing(p.type_str, p.types, {each.name: each.type_str for each in newest.inputs if each.is_homogeneous})
            for p in newest.outputs
        ],
        "attributes": [
            {"name": name, "canonical": names.get(name, name), "default": defaults.get(name)}
            for name in sorted(attributes)
        ],
    }


def _canonical_names(kind: str, schema: defs.OpSchema) -> dict[str, str]:
    names: dict[str, str] = {}
    if counterpart := next((info for info in catalog.load("pir").values() if info.kind == kind), None):
        operands = [parameter.name for parameter in schema.inputs]
        by_place = 2 if operands in _BINARY_OPERANDS or kind.startswith("conv2d") else 1
        names |= {ours: theirs.name for ours, theirs in zip(operands[:by_place], counterpart.inputs, strict=False)}
        names |= {ours.name: theirs.name for ours, theirs in zip(schema.outputs[:1], counterpart.outputs, strict=False)}
    return names | labels.CANONICAL.get(kind, {})


def _slot(parameter: Parameter, names: dict[str, str]) -> Row:
    return {
        "name": parameter.name,
        "canonical": names.get(parameter.name, parameter.name),
        "optional": parameter.option.name == "Optional",
        "is_list": parameter.option.name == "Variadic",
    }


def _typed_inputs(schema: Any) -> dict[str, str]:
    return {parameter.name: parameter.typeStr for parameter in schema.inputs if parameter.isHomogeneous}


def _typing(variable: str, allowed: Collection[str], variables_of_inputs: dict[str, str]) -> Row:
    """What a schema says of a result's element type: that there is only one, or which inputs share it."""
    if len(allowed) == 1 and (tensor := re.fullmatch(r"tensor\((\w+)\)", min(allowed))):
        return {"dtype": syntax.DTYPES[TensorProto.DataType.Value(tensor[1].upper())]}
    return {"typed_as": [name for name, other in variables_of_inputs.items() if other == variable]}


def _takes_gradient(op_type: str, parameter: Parameter) -> bool | None:
    if op_type in labels.TAKES_GRADIENT:
        return parameter.name in labels.TAKES_GRADIENT[op_type]
    if op_type in labels.TAKES_NO_GRADIENT:
        return False
    if parameter.name in labels.DISPUTED.get(op_type, ()):
        return None
    return _STATED.get(parameter.differentiation_category.name)


def _default(attribute: AttributeProto) -> object:
    value = helper.get_attribute_value(attribute) if attribute.type else None
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


if __name__ == "__main__":
    write_rows("onnx.jsonl", build_rows())
