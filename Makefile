PYTHON ?= python3
VENV ?= .venv
HPE_DATA ?= ../shared
RENDERED ?= $(VENV)/rendered-homes
BIN := $(VENV)/bin

.PHONY: demo test lint bench bench-homes bench-scale soak

demo: $(VENV)/.installed
	$(BIN)/hpe demo

test: $(VENV)/.developer
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy hpe
	$(BIN)/lint-imports

bench: $(VENV)/.installed $(VENV)/mediapipe/.installed
	$(BIN)/python -m pip install --quiet --editable ".[stage]"
	$(BIN)/python -m benchmarks.speed --mediapipe $(VENV)/mediapipe/bin/python

bench-homes: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[stage]"
	$(BIN)/hpe stage $(RENDERED) --assets $(HPE_DATA)/makehuman --seed 9000 --homes 30 --minutes 1
	$(BIN)/hpe evaluate rendered $(RENDERED)

bench-scale: $(VENV)/.installed
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.scale

soak: $(VENV)/.installed
	$(BIN)/python -m benchmarks.soak

$(BIN)/python:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; (3, 11) <= v <= (3, 14) or sys.exit(\
		"hpe needs Python 3.11 to 3.14, and $(PYTHON) is %d.%d. Name another: make PYTHON=python3.14" % v)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developer: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev,papers,s3,sftp,yunet]"
	touch $@

# MediaPipe needs older NumPy and OpenCV than we do.
$(VENV)/mediapipe/.installed:
	$(PYTHON) -m venv $(VENV)/mediapipe
	$(VENV)/mediapipe/bin/python -m pip install --quiet mediapipe==0.10.21 av
	touch $@
