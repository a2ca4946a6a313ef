"""Rewrites the features of a 64-bit ELF file that older loaders lack, as plain ones that have the same effect.

Packed relocations: https://maskray.me/blog/2021-10-31-relative-relocations-and-relr
Split relocations: https://sourceware.org/bugzilla/show_bug.cgi?id=14341
The marked PLT: https://gitlab.com/x86-psABIs/x86-64-ABI
Variant calling conventions: https://github.com/ARM-software/abi-aa/blob/main/aaelf64/aaelf64.rst
"""

import struct
from collections.abc import Collection, Iterator, Mapping
from enum import Enum

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.elf.tables import Draft, NewTable
from truewheel.binary.records import read_bytes, require_count, require_range
from truewheel.errors import FormatError
from truewheel.util import limits
from truewheel.util.pieces import Piece, Span, Zeros

_RELATIVE = {elf.EM_X86_64: 8, elf.EM_AARCH64: 1027}
_R_X86_64_JUMP_SLOT = 7
_WORD = struct.Struct("<Q")
_RELA = struct.Struct("<3Q")
_BITMAP_WORDS = 63


class Feature(Enum):
    """Something that a file asks of the loader, with the words for it."""

    PACKED_RELOCATIONS = "packed relocations (DT_RELR)"
    SPLIT_RELOCATIONS = "a gap between its two tables of relocations"
    MARKED_PLT = "a marked PLT (`-z mark-plt`)"
    LAZY_VARIANT_CALLS = "lazy binding of vector functions (DT_AARCH64_VARIANT_PCS)"


def features_of(layout: Layout) -> frozenset[Feature]:
    """Return the features that a file uses."""
    tags, machine = layout.tags, layout.header.machine
    is_lazy = not (tags.get(elf.DT_FLAGS, 0) & elf.DF_BIND_NOW or tags.get(elf.DT_FLAGS_1, 0) & elf.DF_1_NOW)
    uses = {
        Feature.PACKED_RELOCATIONS: elf.DT_RELR in tags,
        Feature.SPLIT_RELOCATIONS: _has_split_relocations(tags),
        Feature.MARKED_PLT: machine == elf.EM_X86_64 and elf.DT_X86_64_PLT in tags,
        Feature.LAZY_VARIANT_CALLS: machine == elf.EM_AARCH64 and elf.DT_AARCH64_VARIANT_PCS in tags and is_lazy,
    }
    return frozenset(feature for feature, is_used in uses.items() if is_used)


def remove_features(draft: Draft, features: Collection[Feature]) -> None:
    """Make a file for x86-64 or aarch64 do without `features`."""
    layout = draft.layout
    if Feature.LAZY_VARIANT_CALLS in features:
        # An old loader's lazy binding overwrites the registers in which such functions take their arguments.
        draft.set_entries({elf.DT_FLAGS: layout.tags.get(elf.DT_FLAGS, 0) | elf.DF_BIND_NOW})
    moves_tables = Feature.PACKED_RELOCATIONS in features or Feature.SPLIT_RELOCATIONS in features
    if not moves_tables and Feature.MARKED_PLT not in features:
        return
    plt = _table(layout, elf.DT_JMPREL, layout.tags.get(elf.DT_PLTRELSZ, 0))
    plt_content: Piece = plt
    if Feature.MARKED_PLT in features:
        draft.remove_entries([elf.DT_X86_64_PLT, elf.DT_X86_64_PLTSZ, elf.DT_X86_64_PLTENT])
        plt_content = draft.patches[plt.start] = _unmarked(read_bytes(layout.data, *plt, "relocations"))
    if moves_tables:
        _move_relocations(draft, _unpacked(draft) if Feature.PACKED_RELOCATIONS in features else b"")
        if plt.size:  # It must follow at once, or the file would have split relocations.
            draft.patches[plt.start] = Zeros(plt.size)
            draft.tables.append(NewTable(elf.DT_JMPREL, draft.section_for(elf.DT_JMPREL), [plt_content]))


def _has_split_relocations(tags: Mapping[int, int]) -> bool:
    """Return whether the PLT's relocations neither follow the others nor end them, as glibc long took for granted."""
    if not tags.get(elf.DT_RELASZ) or not tags.get(elf.DT_PLTRELSZ):
        return False
    end, plt_start = tags.get(elf.DT_RELA, 0) + tags[elf.DT_RELASZ], tags.get(elf.DT_JMPREL, 0)
    return end not in (plt_start, plt_start + tags[elf.DT_PLTRELSZ])


def _table(layout: Layout, tag: int, size: int) -> Span:
    if size % _RELA.size:
        raise FormatError("its relocations have an impossible size")
    span = Span(layout.offset_of(tag) if size else len(layout.data), size)
    require_range(layout.data, *span, "relocations")
    return span


def _move_relocations(draft: Draft, relative: bytes) -> None:
    """Ask for a new place for the RELA table, with more `relative` relocations at its start."""
    tags = draft.layout.tags
    size = tags.get(elf.DT_RELASZ, 0)
    if size and 0 <= tags.get(elf.DT_JMPREL, -1) - tags.get(elf.DT_RELA, 0) < size:  # It takes in the PLT's.
        size = tags[elf.DT_JMPREL] - tags.get(elf.DT_RELA, 0)
    old = _table(draft.layout, elf.DT_RELA, size)
    if size:
        section = draft.section_for(elf.DT_RELA)
        draft.patches[old.start] = Zeros(size)
    else:
        section = draft.section_for(elf.DT_RELR)
        draft.set_section(section, type=elf.SHT_RELA, entsize=_RELA.size, link=draft.section_for(elf.DT_SYMTAB) or 0)
    count = len(relative) // _RELA.size + tags.get(elf.DT_RELACOUNT, 0)
    draft.set_entries(
        {elf.DT_RELA: 0, elf.DT_RELASZ: len(relative) + size, elf.DT_RELAENT: _RELA.size, elf.DT_RELACOUNT: count}
    )
    draft.tables.append(NewTable(elf.DT_RELA, section, [relative, old]))


def _unpacked(draft: Draft) -> bytes:
    """Drop the RELR table, and return the RELA entries that do the same."""
    layout = draft.layout
    draft.remove_entries([elf.DT_RELR, elf.DT_RELRSZ, elf.DT_RELRENT])
    draft.set_section(draft.section_for(elf.DT_RELR), type=elf.SHT_PROGBITS, entsize=0)
    kind, entries = _RELATIVE[layout.header.machine], bytearray()
    for address in _packed_addresses(layout):
        (addend,) = _WORD.unpack(read_bytes(layout.data, layout.offset_at(address), _WORD.size, "relocations"))
        entries += _RELA.pack(address, kind, addend)
    return bytes(entries)


def _packed_addresses(layout: Layout) -> Iterator[int]:
    """Yield the addresses in a RELR table. An even word is one, and an odd word is a bitmap of those that follow."""
    size = layout.tags.get(elf.DT_RELRSZ, 0)
    if size % _WORD.size:
        raise FormatError("its packed relocations have an impossible size")
    table = read_bytes(layout.data, layout.offset_of(elf.DT_RELR), size, "relocations") if size else b""
    require_count(int.from_bytes(table, "little").bit_count(), limits.UNPACKED_RELOCATIONS, "packed relocations")
    following = 0
    for (word,) in _WORD.iter_unpack(table):
        if word & 1:
            yield from (following + bit * _WORD.size for bit in range(_BITMAP_WORDS) if word >> bit + 1 & 1)
            following += _BITMAP_WORDS * _WORD.size
        else:
            yield word
            following = word + _WORD.size


def _unmarked(table: bytes) -> bytes:
    """Clear the addends that mark the PLT's entries. An old loader adds them to the functions' addresses."""
    return b"".join(
        _RELA.pack(address, info, 0 if info & 0xFFFFFFFF == _R_X86_64_JUMP_SLOT else addend)
        for address, info, addend in _RELA.iter_unpack(table)
    )
