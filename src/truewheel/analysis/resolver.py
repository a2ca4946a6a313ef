"""Builds the dependency graph by simulating the target's dynamic loader.

Each root, such as an extension module or a program, is loaded in turn. Each need on the way is linked to the first of
these that answers it:

1. A library that this root has loaded already.
2. A file in the wheel, at a place where the loader looks.
3. Something that is never bundled: the system, Python, an external, or another distribution that an earlier repair
   recorded.
4. A file of that name elsewhere in the wheel, which a repair can make reachable.
5. A file on this machine, which a repair can bundle.

Where a loader looks, and what a system provides, is for the `Platform` to say (platforms/base.py).
"""

import itertools
import logging
import os
import posixpath
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from truewheel.analysis.installed import InstalledDistributions
from truewheel.binary import looks_like_binary, read_images
from truewheel.binary.image import Image, Need
from truewheel.errors import FormatError, TruewheelError, problem
from truewheel.errors.hints import DATA, LIB_PATH, Hint, Option
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.base import Chain, HostSearch, Platform
from truewheel.platforms.sysroot import real_path
from truewheel.results import LinkKind
from truewheel.util import limits
from truewheel.util.files import map_file
from truewheel.wheel import places
from truewheel.wheel.manifest import Manifest

_log = logging.getLogger("truewheel.search")
_OUTCOMES = {
    "system": "provided by the system",
    "external": "external, so users' machines must provide it",
    "interpreter": "provided by Python",
    "absent": "not found, but optional",
    "missing": "not found",
}


def resolve(nodes: Sequence[Node], platform: Platform, external: Sequence[str], host: HostSearch | None) -> Graph:
    """Find what satisfies each need of each binary. With no `host`, nothing on this machine is looked at."""
    return _Resolver(nodes, platform, external, host).run()


def is_external(platform: Platform, need: Need, external: Sequence[str]) -> bool:
    """Return whether the user has declared `need` external, now or in an earlier repair."""
    key, wheel = platform.normalize_name, platform.target.wheel
    names = {key(platform.file_name(need)), key(need.name)}
    if wheel and names & set(map(key, wheel.manifest.external)):
        return True
    globs = list(external)
    if wheel:
        globs += wheel.manifest.external_globs
    return any(fnmatchcase(name, key(glob)) for glob in globs for name in names)


def invalid_binary_error(file: str, error: FormatError) -> TruewheelError:
    """Return the error for a file that starts like a binary but cannot be read as one."""
    hint = Hint("Build or copy it again. If it is payload that is never loaded, say so with ", DATA, ".")
    return problem("bad-binary", file, f"is not a valid binary: {error}", hint)


def host_node(name: str, path: str, real: str) -> Node | None:
    """Read a file on this machine as a node, or return None if it is not a binary.

    `path` is how it was reached, and `real` is that path with its symlinks resolved.
    """
    data = map_file(real)
    try:
        images = read_images(data) if looks_like_binary(data) else ()
    except FormatError as error:
        raise invalid_binary_error(path, error) from None
    if not images:
        return None
    folder = os.path.dirname(os.path.abspath(path))
    return Node(name, location=real, place="", folder=folder, images=images, size=len(data))


class _Resolver:
    """The state of one call of `resolve`. The methods follow in the order in which they are used."""

    def __init__(
        self, nodes: Sequence[Node], platform: Platform, external: Sequence[str], host: HostSearch | None
    ) -> None:
        self._inputs = nodes
        self._platform = platform
        self._external = external
        self._searches_host = host is not None
        self._host = host or HostSearch()
        self._wheel = platform.target.wheel
        self._manifest = self._wheel.manifest if self._wheel else Manifest()
        self._installed = InstalledDistributions(self._host.lib_path)
        self._by_place = {platform.normalize_name(node.place): node for node in nodes if node.in_wheel}
        self._by_name: dict[str, list[Node]] = {}  # By file name and by soname.
        for node in nodes:
            self._index(node)
        # By real path, so that each file is read once. None for one that is not a binary.
        self._host_nodes: dict[str, Node | None] = {node.location: node for node in nodes if not node.in_wheel}
        # Each node's links, by architecture and need.
        self._links: dict[Node, dict[tuple[str, Need], Link]] = {node: {} for node in nodes}
        self._parents: dict[Node, Node] = {}
        self._visited: set[Node] = set()

    def run(self) -> Graph:
        """Load every root, and return the graph of all that they reach."""
        included = [node for entry in self._host.include for node in self._find_included(entry)]
        nodes = list(dict.fromkeys([*self._inputs, *included]))
        needed_names = {self._name_key(need) for node in nodes for image in node.images for need in image.needs}
        entry_points = [node for node in nodes if node.is_extension or node.is_program]
        never_needed = [node for node in nodes if not needed_names & self._names(node)]
        certain_roots = {*entry_points, *never_needed}

        # A library that something needs goes last, and is a root only if nothing has reached it by then. That way
        # it is loaded as it really will be, with the run paths that it inherits.
        roots = []
        for node in dict.fromkeys([*entry_points, *never_needed, *nodes]):
            if node in certain_roots or node not in self._visited:
                roots.append(node)
                self._parents.pop(node, None)
                for image in node.images:
                    self._load(node, image)
        links = {node: tuple(links.values()) for node, links in self._links.items()}
        return Graph(links, tuple(roots), tuple(included), self._parents)

    def _load(self, root: Node, root_image: Image) -> None:
        """Link every need that loading `root` leads to.

        As in all three systems' loaders, the walk is breadth first, and a name that is already loaded wins.
        """
        loaded = {
            self._platform.normalize_name(name): root
            for name in self._platform.loaded_names(Need(root.name), root_image)
        }
        queue: deque[Chain] = deque([((root, root_image),)])
        queued = {root}
        self._visited.add(root)
        while queue:
            chain = queue.popleft()
            node, image = chain[0]
            if len(chain) > limits.GRAPH_DEPTH:
                cause = f"its dependencies nest deeper than {limits.GRAPH_DEPTH:,}, which is past truewheel's limit"
                raise problem("past-limit", root.location, cause, "Shorten the chain of libraries that it loads.")
            links = self._links.setdefault(node, {})
            for need in image.needs:
                earlier = links.get((image.arch, need))
                link = links[image.arch, need] = self._link(need, chain, loaded, earlier)
                if link is not earlier:
                    _log_step(need, chain, _outcome(link))
                target = link.target
                if not target or not (target_image := target.image(image.arch)):
                    continue
                for name in self._platform.loaded_names(need, target_image):
                    loaded.setdefault(self._platform.normalize_name(name), target)
                if target not in self._visited:
                    self._visited.add(target)
                    self._parents[target] = node
                if target not in queued:
                    queued.add(target)
                    queue.append(((target, target_image), *chain))

    def _link(self, need: Need, chain: Chain, loaded: dict[str, Node], earlier: Link | None) -> Link:
        """Return the link for one need. `earlier` is the link that it got under another root, if any.

        A file that several roots load keeps its first answer, but that must be reachable from each of them.
        """
        (_, image), (_, root_image) = chain[0], chain[-1]
        if earlier and earlier.kind == "interpreter" and root_image.is_program:
            earlier = None  # Python provides its libraries to extensions, but not to a program.
        if earlier and not _depends_on_root(earlier):
            return earlier
        target = loaded.get(self._platform.normalize_name(need.name)) or self._find_in_wheel(need, chain)
        if earlier and earlier.kind == "wheel":
            return earlier if target else replace(earlier, reachable=False)
        if target:
            return Link(need, image.arch, "wheel" if target.in_wheel else "host", target)
        return self._never_bundled_link(need, chain) or self._find_elsewhere(need, chain)

    def _find_in_wheel(self, need: Need, chain: Chain) -> Node | None:
        """Return the file that the loader would find in the installed wheel, if there is one."""
        _, image = chain[0]
        for place in self._platform.wheel_candidates(need, chain):
            node = self._by_place.get(self._platform.normalize_name(place))
            if node and node.image(image.arch):
                return node
            _log_step(need, chain, f"{places.in_site_path(place)} is not in the wheel")
        return None

    def _never_bundled_link(self, need: Need, chain: Chain) -> Link | None:
        """Return a link if the system, Python, the user or another distribution provides the library."""
        (_, image), (_, root_image) = chain[0], chain[-1]
        key = self._name_key(need)
        # `--include` bundles a library even if the system provides it.
        is_included = key in {self._platform.normalize_name(os.path.basename(entry)) for entry in self._host.include}
        kind = None if is_included else self._platform.outside_kind(need, image, root_image)
        if kind == "system" and self._platform.is_overridden(need, self._host):
            kind = None
        # A program may embed the user's Python, if the maintainer declares that external.
        embeds_python = kind == "interpreter" and root_image.is_program
        if (kind is None or embeds_python) and is_external(self._platform, need, self._external):
            kind = "external"
        if kind:
            return Link(need, image.arch, kind)
        if provider := self._manifest.provided.get(key):
            return Link(need, image.arch, "provided", provider=provider)
        return None

    def _find_elsewhere(self, need: Need, chain: Chain) -> Link:
        """Look where the installed wheel's loader would not: in the rest of the wheel, then on this machine."""
        node, image = chain[0]
        name = self._platform.file_name(need)
        same_name = self._by_name.get(self._name_key(need), ())
        candidates = [other for other in same_name if other.image(image.arch) and other is not node]
        closest = max(candidates, key=lambda candidate: _closeness(node, candidate, name), default=None)
        # A file that has only the soname in common with the need, such as a test's mock, is the last resort.
        if not closest or _stem(closest.name) != _stem(name):
            provided = [path for dist in self._host.provided_by for path in self._installed.files_named(dist, name)]
            link = self._search_host(need, chain, try_first=provided)
            if not closest or link.kind not in ("missing", "absent"):
                return link
        return Link(need, image.arch, "wheel" if closest.in_wheel else "host", closest, reachable=False)

    def _search_host(self, need: Need, chain: Chain, try_first: list[str]) -> Link:
        """Search this machine for a library. If none will do, the link records where the search looked."""
        _, image = chain[0]
        not_found: LinkKind = "absent" if need.optional else "missing"
        if not self._searches_host:
            folders = map(posixpath.dirname, self._platform.wheel_candidates(need, chain))
            return Link(need, image.arch, not_found, searched=_unique(folders))
        searched, rejected = [], []
        for path in itertools.chain(try_first, self._platform.host_candidates(need, chain, self._host)):
            searched.append(os.path.dirname(path))
            # Inside a sysroot, only `_try_file` can follow a symlink.
            may_exist = self._host.sysroot or os.path.lexists(path)
            result = self._try_file(need, path, image.arch, chain) if may_exist else None
            if isinstance(result, Node):
                return self._host_link(need, image.arch, result, path)
            if result:
                rejected.append(f"{path} ({result})")
                _log_step(need, chain, f"{path} is skipped: {result}")
            else:
                _log_step(need, chain, f"{path} does not exist")
        return Link(need, image.arch, not_found, searched=_unique(searched), rejected=_unique(rejected))

    def _try_file(self, need: Need, path: str, arch: str, chain: Chain) -> Node | str | None:
        """Return the library at `path`, or the reason why that file will not do, or None if there is no file."""
        real = real_path(self._host.sysroot, path)
        if real not in self._host_nodes:
            if not os.path.isfile(real):
                return None
            node = host_node(self._platform.file_name(need), path, real)
            # Slices that the wheel is not for must not add needs of their own.
            wanted = node and tuple(i for i in node.images if i.arch in self._platform.target.architectures)
            self._host_nodes[real] = replace(node, images=wanted) if node and wanted else node
        node = self._host_nodes[real]
        if node is None or not self._platform.target.system.reads(node.images[0]):
            return "not a library for this system"
        if not (image := node.image(arch)):
            return f"it is for {' and '.join(image.arch for image in node.images)}, not {arch}"
        return self._platform.objection(need, image, chain) or node

    def _host_link(self, need: Need, arch: str, node: Node, path: str) -> Link:
        """Return the link to a library on this machine, which is bundled unless its path says otherwise.

        The path may match an `--external` pattern, or belong to another installed distribution.
        """
        key, paths = self._platform.normalize_name, (os.path.abspath(path), node.location)
        path_globs = [glob for glob in self._external if "/" in glob]
        if any(fnmatchcase(key(one), key(glob)) for glob in path_globs for one in paths):
            return Link(need, arch, "external")
        owner = self._installed.owner(os.path.abspath(path)) or self._installed.owner(node.location)
        if owner and not (self._wheel and owner.distribution == canonicalize_name(self._wheel.name.distribution)):
            return Link(need, arch, "provided", provider=owner)
        return Link(need, arch, "host", node)

    def _find_included(self, entry: str) -> list[Node]:
        """Find the library that one `--include` names, for each architecture. `entry` is a file name or a path."""
        name = os.path.basename(entry)
        if present := [
            node for node in self._by_name.get(self._platform.normalize_name(name), ()) if node.name == name
        ]:
            return present
        # Nothing links it, so it is searched for as if the first binary opened it.
        opener = self._inputs[0]
        nodes = []
        for image in opener.images:
            link = None
            if name == entry or os.path.isfile(entry):
                link = self._search_host(Need(name, delayed=True), ((opener, image),), try_first=[entry])
            if not link or not link.target:
                raise _include_not_found(entry, image.arch, link)
            nodes.append(link.target)
            self._index(link.target)
        return nodes

    def _index(self, node: Node) -> None:
        for name in self._names(node):
            self._by_name.setdefault(name, []).append(node)

    def _names(self, node: Node) -> set[str]:
        return set(map(self._platform.normalize_name, self._platform.own_names(node)))

    def _name_key(self, need: Need) -> str:
        return self._platform.normalize_name(self._platform.file_name(need))


def _depends_on_root(link: Link) -> bool:
    """Return whether another root, with other run paths and other libraries loaded, could change this link."""
    return link.kind == "missing" or (link.kind == "wheel" and link.reachable)


def _closeness(user: Node, candidate: Node, name: str) -> tuple[bool, int, bool, int]:
    """Rank a file that answers to `name`: by a like file name, a folder near `user`, the exact name, a short path."""
    shared_folders = len(posixpath.commonprefix([user.folder.split("/"), candidate.folder.split("/")]))
    return _stem(candidate.name) == _stem(name), shared_folders, candidate.name == name, -candidate.folder.count("/")


def _include_not_found(entry: str, arch: str, link: Link | None) -> TruewheelError:
    cause = f"was not found for {arch}"
    if link:
        if link.searched:
            cause += f"; looked in {', '.join(filter(None, link.searched))}"
        cause += "".join(f"\nskipped: {file}" for file in link.rejected)
    include = Option("--include", placeholder="PATH")
    hint = Hint("Give the library's path, with ", include, ", or add its folder with ", LIB_PATH, ".")
    return problem("missing-library", entry, cause, hint)


def _log_step(need: Need, chain: Chain, step: str) -> None:
    """Log one step of a search, for `-vv`. Each line stands alone, since wheels may be searched side by side."""
    _log.debug("%s, for %s: %s", need.name, chain[0][0].name, step)


def _outcome(link: Link) -> str:
    """Describe how a search ended, for `-vv`."""
    if link.target and link.target.in_wheel:
        where = f"found in the wheel at {link.target.location}"
        return where if link.reachable else f"{where}, where the loader does not look"
    if link.target:
        return f"found at {link.target.location}"
    if link.provider:
        return f"provided by the distribution {link.provider.distribution}"
    return _OUTCOMES[link.kind]


def _stem(name: str) -> str:
    """Return what a library's file name, soname and symlinks share: libfoo, for libfoo.so.1 or libfoo-2.dylib."""
    return re.split(r"[.-]", name.lower())[0]


def _unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
