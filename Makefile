PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
COMPILE := $(BIN)/python -m compileall -q src

.PHONY: demo test test-long test-slurm lint audit bench rates

demo: .venv/core
	$(BIN)/gate demo

test: .venv/test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

test-long: .venv/test
	GATE_WALKS=$${GATE_WALKS:-5} $(BIN)/python -m pytest -q -n auto --dist worksteal -m sampled

test-slurm: .venv/test
	tests/slurm/cluster $(BIN)/python -m pytest -q tests/slurm
	tests/slurm/cluster --accounting $(BIN)/python -m pytest -q tests/slurm

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

audit: .venv/core
	$(BIN)/gate audit

bench: .venv/bench
	$(BIN)/python benchmarks/run.py

rates: .venv/test
	$(BIN)/python benchmarks/error_rates.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) . && $(COMPILE) && touch $@

.venv/%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,$*]' && $(COMPILE) && touch $@
