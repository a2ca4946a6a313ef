"""The wheel's version, from the SDK's version file and the project's suffix file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from truewheel.config.project import Project
from truewheel.errors import problem
from truewheel.project.sdk.find import SdkLibrary
from truewheel.util.text import decode_text

_VERSION = r"v?(\d[\w.+!-]*)"
_LABELLED = re.compile(rf"(.*?)\bversion\s*[:=]?\s*[\"']?{_VERSION}[\"']?\s*([(\[,;#].*)?", re.IGNORECASE)
_SUFFIX = re.compile(r"\.?(?:post)?(\d+)|(\.?dev\d+|\.?post\d+\.?dev\d+)", re.IGNORECASE)
_LONGEST_FILE = 1 << 16


class Versions(NamedTuple):
    sdk: str
    wheel: str


def decide_versions(project: Project, libraries: Iterable[SdkLibrary]) -> Versions | None:
    """None if the project keeps a version of its own. With no libraries, the project's version file decides."""
    if not (project.sdk_version_file and project.libraries):
        return None
    names = [library.name for library in project.libraries]
    files = dict.fromkeys(_version_file(project, library) for library in libraries)
    files = files or {_own_version_file(project): None}
    found = {_read_version(file, names): label for file, label in files}
    if len(found) > 1:
        listed = ", ".join(f"{version} ({label})" for version, label in found.items())
        raise problem(
            "sdk-version", project.sdk_version_file, f"differs between the SDKs: {listed}", "Pass SDKs of one release."
        )
    sdk = str(next(iter(found)))
    if not project.suffix_file:
        return Versions(sdk, sdk)
    file = project.root / project.suffix_file
    suffix = _read(file).strip()
    match = _SUFFIX.fullmatch(suffix)
    try:
        return Versions(
            sdk,
            str(Version(sdk + (f".post{match[1]}" if match and match[1] else suffix if match or not suffix else "?"))),
        )
    except InvalidVersion:
        hint = "Write .post3, post3 or 3, or leave the file empty."
        raise problem(
            "sdk-version", file, f"holds {suffix[:40]!r}, which cannot follow the version {sdk}", hint
        ) from None


def _own_version_file(project: Project) -> tuple[Path, str]:
    return project.root / project.sdk_version_file, str(project.root / project.sdk_version_file)


def _version_file(project: Project, library: SdkLibrary) -> tuple[Path, str]:
    name = project.sdk_version_file
    if not library.homes:
        return _own_version_file(project)
    if file := next((home / name for home in library.homes if (home / name).is_file()), None):
        return file, library.label
    hint = f"Add that file to the SDK, or name the library's file itself, to use the project's own {name}."
    raise problem("sdk-version", library.label, f"has no {name} in any of the SDK's folders above it", hint)


def _read_version(file: Path, names: list[str]) -> Version:
    lines = [line.strip() for line in _read(file).splitlines() if line.strip() and not line.lstrip().startswith("#")]
    labelled = [match for line in lines if (match := _LABELLED.fullmatch(line))]
    # A file may also give the versions of the compiler and of other parts.
    own = [match for match in labelled if any(name.lower() in match[1].lower().replace(" ", "") for name in names)]
    bare = [match[1] for line in lines if (match := re.fullmatch(_VERSION, line, re.IGNORECASE))]
    texts = [match[2] for match in own] or bare or [match[2] for match in labelled]
    hint = f"Put one version in it: 1.2.3, or a line like '{names[0]} Version: 1.2.3'."
    unclear = [line for line in lines if re.search(r"\bversion\b", line, re.I) and not _LABELLED.fullmatch(line)]
    if unclear and not own and not bare:  # It may be the one that is meant.
        raise problem("sdk-version", file, f"has a line whose version is not clear: {unclear[0][:80]!r}", hint)
    try:
        versions = sorted(set(map(Version, texts)))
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
        hint = "Create it, or correct `version` in [tool.truewheel]."
        raise problem("sdk-version", file, f"cannot be read: {error.strerror}", hint) from None
    return decode_text(content)
