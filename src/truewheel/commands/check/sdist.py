"""Reads an sdist once, from start to end, and judges its layout."""

import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from truewheel.commands.check import metadata, paths
from truewheel.commands.check.subject import Distribution
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding, problem
from truewheel.errors.codes import Severity
from truewheel.util import limits, tars
from truewheel.util.files import os_problem
from truewheel.wheel.headers import strip_leading_blanks

_GZIP_MAGIC = b"\x1f\x8b"
_REBUILD = "Build the sdist again with a current build backend."


def read_sdist(path: Path, settings: Settings, for_pypi: bool, findings: list[Finding]) -> Distribution:
    """Read an sdist into a `Distribution`, and add the faults of its layout to `findings`."""
    try:
        size = path.stat().st_size
        if not path.name.endswith(".tar.gz"):
            raise InvalidSdistFilename
        name, version = parse_sdist_filename(path.name)
        with path.open("rb") as file:
            if file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
                raise ValueError("it is not gzip")
        top_folder = path.name.removesuffix(".tar.gz")
        members, pkg_info = _read(path, size, f"{top_folder}/PKG-INFO")
    except InvalidSdistFilename:
        hint = "Name `.whl` files, `NAME-VERSION.tar.gz` files, or a folder of them."
        raise problem("bad-name", path, "is named like neither a wheel nor an sdist", hint) from None
    except tars.READ_ERRORS as error:
        raise problem("bad-archive", path, f"is a truncated or damaged .tar.gz archive ({error})", _REBUILD) from None
    except OSError as error:
        raise os_problem(error, path, "read") from None
    if pkg_info is None:
        raise problem("sdist-layout", path.name, f"has no {top_folder}/PKG-INFO", _REBUILD)
    raw, unparsed = metadata.parse(pkg_info)
    distribution = Distribution(
        path=path,
        size=size,
        name=name,
        version=str(version),
        is_sdist=True,
        metadata_file=f"{top_folder}/PKG-INFO",
        metadata=raw,
        unparsed=unparsed,
        license_folder=top_folder,
        members={member.name for member in members},
        max_size=settings.max_size,
        for_pypi=for_pypi,
    )
    if strip_leading_blanks(pkg_info) != pkg_info:
        findings.append(metadata.bad_first_line(distribution.metadata_file, _REBUILD))
    findings += _layout(distribution, top_folder, members)
    return distribution


def _read(path: Path, size: int, wanted: str) -> tuple[list[tarfile.TarInfo], bytes | None]:
    """Return every member's header, and the content of the member `wanted` if it is there."""
    members, content = [], None
    max_unpacked = min(limits.UNPACKED_BYTES, max(limits.EXPANSION_EXEMPT_BYTES, size * limits.EXPANSION_RATIO))
    with tars.open_tar(path) as archive:
        for member in tars.members(archive):
            members.append(member)
            if member.name == wanted:
                is_too_large = member.size > limits.TEXT_FILE_BYTES
            else:
                is_too_large = member.offset_data + member.size > max_unpacked
            if is_too_large or len(members) > limits.MEMBERS:
                cause = "is past truewheel's limits: it has too many members, or unpacks to too much"
                raise problem("past-limit", path, cause, "Leave generated files and data out of the sdist.")
            if member.name == wanted and member.isfile() and (file := archive.extractfile(member)):
                content = file.read()
    return members, content


def _layout(dist: Distribution, top_folder: str, members: list[tarfile.TarInfo]) -> Iterator[Finding]:
    """Report members that cannot be unpacked, a missing build file, and a name that is not normalised."""
    for member in members:
        path = PurePosixPath(member.name)
        if path.parts[:1] != (top_folder,) or ".." in path.parts:
            cause = f"lies outside the sdist's top folder, {top_folder}"
            yield new_finding("sdist-layout", member.name, cause, _REBUILD)
        elif member.isdev() or _links_outside(member, top_folder):
            cause = "is a device, or a link that leaves the sdist, so installers refuse it"
            yield new_finding("sdist-layout", member.name, cause, "Include the real file instead.")
    if not {f"{top_folder}/pyproject.toml", f"{top_folder}/setup.py"} & dist.members:
        cause = "has neither pyproject.toml nor setup.py, so it cannot be built"
        yield new_finding("sdist-layout", dist.path.name, cause, _REBUILD)
    files = {member.name: member.name for member in members if member.isfile()}
    for name, cause in [*paths.clashes(files, ignores_case=False), *paths.too_long(files, counts_bytes=True)]:
        yield new_finding("sdist-layout", name, cause, "Rename it, or leave it out.")
    if dist.path.name != (normal := _normal_name(dist)):
        severity: Severity = "error" if dist.for_pypi else "note"
        yield new_finding("file-name", dist.path.name, f"should be spelled `{normal}`", _REBUILD, severity=severity)


def _normal_name(dist: Distribution) -> str:
    """Return the one file name that PyPI takes for an sdist, which has the metadata's version in normal form."""
    version = dist.version
    with suppress(InvalidVersion):  # Another rule reports that, and a version that differs by more than its zeros.
        if (stated := Version(dist.metadata.get("version", ""))) == Version(version):
            version = str(stated)
    return f"{dist.name.replace('-', '_')}-{version}.tar.gz"


def _links_outside(member: tarfile.TarInfo, top_folder: str) -> bool:
    if not (member.issym() or member.islnk()):
        return False
    # A symlink is relative to its own folder, and a hard link to the archive's root.
    start = posixpath.dirname(member.name) if member.issym() else ""
    target = posixpath.normpath(posixpath.join(start, member.linkname))
    return not f"{target}/".startswith(f"{top_folder}/")
