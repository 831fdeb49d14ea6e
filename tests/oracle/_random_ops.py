"""Appends random ops to Paddle's current program: whatever makes pruning hard, kept numerically tame."""

import copy
import random
from dataclasses import dataclass, replace

import paddle
from paddle import static

from tests.oracle._runtime import PIR

SHAPE = [2, 4]
_MAX_DEPTH = 2


@dataclass(frozen=True)
class Array:
    value: object
    # Elements that exist on every path; a loop may have added more.
    length: int
    # The nesting depth of the block that made it.
    depth: int


class Body:
    """One block being filled, and the values visible in it.

    With `yields_outer_values`, branches and loops may hand back a value that they did not compute. PIR then
    gives both one buffer, so that a later write to either shows in the other.
    """

    def __init__(self, seed, inputs, weights, biases, yields_outer_values):
        self.random = random.Random(seed)
        self.tensors = list(inputs)
        self.scalars = []
        self.arrays = []
        self.weights = weights
        self.biases = biases
        self.yields_outer_values = yields_outer_values
        self.counter = None
        self.depth = 0
        # The targets of in-place writes, those of nested bodies included.
        self.written = []

    def step(self):
        """Append one random statement."""
        nesting = 2 if self.depth < _MAX_DEPTH else 0
        odds = {
            self._add_tensor: 6,
            self._add_scalar: 1,
            self._add_halves: 1,
            self._write_in_place: 5,
            self._write_scalar: 1,
            self._write_array: 2,
            self._read_array: 2,
            self._print: 0.3,
            self._branch: nesting,
            self._branch_without_results: nesting / 2,
            self._loop: nesting,
        }
        self.random.choices(list(odds), list(odds.values()))[0]()

    def compute(self):
        """A new tensor, computed from visible ones."""
        a, b = self._tensor(), self._tensor()
        return self.random.choice(
            [
                lambda: paddle.sin(a),
                lambda: paddle.assign(a),
                lambda: paddle.scale(a, 0.75, 0.125),
                lambda: paddle.tanh(a * b),
                lambda: paddle.sin(a + b),
                lambda: paddle.cos(a - self._scalar()),
                lambda: paddle.tanh(paddle.matmul(a, self.random.choice(self.weights))),
                lambda: paddle.sin(a + self.random.choice(self.biases)),
                lambda: paddle.stack([a, b]).mean(axis=0),
                lambda: paddle.concat([a, b], axis=1)[:, 2:6],
                lambda: a.reshape(SHAPE[::-1]).transpose([1, 0]),
                lambda: paddle.topk(a, k=SHAPE[1])[0],
            ]
        )()

    def _chance(self, probability):
        return self.random.random() < probability

    def _tensor(self):
        # Favouring recent values makes long chains; the rest reach back across in-place writes.
        return self.random.choice(self.tensors[-4:] if self._chance(0.5) else self.tensors)

    def _scalar(self):
        if not self.scalars:
            self._add_scalar()
        return self.random.choice(self.scalars)

    def _condition(self):
        return paddle.sin(self._tensor().sum() * 3 + self.random.uniform(0, 6)) > 0

    def _add_tensor(self):
        self.tensors.append(self.compute())

    def _add_scalar(self):
        self.scalars.append(self._tensor().mean().reshape([1]))

    def _add_halves(self):
        halves = paddle.split(paddle.concat([self._tensor(), self._tensor()]), 2)
        self.tensors += self.random.sample(halves, self.random.randint(1, 2))

    def _print(self):
        static.Print(self._tensor(), summarize=1)

    def _write_in_place(self):
        self._overwrite(self._tensor())

    def _overwrite(self, target):
        kind = self.random.choice(["assign", "assign", "relu", "scale", "add", "set_value"])
        if kind == "assign":
            result = paddle.assign(self.compute(), target)
        elif kind == "add":
            result = _add_in_place(target, paddle.sin(self._tensor()))
        elif kind == "set_value":
            result = _set_row(target, self.random.randrange(SHAPE[0]), self.random.uniform(-1, 1))
        else:
            result = _relu_in_place(target) if kind == "relu" else _scale_in_place(target)
        self.written.append(target)
        # Usually the result is dropped, and later ops see the write through the old value alone.
        if self._chance(0.25):
            self.tensors.append(result)
        return result

    def _write_scalar(self):
        target = self._scalar()
        paddle.increment(target, 0.5)
        self.written.append(target)

    def _write_array(self):
        if not self.arrays or self._chance(0.15):
            self.arrays.append(Array(paddle.tensor.array_write(self._tensor(), _integer(0)), 1, self.depth))
            return
        which = self.random.randrange(len(self.arrays))
        array = self.arrays[which]
        # Writing at the counter leaves no gap, provided that the array sees every iteration.
        if self.counter is not None and array.depth < self.depth and self._chance(0.7):
            paddle.tensor.array_write(self._tensor(), self.counter, array.value)
            return
        index = self.random.randint(0, array.length)
        paddle.tensor.array_write(self._tensor(), _integer(index), array.value)
        self.arrays[which] = replace(array, length=max(array.length, index + 1))

    def _read_array(self):
        if not self.arrays:
            self._write_array()
        array = self.random.choice(self.arrays)
        if self._chance(0.3):
            index = paddle.tensor.array_length(array.value) - 1
        else:
            index = _integer(self.random.randrange(array.length))
        self.tensors.append(paddle.tensor.array_read(array.value, index))

    def _nested(self, seed, counter=None, carried=()):
        """Fill the body of a branch, or of a loop with this counter and these variables."""
        body = copy.copy(self)
        body.random = random.Random(seed)
        body.tensors = [*self.tensors, *carried]
        body.scalars = list(self.scalars)
        body.arrays = list(self.arrays)
        body.counter = counter
        body.depth += 1
        for _ in range(body.random.randint(1, 5 - body.depth)):
            body.step()
        return body

    def _result(self):
        return self._tensor() if self.yields_outer_values and self._chance(0.5) else self.compute()

    def _branch(self):
        count = self.random.randint(1, 3)

        def arm(seed):
            body = self._nested(seed)
            return [body._result() for _ in range(count)]

        first, second = self.random.random(), self.random.random()
        self._adopt(static.nn.cond(self._condition(), lambda: arm(first), lambda: arm(second)))

    def _branch_without_results(self):
        def arm(seed):
            self._nested(seed)._write_in_place()

        first, second = self.random.random(), self.random.random()
        otherwise = (lambda: arm(second)) if self._chance(0.5) else None
        static.nn.cond(self._condition(), lambda: arm(first), otherwise)

    def _loop(self):
        limit = _integer(self.random.choice([0, 1, 2, 2, 3])) + self._condition().astype("int64")
        # Nothing else sees the initial values: Paddle 3.3.1 may free one as the loop starts.
        initial = [self.compute() for _ in range(self.random.randint(1, 3))]
        seed, watches_data, counts_in_place = self.random.random(), self._chance(0.3), self._chance(0.5)

        def goes_on(counter, *carried):
            if watches_data:
                return paddle.logical_and(counter < limit, carried[0].mean() < 0.4)
            return counter < limit

        def iterate(counter, *carried):
            body = self._nested(seed, counter, carried)
            following = [body._next_value(variable) for variable in carried]
            return [paddle.increment(counter) if counts_in_place else counter + 1, *following]

        self._adopt(static.nn.while_loop(goes_on, iterate, [_integer(0), *initial])[1:])

    def _next_value(self, variable):
        if self._chance(0.25):
            return self._overwrite(variable)
        result = self._result()
        # Paddle 3.3.1's builder can crash while optimizing away a variable that is handed back as it came.
        return self.compute() if result is variable else result

    def _adopt(self, results):
        """Make some results visible and leave the others unused."""
        results = list(results) if isinstance(results, list | tuple) else [results]
        self.tensors += self.random.sample(results, self.random.randint(1, len(results)))


def _integer(number):
    return paddle.full([1], number, "int64")


def _relu_in_place(target):
    return paddle._C_ops.relu_(target) if PIR else _legacy_write("relu", target, {"X": target})


def _scale_in_place(target):
    if PIR:
        return paddle._C_ops.scale_(target, -0.5, 0.25, True)
    return _legacy_write("scale", target, {"X": target}, scale=-0.5, bias=0.25)


def _add_in_place(target, term):
    if PIR:
        return paddle._C_ops.add_(target, term)
    return _legacy_write("elementwise_add", target, {"X": target, "Y": term})


def _set_row(target, row, number):
    if PIR:
        return paddle._C_ops.set_value_(target, [row], [row + 1], [1], [0], [], [], [1], [number])
    rows = {"axes": [0], "starts": [row], "ends": [row + 1], "steps": [1]}
    return _legacy_write("set_value", target, {"Input": target}, shape=[1], values=[number], dtype=target.dtype, **rows)


def _legacy_write(op_type, target, inputs, **attributes):
    block = static.default_main_program().current_block()
    block.append_op(type=op_type, inputs=inputs, outputs={"Out": target}, attrs=attributes)
    return target
