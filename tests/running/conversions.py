"""Converts ONNX models as deployers do, and plants one fault at a time in the results."""

import logging
import random
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.onnx_models import run

_OTHER_ACTIVATIONS = {
    "Relu": "Softplus",
    "Gelu": "Relu",
    "Erf": "Softsign",
    "Tanh": "Softsign",
    "Sigmoid": "HardSigmoid",
}
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def optimized(source, path, level="EXTENDED"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(str(source), options, providers=["CPUExecutionProvider"])
    return path


def in_float16(source, path):
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)
    return path


def in_int8(source, path, feeds=None, form="QDQ"):
    """Quantizes statically on a list of feeds, or without one dynamically."""
    logging.disable(logging.WARNING)
    model = onnx.load(source)
    del model.graph.value_info[:]  # the quantizer transposes weights, and then finds their stated shapes wrong
    try:
        if feeds is None:
            quantization.quantize_dynamic(model, path)
        else:
            reader = SimpleNamespace(get_next=partial(next, iter(feeds), None))
            quantization.quantize_static(model, path, reader, quant_format=quantization.QuantFormat[form])
    finally:
        logging.disable(logging.NOTSET)
    return path


def scrambled(source, path):
    """A copy in which no inner tensor, weight or node has a telling name."""
    model = onnx.load(source)
    graph = model.graph
    inner = {name for node in graph.node for name in node.output} | {tensor.name for tensor in graph.initializer}
    inner = sorted(inner - {"", *(end.name for end in (*graph.input, *graph.output))})
    names = dict(zip(inner, random.Random(0).sample([f"t{k}" for k in range(len(inner))], len(inner)), strict=True))
    for node in graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in side] for side in (node.input, node.output))
        node.name = ""
        del node.metadata_props[:]
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    del graph.value_info[:]
    onnx.save(model, path)
    return path


class Fault(NamedTuple):
    sort: str
    model: onnx.ModelProto
    results: set  # the names of what the faulty ops make, or of the swapped inputs


def faults(path, feed, seed, count):
    """Yields up to `count` faults of each sort that the model has a place for. It still runs with each."""
    chance, model = random.Random(seed), onnx.load(path)
    for sort, plant in _PLANTERS.items():
        places, planted = chance.sample(range(len(model.graph.node)), len(model.graph.node)), 0
        for place in places[:1] if sort == "inputs" else places:
            if planted < count and (results := plant(model.graph, model.graph.node[place], chance)):
                spoiled, model = model, onnx.load(path)
                try:
                    run(spoiled, feed)
                except Exception:  # another stride often does not fit what follows
                    continue
                planted += 1
                yield Fault(sort, spoiled, set(results))


def _attribute(node, name):
    return next((attribute for attribute in node.attribute if attribute.name == name), None)


def _stored(graph, name):
    constants = (node.attribute[0].t for node in graph.node if node.op_type == "Constant" and node.output[0] == name)
    return next((tensor for tensor in graph.initializer if tensor.name == name), None) or next(constants, None)


def _changed(graph, name, change):
    """Changes a stored tensor, and gives the results of all that read it."""
    tensor = _stored(graph, name)
    array = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array), array.dtype), tensor.name))
    return [node.output[0] for node in graph.node if name in node.input]


def _weight(graph, node, chance):
    """Reverses the order of a quarter of a matrix's or a filter's numbers."""

    def spoiled(array):
        flat = array.flatten()
        flat[: flat.size // 4] = flat[: flat.size // 4][::-1].copy()
        return flat.reshape(array.shape)

    matrices = [name for name in node.input if (tensor := _stored(graph, name)) and sum(n > 2 for n in tensor.dims) > 1]
    if matrices and _stored(graph, matrices[0]).data_type not in (onnx.TensorProto.INT64, onnx.TensorProto.BOOL):
        return _changed(graph, matrices[0], spoiled)
    return None


def _epsilon(graph, node, chance):
    if attribute := _attribute(node, "epsilon"):
        attribute.f = chance.choice([1e-3, 1e-1])
        return node.output
    return None


def _padding(graph, node, chance):
    if (pads := _attribute(node, "pads")) and any(pads.ints):
        half = len(pads.ints) // 2
        pads.ints[:] = [pads.ints[k] + pads.ints[half + k] for k in range(half)] + [0] * half
        return node.output
    return None


def _stride(graph, node, chance):
    if strides := _attribute(node, "strides"):
        strides.ints[:] = [1 if stride > 1 else 2 for stride in strides.ints]
        return node.output
    return None


def _activation(graph, node, chance):
    if (fused := _attribute(node, "activation")) and fused.s == b"Relu":
        fused.s = b"Tanh"
    elif node.op_type in _OTHER_ACTIVATIONS:
        node.op_type, node.domain = _OTHER_ACTIVATIONS[node.op_type], ""
        del node.attribute[:]
    else:
        return None
    return node.output


def _resize(graph, node, chance):
    if node.op_type == "Resize" and (mode := _attribute(node, "mode")):
        mode.CopyFrom(helper.make_attribute("mode", "linear" if mode.s == b"nearest" else "nearest"))
        return node.output
    return None


def _scale(graph, node, chance):
    """Spoils the scale of a quantizer, or the factor of a product."""
    tensor = _stored(graph, node.input[1]) if node.op_type in ("Mul", "Div", *_QUANTIZERS) else None
    is_own = (
        tensor and sum(node.input[1] in other.input and other.op_type not in _QUANTIZERS for other in graph.node) < 2
    )
    if is_own and not any(n > 1 for n in tensor.dims) and numpy_helper.to_array(tensor).dtype.kind == "f":
        factor = chance.choice([1 / 8, 8] if node.op_type in _QUANTIZERS else [2, 3])
        return _changed(graph, node.input[1], lambda scale: scale * factor)
    return None


def _inputs(graph, node, chance):
    alike = [(a.name, b.name) for a in graph.input for b in graph.input if a.name < b.name and a.type == b.type]
    for first, second in alike[-1:]:
        for reader in graph.node:
            reader.input[:] = [{first: second, second: first}.get(name, name) for name in reader.input]
        return first, second
    return None


_PLANTERS = {
    "weight": _weight, "epsilon": _epsilon, "padding": _padding, "stride": _stride, "activation": _activation,
    "resize": _resize, "scale": _scale, "inputs": _inputs,
}  # fmt: skip


def holds(origin, fault):
    """Whether an origin has the fault among its ops."""
    return not fault.results.isdisjoint({op["name"] for op in origin["new_ops"]} or {origin["new"]})


def feeds_for(path, count, seed=0):
    """Seeded feeds for a model of `torch_exports.py`, or one like those."""
    numbers, sizes = np.random.default_rng(seed), {"batch": 2, "length": 7, "past": 5, "target": 3, "h": 64, "w": 96}

    def draw(end):
        shape = [dim.dim_value or sizes[dim.dim_param] for dim in end.type.tensor_type.shape.dim]
        if end.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            return numbers.standard_normal(shape, "float32")
        return (
            np.int64(np.arange(shape[1]) < [[shape[1]], [4]]) if "mask" in end.name else numbers.integers(1, 50, shape)
        )

    return [{end.name: draw(end) for end in onnx.load(path).graph.input} for _ in range(count)]


def forms(source, folder):
    """By precision, a converted copy of a model with scrambled names. One with filters is quantized statically."""
    has_filters = sum(node.op_type == "Conv" for node in onnx.load(source).graph.node) > 2
    made = {
        "float32": optimized(source, folder / "float32.onnx"),
        "float16": in_float16(source, folder / "float16.onnx"),
        "int8": in_int8(source, folder / "int8.onnx", feeds_for(source, 8, seed=1) if has_filters else None),
    }
    return {precision: scrambled(path, path) for precision, path in made.items()}


def output_error(old_path, new, feed):
    """The largest relative error of an output, which is infinite if its shape has changed."""
    pairs = zip(run(old_path, feed).values(), run(new, feed).values(), strict=True)
    errors = (np.linalg.norm(b - a) / np.linalg.norm(a) if a.shape == b.shape else np.inf for a, b in pairs)
    return max(np.nan_to_num(error, nan=np.inf) for error in errors)


def reproduced_error(folder):
    """The relative error between the two slices of a written reproduction, as onnxruntime runs them."""
    old, new = (
        next(iter(run(folder / f"{side}.onnx", dict(np.load(folder / f"{side}_inputs.npz"))).values())).astype(float)
        for side in ("old", "new")
    )
    return np.linalg.norm(new.ravel() - old.ravel()) / np.linalg.norm(old) if old.size == new.size else np.inf


def padded_tokens(batch, length):
    """A feed for MiniLM, in which each text is shorter than the one before."""
    mask = np.int64(np.arange(length) < np.linspace(length, length // 3, batch)[:, None])
    ids = np.random.default_rng(0).integers(1000, 20000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
