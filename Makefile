PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYDVL := .venv-pydvl

.PHONY: demo test quick lint bench install

demo: $(READY)
	$(BIN)/fedworth demo

test: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -q

quick: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -q -m 'not slow'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=flower $(BIN)/lint-imports

bench: $(READY) $(PYDVL)/.ready
	$(BIN)/python -m benchmarks

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedworth needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time, this takes a few minutes."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# pyDVL needs NumPy 1 and fedworth needs NumPy 2, so they cannot share an environment.
$(PYDVL)/.ready: benchmarks/pydvl-requirements.txt | $(READY)
	$(BIN)/python -m venv $(PYDVL)
	$(PYDVL)/bin/python -m pip install --quiet --requirement $<
	@touch $@
