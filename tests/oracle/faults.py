"""Makes in Paddle the faults that only its own builder can, and says what Paddle does with them."""

from pathlib import Path

import numpy as np
import paddle

from tests.oracle._runtime import isolated


def lost_gradients(folder):
    """Save a PIR program for each fault. Gives the gradient of `w`, which by arithmetic is one, or an `error`."""
    paddle.enable_static()
    through = {"healthy": lambda w: w + 0, "detached": lambda w: w.detach(), "ruleless": _fused_identity}
    return {name: isolated(_gradient, function, Path(folder, f"{name}.json")) for name, function in through.items()}


def _fused_identity(value):
    result = paddle._C_ops.fc(value.reshape([1, 1]), paddle.ones([1, 1]), None, 1, "", False)
    result.stop_gradient = False
    return result


def _gradient(through, path):
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        w, head = (paddle.create_parameter([1], "float32", name=name) for name in ("w", "head"))
        loss = (through(w) + head).sum()
        saved = main.clone()
        with paddle.static.program_guard(saved):
            paddle._pir_ops.fetch(saved.global_block().ops[-1].result(0), "loss", 0)
        paddle.base.core.serialize_pir_program(saved, str(path))
        [gradient] = paddle.autograd.ir_backward.grad(loss, [w], allow_unused=True)
    if gradient is None:
        return {"gradient": None}
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    return {"gradient": float(np.sum(executor.run(main, fetch_list=[gradient])[0]))}


def load_weights(path):
    return isolated(lambda: paddle.load(path) and {})
