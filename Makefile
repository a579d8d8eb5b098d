# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints/pinned.txt
EXTRAS ?= dev
MODAL ?= 0.4.2.1
BIN := $(VENV)/bin
PEERS := $(VENV)/.peers-$(MODAL)
PIP := $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)

.PHONY: demo test test-all lint docs

demo: $(VENV)/.examples
	$(BIN)/python examples/quickstart.py

test: MARKS ?= not long
test test-all: $(VENV)/.$(EXTRAS) $(PEERS)
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup -m "$(MARKS)" $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev $(PEERS)
	$(BIN)/sphinx-build -q -W --keep-going docs docs/_build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# modAL pins an old skorch, and bmdal_reg wants data tools, that the parts we use do not need.
$(PEERS): | $(BIN)/python
	$(PIP) --no-deps modAL-python==$(MODAL) bmdal_reg==3.0.2
	rm -f $(VENV)/.peers-*
	touch $@

$(VENV)/.examples $(VENV)/.test $(VENV)/.dev: $(VENV)/.%: setup.cfg $(CONSTRAINTS) | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@
