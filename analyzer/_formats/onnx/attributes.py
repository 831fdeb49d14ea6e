"""Attributes and tensors as rows. A tensor's numbers are kept only if it is a setting, such as a shape."""

import hashlib
import math
from functools import lru_cache
from typing import Any

from onnx import AttributeProto, NodeProto, SparseTensorProto, TensorProto, numpy_helper

from analyzer._formats.onnx.syntax import DTYPES, text, value_type
from analyzer._graph.rows import Attribute

_MAX_SETTING_ELEMENTS = 64
_LISTED_DTYPES = {TensorProto.INT64, TensorProto.BOOL}
_SCALAR_DTYPES = {TensorProto.INT32, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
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
    """Bodies are blocks, and no attributes."""
    rows = {}
    for attribute in node.attribute:
        if not attribute.HasField("g") and not attribute.graphs:
            holds_tensors = attribute.HasField("t") or attribute.type not in _FIELD_OF_TYPE
            row = _row(attribute) if holds_tensors else _cached_row(attribute.SerializeToString())
            rows[row.name] = row
    return tuple(sorted(rows.values()))


@lru_cache(1 << 10)
def _cached_row(raw: bytes) -> Attribute:
    return _row(AttributeProto.FromString(raw))


def _row(attribute: AttributeProto) -> Attribute:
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
    if isinstance(item, int | float):
        return item
    if isinstance(item, bytes):
        return text(item)
    if isinstance(item, SparseTensorProto):
        return {"shape": list(item.dims), "values": _fingerprint(item.values), "indices": _fingerprint(item.indices)}
    if isinstance(item, TensorProto):
        value = setting(item, scalar_rank=1)
        return _fingerprint(item) if value is None else value
    return value_type(item)._asdict()


def setting(tensor: TensorProto, scalar_rank: int = 0) -> object | None:
    """The numbers of a scalar, or of a short list of indices or flags. All else may be weights."""
    rank, size = len(tensor.dims), math.prod(tensor.dims[:1])
    is_list = tensor.data_type in _LISTED_DTYPES and rank <= 1 and 0 <= size <= _MAX_SETTING_ELEMENTS
    is_scalar = tensor.data_type in _SCALAR_DTYPES and rank <= scalar_rank and size == 1
    if not (is_list or is_scalar) or tensor.data_location == TensorProto.EXTERNAL or tensor.HasField("segment"):
        return None
    try:
        numbers: object = numpy_helper.to_array(tensor).tolist()
    except ValueError:  # its data does not fill its shape
        return None
    return numbers


def _fingerprint(tensor: TensorProto) -> dict[str, object]:
    described: dict[str, object] = {"dtype": DTYPES.get(tensor.data_type), "shape": list(tensor.dims)}
    if tensor.data_location != TensorProto.EXTERNAL:
        data = tensor.raw_data or TensorProto(**{f: getattr(tensor, f) for f in _DATA_FIELDS}).SerializeToString()
        described["sha256"] = hashlib.sha256(data).hexdigest()
    return described


def drop_weights(tensor: TensorProto) -> None:
    """Shape inference reads only small tensors, and passes over one that is marked as external."""
    if len(tensor.dims) > 1 or not 0 <= math.prod(tensor.dims) <= 1024:
        for field in _DATA_FIELDS:
            tensor.ClearField(field)
        tensor.data_location = TensorProto.EXTERNAL
