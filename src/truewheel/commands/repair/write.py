"""Plan → new wheel."""

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial

from truewheel.commands.repair.plan import Plan, Planned, read_node
from truewheel.commands.repair.strip import Strip
from truewheel.errors import FormatError, problem, usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Node
from truewheel.platforms.base import Edit
from truewheel.util.pieces import Buffer, Piece, Span
from truewheel.wheel.archive import is_executable
from truewheel.wheel.wheelfile import Wheel
from truewheel.wheel.writer import Copied, Entry, NewContent, Timestamp, literal

# The times that ZIP can store: 1980-01-01 to 2107-12-31.
_EARLIEST, _LATEST = 315_532_800, 4_354_819_198


def entries_for(wheel: Wheel, plan: Plan, hashes: Mapping[str, str]) -> list[Entry]:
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
    return [Entry(name, literal(sbom.render(hashes)), timestamp) for name, sbom in plan.sboms.items()]


def _content(wheel: Wheel, planned: Planned, hashes: Mapping[str, str]) -> Copied | NewContent:
    if planned.content is not None:
        return literal(planned.content)
    if planned.original and not planned.edit:
        return Copied(wheel.archive, wheel.archive.members[planned.original], hashes[planned.original])
    assert planned.node
    return NewContent(partial(_edited, wheel, planned.node, planned.edit), planned.node.size)


def _edited(wheel: Wheel, node: Node, edit: Edit | Strip | None) -> tuple[Buffer, Sequence[Piece]]:
    data = read_node(wheel, node)
    if len(data) != node.size:
        raise problem("io", node.location, "changed while it was being bundled", "Repair again once the build is done.")
    try:
        if isinstance(edit, Strip):
            return edit.apply_both(data)
        return data, edit.apply(data) if edit else [Span(0, len(data))]
    except FormatError as error:
        hint = Hint("Link it again with a standard linker, or leave it out with ", Option("--external", node.name), ".")
        raise problem("cannot-edit", node.location, f"cannot be relinked: {error}", hint) from None


def _source_date_epoch() -> Timestamp | None:
    if not (text := os.environ.get("SOURCE_DATE_EPOCH", "").strip()):
        return None
    try:
        seconds = int(text)
    except ValueError:
        raise usage_error("SOURCE_DATE_EPOCH", f"{text!r} is not a whole number", "Give it as Unix seconds.") from None
    return time.gmtime(min(max(seconds, _EARLIEST), _LATEST))[:6]
