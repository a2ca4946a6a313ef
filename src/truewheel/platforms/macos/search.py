"""The order in which dyld looks for a library."""

import os
import posixpath
import re
import sys
from collections.abc import Iterator

from truewheel.binary.image import Image
from truewheel.binary.macho.reader import MachOImage
from truewheel.graph import Node
from truewheel.platforms.base import Chain, HostSearch, Target
from truewheel.platforms.sysroot import rooted
from truewheel.wheel import places

RPATH, LOADER_PATH, EXECUTABLE_PATH = "@rpath/", "@loader_path", "@executable_path"

_FRAMEWORK = re.compile(r"(?:^|/)(([^/]+)\.framework/(?:Versions/[^/]+/)?\2)$")
_DEFAULT_FALLBACKS = {"LIBRARY": ("/usr/local/lib",), "FRAMEWORK": ("/Library/Frameworks",)}


def as_macho(image: Image) -> MachOImage:
    assert isinstance(image, MachOImage)
    return image


def is_system(path: str) -> bool:
    """These live in dyld's shared cache, not on any disk, so only the path can tell."""
    return f"{posixpath.normpath(path)}/".startswith(("/usr/lib/", "/System/"))


def is_relative_to_a_binary(path: str) -> bool:
    return path.partition("/")[0] in (LOADER_PATH, EXECUTABLE_PATH)


def framework_part(name: str) -> str | None:
    """Such as "Foo.framework/Versions/A/Foo"."""
    match = _FRAMEWORK.search(name)
    return match[1] if match else None


def in_wheel(name: str, chain: Chain, target: Target | None = None) -> Iterator[str]:
    """Without `target`, only by paths that depend on no other folder."""
    for anchor, path in _expansions(name, chain):
        if (
            anchor
            and anchor.in_wheel
            and (target.is_passable(anchor.folder, path) if target else not places.detours(anchor.folder, path))
        ):
            yield places.follow(anchor.folder, path)


def on_host(name: str, chain: Chain, host: HostSearch) -> Iterator[str]:
    framework = framework_part(name)
    kind, leaf = ("FRAMEWORK", framework) if framework else ("LIBRARY", posixpath.basename(name))
    for folder in (*map(str, host.lib_path), *_variable(f"DYLD_{kind}_PATH")):
        yield os.path.join(folder, leaf)
    for anchor, path in _expansions(name, chain):
        if anchor and not anchor.in_wheel:
            # dyld resolves symlinks before it works out @loader_path.
            yield os.path.normpath(os.path.join(os.path.dirname(anchor.location), path))
        elif not anchor and path.startswith(EXECUTABLE_PATH):
            yield os.path.dirname(os.path.realpath(sys.executable)) + path.removeprefix(EXECUTABLE_PATH)
        elif not anchor:
            if host.sysroot and path.startswith("/"):
                yield rooted(host.sysroot, path)
            yield path
    has_defaults = host.sysroot or sys.platform == "darwin"
    defaults = [rooted(host.sysroot, folder) for folder in _DEFAULT_FALLBACKS[kind] if has_defaults]
    for folder in _variable(f"DYLD_FALLBACK_{kind}_PATH") or defaults:
        yield os.path.join(folder, leaf)


def _expansions(name: str, chain: Chain) -> Iterator[tuple[Node | None, str]]:
    """Each path that a name can mean, with the file whose folder it is relative to, if any."""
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


def _variable(name: str) -> list[str]:
    return [folder for folder in os.environ.get(name, "").split(os.pathsep) if folder]
