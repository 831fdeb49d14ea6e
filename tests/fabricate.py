"""Writes small PIR and ProgramDesc files without Paddle.

p = Pir(); x = p.data("x"); p.fetch(p.op("relu", x)); p.save(path)
d = Desc(); d.feed("x"); d.op("relu", {"X": "x"}, {"Out": "y"}); d.fetch("y"); d.save(path)
"""

import json
import math
import struct
from contextlib import contextmanager

from analyzer._formats.paddle import messages
from analyzer._formats.paddle.messages import DTYPES
from analyzer._formats.pir.syntax import DTYPES as PIR_DTYPES
from analyzer._formats.program_desc.syntax import ATTRIBUTE_TYPES, KINDS

SHAPE = (2, 2)


def _tensor_type(dtype, shape):
    tag = next(tag for tag, name in PIR_DTYPES.items() if name == dtype)
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{tag}"}, list(shape), "NCHW", [], 0]}


def _tagged(value):
    """A dict is taken as an attribute that is tagged already."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return {"#": "0.a_array", "D": [_tagged(item) for item in value]}
    return {"#": "0.a_" + {bool: "bool", int: "i32", float: "f32", str: "str"}[type(value)], "D": value}


def _named(attributes):
    return [{"AT": _tagged(value), "N": name} for name, value in attributes.items()]


class Pir:
    """Values are their ids. A bare op name is one of pd_op; others take their prefix: `0.combine`, `2.yield`."""

    def __init__(self, version=4):
        self.version = version
        self.ops = self.root = []
        self.last_id = self.last_argument = self.fetches = 0

    def _result(self, dtype, shape):
        self.last_id += 1
        return {"%": self.last_id, "TT": _tensor_type(dtype, shape)}

    def op(self, type_, /, *operands, results=1, dtype="float32", shape=SHAPE, stop_gradient=False, attrs=(), **more):
        """Gives the result's id, or a list if `results` is not 1. `attrs` is for names that clash with ours."""
        outputs = [self._result(dtype, shape) for _ in range(results)]
        self.ops.append(
            {
                "#": type_ if "." in type_ else f"1.{type_}",
                "A": _named({**dict(attrs), **more}),
                "I": [{"%": operand} for operand in operands],
                "O": outputs,
                "OA": _named({"stop_gradient": [stop_gradient] * results}),
            }
        )
        ids = [output["%"] for output in outputs]
        return ids[0] if results == 1 else ids

    def data(self, name, dtype="float32", shape=SHAPE, stop_gradient=True):
        attrs = {
            "name": name,
            "shape": {"#": "1.a_intarray", "D": list(shape)},
            "dtype": {"#": "1.a_dtype", "D": dtype},
            "place": {"#": "1.a_place", "D": [0, 0, ""]},
        }
        return self.op("data", dtype=dtype, shape=shape, stop_gradient=stop_gradient, attrs=attrs)

    def parameter(self, name, dtype="float32", shape=SHAPE, trainable=True):
        result = self._result(dtype, shape)
        flags = [1, int(not trainable), int(trainable)]
        self.ops.append({"#": "p", "A": [0, 1, 1, name], "DA": [], "O": result, "OA": flags, "QA": []})
        return result["%"]

    def full(self, value, dtype="float32"):
        return self.op("full", dtype=dtype, shape=[1], stop_gradient=True, value=float(value))

    def int_array(self, values):
        return self.op("full_int_array", dtype="int64", shape=[len(values)], stop_gradient=True, value=values)

    def fetch(self, value, name=None):
        self.op("fetch", value, name=name or f"out{self.fetches}", col=self.fetches)
        self.fetches += 1

    def _region(self, build, argument_count=0):
        arguments = [self.last_argument - 1 - k for k in range(argument_count)]
        self.last_argument -= argument_count
        outer, self.ops = self.ops, []
        self.op("2.yield", *(build(*arguments) or ()), results=0)
        declared = [{"#": argument, "TT": _tensor_type("float32", SHAPE)} for argument in arguments]
        block, self.ops = {"#": "block", "args": declared, "ops": self.ops}, outer
        return {"#": "region", "blocks": [block]}

    def branch(self, condition, then, otherwise, results=1):
        """Each function builds a body and gives the list that it yields."""
        ids = self.op("if", condition, results=results)
        op = self.ops[-1]
        op["regions"] = [self._region(then), self._region(otherwise)]
        return ids

    def loop(self, condition, initial, body):
        """`body` takes the arguments and gives [next condition, *next values]."""
        ids = self.op("while", condition, *initial, results=len(initial))
        op = self.ops[-1]
        op["regions"] = [self._region(body, len(initial))]
        return ids

    def document(self):
        root = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": self.root}]}
        header = {"magic": "pir", "trainable": True, "version": self.version}
        return {"base_code": header, "program": {"regions": [root]}}

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.document(), separators=(",", ":")))
        return path


def _code(table, name):
    return next(code for code, known in table.items() if known == name)


def _attr(name, value):
    """A tuple is (type, value), with the type named as in the `attributes` view."""
    if isinstance(value, tuple):
        type_, value = value
    else:
        sample = (value or [0])[0] if isinstance(value, list) else value
        type_ = {bool: "bool", int: "int32", float: "float32", str: "string"}[type(sample)]
        type_ += "[]" * isinstance(value, list)
    code, field = next((code, field) for code, (known, field) in enumerate(ATTRIBUTE_TYPES) if known == type_)
    if type_.startswith(("string", "variable")):
        value = [item.encode() for item in value] if isinstance(value, list) else value.encode()
    return messages.Attr(name=name.encode(), type=code, **{field: value}).SerializeToString()


def weight_record(number, shape=SHAPE, lod=None):
    """A float32 tensor that is `number` throughout, as it lies in a file of weights."""
    levels = struct.pack(f"<QQ{len(lod)}Q", 1, 8 * len(lod), *lod) if lod else bytes(8)
    description = messages.Tensor(data_type=5, dims=shape).SerializeToString()
    head = bytes(4) + levels + struct.pack("<II", 0, len(description)) + description
    return head + struct.pack("<f", number) * math.prod(shape)


class Desc:
    """Values are names. An op's outputs are declared in the current block unless some block has them."""

    def __init__(self, version=2006002):
        self.program = messages.Program()
        self.program.version.version = version
        self.block = self.program.blocks.add(idx=0, parent_idx=-1)
        self.declared = set()
        self.columns = {"feed": 0, "fetch": 0}

    def var(self, name, dtype="float32", shape=SHAPE, kind="tensor", **flags):
        """Flags: persistable, is_parameter, stop_gradient, need_check_feed."""
        type_ = messages.VarType(type=10 if name == "fetch" else _code(KINDS, kind))
        if kind in ("tensor", "tensor_array"):
            tensor = (type_.dense if kind == "tensor" else type_.array).tensor
            tensor.data_type = _code(DTYPES, dtype)
            tensor.dims.extend(shape)
        self.block.vars.add(name=name.encode(), type=type_.SerializeToString(), **flags)
        self.declared.add(name)
        return name

    def parameter(self, name, dtype="float32", shape=SHAPE, trainable=True):
        return self.var(name, dtype, shape, persistable=True, is_parameter=True, stop_gradient=not trainable)

    def op(self, type_, inputs=(), outputs=(), /, **attrs):
        """Slots map to a name or a list of names."""
        op = self.block.ops.add(type=type_.encode(), attrs=[_attr(name, value) for name, value in attrs.items()])
        for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
            for slot, names in dict(given).items():
                names = [names] if isinstance(names, str) else names
                slots.add(name=slot.encode(), variables=[name.encode() for name in names])
                for name in names if given is outputs else ():
                    if name not in self.declared and name != "@EMPTY@":
                        self.var(name)

    def _end(self, type_, source, target):
        if type_ not in self.declared:
            self.var(type_, kind="holder", persistable=True)
        self.op(type_, {"X": source}, {"Out": target}, col=self.columns[type_])
        self.columns[type_] += 1

    def feed(self, name, dtype="float32", shape=SHAPE):
        self._end("feed", "feed", self.var(name, dtype, shape, need_check_feed=True))
        return name

    def fetch(self, name):
        self._end("fetch", name, "fetch")

    @contextmanager
    def body(self, type_, condition):
        """`with d.body("while", "go"):` or "conditional_block". Outer reads and writes are listed for you."""
        outer = self.block
        inner = self.block = self.program.blocks.add(idx=len(self.program.blocks), parent_idx=outer.idx)
        yield
        self.block = outer
        own = {var.name for var in inner.vars}
        reads, writes = (
            sorted({n.decode() for op in inner.ops for s in getattr(op, side) for n in s.variables if n not in own})
            for side in ("inputs", "outputs")
        )
        scope = self.var(f"scope_{inner.idx}", kind="scope")
        child = ("block", inner.idx)
        if type_ == "while":
            self.op(type_, {"Condition": condition, "X": reads}, {"Out": writes, "StepScopes": scope}, sub_block=child)
        else:
            slots = {"Cond": condition, "Input": reads}, {"Out": writes, "Scope": scope}
            self.op(type_, *slots, sub_block=child, is_scalar_condition=True)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.program.SerializeToString())
        return path


def weighted(path, number=1, shape=SHAPE):
    """Saves a ProgramDesc with one weight, filled with `number`, and the weights file beside it."""
    d = Desc()
    d.op("relu", {"X": d.feed("x")}, {"Out": "h"})
    d.op("elementwise_add", {"X": "h", "Y": d.parameter("w", shape=shape)}, {"Out": "y"})
    d.fetch("y")
    d.save(path).with_suffix(".pdiparams").write_bytes(weight_record(number, shape))
    return path
