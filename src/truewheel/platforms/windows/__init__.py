"""Windows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from truewheel.platforms.system import CPU_SUPPORT, PythonHost, System

if TYPE_CHECKING:
    from truewheel.binary.image import Image
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target
    from truewheel.platforms.building import BuildTarget
    from truewheel.platforms.machine import Machine

TAGS = {"x86": "win32", "amd64": "win_amd64", "arm64": "win_arm64"}  # By architecture.

_TRIPLE_ARCHITECTURES = {"x86_64": "amd64", "i686": "x86", "aarch64": "arm64"}


class WindowsSystem(System):
    """The registry's entry for the win32, win_amd64 and win_arm64 tags."""

    name = "windows"
    title = "Windows"
    is_case_sensitive = False
    support_keys = MappingProxyType({"cpu": CPU_SUPPORT})

    def architectures_of(self, tag: str) -> tuple[str, ...]:
        return tuple(arch for arch, known in TAGS.items() if known == tag)

    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        from truewheel.platforms.windows.platform import Windows

        return Windows(target, nodes)

    def machine(self, host: PythonHost) -> Machine | None:
        if not (architectures := self.architectures_of(host.platform.replace("-", "_"))):
            return None
        from truewheel.platforms.windows.machine import WindowsMachine

        return WindowsMachine(self, architectures[0])

    def target_of_triple(self, triple: str) -> BuildTarget | None:
        if not re.search("mingw|windows", triple):
            return None
        from truewheel.platforms.windows.machine import WindowsTarget

        cpu = triple.partition("-")[0]
        flavour = "mingw" if re.search("mingw|windows-gnu", triple) else ""
        return WindowsTarget(self, _TRIPLE_ARCHITECTURES.get(cpu, cpu), flavour)

    def target_of_image(self, image: Image) -> BuildTarget:
        from truewheel.platforms.windows.machine import WindowsTarget

        return WindowsTarget(self, image.arch)
