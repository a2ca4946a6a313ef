"""Looks a symbol up in the backport's table: decided.py, and then generated.txt from scripts/update-backports."""

from collections.abc import Mapping, Set
from functools import cache

from truewheel.platforms.linux.backport.decided import DECIDED, SHIM, Cure
from truewheel.platforms.linux.policy import policies
from truewheel.util.files import read_name_groups
from truewheel.util.versions import Version, version_numbers

OLDEST_FLOOR = (2, 17)
# The architectures that can be backported, each with the symbol version that its first glibc had.
FIRST_VERSIONS = {"x86_64": "GLIBC_2.2.5", "aarch64": "GLIBC_2.17"}


def first_glibc_with(version: str, arch: str) -> Version:
    """Return the oldest glibc whose systems have a symbol version, which may be one of another system library."""
    if version.startswith("GLIBC_2."):
        return version_numbers(version.removeprefix("GLIBC_"))[:2]
    return policies("glibc", arch).first_with(version) or OLDEST_FLOOR


def cure_for(name: str, version: str, arch: str, floor: Version) -> Cure | Version:
    """Return what to use on glibc `floor` for a symbol that is too new, or else the oldest glibc that would do."""
    while cure := DECIDED.get((name, version)) or _generated(arch).get((name, version)):
        if cure.library == SHIM:
            return cure
        first = FIRST_VERSIONS[arch]
        name, version = cure.name, max(cure.version or first, first, key=lambda one: first_glibc_with(one, arch))
        if first_glibc_with(version, arch) <= floor:
            return cure._replace(version=version)
    return first_glibc_with(version, arch)


@cache
def late_symbols() -> Mapping[str, Set[str]]:
    """Return what each policy library without symbol versions has gained since the builds of the oldest floor."""
    late: dict[str, set[str]] = {}
    for group, names in read_name_groups(__file__, "generated.txt"):
        if group.startswith("late "):
            late.setdefault(group.removeprefix("late "), set()).update(names)
    return late


@cache
def _generated(arch: str) -> Mapping[tuple[str, str], Cure]:
    cures = {}
    for group, entries in read_name_groups(__file__, "generated.txt"):
        if group.startswith(f"{arch} "):
            _, version, library, older = group.split()
            for name, _, old_name in (entry.partition("=") for entry in entries):
                cures[name, version] = Cure(old_name or name, library, older, "glibc has the two at one address")
    return cures
