"""The ops that an edit adds, as JSON objects."""

from typing import Any

from analyzer._formats.pir.syntax import DTYPES
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Value, ValueType

_TAGS = {dtype: tag for tag, dtype in DTYPES.items()}
_CPU = ("1.a_place", [1, 0, ""])


def data(name: str, id_: int, type_: Any, value: Value) -> dict[str, Any]:
    """A `data` op, which declares a new input."""
    attributes = _named(
        name=("0.a_str", name),
        shape=("1.a_intarray", type_["D"][1]),
        dtype=("1.a_dtype", DTYPES[type_["D"][0]["#"].removeprefix("0.t_")]),
        place=("1.a_place", [0, 0, ""]),
    )
    return _op("data", attributes, [], id_, type_, stop_gradient=value.stop_gradient is not False)


def copy(operand: int, id_: int, type_: Any) -> dict[str, Any]:
    """An `assign` op, which copies its operand."""
    return _op("assign", [], [operand], id_, type_, stop_gradient=False)


def fetch(name: str, column: int, operand: int, id_: int, type_: Any) -> dict[str, Any]:
    """A `fetch` op, which makes its operand the output at position `column`."""
    attributes = _named(name=("0.a_str", name), col=("0.a_i32", column))
    return _op("fetch", attributes, [operand], id_, type_, persistable=True, stop_gradient=False)


def integers(numbers: tuple[float, ...], id_: int, type_: ValueType) -> dict[str, Any]:
    """A `full_int_array` op, which gives a constant list of integers."""
    value = ("0.a_array", [{"#": "0.a_i64", "D": number} for number in numbers])
    attributes = _named(value=value, dtype=("1.a_dtype", type_.dtype), place=_CPU)
    return _op("full_int_array", attributes, [], id_, tensor_type(type_), stop_gradient=True)


def plain(name: str, operands: list[int], id_: int, type_: ValueType) -> dict[str, Any]:
    """An op without attributes, such as `add`."""
    return _op(name, [], operands, id_, tensor_type(type_), stop_gradient=True)


def tensor_type(type_: ValueType) -> dict[str, Any]:
    return {"#": "0.t_dtensor", "D": [element_type(type_.dtype or ""), type_.shape, "NCHW", [], 0]}


def element_type(dtype: str) -> dict[str, Any]:
    if dtype not in _TAGS:
        raise OpgraphError(f"PIR has no type {dtype}.")
    return {"#": f"0.t_{_TAGS[dtype]}"}


def _op(name: str, attributes: list[Any], operands: list[int], id_: int, type_: Any, **flags: bool) -> dict[str, Any]:
    return {
        "#": f"1.{name}",
        "A": attributes,
        "I": [{"%": operand} for operand in operands],
        "O": [{"%": id_, "TT": type_}],
        "OA": _named(**{flag: ("0.a_array", [{"#": "0.a_bool", "D": is_set}]) for flag, is_set in flags.items()}),
    }


def _named(**attributes: tuple[str, object]) -> list[Any]:
    """Attributes in PIR's JSON layout, from a type tag and a payload for each name."""
    return [{"AT": {"#": tag, "D": payload}, "N": name} for name, (tag, payload) in attributes.items()]
