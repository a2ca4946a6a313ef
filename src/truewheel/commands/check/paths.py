"""Finds the names in an archive that cannot be unpacked, or not beside each other."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from truewheel.util.text import abbreviate

# NAME_MAX, and Linux's PATH_MAX, which is the larger of the Unix systems'.
_LONGEST_NAME = 255
_LONGEST_PATH = 4095
_SHOWN_OF_A_NAME = 80
# https://learn.microsoft.com/en-us/windows/win32/fileio/naming-a-file
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]')
_WINDOWS_DEVICE = re.compile(r"(?:^|/)(?:con|prn|aux|nul|com[1-9]|lpt[1-9])(?:[./]|$)", re.IGNORECASE)


def clashes(places: Mapping[str, str], *, ignores_case: bool) -> Iterator[tuple[str, str]]:
    """Yield each file that cannot be there together with another, and the cause. `places` is by the file's name."""
    files: dict[str, str] = {}
    for name, place in places.items():
        # A file system that ignores case may also take `é` and `e` with an accent as one, as macOS's does.
        key = unicodedata.normalize("NFD", place).lower() if ignores_case else place
        if (other := files.setdefault(key.replace("/", "\0"), name)) != name:
            yield name, f"would be installed over {other}"
    # With NUL for the slash, a folder's contents sort directly after its name.
    for key, following in pairwise(sorted(files)):
        if following.startswith(f"{key}\0"):
            yield files[key], f"is a file, but {files[following]} needs a folder of that name"


def too_long(names: Iterable[str], *, counts_bytes: bool) -> Iterator[tuple[str, str]]:
    """Yield the names that are longer than file systems allow, as one, with the cause.

    Linux counts a name's bytes, and the other systems its characters.
    """
    found = []
    for name in names:
        path = name.encode(errors="surrogateescape").decode("latin-1") if counts_bytes else name
        if len(path) > _LONGEST_PATH or max(map(len, path.split("/"))) > _LONGEST_NAME:
            found.append(f"{name[:_SHOWN_OF_A_NAME]}…")
    if found:
        limits = f"{_LONGEST_NAME} {'bytes' if counts_bytes else 'characters'} for each part, {_LONGEST_PATH:,} in all"
        yield abbreviate(found), f"has a longer name than file systems allow ({limits})"


def refused_by_windows(names: Iterable[str]) -> list[str]:
    """Return the names that hold a character which no file on Windows can have."""
    return list(filter(_NOT_ON_WINDOWS.search, names))


def windows_devices(names: Iterable[str]) -> list[str]:
    """Return the names that some versions of Windows take for a device, such as aux.py."""
    return list(filter(_WINDOWS_DEVICE.search, names))
