"""Builds a ctypes wrapper's wheels, from SDKs or from the recipes of its libraries."""

from collections.abc import Iterator
from pathlib import Path

from truewheel.commands.build.finish import build_sdist, finish_wheel
from truewheel.commands.build.request import BuildRequest
from truewheel.config.component import Component
from truewheel.errors import TruewheelError, UsageError
from truewheel.project import frontend
from truewheel.project.native import build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdk.find import find_slices, for_this_machine
from truewheel.project.sdk.versions import decide_versions
from truewheel.project.sdk.wrap import sdk_components, sdk_settings, wrap
from truewheel.project.staging import stage
from truewheel.results import Built


def wrapper_distributions(request: BuildRequest, scratch: Path, logs: Path) -> Iterator[Built]:
    """Build a ctypes wrapper once, and make a wheel of it for each platform's libraries."""
    project, settings = request.project, request.settings
    linked: list[Component] = []
    if request.sdks:
        slices = find_slices(request.sdks, project.libraries, scratch)
        if request.is_local:
            slices = for_this_machine(slices, request.sdks)
    else:
        native = build_native(project, settings, request.variant, request.progress, for_release=not request.is_local)
        target, libraries = native.built_libraries(scratch)
        slices = {target: libraries}
        settings = native.with_prefixes_searched(settings)
        linked = native.linked_components({})
    versions = decide_versions(project, [library for libraries in slices.values() for library in libraries.values()])

    source = stage(project, scratch / "source", versions and versions.wheel, request.sdks, request.out_dir)
    backend = request.backend(None, base_variables(), scratch / "env", logs)
    pure = backend.build("wheel", source, scratch / "pure")
    all_passed = True
    for index, (target, libraries) in enumerate(slices.items()):
        folder = scratch / f"wheel{index}"
        slice_settings = sdk_settings(settings, target, libraries, request.variant)
        credited = [*linked, *sdk_components(project, libraries, versions)]
        try:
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
            built = finish_wheel(request, wheel, slice_settings, credited, request.pythons, folder)
        except UsageError:
            raise
        except TruewheelError as error:
            built = Built(f"the wheel for {target}", None, "failed", error.findings)
        all_passed &= built.status != "failed"
        yield built
    # Without the SDK or a way to build it, an sdist could only install a wrapper around nothing.
    if all_passed and not request.sdks and not request.variant and frontend.is_wrapped(project):
        yield from build_sdist(request, backend, source, scratch)
