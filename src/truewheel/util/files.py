"""File-system habits that every command shares: mapping, atomic output, readable OS errors."""

import errno
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from truewheel.errors import TruewheelError, problem
from truewheel.util.limits import MIB
from truewheel.util.pieces import Buffer
from truewheel.util.scratch import Scratch

_HINTS = {
    errno.ENOSPC: "Free some space on that disk, or use another one.",
    errno.EDQUOT: "Free some of your disk quota, or use another disk.",
    errno.EFBIG: "Raise the limit on file size, or use another disk.",
    errno.EACCES: "Check the permissions of the file and its folder.",
    errno.EPERM: "Check the permissions of the file and its folder.",
    errno.EROFS: "Use a folder on a disk that can be written to.",
    errno.ENOENT: "Check the path.",
    errno.EISDIR: "Name a file, not a folder.",
}


def os_problem(error: OSError, file: object, action: str) -> TruewheelError:
    """Turn an OSError into the error "FILE: cannot be ACTION: ...", with a hint for its errno."""
    hint = _HINTS.get(error.errno or 0, "Check the path and the disk that it is on.")
    return problem("io", file, f"cannot be {action}: {error.strerror or error}", hint)


class Stamp(NamedTuple):
    """What tells one state of a file from the next, without reading it."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        """Make the stamp from the result of `os.stat`."""
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


def stamp_of(path: str | Path) -> Stamp:
    """Return the stamp that a file has now."""
    try:
        return Stamp.of(os.stat(path))
    except OSError as error:
        raise os_problem(error, path, "read") from None


def changed_problem(file: object) -> TruewheelError:
    """Make the error for an input that another process wrote to."""
    return problem("io", file, "changed while it was being read", "Try again once whatever writes it is done.")


def read_unchanged(path: str | Path, stamp: Stamp, in_memory_bytes: int, scratch: Scratch) -> Buffer:
    """Return a private copy of a file in `scratch`, or raise if it no longer has `stamp`.

    A mapping would follow later writes, and kill the process with SIGBUS if the file were cut short. A file larger
    than `in_memory_bytes` is copied to the temporary folder, and mapped from there.
    """
    data: Buffer
    try:
        with open(path, "rb") as file:
            if stamp.size <= in_memory_bytes:
                size = file.readinto(data := scratch.take(stamp.size))
            else:
                size = len(data := _map_copy(file))
    except OSError as error:
        raise os_problem(error, path, "read") from None
    if size != stamp.size or stamp_of(path) != stamp:
        raise changed_problem(path)
    return data


def _map_copy(file: BinaryIO) -> Buffer:
    import shutil
    import tempfile

    try:
        with tempfile.TemporaryFile(prefix="truewheel-") as copy:
            shutil.copyfileobj(file, copy, MIB)
            copy.flush()
            return map_open_file(copy)
    except OSError:  # The copy is only a precaution, and is not worth failing for when there is no room for it.
        return map_open_file(file)


def read_chunks(path: str | Path, size: int) -> Iterator[bytes]:
    """Yield a file's bytes, `size` at a time."""
    try:
        with open(path, "rb") as file:
            yield from iter(lambda: file.read(size), b"")
    except OSError as error:
        raise os_problem(error, path, "read") from None


def map_file(path: str | Path) -> Buffer:
    """Map a file into memory, so that its bytes are read only as they are touched.

    The mapping ends with its last reference.
    """
    try:
        with open(path, "rb") as file:
            return map_open_file(file)
    except OSError as error:
        raise os_problem(error, path, "read") from None


def map_open_file(file: BinaryIO) -> Buffer:
    """Map an open file into memory. An empty file cannot be mapped, and gives empty bytes."""
    if os.fstat(file.fileno()).st_size == 0:
        return b""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing that appears at `path`, complete, only if the block succeeds."""
    partial = path.with_name(f".truewheel-{os.urandom(6).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "xb") as file:
            yield file
        os.replace(partial, path)
    except OSError as error:
        raise os_problem(error, path, "written") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def copy_into(file: Path, folder: Path) -> Path:
    """Copy `file` into `folder` atomically, and return the copy's path."""
    import shutil

    try:
        with file.open("rb") as source, atomic_output(folder / file.name) as target:
            shutil.copyfileobj(source, target)
    except OSError as error:
        raise os_problem(error, file, "read") from None
    return folder / file.name


def read_name_groups(beside: str, name: str) -> Iterator[tuple[str, list[str]]]:
    """Read the `group: name name ...` lines of the generated list `name`, next to the module file `beside`."""
    with open(os.path.join(os.path.dirname(beside), name), encoding="utf-8") as file:
        for line in file:
            if not line.startswith("#"):
                group, _, names = line.partition(":")
                yield group, names.split()


def walk_files(root: Path, is_skipped: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield the files below `root` in a fixed order, leaving out the folders for which `is_skipped` is true.

    Links to folders are followed, except those that lead back up.
    """
    pending: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]
    while pending:
        folder, ancestors = pending.pop()
        real = folder.resolve()
        if any(outer.is_relative_to(real) for outer in ancestors):
            continue
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            raise os_problem(error, folder, "read") from None
        for entry in entries:
            if not os.path.isdir(entry):
                yield entry
            elif not is_skipped(entry):
                pending.append((entry, (*ancestors, real)))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a temporary folder for the block. Any OSError inside the block becomes a readable error."""
    import tempfile

    try:
        with tempfile.TemporaryDirectory(prefix="truewheel-", ignore_cleanup_errors=True) as folder:
            yield Path(folder).resolve()
    except OSError as error:
        raise os_problem(error, error.filename or "the temporary folder", "used") from None
