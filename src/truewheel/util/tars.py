"""Opens tar archives without trusting the sizes in their headers."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from truewheel.util import limits

# What reading a damaged archive can raise.
READ_ERRORS = (
    tarfile.TarError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    ValueError,
    OverflowError,
    RecursionError,
)

_LONGEST_MAGIC = 6


class _BoundedReader:
    """A stream that refuses very large reads.

    tarfile reads a long name or an extended header in one piece, of whatever size the archive states.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell = stream.seek, stream.tell

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not 0 <= size <= limits.TEXT_FILE_BYTES:
            raise tarfile.ReadError("a header has an impossible size")
        return self._stream.read(size)


@contextmanager
def open_tar(path: Path) -> Iterator[tarfile.TarFile]:
    """Open a tar archive for reading, whether plain or compressed with gzip, bzip2 or xz."""
    with path.open("rb") as file:
        magic = file.peek(_LONGEST_MAGIC)
        openers = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
        stream = next((opener(file) for start, opener in openers.items() if magic.startswith(start)), file)  # type: ignore[operator]
        with tarfile.open(fileobj=cast(IO[bytes], _BoundedReader(stream)), mode="r:") as archive:
            yield archive
        stream.read(limits.TEXT_FILE_BYTES)  # Up to the checksum at the end, which shows a truncation.


def members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield the members of `archive`, refusing one with a negative size."""
    for member in archive:
        if member.size < 0:  # It would lead back to an earlier header, for ever.
            raise tarfile.ReadError("a member has a negative size")
        yield member
