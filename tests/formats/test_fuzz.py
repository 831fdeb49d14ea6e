"""Damaged files give a result or one of our errors. Anything else fails the test."""

import contextlib
import io
import json
import os
import pickle
import random
import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError, UnreadableWarning
from analyzer._formats.paddle import messages, pickles
from analyzer._model.sizes import Sizes, byte_count, tensor_types
from analyzer._running.sample_inputs import read_feed
from analyzer._saving.original import Original
from tests.analyses.test_liveness import DescMaker, PirMaker
from tests.conftest import EXAMPLES
from tests.onnx_models import save
from tests.tools import FULL

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pickletools")  # of escapes in damaged strings
ROUNDS = int(os.environ.get("OPGRAPH_FUZZ", 3000 if FULL else 120))
ODD_VALUES = [None, 0, -1, 3, 2**31, 2**70, 1.5, True, "", "p", "1.while", "1.if", "2.yield", "0.split", [], {}, [[]]]


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, size = rng.randrange(len(data) or 1), rng.choice([1, 1, 1, 4, 40])
        other = rng.randrange(len(data) or 1)
        data[at : at + size] = rng.choice([b"", rng.randbytes(size), b"\xff" * size, data[other : other + size]])
    return bytes(data)


def mutated_json(data, rng):
    """Well-formed JSON gets past the decoder, to the code that we wrote."""
    document, places = json.loads(data), []

    def collect(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                collect(node[key])

    collect(document)
    node, key = rng.choice(places)
    twins = [json.dumps(other[name]) for other, name in places if name == key]
    if rng.random() < 0.25:
        del node[key]
    else:
        node[key] = json.loads(rng.choice(twins)) if rng.random() < 0.6 else rng.choice(ODD_VALUES)
    return json.dumps(document).encode()


def mutated_message(data, rng):
    program = messages.Program.FromString(data)
    block = rng.choice(program.blocks)
    op, donor = rng.choice(block.ops), rng.choice(rng.choice(program.blocks).ops)
    kind = rng.choice(["parent_idx", "forward_block_idx", "type", "inputs", "outputs", "attrs", "vars"])
    if kind.endswith("idx"):
        setattr(block, kind, rng.randint(-2, len(program.blocks)))
    elif kind == "type":
        op.type = rng.choice([donor.type, b"while", b"feed", b"fetch", b"conditional_block", b"share_data", b"\xff"])
    elif kind == "vars":
        del block.vars[: rng.randint(1, 3)]
    else:
        items = list(getattr(donor, kind))[rng.randint(0, 1) :]
        op.ClearField(kind)
        getattr(op, kind).extend(items)
    return program.SerializeToString()


@pytest.mark.parametrize(
    ("maker", "pattern", "mutate"), [(PirMaker, "*/*.json", mutated_json), (DescMaker, "*/*.pdmodel", mutated_message)]
)
def test_the_readers_and_writers(maker, pattern, mutate, repo, tmp_path):
    originals = [path.read_bytes() for path in sorted(EXAMPLES.glob(pattern))]
    for seed in range(4):
        (made := maker(random.Random(seed))).program()
        originals.append(made.file.save(tmp_path / "original").read_bytes())
    rng, folder = random.Random(0), tmp_path / "mutants"
    folder.mkdir()
    for number in range(ROUNDS):
        (folder / f"{number}.pdmodel").write_bytes(
            (mutate if number % 4 else mutated_bytes)(rng.choice(originals), rng)
        )
    files = repo.ingest(folder, workers=1)
    assert len(files) == ROUNDS and {"stored", "unreadable"} <= set(files["status"])
    assert repo.check().empty
    assert len(repo.audit()) and len(repo.sql("FROM parameter_gradients"))
    for path in files["path"][files["status"] == "stored"][::5]:
        with contextlib.suppress(OpgraphError):
            repo.program(path).prune().save(tmp_path / "cut")


def test_the_weights_rewriter(repo, tmp_path):
    folder = shutil.copytree(EXAMPLES / "refinement_loop", tmp_path / "model")
    part, weights = repo.program(folder / "model.json").prune(to="%14"), folder / "model.pdiparams"
    original, rng, refused = weights.read_bytes(), random.Random(0), 0
    for _ in range(ROUNDS):
        weights.write_bytes(mutated_bytes(original, rng))
        try:
            part.save(tmp_path / "cut")
        except OpgraphError:
            refused += 1
    assert 0 < refused < ROUNDS


def test_the_sidecar_scan():
    original, rng = (EXAMPLES / "classifier_program_desc" / "model.pdiparams.info").read_bytes(), random.Random(0)
    errors = [pickles.scan(io.BytesIO(mutated_bytes(original, rng))).error for _ in range(10 * ROUNDS)]
    assert None in errors and any(errors)


def test_weights_archives_and_onnx_files(repo, tmp_path):
    rng, model = random.Random(0), EXAMPLES / "classifier_pir"
    text = "g (float[n, 2] x) => (float[?, 1] y) <int64[2] s = {-1, 1}> { r = Relu(x)  y = Reshape(r, s) }"
    graph = onnx.load(save(tmp_path / "whole.onnx", text))
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(5000, "float32"), "w"))
    archives = [Path(shutil.make_archive(tmp_path / "m", kind, model)) for kind in ("zip", "tar", "gztar")]
    sources = {path.name: path.read_bytes() for path in archives} | {"m.onnx": graph.SerializeToString()}
    sources |= {"model.pdiparams": (model / "model.pdiparams").read_bytes()}
    sources |= {"model.pdparams": pickle.dumps({"linear_0.w_0": np.ones((32, 10), "float32")}, 2)}
    for number in range(ROUNDS):
        (folder := tmp_path / "mutants" / str(number)).mkdir(parents=True)
        name, data = rng.choice(list(sources.items()))
        edge = rng.choice([200, len(data)])  # most structure is at the front
        (folder / name).write_bytes(mutated_bytes(data[:edge], rng) + data[edge:])
        if name.startswith("model"):
            shutil.copy(model / "model.json", folder)
    with pytest.warns(UnreadableWarning):
        findings = repo.audit(tmp_path / "mutants")
    assert {"weights-damaged", "weights-mismatch"} <= set(findings["rule"]) and repo.check().empty


def test_size_expressions():
    rng, parsed = random.Random(0), 0
    for _ in range(ROUNDS * 10):
        text = "".join(
            rng.choices(
                ["x", "=", "=", ",", "[", "]", "?", "-1", "8", "9" * 30, " ", ".", "²", "GiB", "float32"],
                k=rng.randint(0, 6),
            )
        )
        for parse in (Sizes.of, lambda text: Sizes.of(dims=text), tensor_types, byte_count):
            with contextlib.suppress(OpgraphError):
                parsed += parse(text) is not None
    assert parsed > ROUNDS / 2


def test_feeds(repo, tmp_path):
    rng, path, outcomes = random.Random(0), tmp_path / "feed.npz", Counter()
    model = Original(repo._database, repo.program(EXAMPLES / "wake_word/wake_word.onnx"))
    whole = [io.BytesIO() for _ in range(2)]
    for stream, write in zip(whole, (np.savez, np.savez_compressed), strict=True):
        write(stream, clip=np.ones((1, 8, 5), "float32"))
    for _ in range(ROUNDS * 10):
        path.write_bytes(mutated_bytes(rng.choice(whole).getvalue(), rng))
        try:
            (array,) = read_feed(model, path, {}).values()
        except OpgraphError:
            outcomes["refused"] += 1
        else:
            outcomes["read"] += 1
            assert array.shape == (1, 8, 5) and (array == 1).all()  # a checksum guards the numbers
    assert outcomes["refused"] > outcomes["read"] > 0


def test_labels(repo, tmp_path):
    rng, path, given = random.Random(0), tmp_path / "labels.csv", 0
    repo.ingest(EXAMPLES / "unused_input")
    tables = [b'model,version,team\nunused_input,,"a, b"\nunused_input,1,c\n', b"model;key;value\nunused_input@1;k;v\n"]
    for _ in range(ROUNDS):
        path.write_bytes(mutated_bytes(rng.choice(tables), rng))
        text = "".join(rng.choices(["=", "=", "team", " ", "@", "\0", "\udc80", "'", ","], k=rng.randint(0, 4)))
        for label in (partial(repo.label, path), partial(repo.label, "unused_input", text)):
            with contextlib.suppress(OpgraphError):
                given += len(label()) > 0
    assert given > ROUNDS / 20 and repo.check().empty


def test_patterns(repo):
    rng, outcomes = random.Random(0), Counter()
    repo.ingest(EXAMPLES / "classifier_pir")
    words = re.findall(r"\w+|\S", "c = @convolution(); a = relu|tanh(x: c through add); p = pool2d(a)")
    for _ in range(ROUNDS // 3):
        mutant, place = list(words), rng.randrange(len(words))
        mutant[place : place + rng.randint(0, 2)] = rng.choices([*words, '"', "'", "\\", "*", "[", "9" * 30], k=1)
        try:
            repo.rows("SELECT count(*) FROM matches(?)", [" ".join(mutant).replace("@ ", "@")])
        except OpgraphError as error:
            assert str(error).startswith("Invalid Input Error"), mutant  # which is what `error()` raises
            outcomes["refused"] += 1
        else:
            outcomes["matched"] += 1
    assert outcomes["refused"] > outcomes["matched"] > 0
