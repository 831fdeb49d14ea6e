"""Converts ONNX attributes and tensors to rows.

A tensor's numbers are kept only if it is a setting, such as a shape.
"""

import hashlib
import math
import re
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, SparseTensorProto, TensorProto, numpy_helper

from analyzer._formats.onnx import without_weights
from analyzer._formats.onnx.syntax import DTYPES, is_float, text, value_type
from analyzer._model.rows import Attribute

MAX_SETTING_ELEMENTS = 64
_JSON_DTYPES = {number for number, name in DTYPES.items() if re.fullmatch(r"bool|(u?int|float)(8|16|32|64)", name)}
_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "string_data", "int64_data", "double_data", "uint64_data")
# Our name for the type, by the field that holds one such value and by the field that holds a list.
_FIELDS = {
    ("f", "floats"): "float32",
    ("i", "ints"): "int64",
    ("s", "strings"): "string",
    ("t", "tensors"): "tensor",
    ("sparse_tensor", "sparse_tensors"): "sparse_tensor",
    ("tp", "type_protos"): "type",
}
_TYPES = {field: name + "[]" * is_list for pair, name in _FIELDS.items() for is_list, field in enumerate(pair)}
# A zero or an empty list may be left out of the file, so only the stated type tells it.
_FIELD_OF_TYPE = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
}


def of_node(node: NodeProto) -> tuple[Attribute, ...]:
    """A node's attributes as sorted rows. Its bodies are left out, since they become blocks."""
    rows = {}
    for attribute in node.attribute:
        if not attribute.HasField("g") and not attribute.graphs:
            holds_tensors = attribute.HasField("t") or attribute.type not in _FIELD_OF_TYPE
            found = row(attribute) if holds_tensors else _cached_row(attribute.SerializeToString())
            rows[found.name] = found
    return tuple(sorted(rows.values()))


@lru_cache(1 << 10)
def _cached_row(raw: bytes) -> Attribute:
    return row(AttributeProto.FromString(raw))


def row(attribute: AttributeProto) -> Attribute:
    """Converts an attribute to a row, with our name for its type and its value as JSON."""
    name = text(attribute.name)
    if attribute.ref_attr_name:  # in a function, whose caller gives the value
        return Attribute.of(name, "reference", {"attribute": text(attribute.ref_attr_name)})
    present = (field.name for field, _ in attribute.ListFields() if field.name in _TYPES)
    field = _FIELD_OF_TYPE.get(attribute.type) or next(present, None)
    if field is None:
        return Attribute.of(name, "unknown", None)
    type_, value = _TYPES[field], getattr(attribute, field)
    return Attribute.of(name, type_, list(map(_plain, value)) if type_.endswith("[]") else _plain(value))


def _plain(item: Any) -> object:
    """One item of an attribute as JSON data. A tensor that is no setting becomes its fingerprint."""
    if isinstance(item, int | float):
        return item
    if isinstance(item, bytes):
        return text(item)
    if isinstance(item, SparseTensorProto):
        return {"shape": list(item.dims), "values": _fingerprint(item.values), "indices": _fingerprint(item.indices)}
    if isinstance(item, TensorProto):
        value = None if is_float(item) and math.prod(item.dims) != 1 else numbers(item)
        return _fingerprint(item) if value is None else value
    return value_type(item)._asdict()


def numbers(tensor: TensorProto) -> object | None:
    """The numbers of a scalar or a short list, if the file has them and JSON can hold them."""
    if len(tensor.dims) > 1 or not 0 <= math.prod(tensor.dims) <= MAX_SETTING_ELEMENTS:
        return None
    array = _array(tensor) if tensor.data_type in _JSON_DTYPES else None
    return None if array is None else array.tolist()


def digest(tensor: TensorProto | SparseTensorProto) -> str | None:
    """The SHA-256 of a tensor's numbers, whichever field holds them. None if they are in another file."""
    if isinstance(tensor, SparseTensorProto):
        parts = digest(tensor.values), digest(tensor.indices)
        return hashlib.sha256(repr(parts).encode()).hexdigest() if all(parts) else None
    if is_elsewhere(tensor):
        return None
    if passed_over := without_weights.extent(tensor):
        if not passed_over.sha256:
            raise without_weights.DigestNeeded
        return passed_over.sha256
    array = None if tensor.HasField("raw_data") or tensor.string_data else _array(tensor)
    fields = TensorProto(**{field: getattr(tensor, field) for field in _DATA_FIELDS[1:]}).SerializeToString()
    return hashlib.sha256(tensor.raw_data or (fields if array is None else array.tobytes())).hexdigest()


def is_elsewhere(tensor: TensorProto) -> bool:
    """Whether the tensor is marked as external data, and its numbers have not been read in."""
    return tensor.data_location == TensorProto.EXTERNAL and not tensor.HasField("raw_data")


def _array(tensor: TensorProto) -> np.ndarray | None:
    """The tensor as an array, or None if its numbers are not at hand or are malformed."""
    if is_elsewhere(tensor) or tensor.HasField("segment"):
        return None
    fields = {field: getattr(tensor, field) for field in _DATA_FIELDS if getattr(tensor, field)}
    try:  # as a new tensor, or onnx would open its external data
        return numpy_helper.to_array(TensorProto(dims=tensor.dims, data_type=tensor.data_type, **fields))
    except (ValueError, TypeError, KeyError):  # its data does not fill its shape, or its type is unknown
        return None


def _fingerprint(tensor: TensorProto) -> dict[str, object]:
    """Describes a tensor by its dtype, its shape and, if its numbers are at hand, their digest."""
    described: dict[str, object] = {"dtype": DTYPES.get(tensor.data_type), "shape": list(tensor.dims)}
    return described | ({"sha256": found} if (found := digest(tensor)) else {})


def drop_weights(tensor: TensorProto) -> None:
    """Clears a tensor's numbers and marks it as external, unless it is a scalar or a short list.

    Shape inference reads only small tensors, and passes over one that is marked as external.
    """
    if len(tensor.dims) > 1 or not 0 <= math.prod(tensor.dims) <= 1024:
        for field in _DATA_FIELDS:
            tensor.ClearField(field)
        tensor.data_location = TensorProto.EXTERNAL
    elif not is_elsewhere(tensor):
        tensor.ClearField("data_location")
