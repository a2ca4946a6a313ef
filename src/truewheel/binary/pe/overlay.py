"""Finds data that was appended to a PE file, and room for new names that leaves such data where it is.

A program may seek to its appended data by an offset that it has stored, so an edit must not move it.
"""

from dataclasses import replace

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout
from truewheel.binary.pe.section import end_without_certificate
from truewheel.binary.records import align_up
from truewheel.util.pieces import Patches

_SIGNER_ALIGNMENT = 8  # A signer pads the file to this before its certificate.


def has_payload(layout: Layout) -> bool:
    """Return whether the sections are followed by anything but symbols, debug information and a certificate."""
    data, header = layout.data, layout.header
    ends = [section.raw_offset + section.raw_size for section in layout.sections if section.raw_size]
    end = end_without_certificate(layout, max(ends, default=len(data)))
    names_at = header.symbol_table + header.symbol_count * pe.SYMBOL_SIZE
    if header.symbol_table and names_at + pe.DWORD.size <= end:
        ends.append(names_at + pe.DWORD.read(data, names_at).value)
    if debug := layout.directory(pe.DEBUG):
        entries = pe.DEBUG_EXTENT.read_table(data, layout.offset_of(debug.rva), debug.size // pe.DEBUG_EXTENT.size)
        ends += [entry.raw_offset + entry.size for entry in entries]
    start = max(ends, default=end)
    return end - start > max(layout.optional.file_alignment, _SIGNER_ALIGNMENT) or any(data[start:end])


class Padding:
    """The zeros that fill each section up to the file's alignment, as room for new names."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._sections = list(layout.sections)
        self.patches: Patches = {}

    def add(self, item: bytes) -> int | None:
        """Put `item` at the end of a section, and return its RVA. Return None if no section has room."""
        for index, section in enumerate(self._sections):
            used, flags = section.virtual_size, section.characteristics
            capacity = min(section.raw_size, align_up(used, self._layout.optional.section_alignment))
            offset = section.raw_offset + used
            is_kept = flags & pe.SECTION_READ and not flags & pe.SECTION_DISCARDABLE
            if is_kept and used + len(item) <= capacity and not any(self._layout.data[offset : offset + len(item)]):
                self._sections[index] = section._replace(virtual_size=used + len(item))
                self.patches[offset] = item
                return section.rva + used
        return None

    def grown_layout(self) -> Layout:
        """Return the layout with each section's size covering what was added to it."""
        return replace(self._layout, sections=self._sections)
