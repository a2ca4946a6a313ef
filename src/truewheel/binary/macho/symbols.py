"""Reads what a Mach-O slice imports and exports. Names are given as in C, without the leading underscore.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
"""

from collections.abc import Mapping
from typing import NamedTuple

from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import Slice
from truewheel.binary.records import module_names, require_count, strings_at
from truewheel.errors import FormatError
from truewheel.util import limits

FLAT = ""  # In place of a library's name, for the symbols that dyld looks up in all that is loaded.

_CONTINUES, _PAYLOAD, _PAYLOAD_BITS = 0x80, 0x7F, 7
_INIT_PREFIXES = (b"_PyInit_", b"_PyModExport_")


class Imports(NamedTuple):
    """The symbols that a slice cannot load without."""

    by_library: Mapping[str, frozenset[str]]  # By the install name that they are bound to, or `FLAT`.
    coalesced: frozenset[str] = frozenset()  # Those that are weak definitions, which any loaded file may supply.


def defined_modules(slice_: Slice) -> frozenset[str]:
    """Return the Python modules whose init functions the slice exports."""
    if (names := _exported_names(slice_, _INIT_PREFIXES)) is not None:
        table = b"\0".join([*names, b""])
        return module_names(table, 0, len(table))
    if not (command := slice_.find(macho.LC_SYMTAB)):
        return frozenset()
    symtab = macho.SYMTAB.read(command.raw, 0)
    start, size = slice_.locate(symtab.stroff, symtab.strsize, "symbol names")
    return module_names(slice_.data, start, start + size)


def imported(slice_: Slice, libraries: list[str]) -> Imports:
    """Return the imports that are not weak. `libraries` are the slice's dependencies, in their order."""
    symtab, dysymtab = slice_.find(macho.LC_SYMTAB), slice_.find(macho.LC_DYSYMTAB)
    if not symtab or not dysymtab:
        return Imports({})
    table, record = macho.SYMTAB.read(symtab.raw, 0), macho.SYMBOL[slice_.header.magic]
    first, count = macho.DYSYMTAB_UNDEFINED.read(dysymtab.raw, 0)
    rows = slice_.locate(table.symoff + first * record.size, count * record.size, "symbols")
    symbols = [
        s for s in record.read_table(slice_.data, rows.start, count, limits.SYMBOLS) if not s.desc & macho.N_WEAK_REF
    ]
    start, size = slice_.locate(table.stroff, table.strsize, "symbol names")
    names = strings_at(slice_.data, start, start + size, (s.strx for s in symbols))
    # With bind opcodes, a weak definition is first bound to its library like any other symbol.
    coalesced_flag = macho.N_REF_TO_WEAK if slice_.find(macho.LC_DYLD_CHAINED_FIXUPS) else 0
    by_library: dict[str, set[str]] = {}
    coalesced = set()
    for symbol, name in zip(symbols, names, strict=True):
        ordinal = symbol.desc >> macho.LIBRARY_ORDINAL_SHIFT if slice_.header.flags & macho.MH_TWOLEVEL else 0
        library = libraries[ordinal - 1] if 1 <= ordinal <= len(libraries) else FLAT
        by_library.setdefault(library, set()).add(name.removeprefix("_"))
        if symbol.desc & coalesced_flag:
            coalesced.add(name.removeprefix("_"))
    return Imports({library: frozenset(own) for library, own in by_library.items()}, frozenset(coalesced))


def exported(slice_: Slice) -> frozenset[str] | None:
    """Return the exported symbols, or None for an image from before the export trie."""
    if (names := _exported_names(slice_)) is None:
        return None
    return frozenset(name.decode("utf-8", "surrogateescape").removeprefix("_") for name in names)


def _exported_names(slice_: Slice, starts: tuple[bytes, ...] = ()) -> list[bytes] | None:
    """Return the names in the export trie, or only those with one of these `starts`; None if there is no trie."""
    if command := slice_.find(macho.LC_DYLD_EXPORTS_TRIE):
        _, _, offset, size = macho.LINKEDIT_DATA.read(command.raw, 0)
    elif command := slice_.find(macho.LC_DYLD_INFO, macho.LC_DYLD_INFO_ONLY):
        offset, size = macho.DYLD_INFO_EXPORTS.read(command.raw, 0)
    else:
        return None
    try:
        return _trie_names(slice_.read(offset, size, "exports"), starts)
    except (IndexError, ValueError):
        raise FormatError("its export trie is damaged") from None


def _trie_names(trie: bytes, starts: tuple[bytes, ...]) -> list[bytes]:
    """Return the names in an export trie. Raises IndexError or ValueError if it is damaged."""
    names = []
    stack = [(0, b"")] if trie else []
    seen = set()
    budget = limits.DECODED_NAME_BYTES
    while stack:
        position, prefix = stack.pop()
        if starts and not any(prefix.startswith(start) or start.startswith(prefix) for start in starts):
            continue
        budget -= len(prefix)
        if position in seen or budget < 0:
            raise ValueError
        seen.add(position)
        require_count(len(seen), limits.SYMBOLS, "exports")
        terminal_size, position = _read_uleb128(trie, position)
        if terminal_size:
            names.append(prefix)
        position += terminal_size + 1
        for _ in range(trie[position - 1]):
            end = trie.index(0, position, position + limits.NAME_BYTES)
            label = trie[position:end]
            child, position = _read_uleb128(trie, end + 1)
            stack.append((child, prefix + label))
    return names


def _read_uleb128(trie: bytes, position: int) -> tuple[int, int]:
    """Return a ULEB128 number, and the position after it."""
    if (first := trie[position]) < _CONTINUES:  # Nearly all take one byte or two.
        return first, position + 1
    if (second := trie[position + 1]) < _CONTINUES:
        return first & _PAYLOAD | second << _PAYLOAD_BITS, position + 2
    value = 0
    for shift in range(0, 64, _PAYLOAD_BITS):
        byte, position = trie[position], position + 1
        value |= (byte & _PAYLOAD) << shift
        if not byte & _CONTINUES:
            return value, position
    raise ValueError
