"""One run of a saved model: its ops are timed, its tensors observed, and the facts stored."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from analyzer._analyses.shapes.input_shapes import bind, require_used
from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._formats.runtime import SEED, Job, Timing
from analyzer._ingest.history import versions
from analyzer._ingest.history.sightings import Sighting, look_at
from analyzer._model import archives
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.table import Row, Table
from analyzer._running import inside_child
from analyzer._running.agreement import are_identical
from analyzer._running.input_sizes import shapes_to_run
from analyzer._running.inside_child import Failure
from analyzer._running.runtime_process import (
    Array,
    CannotRun,
    Limits,
    RuntimeProcess,
    require_runnable,
    runs_as_it_is,
    runtime_of,
)
from analyzer._running.sample_inputs import ADVICE, Arrays, Feed, Sampler, Style, read_feed
from analyzer._running.verdicts import outputs_that_must_vary
from analyzer._saving.original import Original
from analyzer._store import runs
from analyzer._store.library import query

Result = TypeVar("Result")

_OTHER_STYLES = (Style.SHUFFLED, Style.NORMAL, Style.WIDE, Style.POSITIVE)


class Request(NamedTuple):
    """What the user asks of a run."""

    sizes: Sizes
    feed: Feed
    provider: str | None
    limits: Limits


class _Measurements(NamedTuple):
    """What the child process found out."""

    runtime: str
    timing: Timing
    tensors: list[Row]
    depends_on_inputs: Mapping[int, bool]  # by output, where that is known


def run_and_store(original: Original, request: Request) -> str:
    """Runs a model, stores the run, and returns its id. If anything fails, nothing of the run is stored."""
    database, graph, fed = original.database, original.graph, read_feed(original, request.feed, {})
    _check(original, request)
    sampler, shapes = Sampler(original, fed), shapes_to_run(original, request.sizes, fed)
    arrays = sampler.draw(Style.NORMAL if fed is None else Style.FED, shapes)
    version = recorded_version(original)
    with database.only_reading(), runnable(original) as path:
        job = Job(path, graph, _by_name(original, arrays), request.provider)
        found = _in_child(original, job, request.limits, None if fed is None else sampler)
    require_unchanged(original, version)
    header = {
        "sha256": version.sha256,
        "weights_sha256": version.weights_sha256,
        "runtime": found.runtime,
        "provider": request.provider,
        "is_fed": fed is not None,
        "sizes": described(job.feeds),
        "inputs_sha256": _digest(job.feeds),
        "seconds": found.timing.seconds,
    }
    inferred, ops = inferred_and_timed(original, job.feeds, found.timing)
    for row in found.tensors:
        row["inferred_shape"] = inferred.get(row["value_id"])
        row["depends_on_inputs"] = found.depends_on_inputs.get(row["value_id"])
    return runs.add_run(database, header, found.tensors, ops)


def _check(original: Original, request: Request) -> None:
    """Raises if the model is none to run, or if the request does not fit it."""
    bound = bind(request.sizes, original.graph)
    require_used(request.sizes, bound.used, [original.graph])
    for _, conflict in bound.conflicts:
        raise OpgraphError(conflict)
    if not original.graph.outputs:
        raise CannotRun(
            f"{original.program.name} has no outputs. Write a model that has some with `prune`, and run that."
        )
    if request.provider and not runtime_of(original).takes_provider:
        raise OpgraphError(f"--provider is for onnxruntime, and this is a {original.format.title} model.")
    require_runnable(original)
    original.format.weights.tensors(original.source.needs)  # which says better than a runtime what is wrong with them


def recorded_version(original: Original) -> Sighting:
    """The version that the model's files are now, with its weights hashed. It is recorded if it is new."""
    database, path = original.database, str(original.source.path)
    (seen,) = look_at(database, [path])
    versions.record(database, [path], hashes_weights=True)
    if not (hashes := database.column(query("runs.weights_of_file"), path=path)):
        raise CannotRun(f"the weights of {path} cannot be read.")
    seen.weights_sha256 = hashes[0]
    return seen


def require_unchanged(original: Original, version: Sighting) -> None:
    """Raises if the program or its weights are no longer those of the version, which the run would be stored under."""
    with original.source.open():  # which checks the program's own file
        now = [seen.weights_stamp for seen in look_at(original.database, [str(original.source.path)])]
    if now != [version.weights_stamp]:
        raise CannotRun(f"the weights of {original.source.path} changed while it ran. Run it again.")


@contextmanager
def runnable(original: Original, python: Path | None = None) -> Iterator[Path]:
    """Yields the model's own file or, if the runtime cannot load it where it lies, a temporary copy."""
    if runs_as_it_is(original, python):
        yield archives.on_disk(original.source.path)
        return
    with tempfile.TemporaryDirectory(prefix="opgraph-") as folder:
        yield runtime_of(original, python).copy(original.source, Path(folder))


def _in_child(original: Original, job: Job, limits: Limits, variations: Sampler | None) -> _Measurements:
    """Times the model and then observes it. With a sampler of `variations` of the feed, it tries those too."""
    name, runtime = original.source.path.name, runtime_of(original)

    def unless_failed(result: Result | Failure) -> Result:
        if not isinstance(result, Failure):
            return result
        inputs = f"{'the feed' if variations else 'seeded inputs'} ({', '.join(described(job.feeds)) or 'none'})"
        advice = "" if variations else f" {ADVICE}"
        raise CannotRun(f"{runtime.module} cannot run {name} on {inputs}: {result.cause}{advice}")

    with closing(RuntimeProcess(runtime, limits)) as process:
        timing = unless_failed(process.call(name, inside_child.time_model, job))
        tensors = unless_failed(process.call(name, inside_child.observe_model, job))
        version = process.call(name, inside_child.runtime_version)
        varying = _dependence_on_inputs(original, process, job, variations, timing) if variations else {}
    return _Measurements(version, timing, tensors, varying)


def _dependence_on_inputs(
    original: Original, process: RuntimeProcess, job: Job, sampler: Sampler, timing: Timing
) -> dict[int, bool]:
    """Whether each output that should vary does, on the feed and on other inputs of its sizes.

    The model may refuse those others, crash or stall on them. An output that has not varied is known to be constant
    only if three different inputs ran, and is left out otherwise.
    """
    outputs, graph = [end.value_id for end in original.graph.outputs], original.graph
    unchanged, varying = outputs_that_must_vary(original, outputs) if graph.inputs else set(), dict[int, bool]()
    shapes = {end.value_id: job.feeds[end.name].shape for end in graph.inputs}
    first: dict[int, Array] = {}
    tried = set()
    with suppress(CannotRun):
        for style in (Style.FED, *_OTHER_STYLES):
            if not unchanged:
                break
            feeds = _by_name(original, sampler.draw(style, shapes))
            patience = 30 + 20 * timing.seconds
            made = process.call("", inside_child.run_model, job.path, feeds, SEED, True, False, max_seconds=patience)
            if isinstance(made, Failure) or len(made) != len(outputs):
                continue
            tried.add(_digest(feeds))
            for value_id, array in zip(outputs, made, strict=True):
                if value_id in unchanged and not are_identical(first.setdefault(value_id, array), array):
                    unchanged.remove(value_id)
                    varying[value_id] = True
    return varying | dict.fromkeys(unchanged if len(tried) > 2 else (), False)


def inferred_and_timed(
    original: Original, feeds: Mapping[str, Array], timing: Timing
) -> tuple[dict[int, list[int]], list[Row]]:
    """The shapes that are inferred at the run's sizes by value, and the rows of `_run_ops`."""
    ids, program_id = original.ids, original.program.program_id
    shares = [(number, kernel, op_id) for number, kernel in enumerate(timing.kernels) for op_id in kernel.op_ids]
    # Profiling slows the kernels down, which shows in a model of many small ones.
    scale = min(1, timing.seconds / (sum(kernel.seconds for kernel in timing.kernels) or 1))
    arguments = {
        "program": program_id,
        "kernel_ids": [number for number, _, _ in shares],
        "kernels": [kernel.name for _, kernel, _ in shares],
        "seconds": [kernel.seconds * scale for _, kernel, _ in shares],
        "are_fused": [kernel.is_fused for _, kernel, _ in shares],
        "op_ids": [ids.stored_op(op_id) for _, _, op_id in shares],
    }
    sizes = Sizes({name: array.shape for name, array in feeds.items()})
    with cursor_with_shapes(original.database, [program_id], sizes) as cursor:
        shapes = cursor.execute(query("runs.inferred_shapes"), {"program": program_id}).fetchall()
        ops = Table.of_result(cursor.execute(query("runs.seconds_by_op"), arguments)).rows
    return {ids.graph_value(value_id): shape for value_id, shape in shapes}, ops


def _by_name(original: Original, arrays: Arrays) -> dict[str, Array]:
    return {end.name: arrays[end.value_id] for end in original.graph.inputs}


def described(feeds: Mapping[str, Array]) -> list[str]:
    return [f"{name}={list(array.shape)}" for name, array in feeds.items()]


def _digest(feeds: Mapping[str, Array]) -> str:
    """A hash of the inputs' names, types, shapes and numbers."""
    digest = hashlib.sha256()
    for name, array in sorted(feeds.items()):
        digest.update(ascii((name, array.dtype.str, array.shape)).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
