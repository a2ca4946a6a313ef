"""The seal: a root folder in which a process sees only chosen files of this machine. It needs Linux, and not root.

It takes the build machine away from honest code. It is no sandbox: the network, the devices and the user are the same.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

_ENTER = os.path.join(os.path.dirname(__file__), "enter.py")
_MOST_SYMLINKS = 40  # In one path, as in Linux.


@dataclass(frozen=True)
class Contents:
    """What a sealed process sees. Every path is absolute, and one that this machine lacks is left out."""

    shown: Sequence[str] = ()  # This machine's files and folders, at their own paths.
    moved: Mapping[str, str] = field(default_factory=dict)  # A path in the seal → this machine's folder to show there.
    folders: Sequence[str] = ()  # Empty, and writable.
    symlinks: Mapping[str, str] = field(default_factory=dict)  # A path → where it leads.
    scripts: Mapping[str, str] = field(default_factory=dict)  # A path → its text.

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(
            shown=(*self.shown, *other.shown),
            moved={**self.moved, **other.moved},
            folders=(*self.folders, *other.folders),
            symlinks={**self.symlinks, **other.symlinks},
            scripts={**self.scripts, **other.scripts},
        )


@dataclass(frozen=True)
class Seal:
    """A root folder that is ready to be entered."""

    contents: Contents
    folder: Path  # Holds the root and the list of mounts.

    def command(self, command: Iterable[str | Path]) -> list[str | Path]:
        """Return a command that runs `command` inside the seal. Its program must be given by an absolute path."""
        return [sys.executable, "-I", "-S", _ENTER, self.folder / "plan", *command]

    def widened(self, more: Contents) -> "Seal":
        """Return another seal, which shows `more` too."""
        return build_seal(self.contents | more, self.folder.parent)


def build_seal(contents: Contents, scratch: Path) -> Seal:
    """Lay out a root in a new folder below `scratch`: folders, symlinks, and an empty file for each file to mount."""
    folder = Path(tempfile.mkdtemp(prefix="seal-", dir=scratch))
    root = _Root(str(folder / "root"))
    for path in contents.folders:
        root.make_folder(root.retrace(path))
    mounts = {real: real for real in map(root.retrace, filter(os.path.exists, contents.shown))}
    mounts = {path: path for path in mounts if mounts.keys().isdisjoint(_folders_above(path))}
    mounts |= {root.retrace(target): source for target, source in contents.moved.items() if os.path.exists(source)}
    for target, source in mounts.items():
        if os.path.isdir(source):
            root.make_folder(target)
        else:
            root.write(target, "")
    for path, text in contents.scripts.items():
        root.write(root.retrace(path), text)
    for path, target in contents.symlinks.items():
        root.symlink(os.path.join(root.retrace(os.path.dirname(path)), os.path.basename(path)), target)
    # A folder is mounted before what is mounted inside it.
    plan = [root.path, *(path for target in sorted(mounts) for path in (mounts[target], target))]
    (folder / "plan").write_bytes(b"\0".join(map(os.fsencode, plan)))
    return Seal(contents, folder)


def _folders_above(path: str) -> list[str]:
    return [path[:index] for index, character in enumerate(path) if character == "/" and index]


class _Root:
    """A new root folder. Its methods take paths as a sealed process would give them."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._folders: set[str] = set()
        self._real = {"/": "/"}

    def retrace(self, path: str, depth: int = 0) -> str:
        """Copy every symlink that this machine has on the way to `path`, and return where that way ends.

        Nothing is then made through a symlink, which could lead out of the root.
        """
        if path not in self._real:
            parent, name = os.path.split(path)
            folder = self.retrace(parent, depth) if parent != path else "/"
            if name == "..":  # The system enters a folder before it leaves it.
                self.make_folder(folder)
            real = os.path.normpath(os.path.join(folder, name))
            if os.path.islink(real) and depth < _MOST_SYMLINKS:
                target = os.readlink(real)
                self.symlink(real, target)
                real = self.retrace(os.path.join(folder, target), depth + 1)
            self._real[path] = real
        return self._real[path]

    def make_folder(self, path: str) -> None:
        if path not in self._folders:
            os.makedirs(self.path + path, exist_ok=True)
            self._folders.add(path)

    def write(self, path: str, text: str) -> None:
        self.make_folder(os.path.dirname(path))
        with open(os.open(self.path + path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o755), "wb") as file:
            file.write(os.fsencode(text))

    def symlink(self, path: str, target: str) -> None:
        self.make_folder(os.path.dirname(path))
        if not os.path.lexists(self.path + path):
            os.symlink(target, self.path + path)
