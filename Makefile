# Every target does its own set-up. It needs Python 3.11 or later; name another with `make PYTHON=python3.12`.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: compiled demo test test-postgresql test-containers test-cluster test-gpu check lint format bench chaos

demo: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" TRAINSHED_HOME="$(CURDIR)/.demo" TRAINSHED_URL= TRAINSHED_TOKEN= bash examples/demo.sh

# The engine and the frameworks are built first, so that their progress shows and no test waits for them.
test: compiled
	$(BIN)/trainshed engine install
	$(BIN)/python -m tests.frameworks.environment
	$(PYTEST)
	@$(MAKE) --no-print-directory test-postgresql test-containers

test-postgresql: compiled
	tests/with_postgresql.sh $(PYTEST) tests/db tests/api tests/people tests/controller tests/backup \
		tests/notifications/test_topics.py tests/end_to_end/test_restart.py \
		tests/lifecycle/test_recycle_bin.py tests/lifecycle/test_backoff.py tests/hub/test_hub.py

test-containers: compiled
	tests/containers/with_podman.sh $(PYTEST) -m containers

test-gpu: compiled
	TEST_GPU=1 $(BIN)/pytest -q -m gpu tests/gpu

# The cluster has no route out, so the engine, the frameworks and a tokenizer are fetched first.
test-cluster: compiled
	$(BIN)/python -m tests.cluster.prepare
	tests/cluster/with_cluster.sh $(BIN)/pytest -q -m cluster

check: lint compiled
	$(PYTEST) -m "not slow and not engine"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# `make chaos SEED=7` repeats a run's jobs and the places of its kills.
chaos: compiled
	$(BIN)/python -m tests.lifecycle.chaos $(if $(SEED),--seed=$(SEED))

# Each fails if it misses a target. The others still run.
bench: compiled
	@status=0; for name in peers load output_flood scheduling_pass copy_in console_scale; do \
		printf '\n== %s\n' $$name; $(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

# Tests start hundreds of commands and servers. Under PYTHONDONTWRITEBYTECODE each would compile the source anew.
compiled: $(READY)
	@$(BIN)/python -m compileall -q src

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Trainshed needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
