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
class Share:
    """One part of a wheel's bytes. `compressed` is None for what is not in the wheel yet, unless measured."""

    what: str
    files: int
    size: int
    compressed: int | None


@dataclass(frozen=True)
class Library:
    name: str
    location: str  # Its path in the wheel, or on this machine.
    in_wheel: bool
    architectures: tuple[str, ...]
    size: int
    needs: tuple[Dependency, ...]
    chain: tuple[str, ...]  # The names on the way to it from an entry point.
    saving: Share  # It, and all that only it brings in.
    # Without `detailed`, the first is None for a library on this machine, and the others always.
    compressed_size: int | None
    owner: str | None
    license: str | None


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


@dataclass(frozen=True)
class Built:
    """`checked` is for an sdist, and `local` for a wheel that was neither repaired nor verified."""

    name: str
    path: Path | None  # None if it failed.
    status: Literal["verified", "not verified", "checked", "local", "failed"]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class BuildResult:
    ok: bool
    built: tuple[Built, ...]


@dataclass(frozen=True)
class DevelopResult:
    python: str
    libraries: tuple[Path, ...]


@dataclass(frozen=True)
class Change:
    path: Path
    action: Literal["created", "changed", "kept"]
    diff: str


@dataclass(frozen=True)
class InitResult:
    changes: tuple[Change, ...]
    next_steps: tuple[str, ...]


@dataclass(frozen=True)
class Published:
    path: Path
    status: Literal["uploaded", "skipped", "pending"]  # `pending` is for a dry run.


@dataclass(frozen=True)
class PublishResult:
    repository: str
    files: tuple[Published, ...]
    rehearsed: tuple[VerifyResult, ...]
    findings: tuple[Finding, ...]
