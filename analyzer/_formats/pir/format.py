"""PIR as a `Format`."""

import re
from collections.abc import Sequence
from pathlib import Path

from analyzer._formats.format import Writer
from analyzer._formats.paddle.format import WEIGHT_SUFFIXES, PaddleFormat, PaddleReader
from analyzer._formats.paddle.runtime import PaddleRuntime, Probe, keep_program_order
from analyzer._formats.runtime import Job, Runner
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.rows import Graph


class _Reader(PaddleReader):
    max_bytes = 2**30

    def read_program(self, data: bytes) -> Graph:
        from analyzer._formats.pir.reader import read

        return read(data)


class _Writer(Writer):
    def write(self, source: Source, edit: Edit, create: Create) -> list[str]:
        from analyzer._formats.pir.writer import write

        return write(source, edit, create)


class _Runtime(PaddleRuntime):
    def load(self, path: Path) -> Runner:
        """Loads the model with the predictor or, if it has state that is no parameter, with the static executor.

        The predictor loads only parameters. A training program keeps its other state in `data` ops.
        """
        from analyzer._formats.pir import executor

        executor.require_paddle_3()
        graph = _Reader().read_program(path.read_bytes())
        loaders = (graph.ops[graph.ssa_values[weight.value_id].op_id or 0] for weight in graph.parameters)
        suits_predictor = all(op.category == "parameter" for op in loaders) and not executor.probe_ops
        return super().load(path) if suits_predictor else executor.load(path)

    def load_with_probes(self, job: Job, probes: Sequence[Probe]) -> Runner:
        from analyzer._formats.pir import executor

        executor.require_paddle_3()
        keep_program_order()
        return executor.load(job.path, probes)


class Pir(PaddleFormat):
    name, title, suffixes = "pir", "PIR", (".json", *WEIGHT_SUFFIXES)
    reader, writer, runtime = _Reader(), _Writer(), _Runtime()

    def recognises(self, head: bytes) -> bool:
        return bool(
            re.match(rb'(\xef\xbb\xbf)?\s*\{(.*"base_code"\s*:|\s*"program"\s*:\s*\{\s*"regions")', head, re.DOTALL)
        )
