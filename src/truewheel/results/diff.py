"""What `diff` returns."""

from dataclasses import dataclass
from typing import Literal

from truewheel.results import Unexamined

# What a difference between two releases is about. docs/comparing.md explains each.
Topic = Literal[
    "platform", "python", "floor", "fallback", "sdist", "cpu", "fault", "library", "external", "package", "extension",
    "module", "symbol", "script", "requirement", "licence",
]  # fmt: skip


@dataclass(frozen=True)
class Delta:
    """One way in which a release differs from an older one."""

    topic: Topic
    action: Literal["added", "removed", "changed", "raised", "lowered"]
    name: str  # What it is about, such as "CPython 3.9", "glibc" or a library's own name.
    old: str = ""  # The version or other value, where there is one.
    new: str = ""
    items: tuple[str, ...] = ()  # The symbols that a library lost.
    where: tuple[str, ...] = ()  # The systems, platforms, Pythons or wheels that it holds for. Empty for all.
    breaks: bool = False  # Whether it leaves some user of the old release without a working wheel.


@dataclass(frozen=True)
class SizeChange:
    """The compressed bytes of one binary, or of one folder's other files, in two wheels."""

    name: str
    old: int
    new: int


@dataclass(frozen=True)
class WheelPair:
    """The wheel that some users got, and the one that they get now."""

    old: str  # File names.
    new: str
    label: str  # As `Delta.where` names it, such as "cp312-win_amd64".
    old_size: int
    new_size: int
    sizes: tuple[SizeChange, ...]  # The greatest change first.


@dataclass(frozen=True)
class DiffResult:
    """What `diff` found."""

    old: str  # The project's name and version.
    new: str
    ok: bool  # Whether no change `breaks`.
    changes: tuple[Delta, ...]
    pairs: tuple[WheelPair, ...]  # The wheels whose contents were compared.
    not_examined: tuple[Unexamined, ...]  # What `ok` and `changes` do not cover.
