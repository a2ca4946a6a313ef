"""Fills the cache entries of bundles: downloads, unpacks and arranges each."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from truewheel.errors import TruewheelError, problem
from truewheel.fetch import conda, layouts
from truewheel.fetch.bundles import Bundle
from truewheel.fetch.download import DownloadError, download_packages
from truewheel.results import Progress
from truewheel.util import cache
from truewheel.util.unpack import unpack

_MIRRORS = {
    "conda": "`TRUEWHEEL_CONDA_CHANNEL` to a mirror of conda-forge",
    "npm": "`NPM_CONFIG_REGISTRY` to a mirror of npm's registry",
}


def install(kind: str, bundles: Sequence[Bundle], progress: Progress | None) -> dict[Bundle, Path]:
    """Put `bundles` in the cache, and return their root folders."""
    roots = {}
    for done, bundle in enumerate(bundles):
        try:
            roots[bundle] = cache.cached(kind, bundle.entry, partial(_fill, bundle, progress))
        except DownloadError as error:
            raise _lacking(bundles[done:], error) from None
    return roots


def _fill(bundle: Bundle, progress: Progress | None, root: Path) -> None:
    def report(done: int) -> None:
        if progress:
            progress(f"Fetching {bundle.title}", done, bundle.size)

    scratch = root / ".scratch"
    scratch.mkdir()
    try:
        for archive in download_packages(bundle.packages, scratch, report):
            if bundle.layout == "npm":
                unpack(archive, root)
            else:
                conda.install_package(archive, root, layouts.file_filter(bundle.layout))
    finally:
        cache.remove_tree(scratch)
    layouts.arrange(bundle, root)


def _lacking(bundles: Sequence[Bundle], error: DownloadError) -> TruewheelError:
    listed = ", ".join(f"{bundle.title} ({bundle.size / 1e6:.1f} MB)" for bundle in bundles)
    mirror = _MIRRORS[bundles[0].packages[0].registry]
    hint = f"Run this once with a network, or set {mirror}, or `TRUEWHEEL_CACHE_DIR` to a cache that is already filled."
    return problem("fetch", cache.cache_folder(), f"lacks {listed}. The download failed: {error}", hint)
