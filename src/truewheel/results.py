"""What the public functions return. `--json` prints these, field for field."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from truewheel.errors import Finding

# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

LinkKind = Literal["wheel", "host", "system", "external", "provided", "interpreter", "absent", "missing"]
Origin = Literal["wheel", "dependency", "interpreter", "system", "external", "outside"]


@dataclass(frozen=True)
class Reason:
    """Why the tag can be no older: the last file of `chain` needs `needs`, which `platform` first has."""

    chain: tuple[str, ...]
    needs: str
    platform: str


@dataclass(frozen=True)
class Dependency:
    name: str
    kind: LinkKind
    location: str | None  # A `Library.location`, or the distribution that provides it.


@dataclass(frozen=True)
class Library:
    name: str
    location: str  # Its path in the wheel, or on this machine.
    in_wheel: bool
    architectures: tuple[str, ...]
    size: int
    needs: tuple[Dependency, ...]


@dataclass(frozen=True)
class Share:
    """One part of a wheel's bytes. `compressed` is None for what is not in the wheel yet."""

    what: str
    files: int
    size: int
    compressed: int | None


@dataclass(frozen=True)
class ShowResult:
    path: Path
    system: str | None  # None when there is no native code.
    claimed_tags: tuple[str, ...]
    tags: tuple[str, ...]  # What a repair would give; empty when that cannot be known.
    reasons: tuple[Reason, ...]
    roots: tuple[str, ...]
    libraries: tuple[Library, ...]
    shares: tuple[Share, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Bundled:
    name: str
    source: str
    member: str
    size: int


@dataclass(frozen=True)
class RepairResult:
    source: Path
    output: Path
    size: int | None  # None after a dry run, which writes nothing.
    tags: tuple[str, ...]
    reasons: tuple[Reason, ...]
    bundled: tuple[Bundled, ...]
    edited: tuple[str, ...]
    external: tuple[str, ...]
    provided: tuple[Dependency, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class CheckedFile:
    path: Path
    ok: bool
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class CheckResult:
    ok: bool
    files: tuple[CheckedFile, ...]


@dataclass(frozen=True)
class Loaded:
    path: str
    origin: Origin


@dataclass(frozen=True)
class Verification:
    """One wheel under one interpreter."""

    python: str
    description: str
    status: Literal["verified", "failed", "not verified"]
    exercised: tuple[str, ...]  # The modules that were imported and the libraries that were loaded.
    loaded: tuple[Loaded, ...]
    tested: bool
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class VerifyResult:
    wheel: Path
    ok: bool  # Verified under every interpreter.
    runs: tuple[Verification, ...]
