PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA := $(or $(AUDIT_ASSETS_DATA_DIR),data)
export DAGSTER_DISABLE_TELEMETRY := 1
# Without cached bytecode, each process that a test starts compiles the package again.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Three workers keep two cores busy: a run waits for the disk, and for new files to settle.
WORKERS ?= 3
PYTEST_ON_DUCKDB := $(BIN)/pytest -q -n $(WORKERS) --dist worksteal

.PHONY: help install run dev test test-slow test-installed test-dbt test-engines test-postgres test-trino bench lint format

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{printf "  %-16s %s\n", $$1, $$2}'

install: $(VENV)/.installed ## Install into a local environment

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	$(BIN)/python -m compileall -q audit_assets
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(PIP) --editable '.[dev,postgres,trino,mcp,mysql,s3,sftp]'
	touch $@

# dbt's requirements conflict with ours, so it has an environment of its own.
$(VENV)/dbt/.installed: audit_assets_tests/benchmarks/peers/requirements/dbt.txt | $(VENV)/.installed
	$(PYTHON) -m venv --clear $(VENV)/dbt
	$(VENV)/dbt/bin/python -m pip install --quiet --requirement $<
	touch $@

run: install ## Run the job on your files, or the demo if there are none
	@if find "$(DATA)/landing/" ! -type d ! -name 'synthetic_demo_*' ! -name '.*' 2>/dev/null | grep -q .; \
	then $(BIN)/audit-assets run; else $(BIN)/audit-assets demo; fi

dev: install ## Open Dagster's UI on 127.0.0.1:3000
	$(BIN)/audit-assets dev

test: $(VENV)/.dev ## Run the quick tests, which need no server and no browser
	$(PYTEST_ON_DUCKDB) -m 'not slow and not installed and not dbt'

test-slow: $(VENV)/.dev ## Run the long tests: whole scenarios, the daemon, Olist, the drill, stored data
	$(PYTEST_ON_DUCKDB) -m 'slow and not installed and not dbt'

test-installed: $(VENV)/.dev ## Test the wheel, the report and Dagster's UI; needs Chromium and git
	$(BIN)/pytest -q -m installed

test-dbt: export AUDIT_ASSETS_TEST_DBT ?= $(abspath $(VENV))/dbt/bin/dbt
test-dbt: $(VENV)/.dev $(if $(AUDIT_ASSETS_TEST_DBT),,$(VENV)/dbt/.installed) ## Test with real dbt; AUDIT_ASSETS_TEST_DBT names another
	$(BIN)/pytest -q -n 2 --dist loadfile -m dbt audit_assets_tests/dbt

test-engines: test-trino test-postgres ## Test on both servers, started on loopback and stopped again

test-postgres test-trino: test-%: $(VENV)/.dev
	$(BIN)/pytest -q --engine=$*

bench: $(VENV)/.dev ## Compare with dbt, SQLMesh and a plain script; ORDERS=300000 for a short one
	$(BIN)/python -m audit_assets_tests.benchmarks.peers --orders $(or $(ORDERS),3000000)

lint: $(VENV)/.dev ## Run ruff, mypy and the import contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
