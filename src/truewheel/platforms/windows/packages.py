"""Works out which package's __init__.py runs before a binary loads, and which DLL folders it adds."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from truewheel.graph import Node
from truewheel.platforms.windows.hook import read_hook
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

# Several distributions ship such a file under one name, and the last one installed wins.
_OLD_STYLE_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")
_ADDS_FOLDERS = re.compile(rb"add_dll_directory|AddDllDirectory")
_OWN_FOLDER = re.compile(rb"__file__|__path__")
_EARLY_MODULES = ("__init__.py", "_distributor_init.py")


class Packages:
    """A wheel's Python packages, as far as they affect Windows's search for DLLs."""

    def __init__(self, wheel: Wheel | None, nodes: Sequence[Node], namespaces: Sequence[str]) -> None:
        self._wheel = wheel
        self._sources: dict[str, bytes | None] = {}
        self._added: dict[str, list[str]] = {}
        self._dll_folders = sorted({node.folder for node in nodes})
        self._program_folders = {node.folder for node in nodes if node.is_program}
        # Packages whose __init__.py does not run, or is not this wheel's alone.
        self._unhookable = {node.folder for node in nodes if node.name.startswith("__init__.")}
        for name in namespaces:
            self._unhookable.update(_enclosing(f"{places.SITE}/{name.replace('.', '/')}/"))

    def source(self, place: str) -> bytes | None:
        """Return the bytes of the file at `place`, or None if the wheel has none there."""
        if place not in self._sources:
            member = self._wheel and self._wheel.member_at(place)
            self._sources[place] = self._wheel.archive.read_small(member) if self._wheel and member else None
        return self._sources[place]

    def hook_for(self, place: str) -> str | None:
        """Return the __init__.py to hook for the binary at `place`; None if its DLLs must lie beside it instead."""
        # A program runs no Python first, and may load any DLL of its folder.
        if posixpath.dirname(place) in self._program_folders:
            return None
        for folder in _enclosing(place):
            source = self.source(f"{folder}/__init__.py")
            if source is not None and folder not in self._unhookable and not _OLD_STYLE_NAMESPACE.search(source):
                return f"{folder}/__init__.py"
        return None

    @cached_property
    def outermost_hooks(self) -> set[str]:
        """The __init__.py of every package that may be the first of the wheel's to be imported."""
        sources = (place for place in self._python_files() if place.endswith("/__init__.py"))
        return set(filter(None, map(self.hook_for, sources)))

    @cached_property
    def chooses_load_mode(self) -> bool:
        """Whether any code passes ctypes a `winmode`, which can switch off the folders that a hook adds."""
        return any(b"winmode" in (self.source(place) or b"") for place in self._python_files())

    def preloaded(self, root: Node) -> set[str]:
        """Return the places of the DLLs that a hook has loaded by the time that `root` loads."""
        hooks = {folder: read_hook(self.source(f"{folder}/__init__.py") or b"") for folder in _enclosing(root.place)}
        return {places.follow(folder, path) for folder, hook in hooks.items() for path in hook.preloaded}

    def added_folders(self, root: Node) -> list[str]:
        """Return the folders that are on the DLL search path by the time that `root` loads."""
        if root.is_program or not root.in_wheel:
            return []
        return [added for folder in _enclosing(root.place) for added in self._added_by(folder)]

    def _python_files(self) -> list[str]:
        """Return the places of the wheel's .py files in site-packages."""
        if not self._wheel:
            return []
        python_files = [self._wheel.place_of(name) for name in self._wheel.archive.members if name.endswith(".py")]
        return list(filter(places.in_site, python_files))

    def _added_by(self, package: str) -> list[str]:
        """Return the folders that importing `package` adds to the DLL search path."""
        if package not in self._added:
            sources = [self.source(f"{package}/{module}") or b"" for module in _EARLY_MODULES]
            added = [places.follow(package, path) for path in read_hook(sources[0]).folders]
            # Another tool's hook, or the author's own, names the folder that it adds.
            for source in filter(_ADDS_FOLDERS.search, sources):
                added += [
                    folder for folder in self._dll_folders if _mentions_folder(source, posixpath.basename(folder))
                ]
            self._added[package] = added
        return self._added[package]


def _enclosing(place: str) -> Iterator[str]:
    """Yield the folders below site-packages that hold a place, outermost first."""
    if not places.in_site(place):
        return
    folder = places.SITE
    for step in places.in_site_path(place).split("/")[:-1]:
        folder = f"{folder}/{step}"
        yield folder


def _mentions_folder(source: bytes, folder: str) -> bool:
    """Return whether a string in `source` ends in the name of one of the wheel's folders.

    A name as common as "bin" may be any SDK's folder, so its line must also use `__file__` or `__path__`.
    """
    lines = re.findall(rb"(?m)^.*['\"/\\]" + re.escape(folder.encode()) + rb"['\"].*", source)
    return any(folder.endswith((".libs", "_libs")) or _OWN_FOLDER.search(line) for line in lines)
