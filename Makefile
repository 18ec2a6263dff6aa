PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ANY_PYTHON = $(firstword $(wildcard $(BIN)/python) $(PYTHON))
INSTALL ?= $(BIN)/pip install
LOWEST ?= .venv-lowest
TUTORIAL := 'tests/docs/test_pages.py::test_page[tutorial]'
LOWEST_TESTS ?= tests/test_dependencies.py $(TUTORIAL)
# Cheap tests of each stage from tables to answers, and of the docs. They should stay under two minutes.
QUICK_TESTS := tests/config tests/commands/test_declarations.py tests/storage/test_files.py \
	tests/storage/test_migrations.py tests/tables/test_label_tables.py tests/graph/test_store.py \
	tests/graph/test_edge_split.py tests/sampling/test_batch.py tests/encoder/model/test_loss.py \
	tests/views/test_every_view.py tests/learner/test_every_head.py tests/evaluation/test_episodes.py \
	tests/golden tests/docs/test_links.py tests/docs/test_reference.py $(TUTORIAL)
device ?= cuda

.PHONY: install demo test test-quick test-slow test-lowest lint docs check-gpu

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

test-quick: install
	$(BIN)/pytest -q $(QUICK_TESTS)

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
