"""Collects the debug files that a build has already split off, and that its ELF files name by a debug link."""

import binascii
import os
import posixpath
from collections.abc import Iterator

from truewheel.binary.debug import read_debug_link
from truewheel.commands.repair.content import read_node
from truewheel.commands.repair.debug_folder import DebugFolder
from truewheel.commands.repair.plan import Plan
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.util.files import map_file
from truewheel.util.pieces import Buffer, Span, stream
from truewheel.wheel import codec
from truewheel.wheel.wheelfile import Wheel


def keep_linked_files(wheel: Wheel, plan: Plan, debug: DebugFolder) -> Iterator[Finding]:
    """Add each binary's separate debug file to `debug`, and warn of those that cannot be kept."""
    for node in dict.fromkeys(member.node for member in plan.members):
        if not node or node.is_from_distribution or node.images[0].system not in ("linux", "android"):
            continue
        if not (link := read_debug_link(read_node(wheel, node))):
            continue
        found = next((data for data in _files_named(wheel, node, link.name) if binascii.crc32(data) == link.crc), None)
        if found is not None and link.path:
            debug.add(link.path, stream(found, [Span(0, len(found))], codec.CHUNK_BYTES))
        elif not debug.has(link.path):
            why = "no file of that build lies beside it" if found is None else "it has no build ID"
            cause = f"has its debug information in {link.name}, which is not kept, since {why}"
            hint = "Archive that file yourself, or leave the debug information in the binary."
            yield new_finding("debug-files", node.location, cause, hint)


def _files_named(wheel: Wheel, node: Node, name: str) -> Iterator[Buffer]:
    """Yield the files of a name where gdb looks first: beside the binary, and in `.debug` there."""
    for relative in (name, f".debug/{name}"):
        if node.in_wheel:
            if member := wheel.archive.members.get(posixpath.join(posixpath.dirname(node.location), relative)):
                yield wheel.archive.read(member)
        elif os.path.isfile(path := os.path.join(os.path.dirname(node.location), relative)):
            yield map_file(path)
