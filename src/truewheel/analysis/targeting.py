"""Picks the settings for a wheel or a library, by the system and architecture that it is for."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from truewheel.analysis.host import host_node
from truewheel.analysis.scan import scan
from truewheel.binary.image import Detail
from truewheel.config import Settings
from truewheel.errors import TruewheelError
from truewheel.graph import Node
from truewheel.platforms.registry import system_of_tag
from truewheel.wheel.wheelfile import open_wheel, parse_name


def settings_for_file(path: Path, settings: Settings) -> Settings:
    """Apply the tables for the platform that a wheel's tag claims or, failing that, that all its binaries share.

    A file of no one system keeps the shared settings, and a universal one gets no architecture's table.
    """
    if not settings.overrides:
        return settings
    platforms: set[tuple[str, str]] = set()
    with suppress(TruewheelError):  # The command reports a file that cannot be read.
        platforms = _platforms(path, settings)
    systems = {system for system, _ in platforms}
    if len(systems) != 1:
        return settings
    return settings.for_target(systems.pop(), platforms.pop()[1] if len(platforms) == 1 else "")


def _platforms(path: Path, settings: Settings) -> set[tuple[str, str]]:
    if path.suffix != ".whl":
        node = host_node(path.name, str(path), os.path.realpath(path)) if path.is_file() else None
        return _shared_by([node] if node else [])
    claimed: set[tuple[str, str]] = set()
    for tag in parse_name(path).platforms:
        if system := system_of_tag(tag):
            claimed |= {(system.name, arch) for arch in system.architectures_of(tag)}
    if claimed:
        return claimed
    with open_wheel(path) as wheel:
        return _shared_by(scan(wheel, settings, verify=False, detail=Detail.LINKS).nodes)


def _shared_by(nodes: Sequence[Node]) -> set[tuple[str, str]]:
    platforms = [{(image.system, image.arch) for image in node.images} for node in nodes]
    return set.intersection(*platforms) if platforms else set()
