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

from truewheel.errors import TruewheelError, problem
from truewheel.util import limits, tars
from truewheel.util.files import os_problem
from truewheel.wheel.archive import is_executable, is_symlink

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_LONGEST_LINK = 4096


class _Item(NamedTuple):
    name: str
    size: int
    is_executable: bool
    time: float | None
    link: str | None
    open: Callable[[], IO[bytes] | None]


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zip_file:
                _extract(archive, _zip_items(zip_file), folder.resolve())
        else:
            with tars.open_tar(archive) as tar_file:
                _extract(archive, _tar_items(tar_file), folder.resolve())
    except (*tars.DAMAGE, zipfile.BadZipFile, KeyError, RuntimeError) as error:
        cause = f"is not an archive that can be unpacked: {error}"
        raise problem("bad-archive", archive, cause, "Download it again.") from None
    except OSError as error:
        raise os_problem(error, archive, "unpacked") from None


def _zip_items(archive: zipfile.ZipFile) -> Iterator[_Item]:
    for info in archive.infolist():
        if not info.is_dir():
            link = archive.open(info).read(_LONGEST_LINK).decode() if is_symlink(info) else None
            yield _Item(
                info.filename.replace("\\", "/"),
                info.file_size,
                is_executable(info),
                None,
                link,
                partial(archive.open, info),
            )


def _tar_items(archive: tarfile.TarFile) -> Iterator[_Item]:
    for info in tars.members(archive):
        if info.isfile() or info.islnk() or info.issym():
            link = info.linkname if info.issym() else None
            # Times are kept because make would otherwise try to regenerate a project's generated files.
            yield _Item(
                info.name,
                info.size,
                bool(info.mode & stat.S_IXUSR),
                info.mtime,
                link,
                partial(archive.extractfile, info),
            )


def _extract(archive: Path, items: Iterator[_Item], folder: Path) -> None:
    room = min(
        limits.UNPACKED_BYTES, max(limits.EXPANSION_EXEMPT_BYTES, archive.stat().st_size * limits.EXPANSION_RATIO)
    )
    links = []
    for count, item in enumerate(items):
        room -= item.size
        if room < 0 or count >= limits.MEMBERS:
            raise problem(
                "past-limit",
                archive,
                "unpacks to more than truewheel's limits",
                "Unpack it yourself, and name the folder.",
            )
        path = Path(os.path.normpath(folder / item.name))
        if not path.is_relative_to(folder):
            raise _escapes(archive, item.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if item.link is not None:
            links.append((path, item))
        elif source := item.open():
            with source, open(path, "wb") as target:
                shutil.copyfileobj(source, target)
            path.chmod(0o755 if item.is_executable else 0o644)
            if item.time and item.time > 0:
                os.utime(path, (item.time, item.time))
    # Links come last, so that nothing is ever written through one.
    for path, item in links:
        path.symlink_to(item.link or "")
    for path, item in links:
        if not Path(os.path.realpath(path)).is_relative_to(folder):
            raise _escapes(archive, item.name)


def _escapes(archive: Path, name: str) -> TruewheelError:
    return problem(
        "bad-member", f"{archive}: {name}", "leads outside the archive", "Get the archive from a source that you trust."
    )
