"""Makes room in an ELF file by appending one loadable segment.

The program headers need one more entry for it. They grow where they are, and the tables that follow them
move into the new segment: strip corrupts a file whose program headers are anywhere else. Only when code
follows them, or there are no section headers to tell, do the headers move instead. After that come the
dynamic table and any others that outgrew their room, and last the string table.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout, pack_segments
from truewheel.binary.elf.reader import is_program
from truewheel.binary.elf.symbols import largest_symbol_size, shift_symbols
from truewheel.binary.elf.tables import Draft
from truewheel.binary.records import align_up, require_count
from truewheel.util.pieces import Patches, Piece, Span, Zeros, patched, total_size

_MOST_PADDING = 1 << 28
_TABLE_ALIGNMENT = 16
_SPARE_DYNAMIC_SLOTS = 3
# Only the headers point to these, so they can live anywhere.
_MOVABLE_SECTIONS = (
    elf.SHT_NOTE,
    elf.SHT_HASH,
    elf.SHT_GNU_HASH,
    elf.SHT_DYNSYM,
    elf.SHT_STRTAB,
    elf.SHT_GNU_VERSYM,
    elf.SHT_GNU_VERDEF,
    elf.SHT_GNU_VERNEED,
)
_MOVABLE_SEGMENTS = (elf.PT_NOTE, elf.PT_GNU_PROPERTY, elf.PT_INTERP)
_MOVABLE_TAGS = (elf.DT_HASH, elf.DT_GNU_HASH, elf.DT_SYMTAB, elf.DT_VERSYM, elf.DT_VERDEF, elf.DT_VERNEED)


class _Region(NamedTuple):
    """A run of bytes, with its position both in the file and in memory."""

    offset: int
    address: int
    size: int

    def next(self, size: int, gap: int = 0) -> "_Region":
        """Return the region that starts `gap` bytes after this one ends."""
        return _Region(self.offset + self.size + gap, self.address + self.size + gap, size)

    def part(self, skip: int, size: int) -> "_Region":
        """Return the region that starts `skip` bytes into this one."""
        return _Region(self.offset + skip, self.address + skip, size)


def can_extend(layout: Layout) -> bool:
    """Return whether the string table ends both the file and the last segment, as it does after an edit."""
    last = [segment for segment in layout.segments if segment.type == elf.PT_LOAD][-1]
    strings_end = layout.strings.start + layout.strings.size
    return strings_end == last.offset + last.filesz == last.offset + last.memsz == len(layout.data)


def extend(draft: Draft, segments: list[elf.Segment]) -> list[elf.Segment]:
    """Let the last segment and the string table cover the added strings, and return the segments."""
    layout, added = draft.layout, len(draft.strings.content)
    last = [segment for segment in segments if segment.type == elf.PT_LOAD][-1]
    grown = last._replace(filesz=last.filesz + added, memsz=last.memsz + added)
    strings = _Region(layout.strings.start, layout.tags[elf.DT_STRTAB], layout.strings.size + added)
    draft.patches |= _follow_in_sections(layout, draft.sections, {layout.strings.start: strings})
    draft.set_entries({elf.DT_STRSZ: strings.size})
    return [grown if segment is last else segment for segment in segments]


def append_segment(draft: Draft, segments: list[elf.Segment]) -> list[Piece]:
    """Return the whole file with a new segment. The draft's patches may touch tables that move, and move with them."""
    layout, entries, sections, added_strings = draft.layout, draft.entries, draft.sections, bytes(draft.strings.content)
    encoding, header = layout.encoding, layout.header
    dynamic = next(segment for segment in segments if segment.type == elf.PT_DYNAMIC)
    dynamic_moves = (len(entries) + 1) * encoding.dynamic.size > dynamic.filesz
    headers_size = (len(segments) + 1) * header.phentsize
    evicted = _in_the_way(layout, header.phoff + headers_size)
    start, alignment = _choose_start(layout, holds_headers=not evicted, is_writable=dynamic_moves)

    # The segment opens with the tables that the headers evict, or else with the headers themselves.
    first = start.next(evicted.size, evicted.offset % _TABLE_ALIGNMENT) if evicted else start.next(headers_size)
    dynamic_size = (len(entries) + 1 + _SPARE_DYNAMIC_SLOTS) * encoding.dynamic.size if dynamic_moves else 0
    gap = -(first.offset + first.size) % _TABLE_ALIGNMENT
    table = first.next(dynamic_size, gap)
    new_tables, previous = {}, table
    for new in draft.tables:
        new_tables[new.tag] = previous = previous.next(total_size(new.content))
    strings = previous.next(layout.strings.size + len(added_strings))

    def relocated(offset: int, size: int) -> _Region | None:
        if evicted and size and 0 <= offset - evicted.offset < evicted.size:
            return first.part(offset - evicted.offset, size)
        return None

    # Where each moved table now is, by its old offset.
    moves = {s.offset: region for s in sections if s.flags & elf.SHF_ALLOC and (region := relocated(s.offset, s.size))}
    moves |= {sections[new.section].offset: new_tables[new.tag] for new in draft.tables if new.section is not None}
    moves[layout.strings.start] = strings
    if dynamic_moves:
        moves[dynamic.offset] = table
    by_type = {elf.PT_DYNAMIC: moves.get(dynamic.offset), elf.PT_LOAD: None, elf.PT_PHDR: None if evicted else first}
    segments = [_moved(s, by_type.get(s.type, relocated(s.offset, s.filesz)), headers_size) for s in segments]
    # The loader writes to the dynamic table as it relocates.
    flags = elf.PF_R | elf.PF_W if dynamic_moves else elf.PF_R
    size = strings.offset + strings.size - start.offset
    load = elf.Segment(elf.PT_LOAD, flags, start.offset, start.address, start.address, size, size, alignment)
    segments.insert(max(i for i, segment in enumerate(segments) if segment.type == elf.PT_LOAD) + 1, load)
    header_bytes = pack_segments(encoding, segments)

    values = {elf.DT_STRTAB: strings.address, elf.DT_STRSZ: strings.size}
    for tag in layout.tags.keys() & _MOVABLE_TAGS:
        if region := relocated(layout.offset_of(tag), 1):
            values[tag] = region.address
    values |= {tag: region.address for tag, region in new_tables.items()}
    table_bytes = encoding.dynamic.pack(*(elf.Dynamic(tag, values.get(tag, value)) for tag, value in entries))

    patches = draft.patches | _follow_in_sections(layout, sections, moves)
    patches, old_strings = _take(patches, layout.strings)
    first_pieces: list[Piece] = [header_bytes]
    if evicted:
        patches, first_pieces = _take(patches, Span(evicted.offset, evicted.size))
        patches.pop(evicted.offset, None)
        patches[header.phoff] = header_bytes
        patches[header.phoff + headers_size] = Zeros(
            max(0, evicted.offset + evicted.size - header.phoff - headers_size)
        )
    patches[0] = encoding.header.pack(
        header._replace(phoff=header.phoff if evicted else first.offset, phnum=len(segments))
    )
    if not dynamic_moves:
        patches[dynamic.offset] = table_bytes.ljust(dynamic.filesz, b"\0")
    return [
        *patched(Span(0, len(layout.data)), patches),
        Zeros(first.offset - len(layout.data)),
        *first_pieces,
        Zeros(gap),
        table_bytes.ljust(table.size, b"\0") if dynamic_moves else b"",
        *(piece for new in draft.tables for piece in new.content),
        *old_strings,
        added_strings,
    ]


def _take(patches: Patches, span: Span) -> tuple[Patches, list[Piece]]:
    """Copy a span with its patches, and blank the original so that it compresses to nothing."""
    outside = {offset: patch for offset, patch in patches.items() if not 0 <= offset - span.start < span.size}
    if span.size:
        outside[span.start] = Zeros(span.size)
    return outside, patched(span, patches)


def _in_the_way(layout: Layout, headers_end: int) -> _Region | None:
    """Return the run of tables that the program headers would grow into, or None if it cannot move."""
    header, sections = layout.header, layout.sections
    start, end = header.phoff + header.phnum * header.phentsize, headers_end
    interpreter = layout.segment(elf.PT_INTERP)
    # Each is an offset, a size, and whether it can move.
    extents = [
        (s.offset, s.size, s.flags & elf.SHF_ALLOC and s.type in _MOVABLE_SECTIONS and s.addralign <= _TABLE_ALIGNMENT)
        for s in sections
        if s.type != elf.SHT_NOBITS and not (interpreter and s.offset == interpreter.offset)
    ]
    extents += [(s.offset, s.filesz, True) for s in layout.segments if s.type in _MOVABLE_SEGMENTS]
    for offset, size, is_movable in sorted(extents):
        if size and offset < end and offset + size > start:
            if not is_movable or offset < start:
                return None
            end = max(end, offset + size)
    for load in layout.segments:
        if sections and load.type == elf.PT_LOAD and load.offset <= header.phoff and end <= load.offset + load.filesz:
            return _Region(start, start - load.offset + load.vaddr, end - start)
    return None


def _choose_start(layout: Layout, *, holds_headers: bool, is_writable: bool) -> tuple[_Region, int]:
    """Return the new segment's start and alignment."""
    loads = [segment for segment in layout.segments if segment.type == elf.PT_LOAD]
    page = layout.largest_page
    alignment = max(page, *(load.align for load in loads))
    memory_end = max(load.vaddr + load.memsz for load in loads)
    # A page of its own, in the file too: glibc looks for the headers in the first segment whose pages cover
    # them, and would find them in the zeroed start of .bss.
    offset = align_up(len(layout.data), page)
    if holds_headers and is_program(layout):
        # Linux before 5.18, and QEMU, tell a program that its headers are at its load address plus e_phoff.
        base = loads[0].vaddr - loads[0].offset
        offset = max(offset, align_up(memory_end, page) - base)
        require_count(
            offset - len(layout.data), _MOST_PADDING, "bytes of `.bss` that the edit would have to store as padding"
        )
        return _Region(offset, base + offset, 0), page if base % alignment else alignment
    if not is_writable:
        # eu-elflint takes a relocation to be as long as its symbol, and objects if that reaches read-only memory.
        memory_end += largest_symbol_size(layout)
    return _Region(offset, align_up(memory_end, alignment) + offset % alignment, 0), alignment


def _moved(segment: elf.Segment, region: _Region | None, headers_size: int) -> elf.Segment:
    if region:
        offset, address, size = region
        return segment._replace(offset=offset, vaddr=address, paddr=address, filesz=size, memsz=size)
    return segment._replace(filesz=headers_size, memsz=headers_size) if segment.type == elf.PT_PHDR else segment


def _follow_in_sections(layout: Layout, sections: list[elf.Section], moves: dict[int, _Region]) -> Patches:
    """Return patches that update the section headers and symbols of moved tables.

    They keep the view that strip, debuggers and readelf use in step with the loader's.
    """
    record = layout.encoding.section
    patches: Patches = {}
    shifts = {}
    for number, section in enumerate(sections):
        has_content = section.size and section.flags & elf.SHF_ALLOC and section.type != elf.SHT_NOBITS
        if has_content and (region := moves.get(section.offset)):
            moved = section._replace(offset=region.offset, addr=region.address, size=region.size)
            patches[layout.header.shoff + number * record.size] = record.pack(moved)
            shifts[number] = region.address - section.addr
    dynamic = layout.segment(elf.PT_DYNAMIC)
    absolute = {dynamic.vaddr: moves[dynamic.offset].address} if dynamic and dynamic.offset in moves else {}
    for table in sections:
        if table.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
            patches |= shift_symbols(layout, table, shifts, absolute)
    return patches
