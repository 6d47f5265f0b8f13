PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench methods install

demo: $(INSTALLED)
	$(BIN)/merbench run demo

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks

methods: $(INSTALLED)
	sed '/^<!-- The rest is generated/q' docs/methods.md > docs/methods.new
	$(BIN)/merbench list --markdown >> docs/methods.new
	mv docs/methods.new docs/methods.md

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
