"""Finds room for a few more strings in an ELF file whose size must not change.

A program that carries a payload after its end may look for it from either end of the file, or check the file's size. So
nothing can be added before the payload or after it. But linkers often pad a segment to the end of its page.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
"""

from typing import NamedTuple

from truewheel.binary.elf import structures as elf
from truewheel.binary.elf.layout import Layout
from truewheel.binary.records import align_up


class Slack(NamedTuple):
    """Unused bytes that follow a segment, in the file and in memory."""

    segment: elf.Segment
    offset: int
    size: int


def largest_slack(layout: Layout) -> Slack | None:
    """Return the most room that the string table can be stretched to cover, if there is any."""
    loads = [segment for segment in layout.segments if segment.type == elf.PT_LOAD]
    sections = layout.sections
    starts = [load.offset for load in loads] + [section.offset for section in sections if section.size]
    starts.append(layout.header.shoff)
    strings_shift = layout.tags[elf.DT_STRTAB] - layout.strings.start
    candidates = []
    for load in loads:
        end = load.offset + load.filesz
        follows_strings = (
            end >= layout.strings.start + layout.strings.size and load.vaddr - load.offset == strings_shift
        )
        if follows_strings and load.filesz == load.memsz and load.flags & elf.PF_R and not load.flags & elf.PF_W:
            limit = min(align_up(end, elf.SMALL_PAGE), min((start for start in starts if start >= end), default=end))
            if not any(layout.data[end:limit]):
                candidates.append(Slack(load, end, limit - end))
    return max(candidates, key=lambda slack: slack.size, default=None)
