# OFFLINE is an optional command that wraps all that needs no network, such as one that
# enters a network namespace with only loopback.
OFFLINE ?=
BIN := .venv/bin

.PHONY: setup demo test test-slow test-setup test-unit bench bench-quick

setup:
	@scripts/setup.sh

demo: setup
	@$(BIN)/pd-gym app install --suite demo
	@rm -rf runs/demo
	$(OFFLINE) $(BIN)/pd-gym eval --policy oracle --suite demo --out runs/demo/oracle
	$(OFFLINE) $(BIN)/pd-gym eval --policy noop --suite demo --out runs/demo/noop
	@$(BIN)/pd-gym report runs/demo/oracle runs/demo/noop --out runs/demo/report.html | tail -n 1

test: test-setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(OFFLINE) $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: test-setup
	$(BIN)/python scripts/bench.py --set-up --apps kanban
	$(OFFLINE) $(BIN)/pytest -m slow

test-setup:
	@scripts/setup.sh --test
	PD_GYM_PATH=tests/pipeline/apps $(BIN)/pd-gym app install $(notdir $(wildcard tests/pipeline/apps/*))
	names=$$($(BIN)/python -m tests.task_sample) && echo $$names | xargs -n 1 -P 2 $(BIN)/pd-gym app install
	$(BIN)/pd-gym program record

# tests/train is ignored, not deselected: collecting it imports PyTorch, which `setup` lacks.
test-unit: setup
	$(OFFLINE) $(BIN)/pytest -q -n 2 --dist loadfile -m "not integration" --ignore tests/train

bench: setup
	$(BIN)/python scripts/bench.py --set-up
	$(OFFLINE) $(BIN)/python scripts/bench.py --json runs/bench.json

bench-quick: setup
	$(BIN)/python scripts/bench.py --quick --set-up
	$(OFFLINE) $(BIN)/python scripts/bench.py --quick --json runs/bench-quick.json
