# Needs Python 3.14 or later. Choose another with: make demo PYTHON=python3.15
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready
NEW_ENOUGH := import sys; sys.version_info >= (3, 14) or sys.exit

.PHONY: demo ants test test-system lint lock

demo: $(READY)
	$(BIN)/ravenry demo

ants: $(READY)
	$(BIN)/ravenry install-ants

test: $(READY)
	$(BIN)/pytest -m "not system" -n 2 --dist loadgroup

test-system: $(READY)
	$(BIN)/pytest -m system

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy workflow/ravenry scripts
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

# An environment of an older Python cannot be upgraded in place, so it is emptied first.
$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c '$(NEW_ENOUGH)(\
	"Ravenry needs Python 3.14 or later. Name one, as in: make demo PYTHON=python3.15")'
	@$(BIN)/python -c 'import pip; $(NEW_ENOUGH)(1)' 2> /dev/null || \
		$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	$(BIN)/python -m pip install --quiet --require-hashes --no-deps -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

COMPILE := $(BIN)/uv pip compile --no-annotate --no-header --quiet
LOCK := $(COMPILE) --universal --generate-hashes --upgrade
# Replaces the pip section of the conda environment $(1) with the pins on standard input.
pins_into = { sed '/^  - pip:$$/q' $(1); sed 's/^/      - /'; } > envs/.new && mv envs/.new $(1)

# Moves every library to its latest release. Raise the lower bounds in pyproject.toml to match.
lock: SHELL := bash
lock: .SHELLFLAGS := -o pipefail -c
lock:
	$(LOCK) pyproject.toml --extra dev --python-version 3.14 --output-file requirements.lock
	echo antspyx | $(LOCK) - --python-version 3.11 --output-file envs/ants.lock
	printf '%s\n' snakemake snakemake-executor-plugin-slurm uv | $(COMPILE) pyproject.toml \
		--constraints requirements.lock --excludes - --python-version 3.14 | \
		$(call pins_into,envs/ravenry.yaml)
	echo antspyx | $(COMPILE) - --constraints envs/ants.lock --python-version 3.13 | \
		$(call pins_into,envs/ants.yaml)
