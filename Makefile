PYTHON ?= python3
BIN := .venv/bin

# Modules are compiled when first imported, and kept: many tests start the command afresh.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := pip install --quiet --no-compile

.PHONY: demo test test-long lint lowest

demo: .venv/installed
	$(BIN)/isingwatch demo

test: .venv/installed-test
	$(BIN)/pytest -n 2 -m "not long"

test-long: .venv/installed-test
	$(BIN)/pytest -n 2 -m long

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The main job, on the lowest version of each dependency that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	sed -nE '/^dependencies/,/^]/s/ *"([^>]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > .venv/lowest/bounds.txt
	.venv/lowest/bin/$(INSTALL) --requirement .venv/lowest/bounds.txt .
	.venv/lowest/bin/python tests/main_job.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/$(INSTALL) --editable .
	touch $@

.venv/installed-test: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/$(INSTALL) --editable ".[test,lint]"
	touch .venv/installed $@
