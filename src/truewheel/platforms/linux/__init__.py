"""Linux, with glibc or musl."""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from truewheel.platforms.system import CPU_SUPPORT, PythonHost, SupportKey, System
from truewheel.util.versions import Version

if TYPE_CHECKING:
    from truewheel.binary.image import Image
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target
    from truewheel.platforms.building import BuildTarget
    from truewheel.platforms.machine import Machine

_TAG = re.compile(r"(?:linux|manylinux(?:1|2010|2014)|(?:many|musl)linux_\d+_\d+)_(\w+)")
_TAG_ARCHITECTURES = {"armv6l": "armv7l", "armv8l": "armv7l", "i386": "i686", "i586": "i686"}
_TRIPLE_ARCHITECTURES = {"arm": "armv7l", "armv7": "armv7l", "powerpc64le": "ppc64le"}
_AS_32_BIT = {"x86_64": "i686", "aarch64": "armv7l", "armv8l": "armv7l"}


class LinuxSystem(System):
    """The registry's entry for the linux, manylinux and musllinux tags."""

    name = "linux"
    title = "Linux"
    is_case_sensitive = True
    lookalikes = ("android",)
    support_keys = MappingProxyType(
        {
            "glibc": SupportKey(r"(2)\.(\d{1,3})", "2.28"),
            "musl": SupportKey(r"(1)\.(\d{1,2})(?:\.(\d{1,2}))?", "1.2"),
            "cpu": CPU_SUPPORT,
        }
    )

    def architectures_of(self, tag: str) -> tuple[str, ...]:
        match = _TAG.fullmatch(tag)
        return (_TAG_ARCHITECTURES.get(match[1], match[1]),) if match else ()

    def floor_of(self, tag: str, arch: str) -> tuple[str, Version | None]:
        from truewheel.platforms.linux.tags import parse_claim

        return parse_claim(tag) or ("glibc", None)

    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        from truewheel.platforms.linux.libc import libc_of_nodes
        from truewheel.platforms.linux.platform import Linux

        return Linux(target, libc_of_nodes(nodes, target.claims), has_programs=any(node.is_program for node in nodes))

    def machine(self, host: PythonHost) -> Machine | None:
        if not host.platform.startswith("linux"):
            return None
        from truewheel.platforms.linux.machine import LinuxMachine

        arch = host.cpu if host.is_64_bit else _AS_32_BIT.get(host.cpu, host.cpu)
        return LinuxMachine(self, arch, host.version)

    def target_of_triple(self, triple: str) -> BuildTarget | None:
        if "linux" not in triple or "android" in triple:
            return None
        from truewheel.platforms.linux.machine import LinuxTarget

        cpu = triple.partition("-")[0]
        return LinuxTarget(self, _TRIPLE_ARCHITECTURES.get(cpu, cpu), "musl" if "musl" in triple else "")

    def target_of_image(self, image: Image) -> BuildTarget:
        from truewheel.platforms.linux.libc import as_elf, libc_of
        from truewheel.platforms.linux.machine import LinuxTarget

        return LinuxTarget(self, image.arch, "musl" if libc_of(as_elf(image)) == "musl" else "")
