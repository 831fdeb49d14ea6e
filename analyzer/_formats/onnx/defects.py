"""Checks ONNX nodes and types against the format's rules, words each defect, and says if onnxruntime refuses it."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from onnx import AttributeProto, NodeProto, TensorProto, TypeProto, defs

from analyzer._formats.onnx import syntax
from analyzer._formats.onnx.syntax import text

STANDARD_DOMAINS = ("", "ai.onnx.ml")
# From `scripts.onnx_forms`: the gists of the complaints that onnxruntime shares, each with the ops that still run.
REFUSALS = Path(__file__).with_name("refusals.json")
_WORDS_IN_GIST = 6
# onnxruntime defines these in the default domain itself, up to an opset. A test holds this to the wheel.
RUNTIME_OPS = dict.fromkeys(
    ("Affine", "Crop", "DynamicSlice", "GRUUnit", "GivenTensorFill", "ImageScaler", "ParametricSoftplus", "Scale",
     "ScaledTanh"), 9
) | dict.fromkeys(
    ("DisentangledAttention_TRT", "EfficientNMS_TRT", "LayerNormalization", "MeanVarianceNormalization",
     "MemcpyFromHost", "MemcpyToHost", "MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT",
     "SimplifiedLayerNormalization", "ThresholdedRelu"), math.inf
)  # fmt: skip

# What a text attribute can be, at any opset. The schemas say so only in prose.
_CHOICES = {
    "Conv ConvTranspose ConvInteger QLinearConv AveragePool MaxPool LpPool": {
        "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID"
    },
    "LSTM GRU RNN": {"direction": "forward reverse bidirectional"},
    "Resize Upsample": {
        "mode": "nearest linear cubic",
        "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
        "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
        "coordinate_transformation_mode": "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
        "tf_half_pixel_for_nn tf_crop_and_resize",
    },
    "Pad": {"mode": "constant reflect edge wrap"},
    "GridSample": {"mode": "bilinear bicubic nearest linear cubic", "padding_mode": "zeros border reflection"},
    "DepthToSpace": {"mode": "DCR CRD"},
    "BitShift": {"direction": "LEFT RIGHT"},
    "RoiAlign": {"mode": "avg max"},
}
CHOICES = {
    (op, name): words.split()
    for ops, by_attribute in _CHOICES.items()
    for op in ops.split()
    for name, words in by_attribute.items()
}


class Broken(Exception):
    """A rule of ONNX is broken. `is_fatal` says whether onnxruntime refuses that too, and is None if unchecked."""

    def __init__(self, kind: str, problem: str, is_fatal: bool | None = True) -> None:
        self.kind, self.problem, self.is_fatal = kind, problem, is_fatal


def schema_of(node: NodeProto, opset: int) -> defs.OpSchema:
    """The definition of a node's op at an opset. Raises Broken if that opset has no such op."""
    op, history = text(node.op_type), syntax.histories().get((node.domain, node.op_type), [])
    known = [schema for schema in history if schema.since_version <= opset]
    if known and not known[-1].deprecated:
        return known[-1]
    is_fatal = bool(known or node.domain) or opset > RUNTIME_OPS.get(op, 0)
    later = [schema.since_version for schema in history if schema.since_version > opset and not schema.deprecated]
    if later:
        problem = f"{op} does not exist at opset {opset}. Export with opset {later[0]} or later."
    elif known:
        problem = (
            f"{op} was withdrawn at opset {known[-1].since_version}, and the model has {opset}. Use its successor."
        )
    else:
        problem = f"ONNX has no op {op}. An op of your own, or of a runtime, needs a domain."
    raise Broken("unknown op", problem + " Only onnxruntime takes it as it is." * (not is_fatal), is_fatal)


def check_form(node: NodeProto, schema: defs.OpSchema, opset: int) -> None:
    """Raises Broken unless the node's operands, results and attributes are those that the schema lists."""
    op = f"{schema.name} at opset {opset}"
    # onnxruntime makes an initializer of a Constant's first attribute, whatever its name, and ignores the rest.
    is_checked = schema.name != "Constant"
    for side, given, slots, least, most in (
        ("input", node.input, schema.inputs, schema.min_input, schema.max_input),
        ("output", node.output, schema.outputs, schema.min_output, schema.max_output),
    ):
        for place, slot in enumerate(slots):
            is_single = slot.option == defs.OpSchema.FormalParameterOption.Single
            if (place >= len(given) and place < least) or (is_single and place < len(given) and not given[place]):
                raise Broken(f"omitted {side}", f"{op} lacks its required {side} {slot.name}. Give it one.")
        if len(given) > most:
            problem = f"{op} takes at most {most} {side}s, and has {len(given)}. Was it written for another opset?"
            raise Broken(f"extra {side}", problem, is_checked or side == "output")
    defined: Mapping[str, Any] = schema.attributes
    stated = {attribute.name for attribute in node.attribute}
    for attribute in node.attribute:
        name = text(attribute.name)
        if name not in defined:
            if not name.startswith("__") and schema.name != "LayerNormalization":  # which allows any
                problem = f"{op} has no attribute {name}. Remove it, or state the right opset."
                raise Broken("unknown attribute", problem, is_checked)
        elif attribute.type != defined[name].type.value:
            found, wanted = AttributeProto.AttributeType.Name(attribute.type).lower(), defined[name].type.name.lower()
            raise Broken("attribute type", f"{op} takes {name} as {wanted}, not as {found}. Store it so.", is_checked)
        elif attribute.s and (choices := CHOICES.get((schema.name, name))) and text(attribute.s) not in choices:
            is_read = name != "nearest_mode" or all(
                other.s == b"nearest" for other in node.attribute if other.name == "mode"
            )
            problem = f"{op} has no {name} {text(attribute.s)!r}. Use {' or '.join(choices)}."
            raise Broken("attribute value", problem, is_read)
    for name, wanted_attribute in defined.items():
        if wanted_attribute.required and name not in stated:
            raise Broken("omitted attribute", f"{op} lacks its required attribute {name}. Give it one.")


def check_types(node: NodeProto, schema: defs.OpSchema, types: Sequence[TypeProto | None]) -> None:
    """Raises Broken if the schema forbids an operand's type, or two operands that must have one type differ."""
    bound: dict[str, tuple[str, TypeProto]] = {}
    for name, type_, slot in zip(node.input, types, _slots(schema), strict=False):
        if type_ is None or not (spelling := _spelling(type_)):
            continue
        if spelling not in slot.types:
            problem = f"{schema.name} cannot take {text(name)}, of {type_text(type_)}, as its {slot.name}."
            raise Broken("operand type", f"{problem} Cast it first, or try a later opset.")
        first, first_type = bound.setdefault(slot.type_str, (name, type_)) if slot.is_homogeneous else (name, type_)
        if _spelling(first_type) != spelling:
            both = f"{text(first)} is {type_text(first_type)} and {text(name)} is {type_text(type_)}"
            raise Broken("operand type", f"{schema.name} needs operands of one type, but {both}. Cast one of them.")


def from_inference(node: NodeProto, error: Exception, types: Sequence[TypeProto | None]) -> Broken:
    """Turns an error of onnx's shape inference on a node into a defect.

    onnx grows stricter faster than onnxruntime, so a complaint is fatal only if that was seen to share it.
    """
    op = text(node.op_type)
    read = ", ".join(type_text(type_, with_shape=True) for type_ in types if type_ is not None) or "nothing"
    is_fatal = op not in _refusals().get(gist(error), [op])
    verdict = "is impossible" if is_fatal else "is refused by onnx, though a runtime may take it"
    problem = f"{op} of {read} {verdict}: {_cause(error)}. Mend its operands or attributes."
    return Broken("operand type" if "TypeInference" in str(error) else "operand shape", problem, is_fatal)


def gist(error: Exception) -> str:
    """The first words of a complaint, without its numbers, types and quoted names."""
    plain = re.sub(r"""'.*?'|".*?"|\(.*?\)|\w*\d\w*""", "", _cause(error))
    return " ".join(re.findall(r"[a-z_]+", plain.lower())[:_WORDS_IN_GIST])


def _cause(error: Exception) -> str:
    """The first line of an error from onnx, without its tags."""
    bare = re.sub(r"\[\w+Error\]|\(op_type:.*?\):|Inference error\(s\):", "", str(error))
    return bare.strip().partition("\n")[0].rstrip(".")


@cache
def _refusals() -> dict[str, list[str]]:
    return dict(json.loads(REFUSALS.read_bytes()))


def merged(name: str, declared: TypeProto, actual: TypeProto, maker: str) -> TypeProto:
    """Combines a value's declared and actual types into all that both say.

    Raises Broken if they contradict each other. `maker` names what gives the value, for that message.
    """
    way_out = "Correct or remove the declaration."
    if (stated := _spelling(declared)) and (made := _spelling(actual)) and stated != made:
        problem = f"{text(name)} is declared as {type_text(declared)}, but {maker} gives {type_text(actual)}."
        raise Broken("declared type", f"{problem} {way_out}")
    if not actual.tensor_type.HasField("shape") or not declared.tensor_type.HasField("shape"):
        return actual if actual.tensor_type.HasField("shape") or not stated else declared
    both = TypeProto()
    both.CopyFrom(actual)
    ours, theirs = both.tensor_type.shape.dim, declared.tensor_type.shape.dim
    sized = [(our_dim, other) for our_dim, other in zip(ours, theirs, strict=False) if other.dim_value > 0]
    if len(ours) != len(theirs) or any(
        our_dim.HasField("dim_value") and our_dim.dim_value != other.dim_value for our_dim, other in sized
    ):
        problem = (
            f"{text(name)} is declared as {type_text(declared, True)}, but {maker} gives {type_text(actual, True)}."
        )
        raise Broken("declared shape", f"{problem} {way_out}", is_fatal=False)
    for our_dim, other in sized:
        our_dim.dim_value = other.dim_value
    return both


def type_text(type_: TypeProto, with_shape: bool = False) -> str:
    """A type as messages show it, such as `float32[1, ?]` or `a sequence of int64`."""
    kind, dtype, shape = syntax.value_type(type_)
    dims = f"[{', '.join('?' if dim < 0 else str(dim) for dim in shape)}]" if with_shape and shape is not None else ""
    return {"tensor": "", "tensor_array": "a sequence of "}.get(kind or "", f"{kind} ") + (dtype or "") + dims


def _spelling(type_: TypeProto) -> str | None:
    """A type as schemas write it, such as `tensor(float)`. None if a part is unknown."""
    match type_.WhichOneof("value"):
        case "tensor_type" if (number := type_.tensor_type.elem_type) in syntax.DTYPES:
            return f"tensor({TensorProto.DataType.Name(number).lower()})"
        case "sequence_type" if inner := _spelling(type_.sequence_type.elem_type):
            return f"seq({inner})"
        case "optional_type" if inner := _spelling(type_.optional_type.elem_type):
            return f"optional({inner})"
    return None


def _slots(schema: defs.OpSchema) -> Iterator[defs.OpSchema.FormalParameter]:
    """The schema's input slots, with the last repeated without end for variadic operands."""
    yield from (slots := schema.inputs)
    while slots:
        yield slots[-1]
