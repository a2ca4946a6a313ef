"""Where a wheel is verified: a folder far from the source tree, with no search variables, and a seal if it can be."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from truewheel.commands.verify import probe
from truewheel.commands.verify.interpreter import Interpreter, interpreter_from_report
from truewheel.commands.verify.loader_log import LoggedProcess, logging_variables
from truewheel.commands.verify.reports import Report, read_reports
from truewheel.commands.verify.runtime import Runtime
from truewheel.commands.verify.seal import Seal
from truewheel.errors import problem
from truewheel.util import limits, processes, venvs
from truewheel.util.processes import ProcessResult

_CLEARED = re.compile(
    r"PYTHON(PATH|HOME|STARTUP|USERBASE|SAFEPATH|PYCACHEPREFIX|DONTWRITEBYTECODE|_GIL)"
    r"|LD_(LIBRARY_PATH|PRELOAD|AUDIT|DEBUG|DEBUG_OUTPUT)|DYLD_.*|VIRTUAL_ENV"
)
# These make a library take the code for a CPU of the user's choice, without asking the one that it runs on.
_CPU_OVERRIDES = re.compile(
    r"OPENBLAS_CORETYPE|BLIS_ARCH_TYPE|MKL_DEBUG_CPU_TYPE|ATEN_CPU_CAPABILITY|NPY_ENABLE_CPU_FEATURES"
    r"|OPENSSL_(ia32|arm)cap"
)
_LOG_LINES = 15
_TRACEBACK_LINES = 40


class ProbeResult(NamedTuple):
    """The outcome of a command, and the report of each of the environment's processes in it."""

    process: ProcessResult
    reports: list[Report]

    @property
    def report(self) -> Report:
        """Return the report of the probe itself, which is empty if it never started."""
        return next((report for report in self.reports if report.step or report.is_complete), Report())

    @property
    def failure(self) -> str | None:
        """Say how a probe failed, in words that continue "importing it ...", or return None if it did not."""
        if raised := self.report.raised:
            # The probe prints the traceback, after whatever the wheel's code printed.
            return "\n".join(filter(None, [f"fails: {raised.summary}", self.process.tail(_TRACEBACK_LINES)]))
        if self.process.status != 0 or not self.report.is_complete:
            ending = self.process.describe_exit() if self.process.status != 0 else "ended the process"
            return "\n".join(filter(None, [ending, self.process.tail(_LOG_LINES)]))
        return None


@dataclass(frozen=True)
class CleanEnv:
    """A scratch folder for one virtual environment, and the way to run programs in it."""

    folder: Path
    runtime: Runtime
    variables: Mapping[str, str]  # The environment variables of every process.
    timeout: float  # For one run of the probe, in seconds.
    scope: processes.Scope
    seal: Seal | None = None
    logs_loader: bool = False  # Whether glibc's loader is asked for a log.

    @property
    def venv(self) -> Path:
        """Return the folder of the virtual environment."""
        return self.folder / "env"

    def probe(self, python: Sequence[str | Path], steps: Sequence[str]) -> ProbeResult:
        """Run probe.py under the command `python`, with the steps that `probe.main` describes."""
        command = [*self.runtime.runner, *python, self.folder / "probe/probe.py", *steps]
        return self.run(command, self.variables, self.timeout)

    def run(
        self, command: Sequence[str | Path] | str, variables: Mapping[str, str], timeout: float | None
    ) -> ProbeResult:
        """Run `command` in an empty folder, inside the seal if there is one, and collect what its processes report."""
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        reports, work = scratch / "reports", scratch / "work"
        reports.mkdir()
        work.mkdir()
        variables = {**variables, probe.REPORTS_VARIABLE: str(reports)}
        if self.logs_loader:
            variables |= logging_variables(reports)
        if self.seal and not isinstance(command, str):
            command = self.seal.command(command)
        process = processes.run(command, env=variables, cwd=work, timeout=timeout, scope=self.scope)
        return ProbeResult(process, read_reports(reports, partial(_is_program_of, self.venv)))

    def describe_python(self) -> Interpreter:
        """Ask the base Python for its version, ABI and machine."""
        # With -S it runs no .pth file, so what it has loaded by then is its own.
        probed = self.probe([self.runtime.python, "-S"], ["describe"])
        if failure := probed.failure:
            hint = "Check `--python`. An interpreter for another system or architecture needs `--runner`."
            raise problem("interpreter", self.runtime.python, f"cannot be run: it {failure}", hint)
        return interpreter_from_report(probed.report, self.runtime.python)


def prepare_clean_env(
    scratch: Path,
    runtime: Runtime,
    scope: processes.Scope,
    *,
    overrides: Sequence[str] = (),
    external_folders: Sequence[Path] = (),
    timeout: float = limits.IMPORT_SECONDS,
) -> CleanEnv:
    """Return a `CleanEnv` below `scratch`, without the variables that could lead to this machine's own files.

    `overrides` are more such variables, which the wheel's loader reads.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / "probe").mkdir()
    shutil.copyfile(probe.__file__, folder / "probe/probe.py")
    variables = {
        name: value
        for name, value in venvs.without_installer_overrides(processes.child_environment()).items()
        if not (_CLEARED.fullmatch(name) or name in overrides or (runtime.cpu and _CPU_OVERRIDES.fullmatch(name)))
    }
    # A Python that was built before macOS 11 is otherwise told that it runs on 10.16.
    variables |= {"PYTHONNOUSERSITE": "1", "SYSTEM_VERSION_COMPAT": "0", **runtime.variables}
    if external_folders:  # For the externals. Anything else that is taken from there still fails.
        folders = os.pathsep.join(map(str, external_folders))
        variables |= {"LD_LIBRARY_PATH": folders, "DYLD_FALLBACK_LIBRARY_PATH": folders}
    return CleanEnv(folder, runtime, variables, timeout, scope)


def _is_program_of(venv: Path, process: LoggedProcess) -> bool:
    """Tell whether a logged program is the environment's. One that was found on PATH is logged by its bare name."""
    path = venv / "bin" / process.program
    return bool(process.program) and path.is_relative_to(venv) and path.exists()
