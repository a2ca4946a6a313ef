"""Starts to compress large libraries while the search for the others goes on, which keeps only one core busy.

A library's edit is guessed from its own links. The result is used only if the plan comes to an equal edit, so a wrong
guess costs time and changes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress

from truewheel.commands.repair.content import host_content
from truewheel.commands.repair.names import private_name
from truewheel.errors import TruewheelError
from truewheel.graph import Link, Node
from truewheel.platforms.base import Placement, Platform
from truewheel.util.files import stamp_of
from truewheel.util.limits import MIB
from truewheel.util.scratch import Scratch
from truewheel.wheel import codec
from truewheel.wheel.compressor import Compressor
from truewheel.wheel.wheelfile import Wheel

# A smaller library is compressed in too little time to repay the guess.
_SMALLEST = 2 * MIB


def start_library(
    wheel: Wheel,
    compressor: Compressor,
    scratch: Scratch,
    platform: Platform,
    root: Node,
    library: Node,
    links: Sequence[Link],
) -> None:
    """Have `compressor` begin on one of this machine's libraries, which `root` loads and whose `links` are known."""
    if not (platform.relinks_singly and _SMALLEST <= library.size <= codec.WHOLE_FILE_BYTES and compressor.can_start()):
        return
    copied = [library, *(link.target for link in links if link.target and link.kind == "host")]
    if any(map(platform.is_shared, copied)):
        return  # Such a library is named after all that it loads, which is not known yet.
    # If there is a problem, the plan meets it too, and reports it.
    with suppress(TruewheelError):
        folder = platform.bundle_folder(root, root.place)
        place_of = {node: f"{folder}/{private_name(wheel, platform, node)}" for node in copied}
        targets = tuple((link, place_of.get(link.target, link.target.place) if link.target else None) for link in links)
        edits = platform.relink([Placement(library, place_of[library], targets, included=())]).edits
        content = host_content(wheel, library, edits.get(place_of[library]), stamp_of(library.location), scratch)
        compressor.start(content.load, content.rough_size, content.origin, content.edit)
