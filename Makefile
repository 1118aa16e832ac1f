# The everyday commands. docs/development.md describes them.
SHELL := bash
JOBS ?= $(shell nproc)
# Unity builds halve a clean build; UNITY=OFF makes rebuilding one edited file quicker.
UNITY ?= ON
VENV ?= build/venv
OLD_VENV ?= build/old-venv
WHEEL_TOOLS := build/wheel-tools
SANITIZE_DIR := build/sanitize
RACES_DIR := build/races
CONDA_DIR := $(abspath build/conda)
PORTABLE_DIR := build/portable
# Optimising takes longer than the tests do; only long fuzzing gains from -O1 and from coverage.
SANITIZE_FLAGS ?= -O0
CPP_FILES = $(shell find $(wildcard include src examples python) -name '*.h' -o -name '*.cc')
# Folders count too, since they change when a file is removed.
WHEEL_INPUTS = pyproject.toml README.md $(wildcard build/*.so) \
	$(shell find python -name __pycache__ -prune -o -print)
BUILD_SETTINGS = CMAKE_CXX_COMPILER_LAUNCHER=$(shell command -v ccache) \
	CMAKE_COMPILE_WARNING_AS_ERROR=$(if $(filter true,$(CI)),ON,OFF)
CONFIGURE = cmake -S . -G Ninja -DCMAKE_UNITY_BUILD=$(UNITY) $(addprefix -D,$(BUILD_SETTINGS))
PYTEST = $(VENV)/bin/pytest --numprocesses $(JOBS) --dist loadfile
TEST_STAGES := tools-and-build lint wheel sanitize races tidy end-to-end
# Without cached bytecode, each process of the tests would compile TensorFlow or JAX again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: gpu old-twins portable-wheel build demo check test bench format clean configure-sanitize install-wheel $(TEST_STAGES)

build:
	@scripts/install-packages build
	@$(CONFIGURE) -B build --log-level=WARNING
	@cmake --build build -j $(JOBS)

demo: build
	build/xplainer samples/jax-cpu-train.xplane.pb

# Ninja knows whether it is out of date, and what depends on it is redone only if it changes.
build/xplainer: build ;

wheel: dist/.built

# The Python module is linked against the objects of `make build`.
dist/.built: build/xplainer $(WHEEL_INPUTS) $(WHEEL_TOOLS)/installed
	@rm -rf build/wheel/unrepaired dist
	PATH="$(abspath $(WHEEL_TOOLS))/bin:$$PATH" XPLAINER_BUILT="$(abspath build)" \
	  pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/wheel/unrepaired \
	  -Cbuild-dir=build/wheel $(addprefix -Ccmake.define.,$(BUILD_SETTINGS)) .
	PATH="$(abspath $(WHEEL_TOOLS))/bin:$$PATH" \
	  auditwheel repair --wheel-dir dist build/wheel/unrepaired/*.whl
	@touch $@

# The same wheel from conda-forge's compiler and libraries, which need only glibc 2.28.
portable-wheel: $(CONDA_DIR)/installed $(VENV)/installed build
	@rm -rf $(PORTABLE_DIR)/unrepaired $(PORTABLE_DIR)/dist
	micromamba run -p $(CONDA_DIR) pip wheel --quiet --no-build-isolation --no-deps \
	  --wheel-dir $(PORTABLE_DIR)/unrepaired -Cbuild-dir=$(PORTABLE_DIR)/cmake .
	micromamba run -p $(CONDA_DIR) python python/repair_portable.py repair --strip \
	  --wheel-dir $(PORTABLE_DIR)/dist $(PORTABLE_DIR)/unrepaired/*.whl
	$(VENV)/bin/pytest tests/packaging/on_old_glibc.py

$(CONDA_DIR)/installed: environment.yml python/wheel-tools.txt
	@rm -rf $(CONDA_DIR)
	micromamba create --quiet --yes -p $(CONDA_DIR) --file environment.yml \
	  python=$$(python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
	$(CONDA_DIR)/bin/pip install --quiet --no-compile -r python/wheel-tools.txt
	@touch $@

$(WHEEL_TOOLS)/installed: python/wheel-tools.txt
	python3 -m venv $(WHEEL_TOOLS)
	$(WHEEL_TOOLS)/bin/pip install --quiet --no-compile -r $<
	@touch $@

test:
	@for stage in $(TEST_STAGES); do \
	  began=$$SECONDS; $(MAKE) --no-print-directory $$stage || exit; \
	  echo "== $$stage took $$((SECONDS - began)) s"; \
	done; echo "== all stages took $$SECONDS s"

# pip mostly waits for its downloads, so it runs beside the compiler.
tools-and-build:
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory --jobs 2 $(VENV)/installed build

$(VENV)/installed: tests/requirements.txt
	@scripts/install-packages test
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -r $<
	@touch $@

web/node_modules/.package-lock.json: web/package-lock.json
	@scripts/install-packages build
	cd web && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

lint: $(VENV)/installed web/node_modules/.package-lock.json
	cd web && npm run --silent lint
	scripts/check-layers
	@clang-format-19 --dry-run --Werror $(CPP_FILES)
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/ruff check --quiet .
	$(VENV)/bin/mypy

format: $(VENV)/installed web/node_modules/.package-lock.json
	cd web && npm run --silent format
	@clang-format-19 -i $(CPP_FILES)
	$(VENV)/bin/ruff format --quiet .

configure-sanitize: $(WHEEL_TOOLS)/installed
	@$(CONFIGURE) -B $(SANITIZE_DIR) --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
	  -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS="$(SANITIZE_FLAGS)" \
	  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-19 -DXPLAINER_TESTS=ON -DXPLAINER_SANITIZE=ON \
	  -DXPLAINER_PYTHON=ON -DPython_EXECUTABLE="$(abspath $(WHEEL_TOOLS))/bin/python"

sanitize: configure-sanitize
	@cmake --build $(SANITIZE_DIR) -j $(JOBS) --target checked_programs
	ctest --test-dir $(SANITIZE_DIR) -j $(JOBS) --output-on-failure

races:
	@$(CONFIGURE) -B $(RACES_DIR) --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
	  -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
	  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-19 -DXPLAINER_RACES=ON
	@cmake --build $(RACES_DIR) -j $(JOBS) --target races
	ctest --test-dir $(RACES_DIR) -j $(JOBS) --output-on-failure

tidy: configure-sanitize
	@cmake --build $(SANITIZE_DIR) -j $(JOBS) --target xplainer_proto
	JOBS=$(JOBS) scripts/tidy $(SANITIZE_DIR) '$(ONLY)'

# Tests and benchmarks import the package as users do.
install-wheel: $(VENV)/wheel-installed

$(VENV)/wheel-installed: dist/.built $(VENV)/installed
	@$(VENV)/bin/pip install --quiet --force-reinstall --no-deps dist/*.whl
	@touch $@

check: install-wheel
	$(PYTEST) -m 'not slow' $(ONLY)

end-to-end: install-wheel
	$(PYTEST) $(ONLY)

# The twin runs of `run`, on the oldest frameworks that it supports.
old-twins: build $(VENV)/installed $(OLD_VENV)/installed
	XPLAINER_TWIN_PYTHON="$(abspath $(OLD_VENV))/bin/python" \
	  $(PYTEST) -m 'not recent' tests/run/test_twins_*.py

# For a machine with an NVIDIA GPU, whose Python has pytest, and JAX and PyTorch built for it.
GPU_PYTHON ?= python3
gpu: build
	$(GPU_PYTHON) -m pytest --numprocesses $(JOBS) tests/run/on_gpu.py
	$(GPU_PYTHON) -m benchmarks whatif_gpu

$(OLD_VENV)/installed: tests/old-requirements.txt
	python3 -m venv $(OLD_VENV)
	$(OLD_VENV)/bin/pip install --quiet --no-compile -r $<
	@touch $@

bench: install-wheel
	$(VENV)/bin/python -m benchmarks $(ONLY)

clean:
	rm -rf build dist
