PYTHON ?= python3
VENV ?= .venv
# Name another build of torch here, such as one for your GPU: make demo TORCH=torch
TORCH ?= torch==2.13.0
# How many processes run the tests; 0 runs them in pytest's own.
WORKERS ?= 2
BIN := $(VENV)/bin

# Many tests start a process, which should find its modules compiled.
TESTING := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=
# gpu-check installs nothing. It takes the environment if there is one, and otherwise $(PYTHON).
OFFLINE := HF_HUB_OFFLINE=1 PYTHONPATH=src $(or $(wildcard $(BIN)/python),$(PYTHON))

.PHONY: demo test test-fast gpu-check lint install

demo: $(VENV)/.core
	$(BIN)/mishear demo

test: $(VENV)/.dev
	$(TESTING) $(BIN)/python -m pytest -n $(WORKERS) --dist loadfile

test-fast: $(VENV)/.dev
	$(TESTING) HF_HUB_OFFLINE=1 $(BIN)/python -m pytest -n $(WORKERS) --dist loadfile \
		-m "not real_model and not browser"

gpu-check:
	$(OFFLINE) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no GPU')"
	$(OFFLINE) -m pytest -m "cuda and not real_model" $$(grep -rl --include='test_*.py' mark.cuda tests)
	$(OFFLINE) benchmarks/step.py --device cuda --or-random --batches 1 8 32

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.dev

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@
