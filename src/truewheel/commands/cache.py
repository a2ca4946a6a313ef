"""Runs `cache`: lists the cache's entries, and prunes them."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from truewheel.config import unknown_key
from truewheel.errors import usage_error
from truewheel.results.cache import CacheEntry, CacheResult
from truewheel.util import cache

# These may be named even while the cache has none. Any other kind may be named once it has an entry.
_USUAL_KINDS = ("recipes", "sources", "toolchains", "runtimes", "tools", "logs", "compressed", "checked")
_DAY_SECONDS = 24 * 3600


def list_cache(kinds: Sequence[str], unused_for: float, *, prune: bool) -> CacheResult:
    """Describe the entries of `kinds` that have not been used for so many days. With `prune`, delete them."""
    if not isinstance(unused_for, int | float) or not unused_for >= 0:
        raise usage_error("--unused-for", f"{unused_for!r} is not a number of days", "Give 0 or more.")
    entries = list(cache.entries())
    known = {*_USUAL_KINDS, *(folder.parent.name for folder, _ in entries)}
    for kind in kinds:
        if kind not in known:
            raise unknown_key("--kind", kind, known, "kind")
    described = []
    for folder, last_used in entries:
        is_old_enough = not unused_for or last_used <= time.time() - unused_for * _DAY_SECONDS
        if is_old_enough and (not kinds or folder.parent.name in kinds):
            described.append(_describe(folder, last_used, prune=prune))
    return CacheResult(cache.cache_folder(), tuple(described))


def _describe(folder: Path, last_used: float, *, prune: bool) -> CacheEntry:
    size = _size_of(folder)
    when = datetime.fromtimestamp(last_used, timezone.utc).isoformat(timespec="seconds")
    if prune:
        return CacheEntry(folder.parent.name, folder, size, when, "pruned" if cache.prune(folder) else "in use")
    return CacheEntry(folder.parent.name, folder, size, when, "in use" if cache.is_in_use(folder) else "idle")


def _size_of(folder: Path) -> int:
    size = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):  # A running build may have deleted it.
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
