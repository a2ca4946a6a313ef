"""Walks a WebAssembly module's sections, and reads and writes the numbers and names that they are made of.

The binary format: https://webassembly.github.io/spec/core/binary/
Dynamic linking: https://github.com/WebAssembly/tool-conventions/blob/main/DynamicLinking.md
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from truewheel.binary.records import require_count
from truewheel.errors import FormatError
from truewheel.util import limits
from truewheel.util.pieces import Buffer, Span

HEADER = b"\0asm\1\0\0\0"
CUSTOM, TYPE, IMPORT, FUNCTION, EXPORT = 0, 1, 2, 3, 7
DYLINK = "dylink.0"
# The subsections of `dylink.0`.
NEEDED, IMPORT_INFO, RUNTIME_PATH = 2, 4, 5

_CONTINUES, _PAYLOAD, _PAYLOAD_BITS = 0x80, 0x7F, 7
_LONGEST_NUMBER = 10


class Cursor:
    """Reads forward through a part of a file, and raises FormatError at its end."""

    def __init__(self, data: Buffer, span: Span) -> None:
        self._data = data
        self.position = span.start
        self._end = span.start + span.size

    @property
    def is_at_end(self) -> bool:
        """Whether nothing is left."""
        return self.position >= self._end

    def byte(self) -> int:
        """Read one byte."""
        if self.position >= self._end:
            raise FormatError("it is cut short or damaged: a section ends too early")
        self.position += 1
        return self._data[self.position - 1]

    def number(self) -> int:
        """Read an unsigned LEB128 number."""
        value = 0
        for shift in range(0, _LONGEST_NUMBER * _PAYLOAD_BITS, _PAYLOAD_BITS):
            byte = self.byte()
            value |= (byte & _PAYLOAD) << shift
            if not byte & _CONTINUES:
                return value
        raise FormatError("it is damaged: a number has no end")

    def items(self) -> range:
        """Read a vector's length, and return a range to read its items by."""
        count = self.number()
        require_count(count, limits.SYMBOLS, "entries in one table")
        return range(count)

    def sized(self) -> Span:
        """Read a size, and pass over that many bytes. Return where they are."""
        size = self.number()
        if size > self._end - self.position:
            raise FormatError(f"it is cut short or damaged: a part of it would end past byte {self._end:,}")
        self.position += size
        return Span(self.position - size, size)

    def name(self) -> str:
        """Read a name."""
        start, size = self.sized()
        require_count(size, limits.NAME_BYTES, "bytes in one name")
        return self._data[start : start + size].decode("utf-8", "surrogateescape")

    def names(self) -> list[str]:
        """Read a vector of library names or paths."""
        items = self.items()
        require_count(len(items), limits.TABLE_ENTRIES, "libraries or run paths")
        return [self.name() for _ in items]

    def rest(self) -> Span:
        """Return what is left."""
        return Span(self.position, self._end - self.position)


class Section(NamedTuple):
    """A section, or a subsection of `dylink.0`."""

    kind: int
    whole: Span
    body: Span  # For a custom section, what follows its name.
    name: str = ""


def read_sections(data: Buffer) -> list[Section]:
    """Return a module's sections. Another version of the format, such as a component, has none."""
    if data[: len(HEADER)] != HEADER:
        return []
    sections = []
    for section in read_parts(data, Span(len(HEADER), len(data) - len(HEADER))):
        if section.kind == CUSTOM:
            cursor = Cursor(data, section.body)
            section = section._replace(name=cursor.name(), body=cursor.rest())
        sections.append(section)
    return sections


def read_parts(data: Buffer, span: Span) -> Iterator[Section]:
    """Yield the parts that fill `span`, each of which is a kind, a size and a body."""
    cursor, count = Cursor(data, span), 0
    while not cursor.is_at_end:
        count += 1
        require_count(count, limits.TABLE_ENTRIES, "sections")
        start, kind, body = cursor.position, cursor.byte(), cursor.sized()
        yield Section(kind, Span(start, cursor.position - start), body)


def packed_number(value: int) -> bytes:
    """Encode an unsigned LEB128 number."""
    encoded = bytearray()
    while value > _PAYLOAD:
        encoded.append(value & _PAYLOAD | _CONTINUES)
        value >>= _PAYLOAD_BITS
    return bytes([*encoded, value])


def packed_name(name: str) -> bytes:
    """Encode a name, after its size."""
    encoded = name.encode("utf-8", "surrogateescape")
    return packed_number(len(encoded)) + encoded


def packed_part(kind: int, contents: Iterable[bytes]) -> bytes:
    """Encode a section or subsection."""
    body = b"".join(contents)
    return bytes([kind]) + packed_number(len(body)) + body
