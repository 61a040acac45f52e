PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt

# On Linux, torch's default build brings about 3 GB of CUDA. `make train CPU=1` takes the CPU build.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
ifeq ($(CPU),1)
INSTALL_TORCH := $(INSTALL) --no-deps --index-url $(TORCH_CPU_INDEX) torch
else
INSTALL_TORCH := @echo "Installing torch. Without a GPU, add CPU=1 to skip about 3 GB of CUDA."
endif

# Compiling every module of every extra is slow, so Python caches just those that we import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test quick lint

train: $(VENV)/.runtime
	$(BIN)/python -m entry.onpolicy env=ant policy=ppo seed=0 $(ARGS)

test: lint
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

quick: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL_TORCH)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL_TORCH)
	$(INSTALL) --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.runtime
