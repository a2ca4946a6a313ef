"""The subjects of the rules: what each kind of rule is given to look at."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.metadata import RawMetadata

from truewheel.analysis.neighbours import Dependencies
from truewheel.analysis.scan import Scan
from truewheel.analysis.survey import Survey
from truewheel.commands.check.plugins import Plugins
from truewheel.errors.codes import Severity
from truewheel.wheel.wheelfile import Wheel


@dataclass(frozen=True)
class Distribution:
    """A wheel or an sdist, as the rules for metadata and for a release see it."""

    path: Path
    size: int
    name: str  # The name and the version are the file name's, not the metadata's.
    version: str
    is_sdist: bool
    metadata_file: str
    metadata: RawMetadata
    unparsed: Mapping[str, list[str]]  # The fields that are unknown, repeated or malformed.
    license_folder: str
    members: Set[str]
    max_size: int | None
    for_pypi: bool
    variant_of: str | None = None

    @property
    def index_severity(self) -> Severity:
        """Return the severity of a fault that PyPI refuses and installers put up with."""
        return "error" if self.for_pypi else "warning"


@dataclass(frozen=True)
class OpenWheel:
    """A wheel whose members have not been read, as the rules that depend on the index see it."""

    wheel: Wheel
    distribution: Distribution


@dataclass(frozen=True)
class WheelSubject(OpenWheel):
    """An open wheel and its scan, as the rules for the archive and for credits see it."""

    scan: Scan


@dataclass(frozen=True)
class SurveyedWheel:
    """A wheel with native code and the survey of its binaries, as the rules for binaries see it."""

    subject: WheelSubject
    survey: Survey
    dependencies: Dependencies

    @cached_property
    def plugins(self) -> Plugins:
        """The evidence of which binaries are plugins."""
        return Plugins(self.subject.wheel, self.survey)
