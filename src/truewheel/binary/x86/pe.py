"""Finds the code that runs when a PE file is loaded, and what its calls reach. Addresses are RVAs.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout, read_exports, read_imports
from truewheel.binary.x86.program import CONSTRUCTOR, MOST_CONSTRUCTORS, POINTER, Program, Region, Start
from truewheel.binary.x86.tables import Table

_EXCEPTIONS, _TLS = 3, 9
_FUNCTION_ROW = 12
_TLS_CALLBACKS = 24  # In the TLS directory.
_SECTION_EXECUTE = 0x20000000
# No header lists the constructors. Microsoft's start-up code lies around the entry point, and hands the two ends of
# their table to `_initterm`: `lea rdx, [end]`, `lea rcx, [start]`, `call`.
_INITTERM_CALL = re.compile(rb"\x48\x8d\x15(....)\x48\x8d\x0d(....)(?:\xe8|\xff\x15)", re.DOTALL)
_STARTUP_BYTES = 2048
_MOST_INITTERM_CALLS = 8
# MinGW's table lies at the end of a section. It starts with -1 and ends with 0, and the destructors' table follows.
_MINGW_MARK = b"\xff" * POINTER
_MINGW_SECTIONS = (b".text", b".rdata")
_MINGW_TAIL_BYTES = 16_384


class PeProgram(Program):
    """The memory of a PE file."""

    def __init__(self, layout: Layout) -> None:
        regions = (
            Region(s.rva, s.raw_size, s.raw_offset, bool(s.characteristics & _SECTION_EXECUTE)) for s in layout.sections
        )
        super().__init__(layout.data, regions)
        self._layout = layout
        self._base = int.from_bytes(layout.optional.bases[-POINTER:], "little")

    def starts(self) -> Iterator[Start]:
        microsoft, mingw = self._microsoft_tables(), self._mingw_constructors()
        depth = 0
        if microsoft or mingw is not None:
            # The runtime's function calls `DllMain` or `main`. In a MinGW program there is one more above it.
            depth = 1 if microsoft or self._layout.header.characteristics & pe.FILE_DLL else 2
        for table in microsoft:
            yield from self.constructors_in(table.start, len(table))
        yield from mingw or ()
        if tls := self._layout.directory(_TLS):
            slot = self.pointer_at(tls.rva + _TLS_CALLBACKS)
            for index in range(MOST_CONSTRUCTORS):
                if not self.is_code(callback := self.pointer_at(slot + index * POINTER)):
                    break
                yield Start("a TLS callback", callback)
        yield Start("the entry point", self._layout.optional.entry_point, runtime_depth=depth)

    def export(self, name: str) -> int:
        if not (exports := read_exports(self._layout)):
            return 0

        def name_of(index: int) -> bytes:
            return self.read(self.number_at(exports.names + 4 * index, 4), len(wanted))

        wanted = name.encode() + b"\0"
        index = bisect_left(range(exports.name_count), wanted, key=name_of)  # The loader searches this way too.
        if index == exports.name_count or name_of(index) != wanted:
            return 0
        return self.number_at(exports.functions + 4 * self.number_at(exports.ordinals + 2 * index, 2), 4)

    def pointer_at(self, address: int) -> int:
        return max(0, self.number_at(address) - self._base)

    def function_in(self, slot: int) -> int | str:
        index = bisect_right(self._import_tables, slot, key=lambda table: table.address_table) - 1
        if index < 0:
            return ""
        table = self._import_tables[index]
        # An entry of an import address table is a copy of that in the lookup table, until the loader fills it in.
        entry = self.number_at(slot)
        if entry != self.number_at((table.lookup_table or table.address_table) + slot - table.address_table):
            return ""
        return self.name_at(entry + pe.HINT_SIZE)

    def read_function_table(self) -> tuple[int, Sequence[int]]:
        table = self._layout.directory(_EXCEPTIONS) or pe.Directory(0, 0)
        return 0, Table(self, table.rva, table.size, _FUNCTION_ROW, "I").keys

    @cached_property
    def _import_tables(self) -> list[pe.Import]:
        return sorted((entry.record for entry in read_imports(self._layout)), key=lambda table: table.address_table)

    def _microsoft_tables(self) -> list[range]:
        """Return the tables of C and C++ initialisers, each of which has a null pointer at either end."""
        entry = self._layout.optional.entry_point
        if not (region := self.region_of(entry)):
            return []
        # A debug build's entry point is a jump to the real one.
        if self.read(entry, 1) == b"\xe9":
            entry = self.block(entry).target
        address = max(region.address, entry - _STARTUP_BYTES)
        tables = []
        for match in islice(_INITTERM_CALL.finditer(self.read(address, 2 * _STARTUP_BYTES)), _MOST_INITTERM_CALLS):
            end, start = (address + match.end(n) + int.from_bytes(match[n], "little", signed=True) for n in (1, 2))
            if 0 < end - start <= MOST_CONSTRUCTORS * POINTER and self._is_initialiser_table(start, end):
                tables.append(range(start, end))
        return tables

    def _is_initialiser_table(self, start: int, end: int) -> bool:
        if (
            start % POINTER
            or end % POINTER
            or self.read(start, POINTER) + self.read(end, POINTER) != bytes(2 * POINTER)
        ):
            return False
        pointers = (self.pointer_at(slot) for slot in range(start, end, POINTER) if self.number_at(slot))
        return all(map(self.is_code, pointers))

    def _mingw_constructors(self) -> list[Start] | None:
        """Return the constructors in MinGW's table, or None if there is no such table."""
        by_name = {section.name.rstrip(b"\0"): section for section in self._layout.sections}
        for section in filter(None, map(by_name.get, _MINGW_SECTIONS)):
            address = section.rva + max(0, section.raw_size - _MINGW_TAIL_BYTES)
            position = self.read(address, _MINGW_TAIL_BYTES).rfind(bytes(POINTER) + _MINGW_MARK)
            if position < 0:
                continue
            slot = address + position - POINTER
            found: list[Start] = []
            while len(found) < MOST_CONSTRUCTORS and self.is_code(function := self.pointer_at(slot)):
                found.append(Start(CONSTRUCTOR, function))
                slot -= POINTER
            if self.read(slot, POINTER) == _MINGW_MARK:
                return found
        return None
