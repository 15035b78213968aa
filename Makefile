# Each target sets up what it needs in a virtual environment. TORCH=2.14.1 picks another release.
TORCH ?= 2.13.0
PYTHON ?= python3
VENV := .venv/$(TORCH)
BIN := $(VENV)/bin

.PHONY: run test test-full opencl lint format benchmark soak asan ubsan tsan build clean

run: build
	$(BIN)/python examples/train.py

# OpenMP's idle threads would spin on the cores that the other worker needs.
PYTEST = OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

test: build $(VENV)/.tools
	$(PYTEST)

test-full: opencl build $(VENV)/.tools
	$(PYTEST) -m ""

opencl:
	@test -e /usr/include/CL/cl.h -a -e /etc/OpenCL/vendors/pocl.icd || { \
		echo "The OpenCL example needs: apt install pocl-opencl-icd ocl-icd-opencl-dev"; false; }

CPP_FILES = $(shell find csrc examples openreg_sdk/template tests -not -path '*/build/*' \
	'(' -name '*.cpp' -o -name '*.c' -o -name '*.h' ')')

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

soak: build $(VENV)/.tools
	$(BIN)/python -m benchmarks --soak 600

# Each builds a copy of the tree, and runs the tests that work the C++ hardest.
CHECKED_TESTS = tests/stress $(patsubst %,tests/test_%.py,allocator fallback graphs layouts \
	overrides profiler random reference_kernels sanitizer streams) \
	tests/test_processes.py::test_eight_threads_get_the_right_gradients
# vptr needs type information that torch does not export.
asan: CHECKS = -fsanitize=address
ubsan: CHECKS = -fsanitize=undefined -fno-sanitize=vptr -fno-sanitize-recover=all
tsan: CHECKS = -fsanitize=thread
# Python frees little at exit.
asan: export ASAN_OPTIONS = detect_leaks=0:handle_segv=0
# TSan cannot see the synchronisation inside torch or OpenMP.
tsan: export TSAN_OPTIONS = ignore_noninstrumented_modules=1:halt_on_error=1:handle_segv=0
# It cannot run a child that was forked from several threads, as a DataLoader's worker is.
tsan: CHECKED_TESTS += -k 'not data_loader'
tsan: export OMP_NUM_THREADS = 1
asan ubsan tsan: $(VENV)/.tools
	mkdir -p build/$@
	cp -ru csrc examples openreg openreg_sdk tests yaml setup.py pyproject.toml README.md build/$@
	cd build/$@ && CXXFLAGS="-O0 -g1 -fno-lto $(CHECKS)" LDFLAGS="$(CHECKS)" \
		$(CURDIR)/$(BIN)/python setup.py --quiet build_ext --inplace
	cd build/$@ && PYTHONPATH=$$PWD LD_PRELOAD="$$(c++ -print-file-name=lib$@.so) libstdc++.so.6" \
		$(CURDIR)/$(BIN)/python -m pytest --capture=sys $(CHECKED_TESTS)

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
	rm -rf build dist *.egg-info openreg*/*.so openreg*/_build.json openreg/*.yaml
	rm -rf openreg/cmake openreg*/include
