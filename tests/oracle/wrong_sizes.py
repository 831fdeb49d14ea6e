"""Paddle's verdict on ops whose operands have wrong sizes. Each op is a program in which every dimension is open."""

import json
import os
import signal
from pathlib import Path

# Each call, with the sizes of a, b, c and so on. Those with `i` are int64 zeros, and those with `t` are bools.
CALLS = {
    "a + b": "2,3,4 3,4",
    "paddle.maximum(a, b)": "2,3 2,3",
    "a < b": "2,3 1,3",
    "paddle.add_n([a, b])": "2,3 2,3",
    "paddle.where(a, b, c)": "t2,3 2,3 2,3",
    "paddle.masked_fill(a, b, 1.0)": "1,3 t2,3",
    "paddle.lerp(a, b, c)": "2,3 2,3 2,3",
    "paddle.matmul(a, b, transpose_y=True)": "2,3,4 2,5,4",
    "paddle.bmm(a, b)": "2,3,4 2,4,5",
    "paddle.mv(a, b)": "3,4 4",
    "paddle.dot(a, b)": "2,4 2,4",
    "paddle.addmm(a, b, c)": "3,5 3,4 4,5",
    "F.linear(a, b, c)": "2,4 4,5 5",
    "paddle.einsum('ij,jk->ik', a, b)": "3,4 4,5",
    "paddle.concat([a, b], 1)": "2,3,4 2,5,4",
    "paddle.stack([a, b])": "2,3 2,3",
    "paddle.split(a, [2, 3], 1)[0]": "2,5",
    "paddle.split(a, 2, 1)[0]": "2,4",
    "a.reshape([2, 6])": "3,4",
    "paddle.expand(a, [2, 3, 4])": "3,1",
    "paddle.topk(a, 3)[0]": "2,3",
    "paddle.index_sample(a, b)": "2,5 i2,3",
    "paddle.scatter(a, b, c)": "5,3 i2 2,3",
    "paddle.scatter_nd_add(a, b, c)": "5,3 i2,1 2,3",
    "paddle.index_add(a, b, 0, c)": "5,3 i2 2,3",
    "F.conv2d(a, weight(3, 2, 3, 3))": "2,2,3,5",
    "F.conv2d_transpose(a, weight(2, 3, 3, 3))": "2,2,4,4",
    "F.max_pool2d(a, 3, 1)": "2,2,3,4",
    "F.batch_norm(a, b, c, d, e)": "2,3,4,4 3 3 3 3",
    "F.instance_norm(a, weight=b, bias=c)": "2,3,4,4 3 3",
    "paddle.nn.GroupNorm(2, 4)(a)": "2,4,3,3",
    "F.pixel_shuffle(a, 2)": "1,8,3,3",
    "F.grid_sample(a, b)": "2,3,4,4 2,5,5,2",
    "F.interpolate(a, scale_factor=0.7)": "1,1,100,90",
    "F.softmax_with_cross_entropy(a, b)": "4,3 i4,1",
    "F.binary_cross_entropy(a, b, reduction='none')": "2,3 2,3",
    "F.log_loss(a, b)": "3,1 3,1",
}
_DTYPES = {"i": "int64", "t": "bool"}


def _wrong_forms(shapes):
    """Yields the sound sizes, and then each with one axis longer or shorter."""
    yield shapes
    for name, shape in shapes.items():
        for axis, size in enumerate(shape):
            for other in sorted({size + 1, 2 * size, size - 1} - {0}):
                yield shapes | {name: [*shape[:axis], other, *shape[axis + 1 :]]}


def _in_a_fork(work, tries=3):
    """What `work` returns, or None if it fails or crashes. Paddle's threads can stall, and then it is tried again."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            signal.alarm(10)
            os.write(writing, json.dumps(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGALRM and tries > 1:
        return _in_a_fork(work, tries - 1)
    return json.loads(answer or "null")


def judge(folder, every):
    """For each call that this Paddle can save and run: its file, and the sizes tried with the shape that each gave."""
    import numpy as np
    import paddle

    paddle.enable_static()
    names = {"paddle": paddle, "F": paddle.nn.functional, "weight": lambda *s: paddle.create_parameter(s, "float32")}
    found = []
    for number, (call, sizes) in enumerate(CALLS.items()):
        texts = dict(zip("abcde", sizes.split(), strict=False))
        shapes = {name: [int(size) for size in text.lstrip("it").split(",")] for name, text in texts.items()}
        dtypes = {name: _DTYPES.get(text[0], "float32") for name, text in texts.items()}
        main, start, executor = paddle.static.Program(), paddle.static.Program(), paddle.static.Executor()
        try:
            with paddle.static.program_guard(main, start):
                inputs = {name: paddle.static.data(name, [-1] * len(shapes[name]), dtypes[name]) for name in texts}
                result = eval(call, names | inputs)
            executor.run(start)
            paddle.static.save_inference_model(
                f"{folder}/{number}", [*inputs.values()], [result], executor, program=main
            )
        except (ValueError, AssertionError, RuntimeError):  # it needs some sizes before it runs
            continue

        def run(given, main=main, result=result, executor=executor, dtypes=dtypes):
            feed = {name: np.zeros(shape, dtypes[name]) for name, shape in given.items()}
            (made,) = executor.run(main, feed, [result])
            return made.shape if made.size else None  # Paddle 3 gives an empty result for a window that does not fit

        (path,) = (path for path in Path(folder).glob(f"{number}.*") if path.suffix in (".json", ".pdmodel"))
        tried = [
            (given, _in_a_fork(lambda given=given, run=run: run(given))) for given in [*_wrong_forms(shapes)][::every]
        ]
        found += [(call, path, tried)] * (tried[0][1] is not None)
    return found
