"""Works out the paths that Python code computes, without running it.

An expression's value is the tuple of all that it may be, and a list stands for its items. A path in the installed
environment is a place (see wheel/places.py) with a slash before it.
"""

import itertools
import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from truewheel.wheel import places

T = TypeVar("T")

UNKNOWN = "\0"  # A text that is not known. A path that holds it leads nowhere.
CONSTANTS = {
    "os.pardir": "..",
    "os.path.pardir": "..",
    "os.curdir": ".",
    "os.sep": "/",
    "os.path.sep": "/",
    "os.pathsep": ";",
    "os.path.pathsep": ";",
    "sys.prefix": f"/{places.ROOT}",
    "sys.exec_prefix": f"/{places.ROOT}",
}

_MOST_VALUES = 1024
_LONGEST_TEXT = 4096
# Functions and methods that return their argument, or its items, as far as paths are concerned.
_KEEPING = frozenset([
    "abspath", "absolute", "as_file", "as_posix", "enter_context", "fsdecode", "fspath", "list", "normcase", "normpath",
    "realpath", "resolve", "reversed", "set", "sorted", "str", "tuple",
])  # fmt: skip
_JOINING = frozenset(["join", "joinpath", "Path", "PurePath", "WindowsPath"])


def distinct(values: Iterable[T]) -> tuple[T, ...]:
    """Return each of the values once, in order. There is a limit to how many."""
    return tuple(dict.fromkeys(itertools.islice(values, _MOST_VALUES)))


def concatenated(parts: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return every text that is one choice from each of `parts`, end to end."""
    return distinct(map(_bounded, map("".join, itertools.product(*parts))))


def joined(parts: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return every path that is one choice from each of `parts`, as `os.path.join` puts them together."""
    choices = itertools.product(*parts)
    return distinct(_bounded(posixpath.join("", *(step.replace("\\", "/") for step in steps))) for steps in choices)


def parents(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the folder that holds each path."""
    return distinct(UNKNOWN if UNKNOWN in path else posixpath.dirname(path.replace("\\", "/")) for path in paths)


def places_of(paths: Iterable[str]) -> list[str]:
    """Return the place, in lower case, of each path that is known to lie in the environment."""
    known = (path.replace("\\", "/") for path in paths if UNKNOWN not in path)
    return [posixpath.normpath(path)[1:].lower() for path in known if path.startswith(f"/{places.ROOT}/")]


def call(function: str, arguments: Sequence[Sequence[str]], binaries: dict[str, list[str]]) -> tuple[str, ...]:
    """Return the result of one of the standard library's functions. A method's first argument is its object.

    `binaries` has the file names of the wheel's binaries, by folder. They are all that a listing finds.
    """
    if function == "getsitepackages" or (function == "get_path" and arguments[:1] in ([("purelib",)], [("platlib",)])):
        return (f"/{places.SITE}",)
    if not arguments:
        return (UNKNOWN,)
    first = tuple(arguments[0])
    if function in _KEEPING:
        return first
    if function in _JOINING:
        return tuple(arguments[-1]) if first == (";",) else joined(arguments)
    if function in ("dirname", "split"):  # Of a split, it is the folder that code goes on with.
        return parents(first) if len(arguments) == 1 else (UNKNOWN,)
    if function == "with_name":
        return joined([parents(first), *arguments[1:]])
    if function == "filter":
        return tuple(arguments[-1])
    if function == "files":
        return joined([(f"/{places.SITE}",), [package.replace(".", "/") for package in first]])
    if function == "listdir":
        return distinct(name for folder in places_of(first) for name in binaries.get(folder, ()))
    if function in ("glob", "iglob", "iterdir"):
        patterns = joined([first, ("*",)] if function == "iterdir" else arguments)
        return distinct(
            f"/{folder}/{name}"
            for folder, pattern in map(posixpath.split, places_of(patterns))
            for name in binaries.get(folder, ())
            if fnmatchcase(name, pattern)
        )
    return (UNKNOWN,)


def _bounded(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else UNKNOWN
