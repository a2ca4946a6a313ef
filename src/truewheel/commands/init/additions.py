"""Holds what `init` is going to add, so that nothing is written until everything has been worked out."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Additions:
    """What to add to a project, and what to tell its owner."""

    tables: list[str] = field(default_factory=list)  # TOML for pyproject.toml.
    files: dict[Path, str] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
