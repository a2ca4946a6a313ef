"""The manylinux and musllinux policies, from policies.json, which scripts/update-policies writes."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from truewheel.util.versions import Version

NEVER: Version = (1 << 30,)

_GLIBC_VERSION = re.compile(r"GLIBC_(\d{1,4})\.(\d{1,4})(\.\d+)?")


@dataclass(frozen=True)
class Policies:
    """For one C library and architecture. Each mapping gives the first policy that allows the key."""

    versions: tuple[Version, ...]  # Oldest first; empty if installers know no tag for the architecture.
    libraries: Mapping[str, Version]
    symbol_versions: Mapping[str, Version]
    restricted_symbols: Mapping[str, Mapping[str, Version]]  # By library.
    families: frozenset[str]

    def first_with(self, symbol_version: str) -> Version | None:
        """None for a version of a family that the policies do not govern."""
        first = self.symbol_versions.get(symbol_version, NEVER)
        if match := _GLIBC_VERSION.fullmatch(symbol_version):
            # Every glibc release is a legal tag, whether or not it has a policy of its own.
            return min(first, (int(match[1]), int(match[2])))
        return first if symbol_version.partition("_")[0] in self.families else None

    def never_allowed(self, library: str) -> set[str]:
        return {symbol for symbol, first in self.restricted_symbols.get(library, {}).items() if first == NEVER}

    def round_up(self, version: Version) -> Version:
        return next((policy for policy in self.versions if policy >= version), version)


@cache
def policies(libc: str, arch: str) -> Policies:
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


def _version(text: str) -> Version:
    return NEVER if text == "never" else tuple(map(int, text.split(".")))
