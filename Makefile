PYTHON ?= python3
FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $$($(BIN)/python -c 'from tests.fuzzing.targets import TARGETS; print(*TARGETS)')
BIN := .venv/bin
PROGRAMS := git tcpdump tshark chromium nfdump jq bro-cut softflowd exabgp nft
# A package may be named differently from its program.
PACKAGES := $(patsubst nft,nftables,$(PROGRAMS:bro-cut=bro-aux))
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo console test quick lint programs compiled bench fuzz limits models

# A scan that finds something exits with 1, and the examples are there to be found.
demo: .venv/installed
	$(BIN)/threatsift compile
	$(BIN)/threatsift scan examples; test $$? -eq 1

# The examples go into a memory of their own, which is made anew each time.
console: .venv/installed
	$(INSTALL) --editable ".[serve]"
	$(BIN)/threatsift compile
	rm -rf .venv/examples-state
	$(BIN)/threatsift scan examples --state .venv/examples-state >/dev/null; test $$? -eq 1
	$(BIN)/threatsift serve --state .venv/examples-state $(ARGS)

test:
	$(MAKE) --no-print-directory --jobs 2 programs lint compiled
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: compiled
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

# Else each of the tests' hundreds of processes may compile the source, and both workers the same kernels.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/threatsift compile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tests compare against these programs, and open the report in Chromium. Without apt or root, those skip.
programs:
	@for program in $(PROGRAMS); do command -v $$program >/dev/null || missing=yes; done; \
	if [ -n "$$missing" ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
			$(PACKAGES) python3-doc >/dev/null; \
	fi

bench: .venv/installed-dev
	$(INSTALL) nfstream
	$(BIN)/python -m benchmarks $(ARGS)

# The corpus stays in .fuzz, so each run goes on from the last.
fuzz: export NUMBA_BOUNDSCHECK = 1
fuzz: export POLARS_MAX_THREADS = 1
fuzz: .venv/installed-dev
	$(INSTALL) atheris
	for target in $(FUZZ_TARGETS); do for kernels in --plain ""; do \
		$(BIN)/python -m tests.fuzzing $$kernels $$target .fuzz/$$target -max_total_time=$(FUZZ_SECONDS) || exit; \
	done; done

limits: .venv/installed-dev
	$(BIN)/python -m tests.fuzzing.limits $(ARGS)

models: .venv/installed-dev
	$(BIN)/python -m threatsift.learning.bundling ../shared/data $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch $@
