"""Changes the names and search paths in an ELF file. Nothing that holds code or data ever moves.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import (
    Layout,
    VersionNeed,
    pack_segments,
    read_layout,
    read_sections,
    read_version_needs,
    trailer_size,
)
from truewheel.binary.elf.reader import is_program
from truewheel.binary.elf.segment import append_segment, can_extend, extend
from truewheel.binary.elf.slack import Slack, largest_slack
from truewheel.binary.elf.symbols import demote_unique, read_symbols
from truewheel.binary.records import c_string
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Patches, Piece, Span, Zeros, patched, require_in_bounds

_PATH_TAGS = (elf.DT_RPATH, elf.DT_RUNPATH)
_STACK_ALIGNMENT = 16
_VERSYM_SIZE = 2


@dataclass(frozen=True)
class ElfEdit:
    """The changes to make to one ELF file. `renames`, `removals` and `additions` name libraries that it needs."""

    soname: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    removals: frozenset[str] = frozenset()
    additions: tuple[str, ...] = ()
    rpath: tuple[str, ...] | None = None  # Replaces both RPATH and RUNPATH; None leaves them.
    clear_executable_stack: bool = False
    demoted: re.Pattern[str] | None = None  # Matches the STB_GNU_UNIQUE symbols that are to be ordinary ones.

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the edited file as pieces of `data`."""
        return require_in_bounds(data, self._pieces(data, keeps_trailer_last=True))

    def _pieces(self, data: Buffer, *, keeps_trailer_last: bool) -> list[Piece]:
        layout = read_layout(data)
        dynamic = layout and layout.segment(elf.PT_DYNAMIC)
        if not layout or not dynamic:
            raise FormatError("it is not dynamically linked, so there is nothing to edit")
        # Without section headers, what a library does not load cannot be told from a payload.
        is_delimited = is_program(layout) or bool(read_sections(layout))
        has_payload = keeps_trailer_last and is_delimited and trailer_size(layout) > 0
        slack = largest_slack(layout) if has_payload else None
        strings = _AddedStrings(slack.offset - layout.strings.start if slack else layout.strings.size)
        entries = _edit_entries(layout, self, strings)
        entries, patches = _edit_version_needs(layout, self, entries, strings)
        if self.rpath is not None:
            patches |= _erase_old_paths(layout, kept={entry.value for entry in entries if entry.tag == elf.DT_RPATH})
        if self.demoted:
            patches |= demote_unique(layout, self.demoted)
        segments = _without_executable_stack(layout) if self.clear_executable_stack else layout.segments

        added = bytes(strings.content)
        fits = len(segments) == len(layout.segments) and len(entries) < dynamic.filesz // layout.encoding.dynamic.size
        if has_payload:
            if not fits or len(added) > (slack.size if slack else 0):
                if not is_program(layout):  # What follows a library is most often a signature or padding.
                    return self._pieces(data, keeps_trailer_last=False)
                raise FormatError(
                    "it has data after its end, which it may not find in a longer file, and no spare room"
                )
            if slack and added:
                segments, entries = _stretched(layout, slack, len(added), entries)
                patches[slack.offset], added = added, b""
        elif not fits or (added and not can_extend(layout)):
            return append_segment(layout, segments, entries, added, patches)
        elif added:
            segments, section_patches = extend(layout, segments, len(added))
            patches |= section_patches
            entries = [e._replace(value=e.value + len(added)) if e.tag == elf.DT_STRSZ else e for e in entries]
        patches[dynamic.offset] = layout.encoding.dynamic.pack(*entries).ljust(dynamic.filesz, b"\0")
        patches[layout.header.phoff] = pack_segments(layout.encoding, segments)
        return [*patched(Span(0, len(data)), patches), added]


class _AddedStrings:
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


def _stretched(
    layout: Layout, slack: Slack, size: int, entries: list[elf.Dynamic]
) -> tuple[list[elf.Segment], list[elf.Dynamic]]:
    """Return the segments and the dynamic entries with which the string table covers `size` bytes of `slack`."""
    grown = slack.segment._replace(filesz=slack.segment.filesz + size, memsz=slack.segment.memsz + size)
    strings_size = elf.Dynamic(elf.DT_STRSZ, slack.offset + size - layout.strings.start)
    segments = [grown if segment is slack.segment else segment for segment in layout.segments]
    return segments, [strings_size if entry.tag == elf.DT_STRSZ else entry for entry in entries]


def _edit_entries(layout: Layout, edit: ElfEdit, strings: _AddedStrings) -> list[elf.Dynamic]:
    entries = []
    for entry in layout.entries:
        if entry.tag in elf.LIBRARY_TAGS:
            name = layout.string_at(entry.value)
            if name in edit.removals:
                continue
            if name in edit.renames:
                entry = entry._replace(value=strings.offset_of(edit.renames[name]))
        is_old_soname = entry.tag == elf.DT_SONAME and edit.soname is not None
        is_old_path = entry.tag in _PATH_TAGS and edit.rpath is not None
        if not is_old_soname and not is_old_path:
            entries.append(entry)
    entries += [elf.Dynamic(elf.DT_NEEDED, strings.offset_of(name)) for name in edit.additions]
    if edit.soname is not None:
        entries.append(elf.Dynamic(elf.DT_SONAME, strings.offset_of(edit.soname)))
    if edit.rpath:
        rpath = ":".join(edit.rpath)
        same = (old.value for old in layout.entries if old.tag in _PATH_TAGS and layout.string_at(old.value) == rpath)
        entries.append(elf.Dynamic(elf.DT_RPATH, next(same, None) or strings.offset_of(rpath)))
    return entries


def _edit_version_needs(
    layout: Layout, edit: ElfEdit, entries: list[elf.Dynamic], strings: _AddedStrings
) -> tuple[list[elf.Dynamic], Patches]:
    """Rename and remove version needs in step with DT_NEEDED.

    glibc aborts on a version need that names no loaded library.
    """
    needs = list(read_version_needs(layout))
    kept = [need for need in needs if layout.string_at(need.record.file) not in edit.removals]
    patches: Patches = {}
    # The chain must still start where it did, so the first record that stays moves to the front.
    offsets = [needs[0].offset, *(need.offset for need in kept[1:])] if kept else []
    for index, need in enumerate(kept):
        name = layout.string_at(need.record.file)
        record = need.record._replace(
            file=strings.offset_of(edit.renames[name]) if name in edit.renames else need.record.file,
            aux=need.offset + need.record.aux - offsets[index],
            next=offsets[index + 1] - offsets[index] if index + 1 < len(kept) else 0,
        )
        patches[offsets[index]] = layout.encoding.verneed.pack(record)
    if len(kept) == len(needs):
        return entries, patches

    patches |= _forget_versions(layout, [need for need in needs if need not in kept], len(kept))
    if kept:
        return [e._replace(value=len(kept)) if e.tag == elf.DT_VERNEEDNUM else e for e in entries], patches
    gone = {elf.DT_VERNEED, elf.DT_VERNEEDNUM}
    if elf.DT_VERDEF not in layout.tags:
        gone.add(elf.DT_VERSYM)  # With no versions left, glibc would index an array that it never made.
    return [entry for entry in entries if entry.tag not in gone], patches


def _forget_versions(layout: Layout, removed: list[VersionNeed], remaining: int) -> Patches:
    """Make the symbols that wanted a removed library's versions unversioned."""
    indexes = {version.other & elf.VERSYM_INDEX_MASK for need in removed for version in need.versions}
    unversioned = elf.VER_NDX_GLOBAL.to_bytes(_VERSYM_SIZE, layout.encoding.byte_order)
    patches: Patches = {
        layout.offset_of(elf.DT_VERSYM) + row * _VERSYM_SIZE: unversioned
        for row, index in enumerate(read_symbols(layout).versions or ())
        if index & elf.VERSYM_INDEX_MASK in indexes
    }
    record = layout.encoding.section
    for number, section in enumerate(read_sections(layout)):
        if section.type == elf.SHT_GNU_VERNEED:
            patches[layout.header.shoff + number * record.size] = record.pack(section._replace(info=remaining))
    return patches


def _erase_old_paths(layout: Layout, kept: set[int]) -> Patches:
    """Blank the replaced search paths, so that the build machine's folders do not ship as dead text."""
    starts = {entry.value for entry in layout.entries if entry.tag in _PATH_TAGS} - kept
    if not starts:
        return {}
    # Linkers let a name share the end of another, so "lib" may live inside "/build/lib".
    used = {*read_symbols(layout).names, *kept}
    used |= {entry.value for entry in layout.entries if entry.tag in (*elf.LIBRARY_TAGS, elf.DT_SONAME)}
    used |= {version.name for need in read_version_needs(layout) for version in need.versions}
    patches: Patches = {}
    for start in starts:
        offset = layout.strings.start + start
        path = c_string(layout.string_at(start))
        # Version definitions may share a tail too, and their names hold no slash.
        end = start + path.rfind(b"/") + 1
        end = min([end, *(shared for shared in used if start <= shared < end)])
        if end > start and layout.data[offset - 1] == 0:
            patches[offset] = Zeros(end - start)
    return patches


def _without_executable_stack(layout: Layout) -> list[elf.Segment]:
    stack = layout.segment(elf.PT_GNU_STACK)
    if stack is None:
        added = elf.Segment(
            elf.PT_GNU_STACK, elf.PF_R | elf.PF_W, offset=0, vaddr=0, paddr=0, filesz=0, memsz=0, align=_STACK_ALIGNMENT
        )
        return [*layout.segments, added]
    return [s._replace(flags=s.flags & ~elf.PF_X) if s is stack else s for s in layout.segments]
