# Needs only Python 3.11+ and make. Each target installs what it uses into .venv or .tools.
PYTHON ?= python3
# Tests and benchmarks start many processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PROJECT := --build-constraint constraints.txt --editable
BASE := .venv/.base-installed
DEV := .venv/.dev-installed
JOBS := .venv-jobs/.installed
# The broker's tests that meet redis-py itself: its URLs, connections, errors and pub/sub.
ON_OLD_REDIS_PY := tests/redis_faults tests/fleet/test_sending.py tests/fleet/test_cancel.py
MCP_VERSION := 2026.8.31
MCP_SERVERS := .tools/mcp-servers/.installed-$(MCP_VERSION)
KUBERNETES := .tools/kubernetes/bin/kube-apiserver
LLAMA := .tools/llama/bin/llama-server
CONVERTER := .tools/converter
GGUF := .tools/smollm2-135m-instruct.gguf

.PHONY: demo test test-mcp test-jobs test-gateway test-monitoring test-deploy lint dashboards chaos soak bench bench-scale \
	bench-wide bench-gateway interop live api-key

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

bench-scale bench-wide bench-gateway: bench-%: $(DEV)
	$(BIN)/python -m benchmarks.$* $(ARGS)

dashboards: $(DEV)
	$(BIN)/python -m grafana

# The files of these suites are not named test_*.py, so that pytest collects them only when told to.
test-mcp: $(MCP_SERVERS) $(DEV)
	$(BIN)/python -m pytest tests/mcp_servers/suite.py $(ARGS)

test-jobs: $(JOBS)
	.venv-jobs/bin/python -m pytest -n 3 -o python_files='test_*.py *suite.py' tests/jobs tests/intake $(ON_OLD_REDIS_PY) $(ARGS)

# `turnfleet jobs` is among the roles that it scrapes.
test-monitoring: $(JOBS)

test-gateway test-monitoring: test-%: $(DEV)
	$(BIN)/python -m pytest tests/$*/suite.py $(ARGS)

test-deploy: $(KUBERNETES) $(DEV)
	$(BIN)/python -m pytest tests/deploy/suite.py $(ARGS)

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

# arq pins redis<6, so it gets an environment of its own, in which every other version is as in .venv.
$(JOBS): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-jobs
	grep -v '^redis==' constraints.txt > .venv-jobs/constraints.txt
	.venv-jobs/bin/python -m pip install --quiet --disable-pip-version-check --constraint .venv-jobs/constraints.txt \
		--editable '.[jobs,test]' hypothesis psutil pytest-timeout pytest-xdist standardwebhooks trustme
	@touch $@

$(MCP_SERVERS):
	@command -v npm >/dev/null || { echo "make test-mcp installs the reference servers with npm, which is not on PATH: install Node.js first" >&2; exit 1; }
	npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
		@modelcontextprotocol/server-everything@$(MCP_VERSION) @modelcontextprotocol/server-filesystem@$(MCP_VERSION)
	@touch $@

$(LLAMA):
	@command -v micromamba >/dev/null || { echo "make interop installs llama.cpp with micromamba, which is not on PATH: install it first" >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/llama" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'

$(KUBERNETES):
	@command -v micromamba >/dev/null || { echo "make test-deploy installs kube-apiserver with micromamba, which is not on PATH: install it first" >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/kubernetes" --override-channels --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4 docker-compose=5.5 redis-server=8.8 tini=0.19

$(GGUF): tests/interop/convert.py tests/interop/requirements.txt
	$(PYTHON) -m venv $(CONVERTER)
	$(CONVERTER)/bin/python -m pip install --quiet --disable-pip-version-check --requirement tests/interop/requirements.txt
	HF_HUB_CACHE=.tools/huggingface $(CONVERTER)/bin/python tests/interop/convert.py $@
