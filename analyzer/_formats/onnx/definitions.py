"""What an op takes from outside its node: its definition in the opset, and the defaults of that or of its function.

Each fact is a property `implied:OP`, whose value is `NAME=JSON`.
"""

from collections import defaultdict
from functools import cache

from onnx import AttributeProto, FunctionProto, ModelProto, defs

from analyzer._formats.onnx import attributes, syntax
from analyzer._model.rows import Property

# Attributes that later opsets added, and whose defaults mean what the op did without them.
_ADDITIONS = {
    "allowzero", "antialias", "block_size", "ceil_mode", "count_include_pad", "dilations", "end",
    "keep_aspect_ratio_policy", "layout", "noop_with_empty_axes", "num_outputs", "output_dtype", "precision",
    "round_mode", "saturate", "select_last_index", "start", "storage_order", "training_mode",
}  # fmt: skip


def properties(model: ModelProto) -> list[Property]:
    """The `implied:OP` properties of the op types that the model uses."""
    functions = {syntax.function_type(function): function for function in model.functions}
    implied: dict[tuple[str, str], set[str]] = defaultdict(set)
    tops: list[tuple[syntax.Block, ModelProto | FunctionProto]] = [(model.graph, model)]
    for top, importer in tops + [(function, function) for function in model.functions]:
        opsets = syntax.opsets(model) | syntax.opsets(importer)
        nodes = {syntax.node_type(node): node for block in syntax.nested(top) for node in block.node}
        for op_type, node in nodes.items():
            domain = syntax.domain(node.domain)
            if op_type in functions:
                facts = _defaults(list(functions[op_type].attribute_proto))
            else:
                facts = _definition(domain, syntax.text(node.op_type), opsets.get(domain, 1))
            for name, value in facts.items():
                implied[op_type, name].add(value)
    return [
        Property(f"implied:{op_type}", f"{name}={' or '.join(sorted(values))}")
        for (op_type, name), values in sorted(implied.items())
    ]


@cache
def _definition(domain: str, name: str, opset: int) -> dict[str, str]:
    """The defaults of an op's attributes at an opset, if they differ between opsets.

    The entry `opset` is the first in which the op has these attributes and defaults. An op without a definition at the
    given opset has only that entry, with the given opset.
    """
    history = syntax.histories().get((domain, name), [])
    if not (earlier := [schema for schema in history if schema.since_version <= opset]):
        return {"opset": str(opset)}
    meanings = list(map(_meaning, history))
    if all(meaning == meanings[0] for meaning in meanings):
        return {}
    first = len(earlier) - 1
    while first and meanings[first - 1] == meanings[first]:
        first -= 1
    defined = earlier[-1].attributes.values()
    return _defaults([a.default_value for a in defined if a.default_value.name]) | {
        "opset": str(history[first].since_version)
    }


def _meaning(schema: defs.OpSchema) -> dict[str, str]:
    """The attributes and defaults by which two definitions of an op are compared."""
    return {
        name: attributes.row(attribute.default_value).value
        for name, attribute in schema.attributes.items()
        if name not in _ADDITIONS and name != "consumed_inputs"
    }


def _defaults(given: list[AttributeProto]) -> dict[str, str]:
    return {row.name: row.value for row in map(attributes.row, given)}
