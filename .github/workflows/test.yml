# Run the README's test command on each system. Tests that need another toolkit or outside data skip.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os != 'Windows'
        run: make test
      - if: runner.os == 'Windows'
        run: pip install -e ".[dev]"
      - if: runner.os == 'Windows'
        run: pytest
