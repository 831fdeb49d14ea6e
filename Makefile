# Each environment is made on first use, and again when what it installs changes.
PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check --no-compile
DEV = .venvs/dev/bin
NEWEST = 3.14

# Python compiles only what is imported, and once, which is much less than all that pip installs.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test environments tools lowest newest lint lint-sql lint-code generated bench

demo: .venvs/demo/.ready
	@.venvs/demo/bin/python -m scripts.empty_database
	@.venvs/demo/bin/opgraph audit examples --db .cache/demo.duckdb

quick: .venvs/dev/.ready
	$(DEV)/pytest -q -n auto --dist loadfile -m quick

test: environments lowest newest
	$(DEV)/pytest -n auto --dist loadfile

environments: $(patsubst %,.venvs/%/.ready,dev paddle3 paddle2 torch lowest newest) node_modules/.ready tools

# For the tests of the page and of SARIF. Where Debian's packages cannot be installed they skip, and in CI they fail.
# Firefox is tested too if it can be installed.
tools:
	@for tool in chromium npm; do command -v $$tool > /dev/null || (apt-get update -qq && apt-get install -qq -y $$tool); done; true
	@test -d .venvs/firefox || { micromamba create -q -y -p .venvs/firefox -c conda-forge firefox=157 \
		&& .venvs/firefox/bin/firefox --version; } || rm -rf .venvs/firefox

# Some tests of every layer, with the oldest version of each dependency that pyproject.toml allows.
lowest: .venvs/lowest/.ready
	.venvs/lowest/bin/python -m pytest -q -n auto tests/cli/test_commands.py tests/ingest/test_ingest.py \
		tests/audit/test_rules_liveness.py tests/store/test_merge.py tests/store/test_release.py \
		tests/formats/test_onnx_unusual.py tests/analyses/test_prune.py

# The tests of ingest and archives, on the newest Python. `pathlib` and `tarfile` change with each release.
newest: .venvs/newest/.ready
	.venvs/newest/bin/python -m pytest -q -n auto tests/ingest --ignore tests/ingest/test_freshness.py

lint: lint-sql lint-code

lint-sql: .venvs/dev/.ready
	$(DEV)/sqlfluff lint --processes 0 queries

lint-code: .venvs/dev/.ready node_modules/.ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports
	node_modules/.bin/tsc
	node_modules/.bin/biome ci

generated: .venvs/dev/.ready
	$(DEV)/python -m scripts.empty_database
	$(DEV)/python -m scripts.reference
	$(DEV)/python -m scripts.rule_reference
	$(DEV)/python -m tests.sql_examples

bench: .venvs/dev/.ready .venvs/paddle3/.ready .venvs/paddle2/.ready .venvs/torch/.ready
	$(DEV)/python -m scripts.empty_database
	$(DEV)/python -m benchmarks

INSTALL_demo = --editable '.[onnx]' onnxruntime
INSTALL_dev = --editable '.[dev]'
INSTALL_lowest = --editable . $(shell $(PYTHON) -m scripts.lowest_versions) onnxruntime pytest pytest-xdist psutil
# The oracles. They also get opgraph, for the tests of live capture.
INSTALL_paddle3 = --editable . paddlepaddle==3.3.1 paddle2onnx==2.1.0 packaging setuptools
INSTALL_paddle2 = --editable . paddlepaddle==2.6.2 'numpy<2' setuptools
INSTALL_torch = --editable . torch==2.13.0 transformers peft expecttest onnx onnxscript onnxruntime onnxruntime-genai onnx-tool sympy

.venvs/%/.ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venvs/$*
	HATCH_BUILD_NO_HOOKS=true .venvs/$*/bin/python $(PIP) $(INSTALL_$*)
	@touch $@

.venvs/newest/.ready: pyproject.toml Makefile
	command -v python$(NEWEST) > /dev/null || test -d .venvs/python$(NEWEST) \
		|| micromamba create -q -y -p .venvs/python$(NEWEST) -c conda-forge python=$(NEWEST)
	PATH="$(CURDIR)/.venvs/python$(NEWEST)/bin:$$PATH" python$(NEWEST) -m venv .venvs/newest
	HATCH_BUILD_NO_HOOKS=true .venvs/newest/bin/python $(PIP) --editable . onnx onnxruntime pytest pytest-xdist psutil
	@touch $@

node_modules/.ready: package.json | tools
	npm install --silent --no-package-lock --no-audit --no-fund
	@touch $@
