"""Translates a caller's names for an op, its slots and its attributes to today's: those of the eager catalog."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from analyzer._capture.recording.calls import Call, Slots
from analyzer._capture.recording.spellings import Spelling, best_fitting, own_spelling
from analyzer._formats.paddle.messages import DTYPES
from analyzer._model import catalog
from analyzer._model.catalog import OpInfo
from analyzer._model.errors import NotFound, OpgraphError, close_matches

# Legacy attributes that choose a kernel or describe the program, and so change no number.
_HINTS = frozenset(
    {
        "force_cpu", "in_dtype", "mkldnn_data_type", "op_callstack", "op_device", "op_namescope", "op_role",
        "op_role_var", "place_type", "use_calc_stream", "use_cudnn", "use_mkldnn", "use_quantizer", "with_quant_attr",
    }
)  # fmt: skip

# Legacy ops that are of one kind with an op of today, and take or give values of another shape.
_ONLY_ALIKE = frozenset({"isinf", "isnan", "lookup_table", "select_input"})


def spelling_of(op_type: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Iterable[str]) -> Spelling:
    """Find the set of names, legacy or today's, that a call uses. `sum` with `x` reduces, and with `X` is `add_n`."""
    meant = [name for name in attributes if name not in _HINTS]
    return best_fitting(_spellings(op_type), "eager", op_type, inputs, outputs, meant)


def legacy_spelling(op_type: str) -> Spelling | None:
    info = catalog.load("program_desc").get(op_type)
    return None if info is None else _legacy(info)


def translate(spelling: Spelling, inputs: Slots, attributes: Mapping[str, Any]) -> Call:
    """Make a `Call` in today's names from operands and attributes in those of `spelling`.

    What has no counterpart keeps its name, unless it is an attribute that changes nothing.
    """
    operands = {spelling.inputs.get(name) or name: tensors for name, tensors in inputs.items() if tensors}
    defaults = {slot.name: slot.default for slot in spelling.given.attributes if slot.default is not None}
    settings = {}
    # A legacy default can differ from today's.
    for name, value in ((defaults if spelling.is_legacy else {}) | dict(attributes)).items():
        today = spelling.attributes.get(name)
        if today is None and (name in _HINTS or value == defaults.get(name)):
            continue
        is_dtype_number = (today or name).endswith("dtype") and type(value) is int
        if today not in operands:  # a tensor overrides the attribute
            settings[today or name] = DTYPES.get(value) if is_dtype_number else value
    call = Call(spelling.today, operands, settings, spelling.dialect)
    return _restate(call) if spelling.is_legacy else call


def check_runnable(spelling: Spelling, call: Call) -> None:
    """Raise unless today's op exists and computes what the caller's op does."""
    info, op_type = call.info, spelling.given.op_type
    if info.category == "unknown":
        known = [*catalog.load("eager"), *catalog.load("program_desc")]
        raise NotFound(f"no op is named {op_type!r}, so it cannot be run.{close_matches(op_type, known)}")
    way_out = "A tracer without an executor can record it."
    if call.dialect != "eager":
        raise OpgraphError(f"{op_type} has no counterpart among today's ops, so it cannot be run. {way_out}")
    slots = {slot.name for slot in (*info.inputs, *info.attributes)}
    if lacking := [name for name in (*call.inputs, *call.attributes) if name not in slots]:
        raise OpgraphError(f"today's {info.op_type} has nothing like {lacking[0]!r} of {op_type}. {way_out}")
    if op_type == "mul" and any(len(tensor.shape) != 2 for (tensor,) in call.inputs.values()):
        raise OpgraphError("mul flattens its operands and today's matmul does not. Reshape them to two dimensions.")


def _restate(call: Call) -> Call:
    """Rewrite the legacy attributes that today's API expresses in another way, such as `reduce_all`."""
    settings = call.attributes
    if "axis" in settings and not any(slot.name == "reduce_all" for slot in call.info.attributes):
        settings["axis"] = [] if settings.pop("reduce_all", False) else settings["axis"]
    if call.info.op_type == "split" and settings.get("num"):
        call.info = catalog.lookup("eager", "split_with_num")
        settings.pop("sections", None)
    if call.info.op_type.endswith("_interp") and isinstance(scale := settings.get("scale"), int | float):
        axes = {"linear_interp": 1, "trilinear_interp": 3}.get(call.info.op_type, 2)
        settings["scale"] = [float(scale)] * axes if scale > 0 else []
    if call.info.op_type == "full" and "str_value" in settings:
        text = settings.pop("str_value")
        if "value" not in call.inputs:
            settings["value"] = int(text) if text.lstrip("-").isdigit() else float(text)
    return call


@cache
def _spellings(op_type: str) -> list[Spelling]:
    """The possible spellings of an op type: today's, the legacy op of that name, then legacy ops that became it."""
    legacy = catalog.load("program_desc")
    found = [_legacy(legacy[op_type])] if op_type in legacy else []
    if today := catalog.load("eager").get(op_type):
        ancestors = [info for info in legacy.values() if _successor(info) is today and info.op_type != op_type]
        return [own_spelling(today, "eager"), *found, *map(_legacy, ancestors)]
    return found


def _successor(legacy: OpInfo) -> OpInfo | None:
    """The eager op that replaces a legacy op, or None.

    Some, such as optimizers, exist only in place today. Control flow has no eager form.
    """
    eager = catalog.load("eager")
    if legacy.category in ("branch", "loop", "call", "input", "output") or legacy.op_type in _ONLY_ALIKE:
        return None
    return eager.get(legacy.kind) or eager.get(f"{legacy.kind}_")


def _legacy(info: OpInfo) -> Spelling:
    """The spelling that maps a legacy op's names to its successor's, or to themselves if it has none."""
    successor = _successor(info)
    if successor is None:
        return own_spelling(info, "program_desc")
    today = own_spelling(successor, "eager")
    return Spelling(
        info,
        successor,
        "eager",
        today.inputs | {slot.name: slot.canonical for slot in info.inputs},
        today.outputs | {slot.name: slot.canonical for slot in info.outputs},
        today.attributes | {slot.name: slot.canonical for slot in info.attributes},
    )
