"""Reads a ZIP archive's members from many threads, without unpacking it.

PKWARE's APPNOTE: https://pkware.cachefly.net/webdocs/casestudies/APPNOTE.TXT
"""

import copy
import os
import re
import stat
import threading
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from truewheel.errors import Finding, FormatError, TruewheelError, new_finding, problem, raise_errors
from truewheel.util import limits
from truewheel.util.files import Stamp, changed_problem, map_open_file, os_problem
from truewheel.util.pieces import Buffer
from truewheel.util.text import human_size
from truewheel.wheel import codec
from truewheel.wheel import zipformat as zf

Member = zipfile.ZipInfo

_REBUILD = "Build or download the wheel again."
_UNSAFE_NAME = re.compile(r"^/|^[A-Za-z]:|(^|/)\.{1,2}(/|$)|//|[\x00-\x1f\x7f\\]|^$")
_IDLE_STEP = re.compile(r"(?:^|(?<=/))\./|(?<=/)/")
# Enough to hold the largest Huffman tables that a deflate block can open with.
_HEAD_INPUT = 1024
# Members up to this size are inflated in memory; larger ones go to a temporary file.
IN_MEMORY_BYTES = 64 * limits.MIB


class Archive:
    """An open ZIP archive. Making one refuses unsafe members, and sizes past truewheel's limits.

    With `as_unpacked`, names count as they do for tools that unpack the archive: `./a//b` is `a/b`, and the last
    entry of a name is the member.
    """

    def __init__(self, path: Path, file: BinaryIO, *, as_unpacked: bool = False) -> None:
        self.path = path
        self.stamp = Stamp.of(os.fstat(file.fileno()))
        self.size = self.stamp.size
        self._file = file
        self._lock = threading.Lock()
        self._spooled: dict[str, Buffer] = {}
        self._refuse_huge_directory()
        try:
            # zipfile parses the directory. Its member reads are serial and slow, so those are ours.
            directory = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, OverflowError) as error:
            starts_as_zip = self.read_at(0, len(zf.LOCAL_SIGNATURE)) == zf.LOCAL_SIGNATURE
            cause = f"is a truncated or damaged ZIP archive ({error})" if starts_as_zip else "is not a ZIP archive"
            raise problem("bad-archive", path, cause, _REBUILD) from None
        self.entries = directory.infolist()  # Folders too.
        if as_unpacked:
            for entry in self.entries:
                entry.filename = _IDLE_STEP.sub("", entry.filename)
                entry.orig_filename = _IDLE_STEP.sub("", entry.orig_filename)
            self.entries = [entry for entry in self.entries if entry.filename]  # `./` itself has no name left.
        self.directory_offset = directory.start_dir
        self._comment_size = len(directory.comment)
        self._refuse_past_limits(self.entries)
        raise_errors(self._unsafe_entries(as_unpacked))
        self.members = {entry.filename: entry for entry in self.entries if not entry.is_dir()}

    def replace_links(self, links: Collection[str], copies: Mapping[str, str]) -> None:
        """Drop the members `links`, and make each name in `copies` read as the member that it maps to."""
        for name, original in copies.items():
            self.members[name] = copy.copy(self.members[original])
            self.members[name].filename = name
        for name in links:
            if name not in copies:
                del self.members[name]
        self._refuse_past_limits(self.members.values())

    def read_at(self, offset: int, size: int) -> bytes:
        """Read up to `size` bytes of the archive file itself. Threads may call this at the same time."""
        try:
            if hasattr(os, "pread"):
                return os.pread(self._file.fileno(), size, offset)
            with self._lock:
                self._file.seek(offset)
                return self._file.read(size)
        except OSError as error:
            raise os_problem(error, self.path, "read") from None

    def local_header(self, member: Member) -> zf.LocalHeader:
        """Read the header that comes before a member's data."""
        raw = self.read_at(member.header_offset, zf.LOCAL.size)
        if len(raw) < zf.LOCAL.size or not raw.startswith(zf.LOCAL_SIGNATURE):
            raise self._damaged(member, "its header is missing")
        return zf.LocalHeader._make(zf.LOCAL.unpack(raw))

    def data_offset(self, member: Member) -> int:
        """Return where a member's compressed data starts."""
        header = self.local_header(member)
        return member.header_offset + zf.LOCAL.size + header.name_size + header.extra_size

    def compressed_chunks(self, member: Member, chunk_size: int = codec.CHUNK_BYTES) -> Iterator[bytes]:
        """Yield a member's data as it is stored, without decompressing it."""
        offset = self.data_offset(member)
        end = offset + member.compress_size
        while offset < end:
            chunk = self.read_at(offset, min(chunk_size, end - offset))
            if not chunk:
                raise self._damaged(member, "it is cut short")
            offset += len(chunk)
            yield chunk

    def head(self, member: Member, size: int) -> bytes:
        """Return a member's first bytes, decompressing little more than those."""
        return next(self._inflate(member, _HEAD_INPUT, size, at_least=size), b"")[:size]

    def chunks(self, member: Member) -> Iterator[bytes]:
        """Yield a member's contents in chunks, and check its size and checksum at the end."""
        size = crc = 0
        for chunk in self._inflate(member, codec.CHUNK_BYTES, codec.CHUNK_BYTES):
            size, crc = size + len(chunk), codec.crc32(chunk, crc)
            if size > member.file_size:
                break
            yield chunk
        self._require_intact(member, size, crc)

    def read(self, member: Member) -> Buffer:
        """Return a member's checked contents. A large member is mapped from a temporary file."""
        if member.file_size > IN_MEMORY_BYTES or member.compress_size > IN_MEMORY_BYTES:
            return self._spool(member)
        data: Buffer = b"".join(self.compressed_chunks(member, IN_MEMORY_BYTES))
        if member.compress_type == zf.DEFLATED and isinstance(data, bytes):
            try:
                data = codec.decompress(data, member.file_size)
            except FormatError as error:
                raise self._damaged(member, str(error)) from None
        self._require_intact(member, len(data), codec.crc32(data))
        return data

    def read_small(self, name: str) -> bytes:
        """Return the contents of a metadata or source file, refusing one that is too large to be that."""
        member = self.members[name]
        if member.file_size > limits.TEXT_FILE_BYTES:
            raise self._past_limit(f"{name} is larger than {human_size(limits.TEXT_FILE_BYTES)}")
        return bytes(self.read(member))

    def has_trailing_bytes(self) -> bool:
        """Return whether anything follows the archive's end record and comment."""
        end = self.read_at(self.size - self._comment_size - zf.END.size, len(zf.END_SIGNATURE))
        return end != zf.END_SIGNATURE

    def require_unchanged(self) -> None:
        """Raise if the file was written to since it was opened, so that what was read of it may not fit together."""
        if Stamp.of(os.fstat(self._file.fileno())) != self.stamp:
            raise changed_problem(self.path)

    def label(self, name: str) -> str:
        """Return the name by which messages refer to a member."""
        return f"{self.path.name}: {name}"

    def _inflate(self, member: Member, input_size: int, output_size: int, at_least: int = 1) -> Iterator[bytes]:
        if member.compress_type == zf.STORED:
            yield from self.compressed_chunks(member, input_size)
            return
        inflater = codec.decompressobj(codec.RAW_DEFLATE)
        pending = b""
        try:
            for chunk in self.compressed_chunks(member, input_size):
                while not inflater.eof and (output := inflater.decompress(chunk, output_size)):
                    chunk, pending = inflater.unconsumed_tail, pending + output
                    if len(pending) >= at_least:
                        yield pending
                        pending = b""
        except codec.READ_ERRORS:
            raise self._damaged(member, "its compressed data is damaged") from None
        if not inflater.eof:
            raise self._damaged(member, "its compressed data is cut short")
        yield pending

    def _spool(self, member: Member) -> Buffer:
        import tempfile

        if member.filename not in self._spooled:
            try:
                with tempfile.TemporaryFile(prefix="truewheel-") as spool:
                    for chunk in self.chunks(member):
                        spool.write(chunk)
                    spool.flush()
                    self._spooled[member.filename] = map_open_file(spool)
            except OSError as error:
                raise os_problem(error, self.label(member.filename), "unpacked to the temporary folder") from None
        return self._spooled[member.filename]

    def _require_intact(self, member: Member, size: int, crc: int) -> None:
        if (size, crc) != (member.file_size, member.CRC):
            raise self._damaged(member, "its contents do not match the archive's size and checksum")

    def _damaged(self, member: Member, cause: str) -> TruewheelError:
        self.require_unchanged()
        return problem("bad-archive", self.label(member.filename), cause, _REBUILD)

    def _past_limit(self, cause: str) -> TruewheelError:
        hint = "If the wheel is genuine, split it into several distributions."
        return problem("past-limit", self.path, f"is past truewheel's limits: {cause}", hint)

    def _refuse_huge_directory(self) -> None:
        """Check the central directory's size in the end record, since zipfile would parse any directory whole."""
        tail_size = min(self.size, zf.END64.size + zf.LOCATOR64.size + zf.END.size + zf.LONGEST_COMMENT)
        tail = self.read_at(self.size - tail_size, tail_size)
        at = tail.rfind(zf.END_SIGNATURE, 0, len(tail) - zf.END.size + len(zf.END_SIGNATURE))
        if at < 0 or len(tail) < zf.END.size:
            return
        end: zf.End | zf.End64 = zf.End._make(zf.END.unpack_from(tail, at))
        at -= zf.LOCATOR64.size + zf.END64.size
        if at >= 0 and tail.startswith(zf.END64_SIGNATURE, at):
            end = zf.End64._make(zf.END64.unpack_from(tail, at))
        if end.entries > limits.MEMBERS:
            raise self._past_limit(f"it has more than {limits.MEMBERS:,} members")
        if limits.ZIP_DIRECTORY_BYTES < end.directory_size <= self.size:
            raise self._past_limit(f"its directory is larger than {human_size(limits.ZIP_DIRECTORY_BYTES)}")

    def _refuse_past_limits(self, entries: Collection[Member]) -> None:
        unpacked = sum(entry.file_size for entry in entries)
        if len(entries) > limits.MEMBERS:
            raise self._past_limit(f"it has more than {limits.MEMBERS:,} members")
        if unpacked > limits.UNPACKED_BYTES:
            raise self._past_limit(f"it unpacks to more than {human_size(limits.UNPACKED_BYTES)}")
        if unpacked > max(limits.EXPANSION_EXEMPT_BYTES, self.size * limits.EXPANSION_RATIO):
            raise self._past_limit(f"it unpacks to more than {limits.EXPANSION_RATIO} times its size")

    def _unsafe_entries(self, as_unpacked: bool) -> Iterator[Finding]:
        seen: set[str] = set()
        free_from = 0
        for entry in sorted(self.entries, key=lambda entry: entry.header_offset):
            name, cause = entry.orig_filename, None
            end = entry.header_offset + zf.LOCAL.size + entry.compress_size
            if _UNSAFE_NAME.search(name):
                cause = "is not a plain relative path, so it could be installed outside the package"
            elif name in seen and not entry.is_dir() and not as_unpacked:
                cause = "appears twice in the archive"
            elif entry.flag_bits & zf.FLAG_ENCRYPTED or entry.compress_type not in (zf.STORED, zf.DEFLATED):
                cause = "is encrypted, or compressed by a method other than deflate"
            elif entry.header_offset < free_from or end > self.size:
                cause = "overlaps another member or lies outside the archive"
            seen.add(name)
            free_from = end
            if cause:
                hint = "Build the wheel again with a standard build backend."
                yield new_finding("bad-member", self.label(name), cause, hint)


@contextmanager
def open_archive(path: Path, *, as_unpacked: bool = False) -> Iterator[Archive]:
    """Open a ZIP archive for the length of a `with` block."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise problem("io", path, "is not a file", "Give the path of a `.whl` file.")
        file = open(path, "rb", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise os_problem(error, path, "read") from None
    with file:
        yield Archive(path, file, as_unpacked=as_unpacked)


def is_executable(member: Member) -> bool:
    """Return whether the member's Unix mode has an execute bit."""
    return bool(member.external_attr >> zf.MODE_SHIFT & (stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH))


def is_symlink(member: Member) -> bool:
    """Return whether the member's Unix mode says that it is a symbolic link."""
    return stat.S_ISLNK(member.external_attr >> zf.MODE_SHIFT)
