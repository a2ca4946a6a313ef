"""iOS, on devices and in the simulator.

PEP 730: https://peps.python.org/pep-0730/
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from truewheel.platforms.system import SupportKey, System
from truewheel.util.versions import Version

if TYPE_CHECKING:
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target

DEVICE, SIMULATOR = "iphoneos", "iphonesimulator"
_TAG = re.compile(rf"ios_(\d{{1,3}})_(\d{{1,3}})_(arm64|x86_64)_({DEVICE}|{SIMULATOR})")


class Claim(NamedTuple):
    """What an ios tag promises."""

    version: Version
    arch: str
    sdk: str  # `DEVICE` or `SIMULATOR`.


def parse_claim(tag: str) -> Claim | None:
    """Parse a platform tag; None if it is not an ios one."""
    match = _TAG.fullmatch(tag)
    return Claim((int(match[1]), int(match[2])), match[3], match[4]) if match else None


class IOSSystem(System):
    """The registry's entry for the ios tags."""

    name = "ios"
    title = "iOS"
    is_case_sensitive = False  # An app is put together on a Mac.
    is_built_for = False
    lookalikes = ("macos", "apple")
    support_keys = MappingProxyType({"ios": SupportKey(r"([1-9]\d)(?:\.(\d{1,2}))?", "13.0")})

    def architectures_of(self, tag: str) -> tuple[str, ...]:
        claim = parse_claim(tag)
        return (claim.arch,) if claim else ()

    def machine_name(self, tag: str, arch: str) -> str:
        return f"{arch} simulator" if tag.endswith(SIMULATOR) else arch

    def floor_of(self, tag: str, arch: str) -> tuple[str, Version | None]:
        claim = parse_claim(tag)
        return self.title, claim.version if claim else None

    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        from truewheel.platforms.ios.platform import IOS

        return IOS(target, nodes)
