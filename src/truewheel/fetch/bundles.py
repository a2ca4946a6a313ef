"""Sets of pinned packages, each of which becomes one entry of the cache."""

import re
from dataclasses import dataclass
from typing import Literal

from truewheel.util.cache import key_of

Layout = Literal["linux-python", "windows-python", "sysroot", "program", "compiler", "glibc", "musl", "rust", "npm"]

# Raise this when layouts.py or conda.py changes what an entry holds, so that older entries are not used.
_REVISION = 2


@dataclass(frozen=True)
class Package:
    """One file of conda-forge's channel, or of the npm registry."""

    path: str  # Such as "linux-64/libffi-3.4.6-h2dba641_1.conda".
    sha256: str
    size: int
    registry: Literal["conda", "npm"] = "conda"


@dataclass(frozen=True)
class Bundle:
    """A set of packages that unpack into one cache entry. Where two have the same file, the later wins."""

    title: str  # Such as "CPython 3.8 for Linux aarch64".
    packages: tuple[Package, ...]
    layout: Layout
    libraries: tuple[str, ...] = ()  # The sonames that a sysroot offers.

    @property
    def size(self) -> int:
        """The bytes to download."""
        return sum(package.size for package in self.packages)

    @property
    def entry(self) -> str:
        """The name of its cache entry, which changes with whatever decides the contents."""
        key = key_of(_REVISION, self.layout, self.libraries, [package.sha256 for package in self.packages])
        return re.sub(r"[^\w.]+", "-", f"{self.title} {key}".lower().replace(" for ", " "))
