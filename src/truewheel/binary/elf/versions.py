"""Changes the symbol versions that an ELF file needs and defines, and the symbols that it asks for under them.

GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import VersionNeed, read_defined_versions, read_version_needs
from truewheel.binary.elf.symbols import read_symbols
from truewheel.binary.elf.tables import Draft, NewTable
from truewheel.binary.records import c_string, require_count
from truewheel.errors import FormatError
from truewheel.util import limits

_VERSYM_SIZE = 2
_WORD = 4
_VERDEF_HASH = 8  # The offset of vd_hash.

# The versions that are needed, by library and then by name.
_Needs = dict[str, dict[str, elf.Vernaux]]


class Binding(NamedTuple):
    """What an import asks the loader for. With no version, it names no library either."""

    name: str
    version: str = ""
    library: str = ""


@dataclass(frozen=True)
class Rebinding:
    """The changes to one file's symbol versions. Libraries go by the names that they have before any renaming."""

    bindings: Mapping[tuple[str, str], Binding] = field(default_factory=dict)  # By an import's name and version.
    dropped: Set[tuple[str, str]] = frozenset()  # Libraries and their versions, which no import may go on needing.
    needed_prefixes: Mapping[str, str] = field(default_factory=dict)  # By library, to put before each of its versions.
    defined_prefix: str = ""


def edit_versions(draft: Draft, rebinding: Rebinding, renames: Mapping[str, str], removals: Set[str]) -> None:
    """Apply `rebinding`, and rename and remove version needs in step with DT_NEEDED.

    glibc aborts on a version need that names no loaded library.
    """
    layout = draft.layout
    if rebinding.defined_prefix:
        _prefix_definitions(draft, rebinding.defined_prefix)
    old = list(read_version_needs(layout))
    libraries = layout.strings_at(need.record.file for need in old)
    if not (rebinding.bindings or rebinding.dropped or rebinding.needed_prefixes or removals & set(libraries)):
        for need, library in zip(old, libraries, strict=True):
            if library in renames:
                record = need.record._replace(file=draft.strings.offset_of(renames[library]))
                draft.patches[need.offset] = layout.encoding.verneed.pack(record)
        return

    needs: _Needs = {}
    gone: dict[int, tuple[str, str]] = {}
    for need, library in zip(old, libraries, strict=True):
        for aux, version in zip(need.versions, layout.strings_at(aux.name for aux in need.versions), strict=True):
            if library in removals or (library, version) in rebinding.dropped:
                gone[aux.other & elf.VERSYM_INDEX_MASK] = library, version
            elif needs.setdefault(library, {}).setdefault(version, aux) != aux:
                raise FormatError(f"it lists {version} of {library} twice")
    _rebind_symbols(draft, rebinding, old, needs, gone, removals)
    for library, prefix in rebinding.needed_prefixes.items():
        for version, aux in needs.get(library, {}).items():
            needs[library][version] = _named(draft, prefix + version, aux.flags, aux.other)
    offsets = {library: need.record.file for need, library in zip(old, libraries, strict=True)}
    files = [
        offsets[name] if name in offsets and name not in renames else draft.strings.offset_of(renames.get(name, name))
        for name in needs
    ]
    _replace_table(draft, old, _packed(draft, files, needs), len(needs))


def _rebind_symbols(
    draft: Draft,
    rebinding: Rebinding,
    old: list[VersionNeed],
    needs: _Needs,
    gone: Mapping[int, tuple[str, str]],
    removals: Set[str],
) -> None:
    """Point each import at its new name and version, and add to `needs` the versions that this takes."""
    layout, symbols = draft.layout, read_symbols(draft.layout)
    if symbols.versions is None:
        return
    auxes = [aux for need in old for aux in need.versions]
    names = layout.strings_at(aux.name for aux in auxes)
    versions = {aux.other & elf.VERSYM_INDEX_MASK: name for aux, name in zip(auxes, names, strict=True)}
    wanted = {version for _, version in rebinding.bindings}
    indexes = {index for index, version in versions.items() if version in wanted} | gone.keys()
    indexes |= {index | elf.VERSYM_HIDDEN for index in indexes}
    rows = list(compress(range(len(symbols.versions)), map(indexes.__contains__, symbols.versions)))
    last_index = max([elf.VER_NDX_GLOBAL, *versions, *read_defined_versions(layout)])
    shape, byte_order = layout.encoding.symbol, layout.encoding.byte_order
    symbol_table, version_table = layout.offset_of(elf.DT_SYMTAB), layout.offset_of(elf.DT_VERSYM)

    for row, name in zip(rows, layout.strings_at([symbols.names[row] for row in rows]), strict=True):
        index = symbols.versions[row] & elf.VERSYM_INDEX_MASK
        binding = rebinding.bindings.get((name, versions[index]))
        if not binding and index not in gone:
            continue
        if not binding and gone[index][0] not in removals:
            raise FormatError(f"it would still need {name}@{versions[index]}")
        binding = binding or Binding(name)
        if binding.name != name:
            # Other files find a program's copy of a variable through the hash table, which has the old name.
            if symbols.sections[row] != elf.SHN_UNDEF:
                raise FormatError(f"it holds its own copy of {name}, which therefore cannot become {binding.name}")
            offset = draft.strings.offset_of(binding.name)
            draft.patches[symbol_table + row * shape.size + shape.name] = offset.to_bytes(_WORD, byte_order)
        index = elf.VER_NDX_GLOBAL
        if binding.version:
            of_library = needs.setdefault(binding.library, {})
            if binding.version not in of_library:
                last_index += 1
                require_count(last_index, elf.VERSYM_INDEX_MASK, "symbol versions")
                of_library[binding.version] = _named(draft, binding.version, 0, last_index)
            index = of_library[binding.version].other & elf.VERSYM_INDEX_MASK
        draft.patches[version_table + row * _VERSYM_SIZE] = index.to_bytes(_VERSYM_SIZE, byte_order)


def _named(draft: Draft, version: str, flags: int, index: int) -> elf.Vernaux:
    return elf.Vernaux(_elf_hash(version), flags, index, draft.strings.offset_of(version), next=0)


def _packed(draft: Draft, files: list[int], needs: _Needs) -> bytes:
    """Return the bytes of the version needs. `files` has each library's name, as an offset in the string table."""
    verneed, vernaux = draft.layout.encoding.verneed, draft.layout.encoding.vernaux
    table = b""
    for number, (file, versions) in enumerate(zip(files, needs.values(), strict=True), start=1):
        *others, last = versions.values()
        step = verneed.size + len(versions) * vernaux.size if number < len(files) else 0
        table += verneed.pack(elf.Verneed(elf.VER_NEED_CURRENT, len(versions), file, verneed.size, step))
        table += vernaux.pack(*(aux._replace(next=vernaux.size) for aux in others), last._replace(next=0))
    return table


def _replace_table(draft: Draft, old: list[VersionNeed], table: bytes, count: int) -> None:
    """Put the new version needs where the old ones were if they fit, and otherwise ask for a new place."""
    section = draft.section_for(elf.DT_VERNEED)
    draft.set_section(section, size=len(table), info=count)
    if not table:
        draft.remove_entries([elf.DT_VERNEED, elf.DT_VERNEEDNUM])
        if elf.DT_VERDEF not in draft.layout.tags:
            draft.remove_entries([elf.DT_VERSYM])  # With no versions, glibc would index an array that it never made.
        return
    draft.set_entries({elf.DT_VERNEEDNUM: count})
    if len(table) <= _room(draft, old):
        draft.patches[old[0].offset] = table
    else:
        draft.tables.append(NewTable(elf.DT_VERNEED, section, [table]))


def _room(draft: Draft, old: list[VersionNeed]) -> int:
    """Return how many bytes the old records fill without a gap. Both kinds of record have one size."""
    size, starts = draft.layout.encoding.verneed.size, set()
    for need in old:
        position = need.offset + need.record.aux
        starts.add(need.offset)
        for aux in need.versions:
            starts.add(position)
            position += aux.next
    room = 0
    while old[0].offset + room in starts:
        room += size
    return room


def _prefix_definitions(draft: Draft, prefix: str) -> None:
    """Put `prefix` before each version that the file defines, so that only files which know of it ask for them."""
    layout, encoding = draft.layout, draft.layout.encoding
    offset = layout.offset_of(elf.DT_VERDEF) if elf.DT_VERDEF in layout.tags else None
    seen = 0
    while offset is not None:
        record = encoding.verdef.read(layout.data, offset)
        # The first stands for the file itself. Of any other's names, the first is its own and the rest its parents'.
        position = offset + record.aux if record.number & elf.VERSYM_INDEX_MASK > elf.VER_NDX_GLOBAL else None
        while position is not None:
            aux = encoding.verdaux.read(layout.data, position)
            name = prefix + layout.string_at(aux.name)
            draft.patches[position] = encoding.verdaux.pack(aux._replace(name=draft.strings.offset_of(name)))
            draft.patches.setdefault(offset + _VERDEF_HASH, _elf_hash(name).to_bytes(_WORD, encoding.byte_order))
            position = position + aux.next if aux.next else None
            seen += 1
            require_count(seen, limits.TABLE_ENTRIES, "version definitions")
        offset = offset + record.next if record.next else None


def _elf_hash(name: str) -> int:
    """Return the gABI's hash of a name, which the loader compares before the name itself."""
    value = 0
    for byte in c_string(name)[:-1]:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value
