# Each target sets up .venv as far as it needs to. PYTHON=/path/to/python3.13 chooses its Python.

BIN = .venv/bin
SLOW = tests/slow tests/clients tests/hub tests/deploy
LOCK = $(BIN)/uv pip compile --quiet --universal --python-version 3.13 --generate-hashes \
	--custom-compile-command 'make lock' $(UPGRADE)

.PHONY: demo test test-slow faults lint fuzz accuracy real-clients lock install install-dev
.PHONY: bench bench-proxy bench-chart bench-limits bench-isolation bench-soak bench-big-log bench-hub bench-rest
.NOTPARALLEL:

demo: install
	$(BIN)/seamwitness demo

# Without bytecode files, each of the test processes would compile the SDKs anew.
test: install-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist loadfile $(SLOW:%=--ignore %)

test-slow: install-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist loadfile $(SLOW)

# make faults ARGS="--short --seed 2 kills stall" runs a little of two parts.
faults: install-dev
	PYTHONDONTWRITEBYTECODE= PYTHONPATH=tests $(BIN)/python -m faults $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make fuzz SECONDS=600 runs each target for ten minutes.
SECONDS = 60
fuzz: install-dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python atheris==3.1.0
	PYTHONPATH=tests $(BIN)/python -m fuzzing.fuzz $(SECONDS)

bench: bench-proxy bench-limits bench-isolation bench-rest

# claude-tap and LiteLLM take part if they are on PATH, or with ARGS="--litellm PROGRAM".
RESULTS = .venv/bench.json
bench-proxy: install-dev
	$(BIN)/python benchmarks/proxy.py --save $(RESULTS) $(ARGS)

# Draws the figures of the last bench-proxy.
bench-chart: install-dev
	$(BIN)/python benchmarks/chart.py $(RESULTS) docs/performance.svg

bench-limits: install-dev
	$(BIN)/python benchmarks/limits.py

bench-isolation: install-dev
	$(BIN)/python benchmarks/isolation.py

bench-soak: install-dev
	$(BIN)/python benchmarks/soak.py $(ARGS)

# make bench-big-log CACHE=DIR makes a log of ten million rows there, and keeps it.
bench-big-log: install-dev
	$(BIN)/python benchmarks/biglog.py $(or $(CACHE),$(error Name a folder: CACHE=DIR)) $(ARGS)

# Five million rows, which take about ten minutes to sign and to send.
bench-hub: install-dev
	$(BIN)/python benchmarks/fleet.py $(ARGS)

bench-rest: install-dev
	$(BIN)/python benchmarks/guards.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/workspace.py
	$(BIN)/python benchmarks/kernel.py
	$(BIN)/python benchmarks/diff.py
	$(BIN)/python benchmarks/verify.py
	$(BIN)/python benchmarks/bundles.py
	$(BIN)/python benchmarks/bodies.py
	$(BIN)/python benchmarks/startup.py --views
	$(BIN)/python benchmarks/pages.py

# make accuracy SEED=2 plants other lies.
SEED = 1
accuracy: install-dev
	PYTHONPATH=tests $(BIN)/python -m accuracy --seed $(SEED)

# The real Claude Code, Codex and Gemini CLI, fresh from npm, each under `seamwitness run`.
real-clients: install-dev
	sh tests/real_clients/check.sh

# Keeps the pins that still fit. To move them: make lock UPGRADE=--upgrade
lock: install-dev
	$(LOCK) pyproject.toml -c requirements/limits.in -o requirements/runtime.txt
	$(LOCK) --group build -c requirements/runtime.txt -o requirements/build.txt
	$(LOCK) pyproject.toml --group dev -c requirements/runtime.txt -c requirements/build.txt \
		-o requirements/dev.txt

install:
	@sh requirements/install.sh runtime

install-dev:
	@sh requirements/install.sh dev
