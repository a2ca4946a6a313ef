"""Hashes files on a thread of its own. Imports and checks hold the interpreter's lock, and hashing does not."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from truewheel.util.files import Stamp, read_chunks, stamp_of

# Large, because the thread waits for the interpreter after each call.
_HASHED_AT_ONCE = 4 << 20
_HASHERS: dict[str, Callable[[], Any]] = {
    "sha256": hashlib.sha256,
    "blake2_256": partial(hashlib.blake2b, digest_size=32),
}


class Digests:
    """The digests of some distributions, which are computed in the background from the moment this is made.

    A folder among `paths` stands for its wheels and sdists. The algorithms go by the names that indexes use.
    """

    def __init__(self, paths: Sequence[Path], algorithms: Sequence[str] = tuple(_HASHERS)) -> None:
        files = [*paths, *(file for path in paths if path.is_dir() for file in path.glob("*"))]
        wanted = (file for file in files if file.name.endswith((".whl", ".tar.gz")) and file.is_file())
        self._algorithms = algorithms
        hasher = ThreadPoolExecutor(1)
        self._started = {file: hasher.submit(self._compute, file) for file in wanted}
        hasher.shutdown(wait=False)

    def of(self, path: Path) -> dict[str, str]:
        """Return a file's digests by algorithm. Waits for them if need be."""
        return (self._started[path].result() if path in self._started else self._compute(path))[1]

    def are_of(self, path: Path, stamp: Stamp) -> bool:
        """Return whether the file had `stamp` when its hashing began."""
        return path in self._started and self._started[path].result()[0] == stamp

    def _compute(self, path: Path) -> tuple[Stamp, dict[str, str]]:
        stamp, hashers = stamp_of(path), {name: _HASHERS[name]() for name in self._algorithms}
        for chunk in read_chunks(path, _HASHED_AT_ONCE):
            for hasher in hashers.values():
                hasher.update(chunk)
        return stamp, {name: hasher.hexdigest() for name, hasher in hashers.items()}


def digest_of(path: Path, algorithm: str) -> str:
    """Return a file's hex digest under one of hashlib's algorithms."""
    hasher = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in read_chunks(path, _HASHED_AT_ONCE):
        hasher.update(chunk)
    return hasher.hexdigest()
