"""Small programs with shared memory, or with gradients that are no plain training, built in real Paddle."""

from pathlib import Path

import numpy as np
import paddle
from paddle import _C_ops, nn, static

from tests.oracle._runtime import PIR, SUFFIX, isolated
from tests.oracle.gradient_state import _save, value_names


def build(folder, names):
    """Gives the `path` of each, an empty `state`, its `feeds`, and the names of the `values` that a test asks about."""
    paddle.enable_static()
    return {name: isolated(_build, Path(folder), name) for name in names}


def _build(folder, name):
    values = globals()[name](static.data("x", [2, 4]))
    program, files = static.default_main_program(), {key: str(folder / f"{key}.npz") for key in ("state", "feeds")}
    _save(program, path := folder / f"{name}{SUFFIX}")
    np.savez(files["state"])
    np.savez(files["feeds"], x=np.arange(8, dtype="float32").reshape(2, 4))
    names = value_names(program) if PIR else {}
    return {"path": str(path), "values": [names[value] if PIR else value.name for value in values], **files}


def _scale_in_place(value, factor):
    if PIR:
        _C_ops.scale_(value, factor, 0.0, True)
    else:
        value.block.append_op(type="scale", inputs={"X": value}, outputs={"Out": value}, attrs={"scale": factor})


def _coalesced(tensors):
    if PIR:
        return _C_ops.coalesce_tensor(tensors, paddle.float32, True, False, False, 0.0, False, -1, -1, [], [])
    block = tensors[0].block
    parts = [block.create_var(dtype="float32", shape=tensor.shape) for tensor in tensors]
    whole = block.create_var(dtype="float32", shape=[16])
    settings = {"copy_data": True, "use_align": False, "dtype": whole.dtype}
    outputs = {"Output": parts, "FusedOutput": whole}
    block.append_op(type="coalesce_tensor", inputs={"Input": tensors}, outputs=outputs, attrs=settings)
    return parts, whole


def buffer(x):
    """Each value sees a write that names another variable, apart from the second."""
    (first, second), whole = _coalesced([x * 2, x * 3])
    _scale_in_place(first, 5.0)
    values = [paddle.sum(whole), paddle.sum(second)]
    _scale_in_place(whole, 7.0)
    return [*values, paddle.sum(second), paddle.sum(first)]


def views(x):
    base = x * 2
    reshaped, row = _C_ops.view_shape(base, [4, 2]), _C_ops.view_slice(base, 0, 1)
    _scale_in_place(base, 3.0)
    return [paddle.sum(reshaped), paddle.sum(row)]


def untrained_penalty(x):
    """No second backward pass can be built, as a group norm has no second derivative."""
    x.stop_gradient = False
    y = nn.GroupNorm(2, 4)(paddle.reshape(nn.Linear(4, 4)(x), [2, 4, 1, 1]))
    (slope,) = static.gradients(y, x)
    return [paddle.mean(y) + paddle.mean(slope * slope)]


def logged_norm(x):
    loss = paddle.mean(nn.Linear(4, 4)(x))
    paddle.add_n([paddle.sum(gradient * gradient) for _, gradient in static.append_backward(loss)[:2]])
    return [loss]


def without_the_bias(x):
    layer = nn.Linear(4, 4)
    loss = paddle.mean(layer(x))
    paddle.optimizer.SGD().minimize(loss, no_grad_set={layer.bias} if not PIR else [layer.bias])
    return [loss]


def gradient_of_its_own(x):
    """The optimizer applies a gradient to the second weight that no backward pass computed."""
    layer, spare = nn.Linear(4, 4), nn.Linear(4, 4)
    loss = paddle.mean(layer(x))
    gradient = next(gradient for weight, gradient in static.append_backward(loss) if weight.name == layer.weight.name)
    paddle.optimizer.SGD().apply_gradients([(layer.weight, gradient), (spare.weight, gradient * 2)])
    return [loss]
