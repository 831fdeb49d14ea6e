"""Paddle's protobuf messages, cut down to the fields that opgraph uses. All others survive a round trip unread.

Text fields are bytes, since proto2 does not promise UTF-8. An op's attributes stay serialized: they repeat heavily, and
each distinct one is decoded once.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELDS = {
    "Program": "1 blocks Block*, 2 old_version Version, 4 version Version, 5 op_versions OpVersions",
    "Version": "1 version int64",
    "OpVersions": "1 pairs OpVersion*",
    "OpVersion": "1 op_type bytes, 2 version Version",
    "Block": "1 idx int32, 2 parent_idx int32, 3 vars Var*, 4 ops Op*, 5 forward_block_idx int32",
    "Op": "1 inputs Slot*, 2 outputs Slot*, 3 type bytes, 4 attrs bytes*, 5 is_target bool",
    "Slot": "1 name bytes, 2 variables bytes*",
    "Attr": "1 name bytes, 2 type int32, 3 i int32, 4 f float, 5 s bytes, 6 ints int32*, 7 floats float*, "
    "8 strings bytes*, 10 b bool, 11 bools bool*, 12 block_idx int32, 13 l int64, 14 blocks_idx int32*, "
    "15 longs int64*, 16 float64s double*, 17 var_name bytes, 18 vars_name bytes*, 19 float64 double, "
    "20 scalar Scalar, 21 scalars Scalar*",
    "Scalar": "1 type int32, 2 b bool, 3 i int64, 4 r double, 5 c Complex",
    "Complex": "1 r double, 2 i double",
    "Var": "1 name bytes, 2 type bytes, 3 persistable bool, 4 need_check_feed bool, 5 is_parameter bool, "
    "6 stop_gradient bool",
    "VarType": "1 type int32, 2 selected_rows Tensor, 3 dense Levelled, 4 array Levelled, "
    "11 sparse_coo Tensor, 12 sparse_csr Tensor",
    "Levelled": "1 tensor Tensor, 2 lod_level int32",
    "Tensor": "1 data_type int32, 2 dims int64*",
}


def _build_pool() -> descriptor_pool.DescriptorPool:
    """Builds the descriptors from `_FIELDS`, where a field is `NUMBER NAME TYPE` and `*` marks a repeated one."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="opgraph.proto", package="opgraph", syntax="proto2")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for number, name, type_ in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if type_.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if (bare := type_.rstrip("*")) in _FIELDS:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".opgraph.{bare}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{bare.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_pool = _build_pool()


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"opgraph.{name}"))


Program = _message("Program")
Op = _message("Op")
Attr = _message("Attr")
VarType = _message("VarType")
Tensor = _message("Tensor")


def text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64", 19: "uint64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128", 32: "float8_e4m3fn",
    33: "float8_e5m2", 36: "uint16", 37: "uint32", 38: "uint64",
}  # fmt: skip
