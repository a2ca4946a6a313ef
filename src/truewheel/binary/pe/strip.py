"""Takes MinGW's debug information, and if asked its symbols, out of a PE file. Microsoft's are in a .pdb.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout, read_layout
from truewheel.binary.pe.overlay import has_payload
from truewheel.binary.pe.section import checksum
from truewheel.binary.records import align_up, c_string, read_bytes, string_at
from truewheel.util.pieces import Buffer, Patches, Piece, Span, Zeros, patched

_LINK_SECTION = ".gnu_debuglink"


def pe_debug_size(data: Buffer) -> int:
    """Return how many of the file's bytes are MinGW's debug sections."""
    layout = read_layout(data)
    if not layout or not layout.header.symbol_table:
        return 0
    return sum(section.raw_size for section in _debug_sections(layout, _long_names(layout)[1]))


def strip_pe(data: Buffer, keep_symbols: bool, debug_link: bytes = b"") -> list[Piece]:
    """Return the stripped file as pieces of `data`. A `debug_link` goes where its first debug section was.

    A file comes back whole if it is signed, has data after its end, or has nothing to remove.
    """
    layout = read_layout(data)
    stored = [section for section in layout.sections if section.raw_size] if layout else []
    if (
        not layout
        or not stored
        or not layout.header.symbol_table
        or layout.directory(pe.SECURITY)
        or has_payload(layout)
    ):
        return [Span(0, len(data))]
    # The table of long names follows the symbols, and stays: sections such as .eh_frame are named in it.
    names_at, names = _long_names(layout)
    debug = _debug_sections(layout, names)
    body_end = max(section.raw_offset + section.raw_size for section in stored)
    kept_end = max((s.raw_offset + s.raw_size for s in stored if s not in debug), default=body_end)
    if layout.header.symbol_table < body_end or not (debug or (layout.header.symbol_count and not keep_symbols)):
        return [Span(0, len(data))]

    # The debug sections keep their headers, with no contents, so that addresses and section numbers hold.
    sections = [s._replace(raw_size=0, raw_offset=0) if s in debug else s for s in layout.sections]
    header = layout.header
    symbols: list[Piece] = [Span(header.symbol_table, names_at - header.symbol_table)]
    kept_names = names[pe.DWORD.size :]
    if not keep_symbols:
        last = max((int(s.name[1:].rstrip(b"\0")) for s in sections if _has_long_name(s)), default=None)
        size = pe.DWORD.size if last is None else last + len(c_string(string_at(names, last, len(names))))
        symbols, kept_names, header = [], names[pe.DWORD.size : size], header._replace(symbol_count=0)
    link = b""
    # A header has room for the seven digits of its name's offset, and its section must keep within its addresses.
    name = b"/%d" % (pe.DWORD.size + len(kept_names))
    if debug and 0 < len(debug_link) <= layout.optional.section_alignment and len(name) <= len(debug[0].name):
        link = debug_link.ljust(align_up(len(debug_link), layout.optional.file_alignment), b"\0")
        sections[layout.sections.index(debug[0])] = debug[0]._replace(
            name=name, virtual_size=max(debug[0].virtual_size, len(debug_link)), raw_size=len(link), raw_offset=kept_end
        )
        kept_names += c_string(_LINK_SECTION)
    symbols.append(pe.DWORD.pack(pe.Number(pe.DWORD.size + len(kept_names))) + kept_names)
    header = header._replace(symbol_table=kept_end + len(link) + layout.header.symbol_table - body_end)
    rest = [
        link,
        Span(body_end, layout.header.symbol_table - body_end),
        *symbols,
        Span(names_at + len(names), len(data) - names_at - len(names)),
    ]

    patches: Patches = {s.raw_offset: Zeros(s.raw_size) for s in debug if s.raw_offset < kept_end}

    def pieces(file_checksum: int) -> list[Piece]:
        patches[layout.header_offset] = pe.FILE_HEADER.pack(header)
        patches[layout.optional_offset] = pe.OPTIONAL_HEADER.pack(layout.optional._replace(checksum=file_checksum))
        patches[layout.sections_offset] = pe.SECTION.pack(*sections)
        return [*patched(Span(0, kept_end), patches), *rest]

    return pieces(checksum(data, pieces(0)) if layout.optional.checksum else 0)


def _long_names(layout: Layout) -> tuple[int, bytes]:
    """Return the file offset of the table of long names, and the table."""
    offset = layout.header.symbol_table + layout.header.symbol_count * pe.SYMBOL_SIZE
    return offset, read_bytes(layout.data, offset, pe.DWORD.read(layout.data, offset).value, "symbol names")


def _debug_sections(layout: Layout, names: bytes) -> list[pe.Section]:
    return [s for s in layout.sections if s.raw_size and _name(s, names).startswith((".debug", ".zdebug"))]


def _has_long_name(section: pe.Section) -> bool:
    return section.name.startswith(b"/") and section.name[1:].rstrip(b"\0").isdigit()


def _name(section: pe.Section, names: bytes) -> str:
    if _has_long_name(section):
        return string_at(names, int(section.name[1:].rstrip(b"\0")), len(names))
    return section.name.rstrip(b"\0").decode("latin-1")
