"""Builds the wheels of a project whose own backend compiles it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from truewheel.commands.build.finish import build_sdist, finish_wheel
from truewheel.commands.build.pythons import build_pythons
from truewheel.commands.build.request import BuildRequest
from truewheel.commands.build.targeted import log_folder, request_for
from truewheel.errors import Finding, TruewheelError, UsageError, new_finding
from truewheel.project.cross.targets import CrossTarget
from truewheel.project.frontend import Backend
from truewheel.project.native import build_native
from truewheel.results.build import Built


@dataclass
class _Made:
    """What has been built so far."""

    wheels: list[Built] = field(default_factory=list)
    sdists: list[Built] | None = None


def compiled_distributions(request: BuildRequest, scratch: Path, logs: Path) -> Iterator[Built]:
    """Build each target's wheels, and the sdist. A target that fails does not stop the others."""
    made = _Made()
    if not request.matrix.targets:
        _build_wheels(request, None, made, scratch, logs)
    for target in request.matrix.targets:
        try:
            _build_wheels(request_for(request, target), target, made, scratch / target.name, log_folder(logs, target))
        except UsageError:
            raise
        except TruewheelError as error:
            done = {python for wheel in made.wheels if wheel.target == target.name for python in wheel.pythons}
            left = tuple(version for version in request.matrix.versions if version not in done)
            failed = Built(f"the wheel for {target.name}", None, "failed", error.findings)
            made.wheels.append(replace(failed, target=target.name, pythons=left))
    yield from made.wheels
    if all(wheel.status != "failed" for wheel in made.wheels):
        yield from made.sdists or ()


def _build_wheels(request: BuildRequest, target: CrossTarget | None, made: _Made, scratch: Path, logs: Path) -> None:
    """Add to `made` a wheel for each Python that cannot use an earlier one."""
    project = request.project
    native = build_native(
        project, request.settings, None, request.progress, for_release=not request.is_local, logs=logs, target=target
    )
    settings = native.with_prefixes_searched(request.settings)
    waiting = build_pythons(request, target)
    while waiting:
        python, folder = waiting.pop(0), scratch / f"python{len(made.wheels)}"
        folder.mkdir(parents=True)
        backend = python.backend(request, native, folder, logs)
        if made.sdists is None:  # Before the build leaves files in the project's folder for the sdist to take in.
            made.sdists = build_sdist(request, backend, project.root, scratch)
        wheel = backend.build("wheel", project.root, folder / "wheel")
        # An abi3 wheel serves later Pythons too, but not the free-threaded ones.
        served = [other for other in waiting if other.can_import(wheel)]
        waiting = [other for other in waiting if other not in served]
        names = tuple(one.name for one in (python, *served))
        if (target or request.matrix.interpreters) and not python.can_import(wheel):
            cause = f"was built for {python.name}, which cannot install a wheel with that Python tag"
            hint = "Free-threaded Python has no abi3: have the backend use the limited API only for the others."
            built = Built(wheel.name, wheel, "failed", (new_finding("python-tag", wheel.name, cause, hint),))
        else:
            linked = native.linked_components(request.config_settings)
            built = finish_wheel(request, wheel, settings, linked, names, folder)
            built = replace(built, findings=tuple(_with_compile_hint(finding, backend) for finding in built.findings))
        made.wheels.append(replace(built, target=target.name if target else "", pythons=names))


def _with_compile_hint(finding: Finding, backend: Backend) -> Finding:
    """Explain a platform's wheel with no native code: many projects fall back on Python if they cannot compile."""
    if finding.code != "no-binaries":
        return finding
    hint = f"The extension may have failed to compile, and been left out. {backend.advice()}"
    return replace(finding, hint=hint)
