"""The `verify` command, which installs a wheel in a clean environment, loads all of it, and sees what was loaded."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from truewheel.analysis.scan import scan
from truewheel.analysis.survey import Survey, survey
from truewheel.analysis.targeting import settings_for_file
from truewheel.binary.image import Detail
from truewheel.commands.verify.clean_env import CleanEnv, prepare_clean_env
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
    """Verify a wheel under each of `pythons`, or under this Python if none is given.

    `runner` goes before the interpreter, `external_folders` are searched for externals, `timeout` is for each import,
    and `project` replaces `{project}` in the test command.
    """
    settings = settings_for_file(path, settings)
    with open_wheel(path) as wheel:
        scanned = scan(wheel, settings, verify=False, detail=Detail.LINKS)
        raise_errors(scanned.findings)
        surveyed = survey(str(path), scanned.nodes, wheel, settings, host=None) if scanned.nodes else None
        runs = []
        for python in [locate_python(python) for python in pythons] or [sys.executable]:
            with scratch_folder() as folder:
                try:
                    clean_env = prepare_clean_env(folder, python, runner, wheel, external_folders, timeout)
                    runs.append(_verify_in(clean_env, wheel, surveyed, settings, project, progress))
                finally:
                    processes.kill_all()
    return VerifyResult(path, all(run.status == "verified" for run in runs), tuple(runs))


def _verify_in(
    clean_env: CleanEnv,
    wheel: Wheel,
    surveyed: Survey | None,
    settings: Settings,
    project: Path,
    progress: Progress | None,
) -> Verification:
    """Install, load and test the wheel under one interpreter. `surveyed` is None for a pure Python wheel."""
    interpreter, file = clean_env.describe_python(), wheel.archive.path
    settings = settings.for_target(interpreter.machine.system.name, interpreter.machine.arch)  # For a pure wheel.
    if not interpreter.accepts(wheel):
        hint = "Verify it on its own platform, or pass `--python`, with `--runner` for QEMU or Wine."
        reason = new_finding("cannot-run", file.name, f"is not for this Python ({interpreter})", hint)
        return _nothing_loaded(clean_env, interpreter, "not verified", (reason,))
    if progress:
        progress("Installing", 0, 1)
    clean_env.create_venv(interpreter)
    if findings := tuple(_install(clean_env, interpreter, file.name, [os.path.abspath(file)])):
        return _nothing_loaded(clean_env, interpreter, "failed", findings)

    verifier = Verifier(clean_env, interpreter, wheel, surveyed, settings)
    verifier.load_everything(progress)
    is_tested = bool(settings.test) and not verifier.has_failed and not verifier.absent_externals
    if settings.test and is_tested:
        if progress:
            progress("Testing", 0, 1)
        # The test requirements come only now, so that they cannot stand in for an undeclared dependency.
        verifier.findings += _install(clean_env, interpreter, "test-requires", settings.test_requires)
        if not verifier.has_failed:
            verifier.run_tests(settings.test, project)
    return verifier.conclude(is_tested)


def _nothing_loaded(
    clean_env: CleanEnv,
    interpreter: Interpreter,
    status: Literal["failed", "not verified"],
    findings: tuple[Finding, ...],
) -> Verification:
    """Return the result of a run that ended before the wheel was installed."""
    return Verification(
        clean_env.base_python, str(interpreter), status, exercised=(), loaded=(), tested=False, findings=findings
    )


def _install(
    clean_env: CleanEnv, interpreter: Interpreter, what: str, requirements: Sequence[str]
) -> Iterator[Finding]:
    """Install `requirements`, and yield a finding about `what` if that fails."""
    if requirements and (process := clean_env.install(interpreter, requirements)).status != 0:
        hint = "Check the requirements, and that this machine reaches an index that has them."
        yield new_finding("install", what, f"could not be installed:\n{process.tail(_LOG_LINES)}", hint)
