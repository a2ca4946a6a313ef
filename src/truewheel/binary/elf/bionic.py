"""Reads what Android's loader, bionic, minds in an ELF file.

https://android.googlesource.com/platform/bionic/+/main/android-changes-for-ndk-developers.md
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.elf.notes import Note

_OWNER, _IDENT = b"Android\0", 1  # The note that the NDK puts into every binary.
_DT_TEXTREL, _DF_TEXTREL, _SHT_DYNAMIC = 22, 4, 6


class Refusal(NamedTuple):
    """A reason for which bionic does not load a file."""

    cause: str
    cure: str


class Bionic(NamedTuple):
    """The facts about one file."""

    level: int | None  # The API level in its note, if it has one.
    features: tuple[tuple[int, str], ...]  # Each with the first API level that has it.
    refusals: tuple[Refusal, ...]


def noted_level(layout: Layout, notes: Sequence[Note]) -> int | None:
    """Return the API level that a file was built for, or None if it has no such note."""
    own = (note.description for note in notes if (note.owner, note.type) == (_OWNER, _IDENT))
    return next((int.from_bytes(description[:4], layout.encoding.byte_order) for description in own), None)


def read_bionic(layout: Layout, level: int | None) -> Bionic:
    """Read the features that older loaders lack, and the faults that current ones refuse."""
    tags = layout.tags
    uses = {
        (23, "a GNU hash table with no other"): elf.DT_GNU_HASH in tags and elf.DT_HASH not in tags,
        (23, "packed relocations"): elf.DT_ANDROID_REL in tags or elf.DT_ANDROID_RELA in tags,
        (28, "Android's RELR relocations"): elf.DT_ANDROID_RELR in tags,
        (29, "ELF thread-local storage"): layout.segment(elf.PT_TLS) is not None,
        (30, "RELR relocations"): elf.DT_RELR in tags,
    }
    return Bionic(level, tuple(feature for feature, is_used in uses.items() if is_used), tuple(_refusals(layout)))


def _refusals(layout: Layout) -> Iterator[Refusal]:
    loads = [segment for segment in layout.segments if segment.type == elf.PT_LOAD]
    if _DT_TEXTREL in layout.tags or layout.tags.get(elf.DT_FLAGS, 0) & _DF_TEXTREL:
        yield Refusal("has text relocations", "Compile all of it with `-fPIC`, and link it with `-Wl,-z,text`.")
    if any(load.flags & elf.PF_W and load.flags & elf.PF_X for load in loads):
        yield Refusal("has a segment that is both writable and executable", "Link it without `-N` or such a script.")
    if not _has_loaded_headers(layout, loads):
        yield Refusal("has program headers that are not in a loaded segment", "Link it again, and do not edit it.")
    if not (dynamic := layout.segment(elf.PT_DYNAMIC)):
        return
    sections = layout.sections
    header = next((section for section in sections if section.type == _SHT_DYNAMIC), None)
    if not header:
        yield Refusal("has no section header for its dynamic table", "Strip it with `llvm-strip`, which keeps those.")
    elif (header.offset, header.size) != (dynamic.offset, dynamic.filesz) or not (
        header.link < len(sections) and sections[header.link].type == elf.SHT_STRTAB
    ):
        cause = "has a section header that disagrees with its dynamic table"
        yield Refusal(cause, "Link it again. The tool that edited it did not keep the section headers in step.")


def _has_loaded_headers(layout: Layout, loads: Sequence[elf.Segment]) -> bool:
    """Return whether the program headers are in memory, at the address where bionic expects them."""
    if own := layout.segment(elf.PT_PHDR):
        address = own.vaddr
    elif loads[0].offset == 0:
        address = loads[0].vaddr + layout.header.phoff
    else:
        return False
    size = layout.header.phnum * layout.header.phentsize
    return any(load.vaddr <= address and address + size <= load.vaddr + load.filesz for load in loads)
