"""What `verify` was asked to do with one wheel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.analysis.survey import Survey
from truewheel.config import Settings
from truewheel.results import Progress
from truewheel.wheel.wheelfile import Wheel


@dataclass(frozen=True)
class Request:
    """What is the same for every interpreter."""

    wheel: Wheel
    survey: Survey | None  # None for a pure Python wheel.
    settings: Settings
    neighbours: Sequence[str]
    external_folders: Sequence[Path]
    timeout: float
    project: Path
    progress: Progress | None

    def announce(self, step: str) -> None:
        """Tell `progress` of the step that begins."""
        if self.progress:
            self.progress(step, 0, 1)
