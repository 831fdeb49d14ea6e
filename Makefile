# Each environment is made on first use, and again when what it installs changes.
PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
DEV = .venvs/dev/bin

.PHONY: demo test lint docs bench

demo: .venvs/demo/.ready
	@.venvs/demo/bin/opgraph audit examples --db .cache/demo.duckdb

test: .venvs/dev/.ready .venvs/paddle3/.ready .venvs/paddle2/.ready
	$(DEV)/pytest -n auto --dist loadfile

lint: .venvs/dev/.ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/sqlfluff lint queries

docs: .venvs/dev/.ready
	$(DEV)/python -m scripts.reference
	$(DEV)/python -m scripts.rule_reference

bench: .venvs/dev/.ready .venvs/paddle3/.ready .venvs/paddle2/.ready
	$(DEV)/python -m benchmarks

INSTALL_demo = --editable .
INSTALL_dev = --editable '.[dev]'
# The oracles. They also get opgraph, for the tests of live capture.
INSTALL_paddle3 = --editable . paddlepaddle==3.3.1 paddle2onnx==2.1.0 packaging setuptools
INSTALL_paddle2 = --editable . paddlepaddle==2.6.2 'numpy<2' setuptools

.venvs/%/.ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venvs/$*
	.venvs/$*/bin/python $(PIP) $(INSTALL_$*)
	@touch $@
