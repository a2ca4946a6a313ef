"""Finds the file names that a binary's code has as strings, as it would to open those files at run time."""

import re
from collections import Counter
from collections.abc import Iterator, Set

from truewheel.binary.image import Image
from truewheel.util.pieces import Buffer

_LONGEST_NAME = 255
_SHARED_OBJECT_END = re.compile(rb"\.so(?:\.\d+){0,4}\0")
_DLL_END = re.compile(rb"\.[dD][lL][lL]\0")
_WIDE_DLL_END = re.compile(rb"\.\0[dD]\0[lL]\0[lL]\0\0\0")
_NOT_IN_A_NAME = re.compile(r"[^\w.+/\\-]", re.ASCII)
# The functions that take a DLL's name, without the A or W that tells its encoding.
_TAKING_A_DLL = ("LoadLibrary", "LoadLibraryEx", "GetModuleHandle", "GetModuleHandleEx")


def library_literals(data: Buffer, image: Image) -> set[str]:
    """Return the libraries' names, with no folder, that an ELF or PE file has apart from the loader's own tables."""
    names = _in_pe(data, image) if image.system == "windows" else _in_elf(data)
    return {name for name in names if not re.search(r"[/\\]", name)}


def names_with(data: Buffer, suffixes: Set[str], encoding: str) -> Iterator[str]:
    """Yield the file names with these suffixes that end a binary's strings: alone, in a path or after a `%s`."""
    endings = b"|".join(re.escape(f"{suffix[1:]}\0".encode(encoding, "replace")) for suffix in sorted(suffixes))
    for text in _strings(data, re.compile(re.escape(".".encode(encoding)) + b"(?i:%s)" % endings), encoding):
        yield re.split(r"[\x00-\x1f/\\\ufffd]|%l?s", text)[-1]


def _in_elf(data: Buffer) -> Iterator[str]:
    from truewheel.binary.elf import structures as elf
    from truewheel.binary.elf.layout import read_layout

    if not (layout := read_layout(data)):
        return
    table_start, table_end = layout.strings.start, layout.strings.start + layout.strings.size
    for load in layout.segments:
        if load.type == elf.PT_LOAD:
            start, end = load.offset, load.offset + load.filesz
            yield from _names(data, _SHARED_OBJECT_END, "ascii", start, min(end, table_start))
            yield from _names(data, _SHARED_OBJECT_END, "ascii", max(start, table_end), end)


def _in_pe(data: Buffer, image: Image) -> Iterator[str]:
    """Yield the DLLs' names in lower case, in each encoding for which the file imports a function."""
    from truewheel.binary.pe import structures as pe
    from truewheel.binary.pe.layout import read_layout

    if not (layout := read_layout(data)):
        return
    imported, resources = set(image.imported_symbols()), layout.directory(pe.RESOURCES)
    found: Counter[str] = Counter()
    for letter, pattern, encoding in (("A", _DLL_END, "ascii"), ("W", _WIDE_DLL_END, "utf-16-le")):
        if imported.isdisjoint(function + letter for function in _TAKING_A_DLL):
            continue
        for section in layout.sections:
            # The version resource has the file's own name.
            if not (resources and resources.rva == section.rva):
                end = section.raw_offset + section.raw_size
                found.update(map(str.lower, _names(data, pattern, encoding, section.raw_offset, end)))
        if letter == "A":
            # The import and export tables lie among the literals.
            found -= Counter(name.lower() for name in (*(need.name for need in image.needs), image.soname or ""))
    yield from found


def _names(data: Buffer, ending: re.Pattern[bytes], encoding: str, start: int, end: int) -> Iterator[str]:
    # A linker may let a name share the end of a longer string.
    return (_NOT_IN_A_NAME.split(text)[-1] for text in _strings(data, ending, encoding, start, end))


def _strings(
    data: Buffer, ending: re.Pattern[bytes], encoding: str, start: int = 0, end: int | None = None
) -> Iterator[str]:
    """Yield the text up to the NUL of each match of `ending`, from as far back as a file name can reach."""
    width = len(".".encode(encoding))
    for match in ending.finditer(data, start, len(data) if end is None else end):
        first = match.start() - min(_LONGEST_NAME, (match.start() - start) // width) * width
        yield bytes(data[first : match.end() - width]).decode(encoding, "replace")
