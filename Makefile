PYTHON ?= python3
PORT ?= 3000
DEVICE ?= cuda
BIN := .venv/bin
PINS := requirements/constraints.txt
PIP := -m pip install --quiet --disable-pip-version-check --constraint $(PINS)
INSTALL := $(BIN)/python $(PIP)
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command "make pins"
PYTEST := OMP_NUM_THREADS=1 LOKY_MAX_CPU_COUNT=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 \
	--dist loadfile
QUICK_TESTS := tests/detectors tests/oodgate/data tests/oodgate/imaging tests/oodgate/test_*.py \
	tests/calibration/thresholds tests/service/shift tests/release \
	tests/docs/test_text.py tests/deploy --ignore tests/oodgate/imaging/sandbox

export ORT_DISABLE_TELEMETRY := 1
export BENTOML_DO_NOT_TRACK := True

.PHONY: demo check test lint pins speed gpu-check

demo: .venv/.demo
	@$(BIN)/oodgate demo --port $(PORT)

check: lint
	$(PYTEST) $(QUICK_TESTS)

test: .venv/.test
	$(PYTEST)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A missed target fails the run, once all have printed their figures.
speed: .venv/.test
	work=$$(mktemp -d); trap 'rm -r "$$work"' EXIT; status=0; \
	for script in "ratios --work $$work" large_series "scaling --work $$work"; do \
		$(BIN)/python -u -m load_tests.speed.$$script || status=1; done; exit $$status

# In an environment of its own, since the two ONNX Runtimes overwrite each other.
gpu-check: .venv/gpu/.installed
	.venv/gpu/bin/python -m load_tests.speed.gpu_check --device $(DEVICE)

# After a change to pyproject.toml. `make pins UPGRADE=--upgrade` moves to the newest versions.
pins: .venv/.test
	$(COMPILE) --all-extras $(UPGRADE) --output-file $(PINS)
	$(COMPILE) --extra cpu --extra dicom --extra postgres --constraint $(PINS) --output-file requirements/bento.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("oodgate needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) --editable '.[cpu,demo]'
	@touch $@

.venv/.test: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) --editable '.[cpu,demo,dicom,openvino,postgres,prompts,load,gpl-codecs,dev]'
	$(BIN)/python -m pip uninstall --quiet --yes openvino-telemetry
	@touch $@ .venv/.demo

.venv/gpu/.installed: pyproject.toml $(PINS) | $(BIN)/python
	$(BIN)/python -m venv .venv/gpu
	.venv/gpu/bin/python $(PIP) --editable '.[gpu,torch]'
	@touch $@
