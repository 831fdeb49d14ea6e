"""Training steps as source text, so that a test knows the line that it planted. No framework is needed here."""

import random
from typing import NamedTuple

HEADER = ["import paddle", "import paddle.nn.functional as F", "from paddle import nn"]
PLANTED = "  # planted"

LAYERS = [
    "{out} = {a} @ {w}",
    "{out} = {a} + {w}",
    "{out} = {a} * {w}",
    "{out} = {a} * {b}",
    "{out} = {a} - {b}",
    "{out} = {a} / ({b}.abs() + 1)",
    "{out} = paddle.exp({a} * 0.1)",
    "{out} = paddle.tanh({a})",
    "{out} = F.relu({a})",
    "{out} = F.sigmoid({a})",
    "{out} = F.softmax({a})",
    "{out} = F.gelu({a})",
    "{out} = paddle.sin({a})",
    "{out} = {a} ** 2",
    "{out} = {a} * 2",
    "{out} = F.layer_norm({a}, 4)",
    "{out} = paddle.concat([{a}[:2], {b}[2:]])",
    "{out} = {a}.clone()",
    "{out} = {a}.reshape([4, 4])",
    "{out} = {a}.t()",
    "{out} = {a}[:]",
    "{out} = {a}.detach()",
]
WRITES = [
    "{a}[0] = 0.5",
    "{a}[1] = x[0]",
    "{a}.add_(x)",
    "{a}.scale_(2.0)",
    "{a}.tanh_()",
    "{a}.multiply_(x)",
    "{a}[2].scale_(2.0)",
    "{a}.detach().scale_(2.0)",
    "{a}.reshape([16]).scale_(2.0)",
    "with paddle.no_grad(): {a}.add_(x)",
    "with paddle.no_grad(): {w}.scale_(0.5)",
]


class Step(NamedTuple):
    source: str
    planted: int  # the line of the write, or of the first backward pass


def random_step(seed):
    """`step(x, p, backward)` with one write in place, or two backward passes. `backward` is handed the last loss."""
    rng = random.Random(seed)
    lines, names = [*HEADER, "def step(x, p, backward):", "    h = x @ p[0]"], ["h"]
    count = rng.randint(4, 9)
    place, is_write = rng.randrange(1, count), rng.random() < 0.7

    def add(template, out=None):
        a, b = rng.choice(names[-3:]), rng.choice(names)
        lines.append("    " + template.format(a=a, b=b, w=f"p[{rng.randrange(3)}]", out=out))

    for index in range(count):
        if index == place:
            add(rng.choice(WRITES) if is_write else f"{{a}}.sum().backward(retain_graph={rng.random() < 0.3})")
            planted = len(lines)
        add(rng.choice([*LAYERS, "{out} = x @ {w}"]), f"h{index}")
        names.append(f"h{index}")
    lines.append(f"    backward(({names[-1]} + {rng.choice(names)}).sum())")
    return Step("\n".join(lines) + "\n", planted)


# Each makes `model`, which has the parts `body` and `head`, and a batch `x` for which it gives 3 logits a sample.
MODELS = {
    "dense": "body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.Tanh(), nn.Dropout()); shape = [6, 4]",
    "conv": "body = nn.Sequential(nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.Flatten()); shape = [6, 3, 3, 3]",
    "attention": (
        "body = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8), nn.Flatten(), nn.BatchNorm1D(8)); shape = [6, 2, 4]"
    ),
}
SETUP = """
model = nn.Sequential(("body", body), ("head", nn.Linear(8, 3)))
head, x, y, t = model.head, paddle.randn(shape), paddle.arange(6) % 3, paddle.randn([6])
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
teacher = nn.Sequential(nn.Flatten(), nn.Linear(x[0].size, 3), nn.Dropout())
teacher.eval()
"""
LEARN = "loss.backward()\noptimizer.step()"
USUAL = "loss = F.cross_entropy(model(x), y)"
FREEZE = "for p in body.parameters(): p.stop_gradient = True"
WITH_LIST = """
class Listed(nn.Layer):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.extra = inner, KEPT([nn.Linear(3, 3)])
    def forward(self, x):
        h = self.inner(x)
        return self.extra[0](h)  # planted
model = Listed(model)
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
"""
PENALTY = """
features = body(x)
score = paddle.tanh(head(features))
(slope,) = paddle.grad(score.sum(), features, OPTION=True)  # planted
loss = F.cross_entropy(score, y) + (slope ** 2).mean()
"""

# By name: the rule, what happens before the trace, the traced step, and words of the message.
MISTAKES = {
    "write": (
        "backward-fails", "", f"h = paddle.exp(model(x))\nh[0] = 0{PLANTED}\nloss = h.mean()\n{LEARN}", "made by exp",
    ),
    "write_ahead": (
        "backward-fails", "", f"h = paddle.exp(model(x))\nh[0] = 0{PLANTED}\ntrace.output(h.mean())", "will fail",
    ),
    "carried_state": (
        "backward-fails", "state = paddle.zeros([6, 3])",
        f"for _ in range(2):\n    state = paddle.tanh(model(x) + state){PLANTED}\n    state.mean().backward()", "freed",
    ),
    "carried_in": (
        "backward-fails", "state = paddle.tanh(model(x))\nstate.mean().backward()",
        f"state = model(x) + state{PLANTED}\nstate.mean().backward()", "before the trace",
    ),
    "second_derivative": (
        "backward-fails", "",
        f"features = body(x)\nh = F.mish(head(features)){PLANTED}\npaddle.grad(h.sum(), features, create_graph=True)",
        "second derivative of mish",
    ),
    "softmax": (
        "activation-before-loss", "",
        f"p = F.softmax(model(x)){PLANTED}\nloss = F.cross_entropy(p, y)\n{LEARN}", "twice",
    ),
    "sigmoid": (
        "activation-before-loss", "",
        f"p = F.sigmoid(model(x).sum(1)){PLANTED}\nloss = F.binary_cross_entropy_with_logits(p, t)\n{LEARN}", "sigmoid",
    ),
    "broadcast": (
        "loss-broadcast", "", f"p = model(x).sum(1, keepdim=True)\nloss = F.mse_loss(p, t){PLANTED}\n{LEARN}", "[6, 1]",
    ),
    "frozen_norm": ("frozen-norm-moves", FREEZE, f"{USUAL}{PLANTED}\n{LEARN}", "1 batch norm"),
    "eval": ("training-in-eval", "model.eval()", f"{USUAL}{PLANTED}\n{LEARN}", "batch_norm"),
    "left_out": (
        "parameter-not-optimized", "optimizer = paddle.optimizer.SGD(0.1, parameters=body.parameters())",
        f"h = body(x)\nloss = F.cross_entropy(head(h), y){PLANTED}\n{LEARN}", "head.bias, head.weight",
    ),
    "plain_list": ("parameter-not-optimized", WITH_LIST.replace("KEPT", "list"), f"{USUAL}\n{LEARN}", "does not own"),
    "not_cleared": (
        "gradients-not-cleared", "",
        f"for _ in range(3):\n    {USUAL}\n    loss.backward()\n    optimizer.step(){PLANTED}", "not cleared",
    ),
    "detached_term": (
        "loss-term-without-gradient", "",
        f"{USUAL}\ndecay = head.weight.detach().square().sum(){PLANTED}\nloss = loss + 0.1 * decay\n{LEARN}", "detach",
    ),
    "term_through_python": (
        "loss-term-without-gradient", "",
        f"{USUAL}\ndecay = paddle.to_tensor(head.weight.abs().sum().item()){PLANTED}\nloss = loss + decay\n{LEARN}",
        "item",
    ),
    "term_as_a_number": (
        "loss-term-without-gradient", "",
        f"{USUAL}\nloss = loss + 0.1 * head.weight.abs().sum().item(){PLANTED}\n{LEARN}", "item",
    ),
    "flat_penalty": (
        "loss-term-without-gradient", "", PENALTY.replace("OPTION", "retain_graph") + LEARN, "lacks create_graph",
    ),
    "rewrapped": (
        "parameter-without-gradient", "",
        f"h = paddle.to_tensor(body(x)){PLANTED}\nloss = F.cross_entropy(head(h), y)\n{LEARN}", "to_tensor",
    ),
    "idle_recompute": (
        "parameter-without-gradient", "from paddle.distributed.fleet.utils import recompute",
        f"h = recompute(body, x, preserve_rng_state=False){PLANTED}\nloss = F.cross_entropy(head(h), y)\n{LEARN}",
        "recompute runs its backward only if",
    ),
}  # fmt: skip

LOOK_ALIKES = {
    "write_to_a_clone": ("", f"h = paddle.exp(model(x)).clone()\nh[0] = 0\nloss = h.mean()\n{LEARN}"),
    "detached_state": (
        "state = paddle.zeros([6, 3])",
        "for _ in range(2):\n    state = paddle.tanh(model(x) + state.detach())\n    state.mean().backward()",
    ),
    "forward_only": ("", f"{USUAL}\ntrace.output(loss)"),
    "probabilities": ("", f"loss = F.cross_entropy(F.softmax(model(x)), y, use_softmax=False)\n{LEARN}"),
    "log_softmax": ("", f"loss = F.cross_entropy(F.log_softmax(model(x)), y)\n{LEARN}"),
    "teacher": (
        "",
        f"with paddle.no_grad(): soft = F.softmax(teacher(x))\n"
        f"loss = F.cross_entropy(model(x), soft, soft_label=True) + (soft * soft.log()).sum()\n{LEARN}",
    ),
    "teacher_with_gradients": ("", f"loss = F.mse_loss(model(x), teacher(x))\n{LEARN}"),
    "teacher_inside": (
        "student, model = model, nn.LayerList([model, teacher])",
        "with paddle.no_grad(): soft = teacher(x)\nF.mse_loss(student(x), soft).backward()",
    ),
    "pairwise": ("", f"p = model(x).sum(1)\nloss = ((p.unsqueeze(1) - t).abs() + (p[:, None] - t)).mean()\n{LEARN}"),
    "ranking": ("", f"p = model(x).sum(1, keepdim=True)\nloss = F.relu(p - p.squeeze(1)).mean()\n{LEARN}"),
    "frozen_in_eval": (f"{FREEZE}\nbody.eval()", f"{USUAL}\n{LEARN}"),
    "frozen_at_full_momentum": (
        f"{FREEZE}\nfor part in body:\n    if 'Norm' in type(part).__name__: part._momentum = 1.0", f"{USUAL}\n{LEARN}",
    ),
    "eval_with_global_statistics": (
        "model = nn.Sequential(nn.Flatten(), nn.Linear(x[0].size, 3), nn.BatchNorm1D(3, use_global_stats=True))\n"
        "model.eval()\noptimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())",
        f"{USUAL}\n{LEARN}",
    ),
    "norms_in_eval": ("for part in body:\n    if 'Norm' in type(part).__name__: part.eval()", f"{USUAL}\n{LEARN}"),
    "saliency": ("model.eval()\nx.stop_gradient = False", "model(x).sum().backward()"),
    "layer_list": (WITH_LIST.replace("KEPT", "nn.LayerList"), f"{USUAL}\n{LEARN}"),
    "second_optimizer": (
        "optimizer, later = (paddle.optimizer.SGD(0.1, parameters=part.parameters()) for part in (body, head))",
        f"{USUAL}\n{LEARN}",
    ),
    "cleared": (
        "",
        f"for i in range(3):\n    {USUAL}\n    loss.backward()\n    optimizer.step()\n    optimizer.clear_grad(i == 0)",
    ),
    "logged_later": (
        "log = []",
        "p = model(x)\nloss = F.cross_entropy(p, y)\n"
        f"log.append((p.argmax(-1) == y).astype('float32').mean())\n{LEARN}",
    ),
    "normalized": ("", f"{USUAL}\nloss = loss / loss.item()\n{LEARN}"),
    "running_total": ("", f"loss = paddle.zeros([]) + paddle.to_tensor(1.0) + F.cross_entropy(model(x), y)\n{LEARN}"),
    "penalty": ("", PENALTY.replace("OPTION", "create_graph") + LEARN),
}  # fmt: skip


def scene(model, before, step):
    """It leaves the trace in `trace`."""
    traced = "".join(f"    {line}\n" for line in step.strip().splitlines())
    source = "\n".join([*HEADER, MODELS[model], SETUP, before, f"with repo.trace(name, model) as trace:\n{traced}"])
    return Step(source, next((i for i, line in enumerate(source.splitlines(), 1) if line.endswith(PLANTED)), 0))
