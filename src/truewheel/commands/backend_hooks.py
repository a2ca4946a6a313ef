"""Does truewheel.backend's work around the project's own backend, which runs in this same process."""

import importlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from truewheel.commands import check, repair
from truewheel.commands.build.request import require_buildable
from truewheel.commands.develop import versioned_source, with_libraries
from truewheel.config import Settings, load_settings
from truewheel.config.project import Project, load_project
from truewheel.errors import Finding, TruewheelError, as_warnings, problem, usage_error
from truewheel.errors.codes import CODES
from truewheel.project.frontend import inner_backend, with_fresh_build_folder
from truewheel.project.native import NativeBuild, build_native
from truewheel.project.recipes.toolchain import base_variables, compiler_target
from truewheel.project.recipes.tools import pinned_requirement
from truewheel.project.sdk.credits import sdk_components
from truewheel.project.sdk.versions import decide_versions
from truewheel.project.sdk.wrap import sdk_settings, wrap
from truewheel.results import Progress
from truewheel.util.files import scratch_folder
from truewheel.wheel.wheelfile import parse_name

SYSTEM_LIBS_SETTING = "truewheel.system-libs"

Config = Mapping[str, Any] | None


def inner_hook(name: str) -> Any:
    """Return a hook of the project's own backend, or None if it has no such hook."""
    project = load_project(os.curdir)
    module, _, attribute = inner_backend(project).partition(":")
    try:
        backend = importlib.import_module(module)
    except ImportError:
        hint = "List it in `[build-system] requires`."
        raise usage_error(project.file, f"the backend {module} cannot be imported", hint) from None
    os.environ.setdefault("MATURIN_NO_MISSING_BUILD_BACKEND_WARNING", "1")
    return getattr(getattr(backend, attribute) if attribute else backend, name, None)


def inner_config(config: Config) -> Config:
    """Return the config settings for the project's own backend, which are all but truewheel's."""
    return {key: value for key, value in config.items() if key != SYSTEM_LIBS_SETTING} if config else config


def uses_system_libraries(config: Config) -> bool:
    """Return whether the user asked to link the system's libraries, with no recipes built and no repair."""
    value = (config or {}).get(SYSTEM_LIBS_SETTING, os.environ.get("TRUEWHEEL_SYSTEM_LIBS", ""))
    return str(value).lower() not in ("", "0", "false", "no")


def tool_requirements(config: Config) -> list[str]:
    """Return the build tools that the recipes may need and that are not on PATH, for the frontend to install."""
    if uses_system_libraries(config) or not load_project(os.curdir).has_recipes:
        return []
    # The frontend may know of an index that we do not. Any tool that turns out to be needed too, we install.
    recipes = load_project(os.curdir).recipes[compiler_target(base_variables()).system.name].values()
    systems = {recipe.build_system or "cmake" for recipe in recipes if recipe.source_kind != "prefix"}
    tools = sorted(systems & {"cmake", "meson"})
    if tools:
        tools.append("ninja")
    return [pinned_requirement(tool) for tool in tools if not shutil.which(tool, path=base_variables()["PATH"])]


def build(kind: str, folder: Path, config: Config, progress: Progress | None = None) -> tuple[str, list[Finding]]:
    """Build a wheel or an editable wheel into `folder`, and return its name and the findings to show."""
    if not (hook := inner_hook(f"build_{kind}")):
        raise problem(
            "build", "pyproject.toml", f"its backend cannot build this project's {kind}", "Upgrade that backend."
        )
    if uses_system_libraries(config):
        return hook(str(folder), inner_config(config)), []
    project = load_project(os.curdir)
    settings = load_settings(os.curdir, "repair")
    require_buildable(project, sdks=(), variant=None)
    native = build_native(project, settings, variant=None, progress=progress, for_release=False)
    settings = settings.for_target(native.target.system.name, native.target.arch)
    with scratch_folder() as scratch:
        variables, source = native.variables, versioned_source(project, (), scratch)
        if kind == "wheel":
            variables = with_fresh_build_folder(variables, config or {}, scratch / "work")
        with inside(source, variables):
            wheel = scratch / hook(str(scratch), inner_config(config))
        findings: list[Finding] = []
        if kind == "editable":
            libraries = native.built_libraries(scratch)[1] if project.libraries else {}
            settings = sdk_settings(settings, native.target, libraries, variant=None)
            wheel = with_libraries(wheel, source, scratch / "out", project, native, libraries, settings)
        else:
            wheel, findings = _repaired(wheel, project, native, settings, config, scratch)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, folder / wheel.name)
    return wheel.name, findings


def build_sdist(folder: Path, config: Config) -> str:
    """Build the sdist into `folder` with the project's own backend, and return its name."""
    hook = inner_hook("build_sdist")
    with scratch_folder() as scratch, inside(versioned_source(load_project(os.curdir), (), scratch), dict(os.environ)):
        return str(hook(str(folder), inner_config(config)))


def _repaired(
    wheel: Path, project: Project, native: NativeBuild, settings: Settings, config: Config, scratch: Path
) -> tuple[Path, list[Finding]]:
    """Repair a wheel for use on this machine, and return its path and the findings to show."""
    settings, linked = native.with_prefixes_searched(settings), native.linked_components(config or {})
    if project.libraries:
        target, libraries = native.built_libraries(scratch)
        versions = decide_versions(project, libraries.values())
        settings = sdk_settings(settings, target, libraries, variant=None)
        linked += sdk_components(project, target, libraries, versions, parse_name(wheel).distribution, settings.sysroot)
        wheel = wrap(
            wheel, scratch / "wrapped", project, target, libraries, variant=None, versions=versions, settings=settings
        )
    # The wheel is for the machine at hand, so the floors and the size limit only warn.
    keys = native.target.system.support_keys
    accepted = {key: value for key, value in settings.support.items() if key in keys and not keys[key].is_floor}
    relaxed = replace(settings, support=accepted, backport=False, max_size=None)
    try:
        result = repair.repair(wheel, scratch / "out", relaxed, dry_run=False, progress=None, linked=linked)
    except TruewheelError as error:
        if all(CODES[finding.code].works_locally for finding in error.findings):
            return wheel, as_warnings(error.findings)
        raise
    (checked,) = check.check([result.output], replace(settings, ignore=()), for_pypi=False, strict=False).files
    unmet = as_warnings(finding for finding in checked.findings if CODES[finding.code].is_declared_limit)
    return result.output, [*result.findings, *unmet]


@contextmanager
def inside(folder: Path, variables: Mapping[str, str]) -> Iterator[None]:
    """Run the block with `folder` as the working directory and `variables` as the whole environment."""
    saved, start = dict(os.environ), Path.cwd()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.chdir(start)
        os.environ.clear()
        os.environ.update(saved)
