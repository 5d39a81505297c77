PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest

.PHONY: demo test test-lowest test-system lint benchmark

demo: .venv/installed
	$(BIN)/dfuzzy demo dfuzzy-demo --overwrite

test: .venv/installed
	$(BIN)/pytest

# The same tests with each dependency at its lower bound.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest $(ARGS)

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

# Only what users install is held down; the test tools are the newest that agree with it.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --extra all --resolution lowest-direct \
		--quiet --python $(LOWEST) --output-file $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --editable ".[dev]" --constraint $(LOWEST)/versions.txt \
		--quiet --python $(LOWEST)
	touch $@
