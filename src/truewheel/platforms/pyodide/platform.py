"""The `Platform` for Pyodide: where Emscripten's loader looks, and how a repair relinks side modules."""

import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from truewheel.binary.image import Image, Need
from truewheel.binary.wasm.editor import WasmEdit
from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import reach, run_paths
from truewheel.platforms.base import Chain, Edit, HostSearch, Placement, Platform, Relinked, Target, Verdict
from truewheel.platforms.pyodide.abis import ABIS
from truewheel.platforms.pyodide.symbols import Linker
from truewheel.platforms.pyodide.tags import abis_of, as_wasm, judge
from truewheel.results import LinkKind, Unexamined
from truewheel.util.text import abbreviate
from truewheel.util.versions import Version
from truewheel.wheel import places

_OPENED_BY_INSTALLER = re.compile(r"\.so(\.\d+)*$")


class Pyodide(Platform):
    """The rules of Emscripten's loader, and of the pyemscripten tags."""

    instead_of_stripping = "Link with `-g0`, or with `-gseparate-dwarf` to keep the debug information."
    lists_python_symbols = True
    has_execute_bit = False
    markers = MappingProxyType({"sys_platform": "emscripten", "platform_system": "Emscripten", "os_name": "posix"})

    def __init__(self, target: Target, nodes: Sequence[Node]) -> None:
        super().__init__(target)
        self._abis = abis_of(target, nodes)
        self._known = [abi for abi in self._abis if abi in ABIS]
        self._follows_run_paths = all(ABIS[abi].follows_run_paths for abi in self._known)
        self._places: dict[str, list[str]] = {}  # Of the wheel's modules, by file name.
        for node in nodes:
            self._places.setdefault(node.name, []).append(node.place)

    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        return ()  # The loader goes by path.

    def search_context(self, chain: Chain) -> Hashable:
        return None  # Nothing is inherited.

    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        return None  # The system's libraries are symbols of the runtime, and no files.

    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        node, image = chain[0]
        if "/" in need.name:
            return
        if self._follows_run_paths:
            yield f"{places.SITE}/{need.name}"  # It is in LD_LIBRARY_PATH.
            yield from run_paths.in_wheel(need, node, as_wasm(image).runtime_paths, self.target)
        elif node.in_wheel:
            yield from (f"{folder}/{need.name}" for folder in self._installers_folders(node.folder))
            yield from (place for place in self._places.get(need.name, ()) if place.startswith(f"{node.folder}/"))

    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        node, image = chain[0]
        return run_paths.on_host(need, node, as_wasm(image).runtime_paths, host)

    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        return None

    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        verdict = judge(graph, self.target, self._abis, support.get("pyodide"))
        return verdict._replace(findings=(*verdict.findings, *self._loaded_twice(graph)))

    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        return platform_part == "wasm32-emscripten"

    def audit(self, graph: Graph) -> Iterator[Finding]:
        return iter(())  # A stray run path leads nowhere: the runtime has a file system of its own.

    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        loaded = self._loaded(graph)
        for abi in self._known:
            linker = Linker(graph, abi, self.target.python_code.loads_globally)
            for node in graph.links:
                if node in loaded:
                    yield from linker.findings(node)

    def not_examined(self, graph: Graph) -> Iterator[Unexamined]:
        if not self._known or self._known != self._abis:
            yield Unexamined("its imports and its exceptions model", "there is no list of symbols for its ABI")
        if unused := [node.location for node in graph.links.keys() - self._loaded(graph)]:
            yield Unexamined(abbreviate(sorted(unused)), "a side module that is neither named `.so` nor linked")

    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        return None

    def can_reach(self, node: Node, place: str, target: str) -> bool:
        if self._follows_run_paths:
            return super().can_reach(node, place, target)
        folder = posixpath.dirname(place)
        return posixpath.dirname(target) in self._installers_folders(folder) or target.startswith(f"{folder}/")

    def relink(self, placements: Sequence[Placement]) -> Relinked:
        edits: dict[str, Edit] = {}
        findings: list[Finding] = []
        for placement in placements:
            old = as_wasm(placement.node.images[0]).runtime_paths
            edit = WasmEdit(run_paths.renames(placement), run_paths.new_entries(placement, old))
            if edit != WasmEdit(runtime_paths=old):
                edits[placement.place] = edit
                findings += run_paths.removal_notes(placement, old)
        return Relinked(edits, findings=tuple(findings))

    def _installers_folders(self, folder: str) -> list[str]:
        """Return where the installer of an ABI with no run paths looks, before it looks below `folder`."""
        assert self.target.wheel
        return [f"{places.SITE}/{self.target.wheel.name.distribution}.libs", places.SITE, folder]

    def _loaded(self, graph: Graph) -> set[Node]:
        """Return the modules that Python loads. Any other is most likely for JavaScript."""
        opened = (node for node in graph.links if _OPENED_BY_INSTALLER.search(node.name) or not node.in_wheel)
        return set(reach.reached(reach.downward(graph), opened))

    def _loaded_twice(self, graph: Graph) -> Iterator[Finding]:
        """Report the libraries that extensions in different folders would each get a copy of."""
        if all(ABIS[abi].normalises_paths for abi in self._known):
            return
        folders = list(dict.fromkeys(node.folder for node in graph.roots if node.is_extension))
        bits = {node: 1 << folders.index(node.folder) for node in graph.roots if node.is_extension}
        users = reach.gathered(reach.reversed_edges(reach.downward(graph)), bits)
        shared = [node for node in graph.links if users[node].bit_count() > 1 and node.folder != places.SITE]
        if shared:
            cause = "is loaded once for each folder whose extensions link it, so they do not share its state"
            hint = "If they must, put those extensions into one folder. Later ABIs load it once."
            yield new_finding("loaded-twice", abbreviate([node.location for node in shared]), cause, hint)
