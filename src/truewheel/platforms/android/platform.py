"""The `Platform` for Android: what an app may load, and how a repair relinks its libraries."""

import os
import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from truewheel.binary.elf.editor import ElfEdit
from truewheel.binary.elf.identity import is_same_build
from truewheel.binary.elf.structures import DT_RUNPATH
from truewheel.binary.image import Image, Need
from truewheel.errors import Finding
from truewheel.graph import Graph, Node
from truewheel.platforms import run_paths
from truewheel.platforms.android import audit
from truewheel.platforms.android.levels import C_LIBRARIES, SYSTEM_LIBRARIES, judge
from truewheel.platforms.auditing import without_verify
from truewheel.platforms.base import Chain, Edit, HostSearch, Placement, Platform, Relinked, Verdict
from truewheel.platforms.linux.libc import LIBPYTHON, as_elf
from truewheel.platforms.linux.search import origin_folders
from truewheel.results import LinkKind, Unexamined
from truewheel.util.pieces import Buffer
from truewheel.util.text import abbreviate
from truewheel.util.versions import Version

_WITH_CPYTHON = re.compile(r"lib(crypto|ssl|sqlite3)_python\.so")
_RUNTIMES = ("libc++_shared.so", "libomp.so")
_TRIPLES = {"armv7l": "arm-linux-androideabi"}


class Android(Platform):
    """The rules of bionic, and of the android tags."""

    markers = MappingProxyType({"sys_platform": "android", "platform_system": "Android", "os_name": "posix"})

    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        return [image.soname or self.file_name(need)]

    def search_context(self, chain: Chain) -> Hashable:
        return None  # Nothing is inherited.

    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        name = self.file_name(need)
        if LIBPYTHON.fullmatch(name) or _WITH_CPYTHON.fullmatch(name):
            return "interpreter"
        return "system" if name in SYSTEM_LIBRARIES else None

    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        node, image = chain[0]
        return run_paths.in_wheel(need, node, as_elf(image).runpath or (), self.target)  # An RPATH is ignored.

    def intended_folders(self, node: Node, image: Image) -> Sequence[str]:
        return origin_folders(node, as_elf(image))

    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        node, image = chain[0]
        return run_paths.on_host(need, node, _recorded_paths(image), host)

    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        if not self.target.system.owns(image):
            return f"it is for {image.system_title}, not Android"
        return "it is a program, not a library" if image.is_program else None

    def is_same_build(self, one: Buffer, other: Buffer) -> bool:
        return is_same_build(one, other)

    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        return judge(graph, self.target, support.get("android"))

    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        arch = self.target.architectures[0]
        return platform_part == _TRIPLES.get(arch, f"{arch}-linux-android")

    def audit(self, graph: Graph) -> Iterator[Finding]:
        return audit.mendable(graph)

    def refusals(self, graph: Graph) -> Iterator[Finding]:
        return without_verify(audit.refusals(graph))

    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        return without_verify(audit.undefined_symbols(graph))

    def not_examined(self, graph: Graph) -> Iterator[Unexamined]:
        if names := sorted({link.need.name for _, link in graph.all_links("system")} - set(C_LIBRARIES)):
            yield Unexamined(f"the symbols that it takes from {abbreviate(names)}", "there is no list of those")

    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        return "system" if any(name in SYSTEM_LIBRARIES for name in names) else None

    def is_runtime(self, name: str) -> bool:
        return name in _RUNTIMES

    def customary_name(self, node: Node, sha256: str) -> str | None:
        return self.hashed_name(os.path.basename(node.location), sha256[:8])

    def relink(self, placements: Sequence[Placement]) -> Relinked:
        edits: dict[str, Edit] = {}
        findings: list[Finding] = []
        for placement in placements:
            image, file_name = as_elf(placement.node.images[0]), posixpath.basename(placement.place)
            entries = run_paths.new_entries(placement, _recorded_paths(image))
            edit = ElfEdit(
                soname=file_name if file_name != placement.node.name else None,
                renames=run_paths.renames(placement),
                rpath=None if entries == (image.runpath or ()) and not image.rpath else entries,
                path_tag=DT_RUNPATH,
            )
            if edit != ElfEdit(path_tag=DT_RUNPATH) and image.is_dynamic:
                edits[placement.place] = edit
                findings += run_paths.removal_notes(placement, _recorded_paths(image))
        return Relinked(edits, findings=tuple(findings))


def _recorded_paths(image: Image) -> tuple[str, ...]:
    """Return the run path that the linker was given, as whichever kind of entry it wrote."""
    return as_elf(image).runpath or as_elf(image).rpath or ()
