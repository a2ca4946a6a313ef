"""verify: install the wheel in a clean room, load all of it, and ask the process what it really loaded."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from truewheel.analysis.scan import scan
from truewheel.analysis.survey import Survey, survey
from truewheel.binary.image import Detail
from truewheel.commands.verify import room as rooms
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.room import Room
from truewheel.commands.verify.trial import Trial
from truewheel.config import Settings
from truewheel.errors import Finding, raise_errors
from truewheel.results import Progress, Verification, VerifyResult
from truewheel.util import limits, processes
from truewheel.util.files import scratch_folder
from truewheel.util.venvs import locate_python
from truewheel.wheel.wheelfile import Wheel, open_wheel

_LOG_LINES = 15


def verify(
    path: Path,
    settings: Settings,
    *,
    pythons: Sequence[str] = (),
    runner: Sequence[str] = (),
    timeout: float = limits.IMPORT_SECONDS,
    project: Path,
    progress: Progress | None,
) -> VerifyResult:
    with open_wheel(path) as wheel:
        scanned = scan(wheel, settings, verify=False, detail=Detail.LINKS)
        raise_errors(scanned.findings)
        found = survey(str(path), scanned.nodes, wheel, settings, search_host=False) if scanned.nodes else None
        runs = []
        for python in [locate_python(python) for python in pythons] or [sys.executable]:
            with scratch_folder() as folder:
                try:
                    room = rooms.prepare(folder, python, runner, wheel, settings, timeout)
                    runs.append(_verify_in(room, wheel, found, settings, project, progress))
                finally:
                    processes.kill_all()
    return VerifyResult(path, all(run.status == "verified" for run in runs), tuple(runs))


def _verify_in(
    room: Room, wheel: Wheel, found: Survey | None, settings: Settings, project: Path, progress: Progress | None
) -> Verification:
    interpreter, file = rooms.describe(room), wheel.archive.path
    if not interpreter.accepts(wheel):
        hint = "Verify it on its own platform, or pass --python, with --runner for QEMU or Wine."
        reason = Finding("cannot-run", "warning", file.name, f"is not for this Python ({interpreter})", hint)
        return Verification(room.base_python, str(interpreter), "not verified", (), (), False, (reason,))
    if progress:
        progress("Installing", 0, 1)
    rooms.create_environment(room, interpreter)
    if findings := tuple(_install(room, interpreter, file.name, [os.path.abspath(file)])):
        return Verification(room.base_python, str(interpreter), "failed", (), (), False, findings)

    trial = Trial(room, interpreter, wheel, found, settings)
    trial.load_everything(progress)
    is_tested = bool(settings.test) and not trial.has_failed and not trial.absent_externals
    if settings.test and is_tested:
        if progress:
            progress("Testing", 0, 1)
        # Only now, so that they cannot stand in for a dependency that the wheel forgot to declare.
        trial.findings += _install(room, interpreter, "test-requires", settings.test_requires)
        if not trial.has_failed:
            trial.run_tests(settings.test, project)
    return trial.conclude(is_tested)


def _install(room: Room, interpreter: Interpreter, what: str, requirements: Sequence[str]) -> Iterator[Finding]:
    if requirements and (finished := rooms.install(room, interpreter, requirements)).status != 0:
        hint = "Check the requirements, and that this machine reaches an index that has them."
        yield Finding("install", "error", what, f"could not be installed:\n{finished.tail(_LOG_LINES)}", hint)
