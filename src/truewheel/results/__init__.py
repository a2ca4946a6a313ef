"""What the public functions return. `--json` prints these, field for field.

The parts that several commands share are here. Each command's own are in a module of its name, since defining all the
classes would take a tenth of any command's start.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

# Where a needed library comes from:
#   wheel: it is in the wheel.                  host: it is on this machine, and would be bundled.
#   system: the tag promises it.                external: the user's machine must provide it.
#   provided: another distribution has it.      interpreter: it is Python's own library.
#   absent: it is optional, and not found.      missing: it is required, and not found.
LinkKind = Literal["wheel", "host", "system", "external", "provided", "interpreter", "absent", "missing"]


@dataclass(frozen=True)
class Reason:
    """Why the tag can be no older: the last file of `chain` needs something that older systems lack."""

    chain: tuple[str, ...]  # The file names on the way from an entry point to the binary with the need.
    needs: str  # What it needs, such as "hypot@GLIBC_2.35".
    platform: str  # The oldest system that has it, such as "glibc 2.35".


@dataclass(frozen=True)
class Dependency:
    """A library that a binary needs, and where it comes from."""

    name: str  # The name that the binary asks for.
    kind: LinkKind  # Where the library comes from.
    location: str | None  # A `Library.location`, or the distribution that provides it, or else None.


@dataclass(frozen=True)
class Difference:
    """A way in which backported binaries may behave otherwise than they did."""

    symbols: tuple[str, ...]  # The functions concerned.
    effect: str  # What a caller could notice.


@dataclass(frozen=True)
class Backport:
    """What was changed so that binaries run on an older glibc than they were built for."""

    glibc: str  # The oldest that they now run on, such as "2.28".
    files: tuple[str, ...]  # The changed binaries' paths in the repaired wheel. Empty from `show`.
    rebound: tuple[str, ...]  # The symbols that are now taken from the system as an older glibc has them.
    shimmed: tuple[str, ...]  # The symbols that a bundled shim now provides.
    features: tuple[str, ...]  # The loader's features that were rewritten as older ones.
    private_libraries: tuple[str, ...]  # System libraries that are bundled, since the floor's are too old.
    differences: tuple[Difference, ...]  # Every known change in behaviour.


@dataclass(frozen=True)
class Unexamined:
    """Something that a verdict does not cover."""

    what: str  # A file, a module, or a kind of fault.
    why: str  # The reason that it was left out.


def __getattr__(name: str) -> object:
    """Find a class in the commands' modules. The first release had them all here, and pickles name them so."""
    if name[:1].isupper():
        for command in ("show", "repair", "check", "verify", "build", "develop", "init", "publish"):
            if found := getattr(import_module(f"{__name__}.{command}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
