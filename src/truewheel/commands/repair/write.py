"""Turns a plan into the entries that the wheel writer takes."""

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial

from truewheel.commands.repair.plan import Plan, PlannedMember, read_node
from truewheel.commands.repair.strip import Strip
from truewheel.errors import FormatError, problem, usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Node
from truewheel.platforms.base import Edit
from truewheel.util.pieces import Buffer, Piece, Span
from truewheel.wheel.archive import is_executable
from truewheel.wheel.wheelfile import Wheel
from truewheel.wheel.writer import Copied, Entry, NewContent, Timestamp, content_from_bytes

# The times that ZIP can store: 1980-01-01 to 2107-12-31.
_EARLIEST, _LATEST = 315_532_800, 4_354_819_198


def entries_for(wheel: Wheel, plan: Plan, hashes: Mapping[str, str]) -> list[Entry]:
    """Return an entry for each planned member. `hashes` has the input's hashes, for members that are copied as is."""
    epoch = _source_date_epoch()
    # With no date given, new files take one from the input: the clock would make each run differ.
    new_time = epoch or wheel.archive.members[f"{wheel.dist_info}/WHEEL"].date_time
    entries: list[Entry] = []
    for planned in plan.members:
        original = wheel.archive.members[planned.original] if planned.original else None
        timestamp = original.date_time if original and not epoch else new_time
        executable = planned.executable or bool(original and is_executable(original))
        entries.append(Entry(planned.name, _content(wheel, planned, hashes), timestamp, executable))
    return entries


def sbom_entries(plan: Plan, timestamp: Timestamp, hashes: Mapping[str, str]) -> list[Entry]:
    """Return the entries for the plan's SBOMs, given the hashes of the members that were written."""
    return [Entry(name, content_from_bytes(sbom.render(hashes)), timestamp) for name, sbom in plan.sboms.items()]


def _content(wheel: Wheel, planned: PlannedMember, hashes: Mapping[str, str]) -> Copied | NewContent:
    if planned.content is not None:
        return content_from_bytes(planned.content)
    if planned.original and not planned.edit:
        return Copied(wheel.archive, wheel.archive.members[planned.original], hashes[planned.original])
    assert planned.node
    return NewContent(partial(_edited, wheel, planned.node, planned.edit), planned.node.size)


def _edited(wheel: Wheel, node: Node, edit: Edit | Strip | None) -> tuple[Buffer, Sequence[Piece]]:
    """Read a binary and apply its edit. Return the pieces of the result, after the buffer that they refer to."""
    data = read_node(wheel, node)
    if len(data) != node.size:
        raise problem("io", node.location, "changed while it was being bundled", "Repair again once the build is done.")
    try:
        if isinstance(edit, Strip):
            return edit.apply_both(data)
        if edit:
            return data, edit.apply(data)
        return data, [Span(0, len(data))]
    except FormatError as error:
        hint = Hint("Link it again with a standard linker, or leave it out with ", Option("--external", node.name), ".")
        raise problem("cannot-edit", node.location, f"cannot be relinked: {error}", hint) from None


def _source_date_epoch() -> Timestamp | None:
    """Return the time in SOURCE_DATE_EPOCH, clamped to what ZIP can store, or None if it is not set."""
    if not (value := os.environ.get("SOURCE_DATE_EPOCH", "").strip()):
        return None
    try:
        seconds = int(value)
    except ValueError:
        hint = "Give it in seconds since 1970, as `date +%s` prints them."
        raise usage_error("SOURCE_DATE_EPOCH", f"{value!r} is not a whole number", hint) from None
    return time.gmtime(min(max(seconds, _EARLIEST), _LATEST))[:6]
