PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-ray lint soak bench calibration search-rates bytecode

demo: .venv/.omk  ## Replay a recorded run of a real model. Needs no key
	@echo "Replaying replies that were recorded from SmolLM2-135M-Instruct, served by llama.cpp."
	$(BIN)/omk run examples/short-answers/omk.yaml --replay examples/short-answers/recording.jsonl --fail-on never

test: .venv/.dev bytecode  ## All but the slow tests. Many wait on a process, so four workers suit even two cores
	$(BIN)/pytest -m 'not slow' --numprocesses 4 --dist worksteal

test-slow: .venv/.ray bytecode  ## Ray, sshd, Chromium, the registry, long simulations and the docs. Ray's tests must stay in order
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadfile

test-ray: .venv/.ray  ## A head and two workers, in a network namespace. Needs root and iproute2
	$(BIN)/pytest tests/ports/test_ray.py

soak: .venv/.dev  ## The simulation of Core at 10,000 schedules, and 100 kills of a real run
	OMK_SCHEDULES=10000 OMK_KILLS=100 $(BIN)/pytest tests/chaos -k 'every_schedule or unbroken_result'

bench: .venv/.omk  ## CPU, time and memory, beside a bare loop, promptfoo and Inspect. For options: ARGS=--help
	@$(BIN)/python -m benchmarks.speed $(ARGS)

search-rates: .venv/.dev  ## How often `omk improve` confirms a prompt, on a scripted model. For options: ARGS=--help
	@$(BIN)/python -m benchmarks.improve $(ARGS)

calibration: .venv/.dev  ## How often the verdict errs, on simulated readings. For options: ARGS=--help
	@$(BIN)/python -m benchmarks.calibration $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where PYTHONDONTWRITEBYTECODE is set, each new process would compile omk again.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q omk_runtime omk_stats omk_policy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.omk: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.omk

.venv/.ray: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable '.[ray]'
	touch $@

# Installing Debian's sshd would add a service and an account, so unpack it, with the libraries that are missing.
.venv/sshd: | $(BIN)/python
	rm -rf $@.part && mkdir $@.part
	cd $@.part && apt-get download -qq openssh-server \
		$$(apt-get install --simulate --no-install-recommends openssh-server | awk '/^Inst lib/ {print $$2}')
	cd $@.part && for each in *.deb; do dpkg -x "$$each" . && rm "$$each" || exit; done
	mv $@.part $@

.venv/actionlint: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge actionlint shellcheck
