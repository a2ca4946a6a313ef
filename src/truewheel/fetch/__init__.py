"""Fetches pinned Pythons, sysroots, compilers and programs into the cache, without conda or npm."""

from collections.abc import Sequence
from pathlib import Path

from truewheel.fetch.bundles import Bundle
from truewheel.fetch.pins import (
    CLibrary,
    Compiler,
    Program,
    Python,
    Sysroot,
    c_libraries,
    compiler,
    pythons,
    qemu,
    rust,
    sysroots,
    uv,
)
from truewheel.results import Progress
from truewheel.util import cache

__all__ = [
    "Bundle",
    "CLibrary",
    "Compiler",
    "Program",
    "Python",
    "Sysroot",
    "c_libraries",
    "compiler",
    "fetch",
    "is_fetched",
    "pythons",
    "qemu",
    "rust",
    "sysroots",
    "uv",
]

_KIND = "runtimes"


def fetch(bundles: Sequence[Bundle], progress: Progress | None) -> list[Path]:
    """Return each bundle's root folder, after downloading those that the cache lacks.

    `progress` is told the bytes downloaded of each bundle, on the calling thread. If a download fails, the error's one
    finding, `fetch`, lists every bundle that is still lacking.
    """
    roots = {bundle: root for bundle in bundles if (root := cache.lookup(_KIND, bundle.entry))}
    if lacking := [bundle for bundle in dict.fromkeys(bundles) if bundle not in roots]:
        from truewheel.fetch.install import install

        roots |= install(_KIND, lacking, progress)
    return [roots[bundle] for bundle in bundles]


def is_fetched(bundle: Bundle) -> bool:
    """Return whether the cache has a bundle."""
    return cache.is_complete(_KIND, bundle.entry)
