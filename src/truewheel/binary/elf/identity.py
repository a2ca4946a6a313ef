"""Tells whether two ELF files are one build, though one may have been stripped or been given other run paths.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

from collections.abc import Mapping, Set

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import read_layout
from truewheel.binary.elf.reader import read_elf
from truewheel.binary.image import Detail
from truewheel.util.pieces import Buffer, Span


def is_same_build(one: Buffer, other: Buffer) -> bool:
    """Return whether the files have the same exports and, if their section headers show it, code and initial data."""
    if _exports(one) != _exports(other):
        return False
    ours, theirs = _contents(one), _contents(other)
    if not ours or not theirs:
        return True
    if [span.size for span in ours] != [span.size for span in theirs]:
        return False
    return all(one[a : a + size] == other[b : b + size] for (a, size), (b, _) in zip(ours, theirs, strict=True))


def _exports(data: Buffer) -> list[Mapping[str, Set[str]]]:
    return [image.definitions.by_version for image in read_elf(data, Detail.SYMBOLS) if image.definitions]


def _contents(data: Buffer) -> list[Span]:
    layout = read_layout(data)
    sections = sorted(layout.sections if layout else [], key=lambda section: section.addr)
    return [Span(s.offset, s.size) for s in sections if s.type == elf.SHT_PROGBITS and s.flags & elf.SHF_ALLOC]
