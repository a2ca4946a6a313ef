"""Decides the wheel's version, from the SDK's version file and the project's suffix file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from truewheel.config.project import Project
from truewheel.errors import Finding, TruewheelError, new_finding, problem
from truewheel.project.sdk.find import SdkLibrary
from truewheel.project.sdk.version_file import version_files
from truewheel.util.text import decode_text
from truewheel.wheel.wheelfile import parse_name

_VERSION = r"v?(\d[\w.+!-]*)"
_LABELLED = re.compile(rf"(.*?)\bversion\s*[:=]?\s*[\"']?{_VERSION}[\"']?\s*([(\[,;#].*)?", re.IGNORECASE)
_SUFFIX = re.compile(r"\.?(?:post)?(\d+)|(\.?dev\d+|\.?post\d+\.?dev\d+)", re.IGNORECASE)
_USUAL_FILES = ("version.txt", "VERSION", "VERSION.txt")
_LONGEST_FILE = 1 << 16


class Versions(NamedTuple):
    """The SDK's version, and the wheel's, which may add a suffix such as .post1 to it."""

    sdk: str
    wheel: str
    source: str  # How messages name where the SDK's version came from.


def decide_versions(project: Project, libraries: Iterable[SdkLibrary]) -> Versions | None:
    """Return the SDK's and the wheel's versions, or None if the project keeps a version of its own.

    With no libraries, the version file in the project's folder decides.
    """
    if not (project.sdk_version_file and project.libraries):
        return None
    names = [library.name for library in project.libraries]
    labels = dict(found for library in libraries for found in _versions_of(project, library, names))
    if not labels:
        labels = {_read_version(_own_file(project), names): str(_own_file(project))}
    if len(labels) > 1:
        listed = ", ".join(f"{version} ({label})" for version, label in labels.items())
        cause = f"differs between the SDKs: {listed}"
        raise problem("sdk-version", project.sdk_version_file, cause, "Pass SDKs of one release.")
    sdk = str(next(iter(labels)))
    wheel = _with_suffix(sdk, project.root / project.suffix_file) if project.suffix_file else sdk
    return Versions(sdk, wheel, next(iter(labels.values())))


def version_mismatches(project: Project, built: str, versions: Versions) -> Iterator[Finding]:
    """Warn if the project's own version file, or else its version, is not the SDK's. `built` is what its backend gave.

    It is no error, since a wrapper may well fit several releases of its SDK.
    """
    own = _own_version(project)
    stated = str(project.document.get("project", {}).get("version", built))
    if own and own != Version(versions.sdk):
        cause = f"says that the wrapper is for {own}, but the SDK is {versions.sdk} ({versions.source})"
        hint = f"Pass the {own} SDK. If the wrapper does fit this one, write {versions.sdk} in that file, or delete it."
        yield new_finding("sdk-version", _own_file(project), cause, hint, severity="warning")
    elif _is_another_release(stated, versions.sdk):
        cause = f"has the version {stated}, but is released as {versions.wheel}, after the SDK ({versions.source})"
        hint = "Check that the wrapper fits this SDK. To keep its version, drop `version` from `[tool.truewheel]`."
        yield new_finding("sdk-version", project.root, cause, hint, severity="warning")


def _own_version(project: Project) -> Version | None:
    """Return what the project's own version file says, unless there is none or it is only a template."""
    try:
        version = _read_version(_own_file(project), [library.name for library in project.libraries])
    except TruewheelError:
        return None
    return None if _is_placeholder(str(version)) else version


def _is_another_release(version: str, sdk: str) -> bool:
    try:
        return not _is_placeholder(version) and _release(version) != _release(sdk)
    except InvalidVersion:
        return False


def require_real_version(project: Project, version: str, libraries: Sequence[SdkLibrary]) -> None:
    """Stop if the wheels would get the version that a build falls back on, and the project did not ask for it."""
    stated = project.document.get("project", {}).get("version")
    if not _is_placeholder(version) or (stated and not project.sdk_version_file):
        return
    if Version(version).local:  # Such as 0+untagged.1.g2ac3b4d.
        hint = "It comes from git, which has no tag here. Add or fetch one; `actions/checkout` needs `fetch-depth: 0`."
    elif project.sdk_version_file:
        hint = f"Write the real version in {project.sdk_version_file}, or name an SDK folder that has it."
    else:
        found = (name for name in _USUAL_FILES if version_files(replace(project, sdk_version_file=name), libraries[0]))
        keys = [f'sdk-file = "{next(found, _USUAL_FILES[0])}"']
        if (project.root / "post").is_file():
            keys.append('suffix-file = "post"')
        hint = (
            f"To take it from the SDK, add `version = {{ {', '.join(keys)} }}` under `[tool.truewheel]` in "
            "pyproject.toml. Or give the project a version of its own."
        )
    cause = f"would be released as {version}, which is what a build falls back on when it finds no version"
    raise problem("sdk-version", project.root, cause, hint)


def _is_placeholder(version: str) -> bool:
    """Return whether a version is all zeros, before any suffix."""
    return not any(Version(version).release)


def _release(version: str) -> Version:
    return Version(Version(version).base_version)


def _with_suffix(version: str, file: Path) -> str:
    """Append the suffix that `file` holds, if any. A bare number is a post-release."""
    suffix = _read(file).strip()
    if not suffix:
        return version
    if match := _SUFFIX.fullmatch(suffix):
        with suppress(InvalidVersion):
            return str(Version(version + (f".post{match[1]}" if match[1] else suffix)))
    cause = f"holds {suffix[:40]!r}, which cannot follow the version {version}"
    raise problem("sdk-version", file, cause, "Write `.post3`, `post3` or `3`, or leave the file empty.")


def _own_file(project: Project) -> Path:
    return project.root / project.sdk_version_file


def _versions_of(project: Project, library: SdkLibrary, names: list[str]) -> list[tuple[Version, str]]:
    """Return the version that applies to a library and how messages name its source; several if files compete."""
    name, own = project.sdk_version_file, _own_file(project)
    files = version_files(project, library)
    if len(files) > 1:
        return [(_read_version(file, names), str(file)) for file in files]
    if not library.sdk_folders:
        # A bare library goes by the project's file, unless its slice says otherwise.
        if files and not own.is_file():
            return [(_read_version(files[0], names), library.label)]
        version = _read_version(own, names)
        with suppress(TruewheelError):
            if files and (other := _read_version(files[0], names)) != version:
                return [(other, str(files[0]))]
        return [(version, str(own))]
    if files:
        return [(_read_version(files[0], names), library.label)]
    if library.wheel:
        # A post-release is of the packaging, and not of the library in it.
        return [(Version(re.sub(r"\.post.*|\+.*", "", parse_name(library.wheel).version)), str(library.wheel))]
    hint = f"Add that file to the SDK, or name the library's file itself, to use the project's own {name}."
    raise problem("sdk-version", library.label, f"has no {name} above it, or beside it in its own slice", hint)


def _read_version(file: Path, names: list[str]) -> Version:
    """Read the one version in a file, preferring a line that mentions one of the libraries' `names`."""
    lines = [line.strip() for line in _read(file).splitlines() if line.strip() and not line.lstrip().startswith("#")]
    labelled = [match for line in lines if (match := _LABELLED.fullmatch(line))]
    # A file may also give the versions of the compiler and of other parts.
    own = [match for match in labelled if any(name.lower() in match[1].lower().replace(" ", "") for name in names)]
    bare = [match[1] for line in lines if (match := re.fullmatch(_VERSION, line, re.IGNORECASE))]
    candidates = [match[2] for match in own] or bare or [match[2] for match in labelled]
    hint = f"Put one version in it: `1.2.3`, or a line like `{names[0]} Version: 1.2.3`."
    unclear = [line for line in lines if re.search(r"\bversion\b", line, re.I) and not _LABELLED.fullmatch(line)]
    if unclear and not own and not bare:  # It may be the one that is meant.
        raise problem("sdk-version", file, f"has a line whose version is not clear: {unclear[0][:80]!r}", hint)
    try:
        versions = sorted(set(map(Version, candidates)))
    except InvalidVersion as error:
        raise problem("sdk-version", file, f"has a version that a wheel cannot have: {error}", hint) from None
    if len(versions) != 1:
        raise problem("sdk-version", file, f"holds {' and '.join(map(str, versions)) or 'no version'}", hint)
    return versions[0]


def _read(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            content = opened.read(_LONGEST_FILE)
    except OSError as error:
        hint = "Create it, or correct `version` in `[tool.truewheel]`."
        raise problem("sdk-version", file, f"cannot be read: {error.strerror}", hint) from None
    return decode_text(content)
