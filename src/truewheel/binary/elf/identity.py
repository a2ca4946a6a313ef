"""Tells whether two ELF files are one build, though one may have been stripped or been given other run paths.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout, read_layout
from truewheel.binary.elf.reader import read_elf
from truewheel.binary.image import Detail
from truewheel.binary.records import read_bytes
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer


class _Range(NamedTuple):
    """A run of bytes in memory."""

    address: int
    size: int


def is_same_build(one: Buffer, other: Buffer) -> bool:
    """Return whether the files have the same exports and, as far as their headers show it, code and initial data."""
    if _exports(one) != _exports(other):
        return False
    ours, theirs = read_layout(one), read_layout(other)
    if not ours or not theirs:
        return True
    our_sections, their_sections = _sections(ours), _sections(theirs)
    if our_sections and their_sections:
        return _same_bytes(ours, our_sections, theirs, their_sections)
    # Stripping moves nothing in memory, so one file's headers serve for both.
    ranges = our_sections or their_sections or _code_segments(ours)
    return _same_bytes(ours, ranges, theirs, ranges)


def _exports(data: Buffer) -> list[Mapping[str, Set[str]]]:
    return [image.definitions.by_version for image in read_elf(data, Detail.SYMBOLS) if image.definitions]


def _sections(layout: Layout) -> list[_Range]:
    """Return the sections of code and initial data, in the order of their addresses."""
    loaded = (s for s in layout.sections if s.type == elf.SHT_PROGBITS and s.flags & elf.SHF_ALLOC and s.size)
    return sorted(_Range(section.addr, section.size) for section in loaded)


def _code_segments(layout: Layout) -> list[_Range]:
    """Return the segments of code, but for one that starts with the headers, and so has the run path too."""
    code = (s for s in layout.segments if s.type == elf.PT_LOAD and s.flags & elf.PF_X and s.offset and s.filesz)
    return [_Range(segment.vaddr, segment.filesz) for segment in code]


def _same_bytes(ours: Layout, our_ranges: list[_Range], theirs: Layout, their_ranges: list[_Range]) -> bool:
    if [size for _, size in our_ranges] != [size for _, size in their_ranges]:
        return False
    try:
        return all(
            _bytes(ours, one) == _bytes(theirs, other) for one, other in zip(our_ranges, their_ranges, strict=True)
        )
    except FormatError:  # One has nothing at an address where the other has code.
        return False


def _bytes(layout: Layout, where: _Range) -> bytes:
    return read_bytes(layout.data, layout.offset_at(where.address), where.size, "loaded sections")
