# Every target does its own set-up. To choose the interpreter: make test PYTHON=python3.13

ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif

VENV := .venv
BIN := $(VENV)/$(SCRIPTS)
READY := $(VENV)/.ready
FRESH := build/constraints-venv
WHEEL := build/wheel
WHEEL_TOOLS := auditwheel build twine

# Worded so that even Python 2 can run it.
REQUIRE_PYTHON = "$(PYTHON)" -c "import sys; sys.version_info >= (3, 11) or sys.exit(\
	'Zebra needs Python 3.11 or newer, and this is %d.%d\n  fix: name a newer one, as in: make test PYTHON=python3.13'\
	% sys.version_info[:2])"

.PHONY: help test quick exhaustive wheel demo docs bench constraints

help:
	@echo make test: lint, check types and imports, and run the tests
	@echo make quick: run the tests that need no server and little time
	@echo make exhaustive: run the further seeds and combinations of the tests
	@echo make wheel: on Linux, build an sdist and a wheel for PyPI in dist, and try the wheel
	@echo make demo: make up two weeks of logs, load them and serve the dashboard
	@echo make docs: write the reference pages from the code
	@echo make bench: run the benchmarks, with any options in ARGS
	@echo make constraints: pin the newest dependencies in constraints.txt

test: $(READY)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/python" -m compileall -q src
	"$(BIN)/pytest" -n auto --dist loadfile -m "not exhaustive"

quick: $(READY)
	"$(BIN)/pytest" -n auto --dist loadfile -m "not slow and not exhaustive"

exhaustive: $(READY)
	"$(BIN)/pytest" -n auto --dist loadfile -m exhaustive

# The wheel is built from the sdist. auditwheel gives it the manylinux tag that its kernel is fit for.
wheel:
	@$(REQUIRE_PYTHON)
	rm -rf $(WHEEL) dist
	"$(PYTHON)" -m venv $(WHEEL)/tools
	$(WHEEL)/tools/bin/pip install --quiet --no-compile -c constraints.txt $(WHEEL_TOOLS)
	$(WHEEL)/tools/bin/python -m build --quiet --outdir $(WHEEL)
	$(WHEEL)/tools/bin/auditwheel repair --patcher none --wheel-dir dist $(WHEEL)/*.whl
	mv $(WHEEL)/*.tar.gz dist
	$(WHEEL)/tools/bin/twine check --strict dist/*
	"$(PYTHON)" -m venv --without-pip $(WHEEL)/user
	$(WHEEL)/tools/bin/pip --python $(WHEEL)/user install --quiet --no-compile -c constraints.txt dist/*manylinux*.whl
	$(WHEEL)/user/bin/python -I tests/wheel/main_job.py

demo: $(READY)
	"$(BIN)/zebra" demo

docs: $(READY)
	"$(BIN)/python" docs/generate.py

bench: $(READY)
	"$(BIN)/python" -m benchmarks $(ARGS)

constraints:
	@$(REQUIRE_PYTHON)
	"$(PYTHON)" -m venv --clear $(FRESH)
	"$(FRESH)/$(SCRIPTS)/python" -m pip install --quiet -e ".[dev]" $(WHEEL_TOOLS)
	"$(FRESH)/$(SCRIPTS)/python" -m pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

# Looks for pip, because a failed `venv` leaves a folder and a python behind.
$(READY): pyproject.toml constraints.txt hatch_build.py $(wildcard src/zebralog/native/*.[ch])
ifeq ($(wildcard $(BIN)/pip*),)
	@$(REQUIRE_PYTHON)
	"$(PYTHON)" -m venv $(VENV)
endif
	"$(BIN)/python" -m pip install --quiet -c constraints.txt -e ".[dev]"
	@echo ready > "$@"
