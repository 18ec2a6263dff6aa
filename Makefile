PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ANY_PYTHON = $(firstword $(wildcard $(BIN)/python) $(PYTHON))
INSTALL ?= $(BIN)/pip install
LOWEST ?= .venv-lowest
LOWEST_TESTS ?= tests/test_dependencies.py tests/answers/test_tutorial.py
device ?= cuda

.PHONY: install demo test test-slow test-lowest lint docs check-gpu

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

# Each direct dependency at the lowest version that pyproject.toml and the others allow. torch is the
# exception: it keeps its build, and .ci/run tests its lowest version with the samplers' extensions.
$(LOWEST)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint constraints.txt --no-deps torch uv
	grep -E '^(torch|pytest|hypothesis)==' constraints.txt >$(LOWEST)/pins.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--requirements $(LOWEST)/pins.txt --requirements pyproject.toml --extra molecules
	touch $@

# Another numba would replace the compiled kernels beside the package.
test-lowest: $(LOWEST)/installed
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/python -m pytest $(LOWEST_TESTS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

docs:
	$(ANY_PYTHON) -m docs.generate

# Installs nothing, so that it runs on a GPU machine as that comes.
check-gpu:
	$(ANY_PYTHON) -u -m benchmarks.check_gpu --device $(device)
