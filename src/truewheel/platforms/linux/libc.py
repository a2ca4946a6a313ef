"""Tells which C library, glibc or musl, a binary is for."""

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from truewheel.binary.elf.reader import ElfImage
from truewheel.binary.image import Image
from truewheel.errors import problem
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import Node

Libc = Literal["glibc", "musl"]

_GLIBC_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.[12]|ld\.so\.1")
_MUSL = re.compile(r"libc\.so|(libc\.musl|ld-musl)-\w+\.so\.1")
# musl's loader answers to all of these itself.
_MUSL_ALIASES = re.compile(r"lib(c|m|dl|rt|pthread|util|xnet)\..*")


def as_elf(image: Image) -> ElfImage:
    """Narrow the type of an image that is known to be ELF."""
    assert isinstance(image, ElfImage)
    return image


def libc_of(image: ElfImage) -> Libc | None:
    """Return the C library that an image uses; None for a static program, or a library that calls none."""
    names = [posixpath.basename(name) for name in (*(need.name for need in image.needs), image.interpreter or "")]
    if any(_MUSL.fullmatch(name) for name in names):
        return "musl"
    if any(name in ("libc.so.6", "libm.so.6") or _GLIBC_LOADER.fullmatch(name) for name in names):
        return "glibc"
    # libgcc_s's versions do not count: on some architectures it defines GLIBC_2.0 even when it is built for musl.
    versions = (v for name, versions in image.version_needs.items() if "libgcc_s" not in name for v in versions)
    return "glibc" if any(version.startswith("GLIBC_") for version in versions) else None


def libc_of_nodes(nodes: Sequence[Node]) -> Libc | None:
    """Return the C library that `nodes` use, if any does. It is an error if they use both."""
    users = {libc: node for node in reversed(nodes) if (libc := libc_of(as_elf(node.images[0])))}
    if len(users) > 1:
        cause = f"is for musl, but {users['glibc'].location} is for glibc, and no process can load both"
        hint = Hint("Build one wheel for each C library. Mark binaries that are only payload with ", DATA, ".")
        raise problem("mixed-libc", users["musl"].location, cause, hint)
    return next(iter(users), None)


def libc_of_claims(claims: Sequence[str]) -> Libc:
    """Return the C library that the platform tags imply: musl if all are musllinux, and otherwise glibc."""
    return "musl" if claims and all(tag.startswith("musllinux") for tag in claims) else "glibc"


def is_loader(name: str) -> bool:
    """Return whether a file name is that of glibc's or musl's dynamic loader."""
    return bool(_GLIBC_LOADER.fullmatch(name)) or name.startswith("ld-musl-")


def is_part_of_libc(name: str, libc: Libc) -> bool:
    """Return whether a name means the C library or its loader, apart from those that the policies list."""
    if libc == "musl":
        return bool(_MUSL.fullmatch(name) or _MUSL_ALIASES.fullmatch(name))
    return bool(_GLIBC_LOADER.fullmatch(name) or _MUSL.fullmatch(name))
