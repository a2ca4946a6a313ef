"""The `Platform` for iOS, where an app's build moves each `*.so` file into a framework of its own.

It rewrites no path as it does so, and leaves other libraries where they are. So nothing can be bundled.
https://docs.python.org/3/using/ios.html#binary-extension-modules
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from truewheel.binary.image import Image, Need
from truewheel.errors import Finding, merged, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms.auditing import without_verify
from truewheel.platforms.base import Chain, HostSearch, Placement, Platform, Relinked, Target, Verdict
from truewheel.platforms.ios.tags import judge, sdk_of
from truewheel.platforms.macos import search
from truewheel.platforms.macos.platform import MacOS
from truewheel.platforms.macos.symbols import undefined_symbols
from truewheel.results import LinkKind
from truewheel.util.text import abbreviate
from truewheel.util.versions import Version
from truewheel.wheel import places

_PYTHON = "@rpath/Python.framework/Python"


class IOS(Platform):
    """The rules of an app's build and of dyld, and of the ios tags."""

    instead_of_stripping = MacOS.instead_of_stripping
    instead_of_bundling = (
        "Link it statically. A repair cannot bundle it: an app's build moves each extension into a framework,"
        " which breaks any path to a library, and the App Store refuses a library that is in no framework."
    )
    renames_libraries = False
    launches_scripts = False
    has_execute_bit = False
    markers = MappingProxyType({"sys_platform": "ios", "platform_system": "iOS", "os_name": "posix"})

    def __init__(self, target: Target, nodes: Sequence[Node]) -> None:
        super().__init__(target)
        self._sdk = sdk_of(target, nodes)
        self._frameworks: dict[str, list[Node]] = {}  # By the install name that leads to each in an app.
        for node in nodes:
            if node.in_wheel and node.name.endswith(".so"):
                name = places.in_site_path(node.place).partition(".")[0].replace("/", ".")
                self._frameworks.setdefault(f"@rpath/{name}.framework/{name}", []).append(node)

    def loaded_names(self, need: Need, image: Image) -> Iterable[str]:
        return ()

    def search_context(self, chain: Chain) -> Hashable:
        return None

    def outside_kind(self, need: Need, image: Image, root: Image) -> LinkKind | None:
        if need.name == _PYTHON:
            return "interpreter"
        # Only macOS has frameworks with versions inside.
        is_system = search.is_system(need.name) and ".framework/Versions/" not in need.name
        return "system" if is_system or need.name.startswith("@rpath/libswift") else None

    def wheel_candidates(self, need: Need, chain: Chain) -> Iterator[str]:
        return (node.place for node in self._frameworks.get(need.name, ()))

    def host_candidates(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        return iter(())

    def objection(self, need: Need, image: Image, chain: Chain) -> str | None:
        return "nothing can be bundled for iOS"

    def judge(self, graph: Graph, support: Mapping[str, Version]) -> Verdict:
        return judge(graph, self.target, self._sdk, support.get("ios"))

    def fits_suffix(self, platform_part: str, python_minor: int) -> bool:
        return platform_part == self._sdk

    def audit(self, graph: Graph) -> Iterator[Finding]:
        # Signatures do not matter, since the app's build signs everything afresh.
        yield from merged(filter(None, map(_packaging_fault, graph.links)))
        for first, *others in self._frameworks.values():
            if others:
                cause = f"becomes the same framework as {abbreviate([other.location for other in others])}"
                hint = "Give them paths that differ before the first dot."
                yield new_finding("app-packaging", first.location, cause, hint)

    def audit_symbols(self, graph: Graph) -> Iterator[Finding]:
        return without_verify(undefined_symbols(graph))

    def loaded_kind(self, path: str, names: Iterable[str]) -> LinkKind | None:
        return "system" if search.is_system(path) else None

    def relink(self, placements: Sequence[Placement]) -> Relinked:
        return Relinked({})


def _packaging_fault(node: Node) -> Finding | None:
    """Report a binary that an app's build does not make into a framework that the App Store takes."""
    if node.is_program:
        cause, hint = "is a program, and an app cannot start one", "Leave it out of the iOS wheel."
    elif not node.name.endswith(".so"):
        cause = "is not named `*.so`, so an app's build leaves it outside any framework, which the App Store refuses"
        hint = "Link it statically, or name it `*.so` and open it through its `.fwork` file."
    elif not node.images[0].soname:
        cause = "is a bundle, and the App Store expects a dynamic library in each framework"
        hint = "Link it with `-dynamiclib -framework Python`, in place of `-bundle`."
    else:
        return None
    return new_finding("app-packaging", node.location, cause, hint)
