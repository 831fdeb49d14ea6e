"""Has the real runtime run some models, in a child process and under a time limit."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from analyzer._audit import rules
from analyzer._audit.single_program import findings_of
from analyzer._formats.format import Runtime
from analyzer._model import archives
from analyzer._model.child_process import Child, ChildEnded
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Graph
from analyzer._running.inside_child import Failure, run_model, telling_line
from analyzer._saving import model_files
from analyzer._saving.original import Original

MAX_SECONDS = 600
Array = NDArray[Any]


class Run(NamedTuple):
    """One run of a model.

    A job's arrays are stored under keys. `feeds` maps each input's name to the key that it reads, and `results` has the
    key to store each output under.
    """

    path: Path
    feeds: Mapping[str, str]
    results: Sequence[str]


class Chain(NamedTuple):
    """Runs that follow each other, as stages do. Chains with one seed draw the same random numbers."""

    runs: Sequence[Run]
    seed: int


def runtime_of(original: Original) -> Runtime:
    """The runtime of the model's format. Raises unless there is one, and it is installed."""
    runtime = original.format.runtime
    if not runtime or not find_spec(runtime.module):
        needed = runtime.module if runtime else "a runtime"
        raise OpgraphError(f"nothing was verified: that needs {needed}, which is not installed.")
    return runtime


def require_runnable(original: Original) -> None:
    """Raise unless the format's runtime is installed and the model is safe to run."""
    runtime_of(original)
    findings = findings_of(original.database, original.program, rules.tagged("unsafe to run")).rows
    if error := next((finding for finding in findings if finding["severity"] == "error"), None):
        raise OpgraphError(f"nothing was verified: the model is not safe to run. {error['rule']}: {error['message']}")


def runs_as_it_is(original: Original) -> bool:
    """Whether the original can run without being copied, as its files lie where a runtime looks for them."""
    source = original.source
    return runtime_of(original).runs_in_place(source) and not source.weights and not archives.archive_of(source.path)


def trains(graph: Graph) -> bool:
    """Whether the program has an optimizer op, so that a run changes its weights."""
    return any(op.category == "optimizer" for op in graph.ops)


def copy_of(original: Original, folder: Path, value_ids: Sequence[int]) -> Path:
    """Write a copy of the original into `folder`, with these values as its outputs, and return its path.

    It keeps all its ops, except that a training program ends after the last of those values.
    """
    graph = original.graph
    whole = Edit({op.op_id for op in graph.ops if op.category != "output"}, set(range(len(graph.ssa_values))))
    if trains(graph):
        _end_after(whole, graph, value_ids)
    whole.inputs = [original.end(end.value_id, end.name) for end in graph.inputs]
    whole.outputs = list(map(original.end, value_ids))
    return model_files.save(original, whole, folder / "whole").files[0]


def _end_after(edit: Edit, graph: Graph, value_ids: Sequence[int]) -> None:
    """Drop from the edit the ops after the last of these values, and the state that only they read.

    A checkpoint may lack the optimizer's state.
    """
    last = max(graph.ssa_values[value_id].op_id or 0 for value_id in value_ids)
    end = next((op.op_id for op in graph.ops[last + 1 :] if not op.block_id), len(graph.ops))
    read = {use.value_id for uses in (graph.uses, graph.implicit_uses) for use in uses if use.op_id < end}
    unread = {weight.value_id for weight in graph.parameters} - read - set(value_ids)
    edit.ops = {op_id for op_id in edit.ops if op_id < end} - {graph.ssa_values[value].op_id for value in unread}
    edit.values -= unread


def execute(
    original: Original, chains: Sequence[Chain], given: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[int, Failure]]:
    """Run the chains in one child process, on the arrays in `given`.

    Returns the results by key, and the failures by the index of their chain.
    """
    runtime, deadline = runtime_of(original), time.monotonic() + MAX_SECONDS
    reloads = trains(original.graph)  # a run of a training program moves its weights
    made, failures = dict[str, Array](), dict[int, Failure]()

    def run(child: Child, model: Run, seed: int, is_first: bool) -> list[Array] | Failure:
        feeds = {name: made[key] if key in made else given[key] for name, key in model.feeds.items()}
        path, seconds_left = model.path.absolute(), max(deadline - time.monotonic(), 0.1)
        try:
            outputs = child.call(run_model, runtime, path, feeds, seed, is_first, reloads, max_seconds=seconds_left)
        except ChildEnded as ending:
            if ending.is_timeout:
                raise OpgraphError(f"nothing was verified: the runs took over {MAX_SECONDS} seconds.") from None
            what = "the original" if path == original.source.path or path.stem == "whole" else path.name
            cause = telling_line(ending.output or str(ending))
            raise OpgraphError(f"nothing was verified: {runtime.module} crashes on {what}: {cause}") from None
        if isinstance(outputs, list) and len(outputs) != len(model.results):
            return Failure(path, True, f"it gives {len(outputs)} outputs, not {len(model.results)}")
        return outputs

    # A runtime may leave files in its working folder.
    with tempfile.TemporaryDirectory() as scratch, closing(Child(Path(scratch))) as child:
        for number, chain in enumerate(chains):
            for place, model in enumerate(chain.runs):
                if isinstance(outputs := run(child, model, chain.seed, place == 0), Failure):
                    failures[number] = outputs
                    break
                made |= zip(model.results, outputs, strict=True)
    return made, failures
