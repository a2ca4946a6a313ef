"""A model of a Python process on Windows: where it looks for DLLs, and which of a wheel's it has loaded.

All places here are in lower case.
"""

import copy
import posixpath
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from truewheel.graph import Node
from truewheel.platforms.windows.dlls import as_pe, is_only_forwarded_to, outside_kind


class Search(NamedTuple):
    """Where the process looked for DLLs at one moment."""

    added: tuple[str, ...] = ()  # By `os.add_dll_directory`.
    path: tuple[str, ...] = ()  # On PATH, which only a plain LoadLibrary searches.
    loaded_count: int = 0  # How many DLLs were loaded by then.
    is_plain: bool = False  # The file was opened as a plain LoadLibrary opens it.


class Process:
    """The state that a package's import builds up."""

    def __init__(self, binaries: Mapping[str, Node], linked: Set[str]) -> None:
        self._binaries = binaries
        self._linked = linked  # The names of the wheel's DLLs that something needs.
        self.added: tuple[str, ...] = ()
        self.path: tuple[str, ...] = ()
        self._loaded: dict[str, tuple[int, str]] = {}  # By file name: when it was loaded, and its place.
        self._attempts: dict[str, tuple[Search, ...]] = {}  # By the place of the file that was opened.
        self._settled: set[str] = set()  # The files that were opened where a failure ends the import.

    def fork(self) -> "Process":
        """Return a copy that can go on by itself."""
        other = copy.copy(self)
        other._loaded, other._attempts, other._settled = dict(self._loaded), dict(self._attempts), set(self._settled)
        return other

    def add_folders(self, folders: Iterable[str]) -> None:
        """Do what `os.add_dll_directory` does."""
        self.added = tuple(dict.fromkeys([*self.added, *folders]))

    def extend_path(self, folders: Iterable[str]) -> None:
        """Put folders on PATH."""
        self.path = tuple(dict.fromkeys([*self.path, *folders]))

    def open(self, place: str, *, is_certain: bool, is_plain: bool = False) -> None:
        """Load the binary at `place`, if there is one, with the DLLs that it needs.

        `is_certain` is false in a branch, or where a failure is caught: the code may then try again later.
        """
        if place not in self._binaries or place in self._settled:
            return
        search = Search(self.added, self.path, len(self._loaded), is_plain)
        self._attempts[place] = tuple(dict.fromkeys([*self._attempts.get(place, ()), search]))
        if is_certain:
            self._settled.add(place)
        folders = self.path if is_plain else (posixpath.dirname(place), *self.added)
        for dll in self._loaded_with(place, folders):
            if (name := posixpath.basename(dll)) in self._linked:
                self._loaded.setdefault(name, (len(self._loaded), dll))

    def _loaded_with(self, place: str, folders: Sequence[str]) -> list[str]:
        """Return what opening `place` loads, which is nothing if one of the wheel's DLLs is not found."""
        queue, seen = [place], {posixpath.basename(place)}
        for user in queue:
            image = as_pe(self._binaries[user].images[0])
            for need in image.needs:
                name, is_late = need.name.lower(), need.delayed or (user == place and is_only_forwarded_to(need, image))
                if is_late or name in seen or name in self._loaded:
                    continue
                seen.add(name)
                if found := self.find(name, folders):
                    queue.append(found)
                elif name in self._linked and not outside_kind(need, image, is_for_program=False, pythons=()):
                    return []
        return queue

    def find(self, name: str, folders: Iterable[str]) -> str | None:
        """Return the place of the first binary of that name in `folders`."""
        return next((place for folder in folders if (place := f"{folder}/{name}") in self._binaries), None)

    def searches_for(self, place: str) -> tuple[Search, ...]:
        """Return the searches that may serve the binary at `place`: the import's own, and one made after it."""
        attempts = self._attempts.get(place, ())
        if place in self._settled:
            return attempts
        is_plain = bool(attempts) and all(attempt.is_plain for attempt in attempts)
        return (*attempts, Search(self.added, self.path, len(self._loaded), is_plain))

    def loaded(self, name: str, search: Search) -> str | None:
        """Return the place of the DLL that was loaded under `name` before `search`, if there is one."""
        order, place = self._loaded.get(name, (search.loaded_count, None))
        return place if order < search.loaded_count else None
