"""Runs a program in either of Paddle's formats. To see inside, it puts a call of a Python function after each op."""

import statistics
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer._formats.runtime import SEED, Job, Kernel, Runner, Runtime, Timing, median_seconds
from analyzer._model import catalog
from analyzer._model.edit import Source
from analyzer._model.rows import Graph, Value

if TYPE_CHECKING:
    from analyzer._model.observations import Watcher

WEIGHTS_SUFFIX = ".pdiparams"


class Probe(NamedTuple):
    """A function to call with a value's tensor as soon as that is written. Paddle may have left the tensor empty."""

    value: Value
    call: Callable[[Any], None]


# Each model that was loaded with probes, by its path and their values; and by its path the watcher of its latest run.
_watched: dict[tuple[Any, ...], Runner] = {}
_watchers: "dict[Path, Watcher]" = {}


class PaddleRuntime(Runtime):
    """Runs a model with Paddle's inference predictor, which reads both formats, and no pickle."""

    module = "paddle"

    def load(self, path: Path) -> Runner:
        return predictor(path, path.with_suffix(WEIGHTS_SUFFIX))

    @abstractmethod
    def load_with_probes(self, job: Job, probes: Sequence[Probe]) -> Runner:
        """Loads a model so that its ops run in their order, each followed by the probes of its results."""

    def seed(self, seed: int) -> None:
        import paddle

        paddle.seed(seed)

    def observe(self, job: Job, watcher: "Watcher") -> list[Any]:
        import numpy as np
        import paddle

        def show(value: Value, tensor: Any) -> None:
            if tensor._is_initialized():
                replacement = _watchers[job.path].see(value.value_id, np.array(tensor), value.type.dtype)
                if replacement is not None:
                    tensor.set(replacement, paddle.CPUPlace())

        wanted = [value for value in _tensors(job.graph) if watcher.wants(value.value_id)]
        if (key := (job.path, *(value.value_id for value in wanted))) not in _watched:
            _watched[key] = self.load_with_probes(job, [Probe(value, partial(show, value)) for value in wanted])
        _watchers[job.path], run = watcher, _watched[key]
        self.seed(SEED)
        return run(job.feeds, SEED)

    def time(self, job: Job) -> Timing:
        """Times the program as it is written. An op's time is that between two probes: the profiler has only types."""
        plain = self.load_with_probes(job, [])
        seconds = median_seconds(partial(plain, job.feeds, SEED))
        del plain
        computed = (value for value in _tensors(job.graph) if value.op_id is not None)
        one_of_each = {
            value.op_id: value for value in computed if job.graph.ops[value.op_id or 0].category != "parameter"
        }
        ticks: list[list[tuple[int | None, float]]] = []  # of each run, the ops with the times at which they ended

        def tick(op_id: int | None, _tensor: Any) -> None:
            ticks[-1].append((op_id, time.perf_counter()))

        probed = self.load_with_probes(job, [Probe(value, partial(tick, id_)) for id_, value in one_of_each.items()])

        def run() -> None:
            ticks.append([(None, time.perf_counter())])
            probed(job.feeds, SEED)

        median_seconds(run)
        return Timing(seconds, _kernels(job.graph, ticks[1:]))

    def runs_in_place(self, source: Source) -> bool:
        return not source.graph.parameters or source.path.with_suffix(WEIGHTS_SUFFIX).is_file()

    def copy(self, source: Source, folder: Path) -> Path:
        from analyzer._formats.paddle.weights import write

        path = super().copy(source, folder)
        with ExitStack() as files:
            names = {weight.name for weight in source.graph.parameters}
            write(source, names, lambda suffix: files.enter_context(path.with_suffix(suffix).open("wb")))
        return path


def predictor(program: Path, weights: Path, in_order: bool = False) -> Runner:
    """Loads a model into a predictor without fusions. One that runs it `in_order` also frees each tensor after use."""
    from paddle import inference

    config = inference.Config(str(program), str(weights) if weights.exists() else "")
    config.disable_gpu()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    if in_order:
        keep_program_order()
        config.enable_new_executor()
    loaded = inference.create_predictor(config)

    def run(feeds: Mapping[str, Any], _seed: int) -> list[Any]:
        for name, array in feeds.items():
            loaded.get_input_handle(name).copy_from_cpu(array)
        loaded.run()
        return [loaded.get_output_handle(name).copy_to_cpu() for name in loaded.get_output_names()]

    return run


def keep_program_order() -> None:
    """Has Paddle's executor run the ops one at a time, in the program's order, and none of them in place."""
    import paddle

    paddle.set_flags(
        {
            "FLAGS_new_executor_serial_run": True,
            "FLAGS_new_executor_sequential_run": True,
            "FLAGS_new_executor_use_inplace": False,
            "FLAGS_pir_apply_inplace_pass": False,
        }
    )


def _tensors(graph: Graph) -> list[Value]:
    """The weights and the results of ops that are plain tensors, without the by-products that nothing reads.

    Those, such as a norm's saved statistics, may hold whatever was in their memory.
    """
    read = {use.value_id for use in graph.uses}
    fed, weights = {end.value_id for end in graph.inputs}, {weight.value_id for weight in graph.parameters}

    def is_meaningful(value: Value) -> bool:
        if value.op_id is None or value.origin != "result":
            return value.value_id in weights
        op = graph.ops[value.op_id]
        by_products = {slot.name for slot in catalog.lookup(op.dialect, op.op_type).outputs if slot.auxiliary}
        is_by_product = op.family in ("normalization", "dropout", "recurrent", "output") or value.slot in by_products
        return value.value_id in read or not is_by_product

    tensors = (value for value in graph.ssa_values if value.type.kind == "tensor" and value.value_id not in fed)
    return list(filter(is_meaningful, tensors))


def _kernels(graph: Graph, ticks: list[list[tuple[int | None, float]]]) -> list[Kernel]:
    """The median time of each op, from the times at which the ops ended in each run.

    The shortest gap is taken for the cost of a probe itself.
    """
    gaps = [[(op_id, end - start) for (_, start), (op_id, end) in pairwise(run)] for run in ticks]
    overhead = min((gap for run in gaps for _, gap in run), default=0)
    seconds: dict[int, list[float]] = defaultdict(lambda: [0.0] * len(gaps))
    for number, run in enumerate(gaps):
        for op_id, gap in run:
            seconds[op_id or 0][number] += gap - overhead
    return [Kernel(graph.ops[op_id].op_type, statistics.median(each), [op_id]) for op_id, each in seconds.items()]
