"""Finds the tables of an ELF file the way a loader does: through the program headers.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.records import read_bytes, require_count, require_range, strings_at
from truewheel.errors import FormatError
from truewheel.util import limits
from truewheel.util.pieces import Buffer, Span


@dataclass(frozen=True)
class Layout:
    """An ELF file with its headers and dynamic table parsed."""

    data: Buffer
    encoding: elf.Encoding
    header: elf.Header
    segments: list[elf.Segment]
    entries: list[elf.Dynamic]  # Up to, and without, the DT_NULL that ends them.
    tags: dict[int, int]
    strings: Span

    @property
    def largest_page(self) -> int:
        """The largest page size that the machine's kernels use."""
        return elf.LARGE_PAGE if self.header.machine in elf.LARGE_PAGE_MACHINES else elf.SMALL_PAGE

    @cached_property
    def sections(self) -> tuple[elf.Section, ...]:
        """The section headers. Loaders ignore them, so missing or damaged ones count as none."""
        header, record = self.header, self.encoding.section
        if not header.shoff or header.shentsize != record.size:
            return ()
        try:
            # With very many sections the count moves into the first one.
            count = header.shnum or record.read(self.data, header.shoff).size
            return tuple(record.read_table(self.data, header.shoff, count))
        except FormatError:
            return ()

    def segment(self, kind: int) -> elf.Segment | None:
        """Return the first segment of a type, or None."""
        return next((segment for segment in self.segments if segment.type == kind), None)

    def offset_of(self, tag: int) -> int:
        """Return the file offset of the table that a dynamic entry points to."""
        if tag not in self.tags:
            raise FormatError("its dynamic table is incomplete")
        return self.offset_at(self.tags[tag])

    def offset_at(self, address: int) -> int:
        """Return the file offset of an address."""
        return _file_offset(self.segments, address)

    def strings_at(self, offsets: Iterable[int]) -> list[str]:
        """Read the strings at `offsets` in the dynamic string table."""
        return strings_at(self.data, self.strings.start, self.strings.start + self.strings.size, offsets)

    def string_at(self, offset: int) -> str:
        """Read one string from the dynamic string table."""
        return self.strings_at((offset,))[0]


class VersionNeed(NamedTuple):
    """The versions that are needed from one library, and the file offset of their record."""

    offset: int
    record: elf.Verneed
    versions: list[elf.Vernaux]


def read_layout(data: Buffer) -> Layout | None:
    """Parse the headers and the dynamic table. Return None for an ELF file that is not meant to be loaded."""
    ident = read_bytes(data, 0, elf.EI_NIDENT, "ELF header")
    word_size, byte_order = ident[elf.EI_CLASS], ident[elf.EI_DATA]
    is_known_class = word_size in (elf.ELFCLASS32, elf.ELFCLASS64)
    if not is_known_class or byte_order not in (elf.ELFDATA2LSB, elf.ELFDATA2MSB):
        raise FormatError("its ELF header names no known word size and byte order")
    encoding = elf.encoding(is_64_bit=word_size == elf.ELFCLASS64, is_little_endian=byte_order == elf.ELFDATA2LSB)
    header = encoding.header.read(data, 0)
    if header.type not in (elf.ET_EXEC, elf.ET_DYN):
        return None
    segments = _read_segments(data, encoding, header)
    dynamic = next((segment for segment in segments if segment.type == elf.PT_DYNAMIC), None)
    if dynamic and not dynamic.filesz:
        return None  # Detached debug information keeps the headers and drops the contents.
    loads = [segment for segment in segments if segment.type == elf.PT_LOAD]
    if not loads:
        raise FormatError("it has no loadable segment")
    for load in loads:
        if load.filesz:
            require_range(data, load.offset, load.filesz, "loaded segments")
    if not dynamic:
        return Layout(data, encoding, header, segments, entries=[], tags={}, strings=Span(0, 0))

    slots = encoding.dynamic.read_table(data, dynamic.offset, dynamic.filesz // encoding.dynamic.size)
    end = next((index for index, slot in enumerate(slots) if slot.tag == elf.DT_NULL), None)
    tags = dict(slots[:end])
    if end is None or elf.DT_STRTAB not in tags or elf.DT_STRSZ not in tags:
        raise FormatError("its dynamic table is incomplete")
    strings = Span(_file_offset(segments, tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ])
    require_range(data, *strings, "string table")
    return Layout(data, encoding, header, segments, slots[:end], tags, strings)


def read_version_needs(layout: Layout) -> Iterator[VersionNeed]:
    """Yield the records of the DT_VERNEED chain."""
    if elf.DT_VERNEED not in layout.tags:
        return
    offset, seen = layout.offset_of(elf.DT_VERNEED), 0
    while True:
        record = layout.encoding.verneed.read(layout.data, offset)
        versions: list[elf.Vernaux] = []
        position = offset + record.aux
        while not versions or versions[-1].next:
            versions.append(layout.encoding.vernaux.read(layout.data, position))
            position += versions[-1].next
            seen += 1
            require_count(seen, limits.TABLE_ENTRIES, "version needs")
        yield VersionNeed(offset, record, versions)
        if not record.next:
            return
        offset += record.next


def read_defined_versions(layout: Layout) -> dict[int, str]:
    """Read the names of the symbol versions that the file defines, by index."""
    numbers: list[int] = []
    names: list[int] = []
    offset = layout.offset_of(elf.DT_VERDEF) if elf.DT_VERDEF in layout.tags else None
    while offset is not None:
        record = layout.encoding.verdef.read(layout.data, offset)
        numbers.append(record.number & elf.VERSYM_INDEX_MASK)
        names.append(layout.encoding.verdaux.read(layout.data, offset + record.aux).name)
        require_count(len(names), limits.TABLE_ENTRIES, "version definitions")
        offset = offset + record.next if record.next else None
    return dict(zip(numbers, layout.strings_at(names), strict=True))


def trailer_size(layout: Layout) -> int:
    """Return how many bytes follow all that the headers describe, as when a program carries a payload at its end."""
    sections = layout.sections
    ends = [segment.offset + segment.filesz for segment in layout.segments]
    ends += [section.offset + section.size for section in sections if section.type != elf.SHT_NOBITS]
    if sections:
        ends.append(layout.header.shoff + len(sections) * layout.header.shentsize)
    size = len(layout.data) - max(ends)
    is_padding = size < elf.SMALL_PAGE and not any(layout.data[max(ends) :])
    return 0 if is_padding else size


def pack_segments(encoding: elf.Encoding, segments: Iterable[elf.Segment]) -> bytes:
    """Return the bytes of a program header table."""
    if encoding.word_size == 8:
        return encoding.segment64.pack(*segments)
    return encoding.segment32.pack(*(elf.Segment32(**segment._asdict()) for segment in segments))


def _read_segments(data: Buffer, encoding: elf.Encoding, header: elf.Header) -> list[elf.Segment]:
    if header.phentsize != (encoding.segment64 if encoding.word_size == 8 else encoding.segment32).size:
        raise FormatError("its program headers have an impossible size")
    if encoding.word_size == 8:
        return encoding.segment64.read_table(data, header.phoff, header.phnum)
    table = encoding.segment32.read_table(data, header.phoff, header.phnum)
    return [elf.Segment(**segment._asdict()) for segment in table]


def _file_offset(segments: Iterable[elf.Segment], address: int) -> int:
    for segment in segments:
        if segment.type == elf.PT_LOAD and segment.vaddr <= address < segment.vaddr + segment.filesz:
            return address - segment.vaddr + segment.offset
    raise FormatError(f"its dynamic table points to address {address:#x}, which no segment holds")
