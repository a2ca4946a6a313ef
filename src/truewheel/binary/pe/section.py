"""Puts a new section into a PE file, and keeps every file offset and the checksum right.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

from collections.abc import Mapping

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout
from truewheel.binary.records import align_up
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Patches, Piece, Span, Zeros, patched, stream, total_size

_NAME = b".wheel"
_ITEM_ALIGNMENT = 8
_PAGE = 0x1000
_WORD_MODULUS = 0xFFFF
_CHECKSUM_CHUNK = 1 << 16


class NewSection:
    """The contents of a section that will follow the file's last one in memory."""

    def __init__(self, layout: Layout) -> None:
        ends = (section.rva + (section.virtual_size or section.raw_size) for section in layout.sections)
        self.rva = align_up(max(ends, default=layout.optional.headers_size), layout.optional.section_alignment)
        self.content = bytearray()
        self.is_writable = False

    def add(self, item: bytes) -> int:
        """Append `item` and return its RVA."""
        self.content += bytes(-len(self.content) % _ITEM_ALIGNMENT) + item
        return self.rva + len(self.content) - len(item)


def rebuild(layout: Layout, new: NewSection, directories: Mapping[int, pe.Directory], patches: Patches) -> list[Piece]:
    """Return the whole file: headers, the old sections, the new one, then whatever trailed the old ones."""
    optional, data = layout.optional, layout.data
    stored = [section for section in layout.sections if section.raw_size]
    body_start = min((section.raw_offset for section in stored), default=len(data))
    body_end = max((section.raw_offset + section.raw_size for section in stored), default=len(data))
    growth = _header_growth(layout, body_start) if new.content else 0
    new_offset = align_up(body_end + growth, optional.file_alignment) if new.content else body_end
    new_size = align_up(len(new.content), optional.file_alignment)

    def shifted(offset: int) -> int:
        if offset >= body_end:
            return offset - body_end + new_offset + new_size
        return offset + growth if offset else 0  # Zero means that there is no such table.

    sections = [s._replace(raw_offset=s.raw_offset + growth if s.raw_size else 0) for s in layout.sections]
    if new.content:
        flags = pe.SECTION_DATA | pe.SECTION_READ | (pe.SECTION_WRITE if new.is_writable else 0)
        sections.append(pe.Section(_NAME, len(new.content), new.rva, new_size, new_offset, b"", flags))
        optional = optional._replace(
            data_size=optional.data_size + new_size,
            image_size=align_up(new.rva + len(new.content), optional.section_alignment),
            headers_size=optional.headers_size + growth,
        )
    header = layout.header._replace(section_count=len(sections), symbol_table=shifted(layout.header.symbol_table))
    patches = patches | {
        layout.header_offset: pe.FILE_HEADER.pack(header),
        layout.directories_offset: pe.DIRECTORY.pack(
            *(directories.get(i, d) for i, d in enumerate(layout.directories))
        ),
    }
    if debug := layout.directory(pe.DEBUG):
        offset = layout.offset_of(debug.rva)
        entries = pe.DEBUG_ENTRY.read_table(data, offset, debug.size // pe.DEBUG_ENTRY.size)
        patches[offset] = pe.DEBUG_ENTRY.pack(*(e._replace(raw_offset=shifted(e.raw_offset)) for e in entries))
    table = pe.SECTION.pack(*sections)
    table_end = min(layout.sections_offset + len(table), body_start)

    def pieces(file_checksum: int) -> list[Piece]:
        patches[layout.optional_offset] = pe.OPTIONAL_HEADER.pack(optional._replace(checksum=file_checksum))
        return [
            *patched(Span(0, layout.sections_offset), patches),
            table,
            *patched(Span(table_end, body_start - table_end), patches),
            Zeros(growth - (layout.sections_offset + len(table) - table_end)),
            *patched(Span(body_start, body_end - body_start), patches),
            Zeros(new_offset - body_end - growth),
            bytes(new.content).ljust(new_size, b"\0"),
            Span(body_end, end_without_certificate(layout, body_end) - body_end),
        ]

    # Zero means that the linker computed none, and nothing asks for one then.
    return pieces(checksum(data, pieces(0)) if optional.checksum else 0)


def _header_growth(layout: Layout, body_start: int) -> int:
    """Return how far the sections must move in the file for one more section header to fit."""
    optional = layout.optional
    slot = layout.sections_offset + len(layout.sections) * pe.SECTION.size
    needed = slot + pe.SECTION.size
    bound = layout.directory(pe.BOUND_IMPORTS)
    is_free = not any(layout.data[slot : min(needed, body_start)]) or (bound and bound.rva < needed)
    growth = align_up(max(0, needed - min(optional.headers_size, body_start)), optional.file_alignment)
    # With a small alignment the file is mapped as it lies, so its sections cannot move.
    can_grow = optional.section_alignment >= _PAGE and all(
        optional.headers_size + growth <= s.rva for s in layout.sections
    )
    if slot > body_start or not is_free or (growth and not can_grow):
        raise FormatError("its headers have no room for another section")
    return growth


def end_without_certificate(layout: Layout, body_end: int) -> int:
    """Return the file's size, less a certificate that lies at its end and after `body_end`."""
    certificate, size = layout.directory(pe.SECURITY), len(layout.data)
    if certificate and body_end <= certificate.rva <= size < certificate.rva + certificate.size + _ITEM_ALIGNMENT:
        return certificate.rva
    return size


def checksum(data: Buffer, pieces: list[Piece]) -> int:
    """Return the PE checksum: the 16-bit words, added with their carries folded back in, plus the length.

    That sum is the file's value as one number, modulo 0xFFFF, which Python works out far faster than a loop.
    """
    total = sum(int.from_bytes(chunk, "little") for chunk in stream(data, pieces, _CHECKSUM_CHUNK))
    return ((total % _WORD_MODULUS or _WORD_MODULUS) + total_size(pieces)) & 0xFFFFFFFF
