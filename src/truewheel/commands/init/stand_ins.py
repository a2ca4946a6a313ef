"""Stands in for the parts of the standard library that loaders and setup scripts build paths with.

Nothing here touches the disk or the real environment: each function computes on strings.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

SITE = "/site-packages"  # Where the project is taken to be.


class Unknown:
    """The type of `UNKNOWN`."""


UNKNOWN = Unknown()  # A value that only running the code would tell.


@dataclass(frozen=True)
class Imported:
    """Something from outside the project, by its dotted name."""

    name: str


class Platform(NamedTuple):
    """What a 64-bit Python says of itself on one platform."""

    name: str  # The system, as the configuration names it.
    arch: str  # Likewise.
    system: str  # platform.system()
    machine: str  # platform.machine()
    sys_platform: str
    sysconfig_platform: str


PLATFORMS = (
    Platform("linux", "x64", "Linux", "x86_64", "linux", "linux-x86_64"),
    Platform("linux", "arm64", "Linux", "aarch64", "linux", "linux-aarch64"),
    Platform("macos", "x64", "Darwin", "x86_64", "darwin", "macosx-11.0-x86_64"),
    Platform("macos", "arm64", "Darwin", "arm64", "darwin", "macosx-11.0-arm64"),
    Platform("windows", "x64", "Windows", "AMD64", "win32", "win-amd64"),
    Platform("windows", "arm64", "Windows", "ARM64", "win32", "win-arm64"),
)

_METHODS: dict[type, str] = {
    str: "lower upper casefold strip lstrip rstrip startswith endswith format join replace split partition",
    dict: "get items keys values",
    list: "append extend insert",
    PurePosixPath: "joinpath with_name with_suffix as_posix parent parents name stem suffix",
}
_PATH_FUNCTIONS = ("join", "dirname", "basename", "normpath", "split", "splitext", "isabs")
_LONGEST = 4096
# A huge or computed width would fill the memory, and a field like `{0.a}` reaches into our own objects.
_UNSAFE_FORMAT = re.compile(r"[:%][^/]{0,4}\d{5}|%[^/]{0,4}\*|\{[^}]*[.\[{]")


def constants(platform: Platform) -> dict[str, object]:
    """Return the values of module attributes, by dotted name."""
    return {
        "sys.platform": platform.sys_platform,
        "sys.maxsize": 2**63 - 1,
        "os.name": "nt" if platform.system == "Windows" else "posix",
        "os.sep": "/",
        "os.path.sep": "/",
        "os.pardir": "..",
    }


def functions(platform: Platform) -> dict[str, Callable[..., object]]:
    """Return the stand-ins for functions, by dotted name."""
    return {
        "platform.system": lambda: platform.system,
        "platform.machine": lambda: platform.machine,
        "platform.architecture": lambda: ("64bit", UNKNOWN),
        "sysconfig.get_platform": lambda: platform.sysconfig_platform,
        "struct.calcsize": {"P": 8}.__getitem__,
        "pathlib.Path": PurePosixPath,
        "importlib.resources.files": lambda package: PurePosixPath(SITE, *package.split(".")),
        "str": text_of,
        "os.fspath": text_of,
        "os.path.abspath": posixpath.normpath,
        "os.path.realpath": posixpath.normpath,
        "os.path.expanduser": text_of,
        **{f"os.path.{name}": getattr(posixpath, name) for name in _PATH_FUNCTIONS},
    }


def attribute(value: object, name: str) -> object:
    """Return an attribute of a plain value, if it is one that has no effect outside the value."""
    if isinstance(value, PurePosixPath) and name in ("resolve", "absolute", "expanduser"):
        return lambda: PurePosixPath(posixpath.normpath(value))
    if name in _METHODS.get(type(value), "").split():
        return getattr(value, name)
    return UNKNOWN


def text_of(value: object) -> str:
    """Return what `str` would, for a string, a number or a path."""
    if not isinstance(value, str | int | PurePosixPath):
        raise TypeError(value)
    return str(value)


def is_known(value: object) -> bool:
    """Return whether a value is plain data, with nothing unknown in it."""
    if isinstance(value, list | tuple):
        return all(map(is_known, value))
    return value is None or isinstance(value, str | int | dict | PurePosixPath)


def computed(function: Callable[..., object], *arguments: Any, keywords: Mapping[str, Any] | None = None) -> object:
    """Call a stand-in. The result is unknown if the call fails, or if it would make an absurdly long value."""
    texts = [text for text in (getattr(function, "__self__", None), *arguments) if isinstance(text, str)]
    if any(map(_UNSAFE_FORMAT.search, texts)):
        return UNKNOWN
    try:
        result = function(*arguments, **keywords or {})
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        return UNKNOWN
    if isinstance(result, type({}.items()) | type({}.keys()) | type({}.values())):
        result = list(result)
    size = len(result) if isinstance(result, list | tuple | str) else 0
    return UNKNOWN if size > _LONGEST else result
