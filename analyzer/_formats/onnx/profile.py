"""Times an ONNX model as onnxruntime runs it by default, and traces each of its kernels back to the model's ops."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from onnx import ModelProto

from analyzer._formats.onnx import syntax
from analyzer._formats.onnx.runtime import default_options, linked_model, new_session
from analyzer._formats.runtime import Job, Kernel, Timing, median_seconds
from analyzer._model.rows import Graph

_OPTIMIZED = Path("optimized.onnx")
_OP_ID = re.compile(
    r"opgraph_(\d+)_"
)  # in a node's name, of which the runtime makes those of the nodes that replace it
# A kernel with a blocked layout gives its result a new name, and has the old one in its own.
_BLOCKED = re.compile(r"(.*?)(_bn|_mul)?_nchwc(_token_\d+)?")


class _Details(msgspec.Struct):
    op_name: str = ""


class _Event(msgspec.Struct, gc=False):
    """A span in onnxruntime's profile, in microseconds."""

    name: str
    start: int = msgspec.field(name="ts")
    duration: int = msgspec.field(name="dur")
    args: _Details = msgspec.field(default_factory=_Details)


def time(job: Job) -> Timing:
    """Profiles some runs, and then times some more without the profiler."""
    model, folder = linked_model(job.path)
    blocks = syntax.blocks(model)
    for op in job.graph.ops:
        blocks[op.block_id].node[op.position].name = f"opgraph_{op.op_id}_"
    session = _profiling_session(model, folder, job.provider)
    median_seconds(lambda: session.run(None, dict(job.feeds)))
    events = msgspec.json.decode(Path(session.end_profiling()).read_bytes(), type=list[_Event])
    seconds = median_seconds(lambda: session.run(None, dict(job.feeds)))
    return Timing(seconds, _kernels(job.graph, _own_seconds(events)))


def _profiling_session(model: ModelProto, folder: Path, provider: str | None) -> Any:
    """A session that profiles its runs. On the CPU it also saves the graph that it runs, as other providers cannot."""
    options = default_options(folder)
    options.enable_profiling, options.log_severity_level = True, 3
    if provider in (None, "CPUExecutionProvider"):
        options.optimized_model_filepath = str(_OPTIMIZED.absolute())
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "optimized.data")
    return new_session(model.SerializeToString(), options, provider)


def _own_seconds(events: Sequence[_Event]) -> dict[tuple[str, str], float]:
    """The median time in a run of each node, by its name and type. That of a branch or a loop is without its body's."""
    runs: list[Counter[tuple[str, str]]] = []
    open_nodes: list[tuple[int, tuple[str, str]]] = []  # each with the time at which it ends
    for event in sorted(events, key=lambda event: (event.start, -event.duration)):
        if event.name == "model_run":
            runs.append(Counter())
        elif runs and event.name.endswith("_kernel_time"):
            node = event.name.removesuffix("_kernel_time"), event.args.op_name
            while open_nodes and open_nodes[-1][0] <= event.start:
                open_nodes.pop()
            if open_nodes:
                runs[-1][open_nodes[-1][1]] -= event.duration
            runs[-1][node] += event.duration
            open_nodes.append((event.start + event.duration, node))
    warm = runs[1:] or runs
    return {node: max(statistics.median(run[node] for run in warm), 0) / 1e6 for node in (warm[0] if warm else ())}


def _kernels(graph: Graph, seconds: dict[tuple[str, str], float]) -> list[Kernel]:
    """Finds the ops of each profiled node: those whose results it gives, or else the one that it is named after."""
    optimized = syntax.blocks(syntax.parse(_OPTIMIZED.read_bytes())) if _OPTIMIZED.exists() else []
    results = {node.name: list(node.output) for block in optimized for node in block.node}
    writers = defaultdict(list)
    for value in graph.ssa_values:
        if value.op_id is not None:
            writers[value.name].append(value.op_id)
    kernels = []
    for (name, op_type), own in seconds.items():
        names = [blocked[1]] if (blocked := _BLOCKED.fullmatch(name)) else results.get(name, [])
        op_ids = {writers[result][0] for result in names if len(writers[result]) == 1}
        op_ids = op_ids or set(map(int, _OP_ID.findall(name)[-1:]))
        is_same = all(graph.ops[op_id].op_type.rpartition(".")[2] == op_type for op_id in op_ids)
        kernels.append(Kernel(op_type, own, sorted(op_ids), is_fused=not is_same))
    return kernels
