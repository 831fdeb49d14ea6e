"""PIR as a `Format`."""

import re
from pathlib import Path

from analyzer._formats.format import Runner, Writer
from analyzer._formats.paddle.format import WEIGHT_SUFFIXES, PaddleFormat, PaddleReader, PaddleRuntime
from analyzer._model.edit import Create, Edit, Source
from analyzer._model.errors import OpgraphError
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
        import paddle

        if paddle.__version__.startswith("2."):
            raise OpgraphError(f"a PIR program needs Paddle 3, and this is {paddle.__version__}.")
        graph = _Reader().read_program(path.read_bytes())
        loaders = (graph.ops[graph.ssa_values[weight.value_id].op_id or 0] for weight in graph.parameters)
        if all(op.category == "parameter" for op in loaders):
            return super().load(path)
        paddle.enable_static()
        executor, scope = paddle.static.Executor(paddle.CPUPlace()), paddle.static.Scope()
        with paddle.static.scope_guard(scope):
            program, _, outputs = paddle.static.load_inference_model(str(path.with_suffix("")), executor)
        return lambda feeds, _seed: list(executor.run(program, dict(feeds), outputs, scope=scope))


class Pir(PaddleFormat):
    name, title, suffixes = "pir", "PIR", (".json", *WEIGHT_SUFFIXES)
    reader, writer, runtime = _Reader(), _Writer(), _Runtime()

    def recognises(self, head: bytes) -> bool:
        return bool(
            re.match(rb'(\xef\xbb\xbf)?\s*\{(.*"base_code"\s*:|\s*"program"\s*:\s*\{\s*"regions")', head, re.DOTALL)
        )
