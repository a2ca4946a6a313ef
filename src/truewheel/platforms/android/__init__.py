"""Android.

PEP 738: https://peps.python.org/pep-0738/
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from truewheel.platforms.system import CPU_SUPPORT, SupportKey, System
from truewheel.util.versions import Version

if TYPE_CHECKING:
    from truewheel.binary.image import Image
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target

# Android's names for the architectures, by those that the ELF reader gives.
ABI_NAMES = {"aarch64": "arm64_v8a", "x86_64": "x86_64", "armv7l": "armeabi_v7a", "i686": "x86"}
_TAG = re.compile(rf"android_(\d{{1,3}})_({'|'.join(ABI_NAMES.values())})")


def level_of_tag(tag: str) -> Version | None:
    """Return the lowest API level that a tag admits; None if it is not an android tag."""
    match = _TAG.fullmatch(tag)
    return (int(match[1]),) if match else None


class AndroidSystem(System):
    """The registry's entry for the android tags."""

    name = "android"
    title = "Android"
    is_case_sensitive = True
    is_built_for = False
    lookalikes = ("linux",)
    support_keys = MappingProxyType({"android": SupportKey(r"([2-9]\d)", "24"), "cpu": CPU_SUPPORT})

    def owns(self, image: Image) -> bool:
        from truewheel.platforms.linux.libc import as_elf, libc_of

        # A library of data, with no note and no C library, is as good on Android as on Linux.
        return image.system == self.name or not libc_of(as_elf(image))

    def architectures_of(self, tag: str) -> tuple[str, ...]:
        match = _TAG.fullmatch(tag)
        return tuple(arch for arch, name in ABI_NAMES.items() if match and name == match[2])

    def machine_name(self, tag: str, arch: str) -> str:
        return ABI_NAMES[arch]

    def floor_of(self, tag: str, arch: str) -> tuple[str, Version | None]:
        return self.title, level_of_tag(tag)

    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        from truewheel.platforms.android.platform import Android

        return Android(target)
