PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/base
	$(BIN)/tallygram generate examples/names.txt --seed 1
	$(BIN)/tallygram generate examples/story.txt -n 3 --seed 3
	$(BIN)/tallygram train examples/names.txt -o bigram.tally --order 2 --smoothing additive
	$(BIN)/tallygram eval bigram.tally examples/names.txt
	$(BIN)/tallygram sample bigram.tally -n 5 --seed 1
	$(BIN)/tallygram tune examples/names.txt -o names.tally

# Files go in order of name. Ordered by their number of tests, the slowest would run last and alone.
test: .venv/dev
	$(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
