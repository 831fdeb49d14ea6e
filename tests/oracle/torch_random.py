"""Random torch modules with cuts, views, writes, shared weights, custom functions and checkpoints. Autograd judges."""

import random
import warnings
from collections import Counter

import torch
from torch.utils.checkpoint import checkpoint

from analyzer import Repository

_PLAIN = [
    "torch.nn.functional.linear({a}, {w})", "{a} @ {w}", "{a} * {w}", "{a} + {w}", "{a} + {b}", "{a} * {b}",
    "{a}.tanh()", "{a}.relu()", "{a}.softmax(-1)", "torch.nn.functional.layer_norm({a}, [4], {w}[0])", "2 - {a}",
    "{a} / 3", "torch.cat([{a}[:2], {b}[2:]])", "torch.where({a} > 0, {b}, {w})", "{a}[torch.tensor([1, 0, 3, 3])]",
    "{a}.clone()", "torch.nn.functional.normalize({a} + {w})", "torch.einsum('ij,kj->ik', {a}, {w})",
    "Square.apply({a})", "Rounded.apply({a} + {w})", "Reversed.apply({a})", "Scaled.apply({a}, {w})",
]  # fmt: skip
_VIEWS = [
    "{a}.t()", "{a}[:]", "{a}.reshape(16).reshape(4, 4)", "{a}.T.contiguous()", "{a}.chunk(1)[0] * 1", "{a}[None][0]",
]  # fmt: skip
_CUTS = [
    "{a}.detach()", "{a}.data", "torch.tensor({a})", "{b} * {a}.sum().item()",
    "torch.from_numpy({a}.detach().numpy().copy())", "({a} > {w}).float()", "{a}.argsort().float()",
    "quietly(lambda: {a} @ {w})", "inferring(lambda: {a} + {w}).clone()", "torch.tensor({a}.tolist())",
    "{b} + torch.zeros_like({a} + {w})", "{b}.type_as({w})", "{a}.detach().requires_grad_() * 1",
]  # fmt: skip
_WRITES = [
    "{a}.add_({w})", "{a}.mul_(2)", "{a}.mul_({w})", "{a}.relu_()", "{a}[0] = {w}[1]", "{a}[1:].add_({w}[1:])",
    "{a}[:, 0] = 0.5", "{a}.t()[0].mul_(2)", "{a}.data.add_(1)", "quietly(lambda: {a}.add_({w}))",
    "{a}.detach().sub_(1)", "{a}.copy_({w})", "{a}.masked_fill_({w} > 0, 0.0)",
]  # fmt: skip


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return 2 * context.saved_tensors[0] * gradient


class Rounded(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(context, inputs, output):
        pass

    @staticmethod
    def backward(context, gradient):
        return gradient


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x

    @staticmethod
    def backward(context, gradient):
        return -gradient


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(weight)
        return x * weight

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0], gradient


def _quietly(work):
    with torch.no_grad():
        return work()


def _inferring(work):
    with torch.inference_mode():
        return work()


def _lines(chance, names, count, depth):
    """Yields the lines of a function's body, and adds the names that they assign."""
    for _ in range(count):
        a, b, name = chance.choice(names[-3:]), chance.choice(names), f"t{depth}_{len(names)}"
        operands, roll = {"a": a, "b": b, "w": f"w[{chance.randrange(8)}]"}, chance.random()
        if roll < 0.15 and not depth and a != "x":
            yield f"{chance.choice(_WRITES).format(**operands)}  # write"
            continue
        if roll < 0.27 and depth < 2:
            inner = ["p", "q"]
            yield f"def f_{name}(p, q):"
            yield from (f"    {line}" for line in _lines(chance, inner, 3, depth + 1))
            yield f"    return {inner[-1]} + p"
            yield f"{name} = checkpoint(f_{name}, {a}, {b}, use_reentrant={chance.random() < 0.6})"
        else:
            text = chance.choice(_CUTS if roll < 0.39 else _VIEWS if roll < 0.52 else _PLAIN)
            yield f"{name} = {text.format(**operands)}"
        names.append(name)


def _source(seed):
    chance, names = random.Random(seed), ["x"]
    lines = [*_lines(chance, names, 12, 0), f"return ({names[-1]} + {chance.choice(names)}).sum() + w[8].sum()"]
    return "def forward(x, w):\n" + "".join(f"    {line}\n" for line in lines)


class _Module(torch.nn.Module):
    """It has only those of its seed's writes whose line `keeps_write`."""

    def __init__(self, seed, keeps_write=lambda line: True):
        super().__init__()
        torch.manual_seed(seed)
        self.w = torch.nn.ParameterList(torch.randn(4, 4) / 2 for _ in range(9))
        self.x, lines = torch.randn(4, 4), enumerate(_source(seed).splitlines(keepends=True), 1)
        text = "".join("\n" if "# write" in line and not keeps_write(number) else line for number, line in lines)
        functions = {function.__name__: function for function in (Square, Rounded, Reversed, Scaled, checkpoint)}
        self.names = functions | {"torch": torch, "quietly": _quietly, "inferring": _inferring}
        exec(compile(text, f"seed_{seed}", "exec"), self.names)

    def forward(self):
        return self.names["forward"](self.x.clone(), list(self.w))


def _failure(loss):
    try:
        loss.backward()
    except RuntimeError as error:
        return "overwritten" if "modified by an inplace operation" in str(error) else str(error)
    return None


def _is_to_blame(seed, line):
    """Whether the write in a line makes the backward pass fail: alone, or as the last one that it takes."""

    def fails(keeps_write):
        return _failure(_Module(seed, keeps_write)()) == "overwritten"

    return fails(line.__eq__) or (fails(line.__ge__) and not fails(line.__gt__)) or not fails(line.__ne__)


def _numbers(model, loss):
    return [loss.item(), *(None if weight.grad is None else weight.grad.tolist() for weight in model.w)]


def judge(seeds):
    """Counts of what was tried, and a text for each seed on which a prediction or a number is wrong."""
    warnings.simplefilter("ignore")
    counts, wrong, real = Counter(), {}, {}
    with Repository(":memory:") as repo:
        for seed in seeds:
            try:
                plain_loss = (plain := _Module(seed))()
            except RuntimeError:  # torch refuses such a write at once
                continue
            if (failure := _failure(plain_loss)) not in (None, "overwritten"):
                continue
            with repo.trace(f"seed_{seed}", model := _Module(seed)) as trace:
                loss = trace.output(model(), "loss")
                if seed % 2:
                    _failure(loss)
            if not seed % 2:
                _failure(loss)
            if repr(_numbers(model, loss)) != repr(_numbers(plain, plain_loss)):
                wrong[seed] = "other numbers"
            real[trace.program.program_id] = seed, failure, [weight.grad for weight in plain.w]
        gets = {(id_, name): flag for id_, name, flag in repo.rows(_GRADIENTS).rows}
        blamed = dict(repo.rows(_FAILURES).rows)
    for program_id, (seed, failure, gradients) in real.items():
        has_gradient = [gradient is not None for gradient in gradients]
        counts.update(
            {"modules": 1, "failing": bool(failure), "without gradient": 0 if failure else has_gradient.count(False)}
        )
        if failure or program_id in blamed:
            line = int(blamed.get(program_id, ":0").rpartition(":")[2])
            if not (failure and line and _is_to_blame(seed, line)):
                counts["failures misjudged"] += 1
                print(seed, "fails" if failure else "does not fail", "and line", line, "is blamed in\n", _source(seed))
        elif (predicted := [gets[program_id, f"w.{place}"] for place in range(9)]) != has_gradient:
            # A checkpoint gives nothing for an input that it does not use, and a function before it makes that zeros.
            odd = [
                gradient for gradient, flag in zip(gradients, predicted, strict=True) if flag != (gradient is not None)
            ]
            if "use_reentrant=True" in _source(seed) and all(each is not None and not each.any() for each in odd):
                counts["with zeros for none"] += 1
                continue
            wrong[seed] = f"{predicted} for {has_gradient} in\n{_source(seed)}"
    return counts, wrong


_GRADIENTS = "SELECT program_id, parameter, gets_gradient FROM parameter_gradients"
_FAILURES = """SELECT program_id, source FROM backward_failures_of('all') JOIN ops USING (program_id, op_id)
    WHERE cause = 'overwritten'"""
