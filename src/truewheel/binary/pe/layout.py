"""Finds the headers of a PE file, and the three tables that name other DLLs.

An RVA (relative virtual address) is an address in memory, counted from where the file is loaded.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from truewheel.binary.pe import structures as pe
from truewheel.binary.records import Record, read_bytes, require_count, require_range, string_at, strings_at
from truewheel.errors import FormatError
from truewheel.util import limits
from truewheel.util.pieces import Buffer

D = TypeVar("D", pe.Import, pe.DelayImport)

_DOS_STUB_TEXT = b"This program "
_DOS_STUB_SIZE = 128
_MOST_SECTIONS = 1024
_LARGEST_ALIGNMENT = 1 << 21
_LONGEST_DLL_NAME = 1024


@dataclass(frozen=True)
class Layout:
    """A PE file with its headers and section table parsed."""

    data: Buffer
    header_offset: int
    header: pe.FileHeader
    optional: pe.OptionalHeader
    directories: list[pe.Directory]
    sections: list[pe.Section]

    @property
    def optional_offset(self) -> int:
        """Return the file offset of the optional header."""
        return self.header_offset + pe.FILE_HEADER.size

    @property
    def directories_offset(self) -> int:
        """Return the file offset of the data directories."""
        return self.optional_offset + pe.DIRECTORIES_OFFSET[self.optional.magic]

    @property
    def sections_offset(self) -> int:
        """Return the file offset of the section table."""
        return self.optional_offset + self.header.optional_size

    def directory(self, index: int) -> pe.Directory | None:
        """Return a data directory, or None if the file has no such table."""
        return self.directories[index] if index < len(self.directories) and self.directories[index].rva else None

    def offset_of(self, rva: int) -> int:
        """Turn an RVA into a file offset."""
        for section in self.sections:
            if 0 <= rva - section.rva < section.raw_size:
                return rva - section.rva + section.raw_offset
        if rva < self.optional.headers_size:
            return rva
        raise FormatError(f"a table points to address {rva:#x}, which no section holds")

    def dll_name(self, rva: int) -> str:
        """Read the DLL name at `rva`."""
        offset = self.offset_of(rva)
        return string_at(self.data, offset, min(offset + _LONGEST_DLL_NAME, len(self.data)))

    def strings_at(self, rvas: Sequence[int]) -> list[str]:
        """Read the strings at `rvas`."""
        return strings_at(self.data, 0, len(self.data), map(self.offset_of, rvas))

    def numbers(self, rva: int, count: int) -> tuple[int, ...]:
        """Read one of the export directory's arrays of 32-bit numbers."""
        require_count(count, limits.SYMBOLS, "exports")
        table = read_bytes(self.data, self.offset_of(rva), count * pe.DWORD.size, "exports") if count else b""
        return struct.unpack(f"<{count}I", table)


@dataclass(frozen=True)
class Descriptor(Generic[D]):
    """An import or delay-load entry, with its file offset and its DLL's name."""

    offset: int
    record: D
    dll: str


class Forwarder(NamedTuple):
    """An export that is really another DLL's, written as "module.function"."""

    slot_offset: int
    module: str
    function: str

    @property
    def dll(self) -> str:
        """Return the file name of the DLL that the export is forwarded to."""
        return _file_name(self.module)


def read_layout(data: Buffer) -> Layout | None:
    """Parse the headers. Return None for a file that only happens to start with "MZ"."""
    is_meant_as_pe = data.find(_DOS_STUB_TEXT, 0, _DOS_STUB_SIZE) >= 0
    if len(data) < pe.HEADER_POINTER.size:
        return None
    offset = pe.HEADER_POINTER.read(data, 0).value
    if data[offset : offset + len(pe.PE_SIGNATURE)] != pe.PE_SIGNATURE:
        if is_meant_as_pe:
            require_range(data, offset, pe.FILE_HEADER.size, "file header")
        return None
    header = pe.FILE_HEADER.read(data, offset)
    optional_offset = offset + pe.FILE_HEADER.size
    optional = pe.OPTIONAL_HEADER.read(data, optional_offset)
    alignments = (optional.file_alignment, optional.section_alignment)
    if optional.magic not in pe.DIRECTORIES_OFFSET or not all(0 < n <= _LARGEST_ALIGNMENT for n in alignments):
        raise FormatError("its optional header has an unknown magic number or an impossible alignment")
    directories_offset = optional_offset + pe.DIRECTORIES_OFFSET[optional.magic]
    count = min(pe.DWORD.read(data, directories_offset - pe.DWORD.size).value, pe.DIRECTORY_COUNT)
    sections = pe.SECTION.read_table(data, optional_offset + header.optional_size, header.section_count, _MOST_SECTIONS)
    for section in sections:
        if section.raw_size:
            require_range(data, section.raw_offset, section.raw_size, "sections")
    return Layout(data, offset, header, optional, pe.DIRECTORY.read_table(data, directories_offset, count), sections)


def read_imports(layout: Layout) -> list[Descriptor[pe.Import]]:
    """Read the entries of the import directory."""
    return [Descriptor(at, r, _file_name(layout.dll_name(r.name))) for at, r in _table(layout, pe.IMPORTS, pe.IMPORT)]


def read_delay_imports(layout: Layout) -> list[Descriptor[pe.DelayImport]]:
    """Read the entries of the delay-load directory."""
    table = list(_table(layout, pe.DELAY_IMPORTS, pe.DELAY_IMPORT))
    if not all(record.attributes & pe.DELAY_USES_RVAS for _, record in table):
        raise FormatError("its delay-load imports are in the form that only Visual C++ 6 wrote")
    return [Descriptor(at, record, _file_name(layout.dll_name(record.name))) for at, record in table]


def read_exports(layout: Layout) -> pe.Exports | None:
    """Read the export directory table, or return None if there is none."""
    directory = layout.directory(pe.EXPORTS)
    return pe.EXPORT_DIRECTORY.read(layout.data, layout.offset_of(directory.rva)) if directory else None


def read_forwarders(layout: Layout) -> list[Forwarder]:
    """Read the exports that are forwarded to other DLLs."""
    directory, exports = layout.directory(pe.EXPORTS), read_exports(layout)
    if not directory or not exports:
        return []
    # An address inside the export directory is not code but a forwarder's text.
    inside = range(directory.rva, directory.rva + directory.size)
    slots = {i: rva for i, rva in enumerate(layout.numbers(exports.functions, exports.function_count)) if rva in inside}
    targets = [target.rpartition(".") for target in layout.strings_at(list(slots.values()))]
    return [
        Forwarder(layout.offset_of(exports.functions) + index * pe.DWORD.size, module, function)
        for index, (module, _, function) in zip(slots, targets, strict=True)
    ]


def read_thunks(layout: Layout, rva: int) -> Iterator[int]:
    """Yield the entries of an import lookup table. Each is an ordinal, or the RVA of a name."""
    record, offset = pe.THUNK[layout.optional.magic], layout.offset_of(rva)
    while value := record.read(layout.data, offset).value:
        yield value
        offset += record.size


def dependent_load_flags_offset(layout: Layout) -> int | None:
    """Return the file offset of DependentLoadFlags, or None unless the file has that field and it is set."""
    if not (directory := layout.directory(pe.LOAD_CONFIG)):
        return None
    offset, field = layout.offset_of(directory.rva), pe.DEPENDENT_LOAD_FLAGS_OFFSET[layout.optional.magic]
    has_field = pe.DWORD.read(layout.data, offset).value >= field + pe.WORD.size
    return offset + field if has_field and pe.WORD.read(layout.data, offset + field).value else None


def requires_signature(layout: Layout) -> bool:
    """Return whether the file asks the loader to refuse it unless it is validly signed (/INTEGRITYCHECK)."""
    flags = pe.WORD.read(layout.data, layout.optional_offset + pe.DLL_CHARACTERISTICS_OFFSET).value
    return bool(flags & pe.FORCE_INTEGRITY)


def _file_name(module: str) -> str:
    """Return the file that the loader looks for. It adds ".dll" only to a name that has no dot."""
    return module if "." in module else f"{module}.dll"


def _table(layout: Layout, index: int, record: Record[D]) -> Iterator[tuple[int, D]]:
    if not (directory := layout.directory(index)):
        return
    start = layout.offset_of(directory.rva)
    for offset in range(start, start + limits.TABLE_ENTRIES * record.size, record.size):
        entry = record.read(layout.data, offset)
        if not entry.name:
            return
        yield offset, entry
    raise FormatError(f"it imports from more than {limits.TABLE_ENTRIES:,} DLLs, which is past the limit")
