"""Takes MinGW's debug information, and if asked its symbols, out of a PE file. Microsoft's are in a .pdb.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import read_layout
from truewheel.binary.pe.overlay import has_payload
from truewheel.binary.pe.section import checksum
from truewheel.binary.records import c_string, read_bytes, string_at
from truewheel.util.pieces import Buffer, Patches, Piece, Span, Zeros, patched


def strip_pe(data: Buffer, keep_symbols: bool) -> list[Piece]:
    """Return the stripped file as pieces of `data`.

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
    names_at = layout.header.symbol_table + layout.header.symbol_count * pe.SYMBOL_SIZE
    names = read_bytes(data, names_at, pe.DWORD.read(data, names_at).value, "symbol names")
    debug = [section for section in stored if _name(section, names).startswith((".debug", ".zdebug"))]
    body_end = max(section.raw_offset + section.raw_size for section in stored)
    kept_end = max((s.raw_offset + s.raw_size for s in stored if s not in debug), default=body_end)
    if layout.header.symbol_table < body_end or not (debug or (layout.header.symbol_count and not keep_symbols)):
        return [Span(0, len(data))]

    # The debug sections keep their headers, with no contents, so that addresses and section numbers hold.
    sections = [s._replace(raw_size=0, raw_offset=0) if s in debug else s for s in layout.sections]
    symbols: list[Piece] = [Span(layout.header.symbol_table, names_at + len(names) - layout.header.symbol_table)]
    header = layout.header._replace(symbol_table=kept_end + layout.header.symbol_table - body_end)
    if not keep_symbols:
        last = max((int(s.name[1:].rstrip(b"\0")) for s in sections if _has_long_name(s)), default=None)
        size = pe.DWORD.size if last is None else last + len(c_string(string_at(names, last, len(names))))
        symbols = [pe.DWORD.pack(pe.Number(size)) + names[pe.DWORD.size : size]]
        header = header._replace(symbol_count=0)
    rest = [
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


def _has_long_name(section: pe.Section) -> bool:
    return section.name.startswith(b"/") and section.name[1:].rstrip(b"\0").isdigit()


def _name(section: pe.Section, names: bytes) -> str:
    if _has_long_name(section):
        return string_at(names, int(section.name[1:].rstrip(b"\0")), len(names))
    return section.name.rstrip(b"\0").decode("latin-1")
