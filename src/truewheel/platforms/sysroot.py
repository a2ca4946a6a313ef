"""Resolves paths inside a sysroot, which is a copy of another system's root folder."""

import os
from pathlib import Path

_MAX_SYMLINKS = 40  # Linux's own limit.


def rooted(sysroot: Path | None, path: str) -> str:
    """Return where the target's absolute `path` is on this machine."""
    return os.path.join(sysroot, path.lstrip("/")) if sysroot else path


def real_path(sysroot: Path | None, path: str) -> str:
    """Resolve the symlinks in `path`. Inside the sysroot, an absolute link leads to the sysroot's file."""
    if sysroot is None or not Path(path).is_relative_to(sysroot):
        return os.path.realpath(path)
    resolved: list[str] = []
    pending = list(reversed(Path(path).relative_to(sysroot).parts))
    links = 0
    while pending and links < _MAX_SYMLINKS:
        step = pending.pop()
        if step == "..":
            resolved = resolved[:-1]
        elif os.path.islink(here := os.path.join(sysroot, *resolved, step)):
            links += 1
            link = os.readlink(here)
            if link.startswith("/"):
                resolved = []
            pending += [part for part in reversed(link.split("/")) if part not in ("", ".")]
        else:
            resolved.append(step)
    return os.path.join(sysroot, *resolved, *reversed(pending))
