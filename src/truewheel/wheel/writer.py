"""Writes a ZIP archive, compressing on all cores. The bytes do not depend on how many there are.

PKWARE's APPNOTE: https://pkware.cachefly.net/webdocs/casestudies/APPNOTE.TXT
The wheel format: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import hashlib
import stat
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import tee
from typing import BinaryIO, NamedTuple

from truewheel.util.parallel import Job, run_in_order
from truewheel.util.pieces import Buffer, Piece, Span, stream, total_size
from truewheel.wheel import codec
from truewheel.wheel import zipformat as zf
from truewheel.wheel.archive import Archive, Member
from truewheel.wheel.compressor import Compressed, Compressor
from truewheel.wheel.record import Row, format_hash, format_record

Timestamp = tuple[int, int, int, int, int, int]

# Sizes and offsets from here up are written as ZIP64. It leaves a margin below 4 GiB because a streamed
# member's header is laid out before its compressed size is known, and deflate can grow data a little.
ZIP64_FROM = 0xF000_0000
# Larger files are compressed in chunks, which use memory until written, so fewer of them may wait.
_CHUNK_WEIGHT = 2


class Copied(NamedTuple):
    """A member that goes across as it is, still compressed."""

    archive: Archive
    member: Member
    hash: str


class NewContent(NamedTuple):
    """Content to compress. `load` runs on a worker thread, just before it is needed."""

    load: Callable[[], tuple[Buffer, Sequence[Piece]]]
    rough_size: int
    origin: str = ""  # If it is set, it changes whenever the buffer that `load` returns does.
    edit: object = None  # With an equal one and the same origin, `load` returns the same.


def content_from_bytes(content: bytes) -> NewContent:
    """Wrap bytes that are already in memory as an entry's content."""
    return NewContent(lambda: (content, [Span(0, len(content))]), len(content))


class Entry(NamedTuple):
    """One member to write."""

    name: str
    content: Copied | NewContent
    timestamp: Timestamp
    executable: bool = False
    is_symlink: bool = False


class _Summary(NamedTuple):
    method: int
    crc: int
    size: int
    hash: str


class _Part(NamedTuple):
    """A run of one entry's compressed bytes. The entry's last part carries its summary."""

    entry: Entry
    size: int  # Of the whole entry, uncompressed.
    compressed: Compressed
    progress: int
    summary: _Summary | None


class ZipWriter:
    """A ZIP archive being written. `advance` is told of progress, in uncompressed bytes."""

    def __init__(
        self, file: BinaryIO, threads: int, advance: Callable[[int], None], compressor: Compressor | None = None
    ) -> None:
        self._compressor = compressor or Compressor()
        self._file = file
        self._threads = threads
        self._advance = advance
        self._directory: list[bytes] = []
        self._position = 0

    def add(self, entries: Iterable[Entry]) -> list[Row]:
        """Write the entries in their order, and return their RECORD rows."""
        rows = []
        jobs = (job for entry in entries for job in _jobs(entry, self._compressor))
        start = header_size = None
        with closing(run_in_order(jobs, self._threads)) as parts:
            for entry, size, compressed, progress, summary in parts:
                is_first = start is None
                if start is None or header_size is None:
                    start = self._position
                    # The header of an entry in several parts is written again once its summary is known.
                    placeholder = _Summary(zf.DEFLATED, crc=0, size=size, hash="")
                    header = _local_header(entry, summary or placeholder, len(compressed))
                    header_size = self._write(header)
                self._write(compressed)
                self._advance(progress)
                if summary:
                    compressed_size = self._position - start - header_size
                    if not is_first:
                        self._overwrite(start, _local_header(entry, summary, compressed_size))
                    self._directory.append(_central_header(entry, summary, compressed_size, start))
                    rows.append(Row(entry.name, summary.hash, str(summary.size)))
                    start = None
        return rows

    def finish(self) -> int:
        """Write the directory, and return the archive's size."""
        offset, count = self._position, len(self._directory)
        size = self._write(b"".join(self._directory))
        if count >= zf.COUNT_IN_ZIP64 or self._position >= ZIP64_FROM:
            end_offset, record_size = self._position, zf.END64.size - zf.END64_UNCOUNTED
            versions = (zf.MADE_ON_UNIX | zf.VERSION_ZIP64, zf.VERSION_ZIP64)
            self._write(zf.END64.pack(zf.END64_SIGNATURE, record_size, *versions, 0, 0, count, count, size, offset))
            self._write(zf.LOCATOR64.pack(zf.LOCATOR64_SIGNATURE, 0, end_offset, 1))
            count, size, offset = zf.COUNT_IN_ZIP64, zf.IN_ZIP64, zf.IN_ZIP64
        self._write(zf.END.pack(zf.END_SIGNATURE, 0, 0, count, count, size, offset, 0))
        return self._position

    def _write(self, data: Compressed) -> int:
        self._file.write(data)
        self._position += len(data)
        return len(data)

    def _overwrite(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        self._file.write(data)
        self._file.seek(self._position)


def write_wheel(
    file: BinaryIO,
    dist_info: str,
    entries: Iterable[Entry],
    threads: int,
    advance: Callable[[int], None] = lambda size: None,
    late_entries: Callable[[Timestamp, Mapping[str, str]], Sequence[Entry]] = lambda timestamp, hashes: (),
    compressor: Compressor | None = None,
) -> int:
    """Write the entries and their RECORD, and return the wheel's size.

    `late_entries` gives entries that depend on the others' hashes.
    """
    writer = ZipWriter(file, threads, advance, compressor)
    entries, written = tee(entries)
    rows = writer.add(entries)
    timestamp = next(entry.timestamp for entry in written if entry.name == f"{dist_info}/WHEEL")
    rows += writer.add(late_entries(timestamp, {row.path: row.hash for row in rows}))
    record = f"{dist_info}/RECORD"
    writer.add([Entry(record, content_from_bytes(format_record([*rows, Row(record, "", "")])), timestamp)])
    return writer.finish()


def _jobs(entry: Entry, compressor: Compressor) -> Iterator[Job[_Part]]:
    content = entry.content
    if isinstance(content, Copied):
        yield from _copy_jobs(entry, content)
    elif content.rough_size <= codec.WHOLE_FILE_BYTES:
        yield content.rough_size, partial(_compress_whole, entry, content, compressor)
    else:
        yield from _chunk_jobs(entry, content, compressor)


def _copy_jobs(entry: Entry, content: Copied) -> Iterator[Job[_Part]]:
    member = content.member
    summary = _Summary(member.compress_type, member.CRC, member.file_size, content.hash)
    left = member.compress_size
    # An empty member still needs one part, to carry its summary.
    chunks: Iterable[bytes] = content.archive.compressed_chunks(member) if left else [b""]
    for chunk in chunks:
        left -= len(chunk)
        yield len(chunk), partial(_Part, entry, member.file_size, chunk, progress=0, summary=None if left else summary)


def _compress_whole(entry: Entry, content: NewContent, compressor: Compressor) -> _Part:
    deflated = compressor.whole(content.load, content.origin, content.edit)
    summary = _Summary(zf.DEFLATED, deflated.crc, deflated.size, format_hash("sha256", deflated.sha256))
    return _Part(entry, deflated.size, deflated.compressed, content.rough_size, summary)


def _chunk_jobs(entry: Entry, content: NewContent, compressor: Compressor) -> Iterator[Job[_Part]]:
    data, pieces = content.load()
    size = left = total_size(pieces)
    digest, crc, window = hashlib.sha256(), 0, b""
    for chunk in stream(data, pieces, codec.CHUNK_BYTES):
        digest.update(chunk)
        crc, left = codec.crc32(chunk, crc), left - len(chunk)
        summary = None if left else _Summary(zf.DEFLATED, crc, size, format_hash("sha256", digest.digest()))
        yield len(chunk) * _CHUNK_WEIGHT, partial(_compress_chunk, entry, size, chunk, window, summary, compressor)
        window = chunk[-codec.WINDOW_BYTES :]


def _compress_chunk(
    entry: Entry, size: int, chunk: bytes, window: bytes, summary: _Summary | None, compressor: Compressor
) -> _Part:
    return _Part(entry, size, compressor.chunk(chunk, window, summary is not None), len(chunk), summary)


def _local_header(entry: Entry, summary: _Summary, compressed_size: int) -> bytes:
    name = entry.name.encode()
    zip64_values = [summary.size, compressed_size] if summary.size >= ZIP64_FROM else []
    extra = _zip64_extra(zip64_values)
    fields = _shared_fields(entry, summary, compressed_size, bool(zip64_values))
    return zf.LOCAL.pack(zf.LOCAL_SIGNATURE, *fields, len(name), len(extra)) + name + extra


def _central_header(entry: Entry, summary: _Summary, compressed_size: int, offset: int) -> bytes:
    name = entry.name.encode()
    zip64_values = [summary.size, compressed_size] if summary.size >= ZIP64_FROM else []
    if offset >= ZIP64_FROM:
        zip64_values, offset = [*zip64_values, offset], zf.IN_ZIP64
    extra = _zip64_extra(zip64_values)
    fields = _shared_fields(entry, summary, compressed_size, bool(zip64_values))
    # Installers set the execute bit only when the mode also says "regular file".
    kind = stat.S_IFLNK if entry.is_symlink else stat.S_IFREG
    attributes = (kind | (0o755 if entry.executable else 0o644)) << zf.MODE_SHIFT
    made_by = zf.MADE_ON_UNIX | zf.VERSION_ZIP64
    header = zf.CENTRAL.pack(zf.CENTRAL_SIGNATURE, made_by, *fields, len(name), len(extra), 0, 0, 0, attributes, offset)
    return header + name + extra


def _shared_fields(entry: Entry, summary: _Summary, compressed_size: int, is_zip64: bool) -> tuple[int, ...]:
    """Return the fields that the local and the central header have in common."""
    year, month, day, hour, minute, second = entry.timestamp
    sizes = (zf.IN_ZIP64, zf.IN_ZIP64) if summary.size >= ZIP64_FROM else (compressed_size, summary.size)
    return (
        zf.VERSION_ZIP64 if is_zip64 else zf.VERSION_DEFLATE,
        0 if entry.name.isascii() else zf.FLAG_UTF8,
        summary.method,
        hour << 11 | minute << 5 | second // 2,
        (year - 1980) << 9 | month << 5 | day,
        summary.crc,
        *sizes,
    )


def _zip64_extra(values: Sequence[int]) -> bytes:
    body = struct.pack(f"<{len(values)}Q", *values)
    return zf.EXTRA.pack(zf.EXTRA_ZIP64, len(body)) + body if values else b""
