"""Seeded random forward programs with a loss, built in real Paddle: whatever decides who gets a gradient."""

import copy
import random
from typing import NamedTuple

import paddle
from paddle import static

from tests.oracle._runtime import PIR

WIDTH = 4
_MAX_DEPTH = 2


class Forward(NamedTuple):
    main: object
    startup: object
    loss: object
    parameters: dict  # by name


def build(seed, control_flow=True, batch=2, writes=False):
    """One program, fed by x0 and x1 of shape [batch, WIDTH]. Call `paddle.enable_static()` first.

    It has shared, frozen and unused weights, cuts of each kind and ops with several results.
    `writes` adds in-place writes, tensor arrays, Python layers, and bodies that yield outer or stopped values.
    Paddle itself raises or crashes in `append_backward` on about one in ten, so call that through `isolated`.
    """
    main, startup = static.Program(), static.Program()
    chance = random.Random(seed)
    with static.program_guard(main, startup), paddle.utils.unique_name.guard():
        inputs = [static.data(name, [batch, WIDTH]) for name in ("x0", "x1")]
        weights = {f"weight_{i}": _parameter(f"weight_{i}", [WIDTH, WIDTH], chance) for i in range(5)}
        biases = {f"bias_{i}": _parameter(f"bias_{i}", [WIDTH], chance) for i in range(4)}
        body = _Body(chance, inputs, list(weights.values()), list(biases.values()), _MAX_DEPTH * control_flow)
        body.writes = writes
        for _ in range(chance.randint(6, 16)):
            body.step()
        head = _parameter("head", [WIDTH], chance, may_freeze=False)
        loss = ((body.tensors[-1] + body.tensor()) * head).mean()
    return Forward(main, startup, loss, {**weights, **biases, "head": head})


def _parameter(name, shape, chance, may_freeze=True):
    trainable = not may_freeze or chance.random() > 0.12
    parameter = paddle.create_parameter(shape, "float32", attr=paddle.ParamAttr(name, trainable=trainable))
    parameter.stop_gradient = not trainable
    return parameter


class _Body:
    """One block being filled, and the tensors visible in it."""

    writes = False

    def __init__(self, chance, inputs, weights, biases, depth_left):
        self.chance = chance
        self.tensors = list(inputs)
        self.weights = weights
        self.biases = biases
        self.depth_left = depth_left

    def step(self):
        nesting = 1.2 if self.depth_left else 0
        odds = {self._weighted: 6, self._plain: 3, self._cut: 2, self._parts: 1.5}
        odds |= {self._branch: nesting, self._loop: nesting}
        if self.writes:
            odds |= {self._write: 2, self._python_layer: 0.7}
        self.tensors += self.chance.choices(list(odds), list(odds.values()))[0]()

    def tensor(self):
        # Favouring recent values makes long chains.
        return self.chance.choice(self.tensors[-3:] if self.chance.random() < 0.7 else self.tensors)

    def _one_of(self, *makers):
        return [self.chance.choice(makers)()]

    def _weighted(self):
        a, weight, bias = self.tensor(), self.chance.choice(self.weights), self.chance.choice(self.biases)
        return self._one_of(
            lambda: paddle.matmul(a, weight),
            lambda: paddle.tanh(paddle.matmul(a, weight) + bias),
            lambda: a * bias,
            lambda: a + paddle.sin(bias),
        )

    def _plain(self):
        a, b = self.tensor(), self.tensor()
        return self._one_of(
            lambda: a * b,
            lambda: a - b,
            lambda: paddle.tan(paddle.tanh(a)),
            lambda: paddle.assign(a),
            lambda: paddle.scale(a, 0.5, 0.25),
            lambda: paddle.add_n([a, b]),
            lambda: paddle.stack([a, b]).mean(axis=0),
            lambda: paddle.concat([a, b], axis=1)[:, 2:6],
            lambda: a.transpose([1, 0]).reshape([-1, WIDTH]),
            lambda: paddle.where(a > 0, a, b),
        )

    def _cut(self):
        a, b = self.tensor(), self.tensor()
        return self._one_of(
            lambda: _stopped(paddle.sin(a)) + b,
            lambda: _stopped(paddle.sin(a)),
            lambda: a.detach() * b,
            lambda: (a > 0).astype("float32") * b,
            lambda: paddle.argmax(a, axis=1, keepdim=True).astype("float32") + b,
            lambda: paddle.ones_like(a) + b,
            lambda: paddle.floor(a),
            lambda: a.astype("int32").astype("float32"),
        )

    def _write(self):
        a, b = paddle.sin(self.tensor()), self.tensor()

        def overwritten():
            paddle.assign(b, a)
            return a

        def through_array():
            index = paddle.full([1], 0, "int64")
            return paddle.tensor.array_read(paddle.tensor.array_write(a, index), index).reshape([-1, WIDTH])

        def added_in_place(returned):
            total = paddle._C_ops.add_(a, b) if PIR else paddle.assign(a + b, a)
            return total if returned else a

        return self._one_of(
            overwritten,
            through_array,
            lambda: added_in_place(returned=True),
            lambda: added_in_place(returned=False),
            lambda: static.setitem(a, 0, b[1]),
            lambda: paddle.expand_as(a, b),
        )

    def _python_layer(self):
        # Straight through: the forward function alone would pass no gradient.
        return [static.nn.static_pylayer(lambda x: paddle.floor(x), [self.tensor()], lambda dy: paddle.scale(dy, 2.0))]

    def _parts(self):
        a, b = self.tensor(), self.tensor()
        parts = self.chance.choice(
            [
                lambda: paddle.split(paddle.concat([a, b], axis=1), 2, axis=1),
                lambda: paddle.unstack(paddle.stack([a, b])),
                lambda: paddle.topk(a, k=WIDTH)[:1],
            ]
        )()
        return self._some(parts)

    def _some(self, results):
        """Leave the others unused."""
        results = list(results) if isinstance(results, list | tuple) else [results]
        return self.chance.sample(results, self.chance.randint(1, len(results)))

    def _nested(self, seed, count, carried=()):
        """Fill a body, and return `count` tensors that it computed."""
        body = copy.copy(self)
        body.chance = random.Random(seed)
        body.tensors = [*self.tensors, *carried]
        body.depth_left -= 1
        for _ in range(body.chance.randint(1, 3)):
            body.step()
        return [body._result() for _ in range(count)]

    def _result(self):
        if self.writes and self.chance.random() < 0.3:
            return self._one_of(self.tensor, lambda: _stopped(paddle.sin(self.tensor())))[0]
        return paddle.sin(self.tensor())

    def _branch(self):
        count, first, second = self.chance.randint(1, 2), self.chance.random(), self.chance.random()
        condition = self.tensor().sum() > 0
        return self._some(
            static.nn.cond(condition, lambda: self._nested(first, count), lambda: self._nested(second, count))
        )

    def _loop(self):
        initial = [paddle.cos(self.tensor()) for _ in range(self.chance.randint(1, 2))]
        seed, limit = self.chance.random(), paddle.full([1], 3, "int64")

        def iterate(counter, *carried):
            following = self._nested(seed, len(carried), carried)
            return [counter + 1 if PIR else paddle.increment(counter), *following]

        start = paddle.full([1], 0, "int64")
        return self._some(static.nn.while_loop(lambda counter, *_: counter < limit, iterate, [start, *initial])[1:])


def _stopped(value):
    value.stop_gradient = True
    return value
