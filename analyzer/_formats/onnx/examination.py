"""Has onnx infer a model's types and check it, in the child process."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from onnx import ModelProto

from analyzer._formats.onnx import inference_process, syntax, validity
from analyzer._formats.onnx.attributes import drop_weights
from analyzer._formats.onnx.inference import infer

_Result = TypeVar("_Result")


def examine(model: ModelProto) -> tuple[ModelProto | None, validity.Report | None]:
    """Drops the model's weights, and gives a copy with inferred types and the report of its check.

    Either is None if it fails, crashes or stalls. After a crash each is tried alone, so that one does not cost the
    other.
    """
    data = _without_weights(model)
    return inference_process.call(_infer_and_check, data) or (
        inference_process.call(_or_none, infer, data),
        inference_process.call(_or_none, validity.check, data),
    )


def with_types(model: ModelProto) -> ModelProto | None:
    """Drops the model's weights, and gives a copy with inferred types; None if inference fails, crashes or stalls."""
    return inference_process.call(_or_none, infer, _without_weights(model))


def _without_weights(model: ModelProto) -> bytes:
    for block in syntax.blocks(model):
        for tensor in syntax.tensors(block):
            drop_weights(tensor)
    return bytes(model.SerializeToString())


def _infer_and_check(data: bytes) -> tuple[ModelProto | None, validity.Report | None]:
    return _or_none(infer, data), _or_none(validity.check, data)


def _or_none(work: Callable[[ModelProto], _Result], data: bytes) -> _Result | None:
    with suppress(Exception):  # C++ exceptions arrive as many types
        return work(ModelProto.FromString(data))
    return None
