"""Works out which targets and Pythons a build is for, and refuses the pairs that cannot work."""

import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from truewheel import fetch
from truewheel.commands.verify.clean_env import prepare_clean_env
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.oldest import is_version
from truewheel.commands.verify.runtime import Runtime
from truewheel.config import Settings, unknown_key
from truewheel.config.project import Project
from truewheel.errors import Finding, TruewheelError, UsageError, new_finding, usage_error
from truewheel.project.cross import targets
from truewheel.project.cross.limits import obstacles
from truewheel.project.cross.targets import CrossTarget
from truewheel.util import processes
from truewheel.util.files import scratch_folder
from truewheel.util.venvs import locate_python
from truewheel.util.versions import dotted

NATIVE = "native"  # This machine, with its own compiler.
_APPLE = re.compile(r"(macos|darwin|osx|ios).*", re.IGNORECASE)


@dataclass(frozen=True)
class Matrix:
    """What one build makes wheels for."""

    targets: tuple[CrossTarget, ...]  # Empty for this machine.
    # With targets, versions such as "3.14t", oldest first. Without, each is a path, or a Python to fetch.
    versions: tuple[str, ...] = ()
    interpreters: tuple[str | fetch.Python, ...] = ()


def plan_matrix(project: Project, settings: Settings, *, has_sdk: bool, is_local: bool, is_isolated: bool) -> Matrix:
    """Return the matrix that the settings ask for. Raises `UsageError` with every reason why it cannot be built."""
    pythons = () if is_local and "pythons" not in settings.flags else settings.pythons
    if not (names := _target_names(settings, has_sdk=has_sdk, is_local=is_local)):
        return Matrix((), interpreters=tuple(_interpreter(python, is_isolated=is_isolated) for python in pythons))
    if not is_isolated:
        cause = "cannot build for a target, whose backend runs in a fetched Python"
        raise usage_error("--no-isolation", cause, f"Leave it out, or pass `--target {NATIVE}`.")
    # A wrapper's wheel is for every Python, and by default is verified on the oldest.
    versions = sorted({*map(_version_of, pythons)} or ([] if project.libraries else [_own_version()]), key=_age)
    findings = list(_outside_requires_python(project, versions))
    chosen = []
    for name in names:
        findings += obstacles(project, name)
        try:
            chosen.append(targets.cross_target(name, settings_for(name, settings).support))
            findings += _lacking_pythons(chosen[-1], versions)
        except UsageError as error:
            findings += error.findings
    if findings:
        raise UsageError(*findings)
    return Matrix(tuple(chosen), versions=tuple(versions))


def settings_for(name: str, settings: Settings) -> Settings:
    """Return the settings with the tables for a target's system and architecture applied."""
    platform = targets.platform_named(name)
    return settings.for_target(platform.system.name, platform.arch)


def describe(python: str) -> Interpreter:
    """Ask an interpreter of this machine for its version and ABI."""
    with scratch_folder() as scratch:
        return prepare_clean_env(scratch, Runtime(python), processes.Scope()).describe_python()


def _target_names(settings: Settings, *, has_sdk: bool, is_local: bool) -> list[str]:
    """Return the targets to build for. Those of the configuration do not count where only `native` can be meant."""
    names, is_flag = list(dict.fromkeys(settings.targets)), "targets" in settings.flags
    where = "--target" if is_flag else "tool.truewheel.targets"
    for name in names:
        if _APPLE.fullmatch(name):
            cause = "cannot be built as a target: that takes Apple's SDK, which only a Mac may have"
            hint = "Run `truewheel build` on a Mac. The workflow that `truewheel init` writes does."
            raise targets.refusal(name, cause, hint)
        if name not in (*targets.NAMES, NATIVE):
            raise unknown_key(where, name, (*targets.NAMES, NATIVE), "target")
    if NATIVE in names:
        if len(names) > 1:
            raise usage_error(where, f"`{NATIVE}` cannot be combined with other targets", "Build it apart.")
        return []
    reasons = {
        "cannot be combined with `--sdk`, whose libraries decide the platforms": has_sdk,
        "cannot be combined with `--local`": is_local,
        "needs a Linux machine to build on": sys.platform != "linux",
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        if is_flag:
            raise usage_error(where, reason, "Leave it out.")
        return []
    return names


def _interpreter(python: str, *, is_isolated: bool) -> str | fetch.Python:
    """Return an interpreter's path or, for a version that this machine lacks, the one to fetch."""
    if not is_version(python) or not is_isolated or not (pinned := targets.host_pythons().get(python)):
        return locate_python(python)
    try:
        path = locate_python(python)
    except TruewheelError:
        return pinned
    # pyenv has a command on PATH for every version that it has, and runs only the selected ones.
    runs = processes.run([path, "-c", ""], env=processes.child_environment(), cwd=Path.cwd()).status == 0
    return path if runs else pinned


def _version_of(python: str) -> str:
    if is_version(python):
        return python
    interpreter = describe(locate_python(python))
    if interpreter.implementation != "cpython":
        raise usage_error("--python", f"{python} is not CPython", f"Build for it with `--target {NATIVE}`.")
    return dotted(interpreter.version[:2]) + ("t" if interpreter.abi.endswith("t") else "")


def _own_version() -> str:
    return dotted(sys.version_info[:2]) + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "")


def _age(version: str) -> tuple[int, str]:
    return int(version.removesuffix("t").partition(".")[2]), version


def _outside_requires_python(project: Project, versions: Sequence[str]) -> Iterator[Finding]:
    table = project.document.get("project")
    declared = table.get("requires-python", "") if isinstance(table, dict) else ""
    try:
        allowed = SpecifierSet(str(declared))
    except InvalidSpecifier:
        return  # The backend will say what is wrong with it.
    for version in versions:
        if not any(allowed.contains(f"{version.removesuffix('t')}.{patch}") for patch in (0, 99)):
            cause = f"requires Python {declared}, so a wheel for {version} could not be installed"
            yield new_finding("usage", project.file, cause, "Choose the versions with `--python`.")


def _lacking_pythons(target: CrossTarget, versions: Sequence[str]) -> Iterator[Finding]:
    available = target.pythons()
    if lacking := [version for version in versions if version not in available]:
        hint = f"Choose from {', '.join(available)}, or build for the others in a command without this target."
        yield new_finding("toolchain", target.name, f"has no Python {' or '.join(lacking)} that can be fetched", hint)
