"""Reads an ELF file's notes, and the GNU properties in them.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU properties: https://gitlab.com/x86-psABIs/Linux-ABI
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.records import align_up

_LONGEST_NOTES = 1 << 16
_MOST_NOTE_SEGMENTS = 16
_GNU_PROPERTY_X86_ISA_1_USED = 0xC0010002
_GNU_PROPERTY_AARCH64_FEATURE_1_AND, _AARCH64_FEATURE_PAC = 0xC0000000, 2
_LEVEL_BITS = 0b1111  # One for each level.


class Note(NamedTuple):
    """One note. `owner` ends in a NUL."""

    owner: bytes
    type: int
    description: bytes
    alignment: int


def needed_cpu_level(layout: Layout, notes: Iterable[Note]) -> int:
    """Return the x86-64 level that the "ISA needed" property asks for; 1 is the baseline."""
    return _cpu_level(layout, notes, elf.GNU_PROPERTY_X86_ISA_1_NEEDED)


def used_cpu_level(layout: Layout, notes: Iterable[Note]) -> int:
    """Return the highest x86-64 level that the "ISA used" property lists. It counts code that may never run."""
    return _cpu_level(layout, notes, _GNU_PROPERTY_X86_ISA_1_USED)


def signs_return_addresses(layout: Layout, notes: Iterable[Note]) -> bool:
    """Return whether an aarch64 file's properties say that all of its code signs its return addresses."""
    return layout.header.machine == elf.EM_AARCH64 and any(
        kind == _GNU_PROPERTY_AARCH64_FEATURE_1_AND and int.from_bytes(value, "little") & _AARCH64_FEATURE_PAC
        for kind, value in _properties(layout, notes)
    )


def read_notes(layout: Layout) -> Iterator[Note]:
    """Yield the notes that the program headers point to."""
    record = layout.encoding.note
    holders = [segment for segment in layout.segments if segment.type in (elf.PT_GNU_PROPERTY, elf.PT_NOTE)]
    for segment in holders[:_MOST_NOTE_SEGMENTS]:
        # Loaders pass over notes that they cannot read, so these are no error.
        notes = bytes(layout.data[segment.offset : segment.offset + min(segment.filesz, _LONGEST_NOTES)])
        alignment = 8 if segment.align == 8 else 4
        position = 0
        while position + record.size <= len(notes):
            note = record.read(notes, position)
            owner_start = position + record.size
            start = align_up(owner_start + note.name_size, alignment)
            position = align_up(start + note.description_size, alignment)
            yield Note(notes[owner_start : owner_start + note.name_size], note.type, notes[start:position], alignment)


def _cpu_level(layout: Layout, notes: Iterable[Note], wanted: int) -> int:
    if layout.header.machine != elf.EM_X86_64:
        return 1
    for kind, value in _properties(layout, notes):
        if kind == wanted:
            return max(1, (int.from_bytes(value, "little") & _LEVEL_BITS).bit_length())
    return 1


def _properties(layout: Layout, notes: Iterable[Note]) -> Iterator[tuple[int, bytes]]:
    record = layout.encoding.property
    for note in notes:
        if (note.owner, note.type, note.alignment) != (b"GNU\0", elf.NT_GNU_PROPERTY_TYPE_0, layout.encoding.word_size):
            continue
        position = 0
        while position + record.size <= len(note.description):
            item = record.read(note.description, position)
            position += record.size
            yield item.type, note.description[position : position + item.size]
            position += align_up(item.size, note.alignment)
