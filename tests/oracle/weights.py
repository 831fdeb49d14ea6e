"""Saves weights in each of the ways that Paddle has."""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn


def save_all(folder):
    folder = Path(folder)
    for name, width in (("export", 48), ("other", 50)):
        paddle.seed(width)
        model = nn.Sequential(nn.Linear(64, width), nn.BatchNorm1D(width), nn.Linear(width, 2))
        model.eval()
        paddle.jit.save(model, str(folder / name / "model"), [paddle.static.InputSpec([None, 64], "float32", "x")])
        paddle.save(model.state_dict(), str(folder / name / "state.pdparams"))
        paddle.save(model.state_dict(), str(folder / name / "state_2.pdparams"), protocol=2)
        paddle.save({"model": model.state_dict(), "epoch": 3}, str(folder / name / "nested.pdparams"))
        paddle.save({**model.state_dict(), "epoch": 3}, str(folder / name / "extra.pdparams"))
        np.savez(folder / name / "feeds.npz", x=np.ones((1, 64), "float32"))
    if paddle.__version__.startswith("2"):
        _save_static(folder)


def save_dropouts(folder):
    """Those that Paddle builds from other ops, each left on and switched off."""

    class Model(nn.Layer):
        def __init__(self, function, is_on):
            super().__init__()
            self.function, self.is_on = getattr(nn.functional, function), is_on

        def forward(self, x):
            return self.function(x, 0.3, training=self.is_on) + 1

    for function, rank in (("dropout2d", 4), ("dropout3d", 5), ("alpha_dropout", 2)):
        for is_on in (True, False):
            spec = paddle.static.InputSpec([2] * rank, "float32", "x")
            paddle.jit.save(Model(function, is_on), f"{folder}/{function}_{'on' if is_on else 'off'}/model", [spec])


def _save_static(folder):
    paddle.enable_static()
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        x = paddle.static.data("x", [None, 64])
        out = paddle.static.nn.fc(paddle.static.nn.fc(x, 48), 2, name="head")
        test = main.clone(for_test=True)
        paddle.optimizer.Adam().minimize(out.mean())
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    paddle.static.save(main, str(folder / "checkpoint" / "model"))
    paddle.static.save_inference_model(str(folder / "apart" / "model"), [x], [out], executor, program=test)
    (folder / "apart" / "model.pdiparams").unlink()
    paddle.static.save_vars(executor, str(folder / "apart"), test, test.all_parameters())
    feeds = {"x": np.ones((1, 64), "float32")}
    np.savez(folder / "checkpoint" / "answer.npz", executor.run(test, feeds, [out])[0])
