"""develop: an editable install that finds its native libraries where they are built."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from truewheel import environments, processes, showing
from truewheel.config import Settings
from truewheel.config.project import Project, Variant
from truewheel.errors import misuse, problem
from truewheel.files import scratch_folder
from truewheel.platforms.building import host_target
from truewheel.project.backends import ConfigSettings, prepare_backend
from truewheel.project.native import Native, build_native
from truewheel.project.pipeline import require_buildable
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdk import SdkLibrary, find_slices
from truewheel.project.unpack import ARCHIVE_SUFFIXES
from truewheel.project.wrap import load_order, sdk_settings
from truewheel.results import DevelopResult, Progress
from truewheel.wheel.rewrite import rewrite
from truewheel.wheel.wheelfile import open_wheel
from truewheel.wheel.writer import literal


def develop(
    project: Project,
    settings: Settings,
    *,
    sdks: Sequence[Path],
    variant: Variant | None,
    python: str | None,
    config_settings: ConfigSettings,
    is_isolated: bool,
    progress: Progress | None,
) -> DevelopResult:
    require_buildable(project, sdks, variant)
    python = python or _active_python()
    with scratch_folder() as scratch:
        native = None if sdks else build_native(project, settings, variant, progress, for_release=False)
        libraries = (
            native.built_libraries(scratch)[1]
            if native and project.libraries
            else _for_this_machine(project, sdks, scratch)
        )
        if progress:
            progress("Building", 0, 1)
        variables = native.variables if native else base_variables()
        backend = prepare_backend(project, python, variables, config_settings, scratch / "env" if is_isolated else None)
        wheel = backend.build("editable", project.root, scratch / "built")
        wheel = with_libraries(
            wheel, scratch / "finished", project, native, libraries, sdk_settings(settings, libraries, variant)
        )
        uv = environments.find_uv()
        install = environments.install_command(python, uv)
        # The first installs the dependencies; the second replaces an install that has the same version.
        for options in ([], ["--no-deps", "--reinstall" if uv else "--force-reinstall"]):
            finished = processes.run([*install, *options, wheel], env=processes.child_environment(), cwd=scratch)
            if finished.status != 0:
                raise problem(
                    "install", python, f"could not install the project:\n{finished.tail(15)}", "Check that environment."
                )
    return DevelopResult(python, tuple(library.path for library in libraries.values()))


def with_libraries(
    wheel: Path,
    folder: Path,
    project: Project,
    native: Native | None,
    libraries: Mapping[str, SdkLibrary],
    settings: Settings,
) -> Path:
    """Adds a .pth file that sets each library's override variable, unless the user has set it."""
    lines = [native.target.editable_line([prefix.bin for prefix in native.prefixes])] if native else []
    for library in project.libraries:
        path = libraries[library.name].path
        needs = os.pathsep.join(load_order(showing.show(path, settings))[:-1])
        values = {library.env: str(path), f"{library.env}_NEEDS": needs}
        lines.append(f"import os; os.environ.get({library.env!a}) or os.environ.update({values!a})\n")
    with open_wheel(wheel) as opened:
        files = {f"_truewheel_{opened.name.distribution}.pth": literal("".join(lines).encode())} if any(lines) else {}
        return rewrite(opened, folder, opened.name, files=files)


def _active_python() -> str:
    if root := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return str(environments.python_in(Path(root)))
    if sys.prefix == sys.base_prefix:
        raise misuse(
            "develop", "no virtual environment is active", "Activate one, or name its interpreter with --python."
        )
    return sys.executable


def _for_this_machine(project: Project, sdks: Sequence[Path], scratch: Path) -> dict[str, SdkLibrary]:
    if not sdks:
        return {}
    for sdk in sdks:
        if sdk.name.endswith(ARCHIVE_SUFFIXES):
            raise misuse(
                sdk, "is an archive, and develop uses the library where it lies", "Unpack it, and name the folder."
            )
    slices, host = find_slices(sdks, project.libraries, scratch), host_target()
    if host not in slices:
        cause = f"is for {' and '.join(map(str, slices))}, but this machine is {host}"
        raise problem("sdk", sdks[0], cause, "Name the SDK for this machine.")
    return slices[host]
