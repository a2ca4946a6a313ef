"""Turns a plan into the entries that the wheel writer takes."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from truewheel.commands.repair.debug_folder import DebugFolder
from truewheel.commands.repair.plan import Plan, PlannedMember, read_node
from truewheel.commands.repair.strip import Strip
from truewheel.errors import FormatError, problem, usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Edit
from truewheel.util.files import Stamp, changed_problem, read_unchanged, stamp_of
from truewheel.util.pieces import Buffer, Piece, Span
from truewheel.util.scratch import Scratch
from truewheel.wheel import codec
from truewheel.wheel.archive import is_executable, is_symlink
from truewheel.wheel.wheelfile import Wheel
from truewheel.wheel.writer import Copied, Entry, NewContent, Timestamp, content_from_bytes

# The times that ZIP can store: 1980-01-01 to 2107-12-31.
_EARLIEST, _LATEST = 315_532_800, 4_354_819_198


def library_stamps(graph: Graph) -> dict[str, Stamp]:
    """Return the stamps of this machine's libraries by path, so that a later change to one can be noticed."""
    stamps = {}
    for node in graph.links:
        if not node.in_wheel and node.content is None:
            stamps[node.location] = stamp_of(node.location)
            if stamps[node.location].size != node.size:
                raise changed_problem(node.location)
    return stamps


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
        stamp = stamp_of(planned.file)
        return NewContent(partial(_whole_file, planned.file, stamp, scratch), stamp.size)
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
    load = partial(_edited, wheel, node, planned.edit, stamps.get(node.location), debug, scratch)
    return NewContent(load, node.size, origin, planned.edit)


def host_content(wheel: Wheel, node: Node, edit: Edit | None, stamp: Stamp, scratch: Scratch) -> NewContent:
    """Return the content of the edited copy of one of this machine's libraries, which must still have `stamp`."""
    load = partial(_edited, wheel, node, edit, stamp, None, scratch)
    return NewContent(load, node.size, f"{node.location} {stamp}", edit)


def _whole_file(path: str, stamp: Stamp, scratch: Scratch) -> tuple[Buffer, Sequence[Piece]]:
    return read_unchanged(path, stamp, codec.WHOLE_FILE_BYTES, scratch), [Span(0, stamp.size)]


def _edited(
    wheel: Wheel,
    node: Node,
    edit: Edit | Strip | None,
    stamp: Stamp | None,
    debug: DebugFolder | None,
    scratch: Scratch,
) -> tuple[Buffer, Sequence[Piece]]:
    """Read a binary and apply its edit. Return the pieces of the result, after the buffer that they refer to."""
    if node.in_wheel or node.content is not None:
        data = read_node(wheel, node)
    else:
        data = read_unchanged(node.location, stamp or stamp_of(node.location), codec.WHOLE_FILE_BYTES, scratch)
    try:
        if isinstance(edit, Strip):
            return edit.apply_both(data, partial(debug.strip, node.name)) if debug else edit.apply_both(data)
        if edit:
            return data, edit.apply(data)
        return data, [Span(0, len(data))]
    except FormatError as error:
        hint = Hint("Link it again with a standard linker, or leave it out with ", Option("--external", node.name), ".")
        if node.in_wheel:
            data_option = Option("--data", node.location)
            hint = Hint("Link it again so that it needs no change, or have it left as it is with ", data_option, ".")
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
