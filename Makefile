# Each target sets up .venv first. Choose another interpreter with `make PYTHON=/path/to/python ...`.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

EXPERIMENTS := tangle cut_off tuning noise momentum reward loss_surface six_starts fitting passes folds
BENCHMARKS := own_models many_series every_job transition_states benchmark growth shortcuts responsiveness scaling slicing accelerator

.PHONY: demo test test-all audit lint bench experiments networks figures nist no-hints

demo: $(READY)
	$(BIN)/landscape basins

test: $(READY)
	$(PYTEST) -m "not slow and not further"

test-all: test
	$(PYTEST) -m "further and not slow"
	$(PYTEST) -m slow

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two at a time, since much of their work is on one core. batch_size times itself, so it runs alone.
experiments: $(READY)
	printf 'experiments/%s.py\n' $(EXPERIMENTS) | xargs -n 1 -P 2 $(BIN)/python
	$(BIN)/python experiments/batch_size.py

networks: $(READY)
	$(BIN)/python experiments/views.py
	$(BIN)/python experiments/generalisation.py
	$(BIN)/python experiments/trainability.py

audit: $(READY)
	$(BIN)/python experiments/audit.py

figures: experiments networks
	$(BIN)/python experiments/screenshot.py
	$(BIN)/python experiments/publish.py

no-hints: $(READY)
	$(BIN)/python experiments/no_hints.py

nist: $(READY)
	$(BIN)/python experiments/nist.py "$${LANDSCAPE_TEST_DATA:?must name the folder of test data}/nist"

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	for name in $(BENCHMARKS); do PYTHONPATH=experiments $(BIN)/python experiments/benchmarks/$$name.py || exit; done

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
