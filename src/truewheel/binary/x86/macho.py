"""Finds the code that runs when a Mach-O slice is loaded, and what its calls reach.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fixup-chains.h: https://github.com/apple-oss-distributions/dyld/blob/main/include/mach-o/fixup-chains.h
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import Slice
from truewheel.binary.records import Record
from truewheel.binary.x86.program import CONSTRUCTOR, MOST_CONSTRUCTORS, POINTER, Program, Region, Start
from truewheel.binary.x86.tables import Table

_LC_FUNCTION_STARTS, _LC_MAIN, _LC_DYLD_CHAINED_FIXUPS = 0x26, 0x80000028, 0x80000034
_SYMBOL_POINTER_TYPES, _S_MOD_INIT_FUNC_POINTERS, _S_INIT_FUNC_OFFSETS = (6, 7), 9, 0x16
_VM_PROT_EXECUTE = 4
_N_SECT = 0x0E
_CHAINED_BIND, _CHAINED_TARGET = 1 << 63, (1 << 36) - 1
_ULEB128 = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")
_MOST_FUNCTION_BYTES = 4 << 20
_SYMBOL_SIZE = 16


class _Section(NamedTuple):
    address: int
    size: int
    flags: int
    first_indirect_symbol: int


class _Number(NamedTuple):
    value: int


class _ExternalSymbols(NamedTuple):
    first_defined: int
    defined_count: int
    indirect_table: int


_SECTION = Record(_Section, "<32x2Q16x2I8x", "sections")
_MAIN = Record(_Number, "<8xQ", "load commands")
_DYSYMTAB = Record(_ExternalSymbols, "<16x2I32xI", "load commands")


class MachOProgram(Program):
    """The memory of a Mach-O slice."""

    def __init__(self, slice_: Slice) -> None:
        segments = list(slice_.segments())
        regions = (
            Region(s.vmaddr, s.filesize, slice_.span.start + s.fileoff, bool(s.initprot & _VM_PROT_EXECUTE))
            for s in segments
        )
        super().__init__(slice_.data, regions)
        self._slice = slice_
        self._base = slice_.segment(b"__TEXT").vmaddr
        linkedit = slice_.segment(b"__LINKEDIT")
        self._linkedit = linkedit.vmaddr - linkedit.fileoff  # Turns the offset of a table into its address.
        self._is_chained = slice_.find(_LC_DYLD_CHAINED_FIXUPS) is not None
        header = macho.SEGMENT[macho.LC_SEGMENT_64]
        self._sections = sorted(
            section
            for kind, raw in slice_.commands
            if kind == macho.LC_SEGMENT_64
            for section in _SECTION.read_table(raw, header.size, header.read(raw, 0).nsects)
        )
        symtab, dysymtab = slice_.find(macho.LC_SYMTAB), slice_.find(macho.LC_DYSYMTAB)
        self._symbols = macho.SYMTAB.read(symtab.raw, 0) if symtab else macho.Symtab(0, 0, 0, 0)
        self._externals = _DYSYMTAB.read(dysymtab.raw, 0) if dysymtab else _ExternalSymbols(0, 0, 0)

    def starts(self) -> Iterator[Start]:
        if main := self._slice.find(_LC_MAIN):
            yield Start("`main`", self._base + _MAIN.read(main.raw, 0).value)
        for section in self._sections:
            kind = section.flags & macho.SECTION_TYPE_MASK
            if kind == _S_MOD_INIT_FUNC_POINTERS:
                yield from self.constructors_in(section.address, section.size)
            elif kind == _S_INIT_FUNC_OFFSETS:
                offsets = Table(self, section.address, min(section.size, 4 * MOST_CONSTRUCTORS), 4, "I")
                yield from (Start(CONSTRUCTOR, self._base + offset) for offset in offsets.keys)

    def export(self, name: str) -> int:
        start, end = self.locate(self._linkedit + self._symbols.stroff, self._symbols.strsize)
        first, count, _ = self._externals
        names = Table(self, self._symbol_address(first), count * _SYMBOL_SIZE, _SYMBOL_SIZE, "I")
        wanted = b"_" + name.encode() + b"\0"
        # A file with debug information has the name twice.
        for position in (self.data.find(wanted, start, end), self.data.rfind(wanted, start, end)):
            if position >= 0 and (index := names.find(position - start)) is not None:
                return self.number_at(self._symbol_address(first + index) + 8)
        return 0

    def pointer_at(self, address: int) -> int:
        value = self.number_at(address)
        if not self._is_chained or not value:
            return value
        if value & _CHAINED_BIND:
            return 0
        # One format has the address and the other the distance from the base. No distance is as large as a base.
        target = value & _CHAINED_TARGET
        return target if target >= self._base else self._base + target

    def function_in(self, slot: int) -> int | str:
        index = bisect_right(self._sections, slot, key=lambda section: section.address) - 1
        if index < 0:
            return ""
        address, size, flags, first = self._sections[index]
        if slot >= address + size or flags & macho.SECTION_TYPE_MASK not in _SYMBOL_POINTER_TYPES:
            return ""
        row = first + (slot - address) // POINTER
        number = self.number_at(self._linkedit + self._externals.indirect_table + 4 * row, 4)
        if number >= self._symbols.nsyms:
            return ""
        symbol = self._symbol_address(number)
        if self.number_at(symbol + 4, 1) & macho.N_TYPE == _N_SECT:
            return self.number_at(symbol + 8)
        return self.name_at(self._linkedit + self._symbols.stroff + self.number_at(symbol, 4)).removeprefix("_")

    def read_function_table(self) -> tuple[int, Sequence[int]]:
        if not (command := self._slice.find(_LC_FUNCTION_STARTS)):
            return 0, ()
        _, _, offset, size = macho.LINKEDIT_DATA.read(command.raw, 0)
        encoded = _ULEB128.findall(self.read(self._linkedit + offset, min(size, _MOST_FUNCTION_BYTES)))
        values = {one: sum((byte & 0x7F) << 7 * place for place, byte in enumerate(one)) for one in set(encoded)}
        return self._base, list(accumulate(map(values.__getitem__, encoded)))  # Each is the distance from the last.

    def _symbol_address(self, index: int) -> int:
        return self._linkedit + self._symbols.symoff + index * _SYMBOL_SIZE
