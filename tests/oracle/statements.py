"""SOT capture in a real Paddle process, beside what Paddle itself says of each subgraph."""

import copy
import gc
import os
import runpy
import weakref
from pathlib import Path
from unittest.mock import patch

import numpy as np
import paddle
from paddle.jit.sot.infer_meta import LayerInferMetaCache
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.opcode_translator.executor.opcode_executor import OpcodeExecutor
from paddle.jit.sot.opcode_translator.executor.variables import TensorVariable
from paddle.jit.sot.symbolic import statement_ir
from paddle.jit.sot.symbolic.compile_cache import FallbackWrapper
from paddle.jit.sot.utils import no_eval_frame

from analyzer import OpgraphError, Repository
from tests.oracle import _sot_models as models
from tests.oracle import zoo
from tests.oracle._runtime import PIR, attempt
from tests.statement_scripts import replay

FUNCTIONS = ("nested_arguments", "in_place", "breaking_loop", "breaking_helper", "through_numpy", "decorated")
if PIR:
    from paddle.jit.sot.utils.call_ast_utils import try_ast_func

    try_ast_func(models.static_branch)
    FUNCTIONS += ("structured", "converted_whole")  # Paddle 2 can translate neither


def capture(database, zoo_models, seeds, script, example):
    """Capture every model into `database`. Gives Paddle's own account of each capture, and of other behaviour."""
    paddle.seed(0)
    with Repository(database) as repo:
        cases = {name: (getattr(models, name), [_tensors(2)]) for name in FUNCTIONS}
        cases["gated"] = models.Gated(), [_tensors(1)] * 2
        cases["many_inputs"] = models.many_inputs, [[_tensors(120)]]
        cases["reshaping"] = models.reshaping, [_tensors(2, rows) for rows in (2, 3, 5)]
        for name in zoo_models:
            cases[name] = zoo._build(name), [list(map(paddle.to_tensor, zoo._sample(name, 2).values()))]
        for seed in range(seeds):
            path = Path(database).with_name(f"random_{seed}.py")
            path.write_text(models.random_function(seed))
            cases[path.stem] = runpy.run_path(path, {"paddle": paddle})["generated"], [_tensors(4)]
        captures = {name: attempt(_capture, repo, name, *case) for name, case in cases.items()}
        if PIR:
            with paddle.no_grad():
                paddle.set_flags({"FLAGS_parameters_persistent_mode_in_dy2st": True})
                captures["persistent"] = attempt(_capture, repo, "persistent", models.Gated(), [_tensors(1)])
                paddle.set_flags({"FLAGS_parameters_persistent_mode_in_dy2st": False})
        conduct = _conduct(repo)
    manual = _run_example(Path(database).parent, example)
    return {"captures": captures, "conduct": conduct, "manual": manual, "answers": _answers(script)}


def _run_example(folder, source):
    os.chdir(folder)
    Path("net.py").write_text(source)
    return runpy.run_path("net.py")["breaks"].fillna("").to_numpy().tolist()


def _tensors(count, rows=3):
    return [paddle.rand([rows, 4]) for _ in range(count)]


def _static(model):
    return paddle.jit.to_static(model, full_graph=False)


def _capture(repo, name, model, calls):
    said = {}
    original = FallbackWrapper.__call__

    @no_eval_frame
    def spy(wrapper, inputs):
        outputs = original(wrapper, inputs)
        sir = wrapper.SIR
        free = sir.analyse_inputs()
        facts = {
            "free": sorted(symbol.name for part in free for symbol in part) if PIR else [s.name for s in free],
            "bound": [symbol.name for symbol in (free[0] if PIR else free)],
            "length": len(sir),
            "graph_size": None if PIR else sir.graph_size(),
            "types": [statement.type.lower() for statement in sir.statements],
            "tensors": {
                symbol.name: [tensor.shape, str(tensor.numpy().dtype)]
                for symbol, tensor in zip([*sir.inputs, *sir.outputs], [*inputs, *outputs], strict=True)
            },
            "runs": 0,
        }
        said.setdefault(sir.name, facts)["runs"] += 1
        return outputs

    static = _static(model)
    with patch.object(FallbackWrapper, "__call__", spy), repo.capture_statements(name):
        for arguments in calls:
            static(*arguments)
    return {"subgraphs": list(said.values())}


def _conduct(repo):
    """How capture treats Paddle, the model and the database."""
    (x,) = _tensors(1)
    model = models.Gated()
    twin = copy.deepcopy(model)
    static = _static(model)
    plain = _step(model, static, x)
    before = _patched_state()
    with repo.capture_statements("unchanged", min_graph_size=None):
        watched = _step(twin, _static(twin), x)
    with repo.capture_statements("warm") as whole:
        static(x)
    facts = {"same_numbers": all(map(np.array_equal, plain, watched)), "restored": _patched_state() == before}
    facts["yielded"] = whole is repo.statements["warm"]

    try:
        with repo.capture_statements("warm"):
            static(x)
            raise ZeroDivisionError
    except ZeroDivisionError:
        facts["restored_after_error"] = _patched_state() == before
        facts["kept_after_error"] = whole is repo.statements["warm"]

    try:
        with repo.capture_statements("eager"):
            _static(models.guarded)(x, x)
    except OpgraphError as error:
        facts["nothing_ran"] = str(error)

    with repo.capture_statements("again"):
        static(x)
    with repo.capture_statements("again"):
        _static(models.in_place)(x, x + 1)
    with repo.capture_statements("threshold", min_graph_size=1000):
        _static(models.breaking_helper)(x, x)
    with patch("analyzer._capture.statements.capture.MAX_JOINED_STATEMENTS", 10), repo.capture_statements("long"):
        for _ in range(5):
            _static(models.in_place)(x, x)

    model, y = models.Gated(), x + 1
    with repo.capture_statements("weak"):
        _static(model)(y)
    statement = repo.statements["weak/0"].statements[0]
    facts["layer_is_live"] = statement.layer is model.first
    tensor = weakref.ref(y)
    del model, y
    LayerInferMetaCache().clear()  # Paddle 3 itself keeps every layer that it has translated
    gc.collect()
    facts["layer_is_freed"], facts["tensor_is_freed"] = statement.layer is None, tensor() is None
    return facts


def _step(model, static, x):
    loss = static(x).sum()
    loss.backward()
    return [loss.numpy(), *(weight.grad.numpy() for weight in model.parameters() if weight.grad is not None)]


def _patched_state():
    classes = (FallbackWrapper, OpcodeExecutor, TensorVariable, statement_ir.StatementIR)
    cache = OpcodeExecutorCache().cache
    methods = [{key: value for key, value in vars(owner).items() if callable(value)} for owner in classes]
    return methods, os.environ.get("MIN_GRAPH_SIZE"), id(cache), list(cache)


def _answers(script):
    """Replay a test's steps on Paddle's factory and, where it has one, its runtime cache."""
    factory = statement_ir.StatementIRFactory()
    factory.cache.clear()
    factory.name_generator.counter = 0

    def append(sir):
        extra = [] if not PIR else [[]]
        sir.add_statement(statement_ir.MethodStatement("abs", ((statement_ir.Symbol("x"),), {}), [], [], *extra))

    cache = None if PIR else statement_ir.SIRRuntimeCache()
    return [replay(step, factory, cache, append) for step in script]
