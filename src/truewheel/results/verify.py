"""What `verify` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from truewheel.errors import Finding
from truewheel.results import Unexamined

# Who supplied a library that was loaded. "dependency" is another installed distribution, and "outside" is a
# file that only this machine happens to have.
Origin = Literal["wheel", "dependency", "interpreter", "system", "external", "outside"]


@dataclass(frozen=True)
class Loaded:
    """A library that was loaded while a wheel was verified."""

    path: str  # The file that was loaded.
    origin: Origin  # Who supplied it.


@dataclass(frozen=True)
class Verification:
    """The outcome of verifying one wheel under one interpreter."""

    python: str  # The interpreter's path.
    description: str  # The interpreter, as it is named to a person.
    status: Literal["verified", "failed", "not verified"]  # "not verified": nothing failed, but it is unproven.
    exercised: tuple[str, ...]  # The modules that were imported and the libraries that were loaded.
    loaded: tuple[Loaded, ...]  # The libraries that this brought into the process.
    tested: bool  # Whether the test command ran, and is known to have used this install.
    findings: tuple[Finding, ...]  # What went wrong, or could not be tried.
    python_version: str = ""  # Such as "3.12.4". Empty if no Python was run.
    glibc: str | None = None  # The version that it ran on, if it ran on glibc.
    cpu: str = ""  # Such as "x86-64-v2", or only the architecture.
    sealed: bool = False  # Whether this machine's other files were hidden from the imports and loads.
    oldest: bool = False  # Whether this is the run that `oldest` asks for.
    beside: tuple[str, ...] = ()  # The other projects that it was imported with, in one process.
    not_examined: tuple[Unexamined, ...] = ()  # What the status does not cover.


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` proved about one wheel."""

    wheel: Path  # The wheel's path.
    ok: bool  # Whether it was verified under every interpreter.
    runs: tuple[Verification, ...]  # One for each interpreter.
