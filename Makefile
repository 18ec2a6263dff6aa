PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install
device ?= cuda

.PHONY: install demo test test-slow lint docs check-gpu

install: $(VENV)/installed

# torch goes first and alone, so that nothing else chooses its build.
$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps torch
	$(INSTALL) --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/pgcl run

test: install
	$(BIN)/pytest

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: install
	$(BIN)/python -m pgcl_dist.config.reference
	$(BIN)/python -m pgcl_dist.commands.reference

# Installs nothing, so that it runs on a GPU machine as that comes.
check-gpu:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -u -m benchmarks.check_gpu --device $(device)
