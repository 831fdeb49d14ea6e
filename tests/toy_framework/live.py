"""toynet as a `LiveFramework`."""

import zlib
from contextlib import contextmanager

import numpy as np

from analyzer._capture.recording.calls import Call
from analyzer._capture.recording.framework import LiveFramework
from analyzer._model import catalog
from analyzer._model.rows import ValueType
from tests.toy_framework import toynet


class ToyTensors:
    """The `TensorFacts` of a framework that never writes in place."""

    def value_type(self, tensor):
        return ValueType("tensor", "float32", tensor.array.shape)

    def is_stopped(self, tensor):
        return not tensor.learns

    def has_history(self, tensor):
        return tensor.made_by is not None

    def history_owner(self, tensor):
        return None

    def write_count(self, tensor):
        return 0

    def skips_writes(self, call):
        return False

    def norm(self, tensor):
        return float(np.linalg.norm(tensor.array))

    def to_array(self, tensor):
        return tensor.array

    def gradient_norm(self, tensor):
        return None if tensor.gradient is None else float(np.linalg.norm(tensor.gradient))

    def has_gradient(self, tensor):
        return tensor.gradient is not None

    def watch_gradient(self, tensor, on_arrival):
        tensor.watchers.append(on_arrival)
        return lambda: tensor.watchers.remove(on_arrival)

    def checksum(self, tensor):
        return zlib.crc32(tensor.array)

    def error_line(self, error):
        return str(error)


class Observer:
    def __init__(self, recorder, events):
        self._recorder, self._events = recorder, events

    def op(self, run, op_type, operands, attributes):
        info = catalog.lookup("toy_live", op_type)
        for operand in operands:
            self._recorder.notice(operand)
        result = run()
        self._recorder.source = self._recorder.sites.user_line()
        inputs = {slot.name: [operand] for slot, operand in zip(info.inputs, operands, strict=True)}
        self._recorder.record(Call(info, inputs, dict(attributes)), {"out": [result]}, no_grad=False)
        return result

    def backward(self, run, loss):
        return self._events.backward(run, [loss], retain_graph=False)

    def declare_end(self, tensor):
        pass

    def unrecorded(self, action):
        return action()


class LiveToy(LiveFramework):
    name, dialect, model_type = "toynet", "toy_live", "toynet.Model"
    packages = (toynet.__name__, __name__)
    tensor_facts = ToyTensors()

    def owns(self, model):
        return isinstance(model, toynet.Model)

    @contextmanager
    def hooks(self, recorder, events, model):
        for name, weight in model.weights.items():
            recorder.declare_parameter(weight, name, trainable=True)
        toynet.observers.append(observer := Observer(recorder, events))
        try:
            yield observer
        finally:
            toynet.observers.remove(observer)
