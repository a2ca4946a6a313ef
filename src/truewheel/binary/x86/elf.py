"""Finds the code that runs when an ELF file is loaded, and what its calls reach.

The relocations: https://gitlab.com/x86-psABIs/x86-64-ABI
The table of functions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/ehframechpt.html
"""

import itertools
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.elf.notes import read_notes, used_cpu_level
from truewheel.binary.elf.reader import is_program
from truewheel.binary.x86 import decoder
from truewheel.binary.x86.program import CONSTRUCTOR, Program, Region, Start
from truewheel.binary.x86.tables import Table

_PT_GNU_EH_FRAME, _PT_GNU_RELRO = 0x6474E550, 0x6474E552
_DT_PLTRELSZ, _DT_RELASZ, _DT_INIT, _DT_RELACOUNT = 2, 8, 12, 0x6FFFFFF9
_CONSTRUCTOR_TABLES = ((32, 33), (25, 27))  # DT_PREINIT_ARRAY and DT_INIT_ARRAY, each with the tag of its size.
_R_64, _R_GLOB_DAT, _R_JUMP_SLOT, _R_RELATIVE = 1, 6, 7, 8
_STT_GNU_IFUNC = 10
_RELOCATION = struct.Struct("<QIIq")  # The address, the type, the symbol and the addend.
_SYMBOL = struct.Struct("<IBxHQ8x")  # The name, the type and binding, the section and the value.
# The only encodings that linkers write: a 32-bit count, then pairs of 32-bit distances from the table's header.
_EH_FRAME_ENCODINGS, _EH_FRAME_HEADER, _EH_FRAME_ROW = b"\x01\x1b\x03\x3b", 12, 8
# `lea`, a load or an immediate puts `main` into the register of the first argument.
_LOADS_MAIN = re.compile(rb"(\x48\x8d\x3d|\x48\x8b\x3d|\x48\xc7\xc7|\xbf)(....)", re.DOTALL)
_BLOCKS_BEFORE_MAIN = 3


class ElfProgram(Program):
    """The memory of an ELF file."""

    def __init__(self, layout: Layout) -> None:
        loads = [segment for segment in layout.segments if segment.type == elf.PT_LOAD]
        super().__init__(layout.data, (Region(s.vaddr, s.filesz, s.offset, bool(s.flags & elf.PF_X)) for s in loads))
        self._layout = layout
        self._functions_in: dict[int, int | str] = {}
        self.noted_level = used_cpu_level(layout, read_notes(layout))

    def starts(self) -> Iterator[Start]:
        tags = self._layout.tags
        if is_program(self._layout):
            yield Start("the entry point", self._layout.header.entry)
            yield Start("`main`", self._main())
        yield Start(CONSTRUCTOR, tags.get(_DT_INIT, 0))
        for table, size in _CONSTRUCTOR_TABLES:
            yield from self.constructors_in(tags.get(table, 0), tags.get(size, 0))

    def export(self, name: str) -> int:
        start, size = self._layout.strings
        position = self.data.find(name.encode() + b"\0", start, start + size)
        if position < 0:
            return 0
        # Nothing gives the table's size, but the search ends at the symbol.
        names = Table(self, self._layout.tags.get(elf.DT_SYMTAB, 0), len(self.data), _SYMBOL.size, "I")
        index = names.find(position - start)
        found = self._symbol(index) if index else 0
        return found if isinstance(found, int) else 0

    def pointer_at(self, address: int) -> int:
        kind, symbol, addend = self._relocation(address)
        if kind in (_R_64, _R_GLOB_DAT, _R_JUMP_SLOT):
            value = self._symbol(symbol)
            return value + addend if isinstance(value, int) else 0
        return addend if kind == _R_RELATIVE else 0

    def function_in(self, slot: int) -> int | str:
        if slot not in self._functions_in:
            kind, symbol, _ = self._relocation(slot)
            if kind in (_R_GLOB_DAT, _R_JUMP_SLOT):
                self._functions_in[slot] = self._symbol(symbol)
            else:
                # Any other pointer may be set to the code that suits the CPU, unless it is read-only.
                self._functions_in[slot] = (slot in self._read_only and self.pointer_at(slot)) or ""
        return self._functions_in[slot]

    def read_function_table(self) -> tuple[int, Sequence[int]]:
        segment = self._layout.segment(_PT_GNU_EH_FRAME)
        base = segment.vaddr if segment else 0
        count = self.number_at(base + 8, 4) if self.read(base, 4) == _EH_FRAME_ENCODINGS else 0
        return base, Table(self, base + _EH_FRAME_HEADER, count * _EH_FRAME_ROW, _EH_FRAME_ROW, "i").keys

    def _main(self) -> int:
        """Return the function that the entry point hands to the C library, or 0."""
        address = self._layout.header.entry
        for _ in range(_BLOCKS_BEFORE_MAIN):
            block = self.block(address)
            for match in _LOADS_MAIN.finditer(block.code):
                value = int.from_bytes(match[2], "little", signed=True)
                if match[1].endswith(b"\x3d"):
                    value += address + match.end()
                if self.is_code(main := self.pointer_at(value) if match[1] == b"\x48\x8b\x3d" else value):
                    return main
            if block.kind not in (decoder.CALL, decoder.JUMP):  # musl has a function in between.
                break
            address = block.target
        return 0

    def _symbol(self, index: int) -> int | str:
        row = self.read(self._layout.tags.get(elf.DT_SYMTAB, 0) + index * _SYMBOL.size, _SYMBOL.size)
        name, info, section, value = _SYMBOL.unpack(row.ljust(_SYMBOL.size, b"\0"))
        if section == elf.SHN_UNDEF:
            return self.name_at(self._layout.tags.get(elf.DT_STRTAB, 0) + name)
        return "" if info & 0xF == _STT_GNU_IFUNC else int(value)

    def _relocation(self, address: int) -> tuple[int, int, int]:
        """Return the type, symbol and addend of the relocation at `address`."""
        for table in self._sorted_relocations:
            if (index := table.search(address)) is not None:
                return _RELOCATION.unpack(table.row(index))[1:]
        for table, indexes in self._all_relocations:
            if address in indexes:
                return _RELOCATION.unpack(table.row(indexes[address]))[1:]
        return _R_RELATIVE, 0, self.number_at(address)  # The relocations are packed, or the file never moves.

    @cached_property
    def _sorted_relocations(self) -> tuple[Table, Table]:
        """The two tables that linkers keep in order, which spares nearly all files an index of their relocations."""
        tags = self._layout.tags
        return (
            Table(self, tags.get(elf.DT_JMPREL, 0), tags.get(_DT_PLTRELSZ, 0), _RELOCATION.size, "Q"),
            Table(self, tags.get(elf.DT_RELA, 0), tags.get(_DT_RELACOUNT, 0) * _RELOCATION.size, _RELOCATION.size, "Q"),
        )

    @cached_property
    def _all_relocations(self) -> list[tuple[Table, dict[int, int]]]:
        tags, skipped = self._layout.tags, len(self._sorted_relocations[1].keys) * _RELOCATION.size
        size = max(0, tags.get(_DT_RELASZ, 0) - skipped)
        rest = Table(self, tags.get(elf.DT_RELA, 0) + skipped, size, _RELOCATION.size, "Q")
        return [(table, dict(zip(table.keys, itertools.count()))) for table in (rest, self._sorted_relocations[0])]

    @cached_property
    def _read_only(self) -> range:
        segment = self._layout.segment(_PT_GNU_RELRO)
        return range(segment.vaddr, segment.vaddr + segment.memsz) if segment else range(0)
