"""What `publish` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from truewheel.errors import Finding
from truewheel.results.verify import VerifyResult


@dataclass(frozen=True)
class Published:
    """What `publish` did with one file."""

    path: Path  # The wheel or sdist.
    status: Literal["uploaded", "skipped", "pending"]  # "skipped": already there. "pending": a dry run.


@dataclass(frozen=True)
class PublishResult:
    """What `publish` did."""

    repository: str  # The upload URL, without credentials.
    files: tuple[Published, ...]  # Wheels first, then sdists.
    rehearsed: tuple[VerifyResult, ...]  # One for each wheel, if there was a rehearsal.
    findings: tuple[Finding, ...]  # Warnings and notes. Errors are raised.
