"""Models in which a size was traced into literals get other sizes. The live model at those sizes judges each."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from analyzer import OpgraphError
from tests import oracle
from tests.edit.test_with_paddle import outputs
from tests.onnx_models import run
from tests.oracle.traced_sizes import PATTERNS
from tests.tools import FULL


@pytest.mark.parametrize("framework", [*oracle.VERSIONS, "torch"])
def test_no_edit_is_written_with_other_numbers_than_the_live_models(framework, repo, tmp_path):
    first = oracle.VERSIONS.index(framework) if framework in oracle.VERSIONS else 2
    seeds = range(4 * len(PATTERNS)) if FULL else range(first, len(PATTERNS), 24 if framework == "torch" else 9)
    models = oracle.call(framework, "traced_sizes.generate", folder=tmp_path, seeds=list(seeds), timeout=3000)
    repo.ingest([model["path"] for model in models])
    written, runs, counts = [], [], Counter()
    for model in models:
        path = Path(model["path"])
        try:
            edit = repo.program(path).edit(inputs={"x": model["new"]})
        except OpgraphError as error:
            assert not model["must_open"], (model, error)
            counts[model["group"], "refused"] += 1
        else:
            written.append(model)
            runs.append((edit.save(path.with_name(f"new_{path.stem}")).files[0], np.load(path.with_name("feeds.npz"))))
            counts[model["group"], "written"] += 1
    made = [run(*each).values() for each in runs] if framework == "torch" else outputs(framework, tmp_path, runs)
    wrong = []
    for model, (answer,) in zip(written, made, strict=True):
        truth = np.load(Path(model["path"]).with_name("answer.npy"))
        wrong += [model] * (answer.shape != truth.shape or not np.allclose(answer, truth, 1e-3, 1e-4))
    print(framework, len(seeds), "models,", len(models), "files:", sorted(counts.items()), len(wrong), "wrong")
    assert written and [model for model in wrong if model["group"] != "later, unseen"] == []
