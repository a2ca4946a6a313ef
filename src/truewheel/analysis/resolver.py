"""Builds the graph by loading every entry point on paper, as the target's loader would."""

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
from truewheel.binary.image import Need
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
    """Whether the user said so, now or in an earlier repair."""
    key, wheel = platform.key, platform.target.wheel
    names = {key(platform.file_name(need)), key(need.name)}
    if wheel and names & set(map(key, wheel.manifest.external)):
        return True
    globs = (*external, *(wheel.manifest.external_globs if wheel else ()))
    return any(fnmatchcase(name, key(glob)) for glob in globs for name in names)


def unreadable(file: str, error: FormatError) -> TruewheelError:
    hint = Hint("Build or copy it again. If it is payload that is never loaded, say so with ", DATA, ".")
    return problem("bad-binary", file, f"is not a valid binary: {error}", hint)


def host_node(name: str, path: str, real: str) -> Node | None:
    """None if the file is not a binary. `path` is how it was reached, `real` where its bytes are."""
    data = map_file(real)
    try:
        images = read_images(data) if looks_like_binary(data) else ()
    except FormatError as error:
        raise unreadable(path, error) from None
    return Node(name, real, "", os.path.dirname(os.path.abspath(path)), images, len(data)) if images else None


class _Resolver:
    def __init__(
        self, nodes: Sequence[Node], platform: Platform, external: Sequence[str], host: HostSearch | None
    ) -> None:
        self._own = nodes
        self._platform = platform
        self._external = external
        self._searches_host = host is not None
        self._host = host or HostSearch()
        self._wheel = platform.target.wheel
        self._manifest = self._wheel.manifest if self._wheel else Manifest()
        self._installed = InstalledDistributions(self._host.lib_path)
        self._by_place = {platform.key(node.place): node for node in nodes if node.in_wheel}
        self._by_name: dict[str, list[Node]] = {}
        for node in nodes:
            self._index(node)
        self._host_nodes: dict[str, Node | None] = {node.location: node for node in nodes if not node.in_wheel}
        self._links: dict[Node, dict[tuple[str, Need], Link]] = {node: {} for node in nodes}
        self._parents: dict[Node, Node] = {}
        self._visited: set[Node] = set()

    def run(self) -> Graph:
        included = [node for name in self._host.include for node in self._include(name)]
        everything = list(dict.fromkeys([*self._own, *included]))
        needed = {self._name_key(need) for node in everything for image in node.images for need in image.needs}
        # What something else loads goes last: by then it has been reached that way, with inherited paths.
        entry_points = [node for node in everything if node.is_extension or node.is_program]
        unasked = [node for node in everything if not needed & self._names(node)]
        always = {*entry_points, *unasked}
        roots = []
        for node in dict.fromkeys([*entry_points, *unasked, *everything]):
            if node in always or node not in self._visited:
                roots.append(node)
                self._parents.pop(node, None)
                for image in node.images:
                    self._load(((node, image),))
        links = {node: tuple(links.values()) for node, links in self._links.items()}
        return Graph(links, tuple(roots), tuple(included), self._parents)

    def _load(self, start: Chain) -> None:
        """Breadth first, and a name that is already loaded wins, as in all three loaders."""
        root, root_image = start[0]
        loaded = {self._platform.key(name): root for name in self._platform.loaded_names(Need(root.name), root_image)}
        queue, queued = deque([start]), {root}
        self._visited.add(root)
        while queue:
            chain = queue.popleft()
            node, image = chain[0]
            if len(chain) > limits.GRAPH_DEPTH:
                cause = f"its dependencies nest deeper than {limits.GRAPH_DEPTH:,}, which is past truewheel's limit"
                raise problem("past-limit", root.location, cause, "Link fewer libraries in a row.")
            known = self._links.setdefault(node, {})
            for need in image.needs:
                earlier = known.get((image.arch, need))
                link = known[image.arch, need] = self._link(need, chain, loaded, earlier)
                if link is not earlier:
                    _trace(need, chain, _outcome(link))
                target_image = link.target and link.target.image(image.arch)
                if not link.target or not target_image:
                    continue
                for name in self._platform.loaded_names(need, target_image):
                    loaded.setdefault(self._platform.key(name), link.target)
                if link.target not in self._visited:
                    self._visited.add(link.target)
                    self._parents[link.target] = node
                if link.target not in queued:
                    queued.add(link.target)
                    queue.append(((link.target, target_image), *chain))

    def _link(self, need: Need, chain: Chain, loaded: dict[str, Node], earlier: Link | None) -> Link:
        """A file that several entry points load keeps its first answer, but must be reachable from each."""
        if earlier and earlier.kind == "interpreter" and chain[-1][1].is_program:
            earlier = None  # What Python brings to its extensions, it does not bring to a program.
        if earlier and earlier.kind != "missing" and not (earlier.kind == "wheel" and earlier.reachable):
            return earlier
        arch = chain[0][1].arch
        found = loaded.get(self._platform.key(need.name)) or self._reachable(need, chain)
        if earlier and earlier.kind == "wheel":
            return earlier if found else replace(earlier, reachable=False)
        if found:
            return Link(need, arch, "wheel" if found.in_wheel else "host", found)
        return self._unreachable(need, chain)

    def _reachable(self, need: Need, chain: Chain) -> Node | None:
        for place in self._platform.wheel_candidates(need, chain):
            node = self._by_place.get(self._platform.key(place))
            if node and node.image(chain[0][1].arch):
                return node
            _trace(need, chain, f"{places.in_site_path(place)} is not in the wheel")
        return None

    def _unreachable(self, need: Need, chain: Chain) -> Link:
        """What to make of a need that the installed wheel does not satisfy as it is."""
        (node, image), root = chain[0], chain[-1][1]
        name, key = self._platform.file_name(need), self._name_key(need)
        is_included = key in {self._platform.key(os.path.basename(entry)) for entry in self._host.include}
        kind = None if is_included else self._platform.outside_kind(need, image, root)
        # A program may embed the user's Python, if the maintainer says so.
        if (kind is None or (kind == "interpreter" and root.is_program)) and is_external(
            self._platform, need, self._external
        ):
            kind = "external"
        if kind:
            return Link(need, image.arch, kind)
        if provider := self._manifest.provided.get(key):
            return Link(need, image.arch, "provided", provider=provider)
        twins = [twin for twin in self._by_name.get(key, ()) if twin.image(image.arch) and twin is not node]
        twin = max(twins, key=lambda twin: self._closeness(node, twin, name), default=None)
        # A file that has only the soname in common with it, such as a test's mock, is the last resort.
        if not twin or _stem(twin.name) != _stem(name):
            provided = [path for dist in self._host.provided_by for path in self._installed.files_named(dist, name)]
            link = self._search(need, chain, provided)
            if not twin or link.kind not in ("missing", "absent"):
                return link
        return Link(need, image.arch, "wheel" if twin.in_wheel else "host", twin, reachable=False)

    def _search(self, need: Need, chain: Chain, first: list[str]) -> Link:
        arch = chain[0][1].arch
        kind: LinkKind = "absent" if need.optional else "missing"
        if not self._searches_host:
            folders = map(posixpath.dirname, self._platform.wheel_candidates(need, chain))
            return Link(need, arch, kind, searched=_unique(folders))
        searched, rejected = [], []
        for path in itertools.chain(first, self._platform.host_candidates(need, chain, self._host)):
            searched.append(os.path.dirname(path))
            # Inside a sysroot, only `_try` can follow a symlink.
            found = self._try(need, path, arch, chain) if self._host.sysroot or os.path.lexists(path) else None
            if isinstance(found, Node):
                return self._host_link(need, arch, found, path)
            if found:
                rejected.append(f"{path} ({found})")
            _trace(need, chain, f"{path} is skipped: {found}" if found else f"{path} does not exist")
        return Link(need, arch, kind, searched=_unique(searched), rejected=_unique(rejected))

    def _try(self, need: Need, path: str, arch: str, chain: Chain) -> Node | str | None:
        """The library at `path`, or why the file there will not do, or None if there is no file."""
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
        key, spellings = self._platform.key, (os.path.abspath(path), node.location)
        if any(fnmatchcase(key(s), key(glob)) for glob in self._external if "/" in glob for s in spellings):
            return Link(need, arch, "external")
        owner = self._installed.owner(os.path.abspath(path)) or self._installed.owner(node.location)
        if owner and not (self._wheel and owner.distribution == canonicalize_name(self._wheel.name.distribution)):
            return Link(need, arch, "provided", provider=owner)
        return Link(need, arch, "host", node)

    def _include(self, entry: str) -> list[Node]:
        name = os.path.basename(entry)
        if present := [node for node in self._by_name.get(self._platform.key(name), ()) if node.name == name]:
            return present
        nodes = []
        for image in self._own[0].images:
            chain = ((self._own[0], image),)
            can_be_found = name == entry or os.path.isfile(entry)
            link = self._search(Need(name, delayed=True), chain, [entry]) if can_be_found else None
            if not link or not link.target:
                looked = f"; looked in {', '.join(filter(None, link.searched))}" if link and link.searched else ""
                looked += "".join(f"\nskipped: {file}" for file in (link.rejected if link else ()))
                hint = Hint(
                    "Give the library's path, with ",
                    Option("--include", placeholder="PATH"),
                    ", or add its folder with ",
                    LIB_PATH,
                    ".",
                )
                raise problem("missing-library", entry, f"was not found for {image.arch}{looked}", hint)
            nodes.append(link.target)
            self._index(link.target)
        return nodes

    def _index(self, node: Node) -> None:
        for name in self._names(node):
            self._by_name.setdefault(name, []).append(node)

    def _names(self, node: Node) -> set[str]:
        return set(map(self._platform.key, self._platform.own_names(node)))

    def _name_key(self, need: Need) -> str:
        return self._platform.key(self._platform.file_name(need))

    @staticmethod
    def _closeness(node: Node, twin: Node, name: str) -> tuple[bool, int, bool, int]:
        shared = len(posixpath.commonprefix([node.folder.split("/"), twin.folder.split("/")]))
        return _stem(twin.name) == _stem(name), shared, twin.name == name, -twin.folder.count("/")


def _trace(need: Need, chain: Chain, step: str) -> None:
    """Log one step of a search, for `-vv`. Each line stands alone, since wheels may be searched side by side."""
    _log.debug("%s, for %s: %s", need.name, chain[0][0].name, step)


def _outcome(link: Link) -> str:
    if link.target and link.target.in_wheel:
        where = f"found in the wheel at {link.target.location}"
        return where if link.reachable else f"{where}, where the loader does not look"
    if link.target:
        return f"found at {link.target.location}"
    if link.provider:
        return f"provided by the distribution {link.provider.distribution}"
    return _OUTCOMES[link.kind]


def _stem(name: str) -> str:
    """What a library's file, its soname and its links have in common: libfoo, of libfoo.so.1 and libfoo-2.dylib."""
    return re.split(r"[.-]", name.lower())[0]


def _unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
