PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: published demo test lint bench fuzz differential real-world backports corpus example-inspireface example-opencv self-check pins lock rigs demo-rigs

demo: .venv/ready
	examples/cvdemo/demo build/demo

test: rigs .venv/ready
	$(BIN)/pytest -n auto --dist loadgroup

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: rigs .venv/ready
	$(BIN)/python -m benchmarks $(ONLY)

real-world: rigs .venv/ready
	$(BIN)/python scripts/edit-system-libraries
	$(BIN)/python scripts/edit-corpus-libraries
	$(BIN)/python scripts/backport-system-libraries

backports: rigs
	scripts/install-rigs backports
	$(BIN)/python scripts/try-backports

fuzz: rigs
	$(BIN)/python scripts/fuzz

differential: rigs
	$(BIN)/python scripts/differential $(if $(COUNT),--count $(COUNT)) $(if $(SEED),--seed $(SEED)) \
		$(if $(TARGET),--target $(TARGET)) $(if $(AGAINST),--against $(AGAINST))

example-inspireface: rigs
	$(BIN)/python scripts/rebuild-inspireface

example-opencv: rigs
	scripts/install-rigs opencv
	$(BIN)/python scripts/try-thumbnailer

published: .venv/ready
	scripts/install-rigs published
	$(BIN)/python scripts/build-published $(ONLY)

self-check: rigs
	scripts/self-check

corpus: rigs
	$(BIN)/python scripts/check-corpus

pins: rigs
	$(BIN)/python scripts/try-pins $(ONLY)

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --generate-hashes --no-header \
		--no-annotate --group dev --output-file requirements.lock pyproject.toml

rigs: .venv/ready
	scripts/install-rigs

demo-rigs:
	scripts/install-rigs demo

.venv/ready: requirements.lock pyproject.toml | demo-rigs
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --require-hashes --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
