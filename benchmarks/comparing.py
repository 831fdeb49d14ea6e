"""`compare` against Polygraphy, on MiniLM and its spoiled conversions. Their names are kept, as Polygraphy needs.

As a script, it prints the first tensor that Polygraphy fails: `python -m benchmarks.comparing OLD NEW FEED TOLERANCE`.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from benchmarks.measuring import Cost, with_output

_TOLERANCES = {"float32": 1e-5, "float16": 2e-3, "int8": 0.1}  # the same as ours


class Trial(NamedTuple):
    """How one tool did on one fault."""

    is_hit: bool
    cost: Cost


def trials(scratch: Path) -> Iterator[tuple[str, Trial, Trial]]:
    """Yields the precision of each planted fault, with our trial and Polygraphy's."""
    conversions, (source, quantized) = (
        import_module("tests.running.conversions"),
        import_module("tests.oracle").hub_models(),
    )
    np.savez(feed := scratch / "feed.npz", **(arrays := conversions.padded_tokens(4, 256)))
    forms = {"float32": source, "float16": conversions.in_float16(source, scratch / "half.onnx"), "int8": quantized}
    for precision, sound in forms.items():
        for fault in (fault for fault in conversions.faults(sound, arrays, 0, 1) if fault.sort != "inputs"):
            onnx.save(fault.model, path := scratch / "spoiled.onnx")
            (database := scratch / "compared.duckdb").unlink(missing_ok=True)
            line = ("-m", "analyzer", "compare", source, path, "--feed", feed, "--db", database, "--format", "json")
            our_cost, rows = with_output(*line, statuses=(0, 1))
            ours = next((row["new"] for row in json.loads(rows) if row["is_origin"]), None)
            their_cost, theirs = with_output("-m", __name__, source, path, feed, _TOLERANCES[precision])
            near = _within_five_ops(fault)
            yield precision, Trial(ours in near, our_cost), Trial(theirs.strip() in near, their_cost)


def _within_five_ops(fault: Any) -> set[str]:
    """The results of the faulty ops, and of the ops up to four steps after them."""
    names = set(fault.results)
    for _ in range(4):
        names |= {name for node in fault.model.graph.node if not names.isdisjoint(node.input) for name in node.output}
    return names


def _first_failure(old: str, new: str, feed: str, tolerance: str) -> str:
    """Compares all tensors through Polygraphy's library, which is quicker than its command and its JSON files."""
    constants, logger = import_module("polygraphy.constants"), import_module("polygraphy.logger").G_LOGGER
    loaders, runtime = import_module("polygraphy.backend.onnx"), import_module("polygraphy.backend.onnxrt")
    comparator = import_module("polygraphy.comparator")
    logger.module_severity = logger.CRITICAL
    models = (loaders.ModifyOutputs(loaders.OnnxFromPath(path), outputs=constants.MARK_ALL) for path in (old, new))
    runners = [runtime.OnnxrtRunner(runtime.SessionFromOnnx(loaders.BytesFromOnnx(model))) for model in models]
    results = comparator.Comparator.run(runners, data_loader=[dict(np.load(feed))])
    limits = {"rtol": float(tolerance), "atol": float(tolerance), "check_error_stat": "mean"}
    accuracy = comparator.Comparator.compare_accuracy(results, compare_func=comparator.SimpleCompareFunc(**limits))
    ((verdicts,),) = accuracy[0].values()
    in_order = (name for node in onnx.load(new).graph.node for name in node.output)
    return next((name for name in in_order if not verdicts.get(name, True)), "")


if __name__ == "__main__":
    print(_first_failure(*sys.argv[1:]))
