# Each target does all that it needs on a fresh Debian or Ubuntu machine.

PYTHON ?= python3
JOBS ?= $(shell nproc)

# Tests start a hundred interpreters, each of which would compile PyTorch's Python anew.
unexport PYTHONDONTWRITEBYTECODE

VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-annotate \
	--custom-compile-command 'make lock'
# Most tests keep one core busy. Idle OpenMP threads must then sleep, and not spin.
PYTEST_ON_ALL_CORES := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --dist loadfile \
	--numprocesses $(JOBS) --maxprocesses 8
# A test that hangs prints every thread's stack and fails. A new worker would only run it again.
TIME_LIMIT := -o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true \
	--max-worker-restart 0
# One in so many of the sampled cases runs, and of the C++ tests where they run a second time.
THIN ?= 1
SHARDS = seq 0 $$(($(JOBS) - 1)) | \
	xargs -P $(JOBS) -I % env GTEST_TOTAL_SHARDS=$$(($(JOBS) * $(1))) GTEST_SHARD_INDEX=%
IN_SHARDS := $(call SHARDS,1)
IN_THIN_SHARDS := $(call SHARDS,$(THIN))

# The instruction sets that this processor has below its best.
HAS = $(shell grep -qw $(1) /proc/cpuinfo && echo yes)
LESSER_ISAS := $(if $(call HAS,avx2),sse2) $(if $(call HAS,avx512bw),avx2)
KERNEL_TESTS := $(patsubst %,tests/python/test_%.py, \
	attention indexing movement normalization pooling products reductions)

CXX_FILES := $(sort $(shell find examples include src tests -name '*.cpp' -o -name '*.[ch]'))
TIDY_FILES ?= $(filter %.cpp,$(CXX_FILES))
# An editable install reads Python files in place, but lists them when it is made.
BUILD_INPUTS := CMakeLists.txt pyproject.toml $(CXX_FILES) \
	$(shell find cmake scripts ops python src -name __pycache__ -prune -o -type f -print)

# libFuzzer needs clang. Only the code under test is compiled again, and build/ lends the rest.
FUZZ_SECONDS ?= 60
FUZZ_CXX := clang++ -std=c++20 -O1 -gline-tables-only -Isrc -Iinclude -isystem build/format \
	-D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZED = $(patsubst %.cpp,build-fuzz/%.o,$(wildcard $(1)))
IR_FUZZER := $(call FUZZED,src/ir/*.cpp src/passes/*.cpp src/cpu/passes/*.cpp tests/libfuzzer/opt_*.cpp)
LOADER_FUZZER := $(call FUZZED,src/loader/*.cpp src/runtime/*.cpp tests/libfuzzer/loader_*.cpp)
FUZZ_FLAGS = -artifact_prefix=build-fuzz/ -max_total_time=$(FUZZ_SECONDS) -timeout=10 $(ARGS)

ON_ARM := WICK_RUN='qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 build-aarch64/wick-run' \
	WICK_RUN_ISA=neon+dotprod
# One in so many of the core's tests runs under qemu.
ARM_THIN ?= $$((4 * $(THIN)))

# The device under AddressSanitizer has an environment of its own. Python is not linked to the
# sanitizer, which must be loaded first, and which needs the C++ library to intercept exceptions.
ASAN_PYTHON := build-asan/venv/bin/python
ASAN_INSTALL := $(BIN)/uv pip install --python $(ASAN_PYTHON)
UNDER_ASAN := ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 OMP_WAIT_POLICY=passive \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)"
ASAN_TESTS ?= tests/python
# Its allocator keeps freed pages, and its `new` ends the process where memory runs out.
ASAN_LEAVES_OUT := -k 'not shrinks_the_process and not a_librarys_scratch_memory'

XLA_CPU_PLUGIN = $(wildcard $(VENV)/lib/*/site-packages/xla_plugins/*/xla_cpu_pjrt.so)
# XLA takes 50 ms or more for each program, so only one size of each primitive, and thin shares.
XLA_CORE_TESTS := *Primitives.*/2:Arithmetic.*:Reduce.*:Matmul.*:RandomGraphs.MatchTheReference
XLA_TESTS := tests/xla tests/python/test_cases.py tests/fuzz/test_fuzz.py \
	tests/conformance/test_opinfo.py::test_samples --thin $$((6 * $(THIN))) --samples 2 \
	-k 'not test_samples or float32'
WORKLOADS ?= $$(cd bench && ../$(BIN)/python -c 'import workloads; print(*workloads.WORKLOADS)')

# All that the package claims.
TORCH_RELEASES := 2.13 2.14 2.15 2.16
OLDEST_TORCH ?= $(firstword $(TORCH_RELEASES))
OLDEST := build-torch-$(OLDEST_TORCH)

.PHONY: help setup test sanitize conformance fuzz fuzz-ir sweep demo bench docs lint format lock
.PHONY: soak wheel test-install test-bare test-cpp test-oldest sanitize-device sweep-operators
.PHONY: sanitize-threads forecasts test-xla specimens compile-h100 test-deploy fuzz-loader
.PHONY: sanitize-runtime test-libraries test-releases
.PHONY: build-tools static-llvm lint-tools libfuzzer-tools
# Two package managers must not run at once; Ninja and clang-tidy use every core anyway.
.NOTPARALLEL:

help:
	@echo 'make setup    install what is missing, create $(VENV) and build'
	@echo 'make test     run the tests, and those of kernels at each instruction set; ARGS go to pytest'
	@echo 'make test-xla run the tests of the accelerator back end, on the target xla-cpu'
	@echo 'make test-deploy  run exported models from C, and on aarch64 under qemu; ARM_THIN=1 for all'
	@echo 'make test-libraries  run Lightning, PyTorch Geometric, a detector, diffusers and Whisper'
	@echo 'make specimens  compare the suite, or WORKLOADS, with eager on xla-cpu, and keep its programs'
	@echo 'make compile-h100  compile those programs with the CUDA plug-in, which needs no GPU'
	@echo 'make conformance  run all of PyTorch’s operator, module and optimizer samples'
	@echo 'make fuzz     compare random programs with eager, e.g. ARGS="--programs 1000"'
	@echo 'make fuzz-ir  run libFuzzer on the parser and passes of wick-opt for FUZZ_SECONDS'
	@echo 'make fuzz-loader  run libFuzzer on the loader of .wick files for FUZZ_SECONDS'
	@echo 'make wheel    build a wheel in dist/'
	@echo 'make test-install  install a wheel, and from git, into fresh environments'
	@echo 'make test-bare  follow the README in a bare Debian, DEBIAN_SUITE=stable; needs root'
	@echo 'make test-oldest  build for PyTorch $(OLDEST_TORCH), or OLDEST_TORCH, and run the Python tests'
	@echo 'make test-releases  the same for each of $(TORCH_RELEASES)'
	@echo 'make test-cpp build and run the C++ example against the installed package'
	@echo 'make sanitize run the C++ tests under ASan and UBSan'
	@echo 'make sanitize-runtime  run only those of the runtime and the loader so'
	@echo 'make sanitize-threads  run the device and the runtime on several threads under TSan'
	@echo 'make sanitize-device  run the Python tests, or ASAN_TESTS, with the device under ASan'
	@echo 'make sweep-operators  call every operator of the dispatcher, looking for crashes'
	@echo 'make sweep    compare timm families and pretrained models with eager'
	@echo 'make forecasts  hold the plans of the whole suite to their efficiency on 16 threads'
	@echo 'make soak     run the long loops, and tensors of over 2³¹ elements (10 GB of memory)'
	@echo 'make demo     classify a photograph and train a small network'
	@echo 'make bench    time wick beside its peers, e.g. ARGS="resnet50 --engines wick"'
	@echo 'make docs     rewrite docs/operators.md from the operator table'
	@echo 'make lint     check format, lints and types; TIDY_FILES narrows clang-tidy'
	@echo 'make format   rewrite the C++ and Python in the house format'
	@echo 'make lock     update requirements/ from pyproject.toml; ARGS=--upgrade for the newest'

setup: build/installed.stamp

test: setup
	build/wick_runtime_tests --gtest_brief=1
	$(IN_SHARDS) build/wick_core_tests --gtest_brief=1
	$(PYTEST_ON_ALL_CORES) $(TIME_LIMIT) --thin $(THIN) $(ARGS)
	@set -e; for isa in $(LESSER_ISAS); do \
		echo "WICK_ISA=$$isa"; export WICK_ISA=$$isa; \
		$(IN_THIN_SHARDS) build/wick_core_tests --gtest_brief=1; \
		$(PYTEST_ON_ALL_CORES) $(TIME_LIMIT) --quiet $(KERNEL_TESTS); \
	done

test-xla: setup
	$(IN_SHARDS) WICK_TARGET=$(XLA_CPU_PLUGIN) build/wick_core_tests --gtest_brief=1 \
		--gtest_filter='$(XLA_CORE_TESTS)'
	WICK_TARGET=xla-cpu $(PYTEST_ON_ALL_CORES) $(TIME_LIMIT) --quiet $(XLA_TESTS) $(ARGS)

test-libraries: setup $(VENV)/libraries.stamp
	$(PYTEST_ON_ALL_CORES) $(TIME_LIMIT) tests/libraries tests/python/test_wrappers.py $(ARGS)

test-deploy: setup
	@scripts/system-packages deploy
	cmake -S . -B build-aarch64 -GNinja --toolchain cmake/aarch64.cmake -DCMAKE_BUILD_TYPE=Release \
		-DWICK_BUILD_COMPILER=OFF -DWICK_BUILD_XLA=OFF
	cmake --build build-aarch64 -j $(JOBS)
	$(PYTEST_ON_ALL_CORES) $(TIME_LIMIT) --quiet tests/deploy $(ARGS)
	$(call SHARDS,$(ARM_THIN)) $(ON_ARM) build/wick_core_tests --gtest_brief=1

specimens: build/specimens.stamp

build/specimens.stamp: build/installed.stamp $(VENV)/bench.stamp
	rm -rf build/specimens
	@set -e; for name in $(WORKLOADS); do \
		WICK_TARGET=xla-cpu WICK_SPECIMENS=build/specimens/$$name \
			$(BIN)/python bench/compare.py --engines wick --rounds 1 $$name; \
	done
	@touch $@

compile-h100: build/specimens.stamp
	$(INSTALL) --quiet --target build-h100 --group h100
	$(BIN)/wick-pjrt --for-h100 build-h100/jax_plugins/xla_cuda13/xla_cuda_plugin.so \
		build/specimens/*/*.mlir

sanitize-threads: setup
	cmake --build build --target wick_thread_tests
	build/wick_thread_tests --gtest_brief=1 $(ARGS)

sanitize-runtime: setup
	cmake -S . -B build-sanitize -GNinja -DWICK_BUILD_TESTS=ON -DWICK_BUILD_DEVICE=OFF \
		-DWICK_BUILD_XLA=OFF \
		-DCMAKE_CXX_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all'
	cmake --build build-sanitize -j $(JOBS) --target wick_runtime_tests
	build-sanitize/wick_runtime_tests --gtest_brief=1

sanitize: sanitize-runtime
	cmake --build build-sanitize -j $(JOBS)
	$(IN_THIN_SHARDS) ASAN_OPTIONS=detect_leaks=0 build-sanitize/wick_core_tests --gtest_brief=1

sanitize-device: build-asan/installed.stamp
	$(UNDER_ASAN) $(ASAN_PYTHON) -m pytest --capture=sys $(ASAN_LEAVES_OUT) $(ASAN_TESTS) $(ARGS)

build-asan/installed.stamp: requirements/dev.txt $(BUILD_INPUTS) | $(BIN)/uv build-tools
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build-asan/venv
	$(ASAN_INSTALL) -r requirements/dev.txt
	@touch $@.new
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(ASAN_INSTALL) --no-build-isolation --no-deps \
		--reinstall-package torch-wick -C build-dir=build-asan -C cmake.build-type=Sanitize \
		-C install.strip=false -C cmake.define.CMAKE_CXX_FLAGS='-fsanitize=address -g1' -e .
	@mv $@.new $@

test-oldest: | $(BIN)/uv build-tools
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(OLDEST)/venv
	$(BIN)/uv pip install --python $(OLDEST)/venv/bin/python --group dev 'torch==$(OLDEST_TORCH).*'
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(BIN)/uv pip install --python $(OLDEST)/venv/bin/python \
		--no-build-isolation --no-deps --reinstall-package torch-wick -C build-dir=$(OLDEST) -e .
	$(subst $(BIN)/,$(OLDEST)/venv/bin/,$(PYTEST_ON_ALL_CORES)) $(TIME_LIMIT) tests/python $(ARGS)

test-releases:
	@set -e; for release in $(TORCH_RELEASES); do $(MAKE) test-oldest OLDEST_TORCH=$$release; done

test-cpp: setup
	cmake -S examples/cpp -B build-example -GNinja -DCMAKE_PREFIX_PATH="$$($(BIN)/python -c \
		'import torch_wick; print(torch_wick.cmake_prefix_path)')"
	cmake --build build-example
	build-example/train

wheel: | $(BIN)/uv build-tools static-llvm
	$(BIN)/uv build --python $(BIN)/python

test-install: $(VENV)/dev.stamp | build-tools static-llvm
	@scripts/system-packages git
	$(BIN)/python -m pytest tests/install $(ARGS)

test-bare: $(VENV)/dev.stamp
	@scripts/system-packages bare-system
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(BIN)/python -m pytest tests/bare $(ARGS)

fuzz-ir: setup build-fuzz/fuzzer
	@mkdir -p build-fuzz/corpus
	build-fuzz/fuzzer build-fuzz/corpus tests/libfuzzer/seeds $(FUZZ_FLAGS)

fuzz-loader: setup build-fuzz/loader-fuzzer
	@mkdir -p build-fuzz/models && cp tests/stored/*.wick build-fuzz/models
	build-fuzz/loader-fuzzer build-fuzz/models $(FUZZ_FLAGS)

build-fuzz/fuzzer: $(IR_FUZZER) build/libwick_core.a build/libwick_runtime.a
	$(FUZZ_CXX) $^ -o $@

build-fuzz/loader-fuzzer: $(LOADER_FUZZER)
	$(FUZZ_CXX) $^ -o $@

build-fuzz/%.o: %.cpp | libfuzzer-tools
	@mkdir -p $(@D)
	$(FUZZ_CXX) -MMD -MP -c $< -o $@

-include $(IR_FUZZER:.o=.d) $(LOADER_FUZZER:.o=.d)

sweep: setup
	@scripts/system-packages browser
	$(BIN)/python -m pytest tests/sweeps $(ARGS)

sweep-operators: setup
	$(BIN)/python -m pytest tests/conformance/test_dispatcher.py --everything $(ARGS)

forecasts: setup
	$(BIN)/python -m pytest tests/python/test_scaling.py --everything $(ARGS)

soak: setup
	$(BIN)/python -m pytest tests/soak $(ARGS)

conformance: setup
	$(BIN)/python -m pytest tests/conformance --everything $(ARGS)

fuzz: setup
	PYTHONPATH=tests/python $(BIN)/python tests/fuzz/fuzz.py $(ARGS)

demo: setup
	$(BIN)/python examples/demo.py

bench: setup $(VENV)/bench.stamp
	$(BIN)/python bench/compare.py --chart build/speed.png $(ARGS)

docs: $(VENV)/dev.stamp
	$(BIN)/python -B ops/generate.py --docs docs/operators.md

lint: setup lint-tools
	@echo clang-format
	@clang-format --dry-run -Werror $(CXX_FILES)
	$(BIN)/python scripts/folder_order.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m pytest -q tests/lint
	@$(BIN)/python scripts/tidy.py --jobs $(JOBS) $(TIDY_FILES)

format: $(VENV)/dev.stamp lint-tools
	@echo clang-format
	@clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

lock: | $(BIN)/uv
	$(LOCK) --group dev -o requirements/dev.txt $(ARGS)
	$(LOCK) --group bench -c requirements/dev.txt -o requirements/bench.txt $(ARGS)
	$(LOCK) --group libraries -c requirements/dev.txt -o requirements/libraries.txt $(ARGS)

build-tools:
	@PYTHON='$(PYTHON)' scripts/system-packages build

static-llvm:
	@scripts/system-packages static-llvm

lint-tools:
	@scripts/system-packages lint

libfuzzer-tools:
	@scripts/system-packages libfuzzer

$(BIN)/uv: | build-tools
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt uv

$(VENV)/%.stamp: requirements/%.txt | $(BIN)/uv
	$(INSTALL) -r $<
	@touch $@

# The stamp bears the time of the start, so that an edit made during a build is not missed.
build/installed.stamp: $(VENV)/dev.stamp $(BUILD_INPUTS) | build-tools
	@echo 'wick: building; the first time takes a few minutes'
	@mkdir -p build && touch $@.new
	$(INSTALL) --no-build-isolation --no-deps --reinstall-package torch-wick \
		-C cmake.define.WICK_BUILD_TESTS=ON -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON -e .
	@mv $@.new $@
