"""The systems that truewheel knows. None is a default: what no system recognises is not handled."""

from truewheel.platforms.linux import LinuxSystem
from truewheel.platforms.macos import MacOSSystem
from truewheel.platforms.system import System
from truewheel.platforms.windows import WindowsSystem
from truewheel.util.text import join_with_and

SYSTEMS: dict[str, System] = {system.name: system for system in (LinuxSystem(), MacOSSystem(), WindowsSystem())}


def system_of_tag(tag: str) -> System | None:
    """Return the system that a platform tag is for; None for `any` and for an unknown tag."""
    return next((system for system in SYSTEMS.values() if system.architectures_of(tag)), None)


def system_titles() -> str:
    """Name all the systems, for a message."""
    return join_with_and([system.title for system in SYSTEMS.values()])
