# Python 3.15 and make are all that these need.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := crawler estimation cli
# A strict editable install links each file, so a new file calls for a new install.
DIRECTORIES := $(shell find $(SOURCE) -type d -not -name __pycache__)

# Installs skip compiling, so each module must be cached when it is first used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-export test-real test-models test-install lint docs

demo: $(VENV)/installed
	$(BIN)/adjustedwalk demo

test: $(VENV)/installed-tools
	$(BIN)/pytest --numprocesses auto

# Needs Linux, micromamba and a C++ compiler. The servers run with no network but loopback.
SERVERS ?= $(CURDIR)/.cache/servers
test-real: $(VENV)/installed-tools
	tests/real_servers/install.sh $(SERVERS)
	ADJUSTEDWALK_SERVERS=$(SERVERS) tests/real_servers/isolated.sh $(BIN)/pytest -m real_server tests/real_servers

# Downloads PyTorch and two small models.
test-models: $(VENV)/installed-tools
	$(INSTALL) --editable '.[embeddings]' 'transformers[serving]'
	$(BIN)/pytest -m real_model tests/real_models

# Needs Rscript on the PATH, with the survey package.
test-export: $(VENV)/installed-tools
	$(BIN)/pip install --quiet svy
	$(BIN)/pytest -m survey_software tests/crawler/services/transfer

lint: $(VENV)/installed-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict $(SOURCE)
	$(BIN)/lint-imports

docs: $(VENV)/installed-tools
	$(BIN)/python -m tools.generate_references

# Installs the last commit, not the working tree.
test-install:
	PYTHON=$(PYTHON) tests/install.sh

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

INSTALL := $(BIN)/pip install --quiet --no-compile --config-settings editable_mode=strict

$(VENV)/installed: pyproject.toml $(DIRECTORIES) | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-tools: pyproject.toml $(DIRECTORIES) | $(BIN)/pip
	$(INSTALL) --editable '.[test,lint]'
	touch $@ $(VENV)/installed
