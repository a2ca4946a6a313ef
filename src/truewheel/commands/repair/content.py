"""Reads the files that a repair compresses, and applies their edits."""

from collections.abc import Sequence
from functools import partial

from truewheel.commands.repair.debug_folder import DebugFolder
from truewheel.commands.repair.strip import Strip
from truewheel.errors import FormatError, problem
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Edit
from truewheel.util.files import Stamp, changed_problem, read_unchanged, stamp_of
from truewheel.util.pieces import Buffer, Piece, Span
from truewheel.util.scratch import Scratch
from truewheel.wheel import codec
from truewheel.wheel.wheelfile import Wheel
from truewheel.wheel.writer import NewContent


def library_stamps(graph: Graph) -> dict[str, Stamp]:
    """Return the stamps of this machine's libraries by path, so that a later change to one can be noticed."""
    stamps = {}
    for node in graph.links:
        if not node.in_wheel and node.content is None:
            stamps[node.location] = stamp_of(node.location)
            if stamps[node.location].size != node.size:
                raise changed_problem(node.location)
    return stamps


def read_node(wheel: Wheel, node: Node) -> Buffer:
    """Return a binary's bytes, from the wheel or from this machine."""
    return wheel.archive.read(wheel.archive.members[node.location]) if node.in_wheel else node.read()


def host_content(wheel: Wheel, node: Node, edit: Edit | None, stamp: Stamp, scratch: Scratch) -> NewContent:
    """Return the content of the edited copy of one of this machine's libraries, which must still have `stamp`."""
    load = partial(edited, wheel, node, edit, stamp, None, scratch)
    return NewContent(load, node.size, f"{node.location} {stamp}", edit)


def file_content(path: str, scratch: Scratch) -> NewContent:
    """Return the content of a file on this machine that is added as it is."""
    stamp = stamp_of(path)
    return NewContent(partial(_whole_file, path, stamp, scratch), stamp.size)


def edited(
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


def _whole_file(path: str, stamp: Stamp, scratch: Scratch) -> tuple[Buffer, Sequence[Piece]]:
    return read_unchanged(path, stamp, codec.WHOLE_FILE_BYTES, scratch), [Span(0, stamp.size)]
