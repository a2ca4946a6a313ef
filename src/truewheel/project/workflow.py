"""Makes the GitHub Actions workflow that `init` writes."""

import json
from dataclasses import dataclass
from typing import NamedTuple

RUNNERS = {
    "linux-x64": "ubuntu-24.04",
    "linux-arm64": "ubuntu-24.04-arm",
    "linux-musl-x64": "ubuntu-24.04",
    "darwin-x64": "macos-15-intel",
    "darwin-arm64": "macos-15",
    "windows-x64": "windows-2025",
}
# The platforms that an x86-64 runner builds for with `--target`.
TARGETS = {"linux-x64": "linux-x86_64", "linux-arm64": "linux-aarch64", "linux-musl-x64": "musllinux-x86_64"}

_CHECKOUT = "actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2"
_SETUP_PYTHON = "actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0"
_CACHE = "actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5"
_UPLOAD = "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1"
_DOWNLOAD = "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1"
_MICROMAMBA = "mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0"


class Job(NamedTuple):
    """One build: a key of `RUNNERS`, and a Python version such as "3.14t"."""

    platform: str
    python: str


@dataclass(frozen=True)
class WorkflowPlan:
    """What a project needs of its workflow."""

    project_folder: str  # From the repository's root.
    jobs: tuple[Job, ...]
    targeted: frozenset[Job]  # Those that use `--target`. The others use their runner's own compiler and Python.
    truewheel_url: str  # Where pip gets truewheel. If it is empty, a repository variable says.
    needs_sdk: bool
    is_rust: bool
    is_meson: bool
    needs_history: bool  # Whether the version comes from git's tags.
    has_submodules: bool
    has_lfs: bool


_HEAD = """\
# Builds and verifies a wheel on each system. A tag such as v1.2.3 also publishes them.
# Before the first tag, add this workflow as a trusted publisher on PyPI, with the environment "pypi".
name: Release

on:
  push:
    branches: [main, master]
    tags: ["v*"]
  pull_request:

permissions: {}

defaults:
  run:
    shell: bash

env:
  # A URL that pip installs truewheel from, like git+https://HOST/truewheel@COMMIT. It is not on PyPI.
"""
_BUILD_JOB = """
jobs:
  build:
    name: Build for ${{ matrix.platform }} and Python ${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
"""
_CHECK_OUT = f"""\
    steps:
      - uses: {_CHECKOUT}
        with:
          persist-credentials: false
"""
_TARGET_PYTHON = f"""\
      - uses: {_SETUP_PYTHON}
        id: target
        if: matrix.target == 'native'
        with:
          python-version: ${{{{ matrix.python }}}}
          allow-prereleases: true
"""
# With `NAME @ URL`, pip never asks an index for the name, whatever the variable holds.
_INSTALL = f"""\
      - uses: {_SETUP_PYTHON}
        with:
          python-version: "3.13"
      - name: Install truewheel
        run: python -m pip install "truewheel @ ${{TRUEWHEEL:?Set the repository variable TRUEWHEEL to a URL}}"
"""
_GET_SDK = """\
      - name: Download the SDK
        run: |
          file="$RUNNER_TEMP/sdk/$(basename "${URL%%[?]*}")"
          curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$file" \\
            "${URL:?Give this platform an sdk in the matrix of release.yml}"
          found=$(python -c 'import hashlib, sys; print(hashlib.file_digest(sys.stdin.buffer, "sha256").hexdigest(), end="")' < "$file")
          [ "$found" = "$SHA256" ] || { echo "The SDK's SHA-256 is $found, which is not the one in release.yml"; exit 1; }
        env:
          URL: ${{ matrix.sdk }}
          SHA256: ${{ matrix.sha256 }}
"""  # noqa: E501
_GET_TOOLS = f"""\
      # There is no Python for musl to fetch, so its wheel is linked by musl's loader, but not imported or tested.
      - name: Install what verifies the wheels
        if: matrix.target != 'native'
        run: sudo apt-get update && sudo apt-get install --yes qemu-user musl
      # For `toolchain = "conda"`, which compiles for an older glibc than the runner's.
      - uses: {_MICROMAMBA}
        if: runner.os == 'Linux' && matrix.target == 'native'
        with:
          micromamba-version: 2.9.0-0
          init-shell: none
      # Pull requests and branches share built dependencies. A release builds them afresh, so that nothing
      # that another run put into the cache can reach users.
      - uses: {_CACHE}
        with:
          lookup-only: ${{{{ startsWith(github.ref, 'refs/tags/') }}}}
          path: ${{{{ runner.temp }}}}/truewheel
          key: truewheel-${{{{ matrix.platform }}}}-${{{{ hashFiles('**/pyproject.toml') }}}}
"""
_GET_LIBCLANG = """\
      - name: Install libclang, for crates that generate bindings
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes clang libclang-dev
"""
_BUILD = """\
      - name: Build, check and verify
        run: truewheel build "./$PROJECT" --target "$TARGET" --python "$TARGET_PYTHON" -o "$RUNNER_TEMP/dist"@OPTIONS@
        env:
          TARGET: ${{ matrix.target }}
          TARGET_PYTHON: ${{ steps.target.outputs.python-path || matrix.python }}
          TRUEWHEEL_CACHE_DIR: ${{ runner.temp }}/truewheel
"""
_PUBLISH_JOB = f"""\
      - uses: {_UPLOAD}
        with:
          name: dist-${{{{ matrix.platform }}}}-${{{{ matrix.python }}}}
          path: ${{{{ runner.temp }}}}/dist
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
{_CHECK_OUT}\
      # Each into its own folder: every job makes an sdist, and merging would write them over one another at once.
      - uses: {_DOWNLOAD}
        with:
          pattern: dist-*
          path: ${{{{ runner.temp }}}}/artifacts
      - name: Keep the first file of each name
        run: |
          mkdir "$RUNNER_TEMP/release"
          find "$RUNNER_TEMP/artifacts" -name '*.whl' -o -name '*.tar.gz' | sort | while read -r file; do
            [ -e "$RUNNER_TEMP/release/${{file##*/}}" ] || mv "$file" "$RUNNER_TEMP/release"
          done
{_INSTALL}\
      - name: Publish
        run: cd "./$PROJECT" && truewheel publish "$RUNNER_TEMP/release"
"""


def release_workflow(plan: WorkflowPlan) -> str:
    """Return the YAML of a workflow that builds, verifies and publishes the project's wheels."""
    url = _text(plan.truewheel_url) if plan.truewheel_url else "${{ vars.TRUEWHEEL }}"
    parts = [_HEAD, f"  TRUEWHEEL: {url}\n  PROJECT: {_text(plan.project_folder)}\n", _BUILD_JOB, _matrix(plan)]
    checkout = {
        "fetch-depth: 0": plan.needs_history,
        "submodules: recursive": plan.has_submodules,
        "lfs: true": plan.has_lfs,
    }
    parts += [_CHECK_OUT, *(f"          {line}\n" for line, is_needed in checkout.items() if is_needed)]
    parts += [_TARGET_PYTHON, _INSTALL, _GET_SDK if plan.needs_sdk else _GET_TOOLS]
    if plan.is_rust:
        parts.append(_GET_LIBCLANG)
    options = ' --sdk "$RUNNER_TEMP"/sdk/*' if plan.needs_sdk else ""
    if plan.is_meson:
        parts.append(
            "      # Without --vsenv, Meson takes the MinGW on a Windows runner's PATH. Elsewhere it does nothing.\n"
        )
        options += " -C setup-args=--vsenv"
    return "".join([*parts, _BUILD.replace("@OPTIONS@", options), _PUBLISH_JOB])


def _matrix(plan: WorkflowPlan) -> str:
    platforms = [platform for platform in RUNNERS if any(job.platform == platform for job in plan.jobs)]
    pythons = list(dict.fromkeys(job.python for job in plan.jobs))
    lines = [f"platform: [{', '.join(platforms)}]", f"python: {json.dumps(pythons)}"]
    if unwanted := [Job(p, python) for p in platforms for python in pythons if Job(p, python) not in plan.jobs]:
        lines += ["exclude:", *(f'  - {{ platform: {job.platform}, python: "{job.python}" }}' for job in unwanted)]
    sdk = ""
    if plan.needs_sdk:
        lines.append("# `sdk` is the URL of a .zip or .tar.gz with that platform's SDK, and `sha256` is its hash.")
        sdk = ', sdk: "", sha256: ""'
    targeted = {job.platform for job in plan.targeted}
    lines.append("include:")
    lines += [f"  - {{ platform: {name}, {_builder(name, is_targeted=name in targeted)}{sdk} }}" for name in platforms]
    if others := [job for job in plan.jobs if job.platform in targeted and job not in plan.targeted]:
        lines.append("  # truewheel cannot fetch these Pythons.")
        for job in others:
            builder = _builder(job.platform, is_targeted=False)
            lines.append(f'  - {{ platform: {job.platform}, python: "{job.python}", {builder} }}')
    return "".join(f"        {line}\n" for line in lines)


def _builder(platform: str, *, is_targeted: bool) -> str:
    if is_targeted:
        return f"runner: {RUNNERS['linux-x64']}, target: {TARGETS[platform]}"
    return f"runner: {RUNNERS[platform]}, target: native"


def _text(value: str) -> str:
    """Quote a string for YAML, whose strings include JSON's, so that GitHub finds no expression of its own in it."""
    return json.dumps(value.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
