PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.omk  ## Replay a recorded run of a real model. Needs no key
	$(BIN)/omk run examples/capitals/omk.yaml --replay examples/capitals/recording.jsonl --fail-on never

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.omk: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.omk
