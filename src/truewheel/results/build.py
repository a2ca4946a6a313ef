"""What `build` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from truewheel.errors import Finding
from truewheel.results import Backport
from truewheel.results.verify import Verification


@dataclass(frozen=True)
class Built:
    """One wheel or sdist of a build.

    The status "checked" is for an sdist, and "local" for a wheel that was neither repaired nor verified.
    """

    name: str  # Its file name, or a description if the build failed before it had one.
    path: Path | None  # Where it was written. None if it failed.
    status: Literal["verified", "not verified", "checked", "local", "failed"]  # How far it got.
    findings: tuple[Finding, ...]  # Those of all its steps.
    tested: bool = False  # Whether the test command ran against it, under every interpreter.
    kept: Path | None = None  # Where a file that failed was put aside, for debugging.
    runs: tuple[Verification, ...] = ()  # Its verification under each interpreter.
    backport: Backport | None = None  # None unless a backport was asked for, and was needed.
    target: str = ""  # The named target that it was built for, if any.
    pythons: tuple[str, ...] = ()  # Those that it was built for: versions on a named target, and otherwise paths.
    debug_files: tuple[Path, ...] = ()  # What was kept in `debug_dir`.


@dataclass(frozen=True)
class PlannedTarget:
    """One target of a build, as it is known beforehand."""

    name: str  # "native" for this machine.
    pythons: tuple[str, ...]  # Empty if none was chosen.
    compiler: str
    verified_on: str


@dataclass(frozen=True)
class Download:
    """A compiler, a Python or the like, which a build would fetch."""

    title: str
    size: int  # In bytes.


@dataclass(frozen=True)
class BuildResult:
    """What `build` made."""

    ok: bool  # Whether nothing failed.
    built: tuple[Built, ...]  # Each wheel and sdist, including those that failed.
    planned: tuple[PlannedTarget, ...] = ()
    downloads: tuple[Download, ...] = ()  # Only in a dry run, which builds nothing.
