PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-system lint benchmark

demo: .venv/installed
	$(BIN)/dfuzzy demo dfuzzy-demo --overwrite

test: .venv/installed
	$(BIN)/pytest

# Real servers in network namespaces. It needs root, and the Debian packages that .ci/run lists.
test-system: .venv/installed
	system_tests/run $(BIN)/python $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers go into an environment of their own, benchmarks/.peers.
benchmark:
	$(PYTHON) benchmarks/run.py $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
