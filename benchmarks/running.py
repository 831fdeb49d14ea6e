"""The memory that observing MiniLM takes, against a plain run of it, at 4 by 256 tokens.

As a script, it does the work of the runtime's process in `opgraph run`: `python -m benchmarks.running JOB_FILE`.
"""

import pickle
import sys
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import numpy as np

from analyzer._formats.registry import FORMATS
from analyzer._formats.runtime import Job
from analyzer._running.inside_child import observe_model, time_model
from benchmarks.measuring import Cost, whole_process

_PLAIN = """import numpy, onnxruntime, sys
onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])))"""


def compare(scratch: Path) -> tuple[Cost, Cost, Cost]:
    """The costs of the runtime's process, of the whole command with all its processes, and of one plain run."""
    model, ids = import_module("tests.oracle").hub_models()[0], np.random.default_rng(0).integers(1000, 9000, (4, 256))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    np.savez(feed := scratch / "feed.npz", allow_pickle=False, **feeds)
    with model.open("rb") as file:
        (job := scratch / "job").write_bytes(pickle.dumps(Job(model, FORMATS["onnx"].reader.read(file), feeds)))
    whole_process("-m", "analyzer", "ingest", model, "--db", db := scratch / "runs.duckdb")
    command = whole_process("-m", "analyzer", "run", model, "--feed", feed, "--db", db)
    return whole_process("-m", __name__, job), command, whole_process("-c", _PLAIN, model, feed)


def _time_and_observe(job_file: Path) -> None:
    job, runtime = pickle.loads(job_file.read_bytes()), FORMATS["onnx"].runtime
    assert runtime
    with chdir(job_file.parent):
        time_model(runtime, job)
        assert isinstance(observe_model(runtime, job), list)


if __name__ == "__main__":
    _time_and_observe(Path(sys.argv[1]))
