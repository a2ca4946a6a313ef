"""What `check` returns."""

from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import Finding
from truewheel.results import Unexamined


@dataclass(frozen=True)
class CheckedFile:
    """What `check` found in one wheel or sdist."""

    path: Path  # The file that was checked.
    ok: bool  # Whether it has no errors, nor warnings under `strict`.
    findings: tuple[Finding, ...]  # All but those whose codes are ignored.
    not_examined: tuple[Unexamined, ...] = ()  # What `ok` does not cover.


@dataclass(frozen=True)
class CheckResult:
    """What `check` found."""

    ok: bool  # Whether every file passed.
    files: tuple[CheckedFile, ...]  # One for each wheel or sdist.
