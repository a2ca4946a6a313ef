"""Sums up an ELF file's dynamic relocations: which symbols the loader must find, and which features it must have.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
Each machine's relocation types: https://sourceware.org/git/?p=glibc.git;a=blob;f=elf/elf.h
"""

import sys
from array import array
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.records import read_bytes, require_range

_ROWS_AT_ONCE = 1 << 16


class _Types(NamedTuple):
    """One machine's numbers for the relocation types that matter here."""

    copy: int
    indirect: int  # IRELATIVE: the value is what a function of the file returns.
    initial_exec: tuple[int, ...]  # The value is a variable's fixed distance from the thread pointer.


_TYPES = {
    elf.EM_X86_64: _Types(5, 37, (18, 23)),
    elf.EM_386: _Types(5, 42, (14, 37)),
    elf.EM_AARCH64: _Types(1024, 1032, (1030,)),
    elf.EM_ARM: _Types(20, 160, (19,)),
    elf.EM_PPC: _Types(19, 248, (73,)),
    elf.EM_PPC64: _Types(19, 248, (73,)),
    elf.EM_S390: _Types(9, 61, (56,)),
    elf.EM_RISCV: _Types(4, 58, (11,)),
    elf.EM_LOONGARCH: _Types(4, 12, (11,)),
}


class Relocations(NamedTuple):
    """What the relocations ask for. The sets hold rows of the dynamic symbol table, where 0 is the file itself."""

    used: set[int] | None  # None if that cannot be told.
    copied: set[int]  # A library's variables of which a program keeps the copy.
    initial_exec: set[int]
    has_indirect: bool


def read_relocations(layout: Layout) -> Relocations:
    """Read the REL and RELA tables, and the PLT's."""
    known = _TYPES.get(layout.header.machine)
    tables = list(_tables(layout)) if known else []
    used: set[int] = set()
    copied: set[int] = set()
    initial_exec: set[int] = set()
    has_indirect = False
    for start, size, words in tables:
        assert known
        for types, rows in _columns(layout, start, size, words):
            used.update(rows)
            present = set(types)
            has_indirect = has_indirect or known.indirect in present
            if known.copy in present:
                copied.update(compress(rows, map(known.copy.__eq__, types)))
            if present.intersection(known.initial_exec):
                initial_exec.update(compress(rows, map(known.initial_exec.__contains__, types)))
    is_complete = tables and not has_android_packing(layout)
    return Relocations(used if is_complete else None, copied, initial_exec, has_indirect)


def has_android_packing(layout: Layout) -> bool:
    """Return whether some relocations are in the packed tables that only Android's loader reads."""
    return any(tag in layout.tags for tag in (elf.DT_ANDROID_REL, elf.DT_ANDROID_RELA, elf.DT_ANDROID_RELR))


def _tables(layout: Layout) -> Iterator[tuple[int, int, int]]:
    """Yield each table's offset, size and words in a row, without the relative relocations at its start."""
    tags = layout.tags
    plt_words = 2 if tags.get(elf.DT_PLTREL) == elf.DT_REL else 3
    for tag, size_tag, relative_rows, words in (
        (elf.DT_RELA, elf.DT_RELASZ, tags.get(elf.DT_RELACOUNT, 0), 3),
        (elf.DT_REL, elf.DT_RELSZ, tags.get(elf.DT_RELCOUNT, 0), 2),
        (elf.DT_JMPREL, elf.DT_PLTRELSZ, 0, plt_words),
    ):
        if tag in tags and (size := tags.get(size_tag, 0)):
            start, row_size = layout.offset_of(tag), words * layout.encoding.word_size
            require_range(layout.data, start, size, "relocations")
            skipped = min(size, relative_rows * row_size)
            yield start + skipped, (size - skipped) // row_size * row_size, words


def _columns(layout: Layout, start: int, size: int, words: int) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """Yield the types and the symbol rows of a table, a part at a time."""
    encoding = layout.encoding
    step = _ROWS_AT_ONCE * words * encoding.word_size
    for offset in range(start, start + size, step):
        cells = array("I", read_bytes(layout.data, offset, min(step, start + size - offset), "relocations"))
        if encoding.byte_order != sys.byteorder:
            cells.byteswap()
        # The second word, r_info, has the type in its low part and the symbol in its high part.
        if encoding.word_size == 4:
            infos = cells[1::words]
            yield [info & 0xFF for info in infos], [info >> 8 for info in infos]
        else:
            low, high = (2, 3) if encoding.byte_order == "little" else (3, 2)
            yield cells[low :: 2 * words], cells[high :: 2 * words]
