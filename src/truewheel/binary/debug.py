"""Parts a binary from its debug information, in such a way that a debugger can join the two again.

The debug file is the whole unstripped binary, which debuggers take as readily as one without the code.

Separate debug files: https://sourceware.org/gdb/current/onlinedocs/gdb.html/Separate-Debug-Files.html
"""

import binascii
import hashlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout, read_layout
from truewheel.binary.elf.strip import NewSection, elf_debug_size, section_names, strip_elf, with_sections
from truewheel.binary.pe.codeview import read_codeview
from truewheel.binary.pe.strip import strip_pe
from truewheel.binary.records import align_up, c_string, read_bytes
from truewheel.util.limits import MIB
from truewheel.util.pieces import Buffer, Piece, Span, require_in_bounds, stream

_LINK_SECTION, _ID_SECTION = ".gnu_debuglink", ".note.gnu.build-id"
_GNU = b"GNU\0"
_ID_SIZE = 20
_ID_SIZES = range(2, 65)


class Split(NamedTuple):
    """A stripped binary and its debug file, both as pieces of the original."""

    stripped: list[Piece]
    debug_file: list[Piece]
    path: str  # Where the debug file belongs, in a folder of them.


class DebugLink(NamedTuple):
    """The file into which a build has moved a binary's debug information."""

    name: str
    crc: int
    path: str  # Where it belongs, in a folder of debug files; empty if the binary has no build ID.


def read_debug_link(data: Buffer) -> DebugLink | None:
    """Return the debug link of an ELF file that has no debug information of its own, unless `split_debug` made it."""
    if not (layout := read_layout(data)) or elf_debug_size(data):
        return None
    sections = dict(zip(section_names(layout, layout.sections), layout.sections, strict=False))
    if not (section := sections.get(_LINK_SECTION)):
        return None
    content = bytes(data[section.offset : section.offset + min(section.size, MIB)])
    name = content.partition(b"\0")[0].decode(errors="replace").rpartition("/")[2]
    build_id = _build_id(layout, layout.sections)
    path = _path_for(build_id) if build_id else ""
    if not name or path.endswith(f"/{name}"):
        return None
    return DebugLink(name, int.from_bytes(content[-4:], layout.encoding.byte_order), path)


def split_debug(data: Buffer, name: str, keep_symbols: bool) -> Split | None:
    """Strip the ELF or PE file called `name`, and link it to its debug file. Return None if it is bare."""
    split = _split_pe(data, name, keep_symbols) if data[:2] == b"MZ" else _split_elf(data, keep_symbols)
    if split:
        require_in_bounds(data, [*split.stripped, *split.debug_file])
    return split


def _split_elf(data: Buffer, keep_symbols: bool) -> Split | None:
    whole: list[Piece] = [Span(0, len(data))]
    if not (layout := read_layout(data)) or strip_elf(data, keep_symbols) == whole:
        return None
    sections = layout.sections
    added, debug_file = [], whole
    if not (build_id := _build_id(layout, sections)):
        # Only some distributions' compilers ask for one, and without it a debugger does not search the folder.
        digest = hashlib.sha256()
        for chunk in stream(data, whole, MIB):
            digest.update(chunk)
        build_id = digest.digest()[:_ID_SIZE]
        note = layout.encoding.note.pack(elf.Note(len(_GNU), _ID_SIZE, elf.NT_GNU_BUILD_ID))
        added.append(NewSection(_ID_SECTION, elf.SHT_NOTE, note + _GNU + build_id))
        debug_file = with_sections(layout, sections, set(), added)
    path = _path_for(build_id)
    # A file that is left with only its symbols may already lead to a fuller debug file.
    if elf_debug_size(data) or _LINK_SECTION not in section_names(layout, sections):
        link = _link(path, _crc(data, debug_file), layout.encoding.byte_order)
        added.append(NewSection(_LINK_SECTION, elf.SHT_PROGBITS, link))
    return Split(strip_elf(data, keep_symbols, added), debug_file, path)


def _split_pe(data: Buffer, name: str, keep_symbols: bool) -> Split | None:
    whole: list[Piece] = [Span(0, len(data))]
    if strip_pe(data, keep_symbols) == whole:
        return None
    crc = _crc(data, whole)
    codeview = read_codeview(data)
    path = _path_for(codeview.guid.bytes) if codeview else f"{name}-{crc:08x}.debug"
    return Split(strip_pe(data, keep_symbols, _link(path, crc, "little")), whole, path)


def _build_id(layout: Layout, sections: Sequence[elf.Section]) -> bytes:
    """Return the file's build ID, or nothing. Debuggers look in the sections, which need not be loaded."""
    record = layout.encoding.note
    for section in sections:
        position, end = section.offset, section.offset + min(section.size, MIB)
        alignment = 8 if section.addralign == 8 else 4
        while section.type == elf.SHT_NOTE and position + record.size <= end:
            note = record.read(layout.data, position)
            owner = layout.data[position + record.size : position + record.size + min(note.name_size, len(_GNU) + 1)]
            start = position + align_up(record.size + note.name_size, alignment)
            if (owner, note.type) == (_GNU, elf.NT_GNU_BUILD_ID) and note.description_size in _ID_SIZES:
                return read_bytes(layout.data, start, note.description_size, "build ID")
            position = start + align_up(note.description_size, alignment)
    return b""


def _path_for(build_id: bytes) -> str:
    return f".build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"


def _link(path: str, crc: int, byte_order: Literal["little", "big"]) -> bytes:
    """Return the contents of a debug link: the debug file's name, and its CRC at a multiple of four bytes."""
    name = c_string(path.rpartition("/")[2])
    return name.ljust(align_up(len(name), 4), b"\0") + crc.to_bytes(4, byte_order)


def _crc(data: Buffer, pieces: Sequence[Piece]) -> int:
    crc = 0
    for chunk in stream(data, pieces, MIB):
        crc = binascii.crc32(chunk, crc)
    return crc
