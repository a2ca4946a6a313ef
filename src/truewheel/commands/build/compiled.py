"""Builds the wheels of a project whose own backend compiles it."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from truewheel.commands.build.finish import build_sdist, finish_wheel
from truewheel.commands.build.request import BuildRequest
from truewheel.commands.verify.clean_env import prepare_clean_env
from truewheel.commands.verify.runtime import Runtime
from truewheel.errors import Finding, new_finding
from truewheel.project.frontend import Backend
from truewheel.project.native import build_native
from truewheel.results import Built
from truewheel.util import processes
from truewheel.wheel.wheelfile import parse_name


def compiled_distributions(request: BuildRequest, scratch: Path, logs: Path) -> Iterator[Built]:
    """Build a wheel for each Python that cannot use an earlier one, and the sdist."""
    project = request.project
    native = build_native(
        project, request.settings, variant=None, progress=request.progress, for_release=not request.is_local, logs=logs
    )
    settings = native.with_prefixes_searched(request.settings)
    waiting = list(dict.fromkeys(request.pythons or [sys.executable]))
    wheels: list[Built] = []
    sdists: list[Built] = []
    while waiting:
        python, folder = waiting.pop(0), scratch / f"python{len(wheels)}"
        folder.mkdir()
        backend = request.backend(python, native.variables, folder / "env", logs)
        if not wheels:  # Before the build leaves files in the project's folder for the sdist to take in.
            sdists = build_sdist(request, backend, project.root, scratch)
        wheel = backend.build("wheel", project.root, folder / "wheel")
        # An abi3 wheel serves later Pythons too, but not the free-threaded ones.
        served = [other for other in waiting if _can_import(other, wheel, folder)]
        waiting = [other for other in waiting if other not in served]
        if request.pythons and not _can_import(python, wheel, folder):
            cause = f"was built with {python}, which cannot install a wheel with that Python tag"
            hint = "Free-threaded Python has no abi3: have the backend use the limited API only for the others."
            wheels.append(Built(wheel.name, wheel, "failed", (new_finding("python-tag", wheel.name, cause, hint),)))
            continue
        linked = native.linked_components(request.config_settings)
        finished = finish_wheel(request, wheel, settings, linked, [python, *served], folder)
        findings = (_with_compile_hint(finding, backend) for finding in finished.findings)
        wheels.append(replace(finished, findings=tuple(findings)))
    yield from wheels
    if all(wheel.status != "failed" for wheel in wheels):
        yield from sdists


def _with_compile_hint(finding: Finding, backend: Backend) -> Finding:
    """Explain a platform's wheel with no native code: many projects fall back on Python if they cannot compile."""
    if finding.code != "no-binaries":
        return finding
    hint = f"The extension may have failed to compile, and been left out. {backend.advice()}"
    return replace(finding, hint=hint)


def _can_import(python: str, wheel: Path, scratch: Path) -> bool:
    """Return whether a wheel's Python and ABI tags admit an interpreter, whatever platform it was built for."""
    clean_env = prepare_clean_env(scratch, Runtime(python), processes.Scope())
    return clean_env.describe_python().takes_python_tags(parse_name(wheel))
