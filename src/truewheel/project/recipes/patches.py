"""Applies a recipe's patches to the copy of its source."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from truewheel.errors import problem
from truewheel.util import processes

# Both want the context to match, though not its white space. Windows has only git, and a slim image only patch.
_COMMANDS = (
    ("git", "apply", "--verbose", "--whitespace=nowarn", "--ignore-whitespace", "--"),
    ("patch", "-p1", "--batch", "--forward", "--fuzz=0", "--ignore-whitespace", "--no-backup-if-mismatch", "--input"),
)


def patch_command(variables: Mapping[str, str]) -> list[str] | None:
    """Return the command that applies a patch, without the patch's path, or None if there is no program for it."""
    for program, *arguments in _COMMANDS:
        if found := shutil.which(program, path=variables["PATH"]):
            return [found, *arguments]
    return None


def apply_patches(copies: Mapping[Path, str], top: Path, variables: Mapping[str, str], log: Path) -> None:
    """Apply patches in order to the source in `top`. `copies` maps each one's file to the path that the user knows."""
    if not copies:
        return
    before = _modification_times(top)
    # In a folder of some other repository, git would pass over every file, and succeed.
    variables = {**variables, "GIT_CEILING_DIRECTORIES": str(top.resolve().parent)}
    for copy, original in copies.items():
        finished = processes.run([*(patch_command(variables) or ["git"]), copy], env=variables, cwd=top, log=log)
        if finished.status != 0:
            hint = "Make it anew against this source, with paths like `a/src/x.c` from the source's top folder."
            raise problem("recipe", original, f"cannot be applied:\n{finished.tail(15)}", hint)
    # With one time for all, make does not regenerate a file that was patched along with what it is made from.
    now = time.time()
    for path, modified in _modification_times(top).items():
        if modified != before.get(path) and not path.is_symlink():
            os.utime(path, (now, now))


def _modification_times(top: Path) -> dict[Path, int]:
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return {path: path.lstat().st_mtime_ns for path in paths}
