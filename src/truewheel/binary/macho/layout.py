"""Finds the slices of a Mach-O file, and the load commands of each.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from truewheel.binary.macho import structures as macho
from truewheel.binary.records import read_bytes, require_count, require_range, string_at
from truewheel.errors import FormatError
from truewheel.util import limits
from truewheel.util.pieces import Buffer, Span

# Java's class files have the fat magic too, followed by a version number of 45 or more.
_MOST_SLICES = 30
LARGEST_PAGE = 0x4000
_LARGEST_ALIGNMENT = 20
_MOST_COMMAND_BYTES = 16 * limits.MIB
_ARCHITECTURES = {macho.CPU_X86: "i386", macho.CPU_X86_64: "x86_64", macho.CPU_ARM64: "arm64"}
_VARIANTS = {
    (macho.CPU_X86_64, macho.CPU_SUBTYPE_X86_64_H): "x86_64h",
    (macho.CPU_ARM64, macho.CPU_SUBTYPE_ARM64E): "arm64e",
}


class LoadCommand(NamedTuple):
    """One load command: its LC_* number, and all of its bytes."""

    kind: int
    raw: bytes

    @property
    def path(self) -> str:
        """Return the path in a dylib or rpath command."""
        offset = macho.PATH_COMMAND.read(self.raw, 0).path_offset
        if offset < macho.PATH_COMMAND.size:
            raise FormatError("a load command's path overlaps its header")
        return string_at(self.raw, offset, len(self.raw))

    def sections(self) -> list[macho.Section]:
        """Return all the sections of a segment command."""
        record = macho.SEGMENT[self.kind]
        return macho.SECTION[self.kind].read_table(self.raw, record.size, record.read(self.raw, 0).nsects)


@dataclass(frozen=True)
class Slice:
    """The binary for one architecture: a thin file, or a part of a fat one.

    Offsets inside a slice count from its own start.
    """

    data: Buffer
    span: Span
    header: macho.Header
    commands: tuple[LoadCommand, ...]

    @property
    def arch(self) -> str:
        """Return the architecture, as Apple's tools spell it."""
        cpu = self.header.cputype
        variant = _VARIANTS.get((cpu, self.header.cpusubtype & macho.CPU_SUBTYPE_MASK))
        return variant or _ARCHITECTURES.get(cpu, f"Mach-O CPU {cpu}")

    @property
    def header_size(self) -> int:
        """Return the size of the header, after which the load commands start."""
        return macho.HEADER_SIZE_64 if self.header.magic == macho.MH_MAGIC_64 else macho.HEADER_SIZE_32

    def find(self, *kinds: int) -> LoadCommand | None:
        """Return the first load command of any of these kinds, or None."""
        return next((command for command in self.commands if command.kind in kinds), None)

    def segments(self) -> Iterator[macho.Segment]:
        """Yield the segments in the order of their load commands."""
        return (macho.SEGMENT[c.kind].read(c.raw, 0) for c in self.commands if c.kind in macho.SEGMENT)

    def segment(self, name: bytes) -> macho.Segment:
        """Return the segment with this name, or raise FormatError."""
        for segment in self.segments():
            if segment.segname.rstrip(b"\0") == name:
                return segment
        raise FormatError(f"it has no `{name.decode()}` segment")

    def sections(self) -> Iterator[macho.Section]:
        """Yield the sections that take up room in the file."""
        for command in self.commands:
            if command.kind in macho.SEGMENT:
                for section in command.sections():
                    if section.size and not is_zero_fill(section):
                        yield section

    def command_room(self) -> int:
        """Return how many bytes of load commands fit before the first contents."""
        starts = [section.offset for section in self.sections()]
        starts += [segment.fileoff for segment in self.segments() if segment.fileoff and segment.filesize]
        return min(starts, default=self.span.size) - self.header_size

    def locate(self, offset: int, size: int, what: str) -> Span:
        """Turn a range of the slice into a span of the file, checking that it lies inside the slice."""
        if offset + size > self.span.size:
            raise FormatError(f"it is cut short or damaged: its {what} would end past byte {self.span.size:,}")
        return Span(self.span.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        """Return the bytes in a range of the slice."""
        return read_bytes(self.data, *self.locate(offset, size, what), what)


def is_zero_fill(section: macho.Section) -> bool:
    """Return whether a section exists only in memory."""
    return section.flags & macho.SECTION_TYPE_MASK in macho.ZERO_FILL_TYPES


def page_size(cputype: int) -> int:
    """Return the size of the pages in which macOS maps code for this CPU."""
    return LARGEST_PAGE if cputype == macho.CPU_ARM64 else 0x1000


def read_fat_table(data: Buffer) -> list[macho.FatArch] | None:
    """Read a fat file's table of slices. Return None for a thin file."""
    header = macho.FAT_HEADER.read(data, 0)
    if header.magic not in macho.FAT_ARCH:
        return None
    if header.slice_count > _MOST_SLICES:
        return []
    table = macho.FAT_ARCH[header.magic].read_table(data, macho.FAT_HEADER.size, header.slice_count)
    free_from = 0
    for entry in sorted(table, key=lambda entry: entry.offset):
        require_range(data, entry.offset, entry.size, "slices")
        if entry.align > _LARGEST_ALIGNMENT or entry.offset < free_from:
            raise FormatError("its slices overlap or have an impossible alignment")
        free_from = entry.offset + entry.size
    return table


def read_slice(data: Buffer, span: Span) -> Slice | None:
    """Parse the slice at `span`.

    Return None for what dyld does not load: archives, object files, debug information, PowerPC code.
    """
    if int.from_bytes(data[span.start : span.start + 4], "little") not in (macho.MH_MAGIC, macho.MH_MAGIC_64):
        return None
    header = macho.HEADER.read(data, span.start)
    if header.filetype not in (macho.MH_EXECUTE, macho.MH_DYLIB, macho.MH_BUNDLE):
        return None
    require_count(header.ncmds, limits.TABLE_ENTRIES, "load commands")
    require_count(header.sizeofcmds, _MOST_COMMAND_BYTES, "bytes of load commands")
    empty = Slice(data, span, header, commands=())
    table = empty.read(empty.header_size, header.sizeofcmds, "load commands")
    commands, position = [], 0
    for _ in range(header.ncmds):
        kind, size = macho.COMMAND.read(table, position)
        if size < macho.COMMAND.size:
            raise FormatError("it has a load command of impossible size")
        commands.append(LoadCommand(kind, read_bytes(table, position, size, "load commands")))
        position += size
    slice_ = Slice(data, span, header, tuple(commands))
    for segment in slice_.segments():
        slice_.locate(segment.fileoff, segment.filesize, "segments")
    return slice_


def read_slices(data: Buffer) -> list[Slice]:
    """Parse every slice that dyld can load, in a thin or a fat file."""
    table = read_fat_table(data)
    spans = [Span(0, len(data))] if table is None else [Span(entry.offset, entry.size) for entry in table]
    slices = [slice_ for span in spans if (slice_ := read_slice(data, span))]
    if len({slice_.arch for slice_ in slices}) < len(slices):
        raise FormatError("it has two slices for one architecture")
    return slices


def has_appended_data(data: Buffer, slices: Sequence[Slice]) -> bool:
    """Return whether more than padding follows the last segment of a slice, or the last slice of a fat file.

    A program may look for such data at a fixed offset, or from the end of its file.
    """
    tails = []
    for slice_ in slices:
        used = max((segment.fileoff + segment.filesize for segment in slice_.segments()), default=0)
        tails.append(Span(slice_.span.start + used, slice_.span.size - used))
    if table := read_fat_table(data):
        used = max(entry.offset + entry.size for entry in table)
        tails.append(Span(used, len(data) - used))
    return any(size >= LARGEST_PAGE or any(data[start : start + size]) for start, size in tails)
