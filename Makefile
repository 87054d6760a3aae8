# Every target sets up its own environment in .venv, from the versions in constraints.txt.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PROCESSES ?= 2
# tests/conftest.py puts the long files first.
PYTEST := $(BIN)/pytest --numprocesses $(PROCESSES) --dist loadfile --no-loadscope-reorder
COMPILE := $(BIN)/python -c "from horde.learners.warm_up import warm_up; warm_up()"
# The tests start hundreds of interpreters, which would each compile the sources.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-checked test-slow lint bench

demo: .venv/installed
	$(BIN)/horde demo $(ARGS)

# The kernels are compiled once, before the test processes all want them.
test: .venv/installed-dev
	$(COMPILE)
	$(PYTEST) $(ARGS)

# The learners' tests again, with every access of a kernel held against its array's size.
test-checked: .venv/installed-dev
	HORDE_CHECKED=1 $(COMPILE)
	HORDE_CHECKED=1 $(PYTEST) tests/learners tests/features tests/expressions $(ARGS)

test-slow: .venv/installed-dev
	$(COMPILE)
	$(PYTEST) -m slow $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache

bench: .venv/installed
	$(BIN)/horde bench $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/installed
