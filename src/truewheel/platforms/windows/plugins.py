"""Works out which of a wheel's programs and extensions may open which of its DLLs as a plugin.

No table says so. A DLL that nothing links must be opened by its path, and whatever imports a LoadLibrary may do that.
"""

import posixpath
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from truewheel.graph import Node
from truewheel.platforms import reach
from truewheel.platforms.windows.dlls import LOADS_WITH_FLAGS, PLAIN_LOADS, imports_any
from truewheel.platforms.windows.python_files import PythonFiles
from truewheel.wheel.wheelfile import Wheel


class Host(NamedTuple):
    """A program or an extension that can open a DLL."""

    node: Node
    is_plain: bool  # It has a plain LoadLibrary, which does not search the folder of the DLL that it opens.


class Plugins:
    """A wheel's standalone DLLs, and their possible hosts."""

    def __init__(self, wheel: Wheel | None, nodes: Sequence[Node], python: PythonFiles) -> None:
        self._wheel = wheel
        self._python = python
        self._nodes = [node for node in nodes if node.in_wheel]
        self._programs = {node.name.lower(): node for node in self._nodes if node.is_program}
        self._nearest: dict[str, Host | None] = {}
        self.program_folders = {node.folder for node in nodes if node.is_program}
        self.linked_names = {need.name.lower() for node in nodes for need in node.images[0].needs}

    # What a DLL is.

    def is_bundled(self, node: Node) -> bool:
        """Return whether an earlier repair put a DLL into the wheel."""
        return bool(self._wheel and node.location in self._wheel.manifest.bundled)

    def is_standalone(self, node: Node) -> bool:
        """Return whether nothing imports or links one of the wheel's DLLs, so that it must be opened by its path."""
        is_linked = node.name.lower() in self.linked_names
        return node.in_wheel and not (node.is_extension or node.is_program or self.is_bundled(node) or is_linked)

    def is_for_native_code(self, node: Node) -> bool:
        """Return whether `node` is a DLL that no Python code opens. Python's own ways of loading ignore PATH."""
        return not (node.is_extension or self._python.may_open(node))

    def is_for_programs(self, node: Node) -> bool:
        """Return whether `node` is a plugin that a program of the wheel may open, and nothing in Python's process."""
        return bool(self._program_hosts) and self.is_standalone(node) and not self._opens_in_python

    def plain_opener(self, node: Node) -> str | None:
        """Return the Python file that opens a plugin with `winmode=0`, if no file opens it in another way."""
        return self._python.plain_opener(node) if self.is_standalone(node) else None

    # Who may open it.

    def unhooked_hosts(self, node: Node) -> list[Host]:
        """Return what may open `node` as a plugin with no hook's help."""
        return [*self._program_hosts, *self.early_plain_hosts] if self.is_standalone(node) else []

    def nearest_program(self, node: Node) -> Host | None:
        """Return the nearest program that may open `node` as a plugin, unless it lies beside one."""
        if not self._programs or node.folder in self.program_folders or not self.is_standalone(node):
            return None
        if node.folder not in self._nearest:
            steps = node.folder.split("/")
            self._nearest[node.folder] = max(
                self._program_hosts,
                key=lambda host: len(posixpath.commonprefix([steps, host.node.folder.split("/")])),
                default=None,
            )
        return self._nearest[node.folder]

    def certain_programs(self, node: Node) -> list[Node]:
        """Return the programs that `node` must be a plugin of: it imports from them, or nothing else can load it."""
        if not self._programs:
            return []
        names = (need.name.lower() for need in node.images[0].needs)
        programs = [self._programs[name] for name in names if name in self._programs]
        host = self.nearest_program(node)
        if host and host.is_plain and not self.has_python_loaders:
            programs.append(host.node)
        return programs

    def outside_hosts(self, node: Node) -> list[Node]:
        """Return what may open `node` as a plugin though its package, which is counted on, has not been imported."""
        if not self.is_standalone(node) or not (init := self._python.outermost_init(node.place)):
            return []
        if not self.is_for_native_code(node) or self.is_for_programs(node) or self.certain_programs(node):
            return []
        extensions = (one for one in self._extension_of_each_folder if self._python.outermost_init(one.place) != init)
        return [*(host.node for host in self._program_hosts), *extensions]

    # The hosts.

    @cached_property
    def early_hosts(self) -> list[Host]:
        """The extensions that lie outside any package, so that no hook runs before them, and that can open a DLL.

        A plain LoadLibrary counts too if it is in one of the wheel's DLLs that they load.
        """
        early = [node for node in self._nodes if node.is_extension and not self._python.outermost_init(node.place)]
        if not early:
            return []
        plainly = (node for node in self._nodes if imports_any(node.images[0], PLAIN_LOADS))
        plain = set(reach.reached(reach.reversed_edges(self._linked), plainly))
        return [Host(node, node in plain) for node in early if node in plain or can_open_dlls(node)]

    @cached_property
    def early_plain_hosts(self) -> list[Host]:
        """Those of `early_hosts` that have a plain LoadLibrary, unless Python code opens DLLs too."""
        hosts = [host for host in self.early_hosts if host.is_plain]
        return hosts if hosts and not self._python.opens_libraries else []

    @cached_property
    def has_python_loaders(self) -> bool:
        """Whether the wheel has an extension, or Python code that opens libraries."""
        return any(node.is_extension for node in self._nodes) or self._python.opens_libraries

    @cached_property
    def _linked(self) -> dict[Node, list[Node]]:
        """For each binary, the wheel's DLLs that have the names which it imports."""
        by_name = {node.name.lower(): node for node in self._nodes}
        return {
            node: [by_name[name] for need in node.images[0].needs if (name := need.name.lower()) in by_name]
            for node in self._nodes
        }

    @cached_property
    def _extension_of_each_folder(self) -> list[Node]:
        return list({node.folder: node for node in self._nodes if node.is_extension and can_open_dlls(node)}.values())

    @cached_property
    def _program_hosts(self) -> list[Host]:
        """One program of each folder in which a binary can open a DLL."""
        beside: dict[str, list[Node]] = {}
        for node in self._nodes:
            if node.folder in self.program_folders and not node.is_extension:
                beside.setdefault(node.folder, []).append(node)
        by_name = {node.name.lower(): node for node in self._nodes}
        hosts = []
        for nodes in beside.values():
            # A repair brings the wheel's other DLLs that these link into the folder too.
            names = {node.name.lower() for node in nodes}
            for node in nodes:
                linked = {name for need in node.images[0].needs if (name := need.name.lower()) in by_name} - names
                names |= linked
                nodes += map(by_name.__getitem__, sorted(linked))
            if any(map(can_open_dlls, nodes)):
                is_plain = any(imports_any(node.images[0], PLAIN_LOADS) for node in nodes)
                hosts += [Host(node, is_plain) for node in nodes if node.is_program][-1:]
        return hosts

    @cached_property
    def _opens_in_python(self) -> bool:
        """Whether Python code, an extension or a DLL that an extension may link can open a DLL."""
        if self._python.opens_libraries or not any(node.is_extension for node in self._nodes):
            return self._python.opens_libraries
        return any(can_open_dlls(node) for node in self._nodes if not node.is_program and not self.is_standalone(node))


def can_open_dlls(node: Node) -> bool:
    """Return whether a binary imports LoadLibrary in any of its forms."""
    return imports_any(node.images[0], PLAIN_LOADS + LOADS_WITH_FLAGS)
