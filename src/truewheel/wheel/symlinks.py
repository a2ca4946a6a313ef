"""Follows the symlinks in an archive, as the file system did before it was packed.

Installers write a symlink as a text file that holds the target's path, so a wheel needs a copy in its place.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from truewheel.errors import problem
from truewheel.util import limits
from truewheel.wheel.archive import Archive, is_symlink

# Linux's limits on the links in one path, and on a link's text.
_MOST_HOPS = 40
_LONGEST_TARGET = 4096
# Links to folders that hold such links multiply the files. This bounds the work, whether or not it finds any.
_MOST_STEPS = 8 * limits.MEMBERS


class Symlinks(NamedTuple):
    """An archive's symlinks, and the copies that can stand in for them."""

    followed: tuple[str, ...]
    copies: Mapping[str, str]  # By the copy's name, the regular member that it is a copy of.
    broken: Mapping[str, str]  # By the link's name, why no copy can stand in for it.


class _BrokenLinkError(Exception):
    """A link cannot be followed. The message says why."""


def follow_symlinks(archive: Archive) -> Symlinks:
    """Work out the copies for each symlink: one for a link to a file, and one for each file below a linked folder."""
    links = [name for name, member in archive.members.items() if is_symlink(member)]
    if not links:
        return Symlinks((), {}, {})
    tree = _Tree(archive, links)
    followed = []
    copies: dict[str, str] = {}
    broken = {}
    for link in links:
        try:
            found = dict(tree.copies(link, link, ()))
        except _BrokenLinkError as error:
            broken[link] = str(error)
            continue
        followed.append(link)
        # `zip -r` may have stored the files below a linked folder as well.
        copies |= {name: old for name, old in found.items() if name == link or name not in archive.members}
    return Symlinks(tuple(followed), copies, broken)


class _Tree:
    """An archive's members, seen as a file system."""

    def __init__(self, archive: Archive, links: Sequence[str]) -> None:
        self._archive = archive
        self._names = sorted(archive.members)
        self._targets = {link: self._read_target(link) for link in links}
        self._steps = 0

    def copies(self, name: str, path: str, entered: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Yield the copies that put `path` at `name`, each with its original. `entered` are the links on the way."""
        real = self._real_path(path) if path in self._targets else path
        if real in self._archive.members:
            yield name, real
            return
        if not real or path.startswith(f"{real}/") or path in entered or len(entered) > _MOST_HOPS:
            raise _BrokenLinkError("leads to a folder that holds the link itself")
        # "0" follows "/", so this is every name that starts with the folder's.
        inside = self._names[bisect_left(self._names, f"{real}/") : bisect_left(self._names, f"{real}0")]
        if not inside:
            raise _BrokenLinkError("leads to no file of the wheel")
        for member in inside:
            self._count_step()
            yield from self.copies(name + member.removeprefix(real), member, (*entered, path))

    def _real_path(self, path: str) -> str:
        """Resolve the links in a path one step at a time, since `..` after a link leaves the link's target."""
        *done, last = path.split("/")
        pending, hops = [last], 0
        while pending:
            self._count_step()
            step = pending.pop()
            if step == "..":
                if not done:
                    raise _BrokenLinkError("leads out of the wheel")
                done.pop()
            elif (target := self._targets.get("/".join([*done, step]))) is not None:
                if (hops := hops + 1) > _MOST_HOPS:
                    raise _BrokenLinkError("leads round in a circle")
                if target.startswith("/"):
                    raise _BrokenLinkError("leads out of the wheel")
                if not target:
                    raise _BrokenLinkError("leads to no file of the wheel")
                pending += reversed(target.split("/"))
            elif step not in ("", "."):
                done.append(step)
        return "/".join(done)

    def _read_target(self, link: str) -> str:
        if self._archive.members[link].file_size > _LONGEST_TARGET:
            return ""
        return self._archive.read_small(link).decode(errors="replace")

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            cause = "is past truewheel's limits: its symlinks stand for too many files"
            raise problem("past-limit", self._archive.path, cause, "Leave the links to folders out of the build.")
