"""A tiny framework on NumPy, with autograd and a file format. It knows nothing of opgraph.

A saved model is a zip of `toynet.json` and a `.npy` file for each weight.
"""

import json
import zipfile

import numpy as np

GRAPH_MEMBER = "toynet.json"


def _widen(x, pads):
    """Pads as torch does: `pads` has a pair for the last axis, then one for the axis before it."""
    pairs = list(zip(pads[::2], pads[1::2], strict=True))[::-1]
    return np.pad(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs)


FORWARD = {
    "dense": np.matmul,
    "plus": np.add,
    "ramp": lambda x: np.maximum(x, 0),
    "frozen": np.copy,
    "total": np.sum,
    "widen": _widen,
    "roll_up": np.ravel,
}
# From the result's gradient and the operands to the operands' gradients.
BACKWARD = {
    "dense": lambda gradient, x, y: (gradient @ y.T, x.T @ gradient),
    "plus": lambda gradient, x, y: (gradient, gradient),
    "ramp": lambda gradient, x: (gradient * (x > 0),),
    "total": lambda gradient, x: (np.full_like(x, gradient),),
}
observers = []  # each has the methods `op` and `backward`, which wrap what the framework does


class Tensor:
    def __init__(self, array, learns=False, made_by=None):
        self.array, self.learns, self.made_by = np.asarray(array, "float32"), learns, made_by
        self.gradient, self.watchers, self.is_freed = None, [], False

    def backward(self):
        def run():
            if self.is_freed:
                raise RuntimeError("the graph was freed")
            self._receive(np.ones_like(self.array))
            self.is_freed = True

        return observers[0].backward(run, self) if observers else run()

    def _receive(self, gradient):
        for watcher in self.watchers:
            watcher(Tensor(gradient))
        if self.made_by:
            op_type, operands = self.made_by
            for operand, share in zip(operands, BACKWARD[op_type](gradient, *(o.array for o in operands)), strict=True):
                operand._receive(share)
        elif self.learns:
            self.gradient = gradient + (0 if self.gradient is None else self.gradient)


class Model:
    def __init__(self, **weights):
        self.weights = {name: Tensor(array, learns=True) for name, array in weights.items()}


def apply(op_type, *operands, **attributes):
    def run():
        learns = op_type in BACKWARD and any(operand.learns for operand in operands)
        array = FORWARD[op_type](*(operand.array for operand in operands), **attributes)
        return Tensor(array, learns, (op_type, operands) if learns else None)

    return observers[0].op(run, op_type, operands, attributes) if observers else run()


def save(file, graph, weights):
    """`graph` has `inputs` (shapes by name), `outputs`, and `ops`, each with `type`, `reads`, `gives` and `shape`."""
    described = graph | {"weights": {name: array.shape for name, array in weights.items()}}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(GRAPH_MEMBER, json.dumps(described))
        for name, array in weights.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array.astype("float32"))


def load_graph(file):
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read(GRAPH_MEMBER))


def load_weights(file):
    with zipfile.ZipFile(file) as archive:
        return {
            name: np.load(archive.open(f"{name}.npy")) for name in json.loads(archive.read(GRAPH_MEMBER))["weights"]
        }


def run_all(file, feeds):
    """Every tensor of a saved model, by name."""
    arrays = load_weights(file) | dict(feeds)
    for op in load_graph(file)["ops"]:
        arrays[op["gives"]] = FORWARD[op["type"]](*(arrays[name] for name in op["reads"]), **op.get("attributes", {}))
    return arrays
