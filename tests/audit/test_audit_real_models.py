"""The audit on real exports, and against the real converter."""

import shutil
from collections import Counter

import pytest

from tests import oracle
from tests.oracle import deployment_models, zoo
from tests.tools import FULL

BLOCKING = "unsupported-op,unsupported-op-form,format-not-readable,training-program-deployed"


def serious(findings):
    return findings[findings["severity"].isin(["error", "warning"])]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_clean_exports_give_no_error_or_warning(repo, version):
    findings = repo.audit(oracle.exported(version, *zoo.MODELS), target="paddle2onnx")
    assert len(findings.attrs["program_ids"]) == len(zoo.MODELS) > 10
    assert list(serious(findings)["message"]) == []


def converter_and_audit(repo, paths):
    verdicts = oracle.call("3.3.1", "deployment.verdicts", tool="paddle2onnx", paths=paths)
    errors = serious(repo.audit(paths, target="paddle2onnx", select=BLOCKING))
    return [(path, verdicts[str(path)], set(errors[errors["path"] == str(path)]["rule"])) for path in paths]


def test_the_audit_foretells_paddle2onnx_on_pir(repo):
    paths = [*deployment_models.exported("3.3.1").values(), *oracle.exported("3.3.1", "lenet", "transformer", "lstm")]
    outcomes = converter_and_audit(repo, paths)
    for path, verdict, rules in outcomes:
        assert ("unsupported-op" in rules, not rules) == (verdict["lacks_op"], verdict["accepted"]), path
    assert sum(verdict["lacks_op"] for _, verdict, _ in outcomes) >= 10
    assert sum(verdict["accepted"] for _, verdict, _ in outcomes) >= 15


def test_the_audit_foretells_paddle2onnx_on_program_desc(repo):
    paths = [path for name, path in deployment_models.exported("2.6.2").items() if not name.startswith("quantized")]
    outcomes = converter_and_audit(repo, paths)
    for path, verdict, rules in outcomes:
        assert ("unsupported-op" in rules) == verdict["lacks_op"], path
        assert not (rules and verdict["accepted"]), path
    missed = {path.parent.name for path, verdict, rules in outcomes if not (rules or verdict["accepted"])}
    assert missed <= {"opset+round", "softplus"}  # Paddle 3 spoils their attributes when it translates them


@pytest.mark.skipif(not FULL, reason="set OPGRAPH_FULL=1")
def test_the_audit_foretells_paddle2onnx_on_the_corpus(repo, corpus_repo, tmp_path):
    stored = corpus_repo.rows(
        "SELECT path, format FROM files JOIN programs USING (program_id) SEMI JOIN outputs USING (program_id) "
        "WHERE format <> 'onnx'"
    )
    paths = [
        shutil.copy(path, tmp_path / f"{index}{'.json' if format == 'pir' else '.pdmodel'}")
        for index, (path, format) in enumerate(stored.rows)
    ]
    outcomes = converter_and_audit(repo, paths)
    assert [path for path, verdict, rules in outcomes if rules and verdict["accepted"]] == []
    foreseen = [bool(rules) for _, verdict, rules in outcomes if not verdict["accepted"]]
    print(len(outcomes), len(foreseen), sum(foreseen))
    assert sum(foreseen) >= 0.95 * len(foreseen)


def test_the_corpus_gives_the_findings_that_were_read_against_its_files(corpus_repo):
    findings = serious(corpus_repo.audit())
    assert Counter(zip(findings["rule"], findings["program"], strict=True)) == {
        ("dead-code", "ifelse"): 2,
        ("dead-code", "unittest_cache_model"): 1,
        ("float64-source", "blazeface"): 1,
        ("process-bound-op", "custom_op_gap"): 1,
        ("process-bound-op", "pointpillars_cond"): 1,
        ("process-bound-op", "unittest_rpc_lite_opt_model"): 2,
    }
