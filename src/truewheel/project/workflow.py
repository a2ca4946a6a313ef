"""Makes the GitHub Actions workflow that `init` writes."""

import json
from collections.abc import Sequence

_CHECKOUT = "actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0"
_SETUP_PYTHON = "actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0"
_CACHE = "actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0"
_UPLOAD = "actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2"
_DOWNLOAD = "actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0"

_INSTALL = f"""\
      - uses: {_SETUP_PYTHON}
        with:
          python-version: @PYTHON@
      - run: python -m pip install "${{TRUEWHEEL:?Set the repository variable TRUEWHEEL}}"
"""
_FROM_SDK = """\
      # Put this platform's SDK into $RUNNER_TEMP/sdk before this step: download it, or build it.
      - name: Build, check and verify
        run: truewheel build "$PROJECT" --sdk "$RUNNER_TEMP/sdk" --out-dir dist
"""
_FROM_SOURCE = f"""\
      # Pull requests and branches share built dependencies. A release builds them afresh, so that nothing
      # that another run put into the cache can reach users.
      - uses: {_CACHE}
        with:
          lookup-only: ${{{{ startsWith(github.ref, 'refs/tags/') }}}}
          path: ${{{{ runner.temp }}}}/truewheel
          key: truewheel-${{{{ matrix.platform }}}}-${{{{ hashFiles('**/pyproject.toml') }}}}
      - name: Build, check and verify
        run: truewheel build "$PROJECT" --out-dir dist
        env:
          TRUEWHEEL_CACHE_DIR: ${{{{ runner.temp }}}}/truewheel
      - name: Keep one sdist
        if: strategy.job-index != 0
        run: rm -f dist/*.tar.gz
"""
_WORKFLOW = f"""\
# Builds and verifies a wheel on each system. A tag such as v1.2.3 also publishes them.
# Once: set the repository variable TRUEWHEEL to what pip should install as truewheel, with a pinned
# version, and add this workflow as a trusted publisher on PyPI, with the environment "pypi".
name: Release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions: {{}}

env:
  PROJECT: @PROJECT@
  TRUEWHEEL: ${{{{ vars.TRUEWHEEL }}}}

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build for ${{{{ matrix.platform }}}} and Python ${{{{ matrix.python }}}}
    strategy:
      fail-fast: false
      matrix:
        platform: [linux-x64, linux-arm64, darwin-x64, darwin-arm64, windows-x64]
        python: @PYTHONS@
        include:
          - {{ platform: linux-x64, runner: ubuntu-24.04 }}
          - {{ platform: linux-arm64, runner: ubuntu-24.04-arm }}
          - {{ platform: darwin-x64, runner: macos-15-intel }}
          - {{ platform: darwin-arm64, runner: macos-15 }}
          - {{ platform: windows-x64, runner: windows-2025 }}
    runs-on: ${{{{ matrix.runner }}}}
    permissions:
      contents: read
    env:
      PLATFORM: ${{{{ matrix.platform }}}}
    steps:
      - uses: {_CHECKOUT}
        with:
          persist-credentials: false
{_INSTALL.replace("@PYTHON@", "${{ matrix.python }}")}@BUILD@\
      - uses: {_UPLOAD}
        with:
          name: dist-${{{{ matrix.platform }}}}-${{{{ matrix.python }}}}
          path: dist/
          if-no-files-found: error

  publish:
    name: Publish
    if: startsWith(github.ref, 'refs/tags/')
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # For Trusted Publishing.
      contents: read # For [tool.truewheel], which the checks before the upload read.
    steps:
      - uses: {_CHECKOUT}
        with:
          persist-credentials: false
      - uses: {_DOWNLOAD}
        with:
          pattern: dist-*
          merge-multiple: true
          path: ${{{{ runner.temp }}}}/dist
{_INSTALL.replace("@PYTHON@", '"3.13"')}\
      - run: cd "$PROJECT" && truewheel publish "$RUNNER_TEMP/dist"
"""


def release_workflow(project_folder: str, pythons: Sequence[str], *, needs_sdk: bool) -> str:
    """Return the YAML of a workflow that builds, verifies and publishes the project's wheels."""
    # A JSON string is a YAML string too.
    text = _WORKFLOW.replace("@BUILD@", _FROM_SDK if needs_sdk else _FROM_SOURCE)
    return text.replace("@PYTHONS@", json.dumps(pythons)).replace("@PROJECT@", json.dumps(project_folder))
