"""Reads from a wheel's Python files how they load libraries. The code is never run."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_OPENS_A_LIBRARY = (b"DLL(", b"LoadLibrary", b"load_library(", b"dlopen(", b"cdll.", b"windll.")
_LOADS_BY_PATH = re.compile(rb"spec_from_file_location\(|ExtensionFileLoader\(|load_dynamic\(")
_LISTS_FILES = re.compile(rb"glob\(|listdir\(|scandir\(|iterdir\(|walk\(")
_LOADS_GLOBALLY = re.compile(rb"RTLD_GLOBAL|setdlopenflags|DLL\([^\n]*,")
_SETS_SEARCH_PATH = re.compile(rb"""['"](LD_LIBRARY_|DYLD_\w+_)?PATH['"]|LIBRARY_PATH=""")
# A string, or the last part of a path in one.
_WORD_IN_STRING = re.compile(rb"""['"/\\]([\w+-]{1,200})(?=['".])""")
_LIBRARY_IN_STRING = re.compile(rb"""['"/\\]([\w+-]{1,200})[\w.]{0,40}?\.(?:so|dll|dylib)\b""", re.IGNORECASE)
_OPENED_BY_NAME = re.compile(rb"""(?:DLL|LoadLibrary|dlopen)\(\s*['"]([\w.+-]{1,200})['"]""")
# A library's whole name or, where its version is filled in at run time, the name up to that: `libfoo.so.`.
_LIBRARY_CONSTANT = re.compile(rb"""['"]([\w.+-]{1,200}\.(?:(?:so(?:\.\d+){0,4}|dll|DLL)(?=['"])|so\.(?=['"%{])))""")
_SEARCHED_FOR = re.compile(rb"""find_library\(\s*['"]([\w.+-]{1,200})['"]""")
_IMPORT = re.compile(rb"\b(?:from [\w. ]{1,200})?import(?: \([^)]{0,2000}|_module\([^)]{0,200}| [^\n]{1,500})")
_EARLY_MODULES = ("__init__.py", "_distributor_init.py")


class Mention(NamedTuple):
    """The first place in a file at which a name comes up."""

    member: str
    offset: int


def stem_of(file_name: str) -> str:
    """Return what code may call a library, whichever system it is on: `foo` for `libfoo.so.1` and `Foo.dll`."""
    return file_name.partition(".")[0].lower().removeprefix("lib")


class PythonCode:
    """The .py and .pth files of a wheel. They are read at the first question."""

    def __init__(self, wheel: Wheel | None) -> None:
        self._wheel = wheel

    @cached_property
    def sources(self) -> Mapping[str, bytes]:
        """Each file's bytes, by member."""
        return dict(self._read())

    @cached_property
    def openers(self) -> Mapping[str, bytes]:
        """The files that open libraries with ctypes or cffi."""
        # Most repairs ask for no more than these, so the others are not kept.
        return {name: text for name, text in self._read() if any(sign in text for sign in _OPENS_A_LIBRARY)}

    @cached_property
    def opener_of_listed_files(self) -> str | None:
        """A file that may open every library in a folder."""
        return next((name for name, text in self.openers.items() if _LISTS_FILES.search(text)), None)

    @cached_property
    def loads_globally(self) -> bool:
        """Whether any file may make a library's symbols visible to those that are loaded later."""
        return self.first_matching(_LOADS_GLOBALLY) is not None

    @cached_property
    def setter_of_search_path(self) -> str | None:
        """A file that may set the library search path of the programs that it starts."""
        return self.first_matching(_SETS_SEARCH_PATH)

    def first_matching(self, pattern: re.Pattern[bytes]) -> str | None:
        """Return the first file in which `pattern` is found."""
        return next((name for name, text in self.sources.items() if pattern.search(text)), None)

    def openings_of(self, file_name: str) -> list[Mention]:
        """Return where the files that open libraries name this one."""
        return self._names_in_openers.get(stem_of(file_name), [])

    def names(self, file_name: str) -> bool:
        """Return whether any file names this library, as code that opens it or a table of its names would."""
        return bool(self.openings_of(file_name)) or stem_of(file_name) in self._library_names

    def alludes_to(self, file_name: str) -> bool:
        """Return whether any file has the first word of a library's name, as it would to put that name together."""
        word = re.split(r"[^a-z]", stem_of(file_name).lstrip("_"))[0].encode()
        return any(word in text.lower() for text in self.sources.values())

    def openers_by_name(self, file_name: str) -> list[str]:
        """Return the modules that may hand the loader this very file name, with no folder."""
        quoted = [f"{quote}{file_name}{quote}".encode(errors="replace") for quote in "'\""]
        naming = [name for name, text in self.sources.items() if any(word in text for word in quoted)]
        # The name may be a constant of one module, and be opened by another.
        openers = [name for name in naming if name in self.openers] or (list(self.openers) if naming else [])
        # Or the name is put together from its stem.
        openers = openers or [mention.member for mention in self.openings_of(file_name)]
        return [name for name in dict.fromkeys([*openers, *self.callers_with(file_name)]) if name.endswith(".py")]

    def callers_with(self, file_name: str) -> list[str]:
        """Return the files that hand the loader this very file name with no folder, as a literal or by a variable."""
        if literals := self._opened_literals.get(file_name):
            return [mention.member for mention in literals]
        # The version may be filled in at run time. Parsing is slow, so it waits until a file has the name.
        spellings = (file_name, file_name.rstrip(".0123456789") + ".")
        present = (name for name in spellings if name in self._library_strings)
        return [member for name in present for member in self._opened_strings.get(name, ())]

    def searcher_for(self, file_name: str) -> str | None:
        """Return a file that has `find_library` look for this library, unless the code knows its name as well."""
        return None if self.callers_with(file_name) else self._searchers.get(stem_of(file_name))

    def always_runs(self, mention: Mention) -> bool:
        """Return whether the code at `mention` runs whenever its file does, going by the blocks that it is in."""
        source = self.openers.get(mention.member) or self.sources[mention.member]
        *before, line = source[: mention.offset + 1].split(b"\n")
        blocks, indent = [line.lstrip()], len(line) - len(line.lstrip())
        for text in filter(bytes.strip, reversed(before)):
            if (own := len(text) - len(text.lstrip())) < indent and not text.lstrip().startswith((b"#", b")", b"]")):
                blocks.append(text.lstrip())
                indent = own
        for block in blocks:
            if function := re.match(rb"def (\w+)", block):
                if not re.search(rb"(?m)^" + function[1] + rb"\(", source):
                    return False
            elif re.match(rb"#|(if|elif|else|except|class|while|case)\b", block):
                return False
        return True

    def imports_of(self, module: str) -> list[Mention]:
        """Return where a module or package of this name is imported."""
        return self._imported.get(module, [])

    def loader_by_path(self, module: str) -> str | None:
        """Return a file that loads modules by their paths, and has this one's name in a string."""
        in_string = re.compile(rb"""['"/\\]%s['".]""" % re.escape(module.encode(errors="replace")))
        return next((name for name in self._loaders_by_path if in_string.search(self.sources[name])), None)

    def runs_before(self, member: str, place: str) -> bool:
        """Return whether the Python file `member` has run by the time that anything imports the file at `place`."""
        assert self._wheel
        folder, name = posixpath.split(self._wheel.place_of(member))
        if name.endswith(".pth"):
            return folder == places.SITE
        return name in _EARLY_MODULES and place.startswith(f"{folder}/")

    def _read(self) -> Iterator[tuple[str, bytes]]:
        if self._wheel:
            archive = self._wheel.archive
            yield from ((name, archive.read_small(name)) for name in archive.members if name.endswith((".py", ".pth")))

    @cached_property
    def _names_in_openers(self) -> Mapping[str, list[Mention]]:
        return _first_mentions(
            (stem_of(match[1].decode()), Mention(name, match.start()))
            for name, text in self.openers.items()
            for match in _WORD_IN_STRING.finditer(text)
        )

    @cached_property
    def _loaders_by_path(self) -> list[str]:
        return [name for name, text in self.sources.items() if _LOADS_BY_PATH.search(text)]

    @cached_property
    def _opened_strings(self) -> Mapping[str, list[str]]:
        from truewheel.wheel.loader_calls import strings_opened

        holders = {mention.member for mentions in self._library_strings.values() for mention in mentions}
        return strings_opened({name: text for name, text in self._read() if name in holders or name in self.openers})

    @cached_property
    def _opened_literals(self) -> Mapping[str, list[Mention]]:
        return _first_mentions(_found(_OPENED_BY_NAME, self.openers.items()))

    @cached_property
    def _library_strings(self) -> Mapping[str, list[Mention]]:
        return _first_mentions(_found(_LIBRARY_CONSTANT, self._read())) if self.openers else {}

    @cached_property
    def _searchers(self) -> Mapping[str, str]:
        found = ((name, member) for member, text in self.openers.items() for name in _SEARCHED_FOR.findall(text))
        return {stem_of(name.decode()): member for name, member in found}

    @cached_property
    def _library_names(self) -> set[str]:
        return {stem_of(name.decode()) for text in self.sources.values() for name in _LIBRARY_IN_STRING.findall(text)}

    @cached_property
    def _imported(self) -> Mapping[str, list[Mention]]:
        return _first_mentions(
            (word.decode(), Mention(name, match.start()))
            for name, text in self.sources.items()
            for match in _IMPORT.finditer(text)
            for word in re.findall(rb"\w+", match[0])
        )


def _found(pattern: re.Pattern[bytes], files: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, Mention]]:
    """Yield the first group of each match in the files, with where it is."""
    for name, text in files:
        yield from ((match[1].decode(), Mention(name, match.start())) for match in pattern.finditer(text))


def _first_mentions(mentions: Iterator[tuple[str, Mention]]) -> dict[str, list[Mention]]:
    """Group mentions by name, keeping only the first in each file."""
    groups: dict[str, list[Mention]] = {}
    for name, mention in mentions:
        group = groups.setdefault(name, [])
        if not group or group[-1].member != mention.member:
            group.append(mention)
    return groups
