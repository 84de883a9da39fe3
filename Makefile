# Everything installs itself: uv into .tools, the project and the compiler into .venv.
PYTHON ?= python3
# The revision that `make bench` compares this tree's CPU time with.
BEFORE ?= HEAD
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-slow lint format docs test-versions test-oldest test-operators test-stack \
	test-gpu bench up fill down

demo: $(READY)
	$(BIN)/trt-otel demo

test: $(READY)
	$(BIN)/pytest --numprocesses=2 --dist=worksteal --ignore=tests/stack -m "not gpu and not slow"

# Those that install the package, start the compiler in new processes, or compile a large model.
test-slow: $(READY)
	$(BIN)/pytest --numprocesses=2 --dist=worksteal --ignore=tests/stack -m "slow and not gpu"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict trt_otel
	$(BIN)/mypy --strict --python-version 3.11 deploy docs  # Grafana's SDK needs 3.11.
	$(BIN)/python -m deploy.generate --check
	$(BIN)/lint-imports --no-cache

format: $(READY)
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

# Writes the generated pages and deploy/ files. The tests fail when they are stale.
docs: $(READY)
	$(BIN)/python -m docs.generate
	$(BIN)/python -m deploy.generate
	$(BIN)/python -m tests.contract.names

test-versions: $(UV)
	UV=$(UV) PYTHON=$(PYTHON) bash tests/versions/run.sh

# Python 3.10 and the lowest version of every dependency, with no compiler. It needs micromamba.
test-oldest: $(UV)
	UV=$(UV) bash tests/versions/oldest.sh

# Every operator in PyTorch's own catalogue, which takes several minutes.
test-operators: $(READY)
	$(BIN)/pytest tests/operators

test-stack: $(READY)
	bash tests/stack/provision.sh
	$(BIN)/pytest --numprocesses=2 --dist=loadfile tests/stack

test-gpu: $(READY)
	$(BIN)/pytest -m gpu tests/test_gpu.py

bench: $(READY)
	bash tests/stack/provision.sh
	for name in overhead "overhead alternatives" instructions scaling startup delivery report \
		model_names "model_names real" "answers cost" "answers models" \
		slow_phases profile_trace fleet_queries "added_cpu $(BEFORE)"; do \
		$(BIN)/python -m benchmarks.$$name || exit; \
	done

up:
	docker compose --file deploy/compose.yaml up --detach

fill: $(READY)
	$(BIN)/python -m deploy.fill

down:
	docker compose --file deploy/compose.yaml down

# Some systems' Python has pip but no venv module, and some the other way round.
$(UV):
	{ $(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet "uv>=0.9"; } \
		|| { rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools "uv>=0.9"; }

$(READY): pyproject.toml | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --python $(PYTHON) .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable . --group compiler --group dev
	touch $@
