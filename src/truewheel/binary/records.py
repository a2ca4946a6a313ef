"""Bounds-checked access to the tables of a binary file."""

import re
import struct
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from truewheel.errors import FormatError
from truewheel.util import limits
from truewheel.util.pieces import Buffer

R = TypeVar("R", bound=tuple[Any, ...])

_MODULE_INIT = re.compile(rb"Py(?:Init|ModExport)_(\w+)\0")


class Record(Generic[R]):
    """A C structure: a named tuple for its fields and a `struct` format for their layout."""

    def __init__(self, fields: type[R], layout: str, what: str) -> None:
        self._fields = fields
        self._struct = struct.Struct(layout)
        self._what = what
        self.size = self._struct.size

    def read(self, data: Buffer, offset: int) -> R:
        """Read the structure at `offset`."""
        require_range(data, offset, self.size, self._what)
        return tuple.__new__(self._fields, self._struct.unpack_from(data, offset))

    def read_table(self, data: Buffer, offset: int, count: int, limit: int = limits.TABLE_ENTRIES) -> list[R]:
        """Read `count` structures in a row, refusing more than `limit`."""
        require_count(count, limit, f"{self._what} entries")
        table = read_bytes(data, offset, count * self.size, self._what)
        return [tuple.__new__(self._fields, row) for row in self._struct.iter_unpack(table)]

    def pack(self, *records: R) -> bytes:
        """Return the bytes of the structures, one after another."""
        try:
            return b"".join([self._struct.pack(*record) for record in records])
        except struct.error:
            raise FormatError(f"the edit needs a value that does not fit in its {self._what}") from None


def require_range(data: Buffer, offset: int, size: int, what: str) -> None:
    """Raise FormatError unless the range lies inside `data`. `what` names the range in the message."""
    if offset < 0 or size < 0 or offset + size > len(data):
        raise FormatError(f"it is cut short or damaged: its {what} would end past byte {len(data):,}")


def require_count(count: int, limit: int, what: str) -> None:
    """Raise FormatError if `count` is above `limit`. `what` names the things counted."""
    if count > limit:
        raise FormatError(f"it has {count:,} {what}, past the limit of {limit:,}")


def read_bytes(data: Buffer, offset: int, size: int, what: str) -> bytes:
    """Return `size` bytes from `offset`, or raise FormatError if they are not all there."""
    require_range(data, offset, size, what)
    return bytes(data[offset : offset + size])


def string_at(data: Buffer, offset: int, end: int) -> str:
    """Read the NUL-terminated string at `offset`, which must finish before `end`."""
    return strings_at(data, 0, end, (offset,))[0]


def strings_at(data: Buffer, start: int, end: int, offsets: Iterable[int]) -> list[str]:
    """Read the strings at `offsets` in the string table that lies between `start` and `end`."""
    strings = []
    budget = limits.DECODED_NAME_BYTES
    find = data.find
    for offset in offsets:
        offset += start
        stop = find(b"\0", offset, end) if 0 <= offset < end else -1
        budget -= stop - offset
        if stop < 0:
            raise FormatError("a name lies outside its string table")
        if budget < 0 or stop - offset > limits.NAME_BYTES:
            raise FormatError("its symbol or library names are longer than truewheel's limit")
        strings.append(data[offset:stop].decode("utf-8", "surrogateescape"))
    return strings


def c_string(string: str) -> bytes:
    """Encode a string with its terminating NUL."""
    return string.encode("utf-8", "surrogateescape") + b"\0"


def module_names(data: Buffer, start: int, end: int) -> frozenset[str]:
    """Return the Python modules whose init functions a string table mentions."""
    return frozenset(name.decode() for name in _MODULE_INIT.findall(data, start, end))


def align_up(value: int, alignment: int) -> int:
    """Round `value` up to a multiple of `alignment`."""
    return -(-value // alignment) * alignment
