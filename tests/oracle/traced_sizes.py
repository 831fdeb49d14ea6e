"""Small models in which an input's size is traced into literals, exported by torch or by Paddle.

Each model is one pattern between random layers. It is exported at one size, and the live model answers at another.
This runs in the environment of either framework.
"""

import math
import random
from importlib.util import find_spec
from pathlib import Path

import numpy as np

WIDTH = 10  # of the features. No size that changes equals it

# A pattern takes the framework `f`, a tensor `x` of [batch, length, WIDTH], and its batch `b` and length `n`.
# These depend on the length through a literal, which an edit must repair or refuse.
LENGTH_TRAPS = {
    "last by number": lambda f, x, b, n: x[:, n - 1],
    "middle": lambda f, x, b, n: x[:, n // 2],
    "first half": lambda f, x, b, n: x[:, : n // 2],
    "second half": lambda f, x, b, n: x[:, n // 2 :],
    "all but the last": lambda f, x, b, n: x[:, : n - 1],
    "half from the end": lambda f, x, b, n: x[:, -(n // 2) :],
    "both ends": lambda f, x, b, n: x[:, :: n - 1],
    "reversed by indices": lambda f, x, b, n: f.take(x, list(range(n))[::-1], 1),
    "rolled by half": lambda f, x, b, n: f.roll(x, n // 2, 1),
    "unrolled": lambda f, x, b, n: sum(x[:, step].tanh() for step in range(n)),
    "unbound": lambda f, x, b, n: sum(step.tanh() for step in f.unbind(x, 1)),
    "mean by division": lambda f, x, b, n: x.sum(1) / n,
    "mean by a factor": lambda f, x, b, n: x.sum(1) * (1 / n),
    "divided first": lambda f, x, b, n: (x / n).sum(1),
    "sum by the mean": lambda f, x, b, n: x.mean(1) * n,
    "unbiased": lambda f, x, b, n: (x * x).sum(1) / (n - 1),
    "by the root": lambda f, x, b, n: x.sum(1) / math.sqrt(n),
    "mean of all": lambda f, x, b, n: x.sum(2).sum(1) / (n * WIDTH),
    "divided after a layer": lambda f, x, b, n: f.linear(x.sum(1), 3).tanh() / n,
    "gram": lambda f, x, b, n: f.matmul(f.swap(x, 1, 2), x) / (n * WIDTH),
    "log of the mean": lambda f, x, b, n: x.exp().sum(1).log() - math.log(n),
    "place of the largest": lambda f, x, b, n: f.as_float(x.argmax(1)) / n,
    "sorted": lambda f, x, b, n: f.topk(x, n, 1),
    "larger half": lambda f, x, b, n: f.topk(x, n // 2, 1).mean(1),
    "tiled": lambda f, x, b, n: f.tile(x.mean(1).unsqueeze(1), [1, n, 1]),
    "expanded": lambda f, x, b, n: x.mean(1).unsqueeze(1).expand([b, n, WIDTH]),
    "tiled and joined": lambda f, x, b, n: f.concat([x, f.tile(x.mean(1).unsqueeze(1), [1, n, 1])], 2),
    "all pairs": lambda f, x, b, n: f.tile(x, [1, n, 1]),
    "zeros behind": lambda f, x, b, n: f.concat([x, f.full([b, n, WIDTH], 0.0)], 1),
    "padded to a limit": lambda f, x, b, n: f.pad_length(x, 0, 20 - n),
    "uniform weights": lambda f, x, b, n: (x * f.full([n, 1], 1 / n)).sum(1),
    "positions": lambda f, x, b, n: x + f.as_float(f.arange(n)).unsqueeze(1),
    "pooled whole": lambda f, x, b, n: f.pool1d(f.swap(x, 1, 2), n),
    "length as a feature": lambda f, x, b, n: f.concat([x.mean(1), f.full([b, 1], float(n))], 1),
    "length added": lambda f, x, b, n: x.mean(1) + f.full([b, WIDTH], float(n)),
    "table by the largest": lambda f, x, b, n: f.lookup(f.as_float(f.arange(n)).sqrt(), x.sum(2).argmax(1)),
    "pairs": lambda f, x, b, n: x.reshape([b, n // 2, 2, WIDTH]).sum(2),
    "halves": lambda f, x, b, n: x.reshape([b, 2, n // 2, WIDTH]).sum(1),
    "stacked frames": lambda f, x, b, n: x.reshape([b, n // 2, 2 * WIDTH]),
    "folded in two": lambda f, x, b, n: x.reshape([b, 2, n // 2 * WIDTH]),
}
# These hold at any length, and must not be refused.
LENGTH_SOUND = {
    "first": lambda f, x, b, n: x[:, 0],
    "last": lambda f, x, b, n: x[:, -1],
    "differences": lambda f, x, b, n: x[:, 1:] - x[:, :-1],
    "mean": lambda f, x, b, n: x.mean(1),
    "centred": lambda f, x, b, n: x - x.mean(1).unsqueeze(1),
    "padding cut off": lambda f, x, b, n: f.concat([f.weight([1, 3, WIDTH]).expand([b, 3, WIDTH]), x], 1)[:, :-3],
    "largest": lambda f, x, b, n: f.topk(x, 1, 1),
    "pairs into a layer": lambda f, x, b, n: f.linear(x.reshape([b, n // 2, 2 * WIDTH]), 3),
}
# And these also when the length was 1.
ANY_LENGTH = {
    "rows": lambda f, x, b, n: f.softmax(f.linear(x.reshape([b * n, WIDTH]), 3).reshape([b, n, 3]), 1),
    "attention": lambda f, x, b, n: _attention(f, x, b, n),
    "plain": lambda f, x, b, n: f.softmax(f.linear(x, 4), 1),
}
# What a length of 1 hides.
UNIT_LENGTH_TRAPS = {
    "only step": lambda f, x, b, n: x[:, n - 1],
    "one position": lambda f, x, b, n: x + f.weight([16, WIDTH])[:n],
    "flattened": lambda f, x, b, n: x.reshape([b, n * WIDTH]),
    "one head": lambda f, x, b, n: f.softmax(x.reshape([b, 1, n, WIDTH]), 2),
}
BATCH_TRAPS = {
    "two views": lambda f, x, b, n: f.concat([x, x.tanh()], 0).reshape([2, b, -1]).sum(0),
    "three copies": lambda f, x, b, n: f.tile(x, [3, 1, 1]).reshape([3, b, n * WIDTH]).sum(0),
    "each twice": lambda f, x, b, n: f.tile(x.unsqueeze(1), [1, 2, 1, 1]).reshape([2 * b, -1]).reshape([b, 2, -1]),
    "diagonal": lambda f, x, b, n: f.take(f.matmul(x.mean(1), f.swap(x.sum(1), 0, 1)).flatten(), _diagonal(b), 0),
    "last sample": lambda f, x, b, n: x[b - 1],
    "mean loss": lambda f, x, b, n: x.sum() / (b * n),
}
# At a batch of 1, an exporter leaves no trace of these.
LARGER_BATCH_TRAPS = {
    "anchors for each": lambda f, x, b, n: f.weight([1, 3]).expand([b, 3]) * x.sum(),
}
BATCH_SOUND = {
    "flat": lambda f, x, b, n: f.linear(x.reshape([b, -1]), 3),
    "heads": lambda f, x, b, n: _attention(f, x, b, n),
    "class token": lambda f, x, b, n: f.concat([f.weight([1, 1, WIDTH]).expand([b, 1, WIDTH]), x], 1),
}
# Here `x` is [batch, 3, n, n].
IMAGE_TRAPS = {
    "window of the image": lambda f, x, b, n: f.pool2d(x, n),
    "adaptive": lambda f, x, b, n: f.adaptive(x, 2),
    "adaptive to half": lambda f, x, b, n: f.adaptive(x, n // 2),
    "centre crop": lambda f, x, b, n: x[:, :, n // 4 : n - n // 4, n // 4 : n - n // 4],
    "doubled": lambda f, x, b, n: f.resize(x, 2 * n),
    "halved": lambda f, x, b, n: f.resize(x, n // 2),
    "to a fixed size": lambda f, x, b, n: f.resize(x, 8),
    "mean by area": lambda f, x, b, n: x.sum(3).sum(2) / (n * n),
    "quarters": lambda f, x, b, n: x.reshape([b, 3, 2, n // 2, 2, n // 2]).sum(5).sum(3),
    "patches": lambda f, x, b, n: x.reshape([b, 3, n // 2, 2, n // 2, 2]).sum(5).sum(3),
    "down and up": lambda f, x, b, n: x + f.resize(f.pool2d(x, 2), n),
}
IMAGE_SOUND = {
    "halving pool": lambda f, x, b, n: f.pool2d(x, 2),
    "excitation": lambda f, x, b, n: x * f.adaptive(x, 1).tanh(),
    "focus": lambda f, x, b, n: x[:, :, ::2, 1::2],
    "tokens": lambda f, x, b, n: f.linear(f.swap(x.reshape([b, 3, n * n]), 1, 2), 3),
}

# These five kinds were written after the checks, to see how far those carry.
LATER_TRAPS = {
    "threshold on a count": lambda f, x, b, n: f.as_float(f.as_float(x > 0).sum(1) > n / 2),
    "kept by a ratio": lambda f, x, b, n: x.cumsum(1)[:, : int(n * 0.75)].mean(1),
    "mixed by a constant matrix": lambda f, x, b, n: f.matmul(f.full([2, n], 1 / n), x),
}
# In these two of them, the export is that of a model with an ordinary constant. So an edit of them is wrong.
LATER_UNSEEN = {
    "decay over the length": lambda f, x, b, n: x * (f.as_float(x.argmax(2)).unsqueeze(2) * (-3 / n)).exp(),
    "repeated in place": lambda f, x, b, n: f.tile(x.unsqueeze(2), [1, 1, n // 2, 1]).sum(2),
}

# By group: its patterns, the old and new (batch, size) to choose from, and whether an edit must succeed.
_LENGTHS = [((b, old), (b, new)) for b in (1, 2) for old, new in ((4, 6), (6, 4), (8, 12), (12, 8))]
_FROM_ONE = [((1, 1), (1, 3)), ((2, 1), (2, 4))]
_BATCHES = [((1, 4), (3, 4)), ((2, 6), (3, 6)), ((3, 4), (2, 4))]
_IMAGES = [((b, old), (b, new)) for b in (1, 2) for old, new in ((8, 12), (12, 8), (8, 16))]
GROUPS = {
    "length": (LENGTH_TRAPS, _LENGTHS, False),
    "sound length": (LENGTH_SOUND | ANY_LENGTH, _LENGTHS, True),
    "length of 1": (UNIT_LENGTH_TRAPS, _FROM_ONE, False),
    "sound length of 1": (ANY_LENGTH, _FROM_ONE, True),
    "batch": (BATCH_TRAPS, _BATCHES, False),
    "larger batch": (LARGER_BATCH_TRAPS, _BATCHES[1:], False),
    "sound batch": (BATCH_SOUND, _BATCHES, True),
    "later": (LATER_TRAPS, _LENGTHS, False),
    "later, unseen": (LATER_UNSEEN, _LENGTHS, False),
    "image": (IMAGE_TRAPS, _IMAGES, False),
    "sound image": (IMAGE_SOUND, _IMAGES, True),
}
PATTERNS = [(group, name) for group, (patterns, *_) in GROUPS.items() for name in patterns]


def _diagonal(size):
    return list(range(0, size * size, size + 1))


def _attention(f, x, b, n):
    query, key, value = (f.swap(f.linear(x, WIDTH).reshape([b, n, 2, WIDTH // 2]), 1, 2) for _ in range(3))
    weights = f.softmax(f.matmul(query, f.swap(key, 2, 3)) / math.sqrt(WIDTH // 2), 3)
    return f.linear(f.swap(f.matmul(weights, value), 1, 2).reshape([b, n, WIDTH]), WIDTH)


class _Framework:
    """What the patterns call. Each run of a model draws the same weights, in the same order."""

    def __init__(self, module):
        self.module, self.functional = module, module.nn.functional
        for name in ("concat", "matmul", "roll", "tile", "unbind", "full", "arange"):
            setattr(self, name, getattr(module, name))
        self.softmax, self.pool1d = self.functional.softmax, self.functional.avg_pool1d
        self.pool2d, self.adaptive = self.functional.max_pool2d, self.functional.adaptive_avg_pool2d

    def restart(self, seed):
        self.numbers = np.random.default_rng(seed)

    def weight(self, shape):
        return self.parameter(self.numbers.standard_normal(shape, "float32") / 2)

    def linear(self, x, width):
        return self.matmul(x, self.weight([int(x.shape[-1]), width])) + self.weight([width])

    def convolution(self, x):
        return self.functional.conv2d(x, self.weight([3, 3, 3, 3]), self.weight([3]), padding=1)

    def lookup(self, table, places):
        return self.module.index_select(table, index=places, **{self.axis_keyword: 0})

    def topk(self, x, count, axis):
        return self.module.topk(x, count, axis)[0]

    def resize(self, x, size):
        return self.functional.interpolate(x, size=[size, size], mode="bilinear")


class _Torch(_Framework):
    axis_keyword = "dim"

    def __init__(self):
        import torch

        super().__init__(torch)
        self.swap, self.parameter = torch.transpose, torch.from_numpy

    def as_float(self, x):
        return x.float()

    def take(self, x, places, axis):
        return x.index_select(axis, self.module.tensor(places))

    def pad_length(self, x, before, after):
        return self.functional.pad(x, (0, 0, before, after))

    def answer(self, model, x):
        return model(self.module.from_numpy(x)).numpy()

    def export(self, model, x, folder, chance):
        """By one of the exporters, and again through onnxruntime's optimizer."""
        import onnxruntime

        module = type("Model", (self.module.nn.Module,), {"forward": lambda _, x: model(x)})().eval()
        path, optimized, is_dynamo = folder / "model.onnx", folder / "optimized.onnx", chance.random() < 0.5
        self.module.onnx.export(
            module, (self.module.from_numpy(x),), path, input_names=["x"], dynamo=is_dynamo, verbose=False,
            opset_version=18 if is_dynamo else chance.choice([13, 15, 17]), external_data=False,
        )  # fmt: skip
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(optimized)
        onnxruntime.InferenceSession(path, options)
        return [path, optimized]


class _Paddle(_Framework):
    axis_keyword = "axis"

    def __init__(self):
        import paddle

        super().__init__(paddle)

    def parameter(self, array):
        initializer = self.module.nn.initializer.Assign(array)
        return self.module.create_parameter(array.shape, "float32", default_initializer=initializer)

    def swap(self, x, first, second):
        order = list(range(x.ndim))
        order[first], order[second] = second, first
        return x.transpose(order)

    def as_float(self, x):
        return x.astype("float32")

    def take(self, x, places, axis):
        return self.module.gather(x, self.module.assign(np.int64(places)), axis)

    def pad_length(self, x, before, after):
        return self.functional.pad(x, [0, 0, before, after, 0, 0])

    def answer(self, model, x):
        self.module.disable_static()
        return model(self.module.to_tensor(x)).numpy()

    def export(self, model, x, folder, chance):
        from tests.oracle._runtime import SUFFIX

        static = self.module.static
        self.module.enable_static()
        with static.program_guard(main := static.Program(), start := static.Program()):
            y = model(fed := static.data("x", x.shape))
            (executor := static.Executor()).run(start)
            static.save_inference_model(str(folder / "model"), [fed], [y], executor, program=main)
        return [folder / f"model{SUFFIX}"]


def generate(folder, seeds):
    """Exports a model for each seed, and describes it. Consecutive seeds go through all patterns."""
    f, made = _Torch() if find_spec("torch") else _Paddle(), []
    for seed in seeds:
        chance, (group, name) = random.Random(seed), PATTERNS[seed % len(PATTERNS)]
        patterns, sizes, must_open = GROUPS[group]
        is_image = "image" in group
        old, new = ([b, 3, n, n] if is_image else [b, n, WIDTH] for b, n in chance.choice(sizes))
        model = _model(f, patterns[name], is_image, seed, chance)
        (own := Path(folder, str(seed))).mkdir(parents=True)
        numbers = np.random.default_rng(seed)
        paths = f.export(model, numbers.standard_normal(old, "float32"), own, chance)
        np.savez(own / "feeds.npz", x=(x := numbers.standard_normal(new, "float32")))
        np.save(own / "answer.npy", f.answer(model, x))
        facts = {"seed": seed, "group": group, "name": name, "old": old, "new": new, "must_open": must_open}
        made += [facts | {"path": str(path)} for path in paths]
    return made


def _model(f, pattern, is_image, seed, chance):
    has_layer_before, has_layer_after = chance.random() < 0.6, chance.random() < 0.4

    def model(x):
        f.restart(seed)
        batch, size = int(x.shape[0]), int(x.shape[-2])
        if has_layer_before:
            x = (f.convolution(x) if is_image else f.linear(x, WIDTH)).tanh()
        y = pattern(f, x, batch, size)
        return y.tanh() if has_layer_after else y

    return model
