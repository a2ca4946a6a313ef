"""Finds the file of this machine without which something fails in the seal.

Native code can open a file without a trace, so this shows ever less of the machine and sees what still works.
"""

import os
import re
import time
from collections.abc import Callable

from truewheel.commands.verify.seal import Contents, Seal

_SECONDS = 30
_MOST_NAMED = 3
_PATH_IN_TEXT = re.compile(r"(?<![\w.])/[^\s'\":,()]+")


def find_wanted(seal: Seal, passes: Callable[[Seal], bool], output: str) -> str | None:
    """Return a file that `passes` needs, or the folder that holds it if time runs out, or None if no file helps.

    `output` is what the failure printed, which often names the file.
    """

    def passes_with(paths: list[str], empty: list[str]) -> bool:
        return passes(seal.widened(Contents(shown=paths, folders=empty)))

    deadline = time.monotonic() + _SECONDS
    named: list[str] = [path for path in _PATH_IN_TEXT.findall(output) if os.path.isfile(path)]
    for path in named[::-1][:_MOST_NAMED]:
        if passes_with([path], []):
            return path
    shown: list[str] = []
    wanted, suspects = None, _children("/")
    if not passes_with(suspects, []):
        return None
    # Always true: it passes with `shown` and the suspects, and fails with `shown` alone.
    while suspects and time.monotonic() < deadline:
        if len(suspects) > 1:
            first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            if passes_with([*shown, *first], []):
                suspects = first
            else:
                shown, suspects = [*shown, *first], second
        else:
            (wanted,) = suspects
            is_contents_wanted = os.path.isdir(wanted) and not passes_with(shown, [wanted])
            suspects = _children(wanted) if is_contents_wanted else []
    return wanted


def _children(folder: str) -> list[str]:
    """Return what a folder holds, with the symlinks to folders last, so that a file is found by its real path."""
    try:
        paths = sorted(os.path.join(folder, name) for name in os.listdir(folder))
    except OSError:
        return []
    return sorted(paths, key=lambda path: os.path.islink(path) and os.path.isdir(path))
