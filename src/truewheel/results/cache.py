"""What `cache` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class CacheEntry:
    """One folder in the cache."""

    kind: str  # Such as "recipes", "sources", "toolchains", "tools" or "logs".
    path: Path  # The folder.
    size: int  # Of its files, in bytes.
    last_used: str  # When a build last turned to it, in ISO 8601 and UTC.
    status: Literal["idle", "in use", "pruned"]  # One that a running build uses is never pruned.


@dataclass(frozen=True)
class CacheResult:
    """What `cache` found."""

    folder: Path  # The cache's root.
    entries: tuple[CacheEntry, ...]  # Those that were asked for, by kind and name.
