"""What `init` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Change:
    """What `init` did to one file."""

    path: Path  # The file.
    action: Literal["created", "changed", "kept"]  # "kept" means that it was left as it was.
    diff: str  # The lines added to pyproject.toml, as in a unified diff; empty for other files.


@dataclass(frozen=True)
class InitResult:
    """What `init` did."""

    changes: tuple[Change, ...]  # One for each file that the project should have.
    next_steps: tuple[str, ...]  # What is left for the user to do, as sentences.
