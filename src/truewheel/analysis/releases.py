"""Sorts an index's file list into releases."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from packaging.utils import parse_sdist_filename
from packaging.version import Version

from truewheel.analysis.audience import Offer
from truewheel.errors import TruewheelError
from truewheel.util.network.pages import IndexFile
from truewheel.wheel.wheelfile import parse_name


def releases_of(files: Iterable[IndexFile]) -> dict[Version, list[IndexFile]]:
    """Group the wheels and sdists by version. Eggs, installers and files with malformed names are left out."""
    releases: dict[Version, list[IndexFile]] = {}
    for file in files:
        with suppress(TruewheelError, ValueError):
            if file.name.endswith(".whl"):
                version = Version(parse_name(Path(file.name)).version)
            else:
                version = parse_sdist_filename(file.name)[1]
            if Path(file.name).name == file.name:  # It may become a path.
                releases.setdefault(version, []).append(file)
    return releases


def latest(releases: dict[Version, list[IndexFile]], below: Version | None = None) -> Version | None:
    """Return the version that an installer would choose: not a yanked one, and a pre-release only if it must."""
    usable = [
        version
        for version, files in releases.items()
        if (below is None or version < below) and not all(file.is_yanked for file in files)
    ]
    return max(usable, key=lambda version: (not version.is_prerelease, version), default=None)


def offers_of(files: Iterable[IndexFile]) -> list[Offer]:
    """Describe the wheels among one release's files."""
    wheels = (file for file in files if file.name.endswith(".whl"))
    return [Offer(file.name, parse_name(Path(file.name)), file.requires_python, file.size) for file in wheels]
