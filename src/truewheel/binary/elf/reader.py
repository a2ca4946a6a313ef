"""Reads what an ELF file asks of the loader and of the machine.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
Other GNU extensions: https://gitlab.com/x86-psABIs/Linux-ABI
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.bionic import Bionic, noted_level, read_bionic
from truewheel.binary.elf.features import Feature, features_of
from truewheel.binary.elf.layout import Layout, read_defined_versions, read_layout, read_version_needs, trailer_size
from truewheel.binary.elf.notes import needed_cpu_level, read_notes, signs_return_addresses
from truewheel.binary.elf.relocations import has_android_packing, read_relocations
from truewheel.binary.elf.symbols import (
    Definitions,
    Symbols,
    absolute_symbols,
    copies,
    defined,
    has_unique,
    imported,
    read_symbols,
)
from truewheel.binary.image import Detail, Image, Need
from truewheel.binary.records import module_names, string_at
from truewheel.util.pieces import Buffer

_ARCHITECTURES = {
    (elf.EM_X86_64, 8, "little"): "x86_64",
    (elf.EM_X86_64, 4, "little"): "x32",
    (elf.EM_386, 4, "little"): "i686",
    (elf.EM_AARCH64, 8, "little"): "aarch64",
    (elf.EM_ARM, 4, "little"): "armv7l",
    (elf.EM_PPC64, 8, "little"): "ppc64le",
    (elf.EM_PPC64, 8, "big"): "ppc64",
    (elf.EM_PPC, 4, "big"): "ppc",
    (elf.EM_S390, 8, "big"): "s390x",
    (elf.EM_RISCV, 8, "little"): "riscv64",
    (elf.EM_LOONGARCH, 8, "little"): "loongarch64",
}
_X86 = (elf.EM_386, elf.EM_X86_64)


class ThreadLocal(NamedTuple):
    """A file's thread-local storage, and whose it reaches by the initial-exec model.

    Such storage must lie in the block that each thread gets when it starts.
    """

    size: int
    alignment: int
    is_initial_exec: bool  # Whether it reaches its own storage that way.
    initial_exec_imports: frozenset[str]  # Other files' variables that it reaches that way.


@dataclass(frozen=True, kw_only=True, eq=False)
class ElfImage(Image):
    """An image with the facts that only ELF has."""

    rpath: tuple[str, ...] | None
    runpath: tuple[str, ...] | None
    skips_default_folders: bool
    interpreter: str | None
    is_dynamic: bool  # Whether it has a dynamic table.
    version_needs: Mapping[str, tuple[str, ...]]  # Library → the versions that it must define.
    weak_version_needs: Mapping[str, tuple[str, ...]]  # The same, for those that only weak imports ask for.
    defined_versions: frozenset[str]
    imports: Mapping[str, str]  # Symbol → version, or "".
    weak_imports: frozenset[str]  # Those that it loads without.
    shadowed_imports: tuple[tuple[str, str], ...]  # The further versions of symbols that it imports under several.
    copies: frozenset[tuple[str, str]]  # The libraries' variables that a program holds itself, with their versions.
    absolute_symbols: Mapping[str, bool]  # Those that are plain numbers, and whether its own relocations use each.
    definitions: Definitions | None  # `exports` in detail.
    has_symbol_versions: bool  # Whether it has a table of versions, for its imports or its exports.
    has_unique_symbols: bool
    thread_local: ThreadLocal
    has_indirect_functions: bool  # Whether the loader must call its IFUNC resolvers.
    forbids_dlopen: bool
    page_size: int  # The largest with which its segments can be mapped.
    declared_page_size: int  # The smallest p_align of its segments.
    needed_page_size: int  # The largest that its architecture's kernels use.
    trailer_size: int  # The bytes that a program carries after its ELF content.
    android_relocations: bool
    executable_stack: bool
    cpu_level: int  # The x86-64 level that a note asks for; 1 is the baseline.
    signs_return_addresses: bool  # Whether a note says that it uses aarch64's pointer authentication.
    features: frozenset[Feature]  # Those that older loaders lack.
    bionic: Bionic | None  # None for a file that links glibc.

    @property
    def packed_relocations(self) -> bool:
        """Whether it has a RELR table."""
        return Feature.PACKED_RELOCATIONS in self.features

    def imported_symbols(self) -> Iterable[str]:
        return self.imports.keys() - self.weak_imports


def read_elf(data: Buffer, detail: Detail) -> tuple[ElfImage, ...]:
    """Read the file's one image, or none if it is not meant to be loaded."""
    layout = read_layout(data)
    if layout is None:
        return ()
    tags = layout.tags
    version_needs, weak_version_needs, version_names = _versions(layout)
    symbols = read_symbols(layout)
    relocations = read_relocations(layout)
    imports = imported(layout, symbols, version_names, relocations)
    defined_versions = read_defined_versions(layout)
    definitions = defined(layout, symbols, defined_versions, relocations.copied) if detail >= Detail.SYMBOLS else None
    loads = [segment for segment in layout.segments if segment.type == elf.PT_LOAD]
    libraries = [entry for entry in layout.entries if entry.tag in elf.LIBRARY_TAGS]
    names = layout.strings_at(entry.value for entry in libraries)
    interpreter = layout.segment(elf.PT_INTERP)
    notes = list(read_notes(layout))
    level = noted_level(layout, notes)
    # A linker that is not the NDK's may write no note. No other C library has this version.
    is_android = level is not None or "LIBC" in version_needs.get("libc.so", ())
    image = ElfImage(
        system="android" if is_android else "linux",
        system_title="Android" if is_android else "Linux",
        arch=_architecture(layout, is_android),
        is_program=is_program(layout),
        soname=layout.string_at(tags[elf.DT_SONAME]) if elf.DT_SONAME in tags else None,
        needs=tuple(
            Need(name, optional=entry.tag == elf.DT_AUXILIARY) for name, entry in zip(names, libraries, strict=True)
        ),
        modules=module_names(data, layout.strings.start, layout.strings.start + layout.strings.size),
        exports=frozenset(definitions.names) if definitions else None,
        rpath=_path_list(layout, elf.DT_RPATH),
        runpath=_path_list(layout, elf.DT_RUNPATH),
        skips_default_folders=bool(tags.get(elf.DT_FLAGS_1, 0) & elf.DF_1_NODEFLIB),
        interpreter=string_at(data, interpreter.offset, len(data)) if interpreter else None,
        is_dynamic=bool(tags),
        version_needs=version_needs,
        weak_version_needs=weak_version_needs,
        defined_versions=frozenset(defined_versions.values()),
        imports=imports.versions,
        weak_imports=imports.weak,
        shadowed_imports=imports.shadowed,
        copies=copies(layout, symbols, version_names) if is_program(layout) else frozenset(),
        absolute_symbols=absolute_symbols(layout, symbols, relocations),
        definitions=definitions,
        has_symbol_versions=elf.DT_VERSYM in tags,
        has_unique_symbols=has_unique(symbols),
        thread_local=_thread_local(layout, symbols, relocations.initial_exec),
        has_indirect_functions=relocations.has_indirect,
        forbids_dlopen=bool(tags.get(elf.DT_FLAGS_1, 0) & elf.DF_1_NOOPEN),
        page_size=_page_size(loads, layout.largest_page),
        declared_page_size=min(load.align for load in loads),
        needed_page_size=layout.largest_page,
        trailer_size=trailer_size(layout) if is_program(layout) else 0,
        android_relocations=has_android_packing(layout),
        executable_stack=_has_executable_stack(layout),
        cpu_level=needed_cpu_level(layout, notes),
        signs_return_addresses=signs_return_addresses(layout, notes),
        features=features_of(layout),
        bionic=None if "libc.so.6" in names else read_bionic(layout, level),
    )
    return (image,)


def is_program(layout: Layout) -> bool:
    """Return whether the file is an executable, and not a shared library."""
    if layout.header.type == elf.ET_EXEC or layout.tags.get(elf.DT_FLAGS_1, 0) & elf.DF_1_PIE:
        return True
    # Older linkers set no PIE flag. An interpreter alone proves nothing: some libraries can be run too.
    return layout.segment(elf.PT_INTERP) is not None and elf.DT_DEBUG in layout.tags


def _architecture(layout: Layout, is_android: bool) -> str:
    header, encoding = layout.header, layout.encoding
    key = (header.machine, encoding.word_size, encoding.byte_order)
    name = _ARCHITECTURES.get(key, f"ELF machine {header.machine}")
    if name == "armv7l" and not is_android:
        is_eabi5 = header.flags & elf.EF_ARM_EABIMASK == elf.EF_ARM_EABI_VER5
        if not is_eabi5 or header.flags & elf.EF_ARM_ABI_FLOAT_SOFT:
            return "soft-float ARM"
    if header.ident[elf.EI_OSABI] not in (elf.ELFOSABI_NONE, elf.ELFOSABI_GNU):
        return f"{name} (OS ABI {header.ident[elf.EI_OSABI]})"
    return name


def _path_list(layout: Layout, tag: int) -> tuple[str, ...] | None:
    if tag not in layout.tags:
        return None
    paths = layout.string_at(layout.tags[tag])
    return tuple(paths.split(":")) if paths else ()


def _versions(layout: Layout) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[str, ...]], dict[int, str]]:
    """Return the versions that each library must define, those that it need not, and every one's name by its index."""
    needs = list(read_version_needs(layout))
    libraries = layout.strings_at(need.record.file for need in needs)
    wanted = [(library, aux) for library, need in zip(libraries, needs, strict=True) for aux in need.versions]
    strong: dict[str, list[str]] = {}
    weak: dict[str, list[str]] = {}
    by_index = {}
    for (library, aux), name in zip(wanted, layout.strings_at(aux.name for _, aux in wanted), strict=True):
        by_index[aux.other & elf.VERSYM_INDEX_MASK] = name
        (weak if aux.flags & elf.VER_FLG_WEAK else strong).setdefault(library, []).append(name)
    return _frozen(strong), _frozen(weak), by_index


def _frozen(lists: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    return {key: tuple(items) for key, items in lists.items()}


def _has_executable_stack(layout: Layout) -> bool:
    stack = layout.segment(elf.PT_GNU_STACK)
    # On x86, saying nothing about the stack means asking for an executable one.
    return bool(stack.flags & elf.PF_X) if stack else layout.header.machine in _X86


def _thread_local(layout: Layout, symbols: Symbols, initial_exec: set[int]) -> ThreadLocal:
    segment = layout.segment(elf.PT_TLS)
    foreign = [row for row in initial_exec if 0 < row < len(symbols.names) and not symbols.sections[row]]
    return ThreadLocal(
        size=segment.memsz if segment else 0,
        alignment=segment.align if segment else 1,
        is_initial_exec=bool(segment) and len(foreign) < len(initial_exec),
        initial_exec_imports=frozenset(layout.strings_at([symbols.names[row] for row in foreign])),
    )


def _page_size(loads: Sequence[elf.Segment], largest: int) -> int:
    """Return the largest page size, up to `largest`, for which each segment's address and offset agree.

    No page may hold code together with a later segment, whose permissions it would get.
    """

    def fits(page: int) -> bool:
        if any((load.vaddr - load.offset) % page for load in loads):
            return False
        return page <= elf.SMALL_PAGE or not any(
            first.flags & ~second.flags
            and first.memsz
            and (first.vaddr + first.memsz - 1) // page == second.vaddr // page
            for first, second in pairwise(loads)
        )

    page = largest
    while not fits(page):
        page //= 2
    return page
