"""Decides which programs move out of the environment's folder of scripts.

No fixed path leads from there to site-packages. A program that moves can reach the libraries in site-packages, and
leaves a launcher. But it may look for files by its own path, so one that has such files around it stays where it can,
and gets libraries of its own in the environment's libexec folder.
"""

from collections.abc import Iterator, Set

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import reach
from truewheel.platforms.auditing import opens_libraries
from truewheel.platforms.base import Platform
from truewheel.util.text import abbreviate
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

LAUNCHER = """\
#!python
# Starts the real program, which lies in site-packages beside the libraries that it needs.
import os
import signal
import sys

PROGRAM = {program!a}

for folder in sys.path:
    path = os.path.join(folder, PROGRAM)
    if os.path.isfile(path):
        # Python ignores these signals, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execv(path, [path] + sys.argv[1:])
sys.exit(PROGRAM + " is not installed. Install its wheel again.")
"""


def moving_programs(wheel: Wheel, graph: Graph, platform: Platform) -> set[Node]:
    """Return the programs that move. If one does, all do, since they may start each other."""
    programs = {node for node in graph.links if node.is_program and places.is_script(node.place)}
    if not programs or not platform.launches_scripts:
        return set()
    links = [link for node in programs for link in graph.links[node] if _leads_to_site(link)]
    has_company = any(_left_behind(wheel, programs))
    # A copy of a library would be parted from the plugins that it opens, and its original from a program that it calls.
    copied = reach.reached(
        reach.downward(graph), (link.target for link in links if link.target and link.kind == "wheel")
    )
    callbacks = {symbol for program in programs for symbol in program.images[0].exports or ()}
    is_tied = (
        opens_libraries(node) or not callbacks.isdisjoint(node.images[0].imported_symbols())
        for node in copied
        if node.in_wheel
    )
    must_move = any(link.provider for link in links) or any(is_tied)
    return programs if must_move or (links and not has_company) else set()


def moved_place(wheel: Wheel, place: str) -> str:
    """Return where a file of the scripts folder goes when the programs move."""
    return f"{places.SITE}/{wheel.name.distribution}.scripts/{place.removeprefix(f'{places.SCRIPTS}/')}"


def companions(wheel: Wheel, graph: Graph, moved: Set[Node]) -> list[str]:
    """Return the scripts folder's members other than binaries, which are copied along with the `moved` programs."""
    if not moved:
        return []
    return [member for member in _left_behind(wheel, graph.links.keys()) if places.is_script(wheel.place_of(member))]


def moving_findings(wheel: Wheel, graph: Graph, moved: Set[Node]) -> Iterator[Finding]:
    """Warn of the files that the moved programs are no longer near. Their run paths still lead to the libraries."""
    if not moved:
        return
    binaries = {node.location for node in graph.links}
    apart = [
        member
        for member in _left_behind(wheel, moved)
        if member not in binaries
        and (
            not places.is_script(wheel.place_of(member))
            or wheel.archive.head(wheel.archive.members[member], 8) == b"#!python"
        )
    ]
    if apart:
        cause = f"moves into site-packages to reach its libraries, and cannot use {abbreviate(apart)} by its own path"
        hint = "If it needs them, put them into the package together with the program, and start it by an entry point."
        yield new_finding("moved-program", min(node.location for node in moved), cause, hint)


def _leads_to_site(link: Link) -> bool:
    if link.kind == "wheel":
        return bool(link.target and not link.reachable and places.in_site(link.target.place))
    return link.kind in ("host", "provided")


def _left_behind(wheel: Wheel, programs: Set[Node]) -> Iterator[str]:
    """Yield the members that are installed outside site-packages, other than `programs`."""
    locations = {node.location for node in programs}
    return (
        name for name in wheel.archive.members if name not in locations and not places.in_site(wheel.place_of(name))
    )
