"""What truewheel.backend does around the project's own backend, which runs in this same process."""

import importlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from truewheel.commands import check, repair
from truewheel.commands.build import require_buildable
from truewheel.commands.develop import versioned_source, with_libraries
from truewheel.config import Settings, load_settings
from truewheel.config.project import Project, load_project
from truewheel.errors import Finding, TruewheelError, as_warnings, usage_error
from truewheel.errors.codes import CODES
from truewheel.project.frontend import inner_backend, with_fresh_build_folder
from truewheel.project.native import NativeBuild, build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdk.versions import decide_versions
from truewheel.project.sdk.wrap import sdk_components, sdk_settings, wrap
from truewheel.util.files import scratch_folder

SYSTEM_LIBS_SETTING = "truewheel.system-libs"

Config = Mapping[str, Any] | None


def inner_hook(name: str) -> Any:
    """None if the backend has no such hook."""
    project = load_project(os.curdir)
    module, _, attribute = inner_backend(project).partition(":")
    try:
        backend = importlib.import_module(module)
    except ImportError:
        raise usage_error(
            project.file, f"the backend {module} cannot be imported", "List it in [build-system] requires."
        ) from None
    os.environ.setdefault("MATURIN_NO_MISSING_BUILD_BACKEND_WARNING", "1")
    return getattr(getattr(backend, attribute) if attribute else backend, name, None)


def inner_config(config: Config) -> Config:
    return {key: value for key, value in config.items() if key != SYSTEM_LIBS_SETTING} if config else config


def uses_system_libraries(config: Config) -> bool:
    value = (config or {}).get(SYSTEM_LIBS_SETTING, os.environ.get("TRUEWHEEL_SYSTEM_LIBS", ""))
    return str(value).lower() not in ("", "0", "false", "no")


def tool_requirements(config: Config) -> list[str]:
    if uses_system_libraries(config) or not load_project(os.curdir).has_recipes:
        return []
    return [tool for tool in ("cmake", "ninja") if not shutil.which(tool, path=base_variables()["PATH"])]


def build(kind: str, folder: Path, config: Config) -> tuple[str, list[Finding]]:
    """The wheel's name, and what to warn of."""
    hook = inner_hook(f"build_{kind}")
    if uses_system_libraries(config):
        return hook(str(folder), inner_config(config)), []
    project = load_project(os.curdir)
    settings = load_settings(os.curdir, "repair")
    require_buildable(project, (), None)
    native = build_native(project, settings, None, None, for_release=False)
    with scratch_folder() as scratch:
        variables, source = native.variables, versioned_source(project, (), scratch)
        if kind == "wheel":
            variables = with_fresh_build_folder(variables, config or {}, scratch / "work")
        with _inside(source, variables):
            wheel = scratch / hook(str(scratch), inner_config(config))
        findings: list[Finding] = []
        if kind == "editable":
            libraries = native.built_libraries(scratch)[1] if project.libraries else {}
            wheel = with_libraries(
                wheel, source, scratch / "out", project, native, libraries, sdk_settings(settings, libraries, None)
            )
        else:
            wheel, findings = _repaired(wheel, project, native, settings, config, scratch)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, folder / wheel.name)
    return wheel.name, findings


def build_sdist(folder: Path, config: Config) -> str:
    hook = inner_hook("build_sdist")
    with scratch_folder() as scratch, _inside(versioned_source(load_project(os.curdir), (), scratch), dict(os.environ)):
        return str(hook(str(folder), inner_config(config)))


def _repaired(
    wheel: Path, project: Project, native: NativeBuild, settings: Settings, config: Config, scratch: Path
) -> tuple[Path, list[Finding]]:
    settings, linked = native.with_prefixes_searched(settings), native.linked_components(config or {})
    if project.libraries:
        target, libraries = native.built_libraries(scratch)
        versions = decide_versions(project, libraries.values())
        settings = sdk_settings(settings, libraries, None)
        linked += sdk_components(project, libraries, versions)
        wheel = wrap(wheel, scratch / "wrapped", project, target, libraries, None, versions, settings)
    # The wheel is for the machine at hand, so the floors and the size limit only warn.
    keys = native.target.system.support_keys
    accepted = {key: value for key, value in settings.support.items() if key in keys and not keys[key].is_floor}
    relaxed = replace(settings, support=accepted, max_size=None)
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
def _inside(folder: Path, variables: Mapping[str, str]) -> Iterator[None]:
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
