"""Paths inside another system's root folder."""

import os
from pathlib import Path

_MOST_LINKS = 40


def rooted(sysroot: Path | None, path: str) -> str:
    """Where the target's absolute `path` is on this machine."""
    return os.path.join(sysroot, path.lstrip("/")) if sysroot else path


def real_path(sysroot: Path | None, path: str) -> str:
    """Follow symlinks. Inside the sysroot an absolute link means the sysroot's file, not this machine's."""
    if sysroot is None or not Path(path).is_relative_to(sysroot):
        return os.path.realpath(path)
    done: list[str] = []
    left = list(reversed(Path(path).relative_to(sysroot).parts))
    links = 0
    while left and links < _MOST_LINKS:
        step = left.pop()
        if step == "..":
            done = done[:-1]
        elif os.path.islink(here := os.path.join(sysroot, *done, step)):
            links += 1
            link = os.readlink(here)
            done = [] if link.startswith("/") else done
            left += [part for part in reversed(link.split("/")) if part not in ("", ".")]
        else:
            done.append(step)
    return os.path.join(sysroot, *done, *reversed(left))
