"""Works out which Python code runs before a binary loads, and where Windows then looks for that binary's DLLs."""

import posixpath
import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from truewheel.binary.image import Need
from truewheel.graph import Node
from truewheel.platforms.windows.dlls import LOADS_WITH_FLAGS, PLAIN_LOADS, imports_any
from truewheel.platforms.windows.hook import without_hook
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

if TYPE_CHECKING:
    from truewheel.platforms.windows.importer import Importer, WheelFiles
    from truewheel.platforms.windows.process import Process

# Several distributions ship such a file under one name, and the last one installed wins.
_OLD_STYLE_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")
_OPENS_A_LIBRARY = re.compile(rb"DLL\(|LoadLibrary|load_library\(|dlopen\(")
_OPENS_PLAINLY = re.compile(rb"winmode|dlopen\(|LoadLibrary(Ex)?[AW]")
_OLD_SEARCH = re.compile(rb"winmode ?= ?0 ?[,)\r\n]")
_LISTS_FILES = re.compile(rb"glob\(|listdir\(|scandir\(|iterdir\(")


class Packages:
    """A wheel's Python packages and programs, as far as they affect Windows's search for DLLs."""

    def __init__(self, wheel: Wheel | None, nodes: Sequence[Node], namespaces: Sequence[str]) -> None:
        self._wheel = wheel
        self._nodes = [node for node in nodes if node.in_wheel]
        self._sources: dict[str, bytes | None] = {}
        self._hookable: dict[str, bool] = {}
        self._importers: dict[tuple[str, bool], Importer] = {}
        self._hosts: dict[str, tuple[Node, bool] | None] = {}
        self._names = {node.name.lower() for node in self._nodes}
        self._programs = {node.name.lower(): node for node in self._nodes if node.is_program}
        self._program_folders = {node.folder for node in nodes if node.is_program}
        self._linked = {need.name.lower() for node in nodes for need in node.images[0].needs}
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

    # Where hooks go.

    def hook_for(self, place: str) -> str | None:
        """Return the __init__.py to hook for the binary at `place`; None if its DLLs must lie beside it instead."""
        # A program runs no Python first, and may load any DLL of its folder.
        return None if posixpath.dirname(place) in self._program_folders else self._outermost_init(place)

    @cached_property
    def entry_modules(self) -> set[str]:
        """The files that may be the first of the wheel's to run before one of its DLLs is opened by its path.

        They are the outermost __init__.py files, and the modules below none of those that open libraries.
        """
        entries = set()
        for place in self._python_files:
            if init := self._outermost_init(place):
                entries.add(init)
            elif not place.endswith("/__init__.py") and _OPENS_A_LIBRARY.search(self._own_code(place)):
                entries.add(place)
        return entries

    @cached_property
    def opens_plainly(self) -> bool:
        """Whether any Python code may open a DLL in a way that ignores added folders, as a `winmode` or cffi can."""
        return any(map(_OPENS_PLAINLY.search, self._opening_code.values()))

    # Who loads what.

    def is_standalone(self, node: Node) -> bool:
        """Return whether nothing imports or links one of the wheel's DLLs, so that it must be opened by its path."""
        is_bundled = bool(self._wheel and node.location in self._wheel.manifest.bundled)
        is_linked = node.name.lower() in self._linked
        return node.in_wheel and not (node.is_extension or node.is_program or is_bundled or is_linked)

    def possible_hosts(self, node: Node) -> list[tuple[Node, bool]]:
        """Return what may load `node` as a plugin with no hook's help, and whether each uses a plain LoadLibrary."""
        if not self.is_standalone(node):
            return []
        return [*self._loading_programs, *((extension, True) for extension in self.early_plain_loaders)]

    @cached_property
    def early_plain_loaders(self) -> list[Node]:
        """The extensions outside any package that call a plain LoadLibrary, unless Python code opens DLLs too."""
        early = (node for node in self._nodes if node.is_extension and not self._outermost_init(node.place))
        loaders = [node for node in early if imports_any(node.images[0], PLAIN_LOADS)]
        return loaders if loaders and not self._opening_code else []

    def plugin_host(self, node: Node) -> tuple[Node, bool] | None:
        """Return the nearest program among the possible hosts, unless `node` lies beside one."""
        if not self._programs or node.folder in self._program_folders or not self.is_standalone(node):
            return None
        if node.folder not in self._hosts:
            steps = node.folder.split("/")
            self._hosts[node.folder] = max(
                self._loading_programs,
                key=lambda host: len(posixpath.commonprefix([steps, host[0].folder.split("/")])),
                default=None,
            )
        return self._hosts[node.folder]

    def outside_hosts(self, node: Node) -> list[Node]:
        """Return what may open `node` as a plugin though its package, which is counted on, has not been imported."""
        if not self.is_standalone(node) or not (init := self._outermost_init(node.place)):
            return []
        if not self._is_for_native_code(node) or self._is_for_programs(node) or self._running_programs(node):
            return []
        extensions = (host for host in self._loading_extensions if self._outermost_init(host.place) != init)
        return [*(program for program, _ in self._loading_programs), *extensions]

    @cached_property
    def has_early_loader(self) -> bool:
        """Whether an extension that can load before any hook has run may open the wheel's DLLs."""
        return any(not self._outermost_init(node.place) for node in self._loading_extensions)

    @cached_property
    def _loading_extensions(self) -> list[Node]:
        """One extension of each folder in which an extension can open a DLL."""
        loaders = (node for node in self._nodes if imports_any(node.images[0], PLAIN_LOADS + LOADS_WITH_FLAGS))
        return list({node.folder: node for node in loaders if node.is_extension}.values())

    @cached_property
    def has_python_loaders(self) -> bool:
        """Whether the wheel has an extension, or Python code that opens libraries."""
        return any(node.is_extension for node in self._nodes) or bool(self._opening_code)

    # Where the loader looks.

    def candidates(self, need: Need, root: Node) -> Iterator[str]:
        """Yield the places where Windows looks for `need` while it loads `root`, in order."""
        name = need.name.lower()
        if root.is_program:
            yield f"{root.folder}/{need.name}"
            return
        opener = self.plain_opener(root) if name in self._names else None
        is_for_programs = self._is_for_programs(root)
        for process in [self._process_of(opener)] if opener else self._processes(root, name):
            for search in process.searches_for(root.place.lower()):
                is_plain = search.is_plain or bool(opener)
                # A program that Python starts inherits PATH, but not what Python has loaded or added.
                if not is_for_programs and (loaded := process.loaded(name, search)):
                    yield loaded
                added = () if is_for_programs else search.added
                folders = [] if is_plain else [root.folder, *added]
                if is_plain or need.delayed or (search.path and self._is_for_native_code(root)):
                    folders += search.path
                yield from (f"{folder}/{need.name}" for folder in folders)
        yield from (f"{program.folder}/{need.name}" for program in self._running_programs(root))

    def context(self, root: Node) -> Hashable:
        """Return all that `candidates` takes from `root`."""
        if root.is_program or not root.in_wheel:
            return root.folder
        quick = self._importer(root.folder, follows_imports=False)
        # Until the thorough reading has been made, no answer has depended on it.
        importers = filter(None, (quick, self._importers.get((root.folder, True))))
        searches = tuple(importer.process.searches_for(root.place.lower()) for importer in importers)
        uses_path = any(search.path for group in searches for search in group) and self._is_for_native_code(root)
        is_plain = bool(self.plain_opener(root))
        programs = self._is_for_programs(root), *self._running_programs(root)
        return root.place if is_plain else root.folder, searches, uses_path, programs

    def serves_plain_load(self, root: Node, library: Node) -> bool:
        """Return whether a plain LoadLibrary of its name finds `library`, once the package of `root` is imported."""
        name, place = library.name.lower(), library.place.lower()
        if any(program.folder == library.folder for program in self._running_programs(root)):
            return True
        for process in self._processes(root, name):
            search = process.searches_for("")[-1]
            if place in (process.loaded(name, search), process.find(name, search.path)):
                return True
        return False

    def _processes(self, root: Node, name: str) -> Iterator["Process"]:
        """Yield the process in which `root` loads: first as a quick reading has it, then as a thorough one does.

        The thorough one reads all that the packages import, so it is kept for a DLL that the wheel has.
        """
        quick = self._importer(root.folder, follows_imports=False)
        is_in_wheel = name in self._names
        if not (is_in_wheel and quick.is_order_unknown):
            yield quick.process
        if is_in_wheel:
            yield self._importer(root.folder, follows_imports=True).process

    def plain_opener(self, root: Node) -> str | None:
        """Return a Python file that names the DLL `root`, if all those that do open nothing but with `winmode=0`."""
        if not self.is_standalone(root):
            return None
        openers = self._openers_by_word.get(root.name.lower().partition(".")[0].encode(), [])
        return openers[0] if openers and self._plain_openers.issuperset(openers) else None

    def _process_of(self, module: str) -> "Process":
        """Return the process after the import of the Python file at the place `module`."""
        if (module, True) not in self._importers:
            package = self._importer(posixpath.dirname(module), follows_imports=True)
            self._importers[module, True] = package.importing(module)
        return self._importers[module, True].process

    def _importer(self, folder: str, *, follows_imports: bool) -> "Importer":
        """Return the state after importing the packages that hold `folder`, and the one in it."""
        if known := self._importers.get((folder, follows_imports)):
            return known
        from truewheel.platforms.windows.importer import Importer

        importer = Importer(self._files, follows_imports=follows_imports)
        for package in _enclosing(f"{folder}/"):
            if (package, follows_imports) not in self._importers:
                self._importers[package, follows_imports] = importer.importing(f"{package}/__init__.py")
            importer = self._importers[package, follows_imports]
        return importer

    @cached_property
    def _files(self) -> "WheelFiles":
        from truewheel.platforms.windows.importer import WheelFiles

        return WheelFiles(self.source, {node.place.lower(): node for node in self._nodes}, self._linked & self._names)

    def _running_programs(self, root: Node) -> list[Node]:
        """Return the programs that `root` must be a plugin of: it imports from them, or nothing else can load it."""
        if not self._programs:
            return []
        names = (need.name.lower() for need in root.images[0].needs)
        programs = [self._programs[name] for name in names if name in self._programs]
        host, is_plain = self.plugin_host(root) or (None, False)
        if host and is_plain and not self.has_python_loaders:
            programs.append(host)
        return programs

    @cached_property
    def _loading_programs(self) -> list[tuple[Node, bool]]:
        """One program of each folder in which a binary can load plugins, and whether with a plain LoadLibrary."""
        beside: dict[str, list[Node]] = {}
        for node in self._nodes:
            if node.folder in self._program_folders and not node.is_extension:
                beside.setdefault(node.folder, []).append(node)
        by_name = {node.name.lower(): node for node in self._nodes}
        programs = []
        for nodes in beside.values():
            # A repair brings the wheel's other DLLs that these link into the folder too.
            names = {node.name.lower() for node in nodes}
            for node in nodes:
                linked = {name for need in node.images[0].needs if (name := need.name.lower()) in by_name} - names
                names |= linked
                nodes += map(by_name.__getitem__, sorted(linked))
            is_plain = any(imports_any(node.images[0], PLAIN_LOADS) for node in nodes)
            if is_plain or any(imports_any(node.images[0], LOADS_WITH_FLAGS) for node in nodes):
                programs += [(node, is_plain) for node in nodes if node.is_program][-1:]
        return programs

    def _is_for_programs(self, root: Node) -> bool:
        """Return whether `root` is a plugin that a program of the wheel may open, and nothing in Python's process."""
        return bool(self._loading_programs) and self.is_standalone(root) and not self._opens_in_python

    @cached_property
    def _opens_in_python(self) -> bool:
        """Whether Python code, an extension or a DLL that an extension may link can open a DLL."""
        if self._opening_code or not any(node.is_extension for node in self._nodes):
            return bool(self._opening_code)
        libraries = (node for node in self._nodes if not node.is_program and not self.is_standalone(node))
        return any(imports_any(node.images[0], PLAIN_LOADS + LOADS_WITH_FLAGS) for node in libraries)

    def _is_for_native_code(self, root: Node) -> bool:
        """Return whether `root` is a DLL that no Python code opens. Python's own ways of loading ignore PATH."""
        stem = root.name.lower().partition(".")[0].encode()
        is_named = stem in self._openers_by_word or stem.removeprefix(b"lib") in self._openers_by_word
        return not (root.is_extension or is_named or self._opens_listed_files)

    @cached_property
    def _openers_by_word(self) -> dict[bytes, list[str]]:
        """The Python files that open libraries, by each word in them."""
        openers: dict[bytes, list[str]] = {}
        for place, code in self._opening_code.items():
            for word in set(re.findall(rb"[\w+-]+", code.lower())):
                openers.setdefault(word, []).append(place)
        return openers

    @cached_property
    def _plain_openers(self) -> set[str]:
        sources = self._opening_code.items()
        return {
            place for place, code in sources if len(_OLD_SEARCH.findall(code)) >= len(_OPENS_A_LIBRARY.findall(code))
        }

    @cached_property
    def _opens_listed_files(self) -> bool:
        return any(map(_LISTS_FILES.search, self._opening_code.values()))

    # The Python files.

    @cached_property
    def _opening_code(self) -> dict[str, bytes]:
        """The source of each Python file that opens libraries, by place."""
        return {place: code for place in self._python_files if _OPENS_A_LIBRARY.search(code := self._own_code(place))}

    def _own_code(self, place: str) -> bytes:
        return without_hook(self.source(place) or b"")

    @cached_property
    def _python_files(self) -> list[str]:
        """The places of the wheel's .py files in site-packages."""
        if not self._wheel:
            return []
        python_files = [self._wheel.place_of(name) for name in self._wheel.archive.members if name.endswith(".py")]
        return list(filter(places.in_site, python_files))

    def _outermost_init(self, place: str) -> str | None:
        """Return the first __init__.py of this wheel's own that runs on the way to `place`."""
        for folder in _enclosing(place):
            if folder not in self._hookable:
                source = None if folder in self._unhookable else self.source(f"{folder}/__init__.py")
                self._hookable[folder] = source is not None and not _OLD_STYLE_NAMESPACE.search(source)
            if self._hookable[folder]:
                return f"{folder}/__init__.py"
        return None


def _enclosing(place: str) -> Iterator[str]:
    """Yield the folders below site-packages that hold a place, outermost first."""
    if not places.in_site(place):
        return
    folder = places.SITE
    for step in places.in_site_path(place).split("/")[:-1]:
        folder = f"{folder}/{step}"
        yield folder
