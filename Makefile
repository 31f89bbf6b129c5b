PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Tests start many processes, which should not each compile the source anew.
unexport PYTHONDONTWRITEBYTECODE
# The tests' own workers fill the cores.
test test-slow: export OMP_NUM_THREADS := 1

.PHONY: demo install test test-slow test-release fuzz lint interop model-cards constraints

demo: .venv/installed
	$(BIN)/labcue demo

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4

test-slow: .venv/installed-dev
	$(BIN)/pytest -m "slow and not release" --numprocesses 2 --dist worksteal

test-release: .venv/installed-dev
	$(BIN)/pytest -m release

fuzz: .venv/installed-dev
	$(BIN)/pytest tests/robustness/test_fuzz.py tests/connectors/test_hl7_files.py -m "not slow" --hypothesis-profile long --numprocesses auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

interop:
	cd tests/interop && npm install --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error

model-cards: .venv/installed
	for name in $$(basename -s .md docs/models/*.md); do $(BIN)/labcue models show $$name > docs/models/$$name.md; done

# Run with the oldest Python that labcue supports, so that the pins install on all of them.
constraints:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --editable '.[dev]'
	build/pins/bin/pip list --format freeze --exclude labcue --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing labcue into .venv"
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing labcue and its test tools into .venv"
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
