"""What the registry holds for each operating system.

Every command imports this, so it is light: a system imports the rest of its code in the methods that return it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from truewheel.util.versions import Version

if TYPE_CHECKING:
    from truewheel.binary.image import Image
    from truewheel.graph import Node
    from truewheel.platforms.base import Platform, Target
    from truewheel.platforms.building import BuildTarget
    from truewheel.platforms.machine import Machine


class SupportKey(NamedTuple):
    """One key of the `support` table."""

    pattern: str  # A regular expression whose groups are the version's numbers.
    example: str
    is_floor: bool = True  # False for a key that accepts a demand of the binaries, as `cpu` does.


CPU_SUPPORT = SupportKey(r"x86[-_]64[-_]v([1-4])", "x86-64-v3", is_floor=False)


class PythonHost(NamedTuple):
    """What an interpreter says of the machine that it runs on."""

    platform: str  # sysconfig.get_platform()
    cpu: str  # platform.machine()
    is_64_bit: bool
    version: Version  # Of glibc or macOS; empty if it has neither.


class System(ABC):
    """An operating system: its tags, and the way to its rules."""

    name: str  # As binary readers, JSON and a recipe's per-system table spell it.
    title: str  # As messages spell it.
    is_case_sensitive: bool  # Whether its usual file system keeps `a.py` and `A.py` apart.
    has_universal_binaries = False  # Whether one wheel can serve several architectures.
    is_built_for = True  # Whether `build` makes its wheels. If not, a project's recipes and SDKs cannot name it.
    support_keys: Mapping[str, SupportKey] = MappingProxyType({})
    # Systems whose binaries this one's loader would try to open. They are read into the graph, so that the
    # platform can report them as `wrong-platform`.
    lookalikes: tuple[str, ...] = ()

    def reads(self, image: Image) -> bool:
        """Return whether this system's rules apply to `image`."""
        return image.system == self.name or image.system in self.lookalikes

    def owns(self, image: Image) -> bool:
        """Return whether an image that this system `reads` is really for it, and no lookalike."""
        return image.system == self.name

    @abstractmethod
    def architectures_of(self, tag: str) -> tuple[str, ...]:
        """Return the architectures that a platform tag promises; none if it is not a tag of this system."""

    def machine_name(self, tag: str, arch: str) -> str:
        """Name the machines that one of this system's tags is for. Those of different names share no wheel."""
        return arch

    def pypi_hint(self, tag: str) -> str:
        """Say what to do about one of this system's tags that PyPI refuses."""
        return "Run `truewheel repair` to give it a tag that PyPI accepts."

    def floor_of(self, tag: str, arch: str) -> tuple[str, Version | None]:
        """Return what one of this system's tags sets a floor on, such as "glibc", and the floor if it names one."""
        return self.title, None

    @abstractmethod
    def platform(self, target: Target, nodes: Sequence[Node]) -> Platform:
        """Return the rules for loading, tagging and relinking one wheel's binaries."""

    def machine(self, host: PythonHost) -> Machine | None:
        """Describe an interpreter's machine, if it is of this system. `verify` and `build` need this."""
        return None

    def target_of_triple(self, triple: str) -> BuildTarget | None:
        """Return the build target for what `cc -dumpmachine` prints, if it is of this system."""
        return None

    def target_of_image(self, image: Image) -> BuildTarget | None:
        """Return the build target of an SDK's library, if `build --sdk` can make this system's wheels."""
        return None
