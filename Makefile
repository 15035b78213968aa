# Each target sets up what it needs in a virtual environment. TORCH=2.14.1 picks another release.
TORCH ?= 2.13.0
PYTHON ?= python3
VENV := .venv/$(TORCH)
BIN := $(VENV)/bin

.PHONY: run test test-full lint format benchmark build clean

run: build
	$(BIN)/python examples/train.py

test: build $(VENV)/.tools
	$(BIN)/pytest

test-full: build $(VENV)/.tools
	$(BIN)/pytest -m ""

CPP_FILES = $(shell find csrc tests -name '*.cpp' -o -name '*.c' -o -name '*.h')

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

format: $(VENV)/.tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP_FILES)

benchmark: build $(VENV)/.tools
	$(BIN)/python -m benchmarks --chart docs/performance.png

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==$(TORCH)
	@echo "Building openreg. The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --editable '.[sdk]'
	touch $@

$(VENV)/.tools: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[sdk,testing,dev]'
	touch $@

clean:
	rm -rf build dist *.egg-info openreg*/*.so openreg*/_build.json openreg/*.yaml openreg_sdk/include
