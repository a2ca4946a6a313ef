"""Lists where dyld, the macOS loader, looks for a library, in its order.

It follows dyld(1) and dyld/Loader.cpp in https://github.com/apple-oss-distributions/dyld: DYLD_LIBRARY_PATH, the path
itself with @rpath, @loader_path and @executable_path expanded, then DYLD_FALLBACK_LIBRARY_PATH. A framework has the
FRAMEWORK variables instead.
"""

import os
import posixpath
import re
import sys
from collections.abc import Iterator

from truewheel.binary.image import Image
from truewheel.binary.macho.reader import MachOImage
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Chain, HostSearch, Target
from truewheel.platforms.sysroot import rooted
from truewheel.wheel import places

RPATH, LOADER_PATH, EXECUTABLE_PATH = "@rpath/", "@loader_path", "@executable_path"

_FRAMEWORK = re.compile(r"(?:^|/)(([^/]+)\.framework/(?:Versions/[^/]+/)?\2)$")
_DEFAULT_FALLBACKS = {"LIBRARY": ("/usr/local/lib",), "FRAMEWORK": ("/Library/Frameworks",)}


def as_macho(image: Image) -> MachOImage:
    """Narrow the type of an image that is known to be Mach-O."""
    assert isinstance(image, MachOImage)
    return image


def macho_images(node: Node) -> list[MachOImage]:
    """Return a file's slices."""
    return [as_macho(image) for image in node.images]


def is_system(path: str) -> bool:
    """Return whether a path is part of macOS. Its libraries are in dyld's shared cache, so only the path can tell."""
    path = f"{posixpath.normpath(path)}/"
    # The volume that holds users' own files is mounted below /System.
    return path.startswith(("/usr/lib/", "/System/")) and not path.startswith("/System/Volumes/Data/")


def is_relative_to_a_binary(path: str) -> bool:
    """Return whether a path starts at @loader_path or @executable_path."""
    return path.partition("/")[0] in (LOADER_PATH, EXECUTABLE_PATH)


def framework_part(name: str) -> str | None:
    """Return the end of a framework's install name, such as "Foo.framework/Versions/A/Foo"; None for a plain dylib."""
    match = _FRAMEWORK.search(name)
    return match[1] if match else None


def chain_to(graph: Graph, node: Node, arch: str) -> Chain:
    """Return the images for `arch` on the way by which `node` is first loaded, from its own up to the root's."""
    nodes = [node]
    while nodes[-1] in graph.parents:
        nodes.append(graph.parents[nodes[-1]])
    return tuple((one, image) for one in nodes if (image := one.image(arch)))


def inherited(chain: Chain) -> tuple[tuple[str, str], ...]:
    """Return what a search takes from the files that loaded the first: each path, with the folder that it starts at."""
    root = chain[-1][0]
    paths = [(root, EXECUTABLE_PATH)] if root.is_program else []
    paths += [(node, entry) for node, image in chain[1:] for entry in as_macho(image).rpaths]
    return tuple(dict.fromkeys((_folder_of(node) if path.startswith("@") else "", path) for node, path in paths))


def _folder_of(node: Node) -> str:
    # dyld resolves symlinks before it works out @loader_path.
    return node.folder if node.in_wheel else os.path.dirname(node.location)


def in_wheel(name: str, chain: Chain, target: Target | None = None) -> Iterator[str]:
    """Yield the places in the installed wheel that dyld tries for an install name.

    A path that enters a folder and leaves it by ".." counts only if `target` is given and its wheel has that folder.
    """
    for anchor, path in expansions(name, chain):
        if not anchor or not anchor.in_wheel:
            continue
        can_follow = target.can_follow(anchor.folder, path) if target else not places.detours(anchor.folder, path)
        if can_follow:
            yield places.follow(anchor.folder, path)


def on_host(name: str, chain: Chain, host: HostSearch) -> Iterator[str]:
    """Yield the paths to try on this machine for an install name: `-L`, then dyld's own order."""
    framework = framework_part(name)
    kind, leaf = ("FRAMEWORK", framework) if framework else ("LIBRARY", posixpath.basename(name))
    for folder in (*map(str, host.lib_path), *_folders_in_variable(f"DYLD_{kind}_PATH")):
        yield os.path.join(folder, leaf)
    for anchor, path in expansions(name, chain):
        if anchor and not anchor.in_wheel:
            yield os.path.normpath(os.path.join(_folder_of(anchor), path))
        elif not anchor and path.startswith(EXECUTABLE_PATH):
            yield os.path.dirname(os.path.realpath(sys.executable)) + path.removeprefix(EXECUTABLE_PATH)
        elif not anchor:
            if host.sysroot and path.startswith("/"):
                yield rooted(host.sysroot, path)
            yield path
    fallbacks = _folders_in_variable(f"DYLD_FALLBACK_{kind}_PATH")
    if not fallbacks and (host.sysroot or sys.platform == "darwin"):
        fallbacks = [rooted(host.sysroot, folder) for folder in _DEFAULT_FALLBACKS[kind]]
    for folder in fallbacks:
        yield os.path.join(folder, leaf)


def expansions(name: str, chain: Chain) -> Iterator[tuple[Node | None, str]]:
    """Yield each path that an install name can mean, with the file whose folder it is relative to, if any."""
    if name.startswith(RPATH):
        rest = name.removeprefix(RPATH)
        paths = [(node, posixpath.join(entry, rest)) for node, image in chain for entry in as_macho(image).rpaths]
    else:
        paths = [(chain[0][0], name)]
    root = chain[-1][0]
    for owner, path in paths:
        start, _, rest = path.partition("/")
        if start == LOADER_PATH:
            yield owner, rest
        elif start == EXECUTABLE_PATH and root.is_program:
            yield root, rest
        else:
            yield None, path


def _folders_in_variable(name: str) -> list[str]:
    return [folder for folder in os.environ.get(name, "").split(os.pathsep) if folder]
