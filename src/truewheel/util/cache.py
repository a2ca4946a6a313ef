"""Keeps the cache: folders that are filled once, count only when complete, and are not pruned while in use.

An entry is the folder KIND/NAME. A new kind needs only a call of `cached`, since entries are found by their marker.

A process that uses an entry holds a lease, which is a locked file, and so ends however the process does. Leases are
taken and examined only under one lock for the whole cache, so an entry cannot be pruned just as a build turns to it.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.util.files import os_problem

# filelock is slow to import, and a repair takes no lock.
if TYPE_CHECKING:
    from filelock import BaseFileLock

# Only a folder with this file is ever pruned: TRUEWHEEL_CACHE_DIR may name a folder that holds other things too.
_MARKER = ".truewheel-entry"  # Its modification time is the entry's last use.
_COMPLETE = "complete"
_LEASES = ".leases"

_state_lock = threading.Lock()
_leases: dict[Path, BaseFileLock] = {}  # This process's, by entry.
_open_blocks: list[object] = []  # One item for each `using_cache` block that is running.


def cache_folder() -> Path:
    """Return the root of truewheel's cache."""
    if folder := os.environ.get("TRUEWHEEL_CACHE_DIR"):
        return Path(folder).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("truewheel", appauthor=False).absolute()


def key_of(*inputs: object) -> str:
    """Return a short hash of `inputs`, to name a cache entry by."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=repr).encode()).hexdigest()[:16]


@contextmanager
def using_cache() -> Iterator[None]:
    """Give up this process's leases when the last such block ends. Without one, they last until the process exits."""
    with _state_lock:
        _open_blocks.append(None)
    try:
        yield
    finally:
        with _state_lock:
            _open_blocks.pop()
            while _leases and not _open_blocks:
                _, lease = _leases.popitem()
                lease.release()
                with suppress(OSError):
                    os.unlink(lease.lock_file)


def is_complete(kind: str, name: str) -> bool:
    """Return whether an entry is there, without touching the cache."""
    return os.path.exists(cache_folder() / kind / name / _COMPLETE)


def lookup(kind: str, name: str) -> Path | None:
    """Return an entry's folder if it is complete, and keep it from being pruned."""
    folder = cache_folder() / kind / name
    with suppress(OSError):  # A cache that cannot be written to can still be read.
        _lease(folder)
        os.utime(folder / _MARKER)
    return folder if is_complete(kind, name) else None


def cached(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """Return an entry's folder, calling `fill` on it first unless it is complete, and keep it from being pruned.

    It is filled where it will stay, not renamed into place, because built libraries remember their prefix.
    """
    from filelock import FileLock

    if folder := lookup(kind, name):
        return folder
    folder = cache_folder() / kind / name
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        _lease(folder)
        with FileLock(f"{folder}.lock"):
            if not (folder / _COMPLETE).exists():
                remove_tree(folder)  # What an interrupted run left.
                folder.mkdir()
                (folder / _MARKER).touch()
                fill(folder)
                (folder / _COMPLETE).touch()
    except OSError as error:
        raise os_problem(error, error.filename or folder, "written (`TRUEWHEEL_CACHE_DIR` moves the cache)") from None
    return folder


def mark_as_used(folder: Path) -> None:
    """Make an entry that needs no lease, because its users lose only time if it is pruned. Raises OSError."""
    folder.mkdir(0o700, parents=True, exist_ok=True)  # It may hold copies of files that others cannot read.
    (folder / _MARKER).touch()


def entries() -> Iterator[tuple[Path, float]]:
    """Yield each entry's folder, complete or not, with the time of its last use."""
    for folder in sorted(cache_folder().glob("*/*")):
        # Entries from before the marker are known by their lock.
        names = (_MARKER, _COMPLETE) if os.path.isfile(f"{folder}.lock") else (_MARKER,)
        times = []
        for name in names:
            with suppress(OSError):
                times.append((folder / name).stat().st_mtime)
        if times and not folder.is_symlink():
            yield folder, max(times)


def is_in_use(folder: Path) -> bool:
    """Return whether a running process has a lease on an entry. In a read-only cache, none can."""
    with suppress(OSError), _cache_lock():
        return _is_leased(folder)
    return False


def prune(folder: Path) -> bool:
    """Delete an entry unless it is in use, and return whether it is gone."""
    discarded = folder.with_name(f"pruned-{os.urandom(6).hex()}")
    try:
        with _cache_lock():
            if _is_leased(folder):
                return False
            # Renamed first, so that no build can find it half deleted, and none has to wait for the deletion.
            folder.rename(discarded)
            Path(f"{folder}.lock").unlink(missing_ok=True)
        (discarded / _MARKER).touch()
        for path in discarded.iterdir():
            if path.name != _MARKER:  # It goes last, so that the next prune finishes one that was interrupted.
                remove_tree(path)
        remove_tree(discarded)
    except FileNotFoundError:  # Another prune got there first.
        pass
    except OSError as error:
        raise os_problem(error, error.filename or folder, "deleted") from None
    return True


def remove_tree(path: Path) -> None:
    """Delete a file or a folder, if it is there, even if it is or holds something read-only."""
    if not os.path.lexists(path):
        return
    remove = shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink
    try:
        remove(path)
    except PermissionError:
        # Windows deletes no read-only file, such as git's objects, and POSIX nothing in a read-only folder.
        _make_writable(path)
        for parent, folders, files in os.walk(path):
            for name in (*folders, *files):
                _make_writable(Path(parent, name))
        remove(path)


def _make_writable(path: Path) -> None:
    if not path.is_symlink() and (os.name == "nt" or path.is_dir()):
        path.chmod(stat.S_IRWXU)


def _cache_lock() -> BaseFileLock:
    from filelock import FileLock

    (cache_folder() / _LEASES).mkdir(parents=True, exist_ok=True)
    return FileLock(cache_folder() / _LEASES / "lock")


def _lease_prefix(folder: Path) -> str:
    return key_of(folder.parent.name, folder.name)


def _lease(folder: Path) -> None:
    from filelock import FileLock

    with _state_lock:
        if folder in _leases and os.path.exists(_leases[folder].lock_file):
            return
        with _cache_lock():
            file = cache_folder() / _LEASES / f"{_lease_prefix(folder)}-{os.urandom(6).hex()}"
            lease = FileLock(file, thread_local=False)
            lease.acquire()
            _leases[folder] = lease


def _is_leased(folder: Path) -> bool:
    """Return whether an entry has a live lease, and delete the others. The caller holds the cache's lock."""
    from filelock import FileLock, Timeout

    for file in (cache_folder() / _LEASES).glob(f"{_lease_prefix(folder)}-*"):
        try:
            with FileLock(file, timeout=0):
                pass
        except Timeout:
            return True
        file.unlink(missing_ok=True)
    return False
