"""Judges rpaths and @rpath names: which ones lead out of the wheel, and which can lead to the wrong library."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence

from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.auditing import listed_paths
from truewheel.platforms.base import Target
from truewheel.platforms.macos import search
from truewheel.platforms.macos.search import RPATH, macho_images
from truewheel.wheel import places

Links = Mapping[Node, Sequence[Link]]

# Where installers and package managers put libraries, at the same path on every Mac.
_SHARED_FOLDERS = ("/opt/", "/usr/", "/Library/", "/Applications/", "/System/", "/sw/")


def leading_to(links: Links, is_wanted: Callable[[Link], bool]) -> set[Node]:
    """Return the files that have a wanted link, and all that load those: the files whose rpaths it is searched with."""
    users: dict[Node | None, list[Node]] = {}
    queue = []
    for node, own in links.items():
        for link in own:
            users.setdefault(link.target, []).append(node)
            if is_wanted(link):
                queue.append(node)
    for node in queue:
        queue += users.pop(node, [])
    return set(queue)


def leading_to_externals(links: Links) -> set[Node]:
    """Return the files whose absolute rpaths may be the only way to a library that the wheel does not bring."""
    return leading_to(links, lambda link: link.kind in ("external", "missing") and link.need.name.startswith(RPATH))


def stray_rpaths(image: MachOImage, leads_to_external: bool) -> list[str]:
    """Return the rpaths that name the build machine's folders, or depend on the current one."""
    stray = []
    for entry in dict.fromkeys(image.rpaths):
        may_find_external = leads_to_external and entry.startswith("/")
        if not (search.is_relative_to_a_binary(entry) or search.is_system(entry) or may_find_external):
            stray.append(entry)
    return stray


def unreachable_externals(graph: Graph, target: Target) -> Iterator[Finding]:
    """Report the external libraries that dyld is sent to look for only in the build machine's own folders."""
    lost: dict[str, dict[str, None]] = {}
    for node, link in graph.all_links("external"):
        tried = list(search.expansions(link.need.name, search.chain_to(graph, node, link.arch)))
        folders = [posixpath.dirname(path) for anchor, path in tried if not anchor and path.startswith("/")]
        if folders and not any(_may_have_external(anchor, path, target) for anchor, path in tried):
            lost.setdefault(posixpath.basename(link.need.name), {}).update(dict.fromkeys(folders))
    for name, searched in lost.items():
        cause = f"is external, but is looked for only in {listed_paths(list(searched))}, which users will not have"
        hint = "Link against it where users install it, such as under /opt/homebrew, or let a repair bundle it."
        yield new_finding("stray-rpath", name, cause, hint)


def _may_have_external(anchor: Node | None, path: str, target: Target) -> bool:
    """Return whether a user can have a library at a path, which is relative to `anchor` if there is one."""
    if not anchor:
        return path.startswith(search.EXECUTABLE_PATH) or posixpath.normpath(path).startswith(_SHARED_FOLDERS)
    if not anchor.in_wheel or not target.wheel:
        return False
    # The wheel's own folders hold only its files. Any other may be another distribution's, or the environment's.
    folder = posixpath.dirname(places.follow(anchor.folder, path))
    return not places.in_site(f"{folder}/file") or not target.wheel.has_folder(folder)


def contested_names(links: Links) -> set[str]:
    """Return the @rpath names that different linked libraries have as their install name.

    dyld gives such a name the first of them that was loaded, whatever the rpaths say.
    """
    copies: dict[tuple[str, str], set[object]] = {}
    for library in {link.target for own in links.values() for link in own if link.kind == "wheel" and link.target}:
        for image in macho_images(library):
            if image.soname and image.soname.startswith(RPATH):
                # The commands hold the UUID, which tells builds apart.
                copies.setdefault((image.soname, image.arch), set()).add(image.commands)
    return {name for (name, _), builds in copies.items() if len(builds) > 1}
