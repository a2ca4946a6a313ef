"""A Python to verify with, and the way to start it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from truewheel.commands.verify.seal import Contents
from truewheel.results import Unexamined


@dataclass(frozen=True)
class Installer:
    """A uv to install with, and what tells it where packages are. Without one, the usual installer serves."""

    uv: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Runtime:
    """An interpreter of the user's, or one that `--oldest` has fetched with all that it runs on."""

    python: str
    runner: tuple[str, ...] = ()  # The command that goes before the interpreter, such as QEMU or Wine.
    # The rest are for a fetched one. On Linux, its runner ends with a dynamic loader.
    is_oldest: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)  # To add to the environment.
    cpu: str = ""  # The one that is emulated.
    program_runner: tuple[str, ...] = ()  # The QEMU command that starts any other program there.
    has_own_libraries: bool = False  # Whether it brings the system libraries too.
    contents: Contents | None = None  # What a seal has to show of it.
    installer: Installer = field(default_factory=Installer)
    not_examined: tuple[Unexamined, ...] = ()  # Where it falls short of the oldest that the tag admits.

    @property
    def has_unknown_runner(self) -> bool:
        """Tell whether the user's own command starts it, which may lead anywhere, even to another machine."""
        return bool(self.runner) and not self.is_oldest
