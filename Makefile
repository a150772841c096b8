# Each target first makes the environment in .venv, if it is missing or out of date.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.demo
	$(BIN)/harnest compare examples/support_desk --input "I want a refund for order A-1001"

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.dev
	$(BIN)/python benchmarks/all.py

# A real model for the tests in tests/local_model, which are skipped without it. Needs micromamba.
MODEL := .cache/local-model
.PHONY: local-model
local-model: $(MODEL)/llama/bin/llama-server $(MODEL)/smollm2.gguf

$(MODEL)/llama/bin/llama-server:
	micromamba create -q -y -p $(CURDIR)/$(MODEL)/llama -c conda-forge 'llama.cpp=*=cpu*'

$(MODEL)/smollm2.gguf: tests/local_model/convert.py
	$(PYTHON) -m venv $(MODEL)/venv
	$(MODEL)/venv/bin/python -m pip install -q gguf huggingface_hub ml_dtypes numpy safetensors
	$(MODEL)/venv/bin/python $< $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[adk,langgraph]'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ .venv/.demo
