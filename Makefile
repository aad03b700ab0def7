# Each target sets up what it needs, in a virtual environment of the checkout's own.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-all lint stubs bench

demo: .venv/.package
	$(BIN)/python examples/demo.py build/demo

test: .venv/.dev
	$(BIN)/pytest -m "not slow"

test-all: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/.package
	$(BIN)/python tools/write_stubs.py

# PARTS picks some of them: make bench PARTS="encoders clicks"
bench: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks $(PARTS)

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.package
	$(BIN)/python $(INSTALL) -e ".[dev]"
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(INSTALL) -e . -r benchmarks/requirements.txt
	touch $@
