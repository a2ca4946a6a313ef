"""Reads what a PE file asks of the Windows loader.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from truewheel.binary.image import Detail, Image, Need
from truewheel.binary.pe import layout as tables
from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout
from truewheel.binary.pe.resources import read_assemblies, read_version
from truewheel.binary.records import module_names, require_count
from truewheel.util import limits
from truewheel.util.pieces import Buffer

PYTHON_DLL = re.compile(r"python\d+t?(_d)?\.dll|libpypy[\d.]*-c\.dll|python-native\.dll", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True, eq=False)
class PeImage(Image):
    """An image with the facts that only PE has."""

    linker_version: tuple[int, int]
    file_version: tuple[int, int] | None
    restricts_search: bool  # It has DependentLoadFlags.
    is_signed: bool
    requires_signature: bool
    is_microsofts: bool  # By its version resource.
    subsystem_version: tuple[int, int]
    assemblies: tuple[str, ...]  # The side-by-side assemblies that its manifest requires.
    imports: Mapping[Need, frozenset[str]]  # With ordinals as "#1".
    forwards: Mapping[str, tuple[Need, str]]  # Where each forwarded export leads, by its name and by its ordinal.

    def imported_symbols(self) -> Iterable[str]:
        # Every import names its DLL, so a `Py` name from any other DLL is no part of Python's C API.
        for need, symbols in self.imports.items():
            is_python = PYTHON_DLL.fullmatch(need.name)
            yield from (symbol for symbol in symbols if is_python or not symbol.lstrip("_").startswith("Py"))


def read_pe(data: Buffer, detail: Detail) -> tuple[PeImage, ...]:
    """Read the file's one image, or none if it holds no native code."""
    layout = tables.read_layout(data)
    if layout is None:
        return ()
    imports, delayed = tables.read_imports(layout), tables.read_delay_imports(layout)
    exports = tables.read_exports(layout)
    if _is_pure_dotnet(layout) or not (imports or delayed or exports or layout.optional.entry_point):
        return ()  # Managed code, or resources alone: neither belongs to an architecture.
    needs = [Need(descriptor.dll) for descriptor in imports]
    forwarders = tables.read_forwarders(layout)
    needs += [Need(forwarder.dll) for forwarder in forwarders]
    needs += [Need(descriptor.dll, delayed=True) for descriptor in delayed]
    lookup_tables = [(Need(d.dll), d.record.lookup_table or d.record.address_table) for d in imports]
    lookup_tables += [(Need(d.dll, delayed=True), d.record.lookup_table) for d in delayed if d.record.lookup_table]
    file_version, is_microsofts = read_version(layout)
    image = PeImage(
        system="windows",
        system_title="Windows",
        arch=pe.MACHINES.get(layout.header.machine, f"PE machine {layout.header.machine:#x}"),
        is_program=not layout.header.characteristics & pe.FILE_DLL,
        soname=layout.dll_name(exports.name) if exports and exports.name else None,
        needs=tuple(dict.fromkeys(needs)),
        modules=_modules(layout),
        exports=_exported(layout, exports) if detail >= Detail.SYMBOLS else None,
        linker_version=(layout.optional.linker_major, layout.optional.linker_minor),
        file_version=file_version,
        restricts_search=tables.dependent_load_flags_offset(layout) is not None,
        is_signed=layout.directory(pe.SECURITY) is not None,
        requires_signature=tables.requires_signature(layout),
        is_microsofts=is_microsofts,
        subsystem_version=pe.SUBSYSTEM_VERSION.read(data, layout.optional_offset + pe.SUBSYSTEM_VERSION_OFFSET),
        assemblies=read_assemblies(layout),
        imports=_imported(layout, lookup_tables),
        forwards=_forwarded(layout, exports, forwarders) if exports and forwarders else {},
    )
    return (image,)


def _is_pure_dotnet(layout: Layout) -> bool:
    clr = layout.directory(pe.CLR)
    return bool(clr and pe.CLR_FLAGS.read(layout.data, layout.offset_of(clr.rva)).value & pe.CLR_IL_ONLY)


def _modules(layout: Layout) -> frozenset[str]:
    if not (directory := layout.directory(pe.EXPORTS)):
        return frozenset()
    start = layout.offset_of(directory.rva)
    return module_names(layout.data, start, start + directory.size)


def _exported(layout: Layout, exports: pe.Exports | None) -> frozenset[str]:
    if not exports:
        return frozenset()
    functions = layout.numbers(exports.functions, exports.function_count)
    ordinals = [f"#{exports.ordinal_base + index}" for index, rva in enumerate(functions) if rva]
    return frozenset([*layout.strings_at(layout.numbers(exports.names, exports.name_count)), *ordinals])


def _forwarded(layout: Layout, exports: pe.Exports, forwarders: list[tables.Forwarder]) -> dict[str, tuple[Need, str]]:
    first_slot = layout.offset_of(exports.functions)
    by_index = {(f.slot_offset - first_slot) // pe.DWORD.size: (Need(f.dll), f.function) for f in forwarders}
    forwards = {f"#{exports.ordinal_base + index}": target for index, target in by_index.items()}
    if names := layout.strings_at(layout.numbers(exports.names, exports.name_count)):
        indexes = pe.WORD.read_table(layout.data, layout.offset_of(exports.ordinals), len(names), limits.SYMBOLS)
        forwards |= {name: by_index[index] for name, (index,) in zip(names, indexes, strict=True) if index in by_index}
    return forwards


def _imported(layout: Layout, lookup_tables: list[tuple[Need, int]]) -> dict[Need, frozenset[str]]:
    ordinal_flag = 1 << 8 * pe.THUNK[layout.optional.magic].size - 1
    owners: list[Need] = []
    thunks: list[int] = []
    for dll, rva in lookup_tables:
        thunks += islice(tables.read_thunks(layout, rva), limits.SYMBOLS + 1)
        require_count(len(thunks), limits.SYMBOLS, "imports")
        owners += [dll] * (len(thunks) - len(owners))
    names = iter(layout.strings_at([thunk + pe.HINT_SIZE for thunk in thunks if thunk < ordinal_flag]))
    by_dll: dict[Need, set[str]] = {}
    for dll, thunk in zip(owners, thunks, strict=True):
        by_dll.setdefault(dll, set()).add(next(names) if thunk < ordinal_flag else f"#{thunk & pe.ORDINAL_MASK}")
    return {dll: frozenset(symbols) for dll, symbols in by_dll.items()}
