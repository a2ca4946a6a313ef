"""Looks for libraries in the files of a wheel's dependencies: those of `check --with`, and the others of a batch."""

import os
import posixpath
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from truewheel.analysis.host import invalid_binary_error
from truewheel.binary import looks_like_binary, read_images
from truewheel.binary.image import Detail, Need
from truewheel.errors import FormatError, problem
from truewheel.graph import Link, Node
from truewheel.platforms.base import Chain, Platform
from truewheel.util.files import map_file, walk_files
from truewheel.util.pieces import Buffer
from truewheel.wheel import places
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.manifest import Provider
from truewheel.wheel.requirements import requirements
from truewheel.wheel.wheelfile import Wheel, open_wheel, parse_name

# What `platform.machine()` says, where a wheel's architecture decides that.
_MACHINES = {
    **{("linux", arch): arch for arch in ("x86_64", "aarch64", "ppc64le", "s390x", "riscv64")},
    **{("macos", arch): arch for arch in ("x86_64", "arm64")},
    ("windows", "arm64"): "ARM64",
}


class _File(NamedTuple):
    place: str
    label: str  # As messages name it.
    read: Callable[[], Buffer]


@dataclass(frozen=True, eq=False)
class _Neighbour:
    """One wheel or installed distribution, or a plain folder of libraries."""

    distribution: str  # Normalised; empty for a plain folder.
    version: str
    abis: tuple[str, ...]  # Of a wheel; empty for what is installed.
    requires: frozenset[str]
    files: Mapping[str, Sequence[_File]]  # By file name, in lower case.


class Neighbours:
    """The wheels and folders that one call of `check` may look into. Each is opened when it is first needed."""

    def __init__(self, named: Sequence[Path], batch: Sequence[Path], stack: ExitStack) -> None:
        self._stack = stack
        self._lock = threading.Lock()  # The files of a batch are checked side by side.
        self._nodes: dict[_File, Node | None] = {}
        self._loaded = [neighbour for path in named for neighbour in _in_folder(path)]
        self._unopened: dict[str, list[Path]] = {}
        wheels = [wheel for path in named for wheel in _wheels_at(path)]
        for wheel in (*wheels, *batch):
            self._unopened.setdefault(_distribution_of(wheel), []).append(wheel)
        self._named = {*map(_distribution_of, wheels), *(neighbour.distribution for neighbour in self._loaded)}

    def of(self, distribution: str) -> list[_Neighbour]:
        """Return each wheel or installation of a distribution."""
        with self._lock:
            while self._unopened.get(distribution):
                self._loaded.append(
                    _from_wheel(self._stack.enter_context(open_wheel(self._unopened[distribution].pop(0))))
                )
            return [neighbour for neighbour in self._loaded if neighbour.distribution == distribution]

    def named(self) -> set[str]:
        """Return the distributions that `--with` gave."""
        return self._named

    def node(self, file: _File) -> Node | None:
        """Read a file as a binary, once. Return None if it is not one."""
        with self._lock:
            if file not in self._nodes:
                data = file.read()
                try:
                    images = read_images(data, Detail.SYMBOLS) if looks_like_binary(data) else ()
                except FormatError as error:
                    raise invalid_binary_error(file.label, error) from None
                folder, name = posixpath.split(file.place)
                self._nodes[file] = Node(name, file.label, file.place, folder, images, len(data)) if images else None
            return self._nodes[file]


class Dependencies:
    """Those of the neighbours that are installed along with one wheel."""

    def __init__(self, neighbours: Neighbours, wheel: Wheel, platform: Platform) -> None:
        self._neighbours = neighbours
        self._platform = platform
        self._wheel = wheel

    def was_given(self, distribution: str) -> bool:
        """Return whether the files of a distribution that the wheel requires could be looked into."""
        return any(neighbour.distribution == distribution for neighbour in self._required)

    def runs_code_on_import(self, package: str) -> bool:
        """Return whether a dependency's package imports anything, as it must if it is to load a library."""
        place = f"{places.SITE}/{package}/__init__.py"
        files = (file for neighbour in self._required for file in neighbour.files.get("__init__.py", ()))
        return any(file.read().find(b"import") >= 0 for file in files if file.place == place)

    def informed(self, link: Link, chain: Chain, platform: Platform) -> Link:
        """Return `link` with the library that a dependency has for it or, if none has, with what was learnt."""
        if link.kind in ("system", "interpreter"):
            return link
        if link.kind == "external":
            matches = self._matches([*self._required, *self._unrequired], link.need, chain, platform)
            return link._replace(target=next((node for _, node in matches), None))
        matches = self._matches(self._required, link.need, chain, platform)
        if link.provider:
            if not self.was_given(link.provider.distribution):
                return link
            place = platform.normalize_name(places.follow(places.SITE, link.provider.path))
            if target := next((node for _, node in matches if platform.normalize_name(node.place) == place), None):
                return link._replace(target=target)
            return Link(
                link.need, link.arch, "missing", rejected=(f"{link.provider.distribution} has no {link.provider.path}",)
            )
        searched = [platform.normalize_name(place) for place in platform.wheel_candidates(link.need, chain)]
        if found := sorted(matches, key=lambda match: platform.normalize_name(match[1].place) not in searched):
            neighbour, node = found[0]
            is_reachable = platform.normalize_name(node.place) in searched
            provider = Provider(neighbour.distribution, places.in_site_path(node.place))
            entry = None if is_reachable else chain[-1][0]
            return Link(link.need, link.arch, "provided", node, is_reachable, entry, provider)
        others = self._matches(self._unrequired, link.need, chain, platform)
        return link._replace(
            rejected=tuple(
                f"{node.location} is not from a dependency that installs with this wheel" for _, node in others
            ),
        )

    def links_below(self, links: Mapping[Node, Sequence[Link]], platform: Platform) -> dict[Node, tuple[Link, ...]]:
        """Return the links of the dependencies' binaries that `links` leads to, and of all that those load.

        They are matched by name: whether a dependency finds its own libraries is for its own check to say.
        """
        queue = [link.target for own in links.values() for link in own if link.target and link.target not in links]
        below: dict[Node, tuple[Link, ...]] = {}
        for node in queue:
            if node not in below:
                needs = ((need, image) for image in node.images for need in image.needs)
                below[node] = tuple(self._link_below(need, ((node, image),), platform) for need, image in needs)
                queue += [link.target for link in below[node] if link.target]
        return below

    def _link_below(self, need: Need, chain: Chain, platform: Platform) -> Link:
        image = chain[0][1]
        if kind := platform.outside_kind(need, image, image):
            return Link(need, image.arch, kind)
        matches = self._matches([*self._required, *self._unrequired], need, chain, platform)
        return Link(need, image.arch, "provided", next((node for _, node in matches), None))

    def _matches(
        self, neighbours: Sequence[_Neighbour], need: Need, chain: Chain, platform: Platform
    ) -> Iterator[tuple[_Neighbour, Node]]:
        """Yield the libraries of `neighbours` that have the needed name and are for the wheel's platform."""
        name = platform.file_name(need)
        for neighbour in neighbours:
            for file in neighbour.files.get(name.lower(), ()):
                is_named = platform.normalize_name(posixpath.basename(file.place)) == platform.normalize_name(name)
                node = self._neighbours.node(file) if is_named else None
                image = node.image(chain[0][1].arch) if node else None
                if (
                    node
                    and image
                    and platform.target.system.reads(image)
                    and not platform.objection(need, image, chain)
                ):
                    yield neighbour, node

    @cached_property
    def _required(self) -> list[_Neighbour]:
        """The neighbours that the wheel requires, or that those do. A plain folder may hold any dependency's files."""
        seen: set[str] = {canonicalize_name(self._wheel.name.distribution)}
        names = [name for name in requirements(self._wheel, self._markers) if name not in seen]
        found = self._neighbours.of("") if names else []
        for name in names:
            if name not in seen:
                seen.add(name)
                found += (neighbours := self._installed_of(name))
                names += sorted({required for neighbour in neighbours for required in neighbour.requires})
        return found

    def _installed_of(self, distribution: str) -> list[_Neighbour]:
        """Return the files of the newest release that the wheel's requirement and its Python allow."""
        if not (neighbours := self._neighbours.of(distribution)):
            return []
        from packaging.requirements import InvalidRequirement, Requirement

        specifiers = []
        for line in metadata_values(self._wheel.metadata_text(), "Requires-Dist"):
            with suppress(InvalidRequirement):
                if requirement_name(line) == distribution:
                    specifiers.append(Requirement(line).specifier)
        allowed: dict[Version, list[_Neighbour]] = {}
        for neighbour in neighbours:
            with suppress(InvalidVersion):
                version = Version(neighbour.version)
                is_allowed = not specifiers or any(one.contains(version, prereleases=True) for one in specifiers)
                ours, theirs = _one_python(self._wheel.name.abis), _one_python(neighbour.abis)
                if is_allowed and not (ours and theirs and ours != theirs):
                    allowed.setdefault(version, []).append(neighbour)
        return allowed[max(allowed)] if allowed else []

    @property
    def _markers(self) -> dict[str, str]:
        """The marker variables that are the same wherever the wheel is installed."""
        markers, architectures = dict(self._platform.markers), self._platform.target.architectures
        if len(architectures) == 1 and (
            machine := _MACHINES.get((self._platform.target.system.name, architectures[0]))
        ):
            markers["platform_machine"] = machine
        if match := re.match(r"cp3(\d+)", _one_python(self._wheel.name.abis)):
            markers["python_version"] = f"3.{match[1]}"
        return markers

    @cached_property
    def _unrequired(self) -> list[_Neighbour]:
        names = self._neighbours.named() - {canonicalize_name(self._wheel.name.distribution)}
        return [one for name in sorted(names) for one in self._neighbours.of(name) if one not in self._required]


def requirement_name(line: str) -> str:
    """Return the normalised name of the distribution that a line of Requires-Dist is for."""
    return canonicalize_name(re.split(r"[^\w.-]", line)[0])


def _one_python(abis: Sequence[str]) -> str:
    """Return the ABI tag of a wheel that is for one CPython, and otherwise an empty string."""
    return abis[0] if len(abis) == 1 and abis[0].startswith("cp") else ""


def _distribution_of(wheel: Path) -> str:
    return canonicalize_name(parse_name(wheel).distribution)


def _wheels_at(path: Path) -> list[Path]:
    return sorted(path.glob("*.whl")) if path.is_dir() else [path]


def _in_folder(path: Path) -> list[_Neighbour]:
    """Return the distributions that are installed in a folder or, if it has none and no wheels, the folder itself."""
    if not path.is_dir():
        if not path.is_file() or path.suffix != ".whl":
            hint = "Give `--with` a dependency's wheel, a folder of wheels, or a site-packages."
            raise problem("io", path, "is neither a wheel nor a folder", hint)
        return []
    from importlib.metadata import distributions

    sites = [path, *path.glob("lib/python*/site-packages"), *path.glob("Lib/site-packages")]
    found = []
    for installed in distributions(path=list(map(str, sites))):
        files = (_on_disk(str(file), Path(str(file.locate()))) for file in installed.files or ())
        found.append(
            _neighbour(installed.metadata["Name"] or "", installed.version or "", (), installed.requires or [], files)
        )
    if found or any(path.glob("*.whl")):
        return found
    plain = (_on_disk(file.relative_to(path).as_posix(), file) for file in walk_files(path, lambda _: False))
    return [_neighbour("", "", (), [], plain)]


def _on_disk(site_path: str, path: Path) -> _File:
    # RECORD may list a file that has since been removed.
    return _File(places.follow(places.SITE, site_path), os.path.normpath(path), partial(_read_if_present, path))


def _read_if_present(path: Path) -> Buffer:
    return map_file(str(path)) if path.is_file() else b""


def _from_wheel(wheel: Wheel) -> _Neighbour:
    archive = wheel.archive
    files = (
        _File(wheel.place_of(name), f"{name} of {archive.path.name}", partial(archive.read, member))
        for name, member in archive.members.items()
    )
    requires = metadata_values(wheel.metadata_text(), "Requires-Dist")
    return _neighbour(wheel.name.distribution, wheel.name.version, wheel.name.abis, requires, files)


def _neighbour(
    distribution: str, version: str, abis: tuple[str, ...], requires: Sequence[str], files: Iterator[_File]
) -> _Neighbour:
    by_name: dict[str, list[_File]] = {}
    for file in files:
        by_name.setdefault(posixpath.basename(file.place).lower(), []).append(file)
    required = frozenset(map(requirement_name, requires))
    return _Neighbour(canonicalize_name(distribution), version, abis, required, by_name)
