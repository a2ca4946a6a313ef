"""Turns a plan into the entries that the wheel writer takes."""

import os
import time
from collections.abc import Iterator, Mapping
from functools import partial

from truewheel.commands.repair.content import edited, file_content, host_content
from truewheel.commands.repair.debug_folder import DebugFolder
from truewheel.commands.repair.plan import Plan, PlannedMember
from truewheel.commands.repair.strip import Strip
from truewheel.errors import usage_error
from truewheel.util.files import Stamp
from truewheel.util.scratch import Scratch
from truewheel.wheel.archive import is_executable, is_symlink
from truewheel.wheel.wheelfile import Wheel
from truewheel.wheel.writer import Copied, Entry, NewContent, Timestamp, content_from_bytes

# The times that ZIP can store: 1980-01-01 to 2107-12-31.
_EARLIEST, _LATEST = 315_532_800, 4_354_819_198


def entries_for(
    wheel: Wheel, plan: Plan, hashes: Mapping[str, str], stamps: Mapping[str, Stamp], debug: DebugFolder | None
) -> Iterator[Entry]:
    """Yield an entry for each planned member. Those of .dist-info come last, and are not planned until then.

    `hashes` has the input's hashes, for members that are copied as is, and `stamps` is from `library_stamps`.
    `debug` is given what stripping removes.
    """
    epoch, scratch = _source_date_epoch(), Scratch()
    # With no date given, new files take one from the input: the clock would make each run differ.
    new_time = epoch or wheel.archive.members[f"{wheel.dist_info}/WHEEL"].date_time
    for planned in _all_members(plan):
        original = wheel.archive.members[planned.original] if planned.original else None
        timestamp = original.date_time if original and not epoch else new_time
        executable = planned.executable or bool(original and is_executable(original))
        content = _content(wheel, planned, hashes, stamps, debug, scratch)
        # A link that could not be followed stays one, so that `check` still finds it.
        is_link = isinstance(content, Copied) and is_symlink(content.member)
        yield Entry(planned.name, content, timestamp, executable, is_link)


def _all_members(plan: Plan) -> Iterator[PlannedMember]:
    yield from plan.members
    yield from plan.dist_info().members


def sbom_entries(plan: Plan, timestamp: Timestamp, hashes: Mapping[str, str]) -> list[Entry]:
    """Return the entries for the plan's SBOMs, given the hashes of the members that were written."""
    return [
        Entry(name, content_from_bytes(sbom.render(hashes)), timestamp) for name, sbom in plan.dist_info().sboms.items()
    ]


def _content(
    wheel: Wheel,
    planned: PlannedMember,
    hashes: Mapping[str, str],
    stamps: Mapping[str, Stamp],
    debug: DebugFolder | None,
    scratch: Scratch,
) -> Copied | NewContent:
    if planned.content is not None:
        return content_from_bytes(planned.content)
    if planned.file:
        return file_content(planned.file, scratch)
    if planned.original and not planned.edit:
        return Copied(wheel.archive, wheel.archive.members[planned.original], hashes[planned.original])
    node = planned.node
    assert node
    origin = ""
    if not isinstance(planned.edit, Strip):  # Its pieces may refer to the stripped file, and not to the original.
        if node.in_wheel:
            origin = hashes[node.location]
        elif node.location in stamps:
            return host_content(wheel, node, planned.edit, stamps[node.location], scratch)
    load = partial(edited, wheel, node, planned.edit, stamps.get(node.location), debug, scratch)
    return NewContent(load, node.size, origin, planned.edit)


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
