# Every target sets up what it needs in .venv, so each works in a fresh clone.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# cython-lint and auditwheel start other tools by name.
export PATH := $(abspath $(BIN)):$(PATH)
INSTALL := $(BIN)/python -m pip install --quiet
UNPACK := $(INSTALL) --no-deps --upgrade --target
# The workers already fill every core, so an OpenMP thread that spins only holds up another.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto
SPHINX := $(BIN)/python -m sphinx --fail-on-warning --fresh-env --quiet
# The lower bounds in pyproject.toml.
OLDEST := numpy==2.0.0 ml_dtypes==0.5.0 pyopencl==2025.1
# Add `gpu` where there is one.
DRIVER_NAMES ?= rusticl pocl-3 pocl-7 intel
SOURCES := setup.py pyproject.toml $(shell find src cl -type f \
	\( -name '*.py' -o -name '*.pyx' -o -name '*.pxd' -o -name '*.h' -o -name '*.cl' \))

.PHONY: demo lint docs dist bench clean test test-adapters test-peers test-huge test-dist \
	test-sanitizers test-oclgrind test-bad-calls test-x86 test-arm test-drivers test-kernels \
	test-oldest-torch test-cuda test-cuda-without-gpu
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/built $(VENV)/has-examples
	$(BIN)/python -m gradops
	$(BIN)/python examples/cox.py
	$(BIN)/python examples/padded_loss.py
	$(BIN)/python examples/karate_club.py
	$(BIN)/python examples/volume_rendering.py

test: $(VENV)/built $(VENV)/has-test
	$(PYTEST) $(ARGS)

test-adapters: $(VENV)/built $(VENV)/has-test $(VENV)/has-adapters
	$(PYTEST) tests/adapters/test_*.py $(ARGS)
	$(BIN)/python examples/min_gru.py
	$(BIN)/python examples/les_miserables.py

test-oldest-torch: dist
	.ci/check-oldest-torch dist/*.whl $(ARGS)

test-drivers: $(DRIVER_NAMES:%=test-opencl-on-%) test-kernels

test-opencl-on-%: $(VENV)/built $(VENV)/has-test
	.ci/with-driver $* env $(PYTEST) -k opencl --require-opencl $(ARGS)

# Each takes one process, so -j helps.
test-kernels: $(DRIVER_NAMES:%=test-kernels-on-%)

test-kernels-on-%: $(VENV)/built $(VENV)/has-test
	.ci/with-driver $* $(BIN)/python -m pytest -q tests/slow/drivers/test_*.py --require-opencl $(ARGS)

# It takes the environment that has PyTorch, JAX and CuPy for this GPU: `make test-cuda VENV=...`.
# pytest drops the files of an ignored folder if it is also given one above, so they run apart.
test-cuda: $(VENV)/built $(VENV)/has-test
	GRADOPS_TEST_CUDA=torch,cupy $(PYTEST) -k cuda $(ARGS)
	GRADOPS_TEST_CUDA=torch,cupy $(PYTEST) tests/slow/cuda/test_*.py $(ARGS)
	GRADOPS_TEST_CUDA=torch $(PYTEST) tests/adapters/test_torch*.py $(ARGS)
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTEST) tests/adapters/test_jax*.py $(ARGS)
	$(BIN)/python examples/min_gru.py
	$(BIN)/python examples/les_miserables.py

test-cuda-without-gpu: $(VENV)/built $(VENV)/has-test $(VENV)/has-cuda
	$(BIN)/python -m pytest -q tests/slow/cuda/test_programs.py $(ARGS)
	GRADOPS_TEST_CUDA=simulated $(PYTEST) tests/slow/cuda/test_runtime.py $(ARGS)

test-peers: $(VENV)/built $(VENV)/has-test $(VENV)/has-peers
	$(BIN)/python -m pytest -q tests/slow/peers/test_*.py $(ARGS)

test-huge: $(VENV)/built $(VENV)/has-test
	$(BIN)/python -m pytest -q tests/slow/huge/test_*.py $(ARGS)

# Python itself is not instrumented, so the runtime is preloaded, and Python's own leaks are ignored.
test-sanitizers: $(VENV)/has-build $(VENV)/has-test
	GRADOPS_SANITIZE=1 $(UNPACK) build/sanitized/site --no-build-isolation .
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32 \
	UBSAN_OPTIONS=print_stacktrace=1 PYTHONPATH=$(abspath build/sanitized/site) \
	$(PYTEST) --capture=sys -m 'not uninstrumented' -k 'not opencl' $(ARGS)

# Oclgrind cannot run the annotations that its own compiler leaves where it inlines.
test-oclgrind: $(VENV)/built $(VENV)/has-test
	PYOPENCL_NO_CACHE=1 oclgrind --data-races --build-options -fno-inline \
		$(BIN)/python -m pytest -q tests/slow/oclgrind/test_kernels.py $(ARGS)
	PYOPENCL_NO_CACHE=1 oclgrind --uninitialized --build-options '-fno-inline -cl-opt-disable' \
		$(BIN)/python -m pytest -q tests/slow/oclgrind/test_uninitialized.py

test-bad-calls: $(VENV)/built $(VENV)/has-test
	GRADOPS_TEST_BAD_CALLS=1000000 $(PYTEST) tests/contracts/test_bad_arguments.py --exhaustive $(ARGS)

test-x86: $(VENV)/built $(VENV)/has-test dist
	$(UNPACK) build/x86_64/site dist/*.whl
	$(PYTEST) tests/slow/processors/test_*.py -k x86_64 $(ARGS)

test-arm: $(VENV)/built $(VENV)/has-test $(VENV)/has-dist
	PYTHON=$(BIN)/python .ci/build-arm build/aarch64
	$(PYTEST) tests/slow/processors/test_*.py -k aarch64 $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint src/gradops/_ext/*/*.pyx src/gradops/_ext/*/*.pxd
	$(BIN)/mypy

docs: $(VENV)/built $(VENV)/has-docs
	$(SPHINX) --builder html docs docs/_build/html
	$(SPHINX) --builder doctest docs docs/_build/doctest

# The wheel is built from the sdist, and auditwheel adds the OpenMP runtime to it.
dist: $(VENV)/has-build $(VENV)/has-dist
	rm -rf dist build/dist
	$(BIN)/python -m build --quiet --no-isolation --outdir build/dist
	$(BIN)/auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist

test-dist: dist
	$(BIN)/python -m zipfile --list dist/*.whl | grep 'gradops.libs/libg\?omp'
	PYTHON=$(PYTHON) .ci/check-install "$$(ls dist/*.whl)[opencl]"
	PYTHON=$(PYTHON) .ci/check-install "$$(ls dist/*.whl)[opencl]" $(OLDEST)

bench: $(VENV)/built $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist docs/_build src/*.egg-info

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/created
	$(INSTALL) --group $*
	touch $@

# Without isolation, build/ is reused and only the kernels that changed are compiled again.
$(VENV)/built: $(SOURCES) $(VENV)/has-build
	@echo "Building gradops; the first time takes a few minutes"
	$(INSTALL) --no-build-isolation .
	touch $@
