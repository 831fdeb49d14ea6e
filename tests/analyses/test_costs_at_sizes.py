"""`costs_at`, which works out stored formulas in SQL, against the engine at the same sizes."""

import random

import numpy as np
import onnx
import pandas as pd
import pytest

from analyzer import DatabaseError
from analyzer._analyses.shapes import algebra, limits
from tests.conftest import EXAMPLES
from tests.onnx_models import save

SIZES = {"h": 37, "w": 5, "batch size": 3, "rows+1": 12, "min": 7, "höhe": 2, "x.0": 9}


def random_dim(chance, depth):
    if not depth:
        return algebra.name(chance.choice(list(SIZES))) if chance.random() < 0.7 else chance.randint(-9, 9)
    a, b = random_dim(chance, depth - 1), random_dim(chance, chance.randrange(depth))
    divisor = chance.choice([2, 3, 32, algebra.name("w"), algebra.name("rows+1")])
    return chance.choice([a + b, a - b, a * b, a // divisor, algebra.minimum(a, b), algebra.maximum(a, b)])


def numbers(repo, formulas):
    tables = {
        "formulas": pd.DataFrame({"program_id": 1, "formula": list(formulas)}),
        "sizes": pd.DataFrame({"program_id": 1, "name": list(SIZES), "size": list(SIZES.values())}),
    }
    return dict(repo.rows("SELECT formula, number FROM _formula_numbers('formulas', 'sizes')", tables=tables).rows)


def test_formulas_have_the_values_that_the_algebra_gives(repo):
    dims = [random_dim(random.Random(seed), 4) for seed in range(500)]
    expected = {str(dim): algebra.substituted(dim, SIZES) for dim in dims}
    assert numbers(repo, expected) == expected
    unknown = ["2*other", "min(h,other)", "(batch length)*2", "h//(w-5)", "max(1,h//(w-5))", "*".join("h" * 40)]
    assert numbers(repo, unknown) == dict.fromkeys(unknown)


def test_each_wording_of_a_limit_is_understood(repo):
    size = np.arange(1, limits.LARGEST + 1)
    for accepted in (
        size % 32 == 0,
        (-size % 32 <= 3) & (size > 60),
        (size % 8 == 3) | (size % 8 == 5),
        (size % 4 == 0) & (size <= 512),
        (size >= 5) & (size <= 77),
        np.isin(size, [2, 3, 7, 100]),
    ):
        words = limits._in_words(accepted)
        met = repo.rows("SELECT range FROM range(1, 600) WHERE _meets_demand(range, ?, NULL) ORDER BY 1", [words]).rows
        assert [n for (n,) in met] == list(size[:599][accepted[:599]]), words


def test_it_gives_what_the_command_does(repo, tmp_path):
    text = """g (float[n, 2, h, w] x, float[2, 2, 3, 3] k, float[m, 2, 1, 1] z) => (float y) {
        small = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, k)
        large = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]> (small, k)
        both = Concat <axis = 1> (large, x)
        y = Concat <axis = 0> (z, z)
        mean = GlobalAveragePool(x)
        tied = Concat <axis = 1> (mean, z) }"""
    model = onnx.load(save(tmp_path / "net.onnx", text))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch size"
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("both", "y", "tied"))
    onnx.save(model, tmp_path / "net.onnx")
    repo.cost(EXAMPLES, tmp_path / "net.onnx")
    names = {name for (open_dims,) in repo.rows("SELECT open_dims FROM costs_at('all')").rows for name in open_dims}
    refused = []
    for changes in ({}, {"image_0": 1, "h": 30}, {"h": 7}, {"m": 3}):
        dims = dict.fromkeys(names, 4) | changes
        ours = repo.sql("FROM costs_at('all', $dims) ORDER BY program_id", {"dims": dims}).set_index("program_id")
        wanted = repo.cost(dims=dims).set_index("program_id").sort_index()
        runs = ours["unmet_limits"].map(len) == 0
        refused.append(set(wanted["program"][~runs]))
        assert wanted["macs"][~runs].isna().all() and ours["macs"][~runs].isna().all()
        for column in ("macs", "peak_bytes", "parameters"):
            assert ours[column][runs].astype("Int64").equals(wanted[column][runs].astype("Int64")), column
    assert refused == [{"frozen_batch"}, set(), {"frozen_batch", "net"}, {"frozen_batch", "net"}]


@pytest.mark.parametrize("size", ["0", "-1", "1.5", "'many'"])
def test_a_size_is_a_positive_whole_number(repo, size):
    repo.cost(EXAMPLES / "classifier_pir")
    with pytest.raises(DatabaseError, match=r"whole number .* image_0 is given as"):
        repo.rows(f"FROM costs_at('all', {{'image_0': {size}}})")
