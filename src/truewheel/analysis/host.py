"""Finds and reads the libraries on this machine that a repair can bundle."""

import itertools
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from packaging.utils import canonicalize_name

from truewheel.analysis.installed import InstalledDistributions
from truewheel.binary import looks_like_binary, read_images
from truewheel.binary.image import Image, Need
from truewheel.errors import FormatError, TruewheelError, problem
from truewheel.errors.hints import DATA, LIB_PATH, Hint, Option
from truewheel.graph import Link, Node
from truewheel.platforms.base import Chain, HostSearch, Platform
from truewheel.platforms.sysroot import real_path
from truewheel.results import LinkKind
from truewheel.util.files import map_file, stamp_of
from truewheel.util.memo import remembered
from truewheel.wheel.manifest import Provider

_log = logging.getLogger("truewheel.search")


def invalid_binary_error(file: str, error: FormatError) -> TruewheelError:
    """Return the error for a file that starts like a binary but cannot be read as one."""
    hint = Hint("Build or copy it again. If it is payload that is never loaded, say so with ", DATA, ".")
    return problem("bad-binary", file, f"is not a valid binary: {error}", hint)


def host_node(name: str, path: str, real: str) -> Node | None:
    """Read a file on this machine as a node, or return None if it is not a binary.

    `path` is how it was reached, and `real` is that path with its symlinks resolved.
    """
    stamp = stamp_of(real)
    try:
        images = remembered(("images", real, stamp), partial(_read_file, real))
    except FormatError as error:
        raise invalid_binary_error(path, error) from None
    if not images:
        return None
    folder = os.path.dirname(os.path.abspath(path))
    return Node(name, location=real, place="", folder=folder, images=images, size=stamp.size)


def _read_file(path: str) -> tuple[Image, ...]:
    data = map_file(path)
    return read_images(data) if looks_like_binary(data) else ()


def log_step(need: Need, chain: Chain, step: str) -> None:
    """Log one step of a search, for `-vv`. Each line stands alone, since wheels may be searched side by side."""
    _log.debug("%s, for %s: %s", need.name, chain[0][0].name, step)


class HostLibraries:
    """This machine's libraries, as one wheel's platform sees them. Each file is read once."""

    def __init__(self, platform: Platform, search: HostSearch, external: Sequence[str], known: Iterable[Node]) -> None:
        self._platform = platform
        self._search = search
        self._path_globs = [platform.normalize_name(glob) for glob in external if "/" in glob]
        self._installed = InstalledDistributions(search.lib_path)
        # By real path. None for a file that is not a binary.
        self._nodes: dict[str, Node | None] = {node.location: node for node in known if not node.in_wheel}
        self._is_same: dict[tuple[Node, Node], bool] = {}
        self.provided: dict[Provider, Node] = {}  # The other distributions' libraries that were found.

    def find(self, need: Need, chain: Chain) -> Link:
        """Search for a library, first among the files of `--provided-by`. A failed link records where it looked."""
        name = self._platform.file_name(need)
        provided = [path for dist in self._search.provided_by for path in self._installed.files_named(dist, name)]
        return self._find(need, chain, provided, self._search)

    def find_instead_of(self, namesake: Node, need: Need, chain: Chain) -> Link | None:
        """Return a link to what `-L` or a binary's own paths lead to, if `namesake` is another library."""
        # A library that `--include` names, or that the package opens by hand, was chosen whatever `-L` has.
        is_chosen = not namesake.in_wheel or self._platform.target.python_code.openings_of(namesake.name)
        lib_path = () if is_chosen else self._search.lib_path
        link = self._find(need, chain, [], self._search._replace(lib_path=lib_path, uses_system_folders=False))
        return link if self._is_other_build(namesake, link.target) else None

    def find_shadowing(self, found: Node, need: Need, chain: Chain) -> Link | None:
        """Return a link to another library that the loader takes on this machine before the wheel's `found`."""
        arch = chain[0][1].arch
        for path in self._platform.shadowing_candidates(need, chain, self._search, found):
            if isinstance(node := self._try_file(need, path, arch, chain), Node):
                return self._link_to(need, arch, node, path) if self._is_other_build(found, node) else None
        return None

    def find_included(self, entry: str, opener: Node) -> list[Node]:
        """Find the library that one `--include` names, by file name or path, for each of `opener`'s architectures."""
        name, nodes = os.path.basename(entry), []
        for image in opener.images:
            link = None
            if name == entry or os.path.isfile(entry):
                link = self._find(Need(name, delayed=True), ((opener, image),), [entry], self._search)
            if not link or not link.target:
                raise _include_not_found(entry, image.arch, link)
            nodes.append(link.target)
        return nodes

    def _is_other_build(self, own: Node, other: Node | None) -> bool:
        """Return whether a library on this machine differs from `own`: the wheel's, or an included one."""
        wheel = self._platform.target.wheel
        if not wheel or not other or other is own:
            return False
        if (own, other) not in self._is_same:
            packed = wheel.archive.read(wheel.archive.members[own.location]) if own.in_wheel else own.read()
            self._is_same[own, other] = self._platform.is_same_build(packed, other.read())
        return not self._is_same[own, other]

    def _find(self, need: Need, chain: Chain, try_first: Sequence[str], search: HostSearch) -> Link:
        arch = chain[0][1].arch
        searched, rejected = [], []
        for path in itertools.chain(try_first, self._platform.host_candidates(need, chain, search)):
            searched.append(os.path.dirname(path))
            # Inside a sysroot, only `_try_file` can follow a symlink.
            may_exist = self._search.sysroot or os.path.lexists(path)
            result = self._try_file(need, path, arch, chain) if may_exist else None
            if isinstance(result, Node):
                return self._link_to(need, arch, result, path)
            if result:
                rejected.append(f"{path} ({result})")
                log_step(need, chain, f"{path} is skipped: {result}")
            else:
                log_step(need, chain, f"{path} does not exist")
        kind: LinkKind = "absent" if need.optional else "missing"
        return Link(need, arch, kind, searched=tuple(dict.fromkeys(searched)), rejected=tuple(dict.fromkeys(rejected)))

    def _try_file(self, need: Need, path: str, arch: str, chain: Chain) -> Node | str | None:
        """Return the library at `path`, or the reason why that file will not do, or None if there is no file."""
        real = real_path(self._search.sysroot, path)
        if real not in self._nodes:
            if not os.path.isfile(real):
                return None
            node = host_node(self._platform.file_name(need), path, real)
            # Slices that the wheel is not for must not add needs of their own.
            wanted = node and tuple(i for i in node.images if i.arch in self._platform.target.architectures)
            self._nodes[real] = replace(node, images=wanted) if node and wanted else node
        node = self._nodes[real]
        if node is None or not self._platform.target.system.reads(node.images[0]):
            return "not a library for this system"
        if not (image := node.image(arch)):
            return f"it is for {' and '.join(image.arch for image in node.images)}, not {arch}"
        return self._platform.objection(need, image, chain) or node

    def _link_to(self, need: Need, arch: str, node: Node, path: str) -> Link:
        """Return the link to a library on this machine, which is bundled unless its path says otherwise.

        The path may match an `--external` pattern, or belong to another installed distribution.
        """
        key, paths = self._platform.normalize_name, (os.path.abspath(path), node.location)
        if any(fnmatchcase(key(one), glob) for glob in self._path_globs for one in paths):
            return Link(need, arch, "external")
        owner = self._installed.owner(os.path.abspath(path)) or self._installed.owner(node.location)
        wheel = self._platform.target.wheel
        if owner and not (wheel and owner.distribution == canonicalize_name(wheel.name.distribution)):
            self.provided[owner] = node
            return Link(need, arch, "provided", provider=owner)
        return Link(need, arch, "host", node)


def _include_not_found(entry: str, arch: str, link: Link | None) -> TruewheelError:
    cause = f"was not found for {arch}"
    if link:
        if link.searched:
            cause += f"; looked in {', '.join(filter(None, link.searched))}"
        cause += "".join(f"\nskipped: {file}" for file in link.rejected)
    include = Option("--include", placeholder="PATH")
    hint = Hint("Give the library's path, with ", include, ", or add its folder with ", LIB_PATH, ".")
    return problem("missing-library", entry, cause, hint)
