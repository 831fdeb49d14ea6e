"""Records the calls of functions in `paddle._C_ops` and `paddle._legacy_C_ops` as the ops that they run."""

from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from analyzer._capture.paddle import op_names
from analyzer._capture.paddle.capture import Arguments, Capture, Describe, Keywords
from analyzer._capture.paddle.executor import argument_names, results_by_slot
from analyzer._capture.paddle.installed import release
from analyzer._capture.recording.calls import Call, Symbol, listed
from analyzer._capture.recording.spellings import in_place_variant
from analyzer._model import catalog

# Paddle 3 hands some of its public functions straight to the op, with their keywords and the aliases of those.
_KEYWORDS = {
    "input": "x", "other": "y", "mat2": "y", "tensor": "y", "dim": "axis", "dims": "axis", "keepdim": "keepdims",
    "dim1": "axis1", "dim2": "axis2", "values": "value",
}  # fmt: skip
# Those of them whose order is not the op's.
_PUBLIC_ORDER = {"argmax": ("x", "axis", "keepdims", "dtype"), "argmin": ("x", "axis", "keepdims", "dtype")}


def describer(name: str) -> Describe:
    """The function that records a call of `paddle._C_ops.<name>`."""
    special = {"linear": _linear, "run_program": _run_program, "_run_custom_op": _custom_op}
    return special.get(name) or partial(_op, name)


def legacy_describer(name: str) -> Describe:
    """The function that records a call of `paddle._legacy_C_ops.<name>`."""
    return _legacy_run_program if name == "run_program" else partial(_legacy_op, name)


def _op(op_type: str, capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record a call of a `_C_ops` function, matching its arguments to the catalog's slots."""
    info = catalog.lookup("eager", op_type)
    if info.category == "unknown":
        _opaque(op_type, capture, (arguments, keywords), result)
        return
    if op_type == "remainder_" and release(capture.paddle) < (3,):
        info = replace(info, has_gradient=False)  # unlike a new result's, its target's flag does not show this
    names = argument_names(op_type)
    if len(arguments) < len(names):
        names = _PUBLIC_ORDER.get(op_type, names)
    named = dict(zip(names, arguments, strict=False))
    for keyword, value in keywords.items():
        if keyword not in ("name", "out"):
            named[keyword if keyword in names or _KEYWORDS.get(keyword) not in names else _KEYWORDS[keyword]] = value
    capture.record_call(Call(info, *capture.split(named)), results_by_slot(info, result))
    for given, made in zip(listed(keywords.get("out")), listed(result), strict=False):
        capture.recorder.tensors[given] = capture.recorder.tensors[made]


def _linear(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record `linear` as a `matmul`, followed by an `add` if it has a bias."""
    x, weight, bias = arguments
    if bias is None:
        capture.record("matmul", {"x": x, "y": weight}, result)
        return
    product = Symbol(result.stop_gradient or (x.stop_gradient and weight.stop_gradient), result.dtype, result.shape)
    product.successor, product.has_numbers_of_successor = result, capture.recorder.is_finite(bias)
    capture.record("matmul", {"x": x, "y": weight}, product)
    capture.record("add", {"x": product, "y": bias}, result)


def _legacy_op(function: str, capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Record a call of a `_legacy_C_ops` function under today's names.

    Such a function takes operands, then outputs to write or their number, then each attribute's name and value.
    """
    op_type = function.removesuffix("_")
    spelling = op_names.legacy_spelling(op_type)
    argument_slots, result_slots = (table.get(op_type) for table in _legacy_tables(capture.paddle))
    if spelling is None or argument_slots is None or result_slots is None:
        _opaque(function, capture, arguments, result)
        return
    tail = next((i for i, argument in enumerate(arguments) if isinstance(argument, str)), len(arguments))
    given = dict(zip(argument_slots, arguments[:tail], strict=False))
    operands, _ = capture.split({slot: value for slot, value in given.items() if slot in spelling.inputs})
    tensor_attributes, attributes = capture.split(dict(zip(arguments[tail::2], arguments[tail + 1 :: 2], strict=False)))
    call = op_names.translate(spelling, operands, attributes)
    call.inputs |= {spelling.attributes.get(name) or name: tensors for name, tensors in tensor_attributes.items()}
    returned = zip(result_slots, result if isinstance(result, tuple) else (result,), strict=False)
    results = {spelling.outputs.get(slot) or slot: value for slot, value in returned}
    overwritten = {
        (input_slot, output_slot)
        for input_slot, tensors in call.inputs.items()
        for output_slot, value in results.items()
        if tensors[0] is value
    }
    call.info = in_place_variant(call, overwritten) or call.info
    capture.record_call(call, results)


@cache
def _legacy_tables(paddle: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    functions = paddle._legacy_C_ops
    return functions.get_core_ops_args_info(), functions.get_core_ops_returns_info()


def _run_program(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    _opaque("run_program", capture, arguments[:2], result)


def _legacy_run_program(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    _opaque("run_program", capture, arguments[:2], arguments[2])


def _custom_op(capture: Capture, result: Any, arguments: Arguments, keywords: Keywords) -> None:
    _opaque(f"custom_op.{arguments[0]}", capture, arguments[1:], result)


def _opaque(op_type: str, capture: Capture, operands: Any, results: Any) -> None:
    """Record an op of unknown effect, of which only the tensors that went in and came out are known."""
    info = catalog.OpInfo(op_type, op_type, category="unknown", effect="unknown")
    call = Call(info, {"x": list(capture.tensors_in(operands))})
    capture.record_call(call, {"out": list(capture.tensors_in([results]))})
