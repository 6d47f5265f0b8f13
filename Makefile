PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDEST := build/oldest
IN_PARALLEL := -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-oldest lint bench methods reference docs install

# Each core has a process of tests, so idle threads must sleep and not spin.
test test-oldest: export OMP_WAIT_POLICY = PASSIVE
test test-oldest: export OPENBLAS_THREAD_TIMEOUT = 4

demo: $(INSTALLED)
	$(BIN)/merbench run demo

test: $(INSTALLED)
	$(BIN)/pytest $(IN_PARALLEL)

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest $(IN_PARALLEL)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/check_interfaces.py
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks

methods: $(INSTALLED)
	sed '/^<!-- The rest is generated/q' docs/methods.md > docs/methods.new
	$(BIN)/merbench list --markdown >> docs/methods.new
	mv docs/methods.new docs/methods.md
	sed "s/^Of [0-9]* methods, .*/$$(grep '^Of [0-9]* methods, ' docs/methods.md)/" README.md > README.new
	mv README.new README.md

reference: $(INSTALLED)
	$(BIN)/python -m tools.reference

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

# Each "name>=version" in pyproject.toml becomes "name==version", so a lower bound must name a real release.
$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/pip install --constraint $(OLDEST)/constraints.txt --editable ".[dev]"
	touch $@
