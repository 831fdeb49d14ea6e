"""Traces of PyTorch, with real autograd and both exporters as judges."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests import oracle
from tests.conftest import ROOT
from tests.docs import code_blocks
from tests.tools import FULL

ARCHITECTURES = ["bert", "gpt2", "t5", "vit", "whisper", "llama", "resnet"]


def in_torch(function, **arguments):
    return oracle.call("torch", function, **arguments)


def test_predictions_are_those_of_autograd_and_no_number_changes():
    counts, wrong = in_torch("torch_random.judge", seeds=list(range(560 if FULL else 100)))
    print(counts)
    assert wrong == {} and counts["modules"] >= (500 if FULL else 90) and counts["failing"] > 5
    assert counts.get("failures misjudged", 0) <= counts["modules"] / 100


def test_predictions_for_torchs_own_sample_calls_of_each_op():
    count, wrong, unknown = in_torch("torch_ops.judge", samples_per_op=8 if FULL else 2)
    print(count, wrong, unknown)
    assert set(wrong) <= {"linalg_householder_product"}  # whose empty operands get no gradient
    assert count > 1500 and len(unknown) <= 25


@pytest.mark.parametrize("name", ARCHITECTURES if FULL else ["llama"])
def test_a_sound_step_has_no_finding_and_no_unknown_op(name):
    found = in_torch("torch_steps.sound_steps", name=name)
    ours, torchs = found.pop("macs")
    assert found == {"is_same": True, "findings": [], "unknown": [], "all_learn": True, "has_picture": True}
    assert ours == pytest.approx(torchs, rel=0.005)


def test_berts_unused_pooler_is_named_with_the_reason():
    count, reason = in_torch("torch_steps.unused_pooler").splitlines()
    assert count.startswith("2 trainable parameters")
    assert re.match(
        r"  pooler.dense.weight, pooler.dense.bias: .* ends at tanh and does not reach the loss.*bert.py:\d+", reason
    )


@pytest.mark.parametrize("name", ["dense", "convolutional", "attentive"][: None if FULL else 1])
def test_each_mistake_is_reported_once_at_its_line(name):
    for mistake, (rule, findings) in in_torch("torch_steps.planted_mistakes", name=name).items():
        assert [(found, found in line) for found, line, _ in findings] == [(rule, True)] * bool(rule), (
            mistake,
            findings,
        )


def test_a_parameter_that_is_frozen_after_the_forward_pass_gets_no_gradient():
    found = in_torch("torch_steps.frozen_late")
    assert [predicted for _, predicted, _ in found.values()] == [real for real, *_ in found.values()]
    assert [reason for *_, reason in found.values()] == ["frozen", "frozen", "cut by stop_gradient", "", ""]


def test_a_step_that_spoils_its_weights_is_named_then_and_later():
    (first,), (second,), details, errors_left = in_torch("torch_steps.spoiled_weights")
    assert re.match(r"optimizer_update at .*torch_steps.py:\d+ makes NaN .* Keep the weights in float32", first)
    assert second == f"An earlier step spoiled the weights. In it: {first}"
    assert details == ["linear ran under no_grad."] * 2
    assert errors_left == ["backward-fails"]  # and none of the trace that it replaced


def test_two_batches_differ_by_a_branch_and_compiled_modules_are_traced():
    found = in_torch("torch_steps.other_questions")
    assert any(change == "removed" and "/rare/" in location for change, _, location in found["diff"])
    assert found["compiled"] == found["scripted"] == ["rare.weight", "rare.bias"]
    assert found["remedy"] == ["PyTorch"] and found["is_restored"]


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_a_distributed_job_is_told_why_its_parameters_are_unused(tmp_path):
    environment = os.environ | {"TORCH_DISTRIBUTED_DEBUG": "INFO", "GLOO_SOCKET_IFNAME": "lo"}
    command = [oracle.python("torch"), "-m", "tests.oracle.torch_ranks"]
    options = {"cwd": ROOT, "env": environment, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([*command, str(rank), tmp_path / "store"], **options) for rank in range(2)]
    for rank in ranks:
        error, notes = json.loads(rank.communicate(timeout=300)[0].splitlines()[-1])
        named = re.search(r"did not receive grad for rank \d: (.*)", error)[1].split(", ")
        reasons = {
            name: reason
            for note in notes[1:]
            for names, reason in [note.split(": ", 2)[1:]]
            for name in re.findall(r"[\w.]+", names)
        }
        assert set(reasons) == set(named) == {"gate.weight", "gate.bias", "spare.weight", "spare.bias"}
        assert "detach" in reasons["gate.bias"] and "torch_ranks.py:22" in reasons["gate.bias"]
        assert reasons["spare.bias"] == "No op reads it."


@pytest.mark.parametrize("name", ARCHITECTURES if FULL else ["bert"])
def test_a_module_agrees_with_its_exports_and_a_changed_layer_is_named(tmp_path, name):
    exporters = ["script", "dynamo"][: None if FULL else 1]
    changed, found = in_torch("torch_steps.against_exports", name=name, folder=tmp_path, exporters=exporters)
    for each in found.values():
        assert each["is_sound"] and each["has_line"], each["summary"]
        for origins in (each["layers"], each["reverse"]):
            assert len(origins) == 1 and changed in origins[0], (changed, origins, each["summary"])


def test_a_port_from_paddle(tmp_path):
    saved, weights = oracle.call("3.3.1", "comparing.to_port", folder=tmp_path)
    found = in_torch("torch_steps.against_paddle", saved=saved, weights=weights, python=oracle.python("3.3.1"))
    assert [layer for _, layer in found] == ["/2/"]


def test_the_examples_of_the_manual(tmp_path):
    def printed(*blocks):
        (script := tmp_path / "example.py").write_text("\n".join(blocks))
        return subprocess.check_output([oracle.python("torch"), script], cwd=tmp_path, text=True)

    assert re.search(r"0.bias +detach +\S*example.py:7", printed(code_blocks("README.md", "python")[-1]))
    page = "docs/guides/live-models.md"
    for_paddle = code_blocks(page, "python", "With Paddle")
    assert "agree" in printed(*(block for block in code_blocks(page, "python") if block not in for_paddle))


def test_importing_opgraph_does_not_import_torch():
    script = "import sys; from analyzer import *; Repository(':memory:').close(); assert 'torch' not in sys.modules"
    subprocess.run([oracle.python("torch"), "-c", script], check=True, cwd=ROOT)
