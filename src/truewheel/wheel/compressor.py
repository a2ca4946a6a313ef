"""Compresses a wheel's new members, and keeps the results, so that a release compresses each library once.

A result is stored under the SHA-256 of the bytes that went in, edits and all, and under the compressor's name. So it
is the same bytes that compressing again would give.
"""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from truewheel.util.blobs import Blobs
from truewheel.util.memo import remembered
from truewheel.util.pieces import Buffer, Piece, assemble_over
from truewheel.wheel import codec

# Anything smaller is compressed in less time than a file takes to find.
_SMALLEST_KEPT = 64 << 10
# Anything smaller is hashed in less time than its hash takes to store.
_SMALLEST_HASH_KEPT = 1 << 20

# One thread needs about as long for this much as a long search for libraries takes.
_AHEAD_BYTES_PER_THREAD = 12 << 20

Compressed = bytes | bytearray | memoryview
Load = Callable[[], tuple[Buffer, Sequence[Piece]]]


class Deflated(NamedTuple):
    """A whole file's deflate stream, and what ZIP and RECORD want to know of the file."""

    compressed: Compressed
    size: int
    crc: int
    sha256: bytes


class Compressor:
    """Compresses at one `level`, where None is the usual one. It may be used by several threads.

    It works ahead on `spare_threads` of its own.
    """

    def __init__(self, level: int | None = None, store: Blobs | None = None, spare_threads: int = 0) -> None:
        self._level = level
        self._store = store
        self._name = f"{codec.compressor_name()} {level}".encode()
        self._pool = ThreadPoolExecutor(spare_threads) if spare_threads else None
        self._started: dict[str, tuple[object, Future[Deflated]]] = {}  # By origin, each with its edit.
        self._bytes_to_start = spare_threads * _AHEAD_BYTES_PER_THREAD

    def can_start(self) -> bool:
        """Return whether `start` would take on more work."""
        return self._pool is not None and self._bytes_to_start > 0

    def start(self, load: Load, size: int, origin: str, edit: object) -> None:
        """Begin in the background what `whole` is likely to be asked for."""
        if self._pool and self.can_start() and origin not in self._started:
            self._bytes_to_start -= size
            self._started[origin] = edit, self._pool.submit(self._shared, load, origin, edit)

    def stop_starting(self) -> None:
        """Drop the background work that has not begun, and take on no more."""
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None

    def whole(self, load: Load, origin: str, edit: object) -> Deflated:
        """Compress the file that is made of the pieces which `load` returns. Its buffer may be overwritten.

        `origin`, unless it is empty, is a text that changes whenever the buffer does, and an equal `edit` then makes
        equal pieces. What was compressed for an earlier wheel of the same command is not loaded again.
        """
        started_edit, started = self._started.pop(origin, (None, None))
        if started and started_edit == edit and not started.cancel():
            return started.result()
        return self._shared(load, origin, edit)

    def _shared(self, load: Load, origin: str, edit: object) -> Deflated:
        if not origin or not self._store:
            return self._whole(*load(), origin)
        earlier: list[tuple[object, Deflated]] = remembered(("compressed", origin), list)
        for earlier_edit, summary in earlier:
            if earlier_edit == edit and (stored := self._store.get(self._key(b"whole", summary.sha256))) is not None:
                return summary._replace(compressed=stored)
        deflated = self._whole(*load(), origin)
        earlier.append((edit, deflated._replace(compressed=b"")))
        return deflated

    def _whole(self, data: Buffer, pieces: Sequence[Piece], origin: str) -> Deflated:
        content = assemble_over(data, pieces)
        size, crc = len(content), codec.crc32(content)
        if not self._store or size < _SMALLEST_KEPT:
            return Deflated(codec.compress(content, self._level), size, crc, hashlib.sha256(content).digest())
        # Hashing would be most of the time that is left, so the same edit of the same file is hashed only once. The
        # CRC is fresh, and guards against a file system that does not tell of a change.
        known_as = None
        if origin and size >= _SMALLEST_HASH_KEPT:
            known_as = self._key(b"hash", ascii((origin, crc)).encode(), *map(_as_bytes, pieces))
        digest = bytes(self._store.get(known_as) or b"") if known_as else b""
        if not digest:
            digest = hashlib.sha256(content).digest()
            if known_as:
                self._store.put(known_as, digest)
        key = self._key(b"whole", digest)
        if (compressed := self._store.get(key)) is not None:
            return Deflated(compressed, size, crc, digest)
        fresh = codec.compress(content, self._level)
        self._store.put(key, fresh)
        return Deflated(fresh, size, crc, digest)

    def chunk(self, chunk: bytes, window: bytes, is_last: bool) -> Compressed:
        """Compress one chunk of a large file, as `codec.compress_chunk` does."""
        if not self._store:
            return codec.compress_chunk(chunk, window, is_last, self._level)
        key = self._key(b"last chunk" if is_last else b"chunk", window, chunk)
        if (compressed := self._store.get(key)) is not None:
            return compressed
        fresh = codec.compress_chunk(chunk, window, is_last, self._level)
        self._store.put(key, fresh)
        return fresh

    def _key(self, *parts: bytes) -> str:
        digest = hashlib.sha256()
        for part in (self._name, *parts):
            digest.update(b"%d:" % len(part))
            digest.update(part)
        return digest.hexdigest()


def _as_bytes(piece: Piece) -> bytes:
    return b"=" + piece if isinstance(piece, bytes) else repr(piece).encode()
