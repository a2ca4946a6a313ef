"""Builds a ctypes wrapper's wheels, from SDKs or from the recipes of its libraries."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from truewheel.commands.build.cures import with_cures_by_system
from truewheel.commands.build.finish import build_sdist, finish_wheel
from truewheel.commands.build.request import BuildRequest
from truewheel.config.component import Component
from truewheel.errors import TruewheelError, UsageError, problem
from truewheel.platforms.building import BuildTarget
from truewheel.project import frontend
from truewheel.project.native import build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdk.credits import bundled_owners, sdk_components
from truewheel.project.sdk.find import find_slices, for_this_machine
from truewheel.project.sdk.versions import (
    decide_versions,
    require_real_version,
    version_mismatches,
)
from truewheel.project.sdk.wrap import sdk_settings, wrap
from truewheel.project.staging import stage
from truewheel.results import Built
from truewheel.wheel.wheelfile import parse_name


def wrapper_distributions(request: BuildRequest, scratch: Path, logs: Path) -> Iterator[Built]:
    """Build a ctypes wrapper once, and make a wheel of it for each platform's libraries."""
    project, settings = request.project, request.settings
    linked: list[Component] = []
    if request.sdks:
        slices = find_slices(request.sdks, project.libraries, scratch)
        if request.is_local:
            slices = for_this_machine(slices, request.sdks)
    else:
        native = build_native(
            project, settings, request.variant, request.progress, for_release=not request.is_local, logs=logs
        )
        target, libraries = native.built_libraries(scratch)
        slices = {target: libraries}
        settings = native.with_prefixes_searched(settings)
        linked = native.linked_components({})
    found = [library for libraries in slices.values() for library in libraries.values()]
    versions = decide_versions(project, found)

    source = stage(project, scratch / "source", versions, request.sdks, request.out_dir)
    backend = request.backend(None, base_variables(), scratch / "env", logs)
    pure = backend.build("wheel", source, scratch / "pure")
    name = parse_name(pure)
    if not request.is_local:
        require_real_version(project, versions.wheel if versions else name.version, found)
    mismatches = list(version_mismatches(project, name.version, versions)) if versions else []
    built: dict[BuildTarget, Built] = {}
    for index, (target, libraries) in enumerate(slices.items()):
        folder = scratch / f"wheel{index}"
        slice_settings = sdk_settings(settings, target, libraries, request.variant)
        try:
            # The first match counts, so the user's own entries stay in front.
            licenses = {**slice_settings.licenses, **bundled_owners(libraries), **slice_settings.licenses}
            slice_settings = replace(slice_settings, licenses=licenses)
            credited = [
                *linked,
                *sdk_components(project, target, libraries, versions, name.distribution, slice_settings.sysroot),
            ]
            wheel = wrap(
                pure,
                folder,
                project,
                target,
                libraries,
                request.variant,
                versions,
                slice_settings,
                is_local=request.is_local,
            )
            finished = finish_wheel(request, wheel, slice_settings, credited, request.pythons, folder)
            built[target] = replace(finished, findings=(*mismatches, *finished.findings))
        except UsageError:
            raise
        except TruewheelError as error:
            built[target] = Built(f"the wheel for {target}", None, "failed", error.findings)
        _require_inputs_kept(request, built[target])
    yield from with_cures_by_system(built, request.settings)
    all_passed = all(item.status != "failed" for item in built.values())
    # Without the SDK or a way to build it, an sdist could only install a wrapper around nothing.
    if all_passed and not request.sdks and not request.variant and frontend.is_wrapped(project):
        yield from build_sdist(request, backend, source, scratch)


def _require_inputs_kept(request: BuildRequest, built: Built) -> None:
    """Stop if a new wheel would replace one that was given as an SDK."""
    output = request.out_dir / built.name
    if built.status != "failed" and output.exists() and any(map(output.samefile, request.sdks)):
        cause = "is an SDK of this build, and would be replaced by its result"
        raise problem("output-clash", output, cause, "Choose another folder with `-o DIR`.")
