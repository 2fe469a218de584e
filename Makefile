# Needs only Python 3.11+ and make. Each target installs what it uses into .venv or .tools.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PROJECT := --build-constraint constraints.txt --editable
BASE := .venv/.base-installed
DEV := .venv/.dev-installed
LLAMA := .tools/llama/bin/llama-server
CONVERTER := .tools/converter
GGUF := .tools/smollm2-135m-instruct.gguf

.PHONY: demo test lint chaos soak bench interop live api-key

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

# The files of these two suites are not named test_*.py, so that pytest collects them only when told to.
interop: $(LLAMA) $(GGUF) $(DEV)
	$(BIN)/python -m pytest tests/interop/suite.py $(ARGS)

live: api-key $(DEV)
	$(BIN)/python -m pytest tests/live/suite.py $(ARGS)

api-key:
	@test -n "$$ANTHROPIC_API_KEY" || { echo "Nothing was tested: make live calls the real API, and ANTHROPIC_API_KEY is not set" >&2; exit 1; }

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

$(LLAMA):
	@command -v micromamba >/dev/null || { echo "make interop installs llama.cpp with micromamba, which is not on PATH: install it first" >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/llama" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'

$(GGUF): tests/interop/convert.py tests/interop/requirements.txt
	$(PYTHON) -m venv $(CONVERTER)
	$(CONVERTER)/bin/python -m pip install --quiet --disable-pip-version-check --requirement tests/interop/requirements.txt
	HF_HUB_CACHE=.tools/huggingface $(CONVERTER)/bin/python tests/interop/convert.py $@
