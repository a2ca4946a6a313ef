"""Downloads pinned packages from their registry, several at a time, and holds each against its size and hash."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

from truewheel.errors import TruewheelError
from truewheel.fetch.bundles import Package
from truewheel.util import network

# The variable that names a mirror, and the usual address.
_REGISTRIES = {
    "conda": ("TRUEWHEEL_CONDA_CHANNEL", "https://conda.anaconda.org/conda-forge"),
    "npm": ("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org"),
}
_CONNECTIONS = 4
_ATTEMPTS = 3
_REPORT_SECONDS = 0.1


class DownloadError(Exception):
    """A package cannot be had as it was pinned. The text names its address, without credentials, and the cause."""


def download_packages(packages: Sequence[Package], folder: Path, report: Callable[[int], None]) -> list[Path]:
    """Download `packages` into `folder`, and return their files. `report` is told the bytes so far, on this thread."""
    files = {package: folder / package.path.replace("/", "-") for package in packages}
    received = dict.fromkeys(packages, 0)
    stop = Event()
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        report(0)
        largest_first = sorted(files, key=lambda package: -package.size)
        running = {pool.submit(_download, package, files[package], received, stop) for package in largest_first}
        while running:
            finished, running = wait(running, _REPORT_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            report(sum(received.values()))
    finally:
        # Not waiting is what lets one failure, or Ctrl-C, be reported at once.
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
    return list(files.values())


def _download(package: Package, file: Path, received: dict[Package, int], stop: Event) -> None:
    variable, usual = _REGISTRIES[package.registry]
    url = f"{(os.environ.get(variable) or usual).rstrip('/')}/{package.path}"
    shown = network.redact_url(url)

    def on_chunk(size: int) -> None:
        if stop.is_set():
            raise DownloadError(f"{shown} was abandoned")
        if size > package.size:
            raise DownloadError(f"{shown} has more than the pinned {package.size} bytes")
        received[package] = max(size, received[package])

    with network.new_session() as session:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                digest = network.download(session, url, file, on_chunk)
                break
            except TruewheelError as error:
                # With nothing received from any download, the machine is likely offline, and should hear so at once.
                may_pass = isinstance(error, network.TransientError) and any(received.values())
                if not may_pass or attempt == _ATTEMPTS or stop.is_set():
                    raise DownloadError(f"{shown} {error.findings[0].message}") from None
    if (size := file.stat().st_size) != package.size:
        raise DownloadError(f"{shown} has {size} bytes, not the pinned {package.size}")
    if digest != package.sha256:
        raise DownloadError(f"{shown} has the sha256 {digest}, not the pinned {package.sha256}")
