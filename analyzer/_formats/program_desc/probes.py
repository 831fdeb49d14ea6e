"""Loads a ProgramDesc with `py_func` ops put in, which hand its tensors to Python as they are written."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paddle.base import core

from analyzer._formats.paddle import messages
from analyzer._formats.paddle.runtime import WEIGHTS_SUFFIX, Probe, predictor
from analyzer._formats.runtime import Job, Runner

_INT, _STRINGS = 0, 5  # Paddle's numbers for the types of attributes
_AT_THE_START = (0, -1)


def load(job: Job, probes: Sequence[Probe]) -> Runner:
    """Loads a copy of the model in which each probe follows the op that writes its value, or else comes first."""
    graph, program = job.graph, messages.Program.FromString(job.path.read_bytes())
    added = defaultdict(list)  # by the index of a block, and the position in it of the op that they follow
    for probe in probes:
        op = None if probe.value.op_id is None else graph.ops[probe.value.op_id]
        added[(graph.blocks[op.block_id].position, op.position) if op else _AT_THE_START].append(_calling(probe))
    for index, block in enumerate(program.blocks):
        ops = list(added[index, -1])
        for position, saved in enumerate(block.ops):
            ops += [saved, *added[index, position]]
        del block.ops[:]
        block.ops.extend(ops)
    (copy := Path("probed.pdmodel").absolute()).write_bytes(program.SerializeToString())
    return predictor(copy, job.path.with_suffix(WEIGHTS_SUFFIX), in_order=True)


def _calling(probe: Probe) -> Any:
    """A `py_func` op that calls the probe with its value. Paddle gives it None for a variable that holds nothing."""

    def call(tensor: Any) -> tuple[()]:
        if tensor is not None:
            probe.call(tensor)
        return ()

    attributes = (
        messages.Attr(
            name=b"forward_callable_id", type=_INT, i=core._append_python_callable_object_and_return_id(call)
        ),
        messages.Attr(name=b"backward_callable_id", type=_INT, i=-1),
        messages.Attr(name=b"backward_skip_vars", type=_STRINGS),
    )
    op = messages.Op(type=b"py_func", attrs=[attribute.SerializeToString() for attribute in attributes])
    op.inputs.add(name=b"X", variables=[probe.value.name.encode()])
    op.outputs.add(name=b"Out")
    return op
