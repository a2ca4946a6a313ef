"""macOS."""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from truewheel.platforms.macos.claims import parse_claim
from truewheel.platforms.system import CPU_SUPPORT, PythonHost, SupportKey, System
from truewheel.util.versions import Version

if TYPE_CHECKING:
    from truewheel.binary.image import Image
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target
    from truewheel.platforms.building import BuildTarget
    from truewheel.platforms.machine import Machine

_FIRST_WITH_ARM64 = (11, 0)


class MacOSSystem(System):
    """The registry's entry for the macosx tags."""

    name = "macos"
    title = "macOS"
    is_case_sensitive = False
    has_universal_binaries = True
    lookalikes = ("ios", "apple")
    support_keys = MappingProxyType(
        {"macos": SupportKey(r"([1-9]\d)(?:\.(\d{1,2}))?(?:\.(\d{1,2}))?", "11.0"), "cpu": CPU_SUPPORT}
    )

    def architectures_of(self, tag: str) -> tuple[str, ...]:
        claim = parse_claim(tag)
        return claim[1] if claim else ()

    def floor_of(self, tag: str, arch: str) -> tuple[str, Version | None]:
        claim = parse_claim(tag)
        return self.title, claim and max(claim[0], _FIRST_WITH_ARM64 if arch == "arm64" else ())

    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        from truewheel.platforms.macos.platform import MacOS

        return MacOS(target, nodes)

    def machine(self, host: PythonHost) -> Machine | None:
        if not host.platform.startswith("macosx"):
            return None
        from truewheel.platforms.macos.machine import MacOSMachine

        return MacOSMachine(self, host.cpu, host.version)

    def target_of_triple(self, triple: str) -> BuildTarget | None:
        if not re.search("-apple-(darwin|macos)", triple):
            return None
        from truewheel.platforms.macos.machine import MacOSTarget

        return MacOSTarget(self, triple.partition("-")[0].replace("aarch64", "arm64"))

    def target_of_image(self, image: Image) -> BuildTarget:
        from truewheel.platforms.macos.machine import MacOSTarget

        return MacOSTarget(self, image.arch)
