# Each target sets up what it needs, in a virtual environment of the checkout's own.
PYTHON ?= python3
BIN := .venv/bin
# PyTorch's threads would spin on the cores that the other half of the tests needs.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-all test-interop test-tcp lint stubs bench bench-gpu

demo: .venv/.package
	$(BIN)/python examples/demo.py build/demo

test: .venv/.dev
	$(PYTEST) -m "not slow and not interop"

test-all: .venv/.dev
	$(PYTEST) -m "not interop"

# Files to and from real Paddle. Each release has an environment of its own.
test-interop: .venv/.dev .venv-paddle-3.3.1/.paddle .venv-paddle-2.6.2/.paddle .venv-paddlenlp/.paddlenlp
	SAMPAN_PADDLE_3=.venv-paddle-3.3.1/bin/python SAMPAN_PADDLE_2=.venv-paddle-2.6.2/bin/python \
		SAMPAN_PADDLENLP=.venv-paddlenlp/bin/python $(BIN)/pytest -m interop

# Training on two workers that talk as two hosts would: over TCP, with shared memory off.
test-tcp: .venv/.dev
	$(BIN)/pytest --capture no tests/distributed/test_tcp.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/.package
	$(BIN)/python tools/write_stubs.py

# PARTS picks some of them: make bench PARTS="encoders clicks"
bench: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks $(PARTS)

bench-gpu: .venv-gpu/.peers
	.venv-gpu/bin/python -m benchmarks gpu

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.package
	$(BIN)/python $(INSTALL) --no-compile -e ".[dev]"
	touch $@

.venv-paddle-%/.paddle:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) paddlepaddle==$* setuptools "pyarrow<21" \
		$(if $(filter 2.%,$*),"numpy<2")
	touch $@

.venv-paddlenlp/.paddlenlp:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --no-compile paddlepaddle==2.6.2 paddlenlp==2.8.1 setuptools \
		"numpy<2" "pyarrow<21" "aistudio-sdk<0.3" "huggingface-hub<1"
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(INSTALL) -e ".[opencl,serve]" -r benchmarks/requirements.txt
	.venv-bench/bin/python $(INSTALL) --upgrade --no-deps --target .venv-bench/transformers-4 \
		transformers==4.57.1 tokenizers==0.22.1 huggingface-hub==0.36.0
	touch $@

.venv-gpu/.peers: pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python $(INSTALL) -e ".[cuda]" torch==2.13.0 transformers==5.27.1
	touch $@
