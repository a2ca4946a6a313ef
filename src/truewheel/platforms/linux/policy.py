"""Reads the manylinux and musllinux policies from policies.json, which scripts/update-policies writes.

A policy lists the libraries and symbol versions that a wheel with its tag may take from the system.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from truewheel.util.versions import Version

NEVER: Version = (1 << 30,)  # Later than every real version: no policy allows it.

_GLIBC_VERSION = re.compile(r"GLIBC_(\d{1,4})\.(\d{1,4})(\.\d+)?")


class Policies(NamedTuple):
    """The policies for one C library and architecture. Each mapping gives the first policy that allows its key."""

    versions: tuple[Version, ...]  # Oldest first; empty if installers know no tag for the architecture.
    libraries: Mapping[str, Version]
    symbol_versions: Mapping[str, Version]
    restricted_symbols: Mapping[str, Mapping[str, Version]]  # By library.
    families: frozenset[str]  # The prefixes of the symbol versions that the policies govern, such as GLIBCXX.

    def first_with(self, symbol_version: str) -> Version | None:
        """Return the first policy that allows a symbol version; None if the policies do not govern its family."""
        first = self.symbol_versions.get(symbol_version, NEVER)
        if match := _GLIBC_VERSION.fullmatch(symbol_version):
            # Every glibc release is a legal tag, whether or not it has a policy of its own.
            return min(first, (int(match[1]), int(match[2])))
        return first if symbol_version.partition("_")[0] in self.families else None

    def never_allowed(self, library: str) -> set[str]:
        """Return the symbols of a system library that no policy allows."""
        return {symbol for symbol, first in self.restricted_symbols.get(library, {}).items() if first == NEVER}

    def round_up(self, version: Version) -> Version:
        """Return the oldest policy that is at least `version`, or `version` itself if it is newer than all."""
        return next((policy for policy in self.versions if policy >= version), version)


@cache
def policies(libc: str, arch: str) -> Policies:
    """Return the policies for a C library and an architecture."""
    table = _document()[libc]
    own = table["architectures"].get(arch, {})
    symbol_versions = _invert(own)
    return Policies(
        versions=tuple(map(_version, own)),
        libraries=_invert(table["libraries"]),
        symbol_versions=symbol_versions,
        restricted_symbols={library: _invert(symbols) for library, symbols in table["restricted_symbols"].items()},
        families=frozenset(table["families"]),
    )


@cache
def _document() -> Any:
    # importlib.resources would cost more to import than the file does to read.
    with open(os.path.join(os.path.dirname(__file__), "policies.json"), "rb") as file:
        return json.load(file)


def _invert(names_by_policy: Mapping[str, str]) -> dict[str, Version]:
    return {name: _version(policy) for policy, names in names_by_policy.items() for name in names.split()}


def _version(policy: str) -> Version:
    return NEVER if policy == "never" else tuple(map(int, policy.split(".")))
