"""What the rules are given to look at."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import RawMetadata

from truewheel.analysis.scan import Scan
from truewheel.analysis.survey import Survey
from truewheel.errors.codes import Severity
from truewheel.wheel.wheelfile import Wheel


@dataclass(frozen=True)
class Distribution:
    """What a wheel and an sdist have in common."""

    path: Path
    size: int
    name: str  # As the file name has them.
    version: str
    is_sdist: bool
    metadata_file: str
    metadata: RawMetadata
    unparsed: Mapping[str, list[str]]
    license_folder: str
    members: Set[str]
    max_size: int | None
    for_pypi: bool
    variant_of: str | None = None

    @property
    def index_severity(self) -> Severity:
        """For what PyPI refuses and installers put up with."""
        return "error" if self.for_pypi else "warning"


@dataclass(frozen=True)
class WheelSubject:
    wheel: Wheel
    scan: Scan
    distribution: Distribution


@dataclass(frozen=True)
class SurveyedWheel:
    subject: WheelSubject
    survey: Survey
