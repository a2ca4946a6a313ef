"""Decides the wheel's version, from the SDK's version file and the project's suffix file."""

import re
from collections.abc import Iterable
from contextlib import suppress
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
    """The SDK's version, and the wheel's, which may add a suffix such as .post1 to it."""

    sdk: str
    wheel: str


def decide_versions(project: Project, libraries: Iterable[SdkLibrary]) -> Versions | None:
    """Return the SDK's and the wheel's versions, or None if the project keeps a version of its own.

    With no libraries, the version file in the project's folder decides.
    """
    if not (project.sdk_version_file and project.libraries):
        return None
    names = [library.name for library in project.libraries]
    files = dict.fromkeys(_version_file(project, library) for library in libraries)
    files = files or {_own_version_file(project): None}
    labels = {_read_version(file, names): label for file, label in files}
    if len(labels) > 1:
        listed = ", ".join(f"{version} ({label})" for version, label in labels.items())
        cause = f"differs between the SDKs: {listed}"
        raise problem("sdk-version", project.sdk_version_file, cause, "Pass SDKs of one release.")
    sdk = str(next(iter(labels)))
    if not project.suffix_file:
        return Versions(sdk, sdk)
    return Versions(sdk, _with_suffix(sdk, project.root / project.suffix_file))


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


def _own_version_file(project: Project) -> tuple[Path, str]:
    return project.root / project.sdk_version_file, str(project.root / project.sdk_version_file)


def _version_file(project: Project, library: SdkLibrary) -> tuple[Path, str]:
    """Return the version file that applies to a library, and how messages name its source."""
    name = project.sdk_version_file
    if not library.sdk_folders:
        return _own_version_file(project)
    if file := next((folder / name for folder in library.sdk_folders if (folder / name).is_file()), None):
        return file, library.label
    hint = f"Add that file to the SDK, or name the library's file itself, to use the project's own {name}."
    raise problem("sdk-version", library.label, f"has no {name} in any of the SDK's folders above it", hint)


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
