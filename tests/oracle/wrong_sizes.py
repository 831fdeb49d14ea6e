"""Paddle's verdict on ops whose operands have wrong sizes. Each op is a program in which every dimension is open.

The calls are those of the examples in Paddle's own docstrings, and CALLS for the forms of ops that those leave out.
"""

import doctest
import importlib
import inspect
import json
import os
import signal
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import paddle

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
_MODULES = ("paddle", "paddle.nn.functional", "paddle.linalg", "paddle.vision.ops", "paddle.fft", "paddle.signal")


def _written_call(call):
    """The function and the operands by name of one of CALLS."""
    names = {"paddle": paddle, "F": paddle.nn.functional, "weight": lambda *s: paddle.create_parameter(s, "float32")}
    arrays = {
        name: np.zeros([int(size) for size in text.lstrip("it").split(",")], _DTYPES.get(text[0], "float32"))
        for name, text in zip("abcde", CALLS[call].split(), strict=False)
    }
    return lambda inputs: eval(call, names | inputs), arrays


class _Called(BaseException):
    """Ends an example at its first call of the function that it shows, and holds the arguments."""


def _documented_call(module, name):
    """The function and the operands by name of the first call in Paddle's own example of a function."""
    function, arrays = getattr(module, name), {}

    def stop(*arguments, **keywords):
        raise _Called(arguments, keywords)

    def with_names(argument):
        if isinstance(argument, paddle.Tensor) and argument.ndim:
            arrays[key := f"x{len(arrays)}"] = argument.numpy()
            return key
        return argument.item() if isinstance(argument, paddle.Tensor) else argument

    try:
        with patch.object(module, name, stop), redirect_stdout(None):
            exec("".join(line.source for line in doctest.DocTestParser().get_examples(function.__doc__)), {})
    except _Called as called:
        named = paddle.utils.map_structure(with_names, called.args)

    def call(inputs):
        arguments, keywords = paddle.utils.map_structure(lambda a: inputs.get(a, a) if isinstance(a, str) else a, named)
        return paddle.utils.flatten(function(*arguments, **keywords))[0]

    return call, arrays


def _all_calls():
    """By its name, what makes the function and the operands of each call."""
    documented = {}
    for module in map(importlib.import_module, _MODULES):
        for name in sorted(set(module.__all__) - {"save", "load", "summary", "flops", "grad"}):
            function = getattr(module, name, None)
            if inspect.isroutine(function) and not name.endswith("_") and ">>>" in (function.__doc__ or ""):
                documented.setdefault(function, (f"{module.__name__}.{name}", partial(_documented_call, module, name)))
    return {call: partial(_written_call, call) for call in CALLS} | dict(documented.values())


def _wrong_forms(arrays):
    """Yields the sound operands, and then each with one axis longer or shorter. Indices are 0, which always fits."""
    arrays = {name: array * 0 if array.dtype.kind == "i" else array for name, array in arrays.items()}
    yield arrays
    for name, array in arrays.items():
        for axis, size in enumerate(array.shape):
            for other in sorted({size + 1, 2 * size, size - 1} - {0}) if size else ():
                yield arrays | {name: array.take(np.arange(other) % size, axis)}


def _in_a_fork(work, seconds=10, tries=3):
    """What `work` returns, or None if it fails or crashes. Paddle's threads can stall, and then it is tried again."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            signal.alarm(seconds)
            os.write(writing, json.dumps(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGALRM and tries > 1:
        return _in_a_fork(work, seconds, tries - 1)
    return json.loads(answer or "null")


def _saved(prefix, function, arrays):
    """Saves a call as a program with open dimensions, and returns a function that runs it and gives the shape."""
    main, start, executor = paddle.static.Program(), paddle.static.Program(), paddle.static.Executor()
    with paddle.static.program_guard(main, start):
        inputs = {name: paddle.static.data(name, [-1] * array.ndim, array.dtype.name) for name, array in arrays.items()}
        result = function(inputs)
    executor.run(start)
    paddle.static.save_inference_model(prefix, [*inputs.values()], [result], executor, program=main)

    def run(feed):
        (made,) = executor.run(main, feed, [result])
        return made.shape if made.size else None  # Paddle 3 gives an empty result for a window that does not fit

    return run


def _tried(prefix, make_call, every):
    """Saves a call, and gives the sizes that were tried with the shape that each gave."""
    paddle.seed(0)
    np.random.seed(0)
    function, arrays = make_call()
    paddle.enable_static()
    run = _saved(prefix, function, arrays)
    feeds = [*_wrong_forms(arrays)][::every] if arrays else []
    return [({name: array.shape for name, array in feed.items()}, _in_a_fork(partial(run, feed))) for feed in feeds]


def judge(folder, every):
    """For each call that this Paddle can save and run: its file, and the sizes tried with the shape that each gave.

    A call is left out if its example needs a GPU or a file, or if it needs some sizes before it runs.
    """
    found = []
    for number, (call, make_call) in [*enumerate(_all_calls().items())][::every]:
        tried = _in_a_fork(partial(_tried, f"{folder}/{number}", make_call, min(every, 2)), seconds=120, tries=1)
        if tried and tried[0][1] is not None:
            (path,) = (path for path in Path(folder).glob(f"{number}.*") if path.suffix in (".json", ".pdmodel"))
            found.append((call, path, tried))
    return found
