"""What `merge` returns."""

from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import Finding


@dataclass(frozen=True)
class MergeResult:
    """What `merge` wrote."""

    output: Path
    tags: tuple[str, ...]  # Its platform tags.
    joined: tuple[str, ...]  # The members that now have code for both architectures.
    findings: tuple[Finding, ...]  # Its warnings.
