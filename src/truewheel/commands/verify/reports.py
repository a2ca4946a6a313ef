"""Reads what probe.py and the loader have recorded about the processes of one command."""

import ast
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from truewheel.commands.verify.loader_log import Load, LoggedProcess, read_logs


class Opened(NamedTuple):
    """A library that ctypes was asked to open."""

    name: str
    callers: Sequence[str]  # The files of the calls that led to it, as far as the nearest import.
    is_importing: bool  # Whether there was such an import.


class Raised(NamedTuple):
    """The exception that ended a probe."""

    summary: str  # Its type and text.
    causes: str  # The text of the exceptions that led to it.
    missing_module: str  # For a ModuleNotFoundError, the module's name.
    importers: Sequence[str]  # The modules that were being imported.


@dataclass(frozen=True)
class Report:
    """What is known of one process. Paths are as that process saw them."""

    libraries: Sequence[str] = ()
    loads: Sequence[Load] = ()  # Where the loader keeps a log.
    opened: Sequence[Opened] = ()
    modules: Mapping[str, str] = field(default_factory=dict)  # Name → file.
    # The rest come only from the probe's own steps.
    is_complete: bool = False  # Whether the process lived to report.
    step: str = ""  # The last one that was begun.
    raised: Raised | None = None
    extensions_after: Mapping[str, Sequence[str]] = field(default_factory=dict)  # A package → those it had imported.
    attribute_modules: Sequence[str] = ()  # The files of the modules that the last import keeps as attributes.
    effects: Sequence[str] = ()  # The keys of `probe.process_state` that the steps changed.
    description: Mapping[str, Any] = field(default_factory=dict)

    @property
    def not_found(self) -> list[Load]:
        """Return the loader's requests that no loaded library answers to."""
        names = {os.path.basename(load.path) for load in self.loads if load.path}
        return [load for load in self.loads if not load.path and os.path.basename(load.name) not in names]


def read_reports(folder: Path, is_own: Callable[[LoggedProcess], bool]) -> list[Report]:
    """Return a report for each Python that the probe watched, and for each other process that `is_own` accepts."""
    reports = {file.stem: _read_python(file) for file in sorted(folder.glob("*.events"))}
    others = []
    for process in read_logs(folder):
        if process.report in reports:
            reports[process.report] = _with_loads(reports[process.report], process)
        elif is_own(process):
            others.append(_with_loads(Report(), process))
    return [*reports.values(), *others]


def _read_python(events_file: Path) -> Report:
    """Read the events that a process wrote as they came, and the report that it wrote at its end, if it got there."""
    # A process that was killed may have left half a line.
    events = [ast.literal_eval(line) for line in events_file.read_text("ascii").split("\n")[:-1]]
    report = Report(
        opened=[Opened(*values) for kind, *values in events if kind == "opened"],
        step=next((values[0] for kind, *values in reversed(events) if kind == "step"), ""),
    )
    facts_file = events_file.with_suffix(".facts")
    if not facts_file.exists():
        return report
    facts = ast.literal_eval(facts_file.read_text("ascii"))
    if "raised" in facts:
        facts["raised"] = Raised(**facts["raised"])
    return replace(report, is_complete=True, **facts)


def _with_loads(report: Report, process: LoggedProcess) -> Report:
    # A relative path depends on a working folder that the log does not give.
    logged = [load.path for load in process.loads if load.path and os.path.isabs(load.path)]
    return replace(report, libraries=[*report.libraries, *logged], loads=process.loads)
