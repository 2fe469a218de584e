# Needs only Python 3.11+ and make. Each target installs what it uses into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PROJECT := --build-constraint constraints.txt --editable
BASE := .venv/.base-installed
DEV := .venv/.dev-installed

.PHONY: demo test lint chaos soak bench

demo: $(BASE)
	$(BIN)/turnfleet demo $(ARGS)

test: $(DEV)
	$(BIN)/python -m pytest -n 3 $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

chaos: $(DEV)
	$(BIN)/python -m tests.chaos $(ARGS)

soak: $(DEV)
	$(BIN)/python -m benchmarks.soak $(ARGS)

bench: $(DEV)
	$(BIN)/python -m benchmarks.compare $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# pip goes first: the one that comes with Python knows neither build constraints nor dependency groups.
$(BASE): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) pip
	$(INSTALL) $(PROJECT) .
	@touch $@

$(DEV): $(BASE)
	$(INSTALL) $(PROJECT) '.[test]' --group dev
	@touch $@
