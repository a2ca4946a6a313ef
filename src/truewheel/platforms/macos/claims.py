"""Parses macosx platform tags."""

import re

from truewheel.util.versions import Version

_TAG = re.compile(r"macosx_(\d{1,3})_(\d{1,3})_(\w+)")
ARCH_GROUPS = {
    "universal2": ("x86_64", "arm64"),
    "intel": ("x86_64", "i386"),
    "fat": ("i386", "ppc"),
    "fat3": ("x86_64", "i386", "ppc"),
    "fat64": ("x86_64", "ppc64"),
    "universal": ("x86_64", "i386", "ppc", "ppc64"),
}


def parse_claim(tag: str) -> tuple[Version, tuple[str, ...]] | None:
    """Return the oldest macOS and the architectures that a tag promises; None if it is not a macosx tag."""
    match = _TAG.fullmatch(tag)
    return ((int(match[1]), int(match[2])), ARCH_GROUPS.get(match[3], (match[3],))) if match else None
