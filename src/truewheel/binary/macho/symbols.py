"""Reads what a Mach-O slice imports and exports. Names are given as in C, without the leading underscore.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
"""

from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import Slice
from truewheel.binary.records import module_names, require_count, strings_at
from truewheel.errors import FormatError
from truewheel.util import limits

_CONTINUES, _PAYLOAD, _PAYLOAD_BITS = 0x80, 0x7F, 7


def defined_modules(slice_: Slice) -> frozenset[str]:
    """Return the Python modules whose init functions the symbol table names."""
    if not (command := slice_.find(macho.LC_SYMTAB)):
        return frozenset()
    table = macho.SYMTAB.read(command.raw, 0)
    start, size = slice_.locate(table.stroff, table.strsize, "symbol names")
    return module_names(slice_.data, start, start + size)


def imported(slice_: Slice, libraries: list[str]) -> dict[str, frozenset[str]]:
    """Return the imports that are not weak, by the library that they are bound to.

    Those that are looked up in every library are under "".
    """
    symtab, dysymtab = slice_.find(macho.LC_SYMTAB), slice_.find(macho.LC_DYSYMTAB)
    if not symtab or not dysymtab:
        return {}
    table, record = macho.SYMTAB.read(symtab.raw, 0), macho.SYMBOL[slice_.header.magic]
    first, count = macho.DYSYMTAB_UNDEFINED.read(dysymtab.raw, 0)
    rows = slice_.locate(table.symoff + first * record.size, count * record.size, "symbols")
    symbols = [
        s for s in record.read_table(slice_.data, rows.start, count, limits.SYMBOLS) if not s.desc & macho.N_WEAK_REF
    ]
    start, size = slice_.locate(table.stroff, table.strsize, "symbol names")
    by_library: dict[str, set[str]] = {}
    for symbol, name in zip(
        symbols, strings_at(slice_.data, start, start + size, (s.strx for s in symbols)), strict=True
    ):
        ordinal = symbol.desc >> macho.LIBRARY_ORDINAL_SHIFT if slice_.header.flags & macho.MH_TWOLEVEL else 0
        library = libraries[ordinal - 1] if 1 <= ordinal <= len(libraries) else ""
        by_library.setdefault(library, set()).add(name.removeprefix("_"))
    return {library: frozenset(names) for library, names in by_library.items()}


def exported(slice_: Slice) -> frozenset[str] | None:
    """Return the exported symbols, or None for an image from before the export trie."""
    if command := slice_.find(macho.LC_DYLD_EXPORTS_TRIE):
        _, _, offset, size = macho.LINKEDIT_DATA.read(command.raw, 0)
    elif command := slice_.find(macho.LC_DYLD_INFO, macho.LC_DYLD_INFO_ONLY):
        offset, size = macho.DYLD_INFO_EXPORTS.read(command.raw, 0)
    else:
        return None
    trie = slice_.read(offset, size, "exports")
    try:
        return frozenset(name.decode("utf-8", "surrogateescape").removeprefix("_") for name in _trie_names(trie))
    except (IndexError, ValueError):
        raise FormatError("its export trie is damaged") from None


def _trie_names(trie: bytes) -> list[bytes]:
    """Return the names in an export trie. Raises IndexError or ValueError if it is damaged."""
    names = []
    stack = [(0, b"")] if trie else []
    seen = set()
    budget = limits.DECODED_NAME_BYTES
    while stack:
        position, prefix = stack.pop()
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
