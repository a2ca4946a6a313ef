"""Unpacks source and SDK archives, and lets nothing in them reach outside the folder."""

import os
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from truewheel.errors import problem
from truewheel.util import limits, tars
from truewheel.util.files import os_problem

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_LONGEST_LINK = 4096


class _Member(NamedTuple):
    """A file, a folder or a link in an archive, whether ZIP or tar."""

    name: str
    size: int
    is_executable: bool
    open: Callable[[], IO[bytes] | None]
    mtime: float | None = None
    symlink: str | None = None  # Its target, from the link's own folder.
    is_folder: bool = False
    hard_link: str | None = None  # The member that it is unpacked as a copy of.


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a ZIP or tar archive's files, folders and links into `folder`. Devices and FIFOs are passed over."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zip_file:
                _extract(archive, _zip_members(zip_file), folder.resolve())
        else:
            with tars.open_tar(archive) as tar_file:
                _extract(archive, _tar_members(tar_file), folder.resolve())
    except (*tars.READ_ERRORS, zipfile.BadZipFile, KeyError, RuntimeError) as error:
        cause = f"is not an archive that can be unpacked: {error}"
        raise problem("bad-archive", archive, cause, "Download it again.") from None
    except OSError as error:
        raise os_problem(error, archive, "unpacked") from None


def unpack_members(archive: Path, tar_file: tarfile.TarFile, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Unpack the members with wanted names from a tar file that is, or lies in, `archive`. Read errors pass through."""
    folder.mkdir(parents=True, exist_ok=True)
    _extract(archive, (member for member in _tar_members(tar_file) if is_wanted(member.name)), folder.resolve())


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        mode = info.external_attr >> 16
        yield _Member(
            name=info.filename.replace("\\", "/"),
            size=info.file_size,
            is_executable=bool(mode & (stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH)),
            open=partial(archive.open, info),
            symlink=archive.open(info).read(_LONGEST_LINK).decode() if stat.S_ISLNK(mode) else None,
            is_folder=info.filename.endswith(("/", "\\")),
        )


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    for info in tars.members(archive):
        if info.isfile() or info.islnk() or info.issym() or info.isdir():
            yield _Member(
                name=info.name,
                size=info.size,
                is_executable=bool(info.mode & stat.S_IXUSR),
                open=partial(archive.extractfile, info),
                # Times are kept because make would otherwise try to regenerate a project's generated files.
                mtime=info.mtime,
                is_folder=info.isdir(),
                symlink=info.linkname if info.issym() else None,
                hard_link=info.linkname if info.islnk() else None,
            )


def _extract(archive: Path, members: Iterator[_Member], folder: Path) -> None:
    expansion_limit = max(limits.EXPANSION_EXEMPT_BYTES, archive.stat().st_size * limits.EXPANSION_RATIO)
    bytes_left = min(limits.UNPACKED_BYTES, expansion_limit)
    symlinks = []
    for count, member in enumerate(members):
        bytes_left -= member.size
        if bytes_left < 0 or count >= limits.MEMBERS:
            cause = "unpacks to more bytes or files than truewheel allows"
            raise problem("past-limit", archive, cause, "Unpack it yourself, and name the folder.")
        path = Path(os.path.normpath(folder / member.name))
        if member.is_folder and not path.is_relative_to(folder):  # Such as the "/" that some archivers add.
            continue
        _require_inside(folder, path, archive, member)
        if member.hard_link:
            _require_inside(folder, os.path.normpath(folder / member.hard_link), archive, member)
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.is_folder:  # Even an empty one may be needed, as aclocal needs m4.
            path.mkdir(exist_ok=True)
        elif member.symlink is not None:
            symlinks.append((path, member.symlink, member))
        elif source := member.open():
            with source, open(path, "wb") as file:
                shutil.copyfileobj(source, file)
            path.chmod(0o755 if member.is_executable else 0o644)
            if member.mtime and member.mtime > 0:
                os.utime(path, (member.mtime, member.mtime))
    # Symlinks come last, so that nothing is ever written through one.
    for path, target, member in symlinks:
        if os.path.lexists(path):  # Another member was to be written through it, so it cannot be made.
            _require_inside(folder, os.path.realpath(path.parent / target), archive, member)
        path.symlink_to(target)
    # Where one leads can depend on the others, so they are followed only when all are there.
    for path, _, member in symlinks:
        _require_inside(folder, os.path.realpath(path), archive, member)


def _require_inside(folder: Path, destination: str | Path, archive: Path, member: _Member) -> None:
    """Refuse a member whose name or link leads to a `destination` outside `folder`.

    This one check serves ZIP and tar alike. tarfile's `data` filter could not replace it: it does nothing for ZIP,
    Pythons before 3.10.12 and 3.11.4 lack it (Debian 12's is one), and it accepts an absolute name by dropping the "/".
    """
    if not Path(destination).is_relative_to(folder):
        hint = "Get the archive from a source that you trust."
        raise problem("bad-member", f"{archive}: {member.name}", "leads outside the archive", hint)
