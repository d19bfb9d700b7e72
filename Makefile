# Needs only Python 3.11 to 3.13. Choose another with: make demo PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready

.PHONY: demo test test-system lint lock

demo: $(READY)
	$(BIN)/ravenry demo

test: $(READY)
	$(BIN)/pytest -m "not system" -n 2 --dist loadgroup

test-system: $(READY)
	$(BIN)/pytest -m system

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy workflow/ravenry scripts

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit(\
	"Ravenry needs Python 3.11 to 3.13. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --require-hashes --no-deps -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# After a change of dependencies. Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--generate-hashes --no-annotate --no-header --quiet --output-file requirements.lock
	sed '/^  - pip:$$/q' envs/ravenry.yaml > envs/.new
	printf 'snakemake\nsnakemake-executor-plugin-slurm\n' | \
		uv pip compile pyproject.toml --constraints requirements.lock --excludes - \
		--python-version 3.12 --no-annotate --no-header --quiet | sed 's/^/      - /' >> envs/.new
	mv envs/.new envs/ravenry.yaml
