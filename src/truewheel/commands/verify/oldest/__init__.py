"""Chooses and fetches the oldest machine that a wheel's tags admit."""

import re
from collections.abc import Sequence
from pathlib import Path

from truewheel.commands.verify.oldest import linux, windows
from truewheel.commands.verify.oldest.choice import Choice, NeverAvailableError, UnavailableError
from truewheel.commands.verify.runtime import Runtime
from truewheel.config import Settings
from truewheel.platforms.base import Platform
from truewheel.platforms.host import host_target
from truewheel.platforms.registry import system_of_tag
from truewheel.results import Progress
from truewheel.wheel.wheelfile import Wheel

__all__ = ["NeverAvailableError", "UnavailableError", "is_version", "oldest_runtime"]

_RUNTIMES = {"linux": linux.runtime, "windows": windows.runtime}


def is_version(python: str) -> bool:
    """Tell whether a value of `--python` is a bare version, such as 3.12 or 3.14t, which can be fetched."""
    return bool(re.fullmatch(r"3\.\d+t?", python))


def oldest_runtime(
    wheel: Wheel,
    platform: Platform | None,
    settings: Settings,
    *,
    version: str,
    external_folders: Sequence[Path],
    progress: Progress | None,
) -> Runtime:
    """Return the runtime, fetching what the cache lacks. Raises `UnavailableError` if there can be none here.

    `platform` is None for a wheel with no binaries, and `version` is that of Python, or empty for the oldest.
    """
    tag = wheel.name.platforms[0]
    if platform:
        system, arch = platform.target.system, platform.target.architectures[0]
    elif (claimed := system_of_tag(tag)) and claimed.architectures_of(tag):
        system, arch = claimed, claimed.architectures_of(tag)[0]
    else:
        system, arch = host_target().system, host_target().arch
    if system.name not in _RUNTIMES:
        raise NeverAvailableError(f"no old {system.title} can be fetched", "Verify it on such a machine.")
    choice = Choice(wheel, system, arch, bool(platform), settings, version, external_folders, progress)
    return _RUNTIMES[system.name](choice)
