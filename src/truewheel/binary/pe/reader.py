"""Reads what a PE file asks of the Windows loader.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from truewheel.binary.image import Detail, Image, Need
from truewheel.binary.pe import layout as tables
from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout
from truewheel.binary.records import module_names, require_count
from truewheel.util import limits
from truewheel.util.pieces import Buffer


@dataclass(frozen=True, kw_only=True, eq=False)
class PeImage(Image):
    """An image with the facts that only PE has."""

    linker_version: tuple[int, int]
    file_version: tuple[int, int] | None
    restricts_search: bool  # It has DependentLoadFlags.
    is_signed: bool
    imports: Mapping[str, frozenset[str]]  # By DLL, with ordinals as "#1". Empty unless symbols were asked for.

    def imported_symbols(self) -> Iterable[str]:
        return (symbol for symbols in self.imports.values() for symbol in symbols)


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
    needs += [Need(forwarder.dll) for forwarder in tables.read_forwarders(layout)]
    needs += [Need(descriptor.dll, delayed=True) for descriptor in delayed]
    with_symbols = detail >= Detail.SYMBOLS
    lookup_tables = [(d.dll, d.record.lookup_table or d.record.address_table) for d in imports]
    image = PeImage(
        system="windows",
        system_title="Windows",
        arch=pe.MACHINES.get(layout.header.machine, f"PE machine {layout.header.machine:#x}"),
        is_program=not layout.header.characteristics & pe.FILE_DLL,
        soname=layout.dll_name(exports.name) if exports and exports.name else None,
        needs=tuple(dict.fromkeys(needs)),
        modules=_modules(layout),
        exports=_exported(layout, exports) if with_symbols else None,
        linker_version=(layout.optional.linker_major, layout.optional.linker_minor),
        file_version=_file_version(layout),
        restricts_search=tables.dependent_load_flags_offset(layout) is not None,
        is_signed=layout.directory(pe.SECURITY) is not None,
        imports=_imported(layout, lookup_tables) if with_symbols else {},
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


def _file_version(layout: Layout) -> tuple[int, int] | None:
    if not (directory := layout.directory(pe.RESOURCES)):
        return None
    start = layout.offset_of(directory.rva)
    offset = layout.data.find(pe.FIXED_FILE_INFO_SIGNATURE, start, start + directory.size)
    if offset < 0:
        return None
    version = pe.FILE_VERSION.read(layout.data, offset)
    return version.major, version.minor


def _exported(layout: Layout, exports: pe.Exports | None) -> frozenset[str]:
    if not exports:
        return frozenset()
    functions = layout.numbers(exports.functions, exports.function_count)
    ordinals = [f"#{exports.ordinal_base + index}" for index, rva in enumerate(functions) if rva]
    return frozenset([*layout.strings_at(layout.numbers(exports.names, exports.name_count)), *ordinals])


def _imported(layout: Layout, lookup_tables: list[tuple[str, int]]) -> dict[str, frozenset[str]]:
    ordinal_flag = 1 << 8 * pe.THUNK[layout.optional.magic].size - 1
    owners: list[str] = []
    thunks: list[int] = []
    for dll, rva in lookup_tables:
        thunks += islice(tables.read_thunks(layout, rva), limits.SYMBOLS + 1)
        require_count(len(thunks), limits.SYMBOLS, "imports")
        owners += [dll] * (len(thunks) - len(owners))
    names = iter(layout.strings_at([thunk + pe.HINT_SIZE for thunk in thunks if thunk < ordinal_flag]))
    by_dll: dict[str, set[str]] = {}
    for dll, thunk in zip(owners, thunks, strict=True):
        by_dll.setdefault(dll, set()).add(next(names) if thunk < ordinal_flag else f"#{thunk & pe.ORDINAL_MASK}")
    return {dll: frozenset(symbols) for dll, symbols in by_dll.items()}
