"""Installed outside the checkout, with no extra and no Paddle, opgraph does its main job."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.conftest import EXAMPLES, ROOT
from tests.tools import FULL


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["oldest", "newest"][: None if FULL else 1])
def environment(request, tmp_path_factory):
    """An empty one, of the Python that runs the tests or of the one that `make newest` uses."""
    python = sys.executable if request.param == "oldest" else ROOT / ".venvs/newest/bin/python"
    folder = tmp_path_factory.mktemp("environment")
    run(python, "-m", "venv", folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of what the checkout holds now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("analyzer", "schema", "queries", "migrations", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.duckdb.xz"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for step in ("init", "add --all", "-c user.name=test -c user.email=test@example.invalid commit --message test"):
        run("git", *step.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["git", "wheel"][: None if FULL else 1])  # pip builds a wheel from the URL
def test_an_installed_copy_audits_the_examples(source, environment, clone, tmp_path):
    pip, requirement = (environment / "python", "-m", "pip"), f"git+{clone.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (requirement,) = tmp_path.glob("*.whl")
    run(*pip, "uninstall", "--yes", "opgraph-analyzer")
    run(*pip, "install", "--no-compile", requirement)
    assert not [line for line in run(*pip, "freeze").splitlines() if line.startswith(("paddle", "onnx", "dask"))]
    assert list(environment.parent.glob("lib/*/site-packages/analyzer/_store/empty-*.duckdb.xz"))
    models = shutil.copytree(EXAMPLES, tmp_path / "models", ignore=shutil.ignore_patterns("*.onnx"))
    findings = json.loads(run(environment / "opgraph", "audit", models, "--format", "json", cwd=tmp_path))
    assert {"dead-code", "unused-input", "parameter-without-gradient"} <= {finding["rule"] for finding in findings}
    run(environment / "opgraph", "audit", "--target", "paddle2onnx", "--html", "report.html", cwd=tmp_path)
    assert "dead-code" in (tmp_path / "report.html").read_text()


def test_the_tree_has_no_links_which_a_zip_or_windows_would_break():
    modes = {line.split()[0] for line in run("git", "ls-files", "--stage", cwd=ROOT).splitlines()}
    assert "100644" in modes and "120000" not in modes


def test_git_holds_no_database_but_those_of_releases():
    databases = run("git", "ls-files", "*.duckdb*", cwd=ROOT).split()
    assert databases and all(name.startswith("tests/releases/") for name in databases)
