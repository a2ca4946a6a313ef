"""The `Platform` interface, and the values that pass through it.

A `Platform` holds one system's rules for one wheel: how its loader searches, which tags are true, what `check` looks
for, and how binaries are relinked. A *place* is a path in a model environment (see wheel/places.py).
"""

import copy
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol

from truewheel.binary.image import Image, Need
from truewheel.errors import Finding
from truewheel.errors.hints import LIB_PATH, Hint
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.system import System
from truewheel.results import LinkKind, Reason, Unexamined
from truewheel.util.pieces import Buffer, Piece
from truewheel.util.versions import Version
from truewheel.wheel import places
from truewheel.wheel.python_code import PythonCode
from truewheel.wheel.wheelfile import Wheel

# The images on the way to a need. The first has the need, the next one loaded that, and the last is the root.
Chain = tuple[tuple[Node, Image], ...]


class Edit(Protocol):
    """A change to one binary, such as new library names or run paths."""

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the pieces that make up the edited file, given the original's bytes."""


class HostSearch(NamedTuple):
    """Where on this machine to look for libraries, and what to look for beyond the linked ones."""

    lib_path: tuple[Path, ...] = ()
    sysroot: Path | None = None
    include: tuple[str, ...] = ()
    provided_by: tuple[str, ...] = ()
    uses_system_folders: bool = True  # False for auditwheel's --ldpaths, which replaces them.
    # Told of each library of this machine as soon as its links are known, after the platform and the wheel's root.
    on_linked: "Callable[[Platform, Node, Node, Sequence[Link]], None] | None" = None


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

    @cached_property
    def python_code(self) -> PythonCode:
        """The wheel's Python files."""
        return PythonCode(self.wheel)

    def can_follow(self, folder: str, path: str) -> bool:
        """Return whether the relative `path` leads where it seems to, in every environment that takes the wheel.

        Each folder that it enters and leaves by ".." must be in the wheel, and one such as python3.12 must be that of
        the only Python that the wheel is for.
        """
        if (abi := places.python_in(folder, path)) and not (self.wheel and self.wheel.name.abis == (abi,)):
            return False
        return all(self.wheel and self.wheel.has_folder(detour) for detour in places.detours(folder, path))


class Requirement(NamedTuple):
    """Something that a binary needs, and the first version of the platform that has it."""

    version: Version
    node: Node
    needs: str  # As a message names it, such as "hypot@GLIBC_2.35".


class FalseClaim(NamedTuple):
    """A platform tag that the wheel carries but its binaries do not meet."""

    tag: str
    cause: str
    hint: str


class Verdict(NamedTuple):
    """The platform tags that are true of a graph, and why."""

    tags: tuple[str, ...]  # Empty when no tag is true.
    reasons: tuple[Reason, ...] = ()  # What rules out an older tag.
    false_claims: tuple[FalseClaim, ...] = ()
    findings: tuple[Finding, ...] = ()
    narrow_claims: tuple[Finding, ...] = ()  # True tags that shut out a declared floor. A repair replaces them.


class Placement(NamedTuple):
    """One binary at its final place, with the final places of what it needs."""

    node: Node
    place: str
    links: tuple[tuple[Link, str | None], ...]  # Each with its library's place, if it has one.
    included: tuple[str, ...]  # The places of the libraries that it may open by name.
    # Set if this is only another name for the library at that place. See `Platform.has_aliases`.
    alias_of: str | None = None
    loaded_by: tuple[str, ...] = ()  # The Python files that must open it beforehand, by place.

    @property
    def is_copy(self) -> bool:
        """Whether the file is new at this place: bundled from this machine, or moved or copied within the wheel."""
        return self.place != self.node.place

    @property
    def run_time_folders(self) -> tuple[str, ...]:
        """The folders of the libraries that it may open by name."""
        return tuple(dict.fromkeys(map(posixpath.dirname, self.included)))

    def rebased(self, route: str) -> str | None:
        """Return one of the file's relative run paths as it must read from the final folder.

        Return None for a copied library, whose old surroundings are gone.
        """
        if not self.is_copy:
            return route
        if self.node.in_wheel and self.node.is_program:
            return places.route(posixpath.dirname(self.place), places.follow(self.node.folder, route))
        return None


class Relinked(NamedTuple):
    """The changes that make a wheel's binaries find their libraries."""

    edits: Mapping[str, Edit]  # By place.
    files: Mapping[str, bytes] = MappingProxyType({})  # New contents, by place.
    findings: tuple[Finding, ...] = ()
    # Libraries that were only opened at run time, and without which some binary will now not load at all.
    newly_required: tuple[Node, ...] = ()


class Platform(ABC):
    """One system's rules for loading, tagging, checking and relinking the binaries of one wheel.

    `System.platform` makes one for each wheel. It must work on any host, from the files' bytes alone. The defaults
    here suit ELF systems.
    """

    # Whether a repair moves a program that needs the wheel's libraries out of the scripts folder, and leaves a
    # launcher there. No fixed relative path leads from that folder to site-packages.
    launches_scripts = True
    # Whether bundled libraries get a hash in their names. They need one where a process shares libraries by name.
    renames_libraries = True
    # Whether a library can have a second name without a second copy.
    has_aliases = False
    # Whether `relink` may be given one library alone, to guess at its edit.
    relinks_singly = False
    # If a repair cannot strip this system's binaries, what to do about it. Empty if it can.
    instead_of_stripping = ""
    # The same, if a wheel for this system can hold no library that another binary links.
    instead_of_bundling = ""
    # Whether `audit_symbols` knows what the target's Python exports, and so judges the use of its C API too.
    lists_python_symbols = False
    # Whether a program needs the execute permission in order to run.
    has_execute_bit = True
    # Matches every suffix, from the file name's first dot, under which some Python of this system imports an extension.
    extension_suffix = re.compile(r"(\.(abi3t?(-[\w-]+)?|cpython-3\d+[a-z]*-[\w-]+|(pypy|graalpy)[\w-]+))?\.so")
    # Matches Python source that adds folders to the loader's search. None if the system has no way to do that.
    search_path_code: re.Pattern[bytes] | None = None
    # The values of PEP 508 environment markers on this system, such as `sys_platform`. Every subclass sets it.
    markers: Mapping[str, str]
    # How the hint for a missing library begins. It has no full stop, since more advice follows.
    search_hint = Hint("Add its folder with ", LIB_PATH)

    def __init__(self, target: Target) -> None:
        self.target = target

    def informed_by(self, graph: Graph) -> "Platform":
        """Return `self`, or another platform if the resolved graph shows that these were the wrong rules.

        The graph is then resolved again. Linux may learn only from a dependency that the C library is musl.
        A platform whose guess the graph confirms may record that in itself.
        """
        return self

    def claiming(self, *tags: str) -> "Platform":
        """Return a copy that judges the wheel as if it carried these platform tags."""
        other = copy.copy(self)
        other.target = replace(self.target, claims=tags)
        return other

    # How the loader searches. analysis/resolver.py calls these.

    def normalize_name(self, name: str) -> str:
        """Return a name or path in the form in which the loader compares it, such as in lower case."""
        return name

    def file_name(self, need: Need) -> str:
        """Return the name of the file that `need` asks for, without any folder."""
        return need.name.rpartition("/")[2]

    def own_names(self, node: Node) -> Iterable[str]:
        """Return the file names by which a need may refer to `node`: its own, and its soname."""
        return [node.name, *(image.soname.rpartition("/")[2] for image in node.images if image.soname)]

    @abstractmethod
    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        """Return the names under which later needs get `image` with no search, once it is loaded for `need`."""

    def preloaded_names(self, node: Node, image: Image) -> Iterable[str]:
        """Return the names under which later needs get `image` with no search, once it was opened by its path."""
        return self.loaded_names(Need(node.name), image)

    def search_context(self, chain: Chain) -> Hashable:
        """Return all that the search for the first image's needs, and for theirs, takes from the rest of `chain`.

        What was resolved under one root is not resolved again under another with an equal context.
        """
        return chain

    @abstractmethod
    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        """Return who provides a library that is never bundled: "system", "interpreter" or "external".

        Return None if the wheel must bring it. `image` has the need, and `root` started the loading.
        """

    def is_overridden(self, need: Need, chain: Chain, host: HostSearch) -> bool:
        """Return whether the search would find a library of the maintainer's own under this system library's name."""
        return False

    def is_served_only_by(self, need: Need, image: Image, library: Node) -> bool:
        """Return whether `image` takes something from `library` that the system library of that name lacks."""
        return False

    @abstractmethod
    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        """Yield the places in the installed wheel that the loader would try for `need`, in its order.

        Each ends in the file's name, and need not exist.
        """

    def intended_folders(self, node: Node, image: Image) -> Sequence[str]:
        """Return the places that a binary's search path is meant to lead to, if only on some machines, in order."""
        return ()

    def host_folders(self, node: Node) -> Sequence[str]:
        """Return the folders of this machine to which a binary's own search path leads what it opens at run time."""
        return ()

    def shadowing_candidates(self, need: Need, chain: Chain, host: HostSearch, found: Node) -> Iterator[str]:
        """Yield the paths that the loader tries on this machine before it chances upon the wheel's `found`."""
        return iter(())

    @abstractmethod
    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        """Yield the paths on this machine to try for `need`, in order, with those from `host.lib_path` among them.

        Each ends in the file's name, and need not exist.
        """

    @abstractmethod
    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        """Say why `image`, found on this machine with the right architecture, cannot satisfy `need`; None if it can.

        The search then goes on. The user sees the reason after the path, as in "it is for musl, not glibc".
        """

    def is_same_build(self, one: Buffer, other: Buffer) -> bool:
        """Return whether two files of one name are the same library, as far as that can be told."""
        return True

    # Which tag is true.

    @abstractmethod
    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        """Work out the true platform tags, and check the claimed ones and the declared `support` against them.

        `support` has the versions that the user declared, under the names in `System.support_keys`.
        """

    @abstractmethod
    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        """Return whether CPython 3.`python_minor` on the target imports an extension with this platform in its suffix.

        In ".cpython-312-x86_64-linux-gnu.so", `platform_part` is "x86_64-linux-gnu".
        """

    # What `check` and `verify` ask.

    @abstractmethod
    def audit(self, graph: Graph) -> Iterator[Finding]:
        """Report the faults that are particular to this system, such as a bad signature. Symbols are not among them."""

    def refusals(self, graph: Graph) -> Iterator[Finding]:
        """Report what the loader objects to in the binaries, and a repair cannot mend."""
        return iter(())

    @abstractmethod
    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        """Report the symbols that the wheel's own binaries import and nothing defines.

        The binaries must have been read with `Detail.SYMBOLS` or more.
        """

    def not_examined(self, graph: Graph) -> Iterator[Unexamined]:
        """Yield what these rules cannot tell of the binaries."""
        return iter(())

    @abstractmethod
    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        """Return "system" or "external" for a file in a running process that no wheel is expected to bring.

        Return None for any other file. `names` are all the file names that it is known by.
        """

    def is_often_absent(self, name: str) -> bool:
        """Return whether a library is one that the tag promises, and that minimal installations lack all the same."""
        return False

    # How a repair lays out and relinks.

    def bundle_folder(self, node: Node, place: str) -> str:
        """Return the place of the folder for the libraries that the wheel's `node`, installed at `place`, needs."""
        assert self.target.wheel
        parent = places.library_home(place)
        return f"{parent}/{self.target.wheel.name.distribution}{self.target.bundling.folder_suffix or '.libs'}"

    def spare_folders(self, node: Node, links: Sequence[Link]) -> tuple[str, ...]:
        """Return further folders that must hold what the wheel's `node` links, for another way of loading it."""
        return ()

    def preload_folders(self, graph: Graph) -> tuple[str, ...]:
        """Return further folders that must hold the included libraries, so that a package can load them beforehand."""
        return ()

    def can_reach(self, node: Node, place: str, target: str) -> bool:
        """Return whether `node`, installed at `place`, can be made to find a library at the place `target`."""
        # The path from site-packages to the environment's other folders differs between installations.
        return places.in_site(place) == places.in_site(target)

    def preloaders(self, name: str, graph: Graph) -> tuple[str, ...]:
        """Return the places of the Python files that must load an included library, by an alias, for it to be found."""
        return ()

    @cached_property
    def search_widener(self) -> str | None:
        """A Python file of the wheel that adds folders to the loader's search."""
        return self.target.python_code.first_matching(self.search_path_code) if self.search_path_code else None

    def is_runtime(self, name: str) -> bool:
        """Return whether a file name is that of a compiler's runtime, which other packages load by that name too."""
        return False

    def is_shared(self, node: Node) -> bool:
        """Return whether a process should load equal copies of this library once, whichever wheels bring them."""
        return self.is_runtime(node.name)

    def must_rename(self, node: Node) -> bool:
        """Return whether a library that is not the wheel's own needs a new name, whatever the user asks."""
        return False

    def rewriting_of(self, node: Node) -> str:
        """Return a text that stands for a backport's changes to a binary; empty if it gets none."""
        return ""

    def customary_name(self, node: Node, sha256: str) -> str | None:
        """Return the name that the usual repair tool gives a library with this hash, if its copy is as good as ours."""
        return None

    def hashed_name(self, name: str, digest: str) -> str:
        """Return a library's file name with `digest` in it to make it unique, as in libfoo-1a2b3c4d.so.1."""
        stem, so, rest = name.partition(".so")
        return f"{stem}-{digest}{so}{rest}"

    @abstractmethod
    def relink(self, placements: Sequence[Placement]) -> Relinked:
        """Return the changes that make every binary find its libraries from its final place. Nothing is written."""


def reasons_for(graph: Graph, requirements: Iterable[Requirement], platform: str) -> tuple[Reason, ...]:
    """Return the reasons why `requirements` call for a platform version, such as "glibc 2.28"."""
    return tuple(dict.fromkeys(Reason(graph.chain(r.node), r.needs, platform) for r in requirements))


def explain(graph: Graph, requirement: Requirement) -> str:
    """Describe a requirement with its chain, as in "_ext.so → libfoo.so.1 needs hypot@GLIBC_2.35"."""
    return f"{' → '.join(graph.chain(requirement.node))} needs {requirement.needs}"
