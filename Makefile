# Every target sets up its own environment in .venv, from the versions in constraints.txt.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-checked test-slow lint bench

demo: .venv/installed
	$(BIN)/horde demo $(ARGS)

# The kernels are compiled once, before the test processes all want them.
test: .venv/installed-dev
	$(BIN)/python -c "from horde.learners.warm_up import warm_up; warm_up()"
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# The learners' tests again, with every access of a kernel held against its array's size.
test-checked: .venv/installed-dev
	HORDE_CHECKED=1 $(BIN)/python -c "from horde.learners.warm_up import warm_up; warm_up()"
	HORDE_CHECKED=1 $(BIN)/pytest --numprocesses 2 --dist loadfile \
		tests/learners tests/features tests/expressions $(ARGS)

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadfile $(ARGS)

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
