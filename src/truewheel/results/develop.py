"""What `develop` returns."""

from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import Finding


@dataclass(frozen=True)
class DevelopResult:
    """What `develop` installed."""

    python: str  # The interpreter that the project was installed for.
    libraries: tuple[Path, ...]  # The prebuilt libraries that the install uses.
    findings: tuple[Finding, ...] = ()  # Its warnings.
