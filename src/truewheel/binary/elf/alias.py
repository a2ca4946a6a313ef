"""Writes a library that holds nothing and links one other, so that opening it by name opens that one.

Wheels have no symlinks, and a second copy would have variables of its own. `dlsym` also searches what a library links.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

from dataclasses import dataclass

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import pack_segments, read_layout
from truewheel.binary.records import align_up, c_string
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Piece

_SEGMENT_COUNT = 3


@dataclass(frozen=True)
class ElfAlias:
    """An edit that replaces a library by an alias for it. `rpath` leads from the alias to the file named `target`."""

    soname: str
    target: str
    rpath: str

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the alias, for the same machine as the library in `data`."""
        if not (layout := read_layout(data)):
            raise FormatError("it is not a library")
        encoding, header = layout.encoding, layout.header
        # One empty bucket and an empty filter, so that every lookup passes it by.
        hashes = encoding.gnu_hash.pack(elf.GnuHash(bucket_count=1, first_symbol=1, bloom_words=1, bloom_shift=0))
        hashes += bytes(2 * encoding.word_size)
        tables = {elf.DT_GNU_HASH: hashes, elf.DT_SYMTAB: bytes(encoding.symbol.size), elf.DT_STRTAB: b"\0"}
        entries = [elf.Dynamic(elf.DT_SYMENT, encoding.symbol.size)]
        for tag, name in ((elf.DT_NEEDED, self.target), (elf.DT_SONAME, self.soname), (elf.DT_RPATH, self.rpath)):
            entries.append(elf.Dynamic(tag, len(tables[elf.DT_STRTAB])))
            tables[elf.DT_STRTAB] += c_string(name)
        entries.append(elf.Dynamic(elf.DT_STRSZ, len(tables[elf.DT_STRTAB])))

        start, body = encoding.header.size + _SEGMENT_COUNT * header.phentsize, b""
        for tag, table in tables.items():
            entries.append(elf.Dynamic(tag, start + len(body)))
            body += table.ljust(align_up(len(table), encoding.word_size), b"\0")
        dynamic = encoding.dynamic.pack(*entries, elf.Dynamic(elf.DT_NULL, 0))
        at, size, flags = start + len(body), start + len(body) + len(dynamic), elf.PF_R | elf.PF_W
        segments = [
            elf.Segment(elf.PT_LOAD, flags, 0, 0, 0, size, size, layout.largest_page),
            elf.Segment(elf.PT_DYNAMIC, flags, at, at, at, len(dynamic), len(dynamic), encoding.word_size),
            elf.Segment(elf.PT_GNU_STACK, flags, 0, 0, 0, 0, 0, 0),
        ]
        header = header._replace(entry=0, phoff=encoding.header.size, phnum=len(segments), shoff=0, shnum=0, shstrndx=0)
        return [encoding.header.pack(header) + pack_segments(encoding, segments) + body + dynamic]
