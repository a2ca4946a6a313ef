"""Tells which C library, glibc or musl, a binary is for."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from truewheel.binary.elf.reader import ElfImage
from truewheel.binary.image import Image
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import Node

Libc = Literal["glibc", "musl"]

LIBPYTHON = re.compile(r"libpython\d+(\.\d+)?[a-z]*\.so(\.\d+)*")
_GLIBC_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.[12]|ld\.so\.1")
_MUSL = re.compile(r"libc\.so|(libc\.musl|ld-musl)-\w+\.so\.1")
# Before 3.11, Python's suffix said "gnu" on musl too.
_SUFFIX = re.compile(r"\.cpython-3(\d+)\w*-\w+-linux-(gnu|musl)\w*\.so$")
# musl's loader answers to all of these itself.
_MUSL_ALIASES = re.compile(r"lib(c|m|dl|rt|pthread|util|xnet)\..*")


def as_elf(image: Image) -> ElfImage:
    """Narrow the type of an image that is known to be ELF."""
    assert isinstance(image, ElfImage)
    return image


def libc_of(image: ElfImage) -> Libc | None:
    """Return the C library that an image was linked against; None for a static program, or one that links none."""
    if libc := bound_libc(image):
        return libc
    return "glibc" if any(need.name in ("libc.so.6", "libm.so.6") for need in image.needs) else None


def bound_libc(image: ElfImage) -> Libc | None:
    """Return the C library that an image cannot do without.

    musl answers to glibc's library names too, so it loads a file that names those and asks for no version of them.
    """
    names = [posixpath.basename(name) for name in (*(need.name for need in image.needs), image.interpreter or "")]
    if any(_MUSL.fullmatch(name) for name in names):
        return "musl"
    if any(_GLIBC_LOADER.fullmatch(name) for name in names):
        return "glibc"
    # libgcc_s's versions do not count: on some architectures it defines GLIBC_2.0 even when it is built for musl.
    versions = (v for name, versions in image.version_needs.items() if "libgcc_s" not in name for v in versions)
    return "glibc" if any(version.startswith("GLIBC_") for version in versions) else None


def libc_of_nodes(nodes: Sequence[Node], claims: Sequence[str]) -> Libc | None:
    """Return the C library that `nodes` are for, or None if they would do for either. Of two, the claims pick one."""
    users = libc_users(nodes)
    if len(users) > 1:
        return libc_of_claims(claims)
    return next(iter(users), None)


def libc_users(nodes: Sequence[Node]) -> dict[Libc, Node]:
    """Return the first binary that needs each C library or else needs none, and has a suffix that names it."""
    named = {
        libc: node
        for node in reversed(nodes)
        if (libc := _libc_of_suffix(node)) and not bound_libc(as_elf(node.images[0]))
    }
    return named | _bound_users(nodes)


def mixed_libc(nodes: Sequence[Node], libc: Libc) -> Iterator[Finding]:
    """Report binaries for both C libraries, in a wheel that is taken to be for `libc`."""
    users = libc_users(nodes)
    if len(users) < 2 or not _bound_users(nodes):
        return
    hint = Hint("Build one wheel for each C library. Mark binaries that are only payload with ", DATA, ".")
    images = (as_elf(node.images[0]) for node in nodes)
    names = (name for image in images for name in (*(need.name for need in image.needs), image.interpreter or ""))
    if libc == "musl" and not any(_GLIBC_LOADER.fullmatch(posixpath.basename(name)) for name in names):
        cause = (
            "is for glibc; musl loads it if it has all of its symbols, but the two differ in some types and functions"
        )
        yield new_finding("mixed-libc", users["glibc"].location, cause, hint, severity="warning")
    else:
        cause = f"is for musl, but {users['glibc'].location} is for glibc, and no process can load both"
        yield new_finding("mixed-libc", users["musl"].location, cause, hint)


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


def _bound_users(nodes: Sequence[Node]) -> dict[Libc, Node]:
    return {libc: node for node in reversed(nodes) if (libc := bound_libc(as_elf(node.images[0])))}


def _libc_of_suffix(node: Node) -> Libc | None:
    """Return the C library of the only Python that imports an extension under this name."""
    match = _SUFFIX.search(node.name)
    if not match or not node.is_extension:
        return None
    if match[2] == "musl":
        return "musl"
    return "glibc" if int(match[1]) >= 11 else None
