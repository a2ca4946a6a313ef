"""verify: install the wheel in a clean room, load all of it, and ask the process what it really loaded."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from truewheel.analysis.scan import scan
from truewheel.analysis.survey import Survey, survey
from truewheel.binary.image import Detail
from truewheel.commands.verify import clean_env
from truewheel.commands.verify.clean_env import CleanEnv
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.verifier import Verifier
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding, raise_errors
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
    external_folders: Sequence[Path] = (),
    timeout: float = limits.IMPORT_SECONDS,
    project: Path,
    progress: Progress | None,
) -> VerifyResult:
    with open_wheel(path) as wheel:
        scanned = scan(wheel, settings, verify=False, detail=Detail.LINKS)
        raise_errors(scanned.findings)
        found = survey(str(path), scanned.nodes, wheel, settings, host=None) if scanned.nodes else None
        runs = []
        for python in [locate_python(python) for python in pythons] or [sys.executable]:
            with scratch_folder() as folder:
                try:
                    env = clean_env.prepare(folder, python, runner, wheel, external_folders, timeout)
                    runs.append(_verify_in(env, wheel, found, settings, project, progress))
                finally:
                    processes.kill_all()
    return VerifyResult(path, all(run.status == "verified" for run in runs), tuple(runs))


def _verify_in(
    env: CleanEnv, wheel: Wheel, found: Survey | None, settings: Settings, project: Path, progress: Progress | None
) -> Verification:
    interpreter, file = clean_env.describe(env), wheel.archive.path
    if not interpreter.accepts(wheel):
        hint = "Verify it on its own platform, or pass --python, with --runner for QEMU or Wine."
        reason = new_finding("cannot-run", file.name, f"is not for this Python ({interpreter})", hint)
        return Verification(env.base_python, str(interpreter), "not verified", (), (), False, (reason,))
    if progress:
        progress("Installing", 0, 1)
    clean_env.create_environment(env, interpreter)
    if findings := tuple(_install(env, interpreter, file.name, [os.path.abspath(file)])):
        return Verification(env.base_python, str(interpreter), "failed", (), (), False, findings)

    verifier = Verifier(env, interpreter, wheel, found, settings)
    verifier.load_everything(progress)
    is_tested = bool(settings.test) and not verifier.has_failed and not verifier.absent_externals
    if settings.test and is_tested:
        if progress:
            progress("Testing", 0, 1)
        # Only now, so that they cannot stand in for a dependency that the wheel forgot to declare.
        verifier.findings += _install(env, interpreter, "test-requires", settings.test_requires)
        if not verifier.has_failed:
            verifier.run_tests(settings.test, project)
    return verifier.conclude(is_tested)


def _install(env: CleanEnv, interpreter: Interpreter, what: str, requirements: Sequence[str]) -> Iterator[Finding]:
    if requirements and (finished := clean_env.install(env, interpreter, requirements)).status != 0:
        hint = "Check the requirements, and that this machine reaches an index that has them."
        yield new_finding("install", what, f"could not be installed:\n{finished.tail(_LOG_LINES)}", hint)
