"""Hashes files on a thread of its own. Imports and checks hold the interpreter's lock, and hashing does not."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truewheel.util.files import read_chunks

# Large, because the thread waits for the interpreter after each call.
_HASHED_AT_ONCE = 4 << 20


class Digests:
    """The digests of the files to publish, which are computed in the background from the moment this is made.

    A folder among `paths` stands for its wheels and sdists.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        files = [*paths, *(file for path in paths if path.is_dir() for file in path.glob("*"))]
        wanted = (file for file in files if file.name.endswith((".whl", ".tar.gz")) and file.is_file())
        hasher = ThreadPoolExecutor(1)
        self._started = {file: hasher.submit(_digests_of, file) for file in wanted}
        hasher.shutdown(wait=False)

    def of(self, path: Path) -> dict[str, str]:
        """Return a file's digests, by the names that indexes use for the algorithms. Waits for them if need be."""
        return self._started[path].result() if path in self._started else _digests_of(path)


def digest_of(path: Path, algorithm: str) -> str:
    """Return a file's hex digest under one of hashlib's algorithms."""
    hasher = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in read_chunks(path, _HASHED_AT_ONCE):
        hasher.update(chunk)
    return hasher.hexdigest()


def _digests_of(path: Path) -> dict[str, str]:
    sha256, blake2 = hashlib.sha256(), hashlib.blake2b(digest_size=32)
    for chunk in read_chunks(path, _HASHED_AT_ONCE):
        sha256.update(chunk)
        blake2.update(chunk)
    return {"sha256": sha256.hexdigest(), "blake2_256": blake2.hexdigest()}
