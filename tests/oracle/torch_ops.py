"""Traces the sample calls that torch keeps for each of its ops, and has real autograd judge the predictions."""

import warnings
from contextlib import suppress
from itertools import islice

import pandas as pd
import torch
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from analyzer import Repository

warnings.simplefilter("ignore")


def _is_trainable(item):
    return isinstance(item, torch.Tensor) and item.requires_grad and item.layout == torch.strided


def _prepared(name, function, sample, parameters):
    """A function that gives a loss of the sample's results. Its trainable operands are added to `parameters`."""

    def as_parameter(item):
        if _is_trainable(item):
            item = parameters[f"{name} {len(parameters)}"] = nn.Parameter(item.detach().clone())
        return item

    arguments, keywords = tree_map(as_parameter, ((sample.input, *sample.args), sample.kwargs))
    start = torch.zeros((), requires_grad=True)
    return lambda: sum(
        (x.abs().sum() for x in tree_leaves(function(*arguments, **keywords)) if _is_trainable(x)), start
    )


def _sound_calls(samples_per_op):
    for op in (op for op in op_db if op.supports_dtype(torch.float32, "cpu")):
        for sample in islice(op.sample_inputs("cpu", torch.float32, requires_grad=True), samples_per_op):
            for function in filter(None, (op.op, op.method_variant)):
                with suppress(Exception):  # torch itself cannot run or differentiate it on a CPU
                    _prepared("", function, sample, {})().backward()
                    yield op.name.replace(".", "_"), function, sample


def judge(samples_per_op):
    """The number of operands, and the ops that have one whose prediction is wrong, and unknown."""
    calls, count, wrong, unknown = _sound_calls(samples_per_op), 0, set(), set()
    with Repository(":memory:") as repo:
        while batch := list(islice(calls, 500)):
            parameters = nn.ParameterDict()
            losses = [_prepared(*call, parameters) for call in batch]
            with repo.trace(f"calls_{count}", parameters) as trace:
                total = trace.output(torch.stack([loss() for loss in losses]).sum(), "loss")
            total.backward()
            for row in trace.program.gradients().parameters.itertuples():
                count, op = count + 1, row.parameter.split()[0]
                if pd.isna(row.gets_gradient):
                    unknown.add(op)
                elif row.gets_gradient != (parameters[row.parameter].grad is not None):
                    wrong.add(op)
    return count, sorted(wrong), sorted(unknown)
