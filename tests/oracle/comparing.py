"""`compare` between a live Paddle layer and its exports."""

import linecache
from pathlib import Path

from analyzer import Repository  # isort: skip (before Paddle, as Paddle 2 needs)
import numpy as np
import paddle


class Net(paddle.nn.Layer):
    def __init__(self, epsilon):
        super().__init__()
        paddle.seed(0)
        self.first, self.norm = paddle.nn.Linear(16, 32), paddle.nn.LayerNorm(32, epsilon)
        self.last = paddle.nn.Sequential(paddle.nn.Dropout(0.5), paddle.nn.Linear(32, 8))

    def forward(self, x):
        return self.last(self.norm(self.first(x)).tanh())


def _exported(epsilon, prefix):
    net = Net(epsilon)
    net.eval()
    specs = [paddle.static.InputSpec([None, 16], "float32", "x")]
    paddle.jit.save(paddle.jit.to_static(net, input_spec=specs, full_graph=True), str(prefix))
    return next(path for path in prefix.parent.glob(f"{prefix.name}.*") if path.suffix in (".json", ".pdmodel"))


def _origins(pairs):
    def line(source):
        file, _, number = (source or ":0").rpartition(":")
        return linecache.getline(file, int(number)).strip()

    return [[origin["layer"], line(origin["source"]), origin["differences"]] for origin in pairs.attrs["origins"]]


def live_against_saved(folder):
    folder, live = Path(folder), Net(1e-5)
    sound, spoiled = _exported(1e-5, folder / "sound"), _exported(9e-4, folder / "spoiled")
    feed = {"x": np.random.default_rng(0).standard_normal((4, 16), "float32")}
    weights = [weight.numpy() for weight in live.parameters()]
    with Repository(":memory:") as repo:
        pairs = [repo.compare(live, sound), repo.compare(sound, live, feed), repo.compare(live, Net(1e-5), feed)]
        found = {
            "sound": [each.attrs["agree"] and not each.attrs["origins"] for each in pairs],
            "live against saved": _origins(repo.compare(live, spoiled, feed)),
            "saved against live": _origins(repo.compare(spoiled, live, feed)),
            "saved against saved": _origins(repo.compare(sound, spoiled, feed, output=folder / "out")),
        }
        slices = [folder / "out" / f"{side}{sound.suffix}" for side in ("old", "new")]
        found["reproduced"] = repo.compare(*slices, folder / "out" / "old_inputs.npz").attrs["outputs"][0]["error"]
    are_same = (np.array_equal(before, now.numpy()) for before, now in zip(weights, live.parameters(), strict=True))
    return found | {"is_untouched": live.training and live.last[0].training and all(are_same)}


def to_port(folder):
    """A saved model, and a file with its weights in order."""
    np.savez(weights := Path(folder, "weights.npz"), *(weight.numpy() for weight in Net(1e-5).parameters()))
    return _exported(1e-5, Path(folder, "model")), weights
