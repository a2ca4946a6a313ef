"""Runs `develop`: makes an editable install that finds its native libraries where they are built."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.analysis.survey import survey_library
from truewheel.commands.build.request import require_buildable
from truewheel.config import Settings
from truewheel.config.libraries import LibraryConfig, Variant
from truewheel.config.project import Project
from truewheel.errors import Finding, TruewheelError, new_finding, problem, usage_error
from truewheel.platforms.base import HostSearch
from truewheel.platforms.host import host_target
from truewheel.project.frontend import ConfigSettings, inner_backend, prepare_backend
from truewheel.project.logs import new_log_folder
from truewheel.project.native import NativeBuild, build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdk.find import SDK_ARCHIVE_SUFFIXES, SdkLibrary, find_slices, for_this_machine
from truewheel.project.sdk.versions import Versions, decide_versions
from truewheel.project.sdk.wrap import load_order, sdk_settings
from truewheel.project.staging import stage
from truewheel.provenance.reading import read_text
from truewheel.results import Progress
from truewheel.results.develop import DevelopResult
from truewheel.util import processes, venvs
from truewheel.util.cache import cache_folder, key_of, using_cache
from truewheel.util.files import scratch_folder, walk_files
from truewheel.wheel.rewrite import rewrite
from truewheel.wheel.wheelfile import Wheel, open_wheel
from truewheel.wheel.writer import NewContent, content_from_bytes

_IN_OUR_LOADER = 'env + "_NEEDS"'  # A copy of loader.py may have any name.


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
    """Build the project as an editable wheel, and install it for `python` or into the project's environment."""
    require_buildable(project, sdks, variant)
    python = python or _project_python(project)
    with using_cache(), scratch_folder() as scratch:
        native = None if sdks else build_native(project, settings, variant, progress, for_release=False)
        if native and project.libraries:
            _, libraries = native.built_libraries(scratch)
        else:
            libraries = _for_this_machine(project, sdks, scratch)
        variables = native.variables if native else base_variables()
        isolation = _build_environment(project, python, scratch) if is_isolated else None
        backend = prepare_backend(
            project, python, variables, config_settings, isolation, new_log_folder(project.root), progress
        )
        source = versioned_source(project, libraries.values(), scratch)
        wheel = backend.build("editable", source, scratch / "built")
        settings = sdk_settings(settings, native.target if native else host_target(), libraries, variant)
        wheel = with_libraries(wheel, source, scratch / "finished", project, native, libraries, settings)
        if progress:
            progress(f"Installing for {python}", 0, 1)
        uv = venvs.find_uv()
        install = venvs.install_command(python, uv)
        # The first installs the dependencies; the second replaces an install that has the same version.
        for options in ([], ["--no-deps", "--reinstall" if uv else "--force-reinstall"]):
            finished = processes.run(
                [*install, *options, wheel],
                env=venvs.without_installer_overrides(processes.child_environment()),
                cwd=scratch,
            )
            if finished.status != 0:
                cause = f"could not install the project:\n{finished.tail(15)}"
                raise problem("install", python, cause, "Check that environment, or name another with `--python`.")
    unread = _unread_variables(project)
    used = [libraries[library.name].path for library in project.libraries if library not in unread]
    findings = [_unread_warning(library, libraries[library.name].path) for library in unread]
    return DevelopResult(python, tuple(used), tuple(findings))


def _unread_variables(project: Project) -> list[LibraryConfig]:
    """Return the libraries whose override variable no code of the project can be reading."""
    unread = list(project.libraries)
    if not unread:
        return []
    for file in walk_files(project.root, _is_not_source):
        if file.suffix == ".py":
            text = read_text(file)
            if "truewheel.loader" in text or _IN_OUR_LOADER in text:
                return []
            unread = [library for library in unread if library.env not in text]
    return unread


def _is_not_source(folder: Path) -> bool:
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def _unread_warning(library: LibraryConfig, path: Path) -> Finding:
    cause = f"will not be loaded: the install names it in `{library.env}`, which the project's code does not read"
    hint = "Have the loader open the file in that variable when it is set, or link the library to where it looks."
    return new_finding("sdk", path, cause, hint, severity="warning")


def wheel_version(project: Project, libraries: Iterable[SdkLibrary]) -> str | None:
    """Return the version that the project leaves to its SDK, or None if it has one of its own."""
    versions = _versions(project, libraries)
    return versions.wheel if versions else None


def _versions(project: Project, libraries: Iterable[SdkLibrary]) -> Versions | None:
    try:
        return decide_versions(project, libraries)
    except TruewheelError:  # A library in a build folder has no version file above it.
        return decide_versions(project, ())


def versioned_source(project: Project, libraries: Iterable[SdkLibrary], scratch: Path) -> Path:
    """Return the project's folder, or a copy that states the version if the project leaves that to its SDK."""
    if versions := _versions(project, libraries):
        return stage(project, scratch / "source", versions, sdks=(), out_dir=None)
    return project.root


def with_libraries(
    wheel: Path,
    source: Path,
    folder: Path,
    project: Project,
    native: NativeBuild | None,
    libraries: Mapping[str, SdkLibrary],
    settings: Settings,
) -> Path:
    """Copy an editable wheel, adding a .pth file that sets each library's override variable unless it is set.

    `source` is the folder that the wheel was built from.
    """
    lines = [native.target.editable_line([prefix.bin for prefix in native.prefixes])] if native else []
    for library in project.libraries:
        path = libraries[library.name].path
        graph = survey_library(path, settings, HostSearch(settings.lib_path)).graph
        needs = os.pathsep.join(load_order(graph)[:-1])
        values = {library.env: str(path), f"{library.env}_NEEDS": needs}
        lines.append(f"import os; os.environ.get({library.env!a}) or os.environ.update({values!a})\n")
    with open_wheel(wheel) as opened:
        files = {}
        if any(lines):
            files[f"_truewheel_{opened.name.distribution}.pth"] = content_from_bytes("".join(lines).encode())
        if source != project.root:
            files |= _repointed_files(opened, source, project.root)
        # A setup.py works its version out by itself, whatever the copy's pyproject.toml says.
        name = replace(opened.name, version=wheel_version(project, libraries.values()) or opened.name.version)
        return rewrite(opened, folder, name, files=files, metadata={"Version": [name.version]})


def _repointed_files(wheel: Wheel, copy: Path, original: Path) -> dict[str, NewContent]:
    """Return the wheel's .pth and .py files, changed to name the project's folder instead of its copy.

    An editable wheel names the source folder in a .pth file, or in a string in its import hook.
    """
    files = {}
    for member in wheel.archive.members:
        if member.endswith((".pth", ".py")):
            text = os.fsdecode(wheel.archive.read_small(member))
            if member.endswith(".py"):
                old, new = repr(str(copy))[1:-1], re.sub(r"""[\\'"]""", r"\\\g<0>", str(original))
            else:
                old, new = str(copy), str(original)
            files[member] = content_from_bytes(os.fsencode(text.replace(old, new)))
    return files


def _build_environment(project: Project, python: str, scratch: Path) -> Path:
    """Return the folder for the isolated build environment.

    meson-python's editable installs run the build tools again at each import, so its environment is kept in the cache.
    """
    if inner_backend(project) != "mesonpy":
        return scratch / "env"
    folder = cache_folder() / "develop" / key_of(str(project.root), python)
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder


def _project_python(project: Project) -> str:
    """Return the interpreter of the active virtual environment, else of the project's .venv, else of conda's."""
    active = [Path(root)] if (root := os.environ.get("VIRTUAL_ENV")) else []
    local = [folder for name in (".venv", "venv") if ((folder := project.root / name) / "pyvenv.cfg").is_file()]
    conda = [Path(root)] if (root := os.environ.get("CONDA_PREFIX")) else []
    # truewheel's own environment may be active only so that the command is found.
    is_ours = bool(active) and active[0].resolve() == Path(sys.prefix).resolve()
    if candidates := [*local, *active, *conda] if is_ours else [*active, *local, *conda]:
        return str(venvs.python_in(candidates[0]))
    hint = "Create one with `python -m venv .venv`, activate one, or name its interpreter with `--python`."
    raise usage_error(project.root, "has no `.venv`, and no virtual environment is active", hint)


def _for_this_machine(project: Project, sdks: Sequence[Path], scratch: Path) -> dict[str, SdkLibrary]:
    if not sdks:
        return {}
    for sdk in sdks:
        if sdk.name.endswith(SDK_ARCHIVE_SUFFIXES):
            cause = "is an archive, but `develop` loads the library from where it is, without copying it"
            raise usage_error(sdk, cause, "Unpack it, and name the folder.")
    (libraries,) = for_this_machine(find_slices(sdks, project.libraries, scratch), sdks).values()
    return libraries
