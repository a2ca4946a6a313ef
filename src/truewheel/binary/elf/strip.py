"""Takes debug information, and if asked the static symbols, out of an ELF file. The segments stay as they are.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

import sys
from array import array
from collections.abc import Sequence, Set
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout, read_layout, trailer_size
from truewheel.binary.elf.reader import is_program
from truewheel.binary.records import align_up, c_string, read_bytes, require_range, strings_at
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Patches, Piece, Span, Zeros, patched, total_size

_DEBUG_PREFIXES = (".debug", ".zdebug", ".gdb_index", ".stab", ".gnu.debuglto_", ".rela.debug", ".rel.debug")
_LARGEST_ALIGNMENT = 4096
_ADDED_ALIGNMENT = 4


class NewSection(NamedTuple):
    """A section to add, which is not loaded into memory."""

    name: str
    type: int
    content: bytes


def elf_debug_size(data: Buffer) -> int:
    """Return how many of the file's bytes are debug sections that stripping would remove."""
    if not (layout := read_layout(data)):
        return 0
    sections = layout.sections
    return sum(sections[number].size for number in _sections_to_remove(layout, sections, keep_symbols=True))


def strip_elf(data: Buffer, keep_symbols: bool, added: Sequence[NewSection] = ()) -> list[Piece]:
    """Return the stripped file as pieces of `data`, with the `added` sections in the place of their namesakes.

    A file with nothing to remove comes back whole.
    """
    layout = read_layout(data)
    sections = layout.sections if layout else ()
    if not layout or not 0 < layout.header.shstrndx < len(sections):
        return [Span(0, len(data))]
    if is_program(layout) and trailer_size(layout):
        return [Span(0, len(data))]  # It may look for its payload at a fixed offset.
    removed = _sections_to_remove(layout, sections, keep_symbols)
    if not removed:
        return [Span(0, len(data))]
    names = {section.name for section in added}
    removed |= {
        number
        for number, name in enumerate(section_names(layout, sections))
        if name in names and number not in (0, layout.header.shstrndx) and not sections[number].flags & elf.SHF_ALLOC
    }
    return with_sections(layout, sections, removed, added)


def with_sections(
    layout: Layout, sections: Sequence[elf.Section], removed: Set[int], added: Sequence[NewSection]
) -> list[Piece]:
    """Return the file without the sections whose numbers are `removed`, and with the `added` ones."""
    data = layout.data
    kept = [number for number in range(len(sections)) if number not in removed]
    renumbered = {old: new for new, old in enumerate(kept)}
    loaded_end = max(
        layout.header.ehsize, *(segment.offset + segment.filesz for segment in layout.segments if segment.filesz)
    )
    require_range(data, 0, loaded_end, "segments")
    patches: Patches = {}
    for number, section in enumerate(sections):
        if section.type != elf.SHT_NOBITS:
            require_range(data, section.offset, section.size, "sections")
            # After an earlier edit, a segment lies behind these. Zeros cost a wheel nothing.
            if number in removed and section.offset < loaded_end and section.size:
                patches[section.offset] = Zeros(section.size)
        if number in renumbered and section.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM) and section.size:
            patches[section.offset] = _renumbered_symbols(layout, section, renumbered, removed)

    tail = _Tail(loaded_end)
    headers = []
    for number in kept:
        section = sections[number]
        if added and number == layout.header.shstrndx:
            names: list[Piece] = [Span(section.offset, section.size), b"".join(c_string(new.name) for new in added)]
            section = section._replace(offset=tail.append(names, 1), size=total_size(names))
        elif section.offset >= loaded_end and section.type != elf.SHT_NOBITS:
            content = patched(Span(section.offset, section.size), patches)
            section = section._replace(offset=tail.append(content, min(max(section.addralign, 1), _LARGEST_ALIGNMENT)))
        is_relocations = section.type in (elf.SHT_REL, elf.SHT_RELA)
        info = renumbered.get(section.info, 0) if is_relocations else section.info
        headers.append(section._replace(link=renumbered.get(section.link, 0), info=info))
    name_at = sections[layout.header.shstrndx].size
    for new in added:
        offset = tail.append([new.content], _ADDED_ALIGNMENT)
        headers.append(elf.Section(name_at, new.type, 0, 0, offset, len(new.content), 0, 0, _ADDED_ALIGNMENT, 0))
        name_at += len(c_string(new.name))
    table_offset = tail.append([layout.encoding.section.pack(*headers)], layout.encoding.word_size)
    header = layout.header._replace(shoff=table_offset, shnum=len(headers), shstrndx=renumbered[layout.header.shstrndx])
    patches[0] = layout.encoding.header.pack(header)
    return [*patched(Span(0, loaded_end), patches), *tail.pieces]


def section_names(layout: Layout, sections: Sequence[elf.Section]) -> list[str]:
    """Return the sections' names, or none if the file has no table of them."""
    if not 0 < layout.header.shstrndx < len(sections):
        return []
    table = sections[layout.header.shstrndx]
    return strings_at(layout.data, table.offset, table.offset + table.size, (section.name for section in sections))


class _Tail:
    """What follows the loaded part of the file, which ends at `position`."""

    def __init__(self, position: int) -> None:
        self.pieces: list[Piece] = []
        self._position = position

    def append(self, pieces: Sequence[Piece], alignment: int) -> int:
        """Add `pieces`, and return their file offset."""
        start = align_up(self._position, alignment)
        self.pieces += [Zeros(start - self._position), *pieces]
        self._position = start + total_size(pieces)
        return start


def _sections_to_remove(layout: Layout, sections: Sequence[elf.Section], keep_symbols: bool) -> set[int]:
    """Return the numbers of the sections to remove. None of them is loaded into memory."""
    removed = {
        number for number, name in enumerate(section_names(layout, sections)) if name.startswith(_DEBUG_PREFIXES)
    }
    for number, section in enumerate(sections):
        if section.type == elf.SHT_SYMTAB and not keep_symbols:
            removed |= {number, section.link, *(n for n, other in enumerate(sections) if other.link == number)}
    always_kept = {0, layout.header.shstrndx}
    return {n for n in removed - always_kept if n < len(sections) and not sections[n].flags & elf.SHF_ALLOC}


def _renumbered_symbols(layout: Layout, table: elf.Section, renumbered: dict[int, int], removed: Set[int]) -> bytes:
    shape = layout.encoding.symbol
    if table.size % shape.size:
        raise FormatError("a symbol table has an impossible size")
    cells = array("H", read_bytes(layout.data, table.offset, table.size, "symbols"))
    is_swapped = layout.encoding.byte_order != sys.byteorder
    if is_swapped:
        cells.byteswap()
    column = slice(shape.section // cells.itemsize, None, shape.size // cells.itemsize)
    cells[column] = array("H", (elf.SHN_ABS if n in removed else renumbered.get(n, n) for n in cells[column]))
    if is_swapped:
        cells.byteswap()
    return cells.tobytes()
