"""Caches folders that are filled once, under a lock, and count only when they are complete."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from truewheel.util.files import os_problem

_COMPLETE = "complete"


def cache_folder() -> Path:
    """Return the root of truewheel's cache."""
    return Path(os.environ.get("TRUEWHEEL_CACHE_DIR") or user_cache_path("truewheel", appauthor=False)).absolute()


def key_of(*inputs: object) -> str:
    """Return a short hash of `inputs`, to name a cache entry by."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def cached(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """Return a cache entry's folder, calling `fill` on it first unless it is complete.

    It is filled where it will stay, not renamed into place, because built libraries remember their prefix.
    """
    folder = cache_folder() / kind / name
    if (folder / _COMPLETE).exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)  # What an interrupted run left.
                folder.mkdir(exist_ok=True)
                fill(folder)
                (folder / _COMPLETE).touch()
    except OSError as error:
        raise os_problem(error, folder, "written (`TRUEWHEEL_CACHE_DIR` moves the cache)") from None
    return folder
