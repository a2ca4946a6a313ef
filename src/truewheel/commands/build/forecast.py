"""Says what a build would make and download, without doing either."""

import shutil
from collections.abc import Iterator

from truewheel import fetch
from truewheel.commands.build.matrix import NATIVE
from truewheel.commands.build.request import BuildRequest
from truewheel.project.cargo import built_crates
from truewheel.project.cross.rust import rust_to_fetch
from truewheel.project.cross.scripts import installed_runner
from truewheel.project.cross.targets import CrossTarget, host_pythons
from truewheel.project.recipes.toolchain import base_variables
from truewheel.results.build import Download, PlannedTarget
from truewheel.util import venvs
from truewheel.util.versions import dotted


def planned_targets(request: BuildRequest) -> tuple[PlannedTarget, ...]:
    """Return a row for each target, or one for this machine."""
    matrix = request.matrix
    if not matrix.targets:
        pythons = tuple(python if isinstance(python, str) else python.name for python in matrix.interpreters)
        return (PlannedTarget(NATIVE, pythons, "this machine's", "" if request.is_local else "this machine"),)
    return tuple(
        PlannedTarget(target.name, matrix.versions, _compiler(target), _verified_on(target))
        for target in matrix.targets
    )


def needed_bundles(request: BuildRequest) -> list[fetch.Bundle]:
    """Return what building takes: compilers, C libraries, and Pythons for their headers and to run the backend in."""
    matrix, project = request.matrix, request.project
    bundles = [python.bundle for python in matrix.interpreters if not isinstance(python, str)]
    crates = built_crates(project, {}, {}) if matrix.targets else []
    for target in matrix.targets:
        bundles += target.bundles
        bundles += [target.pythons()[version].bundle for version in matrix.versions]
        if not project.libraries:
            bundles += [host_pythons()[version].bundle for version in matrix.versions]
        if crates and (rust := rust_to_fetch(target, crates[0].manifest, base_variables())):
            bundles.append(rust.bundle)
    return list(dict.fromkeys(bundles))


def downloads(request: BuildRequest) -> tuple[Download, ...]:
    """Return the pinned tools that the cache lacks. Which glibc verifying takes depends on the tag, so all count."""
    bundles = [
        *needed_bundles(request),
        *(one for target in request.matrix.targets for one in _to_verify(target, request)),
    ]
    return tuple(Download(one.title, one.size) for one in dict.fromkeys(bundles) if not fetch.is_fetched(one))


def _to_verify(target: CrossTarget, request: BuildRequest) -> Iterator[fetch.Bundle]:
    if target.is_musl:
        return
    if not request.matrix.versions:
        yield next(iter(target.pythons().values())).bundle
    if target.c_library:
        yield from (one.bundle for one in fetch.sysroots(target.platform.arch) if one.glibc <= target.c_library.version)
    if not venvs.find_uv() and (uv := fetch.uv()):
        yield uv.bundle


def _compiler(target: CrossTarget) -> str:
    if not target.c_library:
        return f"GCC {target.compiler.version}, MinGW-w64"
    return f"GCC {target.compiler.version}, {'musl' if target.is_musl else 'glibc'} {dotted(target.c_library.version)}"


def _verified_on(target: CrossTarget) -> str:
    """Say what will run the target's wheels, or what this machine lacks for that."""
    if target.is_windows:
        return "Wine" if installed_runner(target) else "nothing: Wine is not installed"
    if target.is_musl:
        return "musl's loader, which only links" if installed_runner(target) else "nothing: musl is not installed"
    has_qemu = target.emulator or shutil.which(f"qemu-{target.platform.arch}")
    return "its oldest glibc, under QEMU" if has_qemu else "its oldest glibc"
