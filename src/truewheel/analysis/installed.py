"""Tells which installed Python distribution a library belongs to."""

import os
import posixpath
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from truewheel.errors import FormatError
from truewheel.wheel.manifest import Provider
from truewheel.wheel.record import parse_record

_PYTHON_FOLDERS = ("python3", "pypy3")


class InstalledDistributions:
    """The Python distributions on this machine, as their RECORD files describe them.

    It looks around the library as well as in truewheel's own environment, because the build may have used another.
    """

    def __init__(self, lib_path: Sequence[Path]) -> None:
        self._listing = cache(_listing)
        environments = [os.environ[name] for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        self._sites = [
            *lib_path,
            *(site for root in environments for site in self._sites_below(Path(root, "lib"))),
        ]
        self._sites += [Path(root, "Lib", "site-packages") for root in environments]
        self._sites += [Path(entry) for entry in sys.path if entry]
        self._files: dict[Path, list[str]] = {}
        self._owners: dict[str, dict[str, Provider]] = {}

    def owner(self, library: str) -> Provider | None:
        """Return the distribution that installed the file at the path `library`, if one did."""
        folder, name = os.path.split(library)
        if folder not in self._owners:
            self._owners[folder] = dict(self._owned_in(Path(folder)))
        return self._owners[folder].get(name)

    def files_named(self, distribution: str, name: str) -> Iterator[str]:
        """Yield the paths of the files called `name` that `distribution` has installed."""
        for site in self._sites:
            for dist_info in self._dist_infos_in(site):
                if _distribution(dist_info) == canonicalize_name(distribution):
                    paths = (path for path in self._recorded_files(dist_info) if posixpath.basename(path) == name)
                    yield from (os.path.normpath(site / path) for path in paths)

    def _owned_in(self, folder: Path) -> Iterator[tuple[str, Provider]]:
        # Some distributions, such as mkl, install their libraries into the environment's own lib folder.
        for site in [folder, *folder.parents, *self._sites_below(folder)]:
            for dist_info in self._dist_infos_in(site):
                relative_folder = Path(os.path.relpath(folder, site)).as_posix()
                for path in self._recorded_files(dist_info):
                    if (posixpath.dirname(path) or ".") == relative_folder:
                        yield posixpath.basename(path), Provider(_distribution(dist_info), path)

    def _dist_infos_in(self, site: Path) -> list[Path]:
        return [site / name for name in self._listing(site) if name.endswith(".dist-info")]

    def _sites_below(self, lib: Path) -> list[Path]:
        return [lib / name / "site-packages" for name in self._listing(lib) if name.startswith(_PYTHON_FOLDERS)]

    def _recorded_files(self, dist_info: Path) -> list[str]:
        if dist_info not in self._files:
            try:
                self._files[dist_info] = list(parse_record((dist_info / "RECORD").read_text("utf-8")))
            except (OSError, UnicodeDecodeError, FormatError):
                self._files[dist_info] = []  # System package managers leave RECORD out.
        return self._files[dist_info]


def _distribution(dist_info: Path) -> str:
    return canonicalize_name(dist_info.name.partition("-")[0])


def _listing(folder: Path) -> list[str]:
    """Return the names in a folder that may be a distribution's or a Python's."""
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return sorted(name for name in names if name.endswith(".dist-info") or name.startswith(_PYTHON_FOLDERS))
