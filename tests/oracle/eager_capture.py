"""Situations that eager capture must handle. Each stores a trace under its own name, and may return facts."""

import gc
import sys
import tempfile
import threading
import types
import weakref

import numpy as np
import paddle
from paddle import nn, profiler

from analyzer import OpgraphError, Repository

_SCENES = []
scene = _SCENES.append


def run(db):
    with Repository(db) as repo:
        return {each.__name__: each(repo) for each in _SCENES}


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4))
        self.head = nn.Linear(4, 2)
        self.register_buffer("offset", paddle.ones([4]))

    def forward(self, x):
        return self.head(nn.ReLU()(self.stem(x) + self.offset))


def _batch():
    return paddle.randn([3, 4])


def _with_gradient(model):
    return sorted(name for name, parameter in model.named_parameters() if parameter.grad is not None)


def _refusal(action):
    try:
        action()
    except OpgraphError as error:
        return str(error)
    return None


@scene
def plain(repo):
    model, x = Net(), _batch()
    with repo.trace("plain", model) as trace:
        trace.output(model(trace.input(x, "x")).mean(), "loss")
    return {"line": f"{__file__}:{Net.forward.__code__.co_firstlineno + 1}", "name": trace.program.name}


@scene
def evaluating(repo):
    model = Net()
    model.eval()
    with repo.trace("evaluating", model) as trace:
        trace.output(model(_batch()).mean()).backward()
    return _with_gradient(model)


@scene
def training_step(repo):
    model = Net()
    optimizer = paddle.optimizer.Adam(parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))
    model.head.weight.register_hook(paddle.cos)
    with repo.trace("training_step", model):
        model(_batch()).mean().backward()
        optimizer.step()
    return _with_gradient(model)


@scene
def writes(repo):
    x, row = paddle.zeros([2, 4]), paddle.ones([4])
    with repo.trace("writes") as trace:
        view = trace.input(x, "x").reshape([8])
        x[0] = trace.input(row, "row")
        trace.output(view * 2, "doubled")


_EXPRESSIONS = (
    "h + 1", "1 - h", "h * 2", "h / 2", "2 / h", "h // 2", "h % 2", "h ** 2", "2 ** h", "h ** g", "h @ g", "h > 1",
    "h != g", "h + g", "h - g", "h / g", "-h", "h[0]", "h[::2]", "h[None]", "h[:]", "h[i]", "h[m]", "h.clone()",
    "h.__setitem__(0, 1.0)", "h.__setitem__(0, v)", "h.__setitem__(i, v)", "h.__setitem__(i, 1.0)",
    "h.__setitem__(m, 1.0)", "paddle.nn.functional.linear(h, g, v)", "h.sum(axis=1)",
)  # fmt: skip


@scene
def real_ops(repo):
    """What Paddle's profiler says that each expression runs. In the trace, its place is its line number."""
    names = {"paddle": paddle, "h": paddle.rand([2, 2]) + 1, "g": paddle.ones([2, 2]), "v": paddle.ones([2])}
    names |= {"i": paddle.to_tensor([0]), "m": names["h"] > 0}
    with repo.trace("real_ops"):
        exec(compile("\n".join(_EXPRESSIONS), "expressions", "exec"), names)

    def kernels(node):
        if node.name.endswith(" dygraph"):
            return [node.name.removesuffix(" dygraph")]
        return [name for child in node.children_node for name in kernels(child)]

    def profile(expression):
        with profiler.Profiler(targets=[profiler.ProfilerTarget.CPU], on_trace_ready=lambda _: None) as running:
            exec(expression, names)
        return [name for root in running.profiler_result.get_data().values() for name in kernels(root)]

    return list(map(profile, _EXPRESSIONS))


def _wrappable():
    owners = [paddle.Tensor, nn.Layer, paddle.autograd.PyLayer]
    owners += [module for name, module in sys.modules.items() if name.startswith("paddle") and module]
    return {
        (id(owner), name): value
        for owner in owners
        for name, value in vars(owner).items()
        if callable(value) or isinstance(value, property | types.GetSetDescriptorType | classmethod)
    }


@scene
def failing(repo):
    model, before, late = Net(), _wrappable(), types.ModuleType("imported_late")
    try:
        with repo.trace("failing", model) as trace:
            wrapped = sum(value is not before.get(key) for key, value in _wrappable().items())
            late.relu, sys.modules[late.__name__] = paddle._C_ops.relu, late
            model(_batch())
            model(paddle.ones([3, 5]))
    except ValueError:
        after = _wrappable()
        return {
            "wrapped": wrapped,
            "left": [name for (owner, name), value in after.items() if value is not before.get((owner, name))],
            "late_import_is_restored": late.relu is paddle._C_ops.relu,
            "program": trace.program.name,
        }
    return None


@scene
def memory(repo):
    model = Net()
    with repo.trace("memory", model) as trace:
        hidden = model(_batch())
        kept_wrapper = paddle._C_ops.relu
        references = [weakref.ref(each) for each in (hidden, model, model.head.weight)]
        references.append(weakref.ref(trace.input(_batch(), "x")))
        references.append(weakref.ref(trace.output(hidden.mean())))
        del hidden
        is_freed_early = references[0]() is None
    del model
    gc.collect()
    kept_wrapper(_batch())
    return {"is_freed_early": is_freed_early, "alive": [reference() is not None for reference in references]}


@scene
def unseen(repo):
    model = Net()
    earlier = model.stem(_batch())
    with repo.trace("unseen", model) as trace:
        trace.output(model.head(earlier).mean())


@scene
def other_thread(repo):
    x = _batch()
    with repo.trace("other_thread") as trace:
        y = paddle.exp(x)
        worker = threading.Thread(target=lambda: (paddle.disable_static(), y.add_(paddle.sin(x))))
        worker.start()
        worker.join()
        trace.output(paddle.tanh(y))


class Rounded(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, gradient):
        return gradient


@scene
def straight_through(repo):
    model = Net()
    with repo.trace("straight_through", model) as trace:
        trace.output(Rounded.apply(model(_batch())).mean()).backward()
    return _with_gradient(model)


@scene
def recomputed(repo):
    from paddle.distributed.fleet.utils import recompute

    model = Net()
    with repo.trace("recomputed", model) as trace:
        trace.output(recompute(model.head, model.stem(_batch()), preserve_rng_state=False).mean()).backward()
    return _with_gradient(model)


def _partly_static(repo, name, convert):
    model = Net()
    model.stem = convert(model.stem)
    with repo.trace(name, model) as trace:
        trace.output(model(_batch()).mean()).backward()
    return _with_gradient(model)


@scene
def static_part(repo):
    return _partly_static(repo, "static_part", lambda layer: paddle.jit.to_static(layer, full_graph=True))


@scene
def sot_part(repo):
    def convert(layer):
        # SOT leaves a small graph to eager mode.
        return paddle.jit.to_static(nn.Sequential(layer, *(nn.Linear(4, 4) for _ in range(8))), full_graph=False)

    return _partly_static(repo, "sot_part", convert)


@scene
def loaded_part(repo):
    def reload(layer):
        with tempfile.TemporaryDirectory() as folder:
            paddle.jit.save(layer, f"{folder}/stem", [paddle.static.InputSpec([None, 4])])
            return paddle.jit.load(f"{folder}/stem")

    return _partly_static(repo, "loaded_part", reload)


@scene
def late_layer(repo):
    model = nn.Layer()
    with repo.trace("late_layer", model) as trace:
        model.made = nn.Linear(4, 2)
        trace.output(model.made(paddle.to_tensor(np.ones([3, 4], "float32"))).mean()).backward()
    return _with_gradient(model)


@scene
def misuse(repo):
    def enter(trace):
        with trace:
            pass

    with repo.trace("misuse") as trace:
        refusals = {
            "nested": _refusal(lambda: enter(repo.trace("inner"))),
            "not a tensor": _refusal(lambda: trace.output((_batch(), _batch()))),
        }
        trace.output(paddle.exp(_batch()))
    refusals["ended"] = _refusal(lambda: trace.output(_batch()))
    refusals["again"] = _refusal(lambda: enter(trace))
    refusals["not a layer"] = _refusal(lambda: repo.trace("function", paddle.exp))
    paddle.enable_static()
    refusals["static"] = _refusal(lambda: enter(repo.trace("static")))
    paddle.disable_static()
    return refusals
