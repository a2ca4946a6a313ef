"""The `Platform` for macOS: what the system provides, and where a repair puts libraries."""

import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from packaging.utils import canonicalize_name

from truewheel.binary.image import Image, Need
from truewheel.errors import Finding
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Chain, HostSearch, Placement, Platform, Relinked, Target, Verdict
from truewheel.platforms.macos import search
from truewheel.platforms.macos.relink import relink
from truewheel.platforms.macos.rpaths import unreachable_externals
from truewheel.platforms.macos.search import as_macho
from truewheel.platforms.macos.symbols import lopsided_slices, python_links, undefined_symbols
from truewheel.platforms.macos.tags import judge
from truewheel.platforms.macos.validation import unmendable_findings
from truewheel.results import LinkKind
from truewheel.util.versions import Version
from truewheel.wheel import places

_PYTHON = re.compile(r"(.*/)?(libpython\d[\d.]*[a-z]*\.dylib|Python\w?\.framework/(.*/)?Python\w?)")
# System libraries that toolchains link through an rpath into the system's folders.
_SYSTEM_BY_RPATH = re.compile(r"@rpath/lib(swift\w+|c\+\+(abi)?(\.1)?|System(\.B)?|z\.1|objc\.A)\.dylib")


class MacOS(Platform):
    """The rules of dyld, and of the macosx tags."""

    instead_of_stripping = "Run `dsymutil` and then `strip -x` in the build."
    renames_libraries = False  # dyld goes by path, so equal names do no harm.
    markers = MappingProxyType({"sys_platform": "darwin", "platform_system": "Darwin", "os_name": "posix"})

    def __init__(self, target: Target, nodes: Sequence[Node]) -> None:
        super().__init__(target)
        self._nodes = nodes
        self._by_folded_place = {node.place.casefold(): node.place for node in nodes if node.in_wheel}

    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        return [image.soname] if image.soname and image.soname.startswith(search.RPATH) else []

    def search_context(self, chain: Chain) -> Hashable:
        return search.inherited(chain)

    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        if _PYTHON.fullmatch(need.name):
            return "interpreter"
        by_rpath = _SYSTEM_BY_RPATH.fullmatch(need.name) and any(map(search.is_system, as_macho(image).rpaths))
        return "system" if by_rpath or search.is_system(need.name) else None

    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        for place in search.in_wheel(need.name, chain, self.target):
            yield place
            # A Mac's volumes ignore letter case, unless their owner chose otherwise.
            if (actual := self._by_folded_place.get(place.casefold(), place)) != place:
                yield actual

    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        return search.on_host(need.name, chain, host)

    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        if image.system != "macos":
            return f"it is for {image.system_title}, not macOS"
        # A bundle can be opened at run time, but not linked.
        return None if image.soname or (need.delayed and not image.is_program) else "it is not a dylib"

    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        verdict = judge(graph, self.target, support.get("macos"))
        faults = (*python_links(graph), *lopsided_slices(graph), *unreachable_externals(graph, self.target))
        return verdict._replace(findings=(*verdict.findings, *faults))

    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        return platform_part == "darwin"

    def audit(self, graph: Graph) -> Iterator[Finding]:
        from truewheel.platforms.macos.audit import audit

        return audit(graph)

    def refusals(self, graph: Graph) -> Iterator[Finding]:
        return unmendable_findings(graph.links)

    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        return undefined_symbols(graph)

    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        return "system" if search.is_system(path) else None

    def bundle_folder(self, node: Node, place: str) -> str:
        """Return .dylibs in a top-level package, by preference the one named like the distribution."""
        assert self.target.wheel
        distribution = self.target.wheel.name.distribution
        suffix = self.target.bundling.folder_suffix or ".dylibs"
        if not places.in_site(place):
            return f"{places.library_home(place)}/{distribution}{suffix}"
        package = self._home_package
        return f"{places.SITE}/{package}/{suffix}" if package else f"{places.SITE}/{distribution}{suffix}"

    @cached_property
    def _home_package(self) -> str | None:
        assert self.target.wheel
        distribution = self.target.wheel.name.distribution
        paths = [places.in_site_path(own.place) for own in self._nodes if own.in_wheel and places.in_site(own.place)]
        top_folders = sorted({path.partition("/")[0] for path in paths if "/" in path})
        # Only a regular package will do: a namespace package's folder is shared with other distributions.
        packages = [
            folder for folder in top_folders if self.target.wheel.member_at(f"{places.SITE}/{folder}/__init__.py")
        ]
        packages.sort(key=lambda package: canonicalize_name(package) != canonicalize_name(distribution))
        return packages[0] if packages else None

    def hashed_name(self, name: str, digest: str) -> str:
        stem, suffix = posixpath.splitext(name)
        return f"{stem}-{digest}{suffix}"

    def relink(self, placements: Sequence[Placement]) -> Relinked:
        assert self.target.wheel
        return relink(placements, self.target.wheel.name.distribution)
