"""Finds what a wheel's code opens at run time, which no table lists, so that a repair does not take it away.

The evidence is a name in a string of code that can open files. A distribution's libraries are many and large, and are
not read.
"""

import os
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from functools import cached_property

from truewheel.binary.literals import library_literals, names_with
from truewheel.commands.repair.ties import is_data_name
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.auditing import asks_its_location, looks_libraries_up
from truewheel.platforms.base import Platform
from truewheel.util.pieces import Buffer
from truewheel.util.text import abbreviate


class Openings:
    """What the binaries and the Python files of one repair open by name."""

    def __init__(self, graph: Graph, platform: Platform, read: Callable[[Node], Buffer]) -> None:
        self._graph = graph
        self._platform = platform
        self._read = read
        self._listings: dict[str, dict[str, str]] = {}

    @cached_property
    def opened_by_python(self) -> list[tuple[str, Node]]:
        """Each name by which Python code opens a library that is also linked and bundled, with that library."""
        code = self._platform.target.python_code
        return [(name, node) for name, node in self._names_of_linked if code.callers_with(name) and _leads(name, node)]

    def findings(self, keeps_name: Callable[[Node], bool]) -> Iterator[Finding]:
        """Report what the code finds on this machine, and will not find once the wheel is installed."""
        for node in self._graph.links:
            if node.is_from_distribution or node.content is not None:
                continue
            yield from self._lost_data(node)
            if self._platform.renames_libraries and looks_libraries_up(node):
                literals = library_literals(self._read(node), node.images[0])
                yield from self._lost_names(node, literals, keeps_name)
                yield from self._lost_libraries(node, literals - self._known_names)
        code = self._platform.target.python_code
        for name, library in self._names_of_linked:
            if (name, library) in self.opened_by_python and name not in self._included_names:
                cause = f"opens {name} by name, so its copy answers to that, for other packages in the process too"
                yield new_finding("unreachable-library", code.callers_with(name)[0], cause, severity="note")
            elif name == library.name and (member := code.searcher_for(name)):
                cause = f"calls `find_library` for {name}, which gives the system's copy and never the wheel's"
                hint = f'Call `ctypes.CDLL("{name}")` instead, which the repair makes lead to the wheel\'s.'
                yield new_finding("unreachable-library", member, cause, hint, severity="warning")

    @cached_property
    def _names_of_linked(self) -> list[tuple[str, Node]]:
        """Each name that code may know a linked library by, and that the repair takes from it, with that library."""
        if not self._platform.renames_libraries:
            return []
        key = self._platform.normalize_name
        linked = dict.fromkeys(link.target for _, link in self._graph.all_links("host") if link.target)
        # A name that one of the wheel's own files has means that file.
        own_names = {key(node.name) for node in self._graph.links if node.in_wheel}
        return [
            (name, library) for library in linked for name in self._spellings(library) if key(name) not in own_names
        ]

    def _spellings(self, library: Node) -> list[str]:
        """Return a library's name and, where it can have two, its usual symlink's: libfoo.so for libfoo.so.1."""
        stem, _, version = library.name.partition(".so.")
        return [library.name, f"{stem}.so"] if version and self._platform.has_aliases else [library.name]

    @cached_property
    def _linked_by_name(self) -> dict[str, list[tuple[str, Node]]]:
        by_name: dict[str, list[tuple[str, Node]]] = {}
        for name, library in self._names_of_linked:
            by_name.setdefault(self._platform.normalize_name(name), []).append((name, library))
        return by_name

    def _lost_names(self, node: Node, literals: Set[str], keeps_name: Callable[[Node], bool]) -> Iterator[Finding]:
        """Warn of the renamed libraries that a binary names.

        A string is only a sign, and under its old name a library would answer for other packages' too.
        """
        for name, library in (one for literal in sorted(literals) for one in self._linked_by_name.get(literal, ())):
            if name in self._included_names or not _leads(name, library):
                continue
            is_kept = (name, library) in self.opened_by_python or (name == library.name and keeps_name(library))
            can_be_kept = self._platform.has_aliases or not self._platform.is_runtime(name)
            if not is_kept and can_be_kept and not self._platform.loaded_kind(name, [name]):
                cause = f"may ask for {name} by that name at run time, which the bundled copy no longer has"
                option = Option("--include", os.path.join(library.folder, name))
                hint = Hint("If it does, pass ", option, ". Other packages that ask for that name may then get it too.")
                yield new_finding("unreachable-library", node.location, cause, hint, severity="warning")

    def _lost_libraries(self, node: Node, unknown: Set[str]) -> Iterator[Finding]:
        """Warn of the libraries that a binary names, and finds only by a path that holds on this machine."""
        folders = list(self._platform.host_folders(node))
        if not node.in_wheel and asks_its_location(node):
            folders.append(node.folder)
        if not folders or not unknown:
            return
        own_folders = self._platform.intended_folders(node, node.images[0])
        beside = {other.name for other in self._graph.links if other.in_wheel and other.folder in own_folders}
        for name in sorted(unknown - beside):
            paths = (os.path.join(folder, name) for folder in folders)
            if not self._platform.loaded_kind(name, [name]) and (path := next(filter(os.path.isfile, paths), None)):
                cause = f"may open {name} at run time, which it finds in {os.path.dirname(path)} only on this machine"
                hint = Hint("If it needs that, pass ", Option("--include", path), ".")
                yield new_finding("unreachable-library", node.location, cause, hint, severity="warning")

    @cached_property
    def _included_names(self) -> set[str]:
        return {*(node.name for node in self._graph.included), *self._graph.aliases}

    @cached_property
    def _known_names(self) -> set[str]:
        """The names of the libraries that are linked or included."""
        needs = (self._platform.file_name(link.need) for links in self._graph.links.values() for link in links)
        names = (*self._included_names, *(name for name, _ in self._names_of_linked), *needs)
        return set(map(self._platform.normalize_name, names))

    def _lost_data(self, node: Node) -> Iterator[Finding]:
        """Warn of the data files that a library of this machine names, and can find by where it lies."""
        if node.in_wheel or not asks_its_location(node) or not (files := self._data_near(node.folder)):
            return
        data, suffixes = self._read(node), {os.path.splitext(name)[1] for name in files}
        names = {*names_with(data, suffixes, "utf-8"), *names_with(data, suffixes, "utf-16-le")}
        if lost := [files[name] for name in sorted(names & files.keys())]:
            cause = f"asks where it lies and names {abbreviate(lost)}, which will not be beside its copy"
            hint = "If it reads that, put the library and its files into the package."
            yield new_finding("unreachable-library", node.location, cause, hint, severity="warning")

    def _data_near(self, folder: str) -> dict[str, str]:
        """Return the data files in a folder and in those directly below it, as relative paths by name."""
        if folder not in self._listings:
            top = _entries(folder)
            below = (entry for child in top if child.is_dir() for entry in _entries(child.path))
            files = (entry for entry in (*below, *top) if is_data_name(entry.name) and entry.is_file())
            self._listings[folder] = {entry.name: os.path.relpath(entry.path, folder) for entry in files}
        return self._listings[folder]


def _leads(name: str, library: Node) -> bool:
    """Return whether `name` leads to a library on this machine, as its own name or by a symlink beside it."""
    return name == library.name or os.path.realpath(os.path.join(library.folder, name)) == library.location


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []
