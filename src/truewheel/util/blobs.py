"""A folder of small files in the cache, bounded in size, that any number of processes share without a lock.

A file appears by rename and carries a checksum, so a reader gets the whole of what was stored, or nothing. No failure
is ever reported: whoever misses works the bytes out again.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from truewheel.util import cache

_CHECKSUM_SIZE = 4
_DISK_BLOCK = 4096
# Each trim looks at every file, so their number is bounded too: by one for so many bytes of the limit, or by the floor.
_BYTES_PER_FILE = 128 << 10
_FILES_ALWAYS_ALLOWED = 1000


class Blobs:
    """Byte strings by name. `crc32` is passed in, so that the caller's fastest one is used."""

    def __init__(self, folder: Path, limit: int, crc32: Callable[[bytes | bytearray | memoryview, int], int]) -> None:
        self._folder = folder
        self._limit = limit
        self._crc32 = crc32
        self._lock = threading.Lock()
        self._added = 0
        with suppress(OSError):
            cache.mark_as_used(folder)

    def get(self, name: str) -> memoryview | None:
        """Return what was stored under `name`, or None if it is not there or is damaged."""
        path = os.path.join(self._folder, name)
        try:
            with open(path, "rb", buffering=0) as file:
                stored = memoryview(file.readall())
        except OSError:
            return None
        if stored[:_CHECKSUM_SIZE] != self._checksum(name, stored[_CHECKSUM_SIZE:]):
            return None
        with suppress(OSError):
            os.utime(path)
        return stored[_CHECKSUM_SIZE:]

    def put(self, name: str, content: bytes | bytearray) -> None:
        """Store `content`, unless this object has filled the whole limit by itself."""
        with self._lock:
            size = _on_disk(_CHECKSUM_SIZE + len(content))
            if self._added + size > self._limit:
                return
            self._added += size
        partial = os.path.join(self._folder, f"{os.urandom(6).hex()}.partial")
        try:
            with open(partial, "xb") as file:
                file.write(self._checksum(name, content))
                file.write(content)
            os.replace(partial, os.path.join(self._folder, name))
        except OSError:
            with suppress(OSError):
                os.unlink(partial)

    def trim(self) -> None:
        """Delete the least recently used files until the rest fit the limit. What a killed run left goes that way."""
        files = []
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    with suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        files.append((status.st_mtime_ns, _on_disk(status.st_size), entry.path))
        excess = sum(size for _, size, _ in files) - self._limit
        surplus = len(files) - max(self._limit // _BYTES_PER_FILE, _FILES_ALWAYS_ALLOWED)
        for deleted, (_, size, path) in enumerate(sorted(files)):
            if excess <= 0 and deleted >= surplus:
                break
            with suppress(OSError):
                os.unlink(path)
            excess -= size

    def _checksum(self, name: str, content: bytes | bytearray | memoryview) -> bytes:
        # The name counts too, so that one file's bytes do not pass under another's name.
        return self._crc32(content, self._crc32(name.encode(), 0)).to_bytes(_CHECKSUM_SIZE, "little")


def _on_disk(size: int) -> int:
    return -(-size // _DISK_BLOCK) * _DISK_BLOCK
