"""The interface behind which the systems differ."""

import copy
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from truewheel.binary.image import Image, Need
from truewheel.errors import Finding
from truewheel.errors.hints import LIB_PATH, Hint
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.system import System
from truewheel.results import LinkKind, Reason
from truewheel.util.pieces import Buffer, Piece
from truewheel.util.versions import Version
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

# The images on the way to a need: the one that asks first, then the one that loaded it, and so on.
Chain = tuple[tuple[Node, Image], ...]


class Edit(Protocol):
    def apply(self, data: Buffer) -> list[Piece]: ...


@dataclass(frozen=True)
class HostSearch:
    """Where on this machine to look for libraries, and what to look for beyond the linked ones."""

    lib_path: tuple[Path, ...] = ()
    sysroot: Path | None = None
    include: tuple[str, ...] = ()
    provided_by: tuple[str, ...] = ()
    uses_system_folders: bool = True  # False for auditwheel's --ldpaths, which replaces them.


class Bundling(NamedTuple):
    """Choices about where bundled libraries go. Only the other tools' command lines offer them."""

    folder_suffix: str | None = None  # In place of ".libs" or ".dylibs".
    namespace_packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """What the wheel is for."""

    system: System
    architectures: tuple[str, ...]
    claims: tuple[str, ...]  # The platform tags that the input carries.
    wheel: Wheel | None  # None for a bare library.
    bundling: Bundling

    def is_passable(self, folder: str, path: str) -> bool:
        return all(self.wheel and self.wheel.has_folder(detour) for detour in places.detours(folder, path))


class Requirement(NamedTuple):
    """Something that a binary needs, and the first version of the platform that has it."""

    version: Version
    node: Node
    needs: str


class FalseClaim(NamedTuple):
    tag: str
    cause: str
    hint: str


@dataclass(frozen=True)
class Verdict:
    tags: tuple[str, ...]  # Empty when no tag is true.
    reasons: tuple[Reason, ...] = ()
    false_claims: tuple[FalseClaim, ...] = ()
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Placement:
    """One binary at its final place, with the final places of what it needs."""

    node: Node
    place: str
    links: tuple[tuple[Link, str | None], ...]
    included: tuple[str, ...]  # The places of the libraries that it may open by name.

    @property
    def is_copy(self) -> bool:
        return self.place != self.node.place

    @property
    def run_time_folders(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(posixpath.dirname, self.included)))

    def rebased(self, route: str) -> str | None:
        """A relative search path of the file's, from its final folder. None in a copy, whose old layout is gone."""
        if not self.is_copy:
            return route
        if self.node.in_wheel and self.node.is_program:
            return places.route(posixpath.dirname(self.place), places.follow(self.node.folder, route))
        return None


@dataclass(frozen=True)
class Relinked:
    edits: Mapping[str, Edit]  # By place.
    files: Mapping[str, bytes] = field(default_factory=dict)  # New contents, by place.
    findings: tuple[Finding, ...] = ()


class Platform(ABC):
    # Whether a program in the scripts folder has to move, and leave a launcher, to reach site-packages.
    launches_scripts = True
    # Whether a process shares loaded libraries by name, so that bundled ones need names of their own.
    renames_libraries = True
    can_strip = True
    has_execute_bit = True
    # The endings under which some Python of this system imports an extension.
    extension_suffix = re.compile(r"(\.(abi3t?(-[\w-]+)?|cpython-3\d+[a-z]*-[\w-]+|(pypy|graalpy)[\w-]+))?\.so")
    # Python code that makes the loader search more folders, where the system has a way to.
    widens_search: re.Pattern[bytes] | None = None
    markers: Mapping[str, str]  # What requirements' markers see of this system.
    search_hint = Hint("Add its folder with ", LIB_PATH)

    def __init__(self, target: Target) -> None:
        self.target = target

    def informed_by(self, graph: Graph) -> "Platform":
        """A platform with other rules, if the resolved graph shows that these were the wrong ones."""
        return self

    def claiming(self, *tags: str) -> "Platform":
        """The same platform, as if the wheel carried these tags."""
        other = copy.copy(self)
        other.target = replace(self.target, claims=tags)
        return other

    # How the loader searches.

    def key(self, name: str) -> str:
        """A name in the form in which this system compares names."""
        return name

    def file_name(self, need: Need) -> str:
        return need.name.rpartition("/")[2]

    def own_names(self, node: Node) -> Iterable[str]:
        """The names by which a need may mean this file."""
        return [node.name, *(image.soname.rpartition("/")[2] for image in node.images if image.soname)]

    @abstractmethod
    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        """The names that `image`, once loaded for `need`, answers to with no search."""

    @abstractmethod
    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        """For a need that is never bundled: "system", "interpreter" or "external". `root` started the loading."""

    @abstractmethod
    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        """The places where the installed wheel's loader would look, in order."""

    @abstractmethod
    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        """The paths on this machine to try, in order."""

    @abstractmethod
    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        """Why an image of the right architecture still cannot serve, if it cannot."""

    # Which tag is true.

    @abstractmethod
    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        """Work out the true tags, and hold the claimed ones and the declared `support` against them."""

    @abstractmethod
    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        """Whether this system's Python imports an extension whose suffix ends like "x86_64-linux-gnu"."""

    # What `check` and `verify` ask.

    @abstractmethod
    def audit(self, graph: Graph) -> Iterator[Finding]:
        """This system's own rules, other than for symbols."""

    @abstractmethod
    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        """Symbols of the wheel's own binaries that nothing defines. They must have been read with their symbols."""

    @abstractmethod
    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        """ "system" or "external" for a file in a running process that no wheel is expected to bring."""

    # How to relink.

    @abstractmethod
    def bundle_folder(self, node: Node, place: str) -> str:
        """Where the libraries go that the wheel's own `node`, installed at `place`, needs."""

    def can_reach(self, node: Node, place: str, target: str) -> bool:
        """Whether `node`, installed at `place`, can be made to find a library of the wheel at `target`."""
        # The way from site-packages to the environment's other folders differs between installations.
        return places.in_site(place) == places.in_site(target)

    @abstractmethod
    def marked_name(self, name: str, mark: str) -> str:
        """A library's file name with `mark` in it."""

    @abstractmethod
    def relink(self, placements: Sequence[Placement]) -> Relinked: ...


def reasons_for(graph: Graph, requirements: Iterable[Requirement], platform: str) -> tuple[Reason, ...]:
    return tuple(dict.fromkeys(Reason(graph.chain(r.node), r.needs, platform) for r in requirements))


def explain(graph: Graph, requirement: Requirement) -> str:
    return f"{' → '.join(graph.chain(requirement.node))} needs {requirement.needs}"
