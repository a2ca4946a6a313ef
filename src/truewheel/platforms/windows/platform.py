"""The `Platform` for Windows: how it finds DLLs, and where a repair puts them.

The search follows Microsoft's "Dynamic-link library search order",
https://learn.microsoft.com/en-us/windows/win32/dlls/dynamic-link-library-search-order, with the flags that CPython
passes in Python/dynload_win.c. There are no run paths: an extension's DLLs are found in its own folder, or in one that
`os.add_dll_directory` has added. A program's are found beside it.
"""

import itertools
import os
import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType

from truewheel.binary import read_images
from truewheel.binary.image import Detail, Image, Need
from truewheel.binary.pe.reader import PeImage
from truewheel.errors import Finding, FormatError, new_finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import reach
from truewheel.platforms.base import Chain, HostSearch, Placement, Platform, Relinked, Target, Verdict
from truewheel.platforms.windows import TAGS, dlls, runtimes
from truewheel.platforms.windows.dlls import as_pe
from truewheel.platforms.windows.packages import Packages
from truewheel.platforms.windows.relink import relink
from truewheel.results import LinkKind
from truewheel.util.files import map_file
from truewheel.util.versions import Version
from truewheel.wheel import places


class Windows(Platform):
    """The rules of Windows's loader, and of the win32, win_amd64 and win_arm64 tags."""

    launches_scripts = False  # A program's DLLs lie beside it instead.
    has_execute_bit = False
    extension_suffix = re.compile(r"(\.(cp3\d+t?-\w+|(pypy|graalpy)[\w-]+))?\.pyd", re.IGNORECASE)
    search_path_code = re.compile(rb"add_dll_directory|AddDllDirectory|SetDllDirectory|environ\[.PATH.\]")
    markers = MappingProxyType({"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"})

    def __init__(self, target: Target, nodes: Sequence[Node]) -> None:
        super().__init__(target)
        self.packages = Packages(target.wheel, nodes, target.bundling.namespace_packages)
        self._own_nodes = [node for node in nodes if node.in_wheel]
        self._own_images = [as_pe(node.images[0]) for node in nodes]
        self._host_images: dict[PeImage, None] = {}  # Those that the search has accepted so far.
        self._namesakes: dict[str, PeImage | None] = {}
        self._listings: dict[str, dict[str, str]] = {}

    def normalize_name(self, name: str) -> str:
        return name.lower()

    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        return [need.name]

    def own_names(self, node: Node) -> Iterable[str]:
        return [node.name]  # Windows never looks at the name in the export table.

    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        pythons = self.target.wheel.name.pythons if self.target.wheel else ()
        return dlls.outside_kind(need, as_pe(image), root.is_program, pythons)

    def is_overridden(self, need: Need, chain: Chain, host: HostSearch) -> bool:
        name = need.name.lower()
        if name not in self._namesakes:
            self._namesakes[name] = self._first_on_lib_path(name, host) if dlls.is_replaceable(name) else None
        library = self._namesakes[name]
        return library is not None and dlls.is_namesake(name, library, [*self._own_images, *self._host_images])

    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        (user, image), (root, _) = chain[0], chain[-1]
        if root.in_wheel and dlls.is_searched_for(need.name.lower()):
            # A private side-by-side assembly is a folder that the manifest names.
            yield from (f"{user.folder}/{assembly}/{need.name}" for assembly in as_pe(image).assemblies)
            yield from self.packages.candidates(need, root)

    def search_context(self, chain: Chain) -> Hashable:
        return self.packages.context(chain[-1][0])

    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        user, _ = chain[0]
        folders = list(map(str, host.lib_path))
        if not user.in_wheel:
            folders.append(user.folder)
        folders += [str(host.sysroot / "bin")] if host.sysroot else os.environ.get("PATH", "").split(os.pathsep)
        for folder in filter(None, folders):
            yield os.path.join(folder, self._listing(folder).get(need.name.lower(), need.name))

    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        users = itertools.chain(self._own_images, (as_pe(user) for _, user in chain))
        if not (reason := runtimes.outdated_runtime(as_pe(image), users)):
            self._host_images[as_pe(image)] = None
        return reason

    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        arch = self.target.architectures[0]
        if arch not in TAGS:
            cause = f"is for {arch}, for which installers know no Windows tag"
            finding = new_finding("no-policy", graph.roots[0].location, cause, "Build for x86, x64 or arm64.")
            return Verdict(tags=(), findings=(finding,))
        return Verdict((TAGS[arch],), findings=tuple(runtimes.runtime_findings(graph)))

    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        return platform_part == TAGS.get(self.target.architectures[0])

    def audit(self, graph: Graph) -> Iterator[Finding]:
        from truewheel.platforms.windows.audit import audit

        return audit(graph, self.packages)

    def refusals(self, graph: Graph) -> Iterator[Finding]:
        from truewheel.platforms.windows.audit import refusals

        return refusals(graph, self.target.wheel)

    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        from truewheel.platforms.windows.audit import undefined_symbols

        return undefined_symbols(graph)

    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        for name in names:
            if kind := dlls.provided_kind(name.lower(), self.target.architectures[0]):
                return kind
        return "system" if dlls.is_in_windows_folder(path) else None

    def bundle_folder(self, node: Node, place: str) -> str:
        plain_folder = self._libs_folder() if self.packages.hook_for(place) else posixpath.dirname(place)
        return self._plugin_folder(node) or plain_folder

    def spare_folders(self, node: Node, links: Sequence[Link]) -> tuple[str, ...]:
        if not (hosts := self.packages.plugins.unhooked_hosts(node)) or self.target.python_code.names(node.name):
            return ()
        # On the build machine, PATH served whichever of them opened it.
        if any(link.kind == "host" for link in links):
            return tuple(dict.fromkeys(host.node.folder if host.is_plain else node.folder for host in hosts))
        # Python may open it, and so may a program that no hook can lead to.
        program = self.packages.plugins.nearest_program(node)
        return (program.node.folder,) if program and program.is_plain and not self._plugin_folder(node) else ()

    def preload_folders(self, graph: Graph) -> tuple[str, ...]:
        plugins = self.packages.plugins
        outside = (node for node in graph.links if plugins.is_standalone(node) and not places.in_site(node.place))
        loaded = reach.reached(reach.downward(graph), outside)
        is_needed = any(dlls.imports_any(node.images[0], dlls.PLAIN_LOADS) for node in loaded)
        return (self._libs_folder(),) if is_needed and plugins.has_python_loaders else ()

    def can_reach(self, node: Node, place: str, target: str) -> bool:
        folder = posixpath.dirname(place)
        if place == node.place and (plugin_folder := self._plugin_folder(node)):
            return posixpath.dirname(target) == plugin_folder
        is_hooked = self.packages.hook_for(place) is not None or folder == self._libs_folder()
        return folder == posixpath.dirname(target) or (is_hooked and places.in_site(target))

    def is_runtime(self, name: str) -> bool:
        return runtimes.is_runtime(name)

    def hashed_name(self, name: str, digest: str) -> str:
        stem, suffix = posixpath.splitext(name)
        return f"{stem}-{digest}{suffix}".lower()

    def relink(self, placements: Sequence[Placement]) -> Relinked:
        return relink(placements, self.packages, self.target.python_code)

    def _libs_folder(self) -> str:
        assert self.target.wheel
        return f"{places.SITE}/{self.target.wheel.name.distribution}{self.target.bundling.folder_suffix or '.libs'}"

    def _plugin_folder(self, node: Node) -> str | None:
        """Return where the DLLs of a plugin must lie, if it may be opened where no hook has run.

        The same goes for a DLL that is loaded with such a plugin, since Windows searches alike for all of one load.
        """
        return node.folder if node in self._loaded_with_plugins else self._own_plugin_folder(node)

    @cached_property
    def _loaded_with_plugins(self) -> set[Node]:
        """The wheel's DLLs that a plugin finds in its `_own_plugin_folder`, directly or not."""
        by_place = {node.place.lower(): node for node in self._own_nodes}
        queue = [(node, folder) for node in self._own_nodes if (folder := self._own_plugin_folder(node))]
        found: set[Node] = set()
        for user, folder in queue:
            for need in user.images[0].needs:
                library = by_place.get(f"{folder}/{need.name}".lower())
                if library and library not in found and not (library.is_program or library.is_extension):
                    found.add(library)
                    queue.append((library, folder))
        return found

    def _own_plugin_folder(self, node: Node) -> str | None:
        plugins = self.packages.plugins
        program = plugins.nearest_program(node)
        if program and program.is_plain:
            # A plain LoadLibrary searches the program's folder. If Python opens the plugin too, a hook must add that.
            can_hook = self.packages.hook_for(node.place) and places.in_site(program.node.place)
            if can_hook or not plugins.has_python_loaders:
                return program.node.folder
        elif program:
            return node.folder
        return node.folder if plugins.is_standalone(node) and plugins.early_hosts else None

    def _first_on_lib_path(self, name: str, host: HostSearch) -> PeImage | None:
        """Return the DLL that the search would find in `host.lib_path`, unless its folder is Windows's or Wine's."""
        for folder in map(str, host.lib_path):
            listing = self._listing(folder)
            if name in listing:
                if "kernel32.dll" in listing or dlls.is_in_windows_folder(os.path.abspath(f"{folder}/{name}")):
                    return None
                path = os.path.join(folder, listing[name])
                with suppress(FormatError):
                    for image in read_images(map_file(path), Detail.SYMBOLS) if os.path.isfile(path) else ():
                        if isinstance(image, PeImage) and image.arch in self.target.architectures:
                            return image
        return None

    def _listing(self, folder: str) -> dict[str, str]:
        """Return a folder's file names by their lower case. Imports ignore case, but this machine may not."""
        if folder not in self._listings:
            try:
                self._listings[folder] = {name.lower(): name for name in sorted(os.listdir(folder))}
            except OSError:
                self._listings[folder] = {}
        return self._listings[folder]
