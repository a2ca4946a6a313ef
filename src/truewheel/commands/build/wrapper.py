"""Builds a ctypes wrapper's wheels, from SDKs or from the recipes of its libraries."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from truewheel.commands.build.cures import with_cures_by_system
from truewheel.commands.build.finish import build_sdist, finish_wheel
from truewheel.commands.build.pythons import executable_of
from truewheel.commands.build.request import BuildRequest
from truewheel.commands.build.targeted import log_folder, request_for
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import TruewheelError, UsageError, problem
from truewheel.platforms.building import BuildTarget
from truewheel.project import frontend
from truewheel.project.native import build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdk.credits import bundled_owners, sdk_components
from truewheel.project.sdk.find import SdkLibrary, find_slices, for_this_machine
from truewheel.project.sdk.versions import (
    decide_versions,
    require_real_version,
    version_mismatches,
)
from truewheel.project.sdk.wrap import sdk_settings, wrap
from truewheel.project.staging import stage
from truewheel.results.build import Built
from truewheel.wheel.wheelfile import parse_name


class _Slice(NamedTuple):
    """One platform's libraries, and what to make its wheel with."""

    platform: BuildTarget
    libraries: dict[str, SdkLibrary]
    request: BuildRequest
    settings: Settings
    linked: Sequence[Component] = ()
    target: str = ""


def wrapper_distributions(request: BuildRequest, scratch: Path, logs: Path) -> Iterator[Built]:
    """Build a ctypes wrapper once, and make a wheel of it for each platform's libraries."""
    project = request.project
    slices = list(_sdk_slices(request, scratch) if request.sdks else _built_slices(request, scratch, logs))
    pythons = request.matrix.versions or tuple(executable_of(one, request) for one in request.matrix.interpreters)
    found = [library for one in slices for library in one.libraries.values()]
    versions = decide_versions(project, found)

    source = stage(project, scratch / "source", versions, request.sdks, request.out_dir)
    backend = request.backend(None, base_variables(), scratch / "env", logs)
    pure = backend.build("wheel", source, scratch / "pure")
    name = parse_name(pure)
    if not request.is_local:
        require_real_version(project, versions.wheel if versions else name.version, found)
    mismatches = list(version_mismatches(project, name.version, versions)) if versions else []
    built: dict[BuildTarget, Built] = {}
    for index, (target, libraries, own_request, settings, linked, target_name) in enumerate(slices):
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
            finished = finish_wheel(own_request, wheel, slice_settings, credited, pythons, folder)
            built[target] = replace(finished, findings=(*mismatches, *finished.findings))
        except UsageError:
            raise
        except TruewheelError as error:
            built[target] = Built(f"the wheel for {target}", None, "failed", error.findings)
        built[target] = replace(built[target], target=target_name, pythons=pythons)
        _require_inputs_kept(request, built[target])
    yield from with_cures_by_system(built, request.settings)
    all_passed = all(item.status != "failed" for item in built.values())
    # Without the SDK or a way to build it, an sdist could only install a wrapper around nothing.
    if all_passed and not request.sdks and not request.variant and frontend.is_wrapped(project):
        yield from build_sdist(request, backend, source, scratch)


def _sdk_slices(request: BuildRequest, scratch: Path) -> Iterator[_Slice]:
    slices = find_slices(request.sdks, request.project.libraries, scratch)
    if request.is_local:
        slices = for_this_machine(slices, request.sdks)
    for platform, libraries in slices.items():
        yield _Slice(platform, libraries, request, request.settings)


def _built_slices(request: BuildRequest, scratch: Path, logs: Path) -> Iterator[_Slice]:
    """Build the libraries' recipes for each target, or else for this machine."""
    for target in request.matrix.targets or [None]:
        own = request_for(request, target) if target else request
        native = build_native(
            own.project,
            own.settings,
            own.variant,
            own.progress,
            for_release=not own.is_local,
            logs=log_folder(logs, target),
            target=target,
        )
        platform, libraries = native.built_libraries(scratch)
        settings = native.with_prefixes_searched(own.settings)
        if target:  # A library that uses nothing of libc does not show which one it is for.
            platform = target.platform
        yield _Slice(platform, libraries, own, settings, native.linked_components({}), target.name if target else "")


def _require_inputs_kept(request: BuildRequest, built: Built) -> None:
    """Stop if a new wheel would replace one that was given as an SDK."""
    output = request.out_dir / built.name
    if built.status != "failed" and output.exists() and any(map(output.samefile, request.sdks)):
        cause = "is an SDK of this build, and would be replaced by its result"
        raise problem("output-clash", output, cause, "Choose another folder with `-o DIR`.")
