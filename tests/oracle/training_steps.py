"""Traces training steps into a database, and says what Paddle did in each."""

from contextlib import nullcontext, suppress

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.distributed.fleet.utils import recompute

from analyzer import Repository, assert_learns
from tests.oracle import step_programs

REFUSALS = (ValueError, RuntimeError, OSError, SystemError)


def scenes(db, sources):
    """By name, the notes on the exception that each raised, if it did."""
    notes = {}
    with Repository(db) as repo:
        for name, source in sources.items():
            paddle.seed(0)
            try:
                exec(compile(source, f"{name}.py", "exec"), {"repo": repo, "name": name})
            except REFUSALS as error:
                notes[name] = getattr(error, "__notes__", [repr(error)])
    return notes


def random_steps(db, seeds):
    """Each trace stops short of the last backward pass, which then runs outside it. Gives whether that failed."""
    failed = {}
    with Repository(db) as repo:
        for seed in seeds:
            name, names, losses = f"step_{seed}", {}, []
            exec(compile(step_programs.random_step(seed).source, f"{name}.py", "exec"), names)
            weights = nn.ParameterList(paddle.create_parameter([4, 4], "float32") for _ in range(3))
            with suppress(*REFUSALS), repo.trace(name, weights) as trace:
                names["step"](paddle.randn([4, 4]), weights, lambda loss, kept=losses: kept.append(loss))
                trace.output(losses[0], "loss")
            if losses:  # or Paddle refused the forward pass
                try:
                    losses[0].backward()
                    failed[name] = False
                except REFUSALS:
                    failed[name] = True
    return failed


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.cells, self.head = nn.Embedding(9, 8), nn.LSTM(8, 8, 2, dropout=0.1), nn.Linear(8, 10)

    def forward(self, tokens):
        return self.head(self.cells(self.embed(tokens))[0][:, -1])


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.core, self.head = nn.Embedding(9, 8), nn.Transformer(8, 2, 1, 1, 16), nn.Linear(8, 10)

    def forward(self, tokens):
        embedded = self.embed(tokens)
        return self.head(self.core(embedded, embedded, tgt_mask=self.core.generate_square_subsequent_mask(5))[:, -1])


def healthy(db, names):
    """Each model in each style of step. Gives, by trace, the norm of each real `.grad`."""
    norms = {}
    with Repository(db) as repo:
        for name in names:
            model, loss_of = _gan() if name == "gan" else _classifier(name)
            for style in ("bare", "optimizer", "amp", "accumulation", "recompute"):
                clip = nn.ClipGradByGlobalNorm(1e9)
                optimizer = paddle.optimizer.AdamW(1e-5, parameters=model.parameters(), grad_clip=clip)
                optimizer.clear_grad(False)
                scaler = paddle.amp.GradScaler()
                with repo.trace(f"{name}_{style}", model):
                    for _ in range(1 + (style == "accumulation")):
                        with paddle.amp.auto_cast() if style == "amp" else nullcontext():
                            loss = loss_of(_recomputed if style == "recompute" else lambda layer, x: layer(x))
                        (scaler.scale(loss) if style == "amp" else loss).backward()
                    seen = _norms(model) if style == "bare" else {}
                    if style == "amp":
                        scaler.step(optimizer)
                        scaler.update()
                    elif style != "bare":
                        optimizer.step()
                        optimizer.clear_grad()
                norms[f"{name}_{style}"] = seen
        if "gan" in names:
            _adversarial_turns(repo)
    return norms


def _norms(model):
    learning = {name: p for name, p in model.named_parameters() if p.grad is not None}
    return {name: float(np.linalg.norm(p.grad.numpy().astype("float64"))) for name, p in learning.items()}


def _recomputed(layer, x):
    if not x.is_floating_point():
        return layer(x)
    x = x.detach()
    x.stop_gradient = False
    return recompute(layer, x, preserve_rng_state=False)


def _classifier(name):
    labels = paddle.arange(2)
    if name in ("lstm", "transformer"):
        model, x = Recurrent() if name == "lstm" else Translator(), paddle.randint(0, 9, [2, 5])
    else:
        # Where many batch norms see one pixel of two samples, gradients really explode.
        size = {"alexnet": 224, "googlenet": 224, "inception_v3": 160, "resnet18": 32}.get(name, 64)
        model, x = getattr(paddle.vision.models, name)(num_classes=10), paddle.randn([2, 3, size, size])

    def loss_of(call):
        heads = call(model, x)
        return sum(F.cross_entropy(head, labels) for head in (heads if isinstance(heads, list | tuple) else [heads]))

    return model, loss_of


def _players():
    generator = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.ReLU(), nn.Linear(8, 6))
    return generator, nn.Sequential(nn.Linear(6, 8), nn.LeakyReLU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))


def _penalty(critic, points):
    points = points.detach()
    points.stop_gradient = False
    (slope,) = paddle.grad(critic(points).sum(), points, create_graph=True)
    return ((slope.square().sum(1).sqrt() - 1) ** 2).mean()


def _gan():
    generator, critic = _players()

    def loss_of(call):
        fake = call(generator, paddle.randn([5, 4]))
        return critic(fake).mean() - critic(paddle.randn([5, 6])).mean() + 10 * _penalty(critic, fake)

    return nn.LayerList([generator, critic]), loss_of


def _adversarial_turns(repo):
    generator, critic = _players()
    both = nn.LayerList([generator, critic])
    for_generator, for_critic = (paddle.optimizer.Adam(parameters=part.parameters()) for part in both)

    def turns(generator_too):
        fake = generator(paddle.randn([5, 4]))
        for_critic.clear_grad()
        loss = critic(fake.detach()).mean() - critic(paddle.randn([5, 6])).mean() + _penalty(critic, fake)
        loss.backward()
        for_critic.step()
        if generator_too:
            for_generator.clear_grad()
            (-critic(fake).mean()).backward()
            for_generator.step()

    with repo.trace("gan_turns", both):
        turns(True)
        turns(True)
    with repo.trace("gan_critic_turn", both):
        turns(False)


def observations(db):
    """Odd gradients, a tensor that is trained by hand, and a penalty alone."""
    with Repository(db) as repo:
        model = nn.LayerList([nn.Linear(2, 2, bias_attr=False) for _ in range(3)])
        table, x = nn.Embedding(5, 2, sparse=True), paddle.ones([1, 2])
        model.append(table)
        optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
        for factor in (1.0, 3.0):
            optimizer.clear_grad(False)
            with repo.trace("odd", model):
                looked_up = table(paddle.to_tensor([1, 1])).sum()
                terms = [(model[0](x * factor)), model[1](x) * 0, (model[2](x) * 0).sqrt()]
                (paddle.add_n(terms).sum() + looked_up).backward()
                optimizer.step()
        w = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
        with repo.trace("by_hand") as trace:
            trace.input(w, "w")
            for _ in range(2):
                (w * w).sum().backward()
                with paddle.no_grad():
                    w -= 0.1 * (paddle.ones([2]) if w.grad is None else w.grad)
        for activation in (nn.ReLU, nn.Tanh):
            critic = nn.Sequential(nn.Linear(3, 8), activation(), nn.Linear(8, 1))
            with repo.trace(f"penalty_{activation.__name__}", critic):
                _penalty(critic, paddle.randn([4, 3])).backward()


def assertions():
    """What `assert_learns` raises for a healthy step, a cut one, and the cut one with its body ignored."""
    model, x, messages = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)), paddle.ones([1, 2]), []
    for cut, ignore in ((False, ()), (True, ()), (True, "0.*")):
        try:
            with assert_learns(model, ignore=ignore):
                h = model[0](x)
                model[1](h.detach() if cut else h).sum().backward()
            messages.append(None)
        except AssertionError as error:
            messages.append(str(error))
    return messages
