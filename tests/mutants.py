"""Changes one thing, at random, in a saved program. Each mutator gives the new bytes and what it did."""

import json

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from analyzer._formats.onnx import syntax
from analyzer._formats.paddle import messages

_WORDS = ["SAME", "VALID", "max", "avg", "NHWC", "linear", "nearest", "edge", "reflect", "upscale_in_train", "GRU"]


def _other(value, chance):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + chance.choice([-1, 1, 2])
    if isinstance(value, float):
        return value * chance.choice([0, 2, -1]) if value else 0.5
    word = chance.choice(_WORDS)
    return word.encode() if isinstance(value, bytes) else word


def _change_field(message, fields, chance):
    for field, value in message.ListFields():
        if field.name in fields:
            if isinstance(value, bool | int | float | bytes):
                setattr(message, field.name, _other(value, chance))
            else:
                place = chance.randrange(len(value))
                value[place] = _other(value[place], chance)


def of_onnx(data, chance):
    model = onnx.load_from_string(data)
    blocks = syntax.blocks(model)
    nodes = [node for block in blocks for node in block.node]
    stated = [(node, a) for node in nodes for a in node.attribute if a.type != AttributeProto.GRAPH]
    defaults = [attribute for function in model.functions for attribute in function.attribute_proto]
    settings = [t for block in blocks for t in syntax.tensors(block) if t.name.startswith("setting")]
    choices = {"attribute": stated, "omission": stated, "default": defaults, "setting": settings * 2}
    kind = chance.choice([*filter(choices.get, choices), *["setting"] * bool(settings), "opset", "edge", "result"])
    if kind in ("attribute", "default"):
        attribute = chance.choice(defaults) if kind == "default" else chance.choice(stated)[1]
        _change_field(attribute, {"i", "f", "s", "ints", "floats"}, chance)
    elif kind == "omission":
        node, attribute = chance.choice(stated)
        node.attribute.remove(attribute)
    elif kind == "setting":
        tensor = chance.choice(settings)
        array = numpy_helper.to_array(tensor).copy()
        place = chance.randrange(array.size)
        array.flat[place] = np.array(_other(array.ravel().tolist()[place], chance)).astype(array.dtype)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    elif kind == "opset":
        for importer in (model, *model.functions):
            importer.opset_import[0].version = (
                model.opset_import[0].version if importer is not model else chance.randint(7, 22)
            )
    elif kind == "result":
        chance.choice(blocks[1:] or blocks).output.reverse()
    else:
        block = chance.choice([block for block in blocks if block.node])
        node = chance.choice(block.node)
        if node.input:
            names = [name for other in block.node for name in other.input if name]
            node.input[chance.randrange(len(node.input))] = chance.choice(names)
    return model.SerializeToString(), kind


def of_pir(data, chance):
    document = json.loads(data)
    ops = list(_pir_ops(document["program"]))
    kind = chance.choice(["attribute", "attribute", "setting", "edge"])
    if kind == "edge":
        operands = [operand for op in ops for operand in op.get("I", ()) if operand["%"]]
        operand = chance.choice(operands)
        operand["%"] = chance.choice(sorted(operands, key=lambda other: abs(other["%"] - operand["%"]))[:8])["%"]
    else:
        chosen = [op for op in ops if op["#"] != "p" and op["#"].startswith("1.full") == (kind == "setting")]
        wanted = (a for op in chosen for a in op["A"] if kind != "setting" or a["N"] == "value")
        leaves = [leaf for a in wanted if a["N"] not in ("struct_name", "name") for leaf in _pir_leaves(a["AT"])]
        leaf = chance.choice(leaves)
        leaf["D"] = _other(leaf["D"], chance)
    return json.dumps(document, separators=(",", ":")).encode(), kind


def _pir_ops(owner):
    for region in owner.get("regions", ()):
        for op in (op for block in region["blocks"] for op in block["ops"]):
            yield op
            yield from _pir_ops(op)


def _pir_leaves(attribute):
    if attribute["#"] == "0.a_array":
        return [leaf for item in attribute["D"] for leaf in _pir_leaves(item)]
    return [attribute] if attribute["#"].startswith("0.") and "D" in attribute else []


def of_program_desc(data, chance):
    program = messages.Program.FromString(data)
    ops = [op for block in program.blocks for op in block.ops if op.type not in (b"feed", b"fetch")]
    kind = chance.choice(["attribute", "attribute", "omission", "edge"])
    if kind == "edge":
        slots = [slot for op in ops for slot in op.inputs if slot.variables]
        place = chance.randrange(len(slots))
        slots[place].variables[0] = chance.choice(slots[max(place - 6, 0) : place + 2]).variables[0]
        return program.SerializeToString(), kind
    attributes = [(op, place, messages.Attr.FromString(raw)) for op in ops for place, raw in enumerate(op.attrs)]
    op, place, attribute = chance.choice([row for row in attributes if not row[2].name.startswith((b"op_", b"with_"))])
    if kind == "omission":
        del op.attrs[place]
    else:
        if attribute.name == b"str_value":
            attribute.s = b"3"
        else:
            _change_field(attribute, {"i", "f", "s", "b", "l", "ints", "floats", "longs", "float64"}, chance)
        op.attrs[place] = attribute.SerializeToString()
    return program.SerializeToString(), kind
