"""Reads an sdist once, from start to end, and judges its layout."""

import posixpath
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from truewheel.commands.check import metadata
from truewheel.commands.check.subject import Distribution
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding, problem
from truewheel.util import limits, tars
from truewheel.util.files import os_problem
from truewheel.wheel.headers import from_first_header

_GZIP_MAGIC = b"\x1f\x8b"
_REBUILD = "Build the sdist again with a current build backend."


def read_sdist(path: Path, settings: Settings, for_pypi: bool, findings: list[Finding]) -> Distribution:
    try:
        size = path.stat().st_size
        if not path.name.endswith(".tar.gz"):
            raise InvalidSdistFilename
        name, version = parse_sdist_filename(path.name)
        with path.open("rb") as file:
            if file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
                raise ValueError("it is not gzip")
        top = path.name.removesuffix(".tar.gz")
        members, pkg_info = _read(path, size, f"{top}/PKG-INFO")
    except InvalidSdistFilename:
        hint = "Name .whl files, NAME-VERSION.tar.gz files, or a folder of them."
        raise problem("bad-name", path, "is named like neither a wheel nor an sdist", hint) from None
    except tars.DAMAGE as error:
        raise problem("bad-archive", path, f"is a truncated or damaged .tar.gz archive ({error})", _REBUILD) from None
    except OSError as error:
        raise os_problem(error, path, "read") from None
    if pkg_info is None:
        raise problem("sdist-layout", path.name, f"has no {top}/PKG-INFO", _REBUILD)
    raw, unparsed = metadata.parse(pkg_info)
    distribution = Distribution(
        path=path,
        size=size,
        name=name,
        version=str(version),
        is_sdist=True,
        metadata_file=f"{top}/PKG-INFO",
        metadata=raw,
        unparsed=unparsed,
        license_folder=top,
        members={member.name for member in members},
        max_size=settings.max_size,
        for_pypi=for_pypi,
    )
    if from_first_header(pkg_info) != pkg_info:
        findings.append(metadata.bad_opening(distribution.metadata_file, _REBUILD))
    findings += _layout(distribution, top, members)
    return distribution


def _read(path: Path, size: int, wanted: str) -> tuple[list[tarfile.TarInfo], bytes | None]:
    members, content = [], None
    most = min(limits.UNPACKED_BYTES, max(limits.EXPANSION_EXEMPT_BYTES, size * limits.EXPANSION_RATIO))
    with tars.open_tar(path) as archive:
        for member in tars.members(archive):
            members.append(member)
            is_too_large = (
                member.size > limits.TEXT_FILE_BYTES
                if member.name == wanted
                else member.offset_data + member.size > most
            )
            if is_too_large or len(members) > limits.MEMBERS:
                cause = "is past truewheel's limits: it has too many members, or unpacks to too much"
                raise problem("past-limit", path, cause, "Leave generated files and data out of the sdist.")
            if member.name == wanted and member.isfile() and (file := archive.extractfile(member)):
                content = file.read()
    return members, content


def _layout(dist: Distribution, top: str, members: list[tarfile.TarInfo]) -> Iterator[Finding]:
    for member in members:
        path = PurePosixPath(member.name)
        if path.parts[:1] != (top,) or ".." in path.parts:
            yield new_finding("sdist-layout", member.name, f"lies outside the sdist's one folder, {top}", _REBUILD)
        elif member.isdev() or _links_outside(member, top):
            cause = "is a device, or a link that leaves the sdist, so installers refuse it"
            yield new_finding("sdist-layout", member.name, cause, "Include the real file instead.")
    if not {f"{top}/pyproject.toml", f"{top}/setup.py"} & dist.members:
        yield new_finding(
            "sdist-layout", dist.path.name, "has neither pyproject.toml nor setup.py, so it cannot be built", _REBUILD
        )
    if top.rpartition("-")[0] != (normal := dist.name.replace("-", "_")):
        yield new_finding(
            "file-name", dist.path.name, f"should spell its project as {normal}", _REBUILD, severity=dist.index_severity
        )


def _links_outside(member: tarfile.TarInfo, top: str) -> bool:
    start = posixpath.dirname(member.name) if member.issym() else ""
    target = posixpath.normpath(posixpath.join(start, member.linkname))
    return (member.issym() or member.islnk()) and not f"{target}/".startswith(f"{top}/")
