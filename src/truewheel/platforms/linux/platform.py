"""The `Platform` for Linux: what the system provides, and where a repair puts libraries."""

import copy
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from types import MappingProxyType

from truewheel.binary import read_tables
from truewheel.binary.elf.editor import ElfEdit
from truewheel.binary.elf.identity import is_same_build
from truewheel.binary.image import Detail, Image, Need
from truewheel.errors import Finding, FormatError
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Chain, HostSearch, Placement, Platform, Relinked, Target, Verdict
from truewheel.platforms.linux import libc as libcs
from truewheel.platforms.linux.exports import exports_of
from truewheel.platforms.linux.libc import Libc, as_elf
from truewheel.platforms.linux.policy import policies
from truewheel.platforms.linux.preload import preloaders
from truewheel.platforms.linux.refusals import refusals
from truewheel.platforms.linux.relink import is_cxx_runtime, relink, stray_entries
from truewheel.platforms.linux.search import Search, after_origin, origin_folders
from truewheel.platforms.linux.symbols import undefined_symbols
from truewheel.platforms.linux.system_libraries import DRIVERS, triplet_cpu
from truewheel.platforms.linux.tags import judge, parse_claim
from truewheel.results import LinkKind
from truewheel.util.files import map_file
from truewheel.util.pieces import Buffer
from truewheel.util.versions import Version

# These hand OpenGL calls to the driver through one table, which libGL shares. A process needs all from one place.
_GRAPHICS = re.compile(r"lib(GL|EGL|GLESv1_CM|gbm)\.so\.1|lib(OpenGL|GLX|GLdispatch|glapi)\.so\.0|libGLESv2\.so\.2")
_RUNTIMES = re.compile(r"lib(gomp|omp|iomp5|gfortran|quadmath|stdc\+\+|gcc_s)\.so(\.\d+)*")
_STARTS_PYTHON = frozenset(["Py_Initialize", "Py_InitializeEx", "Py_InitializeFromConfig", "Py_BytesMain", "Py_Main"])
_STANDALONE = ("libz.so.1", "libexpat.so.1", "libutil.so.1", "libnsl.so.1")
_DESKTOP = re.compile(r"lib(GL|X11|Xext|Xrender|ICE|SM|(glib|gobject|gthread)-2\.0)\.so")
# What glibc and libGL open by themselves.
_SYSTEM_PLUGINS = re.compile(
    r"/(gconv/[^/]+|dri/[^/]+|libnss_\w+[\d.-]*\.so[\d.]*|libGLX_\w+\.so[\d.]*|ld-2\.\d+\.so)$"
)


class Linux(Platform):
    """The rules of glibc's or musl's loader, and of the manylinux or musllinux tags."""

    has_aliases = True
    relinks_singly = True
    search_hint = Hint(Platform.search_hint, ", or the target's root with ", Option("--sysroot", placeholder="DIR"))
    markers = MappingProxyType({"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"})

    def __init__(
        self, target: Target, libc: Libc | None, has_programs: bool = False, uses_graphics: bool = False
    ) -> None:
        """Use the rules of `libc`. If no binary has shown which one it uses, it is None and the tags decide."""
        super().__init__(target)
        self.proven_libc = libc
        self.libc = libc or libcs.libc_of_claims(target.claims)
        self.policies = policies(self.libc, target.architectures[0])
        self._search = Search(self.libc, target)
        self._has_programs = has_programs
        self._uses_graphics = uses_graphics
        self._private: Set[str] = frozenset()
        self._backport_edits: Mapping[Node, ElfEdit] = {}
        self._backported_to: Version = ()

    def backporting(self, private: Set[str], edits: Mapping[Node, ElfEdit], floor: Version = ()) -> "Linux":
        """Return a copy that bundles the `private` system libraries, and makes a backport's `edits` as it relinks."""
        other = copy.copy(self)
        other._private, other._backport_edits, other._backported_to = private, edits, floor
        return other

    def informed_by(self, graph: Graph) -> Platform:
        libc = libcs.libc_of_nodes(list(graph.links), self.target.claims)
        if libc == self.libc:
            self.proven_libc = libc
        uses_graphics = self._needs_the_systems_graphics(graph)
        if libc in (None, self.libc) and not uses_graphics:
            return self
        return Linux(self.target, libc or self.proven_libc, self._has_programs, uses_graphics)

    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        names = [need.name] if "/" not in need.name else []
        # musl never reads a soname.
        return [*names, image.soname] if image.soname and self.libc == "glibc" else names

    def preloaded_names(self, node: Node, image: Image) -> Iterable[str]:
        return self.loaded_names(Need(f"./{node.name}"), image)

    def search_context(self, chain: Chain) -> Hashable:
        return self._search.inherited(chain[1:])

    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        name = self.file_name(need)
        if libcs.LIBPYTHON.fullmatch(name):
            # A library that starts an interpreter is one of a program's plugins.
            embeds = self._has_programs and not root.modules and not _STARTS_PYTHON.isdisjoint(as_elf(image).imports)
            return "external" if root.is_program or embeds else "interpreter"
        if DRIVERS.fullmatch(name):
            return "external"
        if libcs.is_part_of_libc(name, self.libc):
            return "system"
        if name in self._private:
            return None
        if name not in self.policies.libraries:
            return "external" if self._uses_graphics and _GRAPHICS.fullmatch(name) else None
        # Symbols that no policy allows are private to one build of the library, so that build must ship.
        elf = as_elf(image)
        private_symbols = (self.policies.never_allowed(name) & elf.imports.keys()) - elf.weak_imports
        return None if private_symbols else "system"

    def is_overridden(self, need: Need, chain: Chain, host: HostSearch) -> bool:
        # The other system libraries come in sets, or have versions that show what a binary needs of them.
        if need.name not in _STANDALONE:
            return False
        image = chain[0][1]
        paths = self._search.on_host(need, chain, host._replace(uses_system_folders=False))
        if not (path := next(filter(os.path.isfile, paths), None)):
            return False
        with suppress(FormatError):
            found = read_tables(map_file(path), Detail.SYMBOLS)
            return any(own.arch == image.arch and _adds_to_system(need, image, own.exports) for own in found)
        return False

    def is_served_only_by(self, need: Need, image: Image, library: Node) -> bool:
        return need.name in _STANDALONE and _adds_to_system(need, image, library.exports(image.arch))

    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        return self._search.in_wheel(need, chain)

    def intended_folders(self, node: Node, image: Image) -> Sequence[str]:
        return origin_folders(node, as_elf(image))

    def host_folders(self, node: Node) -> Sequence[str]:
        image = as_elf(node.images[0])
        routes = () if node.in_wheel else map(after_origin, image.runpath or image.rpath or ())
        from_origin = (os.path.normpath(node.folder + route) for route in routes if route is not None)
        return [*filter(os.path.isabs, stray_entries(image)), *from_origin]

    def shadowing_candidates(self, need: Need, chain: Chain, host: HostSearch, found: Node) -> Iterator[str]:
        node, image = chain[0]
        if stray_entries(as_elf(image)) and found.folder not in self.intended_folders(node, image):
            yield from self._search.before_inherited(need, chain, host)

    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        return self._search.on_host(need, chain, host)

    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        if image.system != "linux":
            return f"it is for {image.system_title}, not Linux"
        libc = libcs.bound_libc(as_elf(image))
        if self.proven_libc and libc and libc != self.proven_libc:
            return f"it is for {libc}, not {self.proven_libc}"
        return "it is a program, not a library" if image.is_program else None

    def is_same_build(self, one: Buffer, other: Buffer) -> bool:
        return is_same_build(one, other)

    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        return judge(graph, self.target, self.proven_libc, support, self._backported_to)

    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        arch = self.target.architectures[0]
        cpu, _, abi = platform_part.partition("-linux-")
        # Before 3.11, Python's suffix said "gnu" on musl too.
        is_other_libc = self.proven_libc and python_minor >= 11 and abi.startswith("musl") != (self.libc == "musl")
        return cpu == triplet_cpu(arch) and not is_other_libc

    def audit(self, graph: Graph) -> Iterator[Finding]:
        from truewheel.platforms.linux.audit import audit

        return audit(graph, may_meet_glibc="glibc" in self._loaders())

    def refusals(self, graph: Graph) -> Iterator[Finding]:
        code = self.target.python_code
        return iter(dict.fromkeys(finding for libc in self._loaders() for finding in refusals(graph, libc, code)))

    def _loaders(self) -> list[Libc]:
        """Return the C libraries whose loaders the wheel meets: its binaries', and those that its tags name."""
        # A tag for the other C library is false, but whoever ignores that still installs the wheel there.
        claimed = (claim[0] for claim in map(parse_claim, self.target.claims) if claim)
        return list(dict.fromkeys([self.libc, *claimed]))

    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        return undefined_symbols(graph, self.target, self.libc)

    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        if any(map(DRIVERS.fullmatch, names)):
            return "external"
        is_listed = any(name in self.policies.libraries or libcs.is_part_of_libc(name, self.libc) for name in names)
        if not is_listed and self._uses_graphics and any(map(_GRAPHICS.fullmatch, names)):
            return "external"
        return "system" if is_listed or _SYSTEM_PLUGINS.search(path) else None

    def is_often_absent(self, name: str) -> bool:
        return name in self.policies.libraries and bool(_DESKTOP.match(name))

    def preloaders(self, name: str, graph: Graph) -> tuple[str, ...]:
        return preloaders(name, graph, self.target, self.libc)

    def is_runtime(self, name: str) -> bool:
        return bool(_RUNTIMES.fullmatch(name))

    def is_shared(self, node: Node) -> bool:
        # Each copy of initial-exec storage takes its part of a small reserve, and an import fails when that is used up.
        is_initial_exec = as_elf(node.images[0]).thread_local.is_initial_exec
        return self.is_runtime(node.name) or is_initial_exec or node.content is not None

    def must_rename(self, node: Node) -> bool:
        return node.name in self._private or node.content is not None

    def rewriting_of(self, node: Node) -> str:
        if not (edit := self._backport_edits.get(node)):
            return ""
        rebinding = edit.rebinding
        changes = sorted(rebinding.bindings.items()), sorted(rebinding.dropped), edit.additions, edit.removed_features
        return repr(changes)

    def customary_name(self, node: Node, sha256: str) -> str | None:
        base, dot, rest = os.path.basename(node.location).partition(".")
        # auditwheel's copy of libstdc++ keeps the unique symbols that ours must lose.
        is_the_same = not is_cxx_runtime(node) and node.content is None and node not in self._backport_edits
        return f"{base}-{sha256[:8]}.{rest}" if dot and is_the_same else None

    def relink(self, placements: Sequence[Placement]) -> Relinked:
        assert self.target.wheel
        return relink(placements, self.libc, self.target.wheel, self._backport_edits)

    def _needs_the_systems_graphics(self, graph: Graph) -> bool:
        """Return whether the wheel would bring some of the graphics libraries, where it must use the system's.

        A set of them that only its dependencies bring along can be bundled whole, and lets it load without a display.
        """
        links = [
            (node, link) for node, own in graph.links.items() for link in own if _GRAPHICS.fullmatch(link.need.name)
        ]
        is_in_use = any(node.in_wheel or link.kind == "system" for node, link in links)
        return is_in_use and any(link.kind in ("host", "missing") for _, link in links)


def _adds_to_system(need: Need, image: Image, exports: Set[str] | None) -> bool:
    """Return whether `exports` has a symbol that `image` imports, and that the system's library for `need` lacks."""
    lacking = set(image.imported_symbols()) - exports_of(need.name).keys()
    return not lacking.isdisjoint(exports or ())
