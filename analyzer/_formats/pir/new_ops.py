"""The ops that a cut adds, as JSON objects."""

from typing import Any

from analyzer._model.rows import Value


def data(name: str, id_: int, type_: Any, value: Value) -> dict[str, Any]:
    attributes = _named(
        name=("0.a_str", name),
        shape=("1.a_intarray", value.type.shape),
        dtype=("1.a_dtype", value.type.dtype),
        place=("1.a_place", [0, 0, ""]),
    )
    return _op("data", attributes, [], id_, type_, stop_gradient=value.stop_gradient is not False)


def copy(operand: int, id_: int, type_: Any) -> dict[str, Any]:
    return _op("assign", [], [operand], id_, type_, stop_gradient=False)


def fetch(name: str, column: int, operand: int, id_: int, type_: Any) -> dict[str, Any]:
    attributes = _named(name=("0.a_str", name), col=("0.a_i32", column))
    return _op("fetch", attributes, [operand], id_, type_, persistable=True, stop_gradient=False)


def _op(name: str, attributes: list[Any], operands: list[int], id_: int, type_: Any, **flags: bool) -> dict[str, Any]:
    return {
        "#": f"1.{name}",
        "A": attributes,
        "I": [{"%": operand} for operand in operands],
        "O": [{"%": id_, "TT": type_}],
        "OA": _named(**{flag: ("0.a_array", [{"#": "0.a_bool", "D": is_set}]) for flag, is_set in flags.items()}),
    }


def _named(**attributes: tuple[str, object]) -> list[Any]:
    return [{"AT": {"#": tag, "D": payload}, "N": name} for name, (tag, payload) in attributes.items()]
