"""The systems that truewheel knows. None is a default: what no system recognises is not handled."""

from collections.abc import Mapping

from truewheel.platforms.android import AndroidSystem
from truewheel.platforms.ios import IOSSystem
from truewheel.platforms.linux import LinuxSystem
from truewheel.platforms.macos import MacOSSystem
from truewheel.platforms.pyodide import PyodideSystem
from truewheel.platforms.system import System
from truewheel.platforms.windows import WindowsSystem
from truewheel.util.text import join_with_and

SYSTEMS: dict[str, System] = {
    system.name: system
    for system in (LinuxSystem(), MacOSSystem(), WindowsSystem(), PyodideSystem(), AndroidSystem(), IOSSystem())
}
BUILT_SYSTEMS = {name: system for name, system in SYSTEMS.items() if system.is_built_for}


def system_of_tag(tag: str) -> System | None:
    """Return the system that a platform tag is for; None for `any` and for an unknown tag."""
    return next((system for system in SYSTEMS.values() if system.architectures_of(tag)), None)


def system_titles(systems: Mapping[str, System] = BUILT_SYSTEMS) -> str:
    """Name some systems for a message: by default, those that `build` makes wheels for."""
    return join_with_and([system.title for system in systems.values()])
