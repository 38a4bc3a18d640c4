PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export DENO_NO_UPDATE_CHECK := 1

.PHONY: demo test gpu lint install install-dev

demo: install
	$(BIN)/python -m bench

test: install-dev
	$(BIN)/pytest -n 2

gpu: install-dev
	$(BIN)/pytest tests/test_gpu.py -k on_the_gpu
	$(BIN)/python perf/training.py $${BENCH_DATA:-data} runs/gpu-$$(date +%s) --plan gpu --seeds 1

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deno lint
	$(BIN)/deno fmt --check
	$(BIN)/deno check bench/serve/static

install: $(VENV)/installed
install-dev: $(VENV)/installed-dev

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# The peers' own dependencies would replace the headless OpenCV with one that needs libGL.
$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps ultralytics==8.4.277 ultralytics-thop evalutils==0.4.2 sahi
	touch $@
