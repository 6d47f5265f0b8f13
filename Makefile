PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDEST := build/oldest

.PHONY: demo test test-oldest lint bench methods reference docs install

demo: $(INSTALLED)
	$(BIN)/merbench run demo

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -n auto --maxprocesses 4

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
