"""Works out where Windows looks for a binary's DLLs, once the packages that hold it have been imported."""

import posixpath
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from truewheel.binary.image import Need
from truewheel.graph import Node
from truewheel.platforms.windows.plugins import Plugins
from truewheel.platforms.windows.python_files import PythonFiles, enclosing_folders
from truewheel.wheel.wheelfile import Wheel

if TYPE_CHECKING:
    from truewheel.platforms.windows.importer import Importer, WheelFiles
    from truewheel.platforms.windows.process import Process


class Packages:
    """A wheel's Python packages and programs, as far as they affect Windows's search for DLLs."""

    def __init__(self, wheel: Wheel | None, nodes: Sequence[Node], namespaces: Sequence[str]) -> None:
        self.python = PythonFiles(wheel, nodes, namespaces)
        self.plugins = Plugins(wheel, nodes, self.python)
        self._wheel = wheel
        self._nodes = [node for node in nodes if node.in_wheel]
        self._names = {node.name.lower() for node in self._nodes}
        self._importers: dict[tuple[str, bool], Importer] = {}

    def hook_for(self, place: str) -> str | None:
        """Return the __init__.py to hook for the binary at `place`; None if its DLLs must lie beside it instead."""
        # A program runs no Python first, and may load any DLL of its folder.
        return None if posixpath.dirname(place) in self.plugins.program_folders else self.python.outermost_init(place)

    def differ(self, one: Node, other: Node) -> bool:
        """Return whether two of the wheel's binaries have different bytes, going by the archive's checksums."""
        assert self._wheel
        members = self._wheel.archive.members
        return (one.size, members[one.location].CRC) != (other.size, members[other.location].CRC)

    def candidates(self, need: Need, root: Node) -> Iterator[str]:
        """Yield the places where Windows looks for `need` while it loads `root`, in order."""
        name = need.name.lower()
        if root.is_program:
            yield f"{root.folder}/{need.name}"
            return
        opener = self.plugins.plain_opener(root) if name in self._names else None
        is_for_programs = self.plugins.is_for_programs(root)
        for process in [self._process_of(opener)] if opener else self._processes(root, name):
            for search in process.searches_for(root.place.lower()):
                is_plain = search.is_plain or bool(opener)
                # A program that Python starts inherits PATH, but not what Python has loaded or added.
                if not is_for_programs and (loaded := process.loaded(name, search)):
                    yield loaded
                added = () if is_for_programs else search.added
                folders = [] if is_plain else [root.folder, *added]
                if is_plain or need.delayed or (search.path and self.plugins.is_for_native_code(root)):
                    folders += search.path
                yield from (f"{folder}/{need.name}" for folder in folders)
        yield from (f"{program.folder}/{need.name}" for program in self.plugins.certain_programs(root))

    def context(self, root: Node) -> Hashable:
        """Return all that `candidates` takes from `root`."""
        if root.is_program or not root.in_wheel:
            return root.folder
        quick = self._importer(root.folder, follows_imports=False)
        # Until the thorough reading has been made, no answer has depended on it.
        importers = filter(None, (quick, self._importers.get((root.folder, True))))
        searches = tuple(importer.process.searches_for(root.place.lower()) for importer in importers)
        uses_path = any(search.path for group in searches for search in group) and self.plugins.is_for_native_code(root)
        is_plain = bool(self.plugins.plain_opener(root))
        programs = self.plugins.is_for_programs(root), *self.plugins.certain_programs(root)
        return root.place if is_plain else root.folder, searches, uses_path, programs

    def serves_plain_load(self, root: Node, library: Node) -> bool:
        """Return whether a plain LoadLibrary of its name finds `library`, once the package of `root` is imported."""
        name, place = library.name.lower(), library.place.lower()
        if any(program.folder == library.folder for program in self.plugins.certain_programs(root)):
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
        for package in enclosing_folders(f"{folder}/"):
            if (package, follows_imports) not in self._importers:
                self._importers[package, follows_imports] = importer.importing(f"{package}/__init__.py")
            importer = self._importers[package, follows_imports]
        return importer

    @cached_property
    def _files(self) -> "WheelFiles":
        from truewheel.platforms.windows.importer import WheelFiles

        by_place = {node.place.lower(): node for node in self._nodes}
        return WheelFiles(self.python.source, by_place, self.plugins.linked_names & self._names)
