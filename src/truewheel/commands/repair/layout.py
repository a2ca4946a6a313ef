"""Decides where every binary goes, and under what name."""

import posixpath
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from truewheel.commands.repair.names import Names
from truewheel.commands.repair.openings import Openings
from truewheel.commands.repair.programs import moved_place
from truewheel.commands.repair.ties import Ties
from truewheel.errors import Finding, TruewheelError, new_finding, problem
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import reach
from truewheel.platforms.auditing import openers, opens_libraries
from truewheel.platforms.base import Placement, Platform
from truewheel.util.pieces import Buffer
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


class Layout(NamedTuple):
    """Where the binaries go."""

    placements: list[Placement]  # First the wheel's own, then the copies.
    left_to_python: list[Node]  # The wheel's libraries that stay out of the loader's reach. See `_left_to_python`.
    findings: list[Finding]


def lay_out(
    wheel: Wheel,
    graph: Graph,
    platform: Platform,
    read: Callable[[Node], Buffer],
    no_rename: Sequence[str],
    moved: Set[Node],
) -> Layout:
    """Place every binary. Those in `moved` leave the scripts folder."""
    return _Placer(wheel, graph, platform, read, no_rename).run(moved)


def _left_to_python(graph: Graph, platform: Platform) -> dict[tuple[Node, Link], Node]:
    """Return the extensions' links that only a copy could mend, and that the package's own code may have mended.

    A copy would be loaded in the library's stead, away from its plugins and data, so these are left as they are.
    """
    links = {
        (user, link): library
        for user, link, library in _out_of_reach(graph, platform)
        if user.is_extension and not link.need.delayed  # A delay-load ignores the folders that Python adds.
    }
    return links if links and platform.search_widener else {}


def _out_of_reach(graph: Graph, platform: Platform) -> Iterator[tuple[Node, Link, Node]]:
    """Yield each user, link and library of the wheel that the loader does not find, and cannot be led to."""
    for node, link in graph.all_links("wheel"):
        if link.target and not link.reachable and not platform.can_reach(node, node.place, link.target.place):
            yield node, link, link.target


class _Placer:
    """The state of one walk over the graph, which places each binary and then what it needs."""

    def __init__(
        self, wheel: Wheel, graph: Graph, platform: Platform, read: Callable[[Node], Buffer], no_rename: Sequence[str]
    ) -> None:
        self._wheel = wheel
        self._graph = graph
        self._platform = platform
        self._no_rename = no_rename
        self._ties = Ties(wheel, graph, platform, read)
        self._openings = Openings(graph, platform, read)
        self._own_names = {node.name for node in graph.links if node.in_wheel}
        self._linked = {link.target for _, link in graph.all_links("host")}
        self._left = _left_to_python(graph, platform)
        # They are found together with what lies beside them, however the package does it.
        self._keep_own_folder = set(reach.reached(reach.downward(graph), self._left.values()))
        # The wheel's libraries whose users get copies. The originals lose the search paths that they inherited.
        unreached = (
            library for user, link, library in _out_of_reach(graph, platform) if (user, link) not in self._left
        )
        self._displaced = set(reach.reached(reach.downward(graph), unreached))
        self._spares = [
            (link.target, folder)
            for node, links in graph.links.items()
            if node.in_wheel
            for folder in platform.spare_folders(node, links)
            for link in links
            if link.target
        ]
        # A spare copy answers to the name of the one that is linked, so the name must not depend on the folder.
        spared = {library for library, _ in self._spares}
        self._names = Names(wheel, graph, platform, read, lambda node: node in spared or self._must_keep_name(node))
        self._copies: dict[tuple[Node, str], str] = {}
        # Compared without case, as macOS and Windows will.
        self._taken: dict[str, Node | None] = {wheel.place_of(name).lower(): None for name in wheel.archive.members}
        self._queue: deque[tuple[Node, str, str]] = deque()  # A binary, its place, and the folder for its copies.
        self._included: dict[str, list[str]] = {}  # The places of the included libraries, by the folder for copies.
        self._aliases: list[Placement] = []

    def run(self, moved: Set[Node]) -> Layout:
        """Place the wheel's own binaries, and every copy that they lead to."""
        for node in self._graph.links:
            if node.in_wheel:
                place = moved_place(self._wheel, node.place) if node in moved else node.place
                folder = node.folder if node in self._keep_own_folder else self._platform.bundle_folder(node, place)
                self._queue.append((node, place, folder))
        findings = [*dict.fromkeys(self._place_spares()), *self._openings.findings(self._must_keep_name)]
        for folder in dict.fromkeys([*self._folders_for_python(), *self._platform.preload_folders(self._graph)]):
            self._included[folder] = list(self._place_included(folder))
        placements = []
        while self._queue:
            node, place, folder = self._queue.popleft()
            links = tuple((link, self._target(node, place, link, folder)) for link in self._graph.links[node])
            if folder not in self._included and self._may_open(node):
                self._included[folder] = list(self._place_included(folder))
            included = [*self._included.get(folder, ()), *self._plugins_of_namesake(node)]
            reachable = tuple(path for path in included if self._platform.can_reach(node, place, path))
            placements.append(Placement(node, place, links, reachable))
        return Layout([*placements, *self._aliases], list(dict.fromkeys(self._left.values())), findings)

    def _place_spares(self) -> Iterator[Finding]:
        """Plan the spare copies, and report those that would not work."""
        for library, folder in self._spares:
            if library.in_wheel and self._has_already(folder, library):
                continue
            if library.in_wheel and (ties := self._ties.of(library)):
                cause = (
                    "will not be found for a plugin that is opened with a plain LoadLibrary from another folder, "
                    f"and a copy there could not open {ties[0].member}"
                )
                hint = "Open the plugin with LoadLibraryEx and `LOAD_WITH_ALTERED_SEARCH_PATH`."
                yield new_finding("unreachable-library", library.location, cause, hint, severity="warning")
            else:
                self._copy(library, folder)

    def _has_already(self, folder: str, library: Node) -> bool:
        """Return whether one of the wheel's libraries lies in `folder`, or is loaded with a binary that does.

        A spare copy would be loaded in its stead, and would not find the files that lie beside the original.
        """
        return bool(self._wheel.member_at(f"{folder}/{library.name}")) or library in self._loaded_from[folder]

    @cached_property
    def _loaded_from(self) -> dict[str, set[Node]]:
        """For each folder that is to get spare copies, all that its extensions and programs load."""
        edges = reach.downward(self._graph)
        starts = [root for root in self._graph.roots if root.is_extension or root.is_program]
        folders = {folder for _, folder in self._spares}
        return {
            folder: set(reach.reached(edges, [one for one in starts if one.folder == folder])) for folder in folders
        }

    def _plugins_of_namesake(self, node: Node) -> list[str]:
        """Return the places of the libraries that the wheel's own build of a bundled library would have found."""
        namesake = None if node.in_wheel or node.name not in self._own_names else self._own_namesake(node)
        if not namesake or not opens_libraries(node):
            return []
        return [root.place for root in self._ties.on_run_path(namesake)]

    def _may_open(self, node: Node) -> bool:
        """Return whether a binary gets the included libraries near it. Beside other code, a program must open some."""
        if not self._graph.included or node in self._openers or (node.in_wheel and not node.is_program):
            return True
        return all(root.is_program for root in self._graph.roots if root.in_wheel)

    @cached_property
    def _openers(self) -> set[Node]:
        return set(openers(reach.downward(self._graph)))

    def _folders_for_python(self) -> list[str]:
        """Return a folder for the included libraries if Python code opens them, though no binary may be near it."""
        code = self._platform.target.python_code
        for name, node in self._requests():
            for place in filter(places.in_site, map(self._wheel.place_of, code.openers_by_name(name))):
                return [self._platform.bundle_folder(node, place)]
        return []

    def _requests(self) -> list[tuple[str, Node]]:
        """Return each name by which a library is opened, with that library: what `--include` gave, or code shows."""
        requests = [(node.name, node) for node in self._graph.included]
        if self._platform.has_aliases:
            requests += self._openings.opened_by_python
        return list(dict.fromkeys([*requests, *self._graph.aliases.items()]))

    def _place_included(self, folder: str) -> Iterator[str]:
        """Yield a place for each name by which an included library is opened."""
        for name, node in self._requests():
            place = node.place if node.in_wheel else self._copy(node, folder)
            is_renamed = name == node.name and posixpath.basename(place) != name and not node.in_wheel
            # Under a system library's name, even an alias would answer for the system's.
            if is_renamed and (not self._platform.has_aliases or self._is_system_name(name)):
                yield place
                continue
            if posixpath.basename(place) != name:
                place = self._alias(node, f"{folder}/{name}", place)
            yield place
            if (
                places.in_site(place)
                and places.in_site(folder)
                and (files := self._platform.preloaders(name, self._graph))
            ):
                self._alias(node, f"{folder}/open-{name}", place, files)

    def _alias(self, node: Node, place: str, original: str, loaded_by: tuple[str, ...] = ()) -> str:
        """Plan another name for the library at `original`, unless an earlier repair has made it. Return `place`."""
        if place.lower() not in self._taken:
            self._taken[place.lower()] = node
            if self._platform.has_aliases:
                self._aliases.append(Placement(node, place, (), (), original, loaded_by))
            else:
                self._queue.append((node, place, posixpath.dirname(place)))
        elif self._taken[place.lower()] not in (None, node):
            raise _name_clash(node, posixpath.basename(place))
        return place

    def _target(self, node: Node, place: str, link: Link, folder: str) -> str | None:
        """Return the place that `link` will lead to, copying its library if need be. None leaves it to the system."""
        if link.provider:
            provided = places.follow(places.SITE, link.provider.path)
            if not places.in_site(place) and places.in_site(provided):
                cause = (
                    f"needs {link.need.name} from {link.provider.distribution}, but is not installed in site-packages"
                )
                raise problem("unreachable", node.location, cause, "Move it into a package.")
            return provided
        if not link.target:
            return None
        if link.target.in_wheel:
            if "/" in link.need.name and (namesake := self._own_namesake(link.target)):
                cause = f"is linked by its path, and by its name would be mistaken for {namesake.location}"
                raise problem("name-clash", link.target.location, cause, "Give each a name of its own.")
            stays_linked = link.reachable and place == node.place and node not in self._displaced
            if stays_linked or (node, link) in self._left or self._platform.can_reach(node, place, link.target.place):
                return link.target.place
            self._require_untied(link.target, node)
        elif link.target.name in self._own_names:
            self._require_no_lost_data(link.target, node)
        return self._copy(link.target, folder)

    def _require_untied(self, library: Node, user: Node) -> None:
        """Raise if a copy of the wheel's `library` would lose the way to a file that it may open."""
        if tie := next((tie for tie in self._ties.of(library) if tie.plugin is not user), None):
            cause = f"needs a copy of {library.location}, which could no longer open {tie.member} {tie.way}"
            raise problem("unreachable", user.location, cause, "Move it into the package that holds the two.")

    def _require_no_lost_data(self, library: Node, user: Node) -> None:
        """Raise if a library of this machine would miss the files that the wheel has beside its own build of it."""
        if (namesake := self._own_namesake(library)) and (data := self._ties.data_of_namesake(library, namesake)):
            other_build = f"{library.location}, another build of {namesake.location}"
            cause = f"links {other_build}, whose copy could not open {data[0]}"
            raise problem("name-clash", user.location, cause, "Link every binary against the same copy.")

    def _copy(self, node: Node, folder: str) -> str:
        """Return the place of the copy of `node` in `folder`, planning the copy on first use."""
        if (node, folder) not in self._copies:
            self._copies[node, folder] = self._free_place(node, folder)
        return self._copies[node, folder]

    def _free_place(self, node: Node, folder: str) -> str:
        """Choose a place in `folder` that no different file has, and queue the copy if it is new."""
        is_renamed = self._platform.renames_libraries and not self._must_keep_name(node)
        place = f"{folder}/{self._names.first_choice(node, folder) if is_renamed else node.name}"
        # The loader would find the wheel's own file of that name first, or have it loaded already.
        if not is_renamed and node in self._linked and (namesake := self._own_namesake(node)):
            cause = f"must keep its name, which the wheel's {namesake.location} has too"
            raise problem("name-clash", node.location, cause, "Link every binary against the same copy.")
        if place.lower() in self._taken and not self._is_same(node, self._taken[place.lower()]):
            if self._must_keep_name(node):
                raise _name_clash(node, node.name)
            place = f"{folder}/{self._names.second_choice(node)}"
        if place.lower() not in self._taken:
            self._taken[place.lower()] = node
            self._queue.append((node, place, folder))
        return place

    def _must_keep_name(self, node: Node) -> bool:
        """Tell whether a library is the wheel's own, is opened by its name, or matches `--no-rename`.

        One that is also linked, by the name of a system library or a runtime, would give way under that name to any
        other copy in the process.
        """
        key = self._platform.normalize_name
        if not node.in_wheel and self._platform.must_rename(node):
            return False
        if node.in_wheel or any(fnmatchcase(key(node.name), key(glob)) for glob in self._no_rename):
            return True
        is_opened = not self._platform.has_aliases and (node.name, node) in self._openings.opened_by_python
        if node not in self._graph.included and not is_opened:
            return False
        return not (node in self._linked and (self._is_system_name(node.name) or self._platform.is_runtime(node.name)))

    def _own_namesake(self, node: Node) -> Node | None:
        """Return the wheel's own, different library of the same name, where a process shares libraries by name."""
        if not self._platform.renames_libraries:
            return None
        namesakes = (other for other in self._graph.links if other.in_wheel and other.name == node.name)
        return next((other for other in namesakes if not self._is_same(node, other)), None)

    def _is_system_name(self, name: str) -> bool:
        return self._platform.loaded_kind(name, [name]) == "system"

    def _is_same(self, node: Node, other: Node | None) -> bool:
        return other is not None and self._names.digest(node) == self._names.digest(other)


def _name_clash(node: Node, name: str) -> TruewheelError:
    cause = f"must keep its name, but the wheel gets a different {name} in the same folder"
    return problem("name-clash", node.location, cause, "Link every binary against the same copy.")
