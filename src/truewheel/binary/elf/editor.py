"""Changes the names, versions and search paths in an ELF file. Nothing that holds code or data ever moves.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.features import Feature, remove_features
from truewheel.binary.elf.layout import (
    Layout,
    pack_segments,
    read_layout,
    read_version_needs,
    trailer_size,
)
from truewheel.binary.elf.reader import is_program
from truewheel.binary.elf.segment import append_segment, can_extend, extend
from truewheel.binary.elf.slack import Slack, largest_slack
from truewheel.binary.elf.symbols import demote_unique, read_symbols
from truewheel.binary.elf.tables import AddedStrings, Draft
from truewheel.binary.elf.versions import Rebinding, edit_versions
from truewheel.binary.records import align_up, c_string
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Patches, Piece, Span, Zeros, assemble, patched, require_in_bounds, total_size

_PATH_TAGS = (elf.DT_RPATH, elf.DT_RUNPATH)
_STACK_ALIGNMENT = 16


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
    rebinding: Rebinding = field(default_factory=Rebinding)
    removed_features: tuple[Feature, ...] = ()
    path_tag: int = elf.DT_RPATH  # The entry that `rpath` is written as.

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the edited file as pieces of `data`."""
        return require_in_bounds(data, self._pieces(data, keeps_trailer_last=True))

    def _pieces(self, data: Buffer, *, keeps_trailer_last: bool) -> list[Piece]:
        layout = read_layout(data)
        dynamic = layout and layout.segment(elf.PT_DYNAMIC)
        if not layout or not dynamic:
            raise FormatError("it is not dynamically linked, so there is nothing to edit")
        # Without section headers, what a library does not load cannot be told from a payload.
        is_delimited = is_program(layout) or bool(layout.sections)
        has_payload = keeps_trailer_last and is_delimited and trailer_size(layout) > 0
        slack = largest_slack(layout) if has_payload else None
        draft = self._draft(layout, AddedStrings(slack.offset - layout.strings.start if slack else layout.strings.size))
        segments = _without_executable_stack(layout) if self.clear_executable_stack else layout.segments

        added = bytes(draft.strings.content)
        slots = dynamic.filesz // layout.encoding.dynamic.size
        fits = len(segments) == len(layout.segments) and len(draft.entries) < slots
        if has_payload:
            if not fits or not (filled := _fill_slack(draft, slack, segments)):
                if not is_program(layout):  # What follows a library is most often a signature or padding.
                    return self._pieces(data, keeps_trailer_last=False)
                raise FormatError(
                    "it has data after its end, which it may not find in a longer file, and no spare room"
                )
            segments, added = filled, b""
        elif not fits or draft.tables or (added and not can_extend(layout)):
            return append_segment(draft, segments)
        elif added:
            segments = extend(draft, segments)
        draft.patches[dynamic.offset] = layout.encoding.dynamic.pack(*draft.entries).ljust(dynamic.filesz, b"\0")
        draft.patches[layout.header.phoff] = pack_segments(layout.encoding, segments)
        return [*patched(Span(0, len(data)), draft.patches), added]

    def _draft(self, layout: Layout, strings: AddedStrings) -> Draft:
        """Work out all the changes, but not where the new strings and tables go."""
        draft = Draft(layout, _edit_entries(layout, self, strings), list(layout.sections), strings)
        edit_versions(draft, self.rebinding, self.renames, self.removals)
        remove_features(draft, self.removed_features)
        if self.rpath is not None:
            kept = {entry.value for entry in draft.entries if entry.tag == self.path_tag}
            draft.patches |= _erase_old_paths(layout, kept)
        if self.demoted:
            draft.patches |= demote_unique(layout, self.demoted)
        return draft


def _fill_slack(draft: Draft, slack: Slack | None, segments: list[elf.Segment]) -> list[elf.Segment] | None:
    """Put the added strings and tables into `slack`, and return the segments; or None if they do not fit."""
    layout, strings = draft.layout, bytes(draft.strings.content)
    if not strings and not draft.tables:
        return segments
    if not slack:
        return None
    content, places = strings, {}
    for table in draft.tables:
        places[table.tag] = align_up(slack.offset + len(content), layout.encoding.word_size)
        content = content.ljust(places[table.tag] - slack.offset, b"\0") + assemble(layout.data, table.content)
    if len(content) > slack.size:
        return None
    shift = slack.segment.vaddr - slack.segment.offset
    for table in draft.tables:
        offset = places[table.tag]
        draft.set_entries({table.tag: offset + shift})
        draft.set_section(table.section, offset=offset, addr=offset + shift, size=total_size(table.content))
    draft.set_entries({elf.DT_STRSZ: slack.offset + len(strings) - layout.strings.start})
    draft.patches[slack.offset] = content
    size = slack.segment.filesz + len(content)
    return [s._replace(filesz=size, memsz=size) if s is slack.segment else s for s in segments]


def _edit_entries(layout: Layout, edit: ElfEdit, strings: AddedStrings) -> list[elf.Dynamic]:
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
        entries.append(elf.Dynamic(edit.path_tag, next(same, None) or strings.offset_of(rpath)))
    return entries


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
