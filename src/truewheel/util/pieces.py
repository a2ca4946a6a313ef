"""An edited file, described as pieces of the original so that it never has to be in memory whole."""

import mmap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from truewheel.errors import FormatError
from truewheel.util.scratch import Memory

Buffer = bytes | bytearray | mmap.mmap


class Span(NamedTuple):
    """A range of the original file's bytes."""

    start: int
    size: int


class Zeros(NamedTuple):
    """A run of zero bytes."""

    size: int


Piece = bytes | Span | Zeros
Patches = dict[int, bytes | Zeros]


def size_of(piece: Piece) -> int:
    """Return the number of bytes that `piece` stands for."""
    return len(piece) if isinstance(piece, bytes) else piece.size


def total_size(pieces: Iterable[Piece]) -> int:
    """Return the size of the file that `pieces` make up."""
    return sum(map(size_of, pieces))


def patched(span: Span, patches: Mapping[int, bytes | Zeros]) -> list[Piece]:
    """Return `span` as pieces, with the patches that start inside it laid over it. They are keyed by file offset."""
    pieces: list[Piece] = []
    position, end = span.start, span.start + span.size
    for offset in sorted(offset for offset in patches if span.start <= offset < end):
        patch_end = offset + size_of(patches[offset])
        if offset < position or patch_end > end:
            raise FormatError("its tables overlap, so it cannot be edited safely")
        pieces += [Span(position, offset - position), patches[offset]]
        position = patch_end
    return [*pieces, Span(position, end - position)]


def require_in_bounds(data: Buffer, pieces: list[Piece]) -> list[Piece]:
    """Return `pieces`, or raise FormatError if one has a negative size or lies outside `data`.

    Editors work from a file's own offsets. If those contradict each other, it shows here.
    """
    for piece in pieces:
        if size_of(piece) < 0 or (
            isinstance(piece, Span) and piece.size and not 0 <= piece.start <= len(data) - piece.size
        ):
            raise FormatError("its headers contradict each other, so it cannot be edited safely")
    return pieces


def assemble(data: Buffer, pieces: Iterable[Piece]) -> bytes:
    """Join `pieces` into the edited file's bytes. `data` is the original."""
    with memoryview(data) as view:
        return b"".join([_part(view, piece, 0, size_of(piece)) for piece in pieces])


def assemble_over(data: Buffer, pieces: Sequence[Piece]) -> Buffer:
    """Join `pieces` as `assemble` does, but in `data` itself if that can be written to. Most edits move little."""
    if not isinstance(data, bytearray | Memory):
        return assemble(data, pieces)
    changes, position = [], 0
    with memoryview(data) as view:
        for piece in pieces:
            if not (isinstance(piece, Span) and piece.start == position):
                changes.append((position, bytes(_part(view, piece, 0, size_of(piece)))))
            position += size_of(piece)
    if isinstance(data, Memory):
        data.resize(position)
    else:
        del data[position:]
    for start, content in changes:
        data[start : start + len(content)] = content
    return data


def stream(data: Buffer, pieces: Iterable[Piece], chunk_size: int) -> Iterator[bytes]:
    """Yield the pieces' bytes in chunks of exactly `chunk_size`, apart from the last."""
    parts: list[bytes] = []
    room = chunk_size
    for piece in pieces:
        done, size = 0, size_of(piece)
        while done < size:
            count = min(room, size - done)
            with memoryview(data) as view:
                parts.append(bytes(_part(view, piece, done, count)))
            done, room = done + count, room - count
            if not room:
                release_pages(data)
                yield b"".join(parts)
                parts, room = [], chunk_size
    if parts:
        yield b"".join(parts)


def release_pages(data: Buffer) -> None:
    """Stop the pages of a mapped file that were read so far from counting as our memory."""
    # With no file to read them from again, they would come back as zeros.
    if isinstance(data, mmap.mmap) and not isinstance(data, Memory) and hasattr(mmap, "MADV_DONTNEED"):
        data.madvise(mmap.MADV_DONTNEED)


def _part(view: memoryview, piece: Piece, skip: int, count: int) -> bytes | memoryview:
    if isinstance(piece, Span):
        return view[piece.start + skip : piece.start + skip + count]
    return bytes(count) if isinstance(piece, Zeros) else piece[skip : skip + count]
