"""What the parts of an ELF edit work with: names to add to the string table, and other tables that have outgrown it.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.records import c_string
from truewheel.util.pieces import Patches, Piece


class AddedStrings:
    """Names to put after the old string table, whose offsets all stay good."""

    def __init__(self, start: int) -> None:
        self._start = start
        self._offsets: dict[str, int] = {}
        self.content = bytearray()

    def offset_of(self, string: str) -> int:
        """Return the offset that `string` will have in the table, adding it if it is new."""
        if string not in self._offsets:
            self._offsets[string] = self._start + len(self.content)
            self.content += c_string(string)
        return self._offsets[string]


class NewTable(NamedTuple):
    """A table that needs a new place in the file."""

    tag: int  # The dynamic entry that must point to it.
    section: int | None  # The number of the section header that must describe it.
    content: list[Piece]


@dataclass
class Draft:
    """An edit in the making. Each of its parts adds to this, and then room is found for all of it."""

    layout: Layout
    entries: list[elf.Dynamic]
    sections: list[elf.Section]
    strings: AddedStrings
    patches: Patches = field(default_factory=dict)
    tables: list[NewTable] = field(default_factory=list)

    def set_entries(self, values: Mapping[int, int]) -> None:
        """Give dynamic entries new values, by tag, and add those that the file lacks."""
        present = {entry.tag for entry in self.entries}
        self.entries = [elf.Dynamic(tag, values.get(tag, value)) for tag, value in self.entries]
        self.entries += [elf.Dynamic(tag, value) for tag, value in values.items() if tag not in present]

    def remove_entries(self, tags: Iterable[int]) -> None:
        """Remove the dynamic entries that have one of `tags`."""
        gone = set(tags)
        self.entries = [entry for entry in self.entries if entry.tag not in gone]

    def section_for(self, tag: int) -> int | None:
        """Return the number of the section that a dynamic entry of the original file points to, if there is one."""
        address = self.layout.tags.get(tag)
        numbers = (n for n, s in enumerate(self.sections) if s.addr == address and s.size and s.flags & elf.SHF_ALLOC)
        return next(numbers, None)

    def set_section(self, number: int | None, **fields: int) -> None:
        """Change fields of a section header. A file need not have one, so `number` may be None."""
        if number is not None:
            record = self.layout.encoding.section
            self.sections[number] = self.sections[number]._replace(**fields)
            self.patches[self.layout.header.shoff + number * record.size] = record.pack(self.sections[number])
