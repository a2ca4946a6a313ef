"""Reads a wheel's Python files for what matters on Windows: which run before a binary loads, and which open DLLs."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from truewheel.graph import Node
from truewheel.platforms.windows.hook import without_hook
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_OLD_STYLE_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")
_OPENS_A_LIBRARY = re.compile(rb"DLL\(|LoadLibrary|load_library\(|dlopen\(")
_OPENS_PLAINLY = re.compile(rb"winmode|dlopen\(|LoadLibrary(Ex)?[AW]")
_OLD_SEARCH = re.compile(rb"winmode ?= ?0 ?[,)\r\n]")
_LISTS_FILES = re.compile(rb"glob\(|listdir\(|scandir\(|iterdir\(")


class PythonFiles:
    """The .py files that a wheel installs into site-packages. `namespaces` are packages that it shares with others."""

    def __init__(self, wheel: Wheel | None, nodes: Sequence[Node], namespaces: Sequence[str]) -> None:
        self._wheel = wheel
        self._sources: dict[str, bytes | None] = {}
        self._hookable: dict[str, bool] = {}
        # Packages whose __init__.py does not run, or is not this wheel's alone.
        self._unhookable = {node.folder for node in nodes if node.name.startswith("__init__.")}
        for name in namespaces:
            self._unhookable.update(enclosing_folders(f"{places.SITE}/{name.replace('.', '/')}/"))

    def source(self, place: str) -> bytes | None:
        """Return the bytes of the file at `place`, or None if the wheel has none there."""
        if place not in self._sources:
            member = self._wheel and self._wheel.member_at(place)
            self._sources[place] = self._wheel.archive.read_small(member) if self._wheel and member else None
        return self._sources[place]

    def outermost_init(self, place: str) -> str | None:
        """Return the first __init__.py of this wheel's own that runs on the way to `place`."""
        for folder in enclosing_folders(place):
            if folder not in self._hookable:
                source = None if folder in self._unhookable else self.source(f"{folder}/__init__.py")
                self._hookable[folder] = source is not None and not _is_shared_init(folder, source)
            if self._hookable[folder]:
                return f"{folder}/__init__.py"
        return None

    @cached_property
    def entry_modules(self) -> set[str]:
        """The files that may be the first of the wheel's to run before one of its DLLs is opened by its path.

        They are the outermost __init__.py files, and the modules below none of those that open libraries.
        """
        entries = set()
        for place in self._places:
            if init := self.outermost_init(place):
                entries.add(init)
            elif not place.endswith("/__init__.py") and _OPENS_A_LIBRARY.search(self._own_code(place)):
                entries.add(place)
        return entries

    @property
    def opens_libraries(self) -> bool:
        """Whether any of the files opens a library."""
        return bool(self._opening_code)

    @cached_property
    def opens_plainly(self) -> bool:
        """Whether any of them may open a DLL in a way that ignores added folders, as a `winmode` or cffi can."""
        return any(map(_OPENS_PLAINLY.search, self._opening_code.values()))

    def may_open(self, dll: Node) -> bool:
        """Return whether a file that opens libraries names `dll`, or lists a folder to find what to open."""
        stem = _stem(dll)
        is_named = stem in self._openers_by_word or stem.removeprefix(b"lib") in self._openers_by_word
        return is_named or self._opens_listed_files

    def plain_opener(self, dll: Node) -> str | None:
        """Return a file that names `dll`, if all those that do open nothing but with `winmode=0`."""
        openers = self._openers_by_word.get(_stem(dll), [])
        return openers[0] if openers and self._plain_openers.issuperset(openers) else None

    @cached_property
    def _openers_by_word(self) -> dict[bytes, list[str]]:
        """The files that open libraries, by each word in them."""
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

    @cached_property
    def _opening_code(self) -> dict[str, bytes]:
        """The source of each file that opens libraries, by place."""
        return {place: code for place in self._places if _OPENS_A_LIBRARY.search(code := self._own_code(place))}

    def _own_code(self, place: str) -> bytes:
        return without_hook(self.source(place) or b"")

    @cached_property
    def _places(self) -> list[str]:
        if not self._wheel:
            return []
        python_files = [self._wheel.place_of(name) for name in self._wheel.archive.members if name.endswith(".py")]
        return list(filter(places.in_site, python_files))


def enclosing_folders(place: str) -> Iterator[str]:
    """Yield the folders below site-packages that hold a place, outermost first."""
    if not places.in_site(place):
        return
    folder = places.SITE
    for step in places.in_site_path(place).split("/")[:-1]:
        folder = f"{folder}/{step}"
        yield folder


def _is_shared_init(folder: str, source: bytes) -> bool:
    """Return whether an __init__.py is one that several distributions ship, so that the last one installed wins.

    That is an old-style namespace's, unless it imports modules of its own package, which the others would lack.
    """
    if not _OLD_STYLE_NAMESPACE.search(source):
        return False
    package = re.escape(places.in_site_path(folder).replace("/", ".").encode(errors="replace"))
    return not re.search(rb"(?m)^[ \t]*(from +\.|(from|import) +%s\b)" % package, source)


def _stem(dll: Node) -> bytes:
    return dll.name.lower().partition(".")[0].encode()
