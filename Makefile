PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks test-schedulers

demo: $(VENV)/.package
	$(BIN)/python -c "import sklearn.datasets as d, zarr; zarr.create_array('out/digits.zarr', data=d.load_digits().data, overwrite=True)"
	$(BIN)/specclust run out/digits.zarr --n-clusters 10 --out out/digits --overwrite

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(VENV)/.dev
	$(BIN)/python notebooks/execute.py

test-schedulers: $(VENV)/.dev
	PYTHON=$(abspath $(BIN))/python tests/schedulers/run

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
