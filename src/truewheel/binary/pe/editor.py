"""Changes the DLL names in a PE file. New names and tables go into one new section.

In a file with data after its end, new names go into the sections' padding instead, so that nothing moves.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

from truewheel.binary.pe import layout as tables
from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout
from truewheel.binary.pe.overlay import Padding, has_payload
from truewheel.binary.pe.section import NewSection, rebuild
from truewheel.binary.records import c_string
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Patches, Piece, Zeros, require_in_bounds


@dataclass(frozen=True)
class PeEdit:
    """The changes to make to one PE file. The DLLs to change are named in lower case."""

    renames: Mapping[str, str] = field(default_factory=dict)
    load_eagerly: frozenset[str] = frozenset()  # Delay-loaded DLLs to import in the ordinary way too.
    clear_dependent_load_flags: bool = False
    new_imports: Mapping[str, int] = field(default_factory=dict)  # More DLLs to import, each with an ordinal of its.

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the edited file as pieces of `data`."""
        return require_in_bounds(data, self._pieces(data))

    def _pieces(self, data: Buffer) -> list[Piece]:
        layout = tables.read_layout(data)
        if layout is None:
            raise FormatError("it is not a PE file")
        section, padding, must_not_move = NewSection(layout), Padding(layout), has_payload(layout)

        @cache
        def store(name: str) -> int:
            rva = padding.add(c_string(name)) if must_not_move else None
            return rva or section.add(c_string(name))

        # Bound imports hold the addresses that the old DLLs had, and any edit voids Authenticode.
        directories = {pe.BOUND_IMPORTS: pe.Directory(0, 0), pe.SECURITY: pe.Directory(0, 0)}
        patches = self._imports(layout, section, directories, store) | self._forwarders(layout, section, directories)
        if must_not_move and section.content and not layout.header.characteristics & pe.FILE_DLL:
            raise FormatError(
                "it has no room for the new names of its DLLs, and making room would move the data after its end;"
                " DLLs that are bundled under their own names need no room"
            )
        if tables.requires_signature(layout):
            flags_at = layout.optional_offset + pe.DLL_CHARACTERISTICS_OFFSET
            patches[flags_at] = pe.WORD.pack(pe.Number(pe.WORD.read(data, flags_at).value & ~pe.FORCE_INTEGRITY))
        if self.clear_dependent_load_flags and (offset := tables.dependent_load_flags_offset(layout)):
            patches[offset] = Zeros(pe.WORD.size)
        return rebuild(padding.grown_layout(), section, directories, patches | padding.patches)

    def _imports(
        self, layout: Layout, section: NewSection, directories: dict[int, pe.Directory], store: Callable[[str], int]
    ) -> Patches:
        def name_rva(dll: str, old: int) -> int:
            return store(self.renames[dll.lower()]) if dll.lower() in self.renames else old

        imports = {
            descriptor.offset: descriptor.record._replace(
                name=name_rva(descriptor.dll, descriptor.record.name), timestamp=0
            )
            for descriptor in tables.read_imports(layout)
        }
        patches: Patches = {offset: pe.IMPORT.pack(record) for offset, record in imports.items()}
        ordinal_flag = 1 << 8 * pe.THUNK[layout.optional.magic].size - 1
        # Importing any one function loads a DLL. These are the RVA of each one's name, and its lookup entry.
        eager = [(store(dll), ordinal_flag | ordinal) for dll, ordinal in self.new_imports.items()]
        for delayed in tables.read_delay_imports(layout):
            record = delayed.record._replace(name=name_rva(delayed.dll, delayed.record.name), timestamp=0)
            patches[delayed.offset] = pe.DELAY_IMPORT.pack(record)
            if delayed.dll.lower() in self.load_eagerly:
                eager.append((record.name, next(tables.read_thunks(layout, record.lookup_table), 0)))
        added = []
        for name, entry in eager:
            thunks = pe.THUNK[layout.optional.magic].pack(pe.Number(entry), pe.Number(0))
            lookup, addresses = section.add(thunks), section.add(thunks)
            added.append(pe.Import(lookup, timestamp=0, forwarder_chain=0, name=name, address_table=addresses))
        if added:
            table = pe.IMPORT.pack(*imports.values(), *added) + bytes(pe.IMPORT.size)
            directories[pe.IMPORTS] = pe.Directory(section.add(table), len(table))
            section.is_writable = True
        return patches

    def _forwarders(self, layout: Layout, section: NewSection, directories: dict[int, pe.Directory]) -> Patches:
        forwarders, exports = tables.read_forwarders(layout), tables.read_exports(layout)
        if not exports or not any(forwarder.dll.lower() in self.renames for forwarder in forwarders):
            return {}
        # A forwarder's text must lie inside the export directory, so the directory moves along with all of them.
        start = section.add(pe.EXPORT_DIRECTORY.pack(exports))
        patches: Patches = {}
        for forwarder in forwarders:
            module = forwarder.module
            if name := self.renames.get(forwarder.dll.lower()):
                # The loader adds ".dll" only to a name that has no dot.
                module = name[: -len(".dll")] if name.lower().endswith(".dll") and name.count(".") == 1 else name
            rva = section.add(c_string(f"{module}.{forwarder.function}"))
            patches[forwarder.slot_offset] = pe.DWORD.pack(pe.Number(rva))
        directories[pe.EXPORTS] = pe.Directory(start, section.rva + len(section.content) - start)
        return patches
