"""Run paths for the loaders that follow only a file's own, from $ORIGIN: Android's and Emscripten's."""

import os
import posixpath
from collections.abc import Iterator, Sequence

from truewheel.binary.image import Need
from truewheel.errors import Finding, new_finding, problem
from truewheel.graph import Node
from truewheel.platforms.auditing import listed_paths
from truewheel.platforms.base import HostSearch, Placement, Target
from truewheel.platforms.linux.search import after_origin
from truewheel.wheel import places


def in_wheel(need: Need, node: Node, entries: Sequence[str], target: Target) -> Iterator[str]:
    """Yield the places in the installed wheel that a file's run path leads to."""
    for route in map(after_origin, entries):
        if node.in_wheel and "/" not in need.name and route is not None and target.can_follow(node.folder, route):
            yield places.follow(node.folder, f"{route}/{need.name}")


def on_host(need: Need, node: Node, entries: Sequence[str], host: HostSearch) -> Iterator[str]:
    """Yield the paths to try on this machine: `-L`, and those that the linker recorded.

    The target is never this machine, so its own folders and variables do not count.
    """
    name = posixpath.basename(need.name)
    yield from (os.path.join(folder, name) for folder in host.lib_path)
    if os.path.isabs(need.name):
        yield need.name
    for entry in entries:
        if (route := after_origin(entry)) is None:
            if os.path.isabs(entry):
                yield os.path.join(entry, name)
        elif not node.in_wheel:
            yield os.path.join(node.folder + route, name)


def strays(entries: Sequence[str]) -> list[str]:
    """Return the entries that name the build machine's folders, or depend on the current one."""
    return [entry for entry in dict.fromkeys(entries) if after_origin(entry) is None]


def renames(placement: Placement) -> dict[str, str]:
    """Return the new name of each needed library that gets one."""
    names = {link.need.name: posixpath.basename(target or link.need.name) for link, target in placement.links}
    return {old: new for old, new in names.items() if old != new}


def new_entries(placement: Placement, old: Sequence[str]) -> tuple[str, ...]:
    """Return the run path that leads a file to its libraries. The author's own entries from $ORIGIN stay."""
    folder = posixpath.dirname(placement.place)
    rebased = (placement.rebased(route) for route in map(after_origin, old) if route is not None)
    routes = [route for route in rebased if route is not None]
    reached = {places.follow(folder, route) for route in routes if not places.detours(folder, route)}
    linked = [posixpath.dirname(target) for _, target in placement.links if target]
    for target in dict.fromkeys([*linked, *placement.run_time_folders]):
        if target not in reached:
            routes.append(route := places.route(folder, target))
            if ":" in route or "$" in route:
                cause = f"needs a library in {places.in_site_path(target)}, and a run path cannot hold `:` or `$`"
                raise problem("bad-member", placement.node.location, cause, "Rename that folder.")
    return tuple(f"$ORIGIN{route}" for route in routes)


def removal_notes(placement: Placement, old: Sequence[str]) -> Iterator[Finding]:
    """Note the stray entries that one of the wheel's own files loses."""
    if placement.node.in_wheel and (stray := strays(old)):
        cause = f"no longer searches {listed_paths(stray)}"
        yield new_finding("stray-rpath", placement.node.location, cause, severity="note")
