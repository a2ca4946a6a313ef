"""Reads the record by which a PE file names its PDB file. MinGW's linkers put a build ID in the same record.

The debug directory: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#the-debug-section
"""

from typing import NamedTuple
from uuid import UUID

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import read_layout
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer

_SIGNATURE = b"RSDS"
_GUID, _AGE = slice(4, 20), slice(20, 24)
_LONGEST_RECORD = 4096


class CodeView(NamedTuple):
    """What tells the one PDB file that fits a binary."""

    guid: UUID
    age: int
    path: str  # Where the linker wrote it. Empty if it wrote none.


def read_codeview(data: Buffer) -> CodeView | None:
    """Return a PE file's record, or None if it has none that can be read."""
    try:
        if not (layout := read_layout(data)) or not (directory := layout.directory(pe.DEBUG)):
            return None
        count = directory.size // pe.DEBUG_EXTENT.size
        extents = pe.DEBUG_EXTENT.read_table(data, layout.offset_of(directory.rva), count)
    except FormatError:
        return None
    for size, offset in extents:
        record = bytes(data[offset : offset + min(size, _LONGEST_RECORD)])
        if record.startswith(_SIGNATURE) and len(record) >= _AGE.stop:
            path = record[_AGE.stop :].partition(b"\0")[0].decode(errors="replace")
            return CodeView(UUID(bytes_le=record[_GUID]), int.from_bytes(record[_AGE], "little"), path)
    return None
