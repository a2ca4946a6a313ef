"""What `repair` returns."""

from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import Finding
from truewheel.results import Backport, Dependency, Reason


@dataclass(frozen=True)
class Bundled:
    """A library that a repair copies into the wheel."""

    name: str  # The name that it was asked for by.
    source: str  # Its path on this machine.
    member: str  # Its path in the repaired wheel.
    size: int  # The original's size in bytes.


@dataclass(frozen=True)
class RepairResult:
    """What `repair` did, or would do after a dry run."""

    source: Path  # The input wheel.
    output: Path  # The repaired wheel.
    size: int | None  # The output's bytes. None after a dry run, which writes nothing.
    tags: tuple[str, ...]  # The output's platform tags.
    reasons: tuple[Reason, ...]  # Why the tags can be no older.
    bundled: tuple[Bundled, ...]  # The libraries that were copied in.
    edited: tuple[str, ...]  # The paths of the input's own files that were changed.
    external: tuple[str, ...]  # The libraries that users' machines must provide.
    provided: tuple[Dependency, ...]  # The libraries that other distributions provide.
    findings: tuple[Finding, ...]  # Warnings and notes. Errors are raised.
    backport: Backport | None = None  # None unless a backport was asked for, and was needed.
    debug_files: tuple[Path, ...] = ()  # What was kept in `debug_dir`.
