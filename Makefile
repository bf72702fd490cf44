# Each target sets up what it needs in a virtual environment. It takes Python 3.10+ and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP_INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD_INPUTS = pyproject.toml setup.py $(wildcard csrc/*/*.hpp statnlp/_core/*.pyx statnlp/_core/*.px[di])

.PHONY: demo test lint sanitize check-sdist cross-compile benchmark install peers clean

demo: install
	$(BIN)/python examples/demo.py

# ARGS goes to pytest, as in: make test ARGS="-k arpa"
test: $(VENV)/.with-test
	$(BIN)/python -m pytest -n auto $(ARGS)

# cython-lint looks for pycodestyle on PATH.
lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/cython-lint statnlp/_core/*.pyx statnlp/_core/*.px[di]
	$(BIN)/mypy
	$(BIN)/lint-imports

# The native code under AddressSanitizer and UBSan. ARGS goes to pytest.
sanitize: $(VENV)/.with-test $(VENV)/.build-tools
	PATH="$(abspath $(BIN)):$$PATH" .ci/sanitized-tests $(ARGS)

# Only the packaging and the oldest dependencies are in question, so the kernels are compiled without optimisation.
check-sdist: $(VENV)/.build-tools
	rm -rf build/sdist
	$(BIN)/python -m build --sdist --outdir build/sdist >/dev/null
	PYTHON=$(PYTHON) STATNLP_DEBUG_FLAGS=-O0 .ci/check-install --oldest build/sdist/*.tar.gz

# Every module for macOS on ARM, from the C++ that the installation left. ARGS names other zig targets.
cross-compile: install
	$(PIP_INSTALL) ziglang
	$(BIN)/python .ci/cross-compile build/cython $(ARGS)

# ARGS goes to the benchmarks, as in: make benchmark ARGS="training --text my.txt"
benchmark: $(VENV)/.with-plot $(VENV)/.with-dask $(VENV)/.with-subword
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/.built

# Other toolkits' Python modules, which tests and benchmarks use if they are there.
# pyctcdecode pins an old NumPy that it does not need.
peers: install
	$(PIP_INSTALL) kenlm kaldilm pocketsphinx nltk pandas pygtrie
	$(PIP_INSTALL) flashlight-text datatrove aiohttp requests fasteners orjson regex tldextract xxhash
	$(PIP_INSTALL) --no-deps pyctcdecode

clean:
	rm -rf build dist statnlp.egg-info statnlp/_core/*.so $(VENV)/.built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.build-tools: | $(BIN)/python
	$(PIP_INSTALL) build "setuptools>=77" "Cython>=3.1"
	@touch $@

# An editable install leaves the compiled modules in the checkout, where the tests look for them.
$(VENV)/.built: $(BUILD_INPUTS) | $(BIN)/python
	@echo "Installing dependencies and compiling statnlp; this takes a few minutes."
	$(PIP_INSTALL) --editable .
	@touch $@

# pip reads the extra from the copy just installed, and so compiles nothing again.
$(VENV)/.with-%: $(VENV)/.built
	$(PIP_INSTALL) "statnlp[$*]"
	@touch $@
