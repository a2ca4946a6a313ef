"""Reads the dynamic symbol table, a column at a time so that large tables cost little.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

import re
import sys
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.elf.relocations import Relocations
from truewheel.binary.records import read_bytes, require_count
from truewheel.util import limits
from truewheel.util.pieces import Patches

_HASH_WORD = 4
_LARGEST_SPLIT_TABLE = 16 << 20
_LONG_NAME = 400
# Tables for `bytes.translate`, which give 1 for each st_info that is of the kind.
_IS_LOCAL = bytes(info >> elf.STB_SHIFT == elf.STB_LOCAL for info in range(256))
_IS_UNIQUE = bytes(info >> elf.STB_SHIFT == elf.STB_GNU_UNIQUE for info in range(256))
_IS_INDIRECT = bytes(info & elf.STT_MASK == elf.STT_GNU_IFUNC for info in range(256))
_TABLE_TAGS = (
    elf.DT_STRTAB,
    elf.DT_VERSYM,
    elf.DT_VERDEF,
    elf.DT_VERNEED,
    elf.DT_GNU_HASH,
    elf.DT_RELA,
    elf.DT_REL,
    elf.DT_JMPREL,
)


class Symbols(NamedTuple):
    """The columns of the dynamic symbol table. Each has one item for every symbol."""

    names: "array[int]"
    infos: bytes
    sections: "array[int]"
    versions: "array[int] | None"


@dataclass(frozen=True, eq=False)
class Definitions:
    """The symbols that a file exports. A name comes once for each version that it has."""

    names: Sequence[str]
    infos: bytes
    versions: "array[int] | None"  # None if the file defines no versions.
    version_names: Mapping[int, str]

    @cached_property
    def by_version(self) -> Mapping[str, Set[str]]:
        """The names in each version that the file defines, with those that have none under ""."""
        if self.versions is None:
            return {"": frozenset(self.names)}
        by_number: dict[int, set[str]] = {number: set() for number in set(self.versions)}
        for name, number in zip(self.names, self.versions, strict=True):
            by_number[number].add(name)
        groups: dict[str, set[str]] = {}
        for number, names in by_number.items():
            index = number & elf.VERSYM_INDEX_MASK
            version = self.version_names.get(index, "") if index > elf.VER_NDX_GLOBAL else ""
            groups.setdefault(version, set()).update(names)
        return groups

    @cached_property
    def hidden(self) -> Set[str]:
        """The names that have only old versions, kept for the files that ask for those."""
        if not self.versions or max(self.versions) < elf.VERSYM_HIDDEN:
            return frozenset()
        current = compress(self.names, map(elf.VERSYM_HIDDEN.__gt__, self.versions))
        return set(self.names).difference(current)

    @property
    def oldest(self) -> Set[str]:
        """The names in the first version that the file defines."""
        return self.by_version.get(self.version_names.get(elf.VER_NDX_GLOBAL + 1, ""), frozenset())

    @cached_property
    def indirect(self) -> Set[str]:
        """The names of the indirect functions (STT_GNU_IFUNC)."""
        return set(compress(self.names, self.infos.translate(_IS_INDIRECT)))


def read_symbols(layout: Layout) -> Symbols:
    """Read the dynamic symbol table, with each symbol's version index if the file has those."""
    shape = layout.encoding.symbol
    table = _dynamic_table(layout)
    count = len(table) // shape.size
    versions = None
    if elf.DT_VERSYM in layout.tags:
        versions = _numbers(layout, "H", layout.offset_of(elf.DT_VERSYM), count)
    return Symbols(
        names=_column(layout, "I", table, shape.name),
        infos=table[shape.info :: shape.size],
        sections=_column(layout, "H", table, shape.section),
        versions=versions,
    )


class Imports(NamedTuple):
    """The symbols that other files must define."""

    versions: dict[str, str]  # The version that each asks for; "" for none.
    weak: frozenset[str]  # Those that the file loads without: the weak ones, and those that no relocation uses.
    shadowed: tuple[tuple[str, str], ...]  # The further versions of those that are imported under several.


def imported(layout: Layout, symbols: Symbols, version_names: Mapping[int, str], relocations: Relocations) -> Imports:
    """Return the file's imports. `version_names` has the versions that it needs, by index."""
    rows = _undefined_rows(symbols) + sorted(row for row in relocations.copied if 0 < row < len(symbols.names))
    names = layout.strings_at([symbols.names[row] for row in rows])
    infos, used = symbols.infos, relocations.used
    weak = frozenset(
        name
        for name, row in zip(names, rows, strict=True)
        if infos[row] >> elf.STB_SHIFT == elf.STB_WEAK or (used is not None and row not in used)
    )
    if (versions := symbols.versions) is None:
        return Imports(dict.fromkeys(names, ""), weak, ())
    wanted = [version_names.get(versions[row] & elf.VERSYM_INDEX_MASK, "") for row in rows]
    by_name = dict(zip(names, wanted, strict=True))
    if len(by_name) == len(names):
        return Imports(by_name, weak, ())
    return Imports(
        by_name, weak, tuple(pair for pair in zip(names, wanted, strict=True) if by_name[pair[0]] != pair[1])
    )


def defined(layout: Layout, symbols: Symbols, version_names: Mapping[int, str], copied: Set[int]) -> Definitions:
    """Return the symbols that are defined and not local, apart from the rows that are `copied` from a library.

    `version_names` has the file's own versions, by index.
    """
    is_defined = list(map(bool, symbols.sections))
    if (first_global := symbols.infos.translate(_IS_LOCAL).rfind(1) + 1) > 1:
        is_defined[:first_global] = [
            is_here and info >> elf.STB_SHIFT != elf.STB_LOCAL
            for is_here, info in zip(is_defined[:first_global], symbols.infos, strict=False)
        ]
    for row in copied:
        if row < len(is_defined):
            is_defined[row] = False
    names = _names_at(layout, list(compress(symbols.names, is_defined)))
    versions = array("H", compress(symbols.versions, is_defined)) if symbols.versions and version_names else None
    return Definitions(names, bytes(compress(symbols.infos, is_defined)), versions, version_names)


def copies(layout: Layout, symbols: Symbols, version_names: Mapping[int, str]) -> frozenset[tuple[str, str]]:
    """Return the symbols that a program defines under a version that it needs: a copied variable, or its other name."""
    if symbols.versions is None:
        return frozenset()
    rows = compress(range(len(symbols.versions)), map(version_names.__contains__, symbols.versions))
    return frozenset(
        (layout.string_at(symbols.names[row]), version_names[symbols.versions[row]])
        for row in rows
        if symbols.sections[row] != elf.SHN_UNDEF
    )


def absolute_symbols(layout: Layout, symbols: Symbols, relocations: Relocations) -> dict[str, bool]:
    """Return the symbols that are plain numbers other than zero, and whether the file's own relocations use each."""
    found: dict[str, bool] = {}
    shape = layout.encoding.symbol
    for row in _rows_in(symbols.sections, [elf.SHN_ABS]):
        field = layout.offset_of(elf.DT_SYMTAB) + row * shape.size + shape.value
        if any(read_bytes(layout.data, field, layout.encoding.word_size, "symbols")):
            found[layout.string_at(symbols.names[row])] = row in (relocations.used or ())
    return found


def has_unique(symbols: Symbols) -> bool:
    """Return whether any symbol is STB_GNU_UNIQUE, of which glibc keeps one definition for the whole process."""
    return 1 in symbols.infos.translate(_IS_UNIQUE)


def demote_unique(layout: Layout, pattern: re.Pattern[str]) -> Patches:
    """Return patches that make the STB_GNU_UNIQUE symbols whose names match `pattern` ordinary global ones."""
    symbols, shape = read_symbols(layout), layout.encoding.symbol
    rows = list(compress(range(len(symbols.infos)), symbols.infos.translate(_IS_UNIQUE)))
    patches: Patches = {}
    for row, name in zip(rows, layout.strings_at([symbols.names[row] for row in rows]), strict=True):
        if pattern.match(name):
            info = elf.STB_GLOBAL << elf.STB_SHIFT | symbols.infos[row] & elf.STT_MASK
            patches[layout.offset_of(elf.DT_SYMTAB) + row * shape.size + shape.info] = bytes([info])
    return patches


def largest_symbol_size(layout: Layout) -> int:
    """Return the size of the largest dynamic symbol."""
    code = "Q" if layout.encoding.word_size == 8 else "I"
    return max(_column(layout, code, _dynamic_table(layout), layout.encoding.symbol.extent), default=0)


def shift_symbols(
    layout: Layout, table: elf.Section, shifts: Mapping[int, int], absolute: Mapping[int, int]
) -> Patches:
    """Return patches that move the symbols of moved sections, such as _DYNAMIC. `shifts` is keyed by section number.

    `absolute` has the new address for absolute symbols, by their old one. On aarch64, _DYNAMIC is such a symbol.
    """
    shape, word_size, byte_order = layout.encoding.symbol, layout.encoding.word_size, layout.encoding.byte_order
    rows = read_bytes(layout.data, table.offset, table.size - table.size % shape.size, "symbols")
    numbers = _column(layout, "H", rows, shape.section)
    concerned = {*shifts, elf.SHN_ABS} if absolute else shifts
    patches: Patches = {}
    for row in _rows_in(numbers, concerned):
        field = row * shape.size + shape.value
        old = int.from_bytes(rows[field : field + word_size], byte_order)
        new = old + shifts[numbers[row]] if numbers[row] in shifts else absolute.get(old)
        if new is not None:
            patches[table.offset + field] = (new % (1 << 8 * word_size)).to_bytes(word_size, byte_order)
    return patches


def undefine_symbols(layout: Layout, names: Collection[str]) -> dict[int, bytes]:
    """Return patches that make the named dynamic symbols undefined, so that the loader looks for them elsewhere."""
    shape, table = layout.encoding.symbol, layout.offset_of(elf.DT_SYMTAB)
    patches = {}
    for row, name in enumerate(layout.strings_at(read_symbols(layout).names)):
        if name in names:
            patches[table + row * shape.size + shape.section] = bytes(2)
            patches[table + row * shape.size + shape.value] = bytes(layout.encoding.word_size)
    return patches


def _names_at(layout: Layout, offsets: Sequence[int]) -> list[str]:
    """Read many names. Splitting the whole table finds all but those that share the end of another."""
    if layout.strings.size > min(_LARGEST_SPLIT_TABLE, _LONG_NAME * len(offsets)):
        return layout.strings_at(offsets)
    table = read_bytes(layout.data, *layout.strings, "string table")
    if not table.isascii():
        return layout.strings_at(offsets)
    names = table.decode().split("\0")[:-1]
    by_offset = dict(zip(accumulate(map((1).__add__, map(len, names)), initial=0), names, strict=False))
    shared = list(set(offsets).difference(by_offset))
    by_offset.update(zip(shared, layout.strings_at(shared), strict=True))
    return list(map(by_offset.__getitem__, offsets))


def _dynamic_table(layout: Layout) -> bytes:
    if elf.DT_SYMTAB not in layout.tags:
        return b""
    count = _symbol_count(layout)
    require_count(count, limits.SYMBOLS, "symbols")
    return read_bytes(layout.data, layout.offset_of(elf.DT_SYMTAB), count * layout.encoding.symbol.size, "symbols")


def _rows_in(sections: "array[int]", wanted: Iterable[int]) -> Iterator[int]:
    """Yield the rows that have one of a few section numbers. Searching the bytes spares a loop over all the others."""
    cells = sections.tobytes()
    for number in filter(lambda number: number <= elf.SHN_ABS, wanted):  # No symbol can name a later section.
        cell = number.to_bytes(sections.itemsize, sys.byteorder)
        found = cells.find(cell)
        while found >= 0:
            if found % sections.itemsize == 0:
                yield found // sections.itemsize
            found = cells.find(cell, found + 1)


def _undefined_rows(symbols: Symbols) -> list[int]:
    # Linkers put the undefined symbols first. Cutting off the defined rest spares a Python loop over it.
    sections = symbols.sections
    end = sections.tobytes().rfind(bytes(sections.itemsize)) // sections.itemsize + 1
    return [row for row in range(1, end) if sections[row] == elf.SHN_UNDEF and symbols.names[row]]


def _symbol_count(layout: Layout) -> int:
    """Work out how many dynamic symbols there are. The loader never needs this, so no dynamic entry gives it."""
    address, size = layout.tags[elf.DT_SYMTAB], layout.encoding.symbol.size
    for section in layout.sections:
        if section.type == elf.SHT_DYNSYM and section.addr == address:
            return section.size // size
    if elf.DT_HASH in layout.tags:
        is_wide = layout.header.machine == elf.EM_S390 and layout.encoding.word_size == 8
        _bucket_count, chain_count = _numbers(layout, "Q" if is_wide else "I", layout.offset_of(elf.DT_HASH), 2)
        return chain_count
    if elf.DT_GNU_HASH in layout.tags and (count := _gnu_hash_count(layout)):
        return count
    return _unhashed_count(layout)


def _unhashed_count(layout: Layout) -> int:
    """Count the symbols of a file that exports none. They end where the next table is, or was before an edit."""
    address, size = layout.tags[elf.DT_SYMTAB], layout.encoding.symbol.size
    later = [layout.tags[tag] for tag in _TABLE_TAGS if layout.tags.get(tag, 0) > address]
    room, offset = (min(later, default=address) - address) // size, layout.offset_of(elf.DT_SYMTAB)
    for index in range(1, min(room, limits.SYMBOLS + 1)):
        entry = read_bytes(layout.data, offset + index * size, size, "symbol tables")
        if not any(entry) or _column(layout, "I", entry, layout.encoding.symbol.name)[0] >= layout.strings.size:
            return index
    return room


def _gnu_hash_count(layout: Layout) -> int:
    """Count the symbols by following the GNU hash table's last chain to its end."""
    offset = layout.offset_of(elf.DT_GNU_HASH)
    table = layout.encoding.gnu_hash.read(layout.data, offset)
    require_count(table.bucket_count, limits.SYMBOLS, "hash buckets")
    buckets = offset + layout.encoding.gnu_hash.size + table.bloom_words * layout.encoding.word_size
    last = max(_numbers(layout, "I", buckets, table.bucket_count), default=0)
    if not last:
        return 0
    chains = buckets + (table.bucket_count - table.first_symbol) * _HASH_WORD
    # The lowest bit marks the end of a chain.
    while not _numbers(layout, "I", chains + last * _HASH_WORD, 1)[0] & 1:
        last += 1
        require_count(last, limits.SYMBOLS, "symbols")
    return last + 1


def _numbers(layout: Layout, code: str, offset: int, count: int) -> "array[int]":
    numbers = array(code)
    numbers.frombytes(read_bytes(layout.data, offset, count * numbers.itemsize, "symbol tables"))
    return _in_host_order(layout, numbers)


def _column(layout: Layout, code: str, table: bytes, field_offset: int) -> "array[int]":
    """Return one field of every symbol in `table`. `code` is the field's `array` type code."""
    cells = array(code, table)
    step = layout.encoding.symbol.size // cells.itemsize
    return _in_host_order(layout, cells[field_offset // cells.itemsize :: step])


def _in_host_order(layout: Layout, numbers: "array[int]") -> "array[int]":
    if layout.encoding.byte_order != sys.byteorder:
        numbers.byteswap()
    return numbers
