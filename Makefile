KAFKA_PORT ?= 9092
REDIS_PORT ?= 6379
BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
ENVIRONMENT := .venv/.python-$(PYTHON_VERSION)
install_with = $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints $1 --build-constraints $1
compile_to = $(BIN)/uv pip compile pyproject.toml --quiet --upgrade --universal --no-annotate \
	--python $(BIN)/python --custom-compile-command "make constraints" --no-emit-package turnstream --output-file $1

# The tests start hundreds of processes. Without cached bytecode, each would compile its imports for seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast lint install services stop starter check-deploy constraints

demo: services
	@TURNSTREAM_BROKER=127.0.0.1:$(KAFKA_PORT) TURNSTREAM_REDIS_URL=redis://127.0.0.1:$(REDIS_PORT) \
		$(BIN)/python -m deploy.demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-fast: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-deploy:
	promtool check config deploy/monitoring/prometheus.yml
	promtool test rules deploy/monitoring/alerts.test.yaml
	docker-compose -f deploy/compose.yaml --profile monitoring config --quiet
	kubectl kustomize deploy/kubernetes > /dev/null

install: .venv/.everything

services: .venv/.serving
	@$(BIN)/python -m deploy.services start --kafka-port $(KAFKA_PORT) --redis-port $(REDIS_PORT)

stop:
	@if [ -e .venv/.serving ]; then $(BIN)/python -m deploy.services stop; fi

# Pin the latest release of every package. There are two files, because transformers holds tokenizers back.
constraints: | $(ENVIRONMENT)
	$(call compile_to,constraints-serving.txt) --extra parquet --extra s3 --group build --group services
	$(call compile_to,constraints.txt) --extra reproduce --extra benchmark --extra s3 \
		--group build --group services --group dev

$(ENVIRONMENT):
	@python=$$(PYTHON="$(PYTHON)" deploy/find-python.sh) && echo "creating .venv with $$python" && \
		"$$python" -m venv --clear .venv
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	@touch $@

# The demo and the worker need no torch, which is most of the download. A full environment keeps its own pins.
SERVING_CONSTRAINTS = $(if $(wildcard .venv/.everything),constraints.txt,constraints-serving.txt)
.venv/.serving: pyproject.toml constraints-serving.txt $(ENVIRONMENT)
	@echo "installing turnstream"
	@$(call install_with,$(SERVING_CONSTRAINTS)) --editable . --group services
	@touch $@

.venv/.everything: constraints.txt .venv/.serving
	@echo "installing torch and the development tools"
	@$(call install_with,constraints.txt) --editable '.[reproduce,s3]' --group dev
	@touch $@

# CORPORA has one directory for each corpus that docs/starter.md lists.
starter: install
	@test -d "$(CORPORA)" || { echo "usage: make starter CORPORA=DIRECTORY" >&2; exit 1; }
	$(BIN)/python -m training.reproduce.acts.starter $(CORPORA) models/starters/starter
