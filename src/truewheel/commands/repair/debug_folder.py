"""Keeps the debug files of a repair's binaries in the folder that `--debug-dir` names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from truewheel.binary import debug_size, read_tables
from truewheel.binary.image import Detail
from truewheel.errors import FormatError
from truewheel.util.files import map_file, os_problem
from truewheel.util.pieces import Buffer, Piece, Span, stream
from truewheel.wheel import codec


class DebugFolder:
    """The debug files of one repair. They lie under hidden names until `commit`. Threads may add to it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._staged: list[tuple[Path, Path]] = []  # Each file's final path, and its hidden one.
        self.paths: tuple[Path, ...] = ()

    def strip(self, name: str, data: Buffer, keep_symbols: bool) -> list[Piece]:
        """Keep the debug file of the binary called `name`, and return the stripped binary as pieces of `data`."""
        from truewheel.binary.debug import split_debug

        if not (split := split_debug(data, name, keep_symbols)):
            return [Span(0, len(data))]
        self.add(split.path, stream(data, split.debug_file, codec.CHUNK_BYTES))
        return split.stripped

    def has(self, path: str) -> bool:
        """Return whether an earlier repair has left a file at `path` in the folder."""
        return (self._root / path).is_file()

    def add(self, path: str, chunks: Iterable[bytes]) -> None:
        """Write a file that is to lie at `path` in the folder."""
        hidden = self._root / f".truewheel-{os.urandom(6).hex()}.partial"
        self._staged.append((self._root / path, hidden))
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            with hidden.open("xb") as file:
                file.writelines(chunks)
        except OSError as error:
            raise os_problem(error, self._root, "written") from None

    def commit(self) -> None:
        """Give the files their names."""
        try:
            for path, hidden in sorted(self._staged):
                path.parent.mkdir(parents=True, exist_ok=True)
                # A build keeps its ID when it is stripped, so an earlier file may tell more.
                if not path.is_file() or _fullness(path) <= _fullness(hidden):
                    os.replace(hidden, path)
        except OSError as error:
            raise os_problem(error, self._root, "written") from None
        self.paths = tuple(sorted({path for path, _ in self._staged}))

    def discard(self) -> None:
        """Delete the files that have not been given their names."""
        for _, hidden in self._staged:
            with suppress(OSError):
                hidden.unlink()


def _fullness(path: Path) -> tuple[bool, int]:
    """Rank a debug file by how much it tells. One that is no binary any more holds nothing but debug information."""
    data = map_file(path)
    try:
        return not read_tables(data, Detail.LINKS), debug_size(data)
    except FormatError:
        return False, 0


@contextmanager
def debug_folder(root: Path | None) -> Iterator[DebugFolder | None]:
    """Yield the folder at `root`, if there is to be one. Its new files appear only if the block succeeds."""
    if root is None:
        yield None
        return
    folder = DebugFolder(root)
    try:
        yield folder
        folder.commit()
    finally:
        folder.discard()
