name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  everything:
    name: All tests, on Debian
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    container:
      image: rust:1-bookworm # zizmor: ignore[unpinned-images] It only runs tests, with no secrets.
      options: --privileged # The clean rooms need namespaces.
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2 # zizmor: ignore[unpinned-uses] As above.
      - run: .ci/run

  native:
    name: Really load the output on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.13"
      - run: python -m pip install --require-hashes --requirement requirements.lock
      - run: python -m pip install --no-deps --no-build-isolation .
      - run: python -m pytest tests/native tests/platforms/windows/test_hook.py
